/* A borrowed run of bytes, and loads that need no alignment. */
#pragma once

#include "base/memory.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "column buffers are written to files as they are");

__extension__ typedef __int128 int128;
__extension__ typedef unsigned __int128 uint128;

struct bytes {
    const uint8_t *data;
    size_t size;
};

static inline struct bytes bytes_of(const void *data, size_t size)
{
    return (struct bytes){data, size};
}

static inline struct bytes bytes_of_text(const char *text)
{
    return bytes_of(text, strlen(text));
}

/* Orders by unsigned bytes, a prefix first. */
static inline int bytes_compare(struct bytes a, struct bytes b)
{
    int order = a.size && b.size ? memcmp(a.data, b.data, MIN(a.size, b.size)) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

static inline bool bytes_equal(struct bytes a, struct bytes b)
{
    return a.size == b.size && bytes_compare(a, b) == 0;
}

static inline uint16_t load_le16(const void *at)
{
    uint16_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

static inline uint32_t load_le32(const void *at)
{
    uint32_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

static inline uint64_t load_le64(const void *at)
{
    uint64_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

static inline uint16_t load_be16(const void *at)
{
    return __builtin_bswap16(load_le16(at));
}

static inline uint32_t load_be32(const void *at)
{
    return __builtin_bswap32(load_le32(at));
}

static inline uint64_t load_be64(const void *at)
{
    return __builtin_bswap64(load_le64(at));
}
