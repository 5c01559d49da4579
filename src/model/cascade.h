/*
 * Carries out foreign-key cascades as the source did, and spells them out as ordinary changes.
 *
 * Only the stored rows that a cascade reaches are in memory, and of those only the keys. A run replays the changes in
 * log order and notes the values whose stored rows it lacked. The caller loads those and runs again, which takes one
 * more run for each level of tables.
 */
#pragma once

#include "model/batch.h"
#include "model/reference.h"

struct cascade_table {
    const struct schema *schema;
    struct references references;
    size_t first_change; /* earlier ones are from before the table was followed, or cannot reach it */
    bool holds;          /* its rows are not at hand, so what reaches it is passed on as CASCADE_PARENTS */
    /*
     * Its rows are just as the log had them. Rows that may be newer can be deleted or set to NULL, as their later
     * changes mend any mistake. They cannot follow a parent to a new key, which may be one that they have since left.
     */
    bool exact;
    bool old_rows;       /* cells of the old rows that it gets are absent, not NULL, where they are unknown */
    const char *refusal; /* set once its changes cannot be worked out, and its output is void */
    bool needs_exact;    /* that was for want of exact rows */
};

enum cascade_kind {
    CASCADE_ROWS,
    CASCADE_TRUNCATE,
    /* The referenced columns of changed parents: an OP_DELETE row, or an OP_BEFORE and an OP_UPDATE row, for each. */
    CASCADE_PARENTS,
};

struct cascade_change {
    enum cascade_kind kind;
    uint32_t table, reference;
    struct batch *batch;
    uint64_t transaction; /* of a truncate */
};

typedef ARRAY(struct cascade_change) cascade_changes;

struct cascade;

/* Borrows `tables`. The caller may update `exact` and `refusal` between runs. */
struct cascade *cascade_create(struct cascade_table *tables, size_t count, size_t memory_limit);
void cascade_destroy(struct cascade *self);

/* Gives the changes with their cascades, valid until the next call; or NULL if rows must be loaded first. */
const cascade_changes *cascade_run(struct cascade *self, const cascade_changes *changes);
/* The fields of the table that a load needs, or none if it needs no load. */
const uint32_t *cascade_lacks(const struct cascade *self, size_t table, uint32_t *count);
/* Takes those fields of all the rows that were stored before the changes, a batch at a time. */
void cascade_load(struct cascade *self, size_t table, const struct batch *batch);
