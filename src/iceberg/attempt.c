#include "iceberg/attempt.h"

#include "base/log.h"
#include "base/random.h"
#include "iceberg/garbage.h"
#include "iceberg/location.h"
#include "iceberg/metadata.h"
#include "iceberg/snapshot.h"
#include "iceberg/spec_json.h"

#define IDLE_SCHEMAS_PER_REQUEST 8

bool change_renames(const struct iceberg_change *change)
{
    struct table_name old = change->table->name;
    return !change->drops && change->rename.name &&
           !(text_equal(change->rename.space, old.space) && text_equal(change->rename.name, old.name));
}

/* Metadata files are called <version>-<uuid>, which is how other engines find the next version's number. */
bool metadata_write(const struct iceberg_table *table, const char *location, const json_t *metadata,
                    struct table_version **version, struct error *err)
{
    const char *slash = table->version->uri ? strrchr(table->version->uri, '/') : NULL;
    unsigned long number = slash ? strtoul(slash + 1, NULL, 10) + 1 : 0;
    char *uri = text_format("%s/metadata/%05lu-%s" METADATA_SUFFIX, location, number, random_uuid().text);
    char *text = json_dumps(metadata, JSON_COMPACT);
    *version = table_version_create(uri, bytes_of_text(text), metadata);
    bool ok = storage_put(table->storage, uri, bytes_of_text(text), err);
    free(text);
    free(uri);
    return ok;
}

/* ---- What the catalog has now ---- */

static bool same_refs(const json_t *ours, const json_t *theirs)
{
    static const char *const numbers[] = {"snapshot-id", "min-snapshots-to-keep", "max-snapshot-age-ms"};
    json_t *refs = json_object_get(ours, "refs");
    const json_t *others = json_object_get(theirs, "refs");
    bool same = json_object_size(refs) == json_object_size(others);
    const char *name;
    json_t *ref;
    json_object_foreach (refs, name, ref) {
        for (size_t i = 0; i < COUNT_OF(numbers); i++)
            same = same && json_int_at(ref, numbers[i]) == json_int_at(json_object_get(others, name), numbers[i]);
    }
    return same;
}

/* A server's requirements let some changes of others pass, so there the handle is compared by what a commit needs. */
static bool is_same_state(const struct iceberg_table *table, const struct catalog_entry *entry)
{
    if (!entry->metadata)
        return text_equal(entry->uri, table->version->uri);
    static const char *const keys[] = {"table-uuid", "format-version", "last-sequence-number", "last-column-id",
                                       "current-schema-id"};
    json_t *ours = table_metadata(table);
    struct error damaged;
    bool same = metadata_check(entry->metadata, &damaged) && same_refs(ours, entry->metadata) &&
                json_array_size(json_object_get(ours, "snapshots")) ==
                    json_array_size(json_object_get(entry->metadata, "snapshots")) &&
                text_equal(metadata_property(ours, "gc.enabled"), metadata_property(entry->metadata, "gc.enabled"));
    for (size_t i = 0; same && i < COUNT_OF(keys); i++)
        same = json_equal(json_object_get(ours, keys[i]), json_object_get(entry->metadata, keys[i]));
    json_decref(ours);
    return same;
}

/* No requirement notices that, but a commit that returns to such a schema is refused. */
static bool has_lost_schemas(const struct iceberg_table *table, const struct catalog_entry *entry)
{
    if (!entry->metadata)
        return false;
    json_t *ours = table_metadata(table);
    bool lost = json_array_size(json_object_get(entry->metadata, "schemas")) <
                json_array_size(json_object_get(ours, "schemas"));
    json_decref(ours);
    return lost;
}

static bool check_same_state(const struct attempt *attempt, bool with_schemas, struct error *err)
{
    const struct iceberg_table *table = attempt->change->table;
    struct catalog_entry entry = {0};
    bool ok = attempt->catalog->driver->locate(attempt->catalog, table->name, &entry, err) &&
              ((is_same_state(table, &entry) && !(with_schemas && has_lost_schemas(table, &entry))) ||
               error_set(err, ERROR_CONFLICT, "someone else has changed %s.%s", table->name.space, table->name.name));
    catalog_entry_clear(&entry);
    return ok;
}

bool iceberg_table_reload(struct catalog *catalog, struct iceberg_table *table, bool *moved, struct error *err)
{
    struct catalog_entry entry = {0};
    struct iceberg_table *stored = NULL;
    bool ok = catalog->driver->locate(catalog, table->name, &entry, err);
    bool differs = ok && (table->version->uri ? !is_same_state(table, &entry) || has_lost_schemas(table, &entry)
                                              : entry.uri != NULL);
    catalog_entry_clear(&entry);
    ok = ok && (!differs || (iceberg_table_load(catalog, table->storage, table->name, &stored, err) &&
                             (stored || error_set(err, ERROR_CONFLICT, "someone else has dropped %s.%s",
                                                  table->name.space, table->name.name))));
    if (stored) {
        table_advance(table, stored->version, stored->location);
        table->custody = stored->custody;
        stored->version = NULL;
    }
    iceberg_table_free(stored);
    if (moved)
        *moved = differs;
    return ok;
}

