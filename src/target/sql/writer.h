/*
 * A writer applies its steps in the target's one transaction. That is rolled back whenever it holds something that must
 * not be committed, and the steps that still count are then applied again. The sql_ functions are as in target.h.
 */
#pragma once

#include "target/sql/state.h"

struct target_writer *sql_writer_open(struct target_table *table);
void sql_writer_close(struct target_writer *writer);
bool sql_revert(struct target_writer *writer, const char *shard, struct error *err);
void sql_write(struct target_writer *writer, const struct batch *batch);
size_t sql_buffered(const struct target_writer *writer);
bool sql_flush(struct target_writer *writer, struct batch **orphans, struct error *err);
struct batch *sql_refused(struct target_writer *writer);
bool sql_replace(struct target_writer *writer, const char *shard, char *const *tokens, size_t count,
                 enum keeping keeping, struct error *err);
bool sql_fill(struct target_writer *writer, const char *shard, const struct batch *values, uint32_t unless_id,
              struct error *err);
bool sql_read(struct target_writer *writer, const char *shard, const uint32_t *ids, uint32_t count, struct sink sink,
              struct error *err);

/* Makes the buffer a step, which is not applied yet. */
bool writer_seal(struct target_writer *writer, struct error *err);
/* Applies the steps that the transaction lacks. A failure rolls it back. */
bool writer_catch_up(struct target_writer *writer, struct error *err);
/* Forgets its steps, and the chunks that they took. */
void writer_clear(struct target_writer *writer);
