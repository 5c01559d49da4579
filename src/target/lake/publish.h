/* Owning the task's tables, and committing them with its record. See target/target.h for each call. */
#pragma once

#include "target/target.h"

bool lake_admit(struct target *lake, const char *space, const char *name, struct error *err);
bool lake_claim(struct target *lake, struct entry_list entries, struct error *err);
bool lake_attach(struct target *lake, const char *space, const char *name, const struct schema *schema,
                 struct target_table **table, char **mark, struct error *err);
void lake_detach(struct target_table *table);
bool lake_commit(struct target *lake, const struct publish *tables, size_t count, struct entry_list entries,
                 struct error *err);