void attempt_recognise_conflict(const struct attempt *attempt, struct error *err)
{
    struct error found;
    if (!check_same_state(attempt, true, &found) && found.kind == ERROR_CONFLICT)
        *err = found;
}

bool attempt_has_landed(const struct attempt *attempt)
{
    const struct iceberg_table *table = attempt->change->table;
    struct iceberg_table *stored = NULL;
    struct error unknown;
    if (!attempt->snapshot_id ||
        !iceberg_table_load(attempt->catalog, table->storage, table->name, &stored, &unknown) || !stored)
        return false;
    json_t *metadata = table_metadata(stored);
    const json_t *snapshots = json_object_get(metadata, "snapshots");
    bool landed = false;
    for (size_t i = 0; i < json_array_size(snapshots); i++)
        landed = landed || json_int_at(json_array_get(snapshots, i), "snapshot-id") == attempt->snapshot_id;
    json_decref(metadata);
    iceberg_table_free(stored);
    return landed;
}

/* ---- The next metadata ---- */

static bool choose_place(struct attempt *attempt, json_t *metadata, struct error *err)
{
    const struct iceberg_change *change = attempt->change;
    struct iceberg_table *table = change->table;
    if (change_renames(change)) {
        attempt->name = (struct table_name){arena_text(&table->arena, change->rename.space),
                                            arena_text(&table->arena, change->rename.name)};
        if (!change->keeps_location)
            attempt->location = location_for(table->storage, change->rename, &table->arena);
    }
    bool is_new = !table->version->uri || table->version->blank;
    bool ok = (!is_new && !change_renames(change)) || location_enter(table, metadata, attempt->location, err);
    /* Only a move adds to the former locations, so no other commit pays for keeping them few. */
    if (ok && !text_equal(attempt->location, table->location))
        garbage_find_vacant(table, attempt->location, &attempt->vacant);
    if (attempt->vacant.count)
        location_forget(metadata, &attempt->vacant);
    location_list(metadata, &attempt->locations);
    return ok;
}

/* `*orphans_spec` says whether a spec has lost one of its columns. */
static bool change_layout(const struct iceberg_change *change, json_t *metadata, bool *orphans_spec, struct error *err)
{
    const struct iceberg_table *table = change->table;
    bool is_new = !table->version->uri || table->version->blank;
    if (!table->version->uri)
        metadata_set_format(metadata, change->format_version);
    const json_t *previous = metadata_current_schema(metadata);
    if (!change->schema && is_new)
        return error_set(err, ERROR_FAILED, "a new table needs a schema");
    if (change->schema && !metadata_set_schema(metadata, change->schema, change->opaque, change->opaque_count, err))
        return false;
    metadata_raise_last_field_id(metadata, change->last_field_id);
    *orphans_spec = metadata_current_schema(metadata) != previous && spec_json_follow_schema(metadata, previous);
    if (change->spec && is_new && table->custody < CUSTODY_DATA)
        json_array_clear(json_object_get(metadata, "partition-specs"));
    return !change->spec || spec_json_set_default(metadata, change->spec, err);
}

static size_t count_idle_schemas(json_t *metadata)
{
    json_t *trial = json_copy(metadata);
    json_object_set_new(trial, "schemas", json_copy(json_object_get(metadata, "schemas")));
    size_t count = metadata_remove_idle_schemas(trial);
    json_decref(trial);
    return count;
}

static bool add_snapshot(struct attempt *attempt, const json_t *base, json_t *metadata, struct error *err)
{
    const struct iceberg_change *change = attempt->change;
    const struct iceberg_table *table = change->table;
    bool orphans_spec = false;
    if (!choose_place(attempt, metadata, err) || !change_layout(change, metadata, &orphans_spec, err))
        return false;
    if (base)
        attempt->catalog->driver->conform(base, metadata);
    garbage_record_sweep(table, metadata);
    json_t *snapshot;
    if (!snapshot_write(table->storage, attempt->location, metadata, change, &attempt->written, &snapshot, err))
        return false;
    attempt->snapshot_id = json_int_at(snapshot, "snapshot-id");
    json_object_del(json_object_get(metadata, "properties"), BLANK_PROPERTY);
    metadata_add_snapshot(metadata, snapshot);
    /* Such a spec has to go, and so do the snapshots that may use it. */
    bool forgets = change->purge || orphans_spec;
    history_expire(metadata, forgets ? 0 : change->keep_snapshots_ms, forgets ? 1 : SNAPSHOTS_ALWAYS_KEPT,
                   &attempt->expiry);
    if (json_array_size(json_object_get(metadata, "snapshots")) == 1)
        spec_json_remove_orphans(metadata);
    if (base)
        attempt->idle_schemas = count_idle_schemas(metadata);
    else
        metadata_remove_idle_schemas(metadata);
    /* No requirement can say that nobody has tagged what expires, so look at the last moment. */
    return !base || !attempt->expiry.expired.count || check_same_state(attempt, false, err);
}

