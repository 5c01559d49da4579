/* Turns the pages of one field's chunks back into cells. */
#pragma once

#include "format/parquet/chunk_reader.h"
#include "format/parquet/value_reader.h"

/* Stays where it was initialised. */
struct column_reader {
    const struct leaf *leaf;
    struct chunk_reader chunk;
    int64_t rows, decoded_rows; /* of the chunk */
    bool has_dictionary;

    struct buffer page;
    uint32_t levels_left; /* in the page */
    struct rle_decoder definitions, repetitions;
    struct value_reader values;
    struct list_levels *list; /* a list's end shows only in the level after it, so its levels are decoded ahead */

    struct column spare; /* rows that were decoded and given back */
    uint32_t spare_at;
};

/* `type` is what the field is read as. */
void column_reader_init(struct column_reader *reader, const struct parquet_input *input, const struct leaf *leaf,
                        struct type type);
void column_reader_start(struct column_reader *reader, const struct stored_chunk *chunk, int64_t rows);
/* Appends `count` rows, which the chunk has; or fewer, but at least one, once they take more than `budget` bytes. */
bool column_reader_read(struct column_reader *reader, uint32_t count, size_t budget, struct column *column,
                        struct error *err);
/* Takes back the last `count` rows of the latest read. */
void column_reader_unread(struct column_reader *reader, uint32_t count, struct column *column);
/* Moves forward to a row that the chunk has. */
bool column_reader_skip_to(struct column_reader *reader, int64_t row, struct error *err);
void column_reader_free(struct column_reader *reader);
