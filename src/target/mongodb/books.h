/* The bookkeeping: tasks, their entries, and the tables that they own. The mongodb_ functions are as in target.h. */
#pragma once

#include "target/mongodb/undo.h"

/* A format, for the database that has the bookkeeping. */
#define GRANTS_FIX                                                                                                   \
    "Give the user the role readWrite on %s and on each database that tables go to; in a sharded cluster also read " \
    "on config"

bool mongodb_tasks(struct target *target, text_list *names, struct error *err);
bool mongodb_load(struct target *target, struct arena *arena, struct entry_list *record, struct error *err);
bool mongodb_claim(struct target *target, struct entry_list entries, struct error *err);

/* With no `space`, all of them. The caller frees `items`. */
bool books_find_tables(struct target *target, const char *space, const char *name, struct arena *arena,
                       listed_list *found, struct error *err);
/* The same on any connection, for any thread. */
bool books_find_tables_on(const struct target *target, struct mongo *mongo, const char *space, const char *name,
                          struct arena *arena, listed_list *found, struct error *err);

/* ---- In a transaction on `mongo` ---- */

/* Fails unless the record is as this handle knows it. Adds `versions` to it, and notes any `undo` for a successor. */
bool books_prove(const struct target *target, struct mongo *mongo, int versions, const struct undo *undo,
                 struct error *err);
bool books_read_undo(const struct target *target, struct mongo *mongo, struct undo *undo, struct error *err);

/* The tables that have the names and task of `gone` are removed first. */
struct book_changes {
    struct entry_list entries;
    listed_list gone, added;
};

/* A booking, of `struct book_changes`. */
bool books_change(void *changes, struct target *target, struct mongo *mongo, struct error *err);
