/* What the client protocol and the binary log share: type codes, and integers of any width. */
#pragma once

#include "base/cursor.h"

enum my_type {
    MY_TINY = 1,
    MY_SHORT = 2,
    MY_LONG = 3,
    MY_FLOAT = 4,
    MY_DOUBLE = 5,
    MY_NULL = 6,
    MY_TIMESTAMP = 7,
    MY_LONGLONG = 8,
    MY_INT24 = 9,
    MY_DATE = 10,
    MY_TIME = 11,
    MY_DATETIME = 12,
    MY_YEAR = 13,
    MY_NEWDATE = 14,
    MY_VARCHAR = 15,
    MY_BIT = 16,
    MY_TIMESTAMP2 = 17,
    MY_DATETIME2 = 18,
    MY_TIME2 = 19,
    MY_BLOB_COMPRESSED = 140,
    MY_VARCHAR_COMPRESSED = 141,
    MY_VECTOR = 242,
    MY_JSON = 245,
    MY_DECIMAL = 246,
    MY_ENUM = 247,
    MY_SET = 248,
    MY_BLOB = 252,
    MY_VAR_STRING = 253,
    MY_STRING = 254,
    MY_GEOMETRY = 255,
};

/* These take at most eight bytes. */
static inline uint64_t my_little_endian(struct bytes bytes)
{
    uint64_t value = 0;
    for (size_t i = bytes.size; i-- > 0;)
        value = value << 8 | bytes.data[i];
    return value;
}

static inline uint64_t my_big_endian(struct bytes bytes)
{
    uint64_t value = 0;
    for (size_t i = 0; i < bytes.size; i++)
        value = value << 8 | bytes.data[i];
    return value;
}

static inline uint64_t my_read_fixed(struct cursor *in, size_t size)
{
    return my_little_endian(cursor_bytes(in, size));
}

/* A length-encoded integer. */
static inline uint64_t my_read_number(struct cursor *in)
{
    uint8_t first = cursor_u8(in);
    return first < 0xFC ? first : my_read_fixed(in, first == 0xFC ? 2 : first == 0xFD ? 3 : 8);
}

static inline struct bytes my_read_counted(struct cursor *in)
{
    return cursor_bytes(in, my_read_number(in));
}

static inline struct bytes my_read_rest(struct cursor *in)
{
    return cursor_bytes(in, cursor_left(in));
}

static inline bool my_bit(const uint8_t *bits, size_t index)
{
    return bits[index / 8] >> (index % 8) & 1;
}
