/* Rows with absent cells that the target cannot complete, and reading rows again by key. */
#pragma once

#include "engine/run.h"

/*
 * Deals with the orphans of the outlet's last flush, and leaves it flushed. Its tables absorb their failures, which can
 * free it; but a failure of `own`, which may be NULL, is returned.
 */
bool orphans_resolve(struct run *run, struct outlet *outlet, struct table *own, struct error *err);
/* Writes the rows that have these keys now, through a flushed outlet that stays so. */
bool orphans_fetch(struct run *run, struct table *table, const struct batch *keys, struct error *err);

/* Keeps the target from completing a row whose key changed from a stored row that may be newer than the stream. */
void orphans_cut_doubtful_moves(const struct table *table, struct batch *batch);
/* The stream has passed the table's `wait_for`. */
void orphans_settle(struct table *table);
