/* Where on this machine a task's key indexes live. */
#pragma once

#include "target/lake/state.h"

/* For a table that starts a lineage here. */
uint64_t cache_new_home(const char *location, uint64_t lineage);
/* Fills in `layout->cache`, from its home and its key. Creates nothing. */
bool cache_choose(const struct target *lake, struct layout *layout, struct error *err);
/* Where the runs of staged files wait until these join the table. The caller frees it. */
char *cache_staging_folder(const struct layout *layout);

void cache_drop_home(const struct target *lake, uint64_t home);
void lake_drop_cache(struct target *lake);
