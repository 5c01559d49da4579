/*
 * Binary values as the text that PostgreSQL prints for them. Each call appends to `out`, or returns false and appends
 * nothing if the value is malformed.
 */
#pragma once

#include "base/buffer.h"

/* The head of a binary numeric. Its digits, in base 10000, follow. */
struct numeric {
    const uint8_t *digits;
    int count;
    int weight; /* the power of 10000 that the first digit stands for */
    unsigned sign, scale;
};

#define NUMERIC_POSITIVE 0x0000
#define NUMERIC_NEGATIVE 0x4000

static inline bool numeric_open(struct bytes value, struct numeric *numeric)
{
    if (value.size < 8)
        return false;
    *numeric = (struct numeric){value.data + 8, load_be16(value.data), (int16_t)load_be16(value.data + 2),
                                load_be16(value.data + 4), load_be16(value.data + 6)};
    return value.size == 8 + 2 * (size_t)numeric->count;
}

bool spell_numeric(struct buffer *out, struct bytes value);
bool spell_time(struct buffer *out, struct bytes value);
bool spell_interval(struct buffer *out, struct bytes value, bool has_infinities);
bool spell_uuid(struct buffer *out, struct bytes value);
