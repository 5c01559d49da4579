/*
 * The bounds-checked reader for every wire and file format. Reading past the end gives zeros and sets `failed`,
 * which stays set, so a decoder checks once after a group of reads.
 */
#pragma once

#include "base/bytes.h"

struct cursor {
    const uint8_t *at, *end;
    bool failed;
};

static inline struct cursor cursor_over(struct bytes bytes)
{
    static const uint8_t nothing[1];
    const uint8_t *start = bytes.data ? bytes.data : nothing;
    return (struct cursor){start, start + bytes.size, false};
}

static inline size_t cursor_left(const struct cursor *cursor)
{
    return (size_t)(cursor->end - cursor->at);
}

static inline void cursor_fail(struct cursor *cursor)
{
    cursor->at = cursor->end;
    cursor->failed = true;
}

/* The next `size` bytes, or none. */
static inline struct bytes cursor_bytes(struct cursor *cursor, size_t size)
{
    if (UNLIKELY(size > cursor_left(cursor))) {
        cursor_fail(cursor);
        size = 0;
    }
    cursor->at += size;
    return bytes_of(cursor->at - size, size);
}

/* The next `size` bytes, at most 16, or as many zeros. */
static inline const uint8_t *cursor_fixed(struct cursor *cursor, size_t size)
{
    static const uint8_t zeros[16];
    struct bytes bytes = cursor_bytes(cursor, size);
    return bytes.size ? bytes.data : zeros;
}

static inline uint8_t cursor_u8(struct cursor *cursor)
{
    return *cursor_fixed(cursor, 1);
}

static inline uint16_t cursor_be16(struct cursor *cursor)
{
    return load_be16(cursor_fixed(cursor, 2));
}

static inline uint32_t cursor_be32(struct cursor *cursor)
{
    return load_be32(cursor_fixed(cursor, 4));
}

static inline uint64_t cursor_be64(struct cursor *cursor)
{
    return load_be64(cursor_fixed(cursor, 8));
}

static inline uint32_t cursor_le32(struct cursor *cursor)
{
    return load_le32(cursor_fixed(cursor, 4));
}

static inline uint64_t cursor_le64(struct cursor *cursor)
{
    return load_le64(cursor_fixed(cursor, 8));
}

/* Unsigned LEB128. */
static inline uint64_t cursor_varint(struct cursor *cursor)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = cursor_u8(cursor);
        value |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80)
            return value;
    }
    cursor_fail(cursor);
    return 0;
}

static inline int64_t cursor_zigzag(struct cursor *cursor)
{
    uint64_t value = cursor_varint(cursor);
    return (int64_t)((value >> 1) ^ -(value & 1));
}

/* A text that ends with a zero byte, or "". */
static inline const char *cursor_text(struct cursor *cursor)
{
    const uint8_t *zero = memchr(cursor->at, 0, cursor_left(cursor));
    if (!zero) {
        cursor_fail(cursor);
        return "";
    }
    return (const char *)cursor_bytes(cursor, (size_t)(zero - cursor->at) + 1).data;
}
