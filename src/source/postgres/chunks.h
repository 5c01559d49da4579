/* Splits a table into ranges of pages. */
#pragma once

#include "source/postgres/session.h"

struct chunk {
    uint32_t relation;
    uint32_t file;       /* pages mean something only in this file */
    uint32_t first, end; /* an `end` of 0 leaves the range open */
};

bool chunk_parse(const char *text, struct chunk *chunk, struct error *err);

/* The source driver's `plan`. */
bool chunks_plan(struct source *source, const struct schema *table, struct chunking chunking, struct plan *plan,
                 struct error *err);
