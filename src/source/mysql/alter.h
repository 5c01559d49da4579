/* Carries out the clauses of ALTER TABLE on a definition, in the server's order. CREATE TABLE alters an empty one. */
#pragma once

#include "source/mysql/catalog.h"

/*
 * Applies those of the statement's clauses that name the table and act within it. It gets new arrays, so an earlier
 * shallow copy stays as it was. Foreign keys in `catalog` follow its renamed columns. Returns false, and leaves the
 * table of no use, for what it cannot be sure of.
 */
bool alter_table(struct catalog *catalog, struct catalog_table *table, const struct statement *statement);
