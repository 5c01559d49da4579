/* Finds the foreign keys through which a logged change to one table can reach the rows of another. */
#pragma once

#include "source/mysql/catalog.h"

/* Appends the stored form of each `struct link` that leads to `table`, however far above it. */
bool links_find(struct my *my, struct catalog *catalog, struct catalog_table *table, json_t *links, struct error *err);
