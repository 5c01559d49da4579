/* From the server's catalog to schemas, and whether two of them differ. */
#pragma once

#include "source/mysql/session.h"
#include "source/mysql/state.h"

/* Describes a table of the catalog, and reads those above it. `my` may be another connection than the session's. */
bool my_describe(const struct source *source, struct my *my, struct catalog *catalog, struct catalog_table *table,
                 const struct schema **described, struct error *err);
/* Loads the character sets and collations that decoding the table and its cascades needs. */
bool my_describe_load(struct my *my, const struct catalog_table *table, const struct link *links, size_t link_count,
                      struct error *err);
/* Fails with ERROR_STALE unless the table is as described; with `links`, also what cascades into it. */
bool my_describe_verify(const struct source *source, struct my *my, const struct schema *table, bool links,
                        struct error *err);

/* These are the source driver's calls. */
bool my_describe_again(struct source *source, const struct schema *table, const struct schema **fresh,
                       struct error *err);
enum schema_change my_describe_compare(const struct schema *old, const struct schema *now, const char **reason);
