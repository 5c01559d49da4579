/* What the catalog says about some tables, in one snapshot. Reading it locks none of them. */
#pragma once

#include "source/postgres/publication.h"
#include "source/postgres/type_catalog.h"

struct catalog_column {
    uint32_t number, type;
    int32_t modifier;
    const char *name, *native;
    char generated; /* 's' for stored, 'v' for virtual, or 0 */
    uint32_t version, default_id;
};

/* A unique index that is checked at once, over whole NOT NULL columns that are not generated. */
struct catalog_key {
    id_list columns;
    const char *index; /* its name, quoted */
    uint32_t constraint, file;
    bool primary;
};

/* A table, or a partition at any depth. */
struct catalog_relation {
    struct relation_state state; /* but for `listable` */
    const char *name;            /* qualified and quoted */
    const char *owner;           /* quoted */
    char kind;                   /* 'r' if it holds rows, 'p' if it is partitioned, 'f' if it is foreign */
    bool unlogged, owned;
    bool full_identity;
    id_list identity; /* the root's numbers for the columns of its replica identity index */
    bool unheeded;    /* an entry for a table above it may not publish it */
    bool filtered;    /* by a row filter or a column list */
};

struct catalog_table {
    uint32_t oid;
    const char *space, *name;
    uint32_t last_column;
    ARRAY(struct catalog_column) columns;
    ARRAY(struct catalog_key) keys;           /* the best first */
    ARRAY(struct catalog_relation) relations; /* the table itself first */
};

/* Zero it to start. Texts live as long as it does. */
struct catalog {
    ARRAY(struct catalog_table) tables;
    struct type_catalog types;
    struct publication publication; /* only if the task uses the log */
    const char *role;               /* quoted */
    ARRAY(PGresult *) results;
};

/* Reads the user tables that `selector` takes, or, if `only` is not NULL, those among `only`. */
bool catalog_read(struct source *source, struct selector selector, const id_list *only, struct catalog *catalog,
                  struct error *err);
/* The same, inside a steady read that the caller has begun. */
bool catalog_query(struct source *source, struct selector selector, const id_list *only, struct catalog *catalog,
                   struct error *err);
void catalog_free(struct catalog *catalog);
