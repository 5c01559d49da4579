/* Makes a schema of what the catalog says about a table, and judges whether it can be synced. */
#pragma once

#include "source/postgres/catalog.h"

/* The parts of a schema's `problem`, which live as long as the schema. */
struct obstacle {
    const char *cause;      /* NULL if the table can be synced */
    const char *statements; /* that remove it, or NULL if `cause` ends with advice instead */
    bool mendable;          /* this role may run them, and they touch nothing but the replica identity */
};

/* The caller releases the schema. `obstacle` may be NULL. */
const struct schema *describe_table(const struct source *source, const struct catalog *catalog,
                                    const struct catalog_table *table, struct obstacle *obstacle);

/* Describes a table as it is now. `*schema` is NULL if it is gone or has become a partition, and after a failure. */
bool describe_one(struct source *source, uint32_t oid, const struct schema **schema, struct error *err);
