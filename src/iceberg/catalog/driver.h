/* What the rest of this layer needs from a catalog. Each kind starts its own struct with a `struct catalog`. */
#pragma once

#include "iceberg/catalog.h"

struct catalog_swap {
    struct table_name name;
    const char *expected; /* the metadata location that the table must have; NULL if it must not exist */
    const char *next;     /* NULL to remove the table */
};

struct catalog_driver {
    void (*close)(struct catalog *catalog);
    bool (*list)(struct catalog *catalog, struct arena *arena, const struct table_name **names, size_t *count,
                 struct error *err);
    /* The location of the table's current metadata, which the caller frees; NULL if there is no such table. */
    bool (*locate)(struct catalog *catalog, struct table_name name, char **location, struct error *err);
    /* Makes all the swaps, durably, or none. After ERROR_CONFLICT none was made; any other failure may have made all.
     */
    bool (*swap)(struct catalog *catalog, const struct catalog_swap *swaps, size_t count, struct error *err);
};

struct catalog {
    const struct catalog_driver *driver;
};
