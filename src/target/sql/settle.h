/*
 * What follows a commit: columns get their names or go, and the table gets its name or goes. MySQL cannot do that in a
 * transaction, so the commit stores these chores, and each can tell whether it has been done.
 */
#pragma once

#include "target/sql/record.h"

/* The chores that publish the table's schema, or drop it, as a text that the caller frees; NULL if there are none. */
char *settle_plan(const struct target_table *table, bool drops);
/* Does the chores, and stores that they are done. The transaction is not open. */
bool settle_table(struct target *target, const struct listed *listed, struct error *err);
/* The same, for all tables of the task that have some left. */
bool settle_all(struct target *target, struct error *err);
