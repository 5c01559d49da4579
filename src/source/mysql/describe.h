/* From the catalog to schemas, and whether two of them differ. */
#pragma once

#include "source/mysql/session.h"

/* Fails with ERROR_STALE unless the table is as described. `my` may be another connection than the session's. */
bool my_describe_verify(const struct source *source, struct my *my, const struct schema *table, struct error *err);

/* These are the source driver's calls. */
bool my_describe_tables(struct source *source, struct selector selector, schema_list *tables, struct error *err);
bool my_describe_again(struct source *source, const struct schema *table, const struct schema **fresh,
                       struct error *err);
enum schema_change my_describe_compare(const struct schema *old, const struct schema *now, const char **reason);
