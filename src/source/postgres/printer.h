/*
 * Some values in the stream have a binary form that only the server understands. The printer sends them back, a column
 * of a batch at a time, and puts the server's text in their place.
 */
#pragma once

#include "db/postgres/connection.h"
#include "source/postgres/pgoutput.h"

/* Set the first two members and zero the rest to start. It connects when it first needs to. */
struct printer {
    const struct source_config *config;
    const struct latch *cancel;
    struct pg pg;
};

/* ERROR_STALE if the server no longer takes a value, because its type has changed since it was logged. */
bool printer_print(struct printer *printer, struct followed *table, struct batch *batch, struct error *err);
void printer_close(struct printer *printer);
