/* Rows with absent cells that the target cannot complete, and reading rows again by key. */
#pragma once

#include "engine/run.h"

#define FETCHED_ROWS 256 /* at a time, where they are kept in memory; their values are large */

typedef ARRAY(uint32_t) row_list;

/*
 * Deals with the orphans of the outlet's last flush, or else with the rows that the target has refused, and leaves it
 * flushed. Its tables absorb their failures, which can free it; but a failure of `own`, which may be NULL, is returned.
 */
bool orphans_resolve(struct run *run, struct outlet *outlet, struct table *own, struct error *err);
/*
 * Writes the rows that have these keys now, through a flushed outlet that stays so. `keys` is in the intake's output
 * schema, and the table must be one that can fetch.
 */
bool orphans_fetch(struct run *run, struct table *table, const struct batch *keys, struct error *err);
/* Asks the source the same, and writes nothing. */
bool orphans_try_fetch(struct run *run, const struct table *table, const struct batch *keys, struct error *err);

/* Appends to `found` what the source now has under the keys of these changes. Both are as the driver gives rows. */
bool orphans_look_up(struct run *run, struct table *table, const struct batch *changes, struct batch *found,
                     struct error *err);
/* For each wanted row, that of `found` with its key, or the count of those. The caller frees the result. */
uint32_t *orphans_match(const struct batch *wanted, const struct batch *found);

/* Keeps the target from completing a row whose key changed from a stored row that may be newer than the stream. */
void orphans_cut_doubtful_moves(const struct table *table, struct batch *batch);
/* The stream has passed the table's `wait_for`. */
void orphans_settle(struct table *table);
