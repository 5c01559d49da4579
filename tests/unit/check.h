/* cmocka with the headers that it needs first, and what every unit test uses. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/folder.h"
#include "base/memory.h"

/* Fails with the message of the `err` in scope when `call` returns false. */
#define assert_ok(call)                             \
    do {                                            \
        if (!(call))                                \
            fail_msg("%s: %s", #call, err.message); \
    } while (0)

/* A seeded generator (SplitMix64), so that a failing property test fails again. */
static inline uint64_t test_random(uint64_t *seed)
{
    uint64_t z = (*seed += 0x9E3779B97F4A7C15U);
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9U;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBU;
    return z ^ (z >> 31);
}

/* A cmocka set-up that makes `*state` the path of an empty folder. */
static inline int test_folder_create(void **state)
{
    *state = mkdtemp(text_copy("/tmp/calve-unit-XXXXXX"));
    return *state ? 0 : -1;
}

static inline int test_folder_remove(void **state)
{
    folder_remove(*state);
    free(*state);
    return 0;
}
