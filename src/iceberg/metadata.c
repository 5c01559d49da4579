#include "iceberg/metadata.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/random.h"
#include "iceberg/history.h"
#include "iceberg/schema_json.h"
#include "iceberg/spec_json.h"
#include "iceberg/summary.h"

#define NO_PARTITION_FIELD_ID 999 /* they start at 1000 */
#define PREVIOUS_VERSIONS "write.metadata.previous-versions-max"
#define DEFAULT_PREVIOUS_VERSIONS "10"
/* Leaves room to count on from any number that we accept. */
#define LARGEST_NUMBER (INT64_MAX / 2)

static json_t *find_by_id(const json_t *metadata, const char *list_key, const char *id_key, int64_t id)
{
    const json_t *list = json_object_get(metadata, list_key);
    for (size_t i = json_array_size(list); i--;) {
        json_t *item = json_array_get(list, i);
        if (json_is_integer(json_object_get(item, id_key)) && json_int_at(item, id_key) == id)
            return item;
    }
    return NULL;
}

static int64_t greatest(const json_t *metadata, const char *list_key, const char *key, int64_t least)
{
    const json_t *list = json_object_get(metadata, list_key);
    for (size_t i = 0; i < json_array_size(list); i++) {
        int64_t number = json_int_at(json_array_get(list, i), key);
        least = MAX(least, MIN(number, LARGEST_NUMBER));
    }
    return least;
}

/* Writers spell "none" as null, as -1, or by leaving the member out. */
static int64_t current_snapshot_id(const json_t *metadata)
{
    const json_t *id = json_object_get(metadata, "current-snapshot-id");
    return id && !json_is_null(id) ? json_integer_value(id) : UNKNOWN;
}

json_t *metadata_current_snapshot(const json_t *metadata)
{
    int64_t id = current_snapshot_id(metadata);
    return id == UNKNOWN ? NULL : find_by_id(metadata, "snapshots", "snapshot-id", id);
}

json_t *metadata_current_schema(const json_t *metadata)
{
    return find_by_id(metadata, "schemas", "schema-id", json_int_at(metadata, "current-schema-id"));
}

const char *metadata_property(const json_t *metadata, const char *key)
{
    return json_text_at(json_object_get(metadata, "properties"), key);
}

static bool is_count(const json_t *object, const char *key, int64_t largest)
{
    return json_is_integer(json_object_get(object, key)) && (uint64_t)json_int_at(object, key) <= (uint64_t)largest;
}

/* Takes `empty`, and puts it in place of an optional member that is missing. */
static bool has_collection(json_t *metadata, const char *key, json_t *empty)
{
    const json_t *member = json_object_get(metadata, key);
    if (!member || json_is_null(member))
        return json_object_set_new(metadata, key, empty) == 0;
    bool same = json_typeof(member) == json_typeof(empty);
    json_decref(empty);
    return same;
}

static bool has_whole_fields(const json_t *schema)
{
    const json_t *fields = json_object_get(schema, "fields");
    for (size_t i = 0; i < json_array_size(fields); i++) {
        const json_t *field = json_array_get(fields, i);
        if (!json_is_integer(json_object_get(field, "id")) || !json_text_at(field, "name") ||
            !json_object_get(field, "type") || !json_is_boolean(json_object_get(field, "required")))
            return false;
    }
    return json_is_array(fields);
}

/* The name of the first member that is missing or wrong, or NULL. */
static const char *find_fault(json_t *metadata)
{
    static const struct {
        const char *key;
        int64_t largest;
    } counts[] = {{"last-sequence-number", LARGEST_NUMBER},
                  {"last-updated-ms", LARGEST_NUMBER},
                  {"last-column-id", INT32_MAX},
                  {"current-schema-id", INT32_MAX},
                  {"default-spec-id", INT32_MAX}};
    static const struct {
        const char *key;
        json_t *(*create)(void);
    } collections[] = {{"properties", json_object},
                       {"refs", json_object},
                       {"snapshots", json_array},
                       {"snapshot-log", json_array},
                       {"metadata-log", json_array}};

    if (!json_text_at(metadata, "location"))
        return "location";
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        if (!is_count(metadata, counts[i].key, counts[i].largest))
            return counts[i].key;
    if (metadata_is_v3(metadata) && !is_count(metadata, "next-row-id", LARGEST_NUMBER))
        return "next-row-id";
    for (size_t i = 0; i < COUNT_OF(collections); i++)
        if (!has_collection(metadata, collections[i].key, collections[i].create()))
            return collections[i].key;
    if (!has_whole_fields(metadata_current_schema(metadata)))
        return "schemas";

    const json_t *snapshots = json_object_get(metadata, "snapshots");
    for (size_t i = 0; i < json_array_size(snapshots); i++) {
        const json_t *snapshot = json_array_get(snapshots, i);
        if (!json_is_integer(json_object_get(snapshot, "snapshot-id")) || !json_text_at(snapshot, "manifest-list") ||
            !is_count(snapshot, "timestamp-ms", LARGEST_NUMBER) ||
            json_int_at(snapshot, "sequence-number") > json_int_at(metadata, "last-sequence-number"))
            return "snapshots";
    }
    return current_snapshot_id(metadata) != UNKNOWN && !metadata_current_snapshot(metadata) ? "current-snapshot-id"
                                                                                            : NULL;
}

