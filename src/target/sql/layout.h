/* Which of a table's columns hold which fields, and the changes that make room for a schema. */
#pragma once

#include "target/sql/state.h"

#define CHUNK_COLUMN TARGET_WORK_PREFIX "chunk"

/* Where a table of this name is in the database. That differs for the task's own. */
struct place layout_place(const struct target *target, const char *space, const char *name, struct arena *arena);

/* Any thread. Creates an empty work table with the schema's fields and no index, which the caller frees in any case. */
bool layout_create(const struct target_table *table, const struct schema *schema, struct link *link,
                   struct relation *relation, struct error *err);
/* Any thread. A text that is equal for schemas whose work tables would be. The caller frees it. */
char *layout_columns(const struct target_table *table, const struct schema *schema);
/* Gives the columns of a work table their ids, and the types that they have in `schema`. */
void layout_bind_work(const struct target_table *table, const struct schema *schema, struct relation *relation);

/* The stored form of the table's columns as its schema names them, and the way back. Both use `layout` as JSON. */
char *layout_store(const struct target_table *table);
/* Returns whether the relation has every one of them. */
bool layout_bind(const json_t *layout, struct relation *relation);

/* Whether rows are found, and kept apart, by the table's primary key. */
bool layout_is_keyed_by(const struct target_table *table, const struct schema *schema);
/*
 * Adds and widens columns, and drops an index on another key, until the table can take rows in this schema. None of
 * that changes a row's values, so it is done outside the transaction, and not undone.
 */
bool layout_conform(struct target_table *table, const struct schema *schema, struct error *err);
/* On `side`. Makes the index that the schema should have, if it is missing. */
bool layout_add_index(struct target_table *table, const struct schema *schema, struct error *err);
/* Whether Calve made the table, and so can tell it from another of its name. */
static inline bool layout_is_signed(const struct target_table *table)
{
    return table->home.is_signed && !table->base.adopted;
}
/*
 * Reads `home` again, from this place. Columns that keep their names keep their fields. ERROR_TABLE if someone else's
 * table is there.
 */
bool layout_reload(struct target_table *table, struct link *link, struct place place, struct error *err);
