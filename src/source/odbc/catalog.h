/* Tables as ODBC's own catalog functions describe them, for a database that has no driver here. */
#pragma once

#include "source/odbc/copy.h"

/* A table's `driver_state` is one of these, or empty. */
#define ODBC_STATE_SQLITE "sqlite"
#define ODBC_STATE_PARENT "parent" /* other tables inherit from it */

bool odbc_catalog_is_sqlite(const struct odbc *odbc);
/* Gives a new session the settings under which its values are exact and no row is hidden, or refuses the server. */
bool odbc_catalog_prepare(struct odbc *odbc, struct error *err);
/*
 * Appends the selected tables. One without a schema is in its catalog, or else in "main". Its identity follows from its
 * name, and its fields' ids from their places. The key is the primary one, or a unique index of all rows without NULLs.
 */
bool odbc_catalog_tables(struct odbc *odbc, struct selector selector, schema_list *tables, struct error *err);
/* Whether a key that was read from the table finds its row again in a condition. */
bool odbc_catalog_finds_keys(const struct schema *table);
/* The dialect that reads those tables. */
const struct odbc_dialect *odbc_catalog_dialect(const struct odbc *odbc);
