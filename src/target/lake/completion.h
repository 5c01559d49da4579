/* Fills absent cells, from earlier changes of the same row or from a row that is stored. */
#pragma once

#include "model/fold.h"
#include "target/lake/key_index.h"
#include "target/lake/output.h"

struct origins {
    /* Where a cell has its value. All cells of a row that are ORIGIN_STORED have one index. */
    struct origin (*find)(const void *self, uint32_t row, uint32_t column);
    const void *self;
    const struct stored_row *stored; /* by that index */
};

/*
 * Writes these rows of `changes`, and overwrites `rows`. Those whose values are nowhere go to `orphans` instead. Values
 * can be huge, so only about a batch of them is in memory at a time.
 */
bool write_whole_rows(struct output *output, const struct batch *changes, uint32_t *rows, uint32_t count,
                      struct origins origins, struct batch *orphans, struct error *err);
