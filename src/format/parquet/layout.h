/* The numbers that the Parquet format assigns, and how a field's values are stored. */
#pragma once

#include "base/error.h"
#include "model/schema.h"

#define PARQUET_MAGIC "PAR1"
#define PARQUET_MAGIC_BYTES 4

enum physical_type {
    PHYSICAL_BOOLEAN = 0,
    PHYSICAL_INT32 = 1,
    PHYSICAL_INT64 = 2,
    PHYSICAL_FLOAT = 4,
    PHYSICAL_DOUBLE = 5,
    PHYSICAL_BYTE_ARRAY = 6,
    PHYSICAL_FIXED = 7,
};

enum repetition {
    REPETITION_REQUIRED = 0,
    REPETITION_OPTIONAL = 1,
    REPETITION_REPEATED = 2,
};

enum converted_type {
    CONVERTED_NONE = -1,
    CONVERTED_UTF8 = 0,
    CONVERTED_LIST = 3,
    CONVERTED_ENUM = 4,
    CONVERTED_DECIMAL = 5,
    CONVERTED_DATE = 6,
    CONVERTED_TIMESTAMP_MICROS = 10,
    CONVERTED_UINT_8 = 11,
    CONVERTED_UINT_16 = 12,
    CONVERTED_INT_8 = 15,
    CONVERTED_INT_16 = 16,
    CONVERTED_INT_32 = 17,
    CONVERTED_INT_64 = 18,
    CONVERTED_JSON = 19,
};

/* Members of the LogicalType union. */
enum logical_type {
    LOGICAL_NONE = 0,
    LOGICAL_STRING = 1,
    LOGICAL_LIST = 3,
    LOGICAL_DECIMAL = 5,
    LOGICAL_DATE = 6,
    LOGICAL_TIMESTAMP = 8,
};

#define TIME_UNIT_MICROS 2

enum encoding {
    ENCODING_PLAIN = 0,
    ENCODING_PLAIN_DICTIONARY = 2,
    ENCODING_RLE = 3,
    ENCODING_RLE_DICTIONARY = 8,
};

enum page_codec {
    PAGE_CODEC_NONE = 0,
    PAGE_CODEC_GZIP = 2,
    PAGE_CODEC_ZSTD = 6,
};

enum page_type {
    PAGE_DATA = 0,
    PAGE_DICTIONARY = 2,
    PAGE_DATA_V2 = 3,
};

/* The one stored column of a field: its values, or a list's elements. */
struct leaf {
    struct type type; /* never a list */
    enum physical_type physical;
    uint32_t width; /* bytes a PLAIN value; 0 for byte arrays, and 1 for booleans before they are packed */
    bool is_list;
    uint8_t element_level; /* the lowest definition level at which a list has an element */
    uint8_t value_level;   /* the definition level of a value, which is the highest */
};

/* How Iceberg has a field stored. */
struct leaf leaf_of_field(const struct field *field);

/* A FIXED_LEN_BYTE_ARRAY decimal is big-endian two's complement, of 1 to 16 bytes. */
static inline int128 fixed_decimal_load(const uint8_t *at, size_t width)
{
    uint128 value = at[0] & 0x80 ? ~(uint128)0 : 0;
    size_t done = 0;
    for (; done + 8 <= width; done += 8)
        value = value << 64 | load_be64(at + done);
    for (; done < width; done++)
        value = value << 8 | at[done];
    return (int128)value;
}

/* Writes 16 bytes, of which the first `width` count. */
static inline void fixed_decimal_store(uint8_t *at, size_t width, int128 value)
{
    uint128 top = (uint128)value << (128 - 8 * width);
    uint64_t halves[2] = {__builtin_bswap64((uint64_t)(top >> 64)), __builtin_bswap64((uint64_t)top)};
    memcpy(at, halves, sizeof halves);
}

#define parquet_damaged(err, what) \
    error_set(err, ERROR_TABLE, "the Parquet file is damaged: %s. Restore the file or copy the table again", what)

/* For a valid file. The format names a feature. */
#define parquet_unsupported(err, format, ...)                                                                       \
    error_set(err, ERROR_TABLE,                                                                                     \
              "the Parquet file uses " format ", which Calve cannot read. Rewrite the file without it or copy the " \
              "table again",                                                                                        \
              __VA_ARGS__)
