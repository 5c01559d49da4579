/* What the rest of this layer needs from a catalog. Each kind starts its own struct with a `struct catalog`. */
#pragma once

#include "base/json.h"
#include "iceberg/catalog.h"

/* Zeroed if there is no such table. */
struct catalog_entry {
    char *uri;        /* of its metadata file */
    json_t *metadata; /* if the server has sent that too */
};

void catalog_entry_clear(struct catalog_entry *entry);

struct catalog_swap {
    struct table_name name;
    const char *expected; /* the metadata location that the table must have; NULL if it must not exist */
    const char *next;     /* NULL to remove the table */
    json_t *description;  /* from `describe` */
    bool once;            /* it is alone, and not worth sending again */
};

typedef ARRAY(struct table_name) name_list;

struct catalog_driver {
    void (*close)(struct catalog *catalog);
    /* Appends names, with texts from `arena`, in any order. */
    bool (*list)(struct catalog *catalog, const char *space, struct arena *arena, name_list *names, struct error *err);
    bool (*locate)(struct catalog *catalog, struct table_name name, struct catalog_entry *entry, struct error *err);
    /*
     * Makes all the swaps, durably, or none; they are of at most `most_at_once` tables. Any failure may have made all,
     * except ERROR_CONFLICT from a SQL catalog: over HTTP, a request that was sent again can lose to its first copy.
     */
    bool (*swap)(struct catalog *catalog, const struct catalog_swap *swaps, size_t count, struct error *err);
    /* Optional. Says what is wrong with the name of a space or table, as "has a slash"; or gives NULL. */
    const char *(*find_fault)(const struct catalog *catalog, const char *name);
    bool (*check)(struct catalog *catalog, struct error *err); /* optional */

    /* ---- For catalogs over HTTP, whose swaps cannot remove or rename a table ---- */

    /* What `swap` tells the server about the step from the metadata `base` to `next`. */
    bool (*describe)(const json_t *base, const json_t *next, json_t **description, struct error *err);
    /* These two are sent once at most, since they act on whatever table has the name. A missing table is no error. */
    bool (*rename)(struct catalog *catalog, struct table_name from, struct table_name to, struct error *err);
    bool (*drop)(struct catalog *catalog, struct table_name name, struct error *err);

    /* ---- For servers that write the metadata files ---- */

    /* Makes an empty table that is like `metadata`. Its ids, and maybe its location, are the server's. */
    bool (*create)(struct catalog *catalog, struct table_name name, const json_t *metadata, struct catalog_entry *entry,
                   struct error *err);
    /* Gives `next`, whose schema is final, the schema ids and the last column id that the server will arrive at. */
    void (*conform)(const json_t *base, json_t *next);
};

struct catalog {
    const struct catalog_driver *driver;
    struct catalog_traits traits;
    struct arena arena; /* filled while it opens, and freed by catalog_close */
};

/* Whether tables are created, renamed and dropped by requests of their own, which nothing can fence. */
static inline bool catalog_is_stepwise(const struct catalog *catalog)
{
    return catalog->driver->rename != NULL;
}

/* The number of characters in UTF-8 text. */
size_t catalog_name_length(const char *name);
/* As `find_fault`, for the catalogs of AWS. */
const char *catalog_find_aws_fault(const char *name);

bool catalog_open_postgres(const struct options *options, const char *url, struct catalog **catalog, struct error *err);
bool catalog_open_rest(const struct options *options, const char *url, struct storage *storage,
                       struct catalog **catalog, struct error *err);
bool catalog_open_glue(const struct options *options, const char *url, struct storage *storage,
                       struct catalog **catalog, struct error *err);
