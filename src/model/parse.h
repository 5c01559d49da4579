/* Values from text: as print_cell, PostgreSQL and MySQL write them. Nothing is rounded. Any thread. */
#pragma once

#include "base/buffer.h"

/* The number `digits` times ten to the `exponent`. `digits` has `count` digits and ends in no zero; zero has none. */
struct number {
    uint128 digits;
    int32_t exponent, count;
    bool negative;
};

/* As -12.50 or 1.25e+3. Fails past 38 significant digits, which no type holds. */
bool parse_number(struct bytes text, struct number *number);
/* NaN, Infinity or Inf, with any sign and in any case. */
bool parse_non_finite(struct bytes text, double *value);
/* true, t or 1, and false, f or 0, in any case. */
bool parse_bool(struct bytes text, bool *value);
/* A date, or one with a time and perhaps an offset, in ISO 8601 or with a space for the T. Gives UTC, years 1 to 9999.
 */
bool parse_time(struct bytes text, int64_t *time_us);
/* Appends the bytes of \x or 0x and hex digits. After a failure `out` has its old size. */
bool parse_hex(struct bytes text, struct buffer *out);
