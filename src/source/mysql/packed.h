/* The packed forms of decimals and times, which rows in the log and binary JSON share. */
#pragma once

#include "source/mysql/value.h"

#define PACKED_MOST_DIGITS 81
#define PACKED_GROUP_DIGITS 9

static inline unsigned packed_digits_size(unsigned digits)
{
    return digits / PACKED_GROUP_DIGITS * 4 + (digits % PACKED_GROUP_DIGITS + 1) / 2;
}

static inline unsigned packed_decimal_size(unsigned precision, unsigned scale)
{
    return packed_digits_size(precision - scale) + packed_digits_size(scale);
}

/*
 * Digits are stored nine to four bytes, outwards from the point, so the first and the last group can be shorter. The
 * top bit is set in a positive number, and a negative one has every bit inverted.
 */
struct packed_decimal {
    const uint8_t *at;
    unsigned whole, fraction; /* digits left */
    uint32_t inverted;
    uint8_t sign_bit;
};

/* `bytes` has packed_decimal_size bytes, and at least one. */
HOT struct packed_decimal packed_decimal_over(const uint8_t *bytes, unsigned precision, unsigned scale)
{
    return (struct packed_decimal){bytes, precision - scale, scale, bytes[0] & 0x80 ? 0 : UINT32_MAX, 0x80};
}

/* Gives the next group, and how many digits it has: 0 at the end. */
HOT unsigned packed_decimal_next(struct packed_decimal *decimal, uint32_t *group)
{
    unsigned digits =
        decimal->whole ? (decimal->whole - 1) % PACKED_GROUP_DIGITS + 1 : MIN(decimal->fraction, PACKED_GROUP_DIGITS);
    if (decimal->whole)
        decimal->whole -= digits;
    else
        decimal->fraction -= digits;
    *group = 0;
    for (unsigned size = MIN((digits + 1) / 2, 4); size--; decimal->sign_bit = 0)
        *group = *group << 8 | (uint8_t)(*decimal->at++ ^ decimal->inverted ^ decimal->sign_bit);
    return digits;
}

void packed_decimal_print(struct buffer *out, const uint8_t *bytes, unsigned precision, unsigned scale);

/* Bit fields from the year down to the second, above 24 bits of microseconds. */
HOT struct moment packed_datetime(uint64_t packed)
{
    uint32_t months = (uint32_t)(packed >> 46);
    return (struct moment){months / 13,       months % 13,       packed >> 41 & 31, packed >> 36 & 31,
                           packed >> 30 & 63, packed >> 24 & 63, packed & 0xFFFFFF};
}

static inline struct moment packed_time(int64_t packed)
{
    uint64_t size = packed < 0 ? -(uint64_t)packed : (uint64_t)packed;
    return (struct moment){0, 0, 0, size >> 36 & 1023, size >> 30 & 63, size >> 24 & 63, size & 0xFFFFFF, packed < 0};
}
