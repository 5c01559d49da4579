/*
 * An insert under a minimal row image leaves out the columns that took their defaults. Knowing the plain ones spares
 * reading each such row from the source.
 */
#pragma once

#include "model/batch.h"
#include "source/mysql/catalog.h"

/* The stored form: for each column its default as text, null for NULL, or false if only the server knows. */
json_t *defaults_to_json(const struct catalog_table *table, bool mariadb);
/* One row, whose cells are absent where the default is not known exactly. */
struct batch *defaults_from_json(const json_t *json, const struct schema *table, const struct native *natives);
