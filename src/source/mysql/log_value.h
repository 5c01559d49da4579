/* Decodes the cells of row images. A column's layout must have passed table_map_match with its `native`. */
#pragma once

#include "model/batch.h"
#include "source/mysql/table_map.h"

/*
 * Puts a cell into each column of the batch's last row, from the first cells of an image. `old` is needed only for
 * IMAGE_EDITS. Bytes that are no value give a bad cell.
 */
void log_value_put_row(struct batch *batch, const struct native *natives, const struct logged_column *layout,
                       const struct image_cell *cells, const struct image_cell *old, unsigned version);
/* Whether the cell of an enum or set needs a label that the catalog does not show. */
bool log_value_lacks_label(const struct native *native, const struct image_cell *cell);
