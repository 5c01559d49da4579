/* Finding documents as the transaction sees them. */
#pragma once

#include "target/mongodb/state.h"

/* As `read` of a row_store. */
bool select_rows(struct inplace_table *table, struct selection selection, struct wanted wanted, struct error *err);
/* Gives the documents of the shard, which may be NULL for all. */
bool select_shard(struct inplace_table *table, const char *shard, struct document_sink sink, struct error *err);
/* Appends the ids that follow from the rows' keys, which must be the form's. */
void select_ids(const struct schema *form, const struct batch *batch, row_list rows, struct buffer *ids);
/* Gives the documents that have these ids. `locks` is as in a selection. */
bool select_by_ids(struct inplace_table *table, struct bytes ids, bool locks, struct document_sink sink,
                   struct error *err);
