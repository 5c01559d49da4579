/* What the driver keeps in a schema's `driver_state`. Two descriptions of an unchanged table have the same text. */
#pragma once

#include "model/batch.h"
#include "model/reference.h"
#include "source/mysql/native.h"
#include "source/mysql/statement.h"

/* A foreign key through which the server changes, without logging it, rows of the table or of one above it. */
struct link {
    struct table_name child, parent;
    enum reference_action on_delete, on_update;
    uint32_t count;         /* of columns; 0 if the user cannot see the parent's */
    uint32_t *columns;      /* places in the child */
    uint32_t *referenced;   /* places in the parent */
    struct native *natives; /* of the parent's */
    bool derives;           /* other columns of the child are computed from these */
    bool parent_versioned;  /* so its deletes are logged as updates */
};

struct table_state {
    struct native *columns;
    const char *engine;
    const char *key_index; /* the name of the key's index, or "" */
    uint32_t ordered;      /* how many of the key's leading columns that index has whole and in order */
    bool versioned;        /* it keeps its history */
    uint32_t row_end;      /* then, the logged column that ends a version */
    struct link *links;
    size_t link_count;
    struct batch *defaults; /* see defaults.h; or NULL */
    struct arena arena;
};

/* The caller frees the state in any case. Fails with ERROR_STALE if it does not fit the schema. */
bool my_state_parse(const struct schema *table, struct table_state *state, struct error *err);
void my_state_free(struct table_state *state);
bool my_state_is_transactional(const struct table_state *state);

uint64_t my_table_identity(struct table_name name);
/* Whether a change to the columns of `link` can be one to those that `next` refers to. */
bool link_feeds(const struct link *link, const struct link *next);

static inline bool link_is_from(const struct link *link, const struct schema *table)
{
    return text_equal(link->child.space, table->space) && text_equal(link->child.name, table->name);
}
