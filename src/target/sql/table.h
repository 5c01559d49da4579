/* Whose a table is, and opening it. Each function is as target.h describes it. */
#pragma once

#include "target/sql/state.h"

bool sql_admit(struct target *target, const struct schema *wanted, enum occupant *occupant,
               const struct schema **existing, struct error *err);
bool sql_attach(struct target *target, const struct table_plan *plan, struct target_table **table, char **mark,
                struct error *err);
void sql_detach(struct target_table *table);
bool sql_alter(struct target_table *table, const struct schema *schema, struct error *err);

/* Makes sure that the transaction is open, and that `home` is as the table now is and stays until it ends. */
bool table_enter(struct target_table *table, struct error *err);
/* The relation's columns, numbered from 1, in their types. The caller releases it. */
struct schema *table_columns(const struct relation *relation, const char *space, const char *name);
