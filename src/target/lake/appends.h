/* Flushing a table that keeps every row that it is given. */
#pragma once

#include "target/lake/state.h"

/* `changes` is in the stored schema. Only absent cells make this need the key index. */
bool append_changes(struct target_writer *writer, const struct batch *changes, struct output *output,
                    struct error *err);
