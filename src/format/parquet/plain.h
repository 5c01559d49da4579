/* PLAIN, the encoding in which values follow one another, from and to the cells of a column. */
#pragma once

#include "base/cursor.h"
#include "format/parquet/layout.h"
#include "model/column.h"

/*
 * Appends the values of a range of cells, leaving out NULLs. A boolean takes a byte here, and is packed when its
 * page is complete.
 */
void plain_encode(struct buffer *out, const struct leaf *leaf, const struct column *column, uint32_t first,
                  uint32_t end);
void plain_pack_booleans(struct buffer *values);

/* Borrows its bytes. Asking for more than they hold fails `in`. */
struct plain_decoder {
    struct cursor in;
    size_t booleans_read;
};

/* Appends values to a column with room for them, whose type is the leaf's or a wider one. */
void plain_decode(struct plain_decoder *decoder, const struct leaf *leaf, struct column *column, uint32_t count);
void plain_skip(struct plain_decoder *decoder, const struct leaf *leaf, uint32_t count);
