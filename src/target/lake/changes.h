/* A writer: turns buffered changes into kills and new data files. See target/target.h for the lake_ calls. */
#pragma once

#include "target/lake/state.h"

struct target_writer *lake_writer_open(struct target_table *table);
void lake_writer_close(struct target_writer *writer);
void lake_write(struct target_writer *writer, const struct batch *batch);
size_t lake_buffered(const struct target_writer *writer);
bool lake_flush(struct target_writer *writer, struct batch **orphans, struct error *err);

/* A flush whose orphans wait for the next one. */
bool writer_apply_buffer(struct target_writer *writer, struct error *err);
/* Call when the table has a new layout. */
void writer_reshape(struct target_writer *writer);
/* Drops the buffered changes of a shard, or all if it is NULL. */
void writer_drop_buffered(struct target_writer *writer, const char *shard);
/* Drops all that is not committed. */
void writer_drop_everything(struct target_writer *writer);
/* Deletes the files that the writer has flushed and then killed every row of. Drops what is `leaving` too. */
void writer_drop_dead_files(struct target_writer *writer);

/* Frees the memory that a busy writer has kept, if it has not needed it for a while. */
void lake_expire_kept_buffer(struct target *lake);
