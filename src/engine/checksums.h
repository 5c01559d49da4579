/* Spares a table its new copy, if the target has just the rows that the source has summed. */
#pragma once

#include "engine/run.h"

/*
 * Reads the table's rows in the target, which has its present shape. Sets `*differs`, to a constant text, unless they
 * are shown to have the event's checksum. Failures are the table's.
 */
bool checksums_compare(struct run *run, struct table *table, const struct event *event, const char **differs,
                       struct error *err);
