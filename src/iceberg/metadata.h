/*
 * A table's metadata file. It is edited as JSON, so that members we do not know are carried forward. What
 * metadata_parse accepts has every member that this layer relies on.
 */
#pragma once

#include "base/json.h"
#include "iceberg/manifest.h"
#include "iceberg/table.h"

#define METADATA_SUFFIX ".metadata.json"
#define DELETE_PREVIOUS_PROPERTY "write.metadata.delete-after-commit.enabled"
/* The sequence number of a replacement that could not read what it replaced, until those files have been looked for. */
#define LOST_BEFORE_PROPERTY "calve.lost-before"

/* Anything but a sound table of format version 2 or 3 is ERROR_TABLE. */
bool metadata_parse(struct bytes text, json_t **metadata, struct error *err);
bool metadata_check(json_t *metadata, struct error *err);
/* A table with no schema or snapshot yet. */
json_t *metadata_create(const char *location);
/* For such a table, which has version 2 unless this says 3. */
void metadata_set_format(json_t *metadata, unsigned version);
/* Whether the table has deletion vectors and row lineage. */
bool metadata_is_v3(const json_t *metadata);

/* These are borrowed, and NULL if there is none. */
json_t *metadata_current_schema(const json_t *metadata);
json_t *metadata_current_snapshot(const json_t *metadata);
const char *metadata_property(const json_t *metadata, const char *key);

/* ERROR_TABLE unless Calve can use the spec. */
bool metadata_check_spec(const json_t *metadata, int64_t spec_id, struct error *err);
/*
 * Fills a zeroed list with the manifests of the current snapshot, also when it fails. It also gets every spec that
 * Calve can use; a manifest of any other has none.
 */
bool metadata_read_manifests(const json_t *metadata, struct storage *storage, struct manifest_list *list,
                             struct error *err);

bool metadata_set_schema(json_t *metadata, const struct schema *schema, const struct opaque_column *opaque,
                         size_t opaque_count, struct error *err);
/*
 * Removes the schemas that nothing needs, and returns their number. Data files need none, as their columns have ids.
 * The one with the highest id stays, so that no id is given twice.
 */
size_t metadata_remove_idle_schemas(json_t *metadata);
void metadata_raise_last_field_id(json_t *metadata, uint32_t id);
/* Sets members of a properties or summary object. A NULL value removes one. */
bool metadata_set_texts(json_t *object, const struct property *texts, size_t count, struct error *err);

/* An id that no snapshot has, and a time that is later than any in the table, whatever the clock says. */
int64_t metadata_next_snapshot_id(const json_t *metadata);
int64_t metadata_next_time_ms(const json_t *metadata);
/* Logs the file that this metadata came from, and appends those that leave the log to `dropped`. */
void metadata_log_previous(json_t *metadata, const char *uri, text_list *dropped);
/* Takes `snapshot`, and makes it the current one. */
void metadata_add_snapshot(json_t *metadata, json_t *snapshot);
