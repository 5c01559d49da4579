/* The types that some columns have, with all that those are built from. */
#pragma once

#include "base/map.h"
#include "source/postgres/session.h"

/* Zero it to start. */
struct type_catalog {
    PGresult *rows;
    ARRAY(struct label_state) labels; /* by type */
    struct map row_by_oid;
    int server_version;
    struct arena arena;
};

struct column_type {
    struct type type;
    struct column_state state; /* without the witnesses of a column */
    bool loggable;             /* false for an array, range or composite of a type without a binary form */
};

/* Call it in a steady read. */
bool type_catalog_load(struct pg *pg, const id_list *types, struct type_catalog *catalog, struct error *err);
void type_catalog_free(struct type_catalog *catalog);

/* Values of a type that has been dropped are kept in their binary form. */
struct column_type type_catalog_resolve(const struct type_catalog *catalog, uint32_t oid, int32_t modifier);
/* Appends the labels of an enum to the table's. */
void type_catalog_labels(const struct type_catalog *catalog, uint32_t oid, struct table_state *table);
