/* Whether a new definition provably leaves a table's values as they are. */
#pragma once

#include "source/mysql/catalog.h"

/* Columns are matched by `id`. With `strict`, the server would have refused a value that does not fit. */
bool conversion_keeps_values(const struct catalog_table *old, const struct catalog_table *new,
                             const struct dialect *dialect, bool strict);
