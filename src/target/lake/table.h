/* Attaching a table, and changing its schema. See target/target.h for each call. */
#pragma once

#include "target/target.h"

bool lake_attach(struct target *lake, const struct table_plan *plan, struct target_table **table, char **mark,
                 struct error *err);
void lake_detach(struct target_table *table);
bool lake_alter(struct target_table *table, const struct schema *schema, struct error *err);
