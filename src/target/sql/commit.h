#pragma once

#include "target/sql/state.h"

/* As in target.h. */
bool sql_commit(struct target *target, const struct publish *tables, size_t count, struct entry_list entries,
                struct error *err);
