/* The types that some columns have, with all that those are built from. */
#pragma once

#include "base/map.h"
#include "source/postgres/session.h"

/* Zero it to start. */
struct type_catalog {
    PGresult *rows;
    struct map row_by_oid;
    int server_version;
    struct arena arena;
};

struct column_type {
    struct type type;
    struct column_state state;
    uint32_t base; /* the type under any domains, and its modifier */
    int32_t modifier;
    bool loggable; /* false for an array, range or composite of a type without a binary form */
};

bool type_catalog_load(struct pg *pg, const id_list *types, struct type_catalog *catalog, struct error *err);
void type_catalog_free(struct type_catalog *catalog);

/* Also adds to `table` the enum labels and composite types that the column's text depends on. */
struct column_type type_catalog_resolve(const struct type_catalog *catalog, uint32_t oid, int32_t modifier,
                                        struct table_state *table);
