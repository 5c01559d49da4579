/* Tables as information_schema shows them now. */
#pragma once

#include "db/mysql/connection.h"
#include "source/mysql/catalog.h"

/* Adds one table, the tables of one database if `which` has no name, or all user tables if it has no space either. */
bool my_catalog_read(struct my *my, struct table_name which, struct catalog *catalog, struct error *err);
/* Reads the table unless the catalog has it. `*table` is NULL if it does not exist for this user. */
bool my_catalog_need(struct my *my, struct table_name name, struct catalog *catalog, struct catalog_table **table,
                     struct error *err);
/* Fills in `foreign_keys`. */
bool my_catalog_read_foreign_keys(struct my *my, struct catalog *catalog, struct catalog_table *table,
                                  struct error *err);
