/*
 * A table that only appends has nothing to fold, so its rows need not wait for a flush. They go into a file that stays
 * open until then, and the stream never stands still for long. That file takes a writer's memory, so only one writer of
 * the lake has a head start at a time. A failure is kept for the flush.
 */
#pragma once

#include "target/lake/state.h"

/* Writes and clears the writer's buffer, if it is large enough and may go ahead. */
void head_start_advance(struct target_writer *writer);
/* Ends it, if there is one: its files join the table, with the buffer's rows if they fit. */
bool head_start_join(struct target_writer *writer, struct error *err);
void head_start_drop(struct target_writer *writer);
