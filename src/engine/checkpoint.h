/* Publishing: changed tables with their marks, then the record, and only then the source's acknowledgement. */
#pragma once

#include "engine/run.h"

/* Commits at a boundary of the stream, unless a table must first wait for a later one. Without a log, NULL. */
bool checkpoint_at(struct run *run, const struct event *boundary, struct error *err);
/* Commits at the record's position, before the stream has delivered anything. */
bool checkpoint_start(struct run *run, struct error *err);
/* Tells that the owner is alive, and how far behind, while no checkpoint is due or possible. */
bool checkpoint_heartbeat(struct run *run, struct error *err);

/* What `status` and the progress line report. */
int64_t checkpoint_behind_us(const struct run *run);
const char *checkpoint_waiting_on(const struct run *run);