bool metadata_check(json_t *metadata, struct error *err)
{
    int64_t version = json_int_at(metadata, "format-version");
    if (version == 1 || version > 3)
        return error_set(err, ERROR_TABLE, "the table has format version %" PRId64 ", and only 2 and 3 are supported",
                         version);
    const char *fault = version > 0 ? find_fault(metadata) : "format-version";
    return !fault || error_set(err, ERROR_TABLE,
                               "the metadata is damaged: \"%s\" is missing or wrong. Restore its file, or drop the "
                               "table to have it copied again",
                               fault);
}

bool metadata_parse(struct bytes text, json_t **metadata, struct error *err)
{
    json_error_t problem;
    json_t *json = json_loadb(text.size ? (const char *)text.data : "", text.size, 0, &problem);
    if (!json)
        return error_set(err, ERROR_TABLE, "the metadata is damaged or compressed: %s", problem.text);
    if (!metadata_check(json, err)) {
        json_decref(json);
        return false;
    }
    *metadata = json;
    return true;
}

json_t *metadata_create(const char *location)
{
    /* clang-format off */
    return json_pack("{si ss ss si si si s[] s[{si s[]}] si si s[{si s[]}] si s{ss ss ss} s{} s[] s[] s[]}",
                     "format-version", 2,
                     "table-uuid", random_uuid().text,
                     "location", location,
                     "last-sequence-number", 0,
                     "last-updated-ms", 0,
                     "last-column-id", 0,
                     "schemas",
                     "partition-specs", "spec-id", 0, "fields",
                     "default-spec-id", 0,
                     "last-partition-id", NO_PARTITION_FIELD_ID,
                     "sort-orders", "order-id", 0, "fields",
                     "default-sort-order-id", 0,
                     "properties", "write.parquet.compression-codec", "zstd",
                                   PREVIOUS_VERSIONS, DEFAULT_PREVIOUS_VERSIONS,
                                   DELETE_PREVIOUS_PROPERTY, "true",
                     "refs", "snapshots", "snapshot-log", "metadata-log");
    /* clang-format on */
}

void metadata_set_format(json_t *metadata, unsigned version)
{
    if (version != 3)
        return;
    json_object_set_new(metadata, "format-version", json_integer(version));
    json_object_set_new(metadata, "next-row-id", json_integer(0));
}

bool metadata_is_v3(const json_t *metadata)
{
    return json_int_at(metadata, "format-version") == 3;
}

static void attach_specs(const json_t *metadata, struct manifest_list *list)
{
    const json_t *specs = json_object_get(metadata, "partition-specs");
    for (size_t i = 0; i < json_array_size(specs); i++) {
        const struct partition_spec *spec;
        struct error unusable;
        if (!spec_json_read(metadata, json_int_at(json_array_get(specs, i), "spec-id"), &spec, &unusable))
            continue;
        ARRAY_PUSH(list->specs, spec);
        for (size_t k = 0; k < list->manifests.count; k++)
            if (list->manifests.items[k].spec_id == spec->id)
                list->manifests.items[k].spec = spec;
    }
}

bool metadata_check_spec(const json_t *metadata, int64_t spec_id, struct error *err)
{
    const struct partition_spec *spec = NULL;
    bool ok = spec_json_read(metadata, spec_id, &spec, err);
    partition_spec_free(spec);
    return ok;
}

/* Avro has no end mark, so a list that was cut between two blocks shows only against totals that we can trust. */
static bool lacks_files(const json_t *snapshot, const struct manifest_list *list)
{
    struct tally totals;
    if (!history_is_ours(snapshot) || !summary_read_totals(json_object_get(snapshot, "summary"), &totals))
        return false;
    int64_t listed = 0;
    for (size_t i = 0; i < list->manifests.count; i++)
        listed += manifest_live_count(&list->manifests.items[i]);
    return (uint64_t)listed < totals.of[MEASURE_DATA_FILES] + totals.of[MEASURE_DELETE_FILES];
}