/* A REST server compares no property, but every commit of ours requires the last column id. */
static void add_fence(struct attempt *attempt, const json_t *base, json_t *metadata)
{
    location_list(metadata, &attempt->locations);
    json_object_set_new(metadata, "last-updated-ms", json_integer(metadata_next_time_ms(metadata)));
    if (base) {
        metadata_raise_last_field_id(metadata, (uint32_t)json_int_at(metadata, "last-column-id") + 1);
        attempt->catalog->driver->conform(base, metadata);
    }
}

/* `base` is NULL unless the server writes the metadata. */
static bool build(struct attempt *attempt, const json_t *base, json_t *metadata, struct error *err)
{
    const struct iceberg_change *change = attempt->change;
    const struct iceberg_table *table = change->table;
    const struct catalog_driver *driver = attempt->catalog->driver;
    if (table->version->uri && !base)
        metadata_log_previous(metadata, table->version->uri, &attempt->old_metadata);
    if (!metadata_set_texts(json_object_get(metadata, "properties"), change->properties, change->property_count, err))
        return false;
    if (attempt->only_fences || change->drops)
        add_fence(attempt, base, metadata);
    else if (!add_snapshot(attempt, base, metadata, err))
        return false;
    /* Never publish what could not be loaded again. */
    if (!metadata_check(metadata, err) ||
        (driver->describe && !driver->describe(base, metadata, &attempt->description, err)))
        return false;
    if (base) {
        attempt->next = table_version_of(table->version->uri, metadata);
        return true;
    }
    bool ok = metadata_write(table, attempt->location, metadata, &attempt->next, err);
    ARRAY_PUSH(attempt->written, text_copy(attempt->next->uri));
    return ok;
}

bool attempt_prepare(struct attempt *attempt, struct error *err)
{
    struct iceberg_table *table = attempt->change->table;
    table->custody = attempt->catalog->traits.custody;
    attempt->name = table->name;
    attempt->location = table->location;
    if (attempt->change->drops && (!table->version->uri || !catalog_is_stepwise(attempt->catalog)))
        return true;
    json_t *metadata = table_metadata(table);
    json_t *base = table->custody >= CUSTODY_DATA ? json_deep_copy(metadata) : NULL;
    bool ok = build(attempt, base, metadata, err);
    json_decref(metadata);
    json_decref(base);
    return ok || error_wrap(err, "committing %s.%s", table->name.space, table->name.name);
}

/* The next commit numbers its schema as the server will, so the handle takes the server's word for those that are left.
 */
void attempt_shed_schemas(const struct attempt *attempt)
{
    struct iceberg_table *table = attempt->change->table;
    struct catalog *catalog = attempt->catalog;
    size_t enough = attempt->change->purge ? 1 : MAX(IDLE_SCHEMAS_PER_REQUEST, 2 * table->stuck_schemas);
    if (attempt->idle_schemas < enough)
        return;
    json_t *base = table_metadata(table);
    json_t *next = table_metadata(table);
    metadata_remove_idle_schemas(next);
    struct catalog_swap swap = {table->name, .once = true};
    struct catalog_entry entry = {0};
    struct error err;
    if (catalog->driver->describe(base, next, &swap.description, &err) &&
        !catalog->driver->swap(catalog, &swap, 1, &err))
        log_info("%s.%s keeps schemas that it no longer needs: %s", table->name.space, table->name.name, err.message);
    if (catalog->driver->locate(catalog, table->name, &entry, &err) && is_same_state(table, &entry)) {
        json_object_set(base, "schemas", json_object_get(entry.metadata, "schemas"));
        table_advance(table, table_version_of(entry.uri, base), table->location);
    }
    table->stuck_schemas = count_idle_schemas(base);
    catalog_entry_clear(&entry);
    json_decref(swap.description);
    json_decref(next);
    json_decref(base);
}

void attempt_end(struct attempt *attempt, bool remove_written)
{
    const struct iceberg_table *table = attempt->change->table;
    struct error ignored; /* the caller is told why the commit failed, which matters more */
    if (remove_written && table->custody != CUSTODY_NONE)
        garbage_remove(table->storage, &attempt->locations, &attempt->written, &ignored);
    table_version_free(attempt->next);
    json_decref(attempt->description);
    text_list_clear(&attempt->locations);
    text_list_clear(&attempt->vacant);
    text_list_clear(&attempt->written);
    text_list_clear(&attempt->old_metadata);
    expiry_free(&attempt->expiry);
}
