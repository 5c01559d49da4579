/* How users name a task's tables. */
#pragma once

#include "engine/record.h"

/* "schema.table", after the connection's label if the task has several. The caller frees it. */
char *naming_full(bool several, const char *connection, const char *space, const char *name);

/* Whether a user who typed this means the table: by any ending of its full name, or by its target's name. */
bool naming_matches(const struct table_record *table, const char *typed);

typedef ARRAY(const struct table_record *) table_record_list;

/* Appends the tables that a user named, of those that the task syncs; with no names, all. */
bool naming_find_tables(const struct record *record, const text_list *names, table_record_list *tables,
                        struct error *err);
