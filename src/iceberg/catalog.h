/* Maps table names to their current metadata, and swaps those atomically. One thread at a time. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

struct catalog;

struct table_name {
    const char *space, *name;
};

/*
 * The SQL catalog called `name` in a SQLite file. Creates nothing: a missing file is an empty catalog until the first
 * commit makes it.
 */
bool catalog_open_sqlite(const char *path, const char *name, struct catalog **catalog, struct error *err);
void catalog_close(struct catalog *catalog); /* takes NULL */

/* Every table, sorted by space and name. */
bool catalog_list(struct catalog *catalog, struct arena *arena, const struct table_name **names, size_t *count,
                  struct error *err);
