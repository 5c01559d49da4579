/* Finds the foreign keys through which a logged change to one table can reach the rows of another. */
#pragma once

#include "source/mysql/native.h"

/* A foreign key through which the server changes, without logging it, rows of the table or of one above it. */
struct link {
    struct table_name child, parent;
    struct catalog_table *definition; /* the parent's, or NULL if the user cannot see it */
    enum reference_action on_delete, on_update;
    uint32_t count;         /* of columns; 0 if the user cannot see the parent's */
    uint32_t *columns;      /* places in the child */
    uint32_t *referenced;   /* places in the parent */
    struct native *natives; /* of the parent's */
    bool derives;           /* other columns of the child are computed from these */
    bool parent_versioned;  /* so its deletes are logged as updates */
};

typedef ARRAY(struct link) link_list;

/* Where tables come from that a catalog lacks, or has without their foreign keys. */
struct table_supply {
    /* Adds the table to the catalog if there is one. */
    bool (*add)(void *self, struct catalog *catalog, struct table_name name, struct error *err);
    void *self;
};

/* Gives each link that leads to `table`, however far above it. They live in `arena`. Only a supply can fail. */
bool links_find(struct catalog *catalog, const struct catalog_table *table, struct table_supply supply,
                struct arena *arena, link_list *links, struct error *err);
/* Whether a change to the columns of `link` can be one to those that `next` refers to. */
bool link_feeds(const struct link *link, const struct link *next);
