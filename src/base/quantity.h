/* Numbers with units, as people write them. */
#pragma once

#include "base/arena.h"

struct quantity {
    const char *description; /* completes "it must be ..." */
    const struct unit *units;
};

extern const struct quantity quantity_count;
extern const struct quantity quantity_size;     /* in bytes. 1GB is 1000 MB; 1GiB, 1Gi and 1G are 1024 MiB */
extern const struct quantity quantity_duration; /* in milliseconds. Only 0 needs no unit */

/* Takes "10s", "10 S" and "1.5 min". False for anything that is negative, too large, or finer than can be counted. */
bool quantity_parse(const struct quantity *quantity, const char *text, int64_t *value);
/* In the largest unit that divides `value`. */
char *quantity_print(const struct quantity *quantity, int64_t value, struct arena *arena);
