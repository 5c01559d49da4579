/* Partition specs as table metadata spells them. */
#pragma once

#include "iceberg/levels.h"

/*
 * The spec with this id, with the types of the current schema; the caller releases it. One with a transform that Calve
 * does not know, or whose column is gone, is ERROR_TABLE.
 */
bool spec_json_read(const json_t *metadata, int64_t id, const struct partition_spec **spec, struct error *err);

/* Makes it the default spec, and adds it unless the table has it. Its columns are in the current schema. */
bool spec_json_set_default(json_t *metadata, const struct partition_spec *spec, struct error *err);

/*
 * Call when `previous` has just stopped being the current schema. Renames the partition fields whose names columns have
 * taken, and gives up a sort order whose column is gone. Returns whether a spec has lost a column.
 */
bool spec_json_follow_schema(json_t *metadata, const json_t *previous);

/*
 * Removes the specs that lack a column, which no snapshot may use any more. While the metadata holds one, older Java
 * libraries do not load the table, and PyIceberg does not list its files.
 */
void spec_json_remove_orphans(json_t *metadata);

/* The name itself if Avro allows it; else a likeness of it that ends in `id`. The caller frees it. */
char *spec_json_safe_name(const char *name, int64_t id);
/* Whether it is the last of the table's schemas with a dropped column that a spec or a sort order still names. */
bool spec_json_needs_schema(const json_t *metadata, const json_t *schema);
