/* Unpredictable identifiers. Any thread. */
#pragma once

#include <stdint.h>

struct uuid {
    char text[37];
};

struct uuid random_uuid(void);
uint64_t random_u64(void);
