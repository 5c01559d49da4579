/* A chunk is a range of the key, from one bound up to the next. */
#pragma once

#include "source/mysql/session.h"
#include "source/mysql/state.h"

/* Appends the condition that selects the chunk's rows. */
bool my_chunk_condition(const struct schema *table, const struct table_state *state, const char *chunk,
                        struct buffer *sql, struct error *err);

/* The source driver's call. */
bool my_chunks_plan(struct source *source, const struct schema *table, struct chunking chunking, struct plan *plan,
                    struct error *err);
