/*
 * Takes rows of many groups in any order, and gives them back group by group, in the order that they came in. What does
 * not fit into its memory waits in one nameless file under TMPDIR, or else /var/tmp. One thread at a time.
 */
#pragma once

#include "model/batch.h"

struct spool;

/* `schema` outlives it. */
struct spool *spool_create(const struct schema *schema, size_t memory);
void spool_free(struct spool *spool); /* takes NULL */

/* Groups are numbered from 0, with few gaps. The batch has the schema's column types, and no absent cell. */
bool spool_add(struct spool *spool, const struct batch *batch, const uint32_t *groups, struct error *err);
/* The bytes that it has written to disk, which it gives back only when it is freed. */
uint64_t spool_size(const struct spool *spool);
size_t spool_rows(const struct spool *spool, uint32_t group);
/* Gives `sink` the group's rows, in batches that have only columns, and forgets them. */
bool spool_take(struct spool *spool, uint32_t group, struct sink sink, struct error *err);
