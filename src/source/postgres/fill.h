/* The values that a table's existing rows got in its new columns. */
#pragma once

#include "source/postgres/session.h"

/*
 * Gives the batch of an EVENT_SCHEMA that leads from `old` to `next`, with PG_PRINTED values in their binary form.
 * `now` is the catalog's definition: `next` itself, or a later one. It is NULL if the table is gone with its defaults;
 * as no copy can tell them either, the values are then NULL.
 */
bool fill_read(struct pg *pg, const struct definition *old, const struct definition *next, const struct definition *now,
               struct batch **fill, struct error *err);
