/* Commits the task's tables with its record. See target/target.h for each call. */
#pragma once

#include "target/target.h"

bool lake_claim(struct target *lake, struct entry_list entries, struct error *err);
bool lake_commit(struct target *lake, const struct publish *tables, size_t count, struct entry_list entries,
                 struct error *err);
