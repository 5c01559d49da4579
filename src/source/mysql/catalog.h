/* Tables as information_schema shows them now. */
#pragma once

#include "base/map.h"
#include "db/mysql/connection.h"
#include "source/mysql/state.h"

struct catalog_column {
    const char *name, *declared, *charset, *collation, *expression;
    bool nullable;
    bool primary;         /* in the index that the server names rows by */
    const char *fallback; /* its default; NULL if that is NULL or there is none, and "?" if the text would mislead */
};

/* A unique index. */
struct catalog_index {
    const char *name;
    ARRAY(uint32_t) columns;
    uint32_t ordered;
    bool identifies; /* it has only plain columns that are never NULL */
};

typedef ARRAY(const char *) name_list;

struct foreign_key {
    struct table_name parent;
    name_list columns, referenced;
    enum reference_action on_delete, on_update;
};

struct catalog_table {
    struct table_name name;
    const char *engine;
    bool versioned;
    bool hides_columns; /* from this user */
    bool complete;      /* a later read adds nothing to it */
    ARRAY(struct catalog_column) columns;
    ARRAY(struct catalog_index) indexes;
    bool unread_foreign_keys;
    ARRAY(struct foreign_key) foreign_keys;
};

/* Zero it to start. */
struct catalog {
    ARRAY(struct catalog_table *) tables;
    struct map by_name;
    struct arena arena;
};

/* Adds one table, the tables of one database if `which` has no name, or all user tables if it has no space either. */
bool my_catalog_read(struct my *my, struct table_name which, struct catalog *catalog, struct error *err);
/* NULL unless the catalog has it. */
const struct catalog_table *my_catalog_find(struct catalog *catalog, struct table_name name);
/* Reads the table unless the catalog has it. `*table` is NULL if it does not exist for this user. */
bool my_catalog_need(struct my *my, struct table_name name, struct catalog *catalog, struct catalog_table **table,
                     struct error *err);
/* Fills in `foreign_keys`. */
bool my_catalog_read_foreign_keys(struct my *my, struct catalog *catalog, struct catalog_table *table,
                                  struct error *err);
/* The place of a column, or one past the last. */
uint32_t my_catalog_column(const struct catalog_table *table, const char *name);
void my_catalog_free(struct catalog *catalog);
