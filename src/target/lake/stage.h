/*
 * The lake's side of a copy. A token lists a chunk's data files, with the layouts that they were written under, and
 * their runs of the key index. See target/target.h for the lake_ calls.
 */
#pragma once

#include "iceberg/data_file.h"
#include "target/target.h"

struct target_stage *lake_stage_open(struct target_table *table);
bool lake_stage_write(struct target_stage *stage, const struct batch *batch, struct error *err);
bool lake_stage_seal(struct target_stage *stage, char **token, struct error *err);
void lake_stage_abandon(struct target_stage *stage);
void lake_stage_discard(struct target *lake, const char *token);
bool lake_sweep(struct target *lake, struct target_table *table, const text_list *tokens, struct error *err);

/* What some tokens name. Zero it to start. */
struct chunks {
    data_file_list files;
    text_list runs; /* paths in the cache, where nothing need be */
};

/* With a `table`, ERROR_STALE unless the files can join it. The caller clears `chunks`, also after a failure. */
bool chunks_read(struct chunks *chunks, char *const *tokens, size_t count, struct target_table *table,
                 struct error *err);
void chunks_clear(struct chunks *chunks);
