#pragma once

#include "base/bytes.h"
#include "base/error.h"

/* Takes one row of a query as texts, valid for the call. A NULL has no `data`. Returning false ends the query. */
typedef bool text_sink(void *self, const struct bytes *cells, size_t count, struct error *err);
