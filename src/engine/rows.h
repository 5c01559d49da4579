/* The way of changes into the target, within the memory budget, and what is done about absent cells on that way. */
#pragma once

#include "engine/run.h"

/* Rows or a truncate from the stream: held if the table is being copied, and applied otherwise. */
bool rows_take(struct run *run, struct table *table, struct event *event, struct error *err);
/* Puts a copy's chunks in place of the table's rows, and applies its held changes. */
bool rows_replay(struct run *run, struct table *table, struct error *err);

/* These two deal with a failure of one table themselves. */
bool rows_keep_within_budget(struct run *run, struct error *err);
bool rows_flush_all(struct run *run, struct error *err);

/* The stream has passed the table's `wait_for`. */
void rows_settle(struct table *table);
/* The target's handle of the table is gone. */
void rows_forget(struct run *run, struct table *table);

/* For cascades.c: buffering rows or a truncate in the target, and applying that buffer. */
bool rows_apply(struct run *run, struct table *table, struct event *event, struct error *err);
bool rows_flush(struct run *run, struct table *table, struct error *err);
