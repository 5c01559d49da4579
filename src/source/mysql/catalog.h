/* The definitions of some tables: as the server shows them, or as the statements in its log have left them. */
#pragma once

#include "base/json.h"
#include "base/map.h"
#include "model/reference.h"
#include "source/mysql/statement.h"

/* As ARRAY_PUSH, for an array that lives in an arena. */
#define ARENA_PUSH(arena, array, ...)                                                                         \
    do {                                                                                                      \
        if ((array).count == (array).capacity) {                                                              \
            (array).capacity = (array).capacity ? (array).capacity * 2 : 2;                                   \
            void *grown = arena_alloc(arena, (array).capacity, sizeof(*(array).items));                       \
            (array).items =                                                                                   \
                (array).count ? memcpy(grown, (array).items, (array).count * sizeof(*(array).items)) : grown; \
        }                                                                                                     \
        (array).items[(array).count] = (__VA_ARGS__);                                                         \
        (array).count++;                                                                                      \
    } while (0)

/* A value as the server would print it. Zero is unknown. */
struct constant {
    bool known;
    const char *text; /* NULL for NULL */
};

/* Texts that do not apply are "". */
struct catalog_column {
    const char *name, *declared, *charset, *collation, *expression;
    bool nullable, auto_increment;
    struct constant fallback; /* its default */
    uint32_t id;              /* of the field whose values it has, or 0 if it is new */
    struct constant filling;  /* then, what the rows that were there got */
};

struct index_part {
    const char *column; /* "" for an expression */
    bool sorted;        /* by its whole value */
};

/* A unique index. */
struct catalog_index {
    const char *name;
    ARRAY(struct index_part) parts;
    bool promoted; /* the server names rows by it, for want of a primary key */
};

typedef ARRAY(const char *) name_list;

/* Of one that changes no rows, only the name is kept. */
struct foreign_key {
    const char *name;
    struct table_name parent;
    name_list columns, referenced;
    enum reference_action on_delete, on_update;
};

struct catalog_table {
    struct table_name name;
    const char *engine, *collation;
    bool versioned;
    bool hides_columns; /* from this user */
    ARRAY(struct catalog_column) columns;
    ARRAY(struct catalog_index) indexes;
    ARRAY(struct foreign_key) foreign_keys;

    /* While it is read from the server. */
    bool complete, unread_foreign_keys;
    /* While it is followed in the log. */
    bool is_shadow; /* an online schema change fills it with another table's rows */
};

/* Zero it to start. All that its tables point to lives in `arena`. */
struct catalog {
    ARRAY(struct catalog_table *) tables;
    struct map by_name;
    struct arena arena;
};

/* NULL unless the catalog has it. */
struct catalog_table *my_catalog_find(const struct catalog *catalog, struct table_name name);
/* Adds a shallow copy, in the place of any table with its name. */
struct catalog_table *my_catalog_put(struct catalog *catalog, const struct catalog_table *table);
/* Takes NULL. The table stays valid. */
void my_catalog_remove(struct catalog *catalog, struct catalog_table *table);
/* To another name. Foreign keys follow it, even if the catalog lacks the table itself. */
void my_catalog_rename(struct catalog *catalog, struct table_name old, struct table_name name);
void my_catalog_free(struct catalog *catalog);

/* The place of a column, or one past the last. */
uint32_t my_catalog_column(const struct catalog_table *table, const char *name);
/* Whether the index has only plain columns that are never NULL. */
bool my_catalog_identifies(const struct catalog_table *table, const struct catalog_index *index);
/* The index that tells the table's rows apart, or NULL. */
const struct catalog_index *my_catalog_key(const struct catalog_table *table);

enum stored_part {
    STORED_DEFAULTS = 1,
    STORED_ORIGINS = 2, /* `id` and `filling` */
};

/* Equal definitions give equal JSON; to that end, it sorts the table's indexes and foreign keys. */
json_t *my_catalog_to_json(struct catalog_table *table, unsigned parts);
/* Adds the table. NULL if the JSON is no table's. */
struct catalog_table *my_catalog_from_json(struct catalog *catalog, const json_t *json);

#define SHADOW_SUFFIXES "_gho|_new"
#define WORK_SUFFIXES SHADOW_SUFFIXES "|_ghc|_ghk|_del|_old"

/*
 * gh-ost and pt-online-schema-change name their tables _t_gho, __t_new or _t_20260131090000_del beside t. If `name` has
 * one of the `suffixes`, this gives "_t" or "__t": the table's name after one or more underscores. Otherwise "".
 */
const char *my_catalog_work_stem(const char *name, const char *suffixes, struct arena *arena);
