/*
 * What follows a commit: columns get their names or go, and the table gets its name or goes. MySQL cannot do that in a
 * transaction, so the commit stores these chores, and each can tell whether it has been done.
 */
#pragma once

#include "target/sql/record.h"

/* The chores that publish the table's schema, or drop it, as a text that the caller frees; NULL if there are none. */
char *settle_plan(const struct target_table *table, bool drops);
/* ERROR_TABLE if a new table could not get its name now, as someone else's has it. */
bool settle_check_name(struct target_table *table, struct error *err);
/*
 * Does the chores, and stores that they are done. The transaction has not used the table. ERROR_TABLE if someone else's
 * table has its name: the chores then stay due, and its rows where they are.
 */
bool settle_table(struct target *target, const struct listed *listed, struct error *err);
/* The same, for all tables of the task that have some left. Those whose name is taken are passed over. */
bool settle_all(struct target *target, struct error *err);
