/* Gives a shard the chunks of its copy. See target/target.h. */
#pragma once

#include "target/target.h"

bool lake_replace(struct target_writer *writer, const char *shard, char *const *tokens, size_t count,
                  enum keeping keeping, struct error *err);
