/*
 * Constants as cells: exactly, or else absent. An insert under a minimal row image leaves out the columns that took
 * their defaults, and the log has no rows at all for what a new column is filled with.
 */
#pragma once

#include "model/batch.h"
#include "source/mysql/catalog.h"

/* `shown` is the default in information_schema: NULL if that is NULL, and "?" if its text would mislead. */
struct constant defaults_of_catalog(const struct catalog_column *column, const char *shown, bool mariadb,
                                    struct arena *arena);
/* One row with each column's `fallback`, or else its `filling`. `schema` describes `table`. */
struct batch *defaults_row(const struct schema *schema, const struct catalog_table *table, bool fillings);
