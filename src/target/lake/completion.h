/* Fills absent cells, from earlier changes of the same row or from the row that is stored. */
#pragma once

#include "model/fold.h"
#include "target/lake/output.h"

/*
 * Takes the rows with absent cells out of the fold's survivors, and writes them whole. `stored` has the stored row of
 * each of the fold's keys. Rows whose values are nowhere go to a new batch in `*orphans`. Values can be huge, so only
 * about a batch of them is in memory at a time.
 */
bool complete_rows(struct output *output, const struct batch *changes, struct fold *fold,
                   const struct stored_row *stored, struct batch **orphans, struct error *err);