bool metadata_read_manifests(const json_t *metadata, struct storage *storage, struct manifest_list *list,
                             struct error *err)
{
    const json_t *snapshot = metadata_current_snapshot(metadata);
    const char *uri = json_text_at(snapshot, "manifest-list");
    bool ok = !uri || manifest_list_read(storage, uri, list, err);
    attach_specs(metadata, list);
    if (ok && lacks_files(snapshot, list))
        return error_set(err, ERROR_TABLE, "%s lists fewer files than its snapshot has. Copy the table again", uri);
    return ok;
}

/*
 * Takes the stored schema's comments and defaults, and its opaque columns, each at the place that it had if there still
 * is one.
 */
static bool keep_foreign_parts(const json_t *stored, const struct opaque_column *opaque, size_t opaque_count,
                               json_t *next, struct error *err)
{
    static const char *const kept_keys[] = {"doc", "initial-default", "write-default"};
    json_t *fields = json_object_get(next, "fields");
    const json_t *old_fields = json_object_get(stored, "fields");
    struct map by_id = {0};
    for (size_t i = 0; i < json_array_size(fields); i++) {
        int64_t id = json_int_at(json_array_get(fields, i), "id");
        map_put(&by_id, MAP_KEY(id), json_array_get(fields, i));
    }
    size_t found = 0;
    for (size_t i = 0; i < json_array_size(old_fields); i++) {
        json_t *old = json_array_get(old_fields, i);
        int64_t id = json_int_at(old, "id");
        json_t *field = map_get(&by_id, MAP_KEY(id));
        for (size_t k = 0; field && k < COUNT_OF(kept_keys); k++)
            if (json_object_get(old, kept_keys[k]))
                json_object_set(field, kept_keys[k], json_object_get(old, kept_keys[k]));
        for (size_t k = 0; !field && k < opaque_count; k++) {
            if (opaque[k].id != id)
                continue;
            field = json_copy(old);
            json_object_set_new(field, "name", json_string(opaque[k].name));
            json_object_set_new(field, "required", json_false());
            json_array_insert_new(fields, MIN(i, json_array_size(fields)), field);
            found++;
        }
    }
    map_free(&by_id);
    return found >= opaque_count || error_set(err, ERROR_TABLE, "a column that was to stay is not in the table");
}

/* The stored schema as Calve would write it, so that spelling is no change; NULL if it never would. */
static json_t *respell(const json_t *stored)
{
    const struct schema *schema = NULL;
    opaque_list opaque = {0};
    json_t *json = NULL;
    struct error damaged;
    if (stored && iceberg_schema_from_json(stored, (struct table_name){"", ""}, &schema, &opaque, &damaged) &&
        iceberg_schema_to_json(schema, &json, &damaged))
        keep_foreign_parts(stored, opaque.items, opaque.count, json, &damaged);
    bool relaxed = false;
    for (size_t i = 0; i < opaque.count; i++)
        relaxed = relaxed ||
                  json_is_true(json_object_get(find_by_id(stored, "fields", "id", opaque.items[i].id), "required"));
    free(opaque.items);
    schema_release(schema);
    if (!relaxed)
        return json;
    json_decref(json);
    return NULL;
}

void metadata_raise_last_field_id(json_t *metadata, uint32_t id)
{
    json_object_set_new(metadata, "last-column-id", json_integer(MAX(json_int_at(metadata, "last-column-id"), id)));
}

bool metadata_set_schema(json_t *metadata, const struct schema *schema, const struct opaque_column *opaque,
                         size_t opaque_count, struct error *err)
{
    json_t *json;
    if (!iceberg_schema_to_json(schema, &json, err))
        return false;
    const json_t *stored = metadata_current_schema(metadata);
    json_t *current = respell(stored);
    bool ok = keep_foreign_parts(stored, opaque, opaque_count, json, err);
    if (ok && !json_equal(json, current)) {
        int64_t id = greatest(metadata, "schemas", "schema-id", -1) + 1;
        json_object_set_new(json, "schema-id", json_integer(id));
        json_array_append(json_object_get(metadata, "schemas"), json);
        json_object_set_new(metadata, "current-schema-id", json_integer(id));
        metadata_raise_last_field_id(metadata, iceberg_schema_last_id(schema));
    }
    json_decref(current);
    json_decref(json);
    return ok;
}

