/* Turns buffered changes into position deletes and new data files. See target/target.h for each call. */
#pragma once

#include "target/target.h"

void lake_write(struct target_table *table, const struct batch *batch);
size_t lake_buffered(const struct target_table *table);
bool lake_flush(struct target_table *table, struct batch **orphans, struct error *err);

/* Drops the buffered changes, and their memory. */
void lake_drop_buffer(struct target_table *table);
/* Frees the memory that a busy table has kept, if it has not needed it for a while. */
void lake_expire_kept_buffer(struct target *lake);
bool lake_read(struct target_table *table, const uint32_t *fields, uint32_t count, struct sink sink, struct error *err);
