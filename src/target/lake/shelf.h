/*
 * Loads tables ahead of their use. The engine asks for them one by one, which over a network would make a start with
 * thousands take minutes. So once it has asked for a few in a row, each namespace is loaded whole and in parallel.
 *
 * What lies on the shelf may be half a minute old. A commit on top of an outdated table fails, as it would anyway.
 */
#pragma once

#include "base/map.h"
#include "iceberg/table.h"

struct target;

/* Zero it to start. */
struct shelf {
    struct map slots;  /* by name */
    struct map spaces; /* that were loaded whole */
    struct map in_use; /* the names that this process may commit to, and so never finds here */
    ARRAY(struct slot *) stock;
    struct iceberg_table *lent;
    int64_t until_ms;
    int misses;
};

/* `*table` is NULL if there is none. This one is borrowed until the next call. */
bool shelf_peek(struct target *lake, struct table_name name, struct iceberg_table **table, struct error *err);
/* This one is the caller's. */
bool shelf_take(struct target *lake, struct table_name name, struct iceberg_table **table, struct error *err);
/* For a name that a table is about to take. */
void shelf_bypass(struct shelf *shelf, struct table_name name);
/* For a name that a table has left, by a drop or a rename. */
void shelf_vacate(struct shelf *shelf, struct table_name name);
void shelf_clear(struct shelf *shelf);
void shelf_free(struct shelf *shelf);