size_t metadata_remove_idle_schemas(json_t *metadata)
{
    json_t *schemas = json_object_get(metadata, "schemas");
    size_t count = json_array_size(schemas);
    if (count < 2)
        return 0;
    struct map needed = {0};
    int64_t own_ids[] = {json_int_at(metadata, "current-schema-id"), greatest(metadata, "schemas", "schema-id", -1)};
    for (size_t i = 0; i < COUNT_OF(own_ids); i++)
        map_put(&needed, MAP_KEY(own_ids[i]), metadata);
    const json_t *snapshots = json_object_get(metadata, "snapshots");
    for (size_t i = 0; i < json_array_size(snapshots); i++) {
        int64_t id = json_int_at(json_array_get(snapshots, i), "schema-id");
        map_put(&needed, MAP_KEY(id), metadata);
    }
    for (size_t i = 0; i < json_array_size(schemas);) {
        const json_t *schema = json_array_get(schemas, i);
        int64_t id = json_int_at(schema, "schema-id");
        if (map_get(&needed, MAP_KEY(id)) || spec_json_needs_schema(metadata, schema))
            i++;
        else
            json_array_remove(schemas, i);
    }
    map_free(&needed);
    return count - json_array_size(schemas);
}

bool metadata_set_texts(json_t *object, const struct property *texts, size_t count, struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        if (!texts[i].value)
            json_object_del(object, texts[i].key);
        else if (json_object_set_new(object, texts[i].key, json_string(texts[i].value)) != 0)
            return error_set(err, ERROR_TABLE, "the property \"%s\" is not UTF-8", texts[i].key);
    }
    return true;
}

int64_t metadata_next_snapshot_id(const json_t *metadata)
{
    for (;;) {
        int64_t id = (int64_t)(random_u64() >> 1);
        if (id && !find_by_id(metadata, "snapshots", "snapshot-id", id))
            return id;
    }
}

int64_t metadata_next_time_ms(const json_t *metadata)
{
    int64_t last_ms = json_int_at(metadata, "last-updated-ms");
    last_ms = greatest(metadata, "snapshots", "timestamp-ms", last_ms);
    last_ms = greatest(metadata, "snapshot-log", "timestamp-ms", last_ms);
    last_ms = greatest(metadata, "metadata-log", "timestamp-ms", last_ms);
    int64_t now_ms = clock_wall_us() / 1000;
    return MAX(now_ms, last_ms + 1);
}

void metadata_log_previous(json_t *metadata, const char *uri, text_list *dropped)
{
    json_t *log = json_object_get(metadata, "metadata-log");
    json_array_append_new(
        log, json_pack("{sO ss}", "timestamp-ms", json_object_get(metadata, "last-updated-ms"), "metadata-file", uri));
    const char *setting = metadata_property(metadata, PREVIOUS_VERSIONS);
    long kept = strtol(setting ? setting : DEFAULT_PREVIOUS_VERSIONS, NULL, 10);
    bool deletes = !text_equal(metadata_property(metadata, DELETE_PREVIOUS_PROPERTY), "false");
    while (json_array_size(log) > (size_t)MAX(kept, 1)) {
        const char *oldest = json_text_at(json_array_get(log, 0), "metadata-file");
        if (oldest && deletes)
            ARRAY_PUSH(*dropped, text_copy(oldest));
        json_array_remove(log, 0);
    }
}

void metadata_add_snapshot(json_t *metadata, json_t *snapshot)
{
    json_t *id = json_object_get(snapshot, "snapshot-id");
    json_t *time = json_object_get(snapshot, "timestamp-ms");
    json_t *refs = json_object_get(metadata, "refs");
    if (json_object_set(json_object_get(refs, "main"), "snapshot-id", id) != 0)
        json_object_set_new(refs, "main", json_pack("{sO ss}", "snapshot-id", id, "type", "branch"));
    json_object_set(metadata, "current-snapshot-id", id);
    json_object_set(metadata, "last-sequence-number", json_object_get(snapshot, "sequence-number"));
    json_object_set(metadata, "last-updated-ms", time);
    if (metadata_is_v3(metadata))
        json_object_set_new(metadata, "next-row-id",
                            json_integer(json_int_at(snapshot, "first-row-id") + json_int_at(snapshot, "added-rows")));
    json_array_append_new(json_object_get(metadata, "snapshot-log"),
                          json_pack("{sO sO}", "timestamp-ms", time, "snapshot-id", id));
    json_array_append_new(json_object_get(metadata, "snapshots"), snapshot);
}
