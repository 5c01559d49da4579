/* A table's own cascading foreign keys, in the engine's terms. */
#pragma once

#include "source/mysql/state.h"

/* Whether we can tell which rows of the table match a parent's. Fills `comparisons` unless that is NULL. */
bool references_can_match(const struct table_state *state, const struct link *link, struct comparison *comparisons);

/* The source driver's call. */
struct references my_references(const struct schema *table, struct arena *arena);
