/*
 * Some values in the stream have a binary form that only the server understands. The printer sends them back, a column
 * of a batch at a time, and puts the server's text in their place.
 */
#pragma once

#include "db/postgres/connection.h"
#include "source/postgres/state.h"

/* ERROR_STALE if the server no longer takes a value, because its type has changed since it was logged. */
bool printer_print(struct pg *pg, const struct table_state *state, struct batch *batch, struct error *err);
