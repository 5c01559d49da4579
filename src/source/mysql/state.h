/*
 * What the driver keeps in a schema's `driver_state`: two lines of JSON. The first has the definitions of the table and
 * of those that cascade into it, and is the same in any two descriptions of an unchanged table. Only a schema from the
 * log has the second, with the next field id and the table's shadows.
 */
#pragma once

#include "model/batch.h"
#include "source/mysql/links.h"

struct table_state {
    struct catalog catalog; /* whose arena holds the rest too */
    struct catalog_table *table;
    bool keeps_defaults;
    uint32_t next_id;

    /* What follows from those. */
    struct native *columns;
    const char *key_index; /* the name of the key's index, or "" */
    uint32_t ordered;      /* how many of the key's leading columns that index has whole and in order */
    bool versioned;        /* it keeps its history */
    uint32_t row_end;      /* then, the logged column that ends a version */
    struct link *links;
    size_t link_count;
    struct batch *defaults; /* see defaults.h; or NULL */
};

/*
 * Describes `table`, which `links` lead to. It gets the shadows in `catalog`. Its new columns get ids from `next_id`
 * on, which is 0 for a table as the server shows it.
 */
struct schema *my_state_describe(const struct catalog *catalog, struct catalog_table *table, const link_list *links,
                                 bool keeps_defaults, uint32_t next_id);
/* The caller frees the state in any case. Fails with ERROR_STALE if it does not fit the schema. Character sets
 * that are not loaded stay NULL. */
bool my_state_parse(const struct schema *table, struct table_state *state, struct error *err);
void my_state_free(struct table_state *state);
bool my_state_is_transactional(const struct table_state *state);

/* Whether it is from the log. */
bool my_state_is_tracked(const struct schema *table);
/* Whether the first lines are the same. */
bool my_state_same(const struct schema *a, const struct schema *b);
bool my_state_same_shadows(const struct schema *a, const struct schema *b);
/* Whether they differ at most in spelling, or in what has no bearing on any row. `links` counts those too. */
bool my_state_alike(const struct schema *old, const struct schema *now, bool links);

uint64_t my_table_identity(struct table_name name);

static inline bool link_is_from(const struct link *link, const struct schema *table)
{
    return text_equal(link->child.space, table->space) && text_equal(link->child.name, table->name);
}
