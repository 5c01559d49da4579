/* Gathers the rows of a query, which come as texts, into typed batches for a reading's sink. */
#pragma once

#include "target/sql/rows.h"

struct conversion;

/* Borrows `reading`. */
struct conversion *conversion_create(const struct reading *reading, bool has_raw_binary);
void conversion_destroy(struct conversion *self);
/* A text_sink, with a cell for each pick. */
bool conversion_take(void *conversion, const struct bytes *cells, size_t count, struct error *err);
/* Passes on the last rows. */
bool conversion_end(struct conversion *self, struct error *err);
