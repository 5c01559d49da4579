/* Batches into a table, out of it, and as the keys of rows to remove. */
#pragma once

#include "target/inplace/store.h"
#include "target/sql/link.h"

/* Adds the field, if the relation has it. */
void pick_add(pick_list *picks, const struct relation *relation, const struct schema *schema, uint32_t index);
/* Those of the schema's fields, or of its key, that the relation has. The caller frees `items`. */
pick_list pick_fields(const struct relation *relation, const struct schema *schema);
pick_list pick_key(const struct relation *relation, const struct schema *schema);
/* Leaves out the columns that the server computes, and those that nothing feeds unless `with_unfed`. */
pick_list pick_written(const struct relation *relation, const struct schema *schema, bool with_unfed);
/* Their columns' names, quoted, with commas. */
const char *pick_names(const struct dialect *dialect, pick_list picks, struct arena *arena);

/* Some columns of some rows of a batch, and the table that they are for. All is borrowed. */
struct row_set {
    struct link *link;
    const struct relation *relation;
    pick_list picks;
    const struct batch *batch;
    row_list rows;
    struct stamp stamp;    /* for rows_insert */
    const char *condition; /* a further one for rows_read_matching; or NULL */
};

/*
 * With `refused`, which is in the batch's schema, the link is in a transaction and the rows that the server will not
 * take are appended there instead, each with a bad cell. Without it, such a row is a failure.
 */
bool rows_insert(struct row_set set, bool replaces, struct batch *refused, struct error *err);
/* Adds all rows or, if the server refuses any, none. The link is in a transaction. */
bool rows_try_insert(struct row_set set, bool *added, struct error *err);
/* Deletes the rows that equal one of the set in the picked columns. The link is in a transaction. */
bool rows_delete(struct row_set set, struct error *err);

/* What to read: the picked columns, as the fields of `schema` at their indexes. Other fields are NULL. */
struct reading {
    const struct schema *schema;
    pick_list picks;
    struct sink sink; /* a value that its field cannot hold is a bad cell */
    bool locks;       /* the rows, until the transaction ends */
};

/* The caller frees `picks.items`. */
struct reading reading_of(const struct relation *relation, struct wanted wanted);

/* `condition` may be NULL. A failure of the sink is as for link_read. */
bool rows_read(struct link *link, const struct relation *relation, const char *condition, struct reading reading,
               struct error *err);
/* Reads the rows that equal one of the set, whose rows are distinct, in its picked columns. In a transaction. */
bool rows_read_matching(struct row_set set, struct reading reading, struct error *err);
