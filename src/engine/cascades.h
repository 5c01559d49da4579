/*
 * Changes that the source makes through foreign keys without logging them. Finding their rows takes a pass over some
 * columns of a table, so they wait, with every later change of the tables that they may reach, and share that pass.
 */
#pragma once

#include "engine/run.h"

/* Takes an EVENT_CASCADE and its batches. */
bool cascades_take(struct run *run, struct event *event, struct error *err);
/* Takes rows or a truncate, and their batch, of a table that is `cascading`. */
void cascades_defer(struct run *run, struct table *table, struct event *event);
/* Works out all that waits, and applies or holds it. A table for which that cannot be done is copied again. */
bool cascades_settle(struct run *run, struct error *err);

/* The same for the held changes of one table, which reach no other. A failure is that table's. */
void cascades_defer_held(struct run *run, struct table *table, struct event *event);
bool cascades_settle_held(struct run *run, struct table *table, struct error *err);

/* A batch for the referenced columns of one of the table's parents; NULL if it has no such reference. */
struct batch *cascades_parent_batch(const struct run *run, const struct table *table, uint32_t reference);
void cascades_clear(struct run *run);
