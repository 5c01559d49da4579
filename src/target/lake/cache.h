/* Where on this machine a task's key indexes live. */
#pragma once

#include "target/lake/state.h"

/* Fills in `table->cache`, from its location and layout. Creates nothing. */
bool lake_choose_cache(struct target_table *table, struct error *err);
void lake_drop_cache(struct target *lake);
