/*
 * Takes rows of many groups in any order, and gives them back group by group, in the order that they came in. What does
 * not fit into its memory waits in one nameless file under TMPDIR, or else /var/tmp. One thread at a time.
 */
#pragma once

#include "model/batch.h"

struct sorter;

/* `schema` outlives it. */
struct sorter *sorter_create(const struct schema *schema, size_t memory);
void sorter_free(struct sorter *sorter); /* takes NULL */

/* Groups are numbered from 0, with few gaps. The batch has the schema's column types, and no absent cell. */
bool sorter_add(struct sorter *sorter, const struct batch *batch, const uint32_t *groups, struct error *err);
/* The bytes that it has written to disk, which it gives back only when it is freed. */
uint64_t sorter_size(const struct sorter *sorter);
size_t sorter_rows(const struct sorter *sorter, uint32_t group);
/* Gives `sink` the group's rows, in batches that have only columns, and forgets them. */
bool sorter_take(struct sorter *sorter, uint32_t group, struct sink sink, struct error *err);
