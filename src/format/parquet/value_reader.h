/* Decodes the values of a data page. An encoding is one row of the table in value_reader.c. */
#pragma once

#include "format/parquet/plain.h"
#include "format/parquet/rle.h"

/* The most values, or levels, that are decoded in one call. */
#define DECODE_BLOCK 1024

struct value_reader {
    const struct leaf *leaf;
    const struct value_encoding *encoding;
    struct plain_decoder plain;
    struct buffer transcoded;
    struct rle_decoder runs;
    struct column dictionary; /* of the type being read */
    size_t longest_entry;
    size_t value_bytes; /* what a string or binary of the current page is taken to need */
};

/* `type` is what the values are read as. */
void value_reader_init(struct value_reader *reader, const struct leaf *leaf, struct type type);
void value_reader_free(struct value_reader *reader);

static inline bool encoding_uses_dictionary(int32_t encoding)
{
    return encoding == ENCODING_RLE_DICTIONARY || encoding == ENCODING_PLAIN_DICTIONARY;
}

bool value_reader_set_dictionary(struct value_reader *reader, int32_t encoding, struct bytes page, uint32_t count,
                                 struct error *err);
/* Borrows `values`, the part of a page of `level_count` levels that follows them. */
bool value_reader_start(struct value_reader *reader, int32_t encoding, struct bytes values, uint32_t level_count,
                        struct error *err);
/* Appends values to a column with room for them. Both return false if the page is damaged. */
bool value_reader_read(struct value_reader *reader, struct column *column, uint32_t count);
bool value_reader_skip(struct value_reader *reader, uint32_t count);
