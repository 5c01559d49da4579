/*
 * Turns values in PostgreSQL's binary forms into the cells of a batch, for copies and the stream alike. A value that
 * its column cannot hold becomes a bad cell.
 */
#pragma once

#include "base/cursor.h"
#include "source/postgres/state.h"

struct wire_value {
    const uint8_t *data;
    uint32_t size;
    enum cell cell;
};

struct decoder {
    const struct schema *schema; /* borrowed */
    uint8_t *codecs;             /* an `enum pg_codec` for each field, with a flag for arrays */
    size_t row_width;            /* what a row takes apart from its strings and elements */
    struct batch *batch;         /* NULL until the first row */
    size_t size;                 /* about the bytes that `batch` uses */
    uint32_t expected_rows;
    int64_t time_us; /* of the rows that decode_row adds */
};

/* With `printed`, PG_PRINTED values arrive as text. Otherwise their cells take the binary form, for the printer. */
void decoder_init(struct decoder *decoder, const struct schema *schema, const struct table_state *state, bool printed);
void decoder_free(struct decoder *decoder);

/* Adds a row from one value for each field, which took `wire_size` bytes in all. */
void decode_row(struct decoder *decoder, enum op op, uint64_t transaction, const struct wire_value *values,
                size_t wire_size);
/* Adds rows of a binary COPY, a column at a time. After false, which means a malformed one, the batch is unusable. */
bool decode_copy_rows(struct decoder *decoder, struct cursor *rows, size_t count);

/* Whether to hand the batch on. One that is not full has room for an update's two rows. */
static inline bool decoder_is_full(const struct decoder *decoder)
{
    return decoder->batch->rows >= BATCH_ROWS - 1 || decoder->size >= BATCH_BYTES;
}

/* Hands over the batch, which may be NULL. */
struct batch *decoder_take(struct decoder *decoder);
/* Empties the batch and keeps its memory. */
void decoder_clear(struct decoder *decoder);

/* Why a text that is not UTF-8 is a bad cell. */
void decode_mark_bad_text(struct batch *batch, uint32_t row, uint32_t column, struct bytes text);
