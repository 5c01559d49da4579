/* Sets fields in all rows of a shard, by writing those rows again. See target/target.h. */
#pragma once

#include "target/target.h"

bool lake_fill(struct target_writer *writer, const char *shard, const struct batch *values, uint32_t unless_id,
               struct error *err);
