/*
 * The changes to a table while it is copied. They gather in memory, go to the target as parcels before the source is
 * acknowledged past them, and are replayed onto the copied rows.
 */
#pragma once

#include "engine/run.h"

#define HELD_FOLDER "held"

/* Holds rows or a truncate. */
bool held_add(struct run *run, struct table *table, const struct event *event, struct error *err);
/* Moves what is in memory into a parcel, which the next checkpoint records. */
bool held_store(struct run *run, struct table *table, struct error *err);
/* Drops what is in memory. */
void held_clear(struct run *run, struct table *table);

/* Hands each held event to `apply`, in order, leaving out those that the copy's snapshot already has. */
bool held_replay(struct run *run, struct table *table,
                 bool (*apply)(struct run *run, struct table *table, struct event *event, struct error *err),
                 struct error *err);
