/* The lake's side of a copy. A token lists a chunk's data files. See target/target.h for each call. */
#pragma once

#include "target/target.h"

struct target_stage *lake_stage_open(struct target_table *table);
bool lake_stage_write(struct target_stage *stage, const struct batch *batch, struct error *err);
bool lake_stage_seal(struct target_stage *stage, char **token, struct error *err);
void lake_stage_abandon(struct target_stage *stage);
void lake_stage_discard(struct target *lake, const char *token);
bool lake_sweep(struct target *lake, struct target_table *table, const text_list *tokens, struct error *err);
bool lake_replace(struct target_table *table, char *const *tokens, size_t count, struct error *err);
