#include "base/fault.h"
#include "base/log.h"
#include "base/parallel.h"
#include "base/random.h"
#include "iceberg/catalog/driver.h"
#include "iceberg/garbage.h"
#include "iceberg/location.h"
#include "iceberg/metadata.h"
#include "iceberg/snapshot.h"
#include "iceberg/spec_json.h"

/* One table's part of a commit. */
struct attempt {
    const struct iceberg_change *change;
    struct table_version *next; /* NULL for a drop */
    struct table_name name;     /* these two as they will be */
    const char *location;
    text_list locations;
    text_list written;      /* nothing names these files until the swap */
    text_list old_metadata; /* nothing names these after it */
    struct expiry expiry;
};

/* Metadata files are called <version>-<uuid>, which is how other engines find the next version's number. */
static char *next_metadata_uri(const struct iceberg_table *table, const char *location)
{
    const char *slash = table->version->uri ? strrchr(table->version->uri, '/') : NULL;
    unsigned long version = slash ? strtoul(slash + 1, NULL, 10) + 1 : 0;
    return text_format("%s/metadata/%05lu-%s" METADATA_SUFFIX, location, version, random_uuid().text);
}

static bool is_rename(const struct iceberg_change *change)
{
    struct table_name old = change->table->name;
    return !change->drops && change->rename.name &&
           !(text_equal(change->rename.space, old.space) && text_equal(change->rename.name, old.name));
}

static bool choose_place(struct attempt *attempt, json_t *metadata, struct error *err)
{
    struct iceberg_table *table = attempt->change->table;
    attempt->name = table->name;
    attempt->location = table->location;
    if (is_rename(attempt->change)) {
        struct table_name name = attempt->change->rename;
        attempt->name =
            (struct table_name){arena_text(&table->arena, name.space), arena_text(&table->arena, name.name)};
        attempt->location = location_for(table->storage, name, &table->arena);
    }
    bool stays = table->version->uri && text_equal(attempt->location, table->location);
    bool ok = stays || location_enter(table->storage, metadata, attempt->location, err);
    location_list(metadata, &attempt->locations);
    return ok;
}

/* `*orphans_spec` says whether a spec has lost one of its columns. */
static bool change_layout(const struct iceberg_change *change, json_t *metadata, bool *orphans_spec, struct error *err)
{
    bool is_draft = !change->table->version->uri;
    const json_t *previous = metadata_current_schema(metadata);
    if (!change->schema && is_draft)
        return error_set(err, ERROR_FAILED, "a new table needs a schema");
    if (change->schema && !metadata_set_schema(metadata, change->schema, change->opaque, change->opaque_count, err))
        return false;
    metadata_raise_last_field_id(metadata, change->last_field_id);
    *orphans_spec = metadata_current_schema(metadata) != previous && spec_json_follow_schema(metadata, previous);
    if (change->spec && is_draft)
        json_array_clear(json_object_get(metadata, "partition-specs"));
    return !change->spec || spec_json_set_default(metadata, change->spec, err);
}

static bool apply_change(struct attempt *attempt, json_t *metadata, struct error *err)
{
    const struct iceberg_change *change = attempt->change;
    const struct iceberg_table *table = change->table;
    json_t *snapshot;
    bool orphans_spec = false;
    if (!choose_place(attempt, metadata, err) || !change_layout(change, metadata, &orphans_spec, err) ||
        !metadata_set_texts(json_object_get(metadata, "properties"), change->properties, change->property_count, err) ||
        !snapshot_write(table->storage, attempt->location, metadata, change, &attempt->written, &snapshot, err))
        return false;
    if (table->version->uri)
        metadata_log_previous(metadata, table->version->uri, &attempt->old_metadata);
    metadata_add_snapshot(metadata, snapshot);
    /* Such a spec has to go, and so do the snapshots that may use it. */
    bool forgets = change->purge || orphans_spec;
    history_expire(metadata, forgets ? 0 : change->keep_snapshots_ms, forgets ? 1 : SNAPSHOTS_ALWAYS_KEPT,
                   &attempt->expiry);
    if (json_array_size(json_object_get(metadata, "snapshots")) == 1)
        spec_json_remove_orphans(metadata);
    return metadata_check(metadata, err); /* never publish what could not be loaded again */
}

static bool write_metadata(void *attempts, size_t index, struct error *err)
{
    struct attempt *attempt = (struct attempt *)attempts + index;
    const struct iceberg_table *table = attempt->change->table;
    if (attempt->change->drops)
        return true;
    json_t *metadata = table_metadata(table);
    bool ok = apply_change(attempt, metadata, err);
    if (ok) {
        char *uri = next_metadata_uri(table, attempt->location);
        char *text = json_dumps(metadata, JSON_COMPACT);
        ARRAY_PUSH(attempt->written, uri);
        attempt->next = table_version_create(uri, bytes_of_text(text), metadata);
        ok = storage_put(table->storage, uri, bytes_of_text(text), err);
        free(text);
    }
    json_decref(metadata);
    return ok || error_wrap(err, "committing %s.%s", table->name.space, table->name.name);
}

/* A manifest is missing when whoever changed the table has also expired the snapshot that our handle has. */
static void recognise_conflict(struct catalog *catalog, const struct attempt *attempts, size_t count, struct error *err)
{
    for (size_t i = 0; i < count && err->kind == ERROR_NOT_FOUND; i++) {
        const struct iceberg_table *table = attempts[i].change->table;
        char *uri = NULL;
        struct error ignored;
        if (catalog->driver->locate(catalog, table->name, &uri, &ignored) && !text_equal(uri, table->version->uri))
            error_format(err, ERROR_CONFLICT, "someone else has changed %s.%s", table->name.space, table->name.name);
        free(uri);
    }
}

static bool prepare(struct catalog *catalog, struct attempt *attempts, size_t count, unsigned threads,
                    struct error *err)
{
    if (!parallel_for(threads, count, write_metadata, attempts, err)) {
        recognise_conflict(catalog, attempts, count, err);
        return false;
    }
    fault_point("commit.files_written");
    for (size_t i = 0; i < count; i++) {
        struct storage *storage = attempts[i].change->table->storage;
        if ((i == 0 || storage != attempts[i - 1].change->table->storage) && !storage_sync(storage, err))
            return false;
    }
    fault_point("commit.files_durable");
    return true;
}

static bool drops_stored_table(const struct iceberg_change *change)
{
    return change->drops && change->table->version->uri;
}

/* Nobody loads a dropped table again, so a hint that outlived the swap would stay. One that goes too early is mended.
 */
static bool remove_dropped_hints(const struct attempt *attempts, size_t count, struct error *err)
{
    for (size_t i = 0; i < count; i++)
        if (drops_stored_table(attempts[i].change) && !location_remove_hint(attempts[i].change->table, err))
            return false;
    return true;
}

/* Names are given up before any is taken, so that one table can follow another in a single commit. */
static bool swap(struct catalog *catalog, const struct attempt *attempts, size_t count, struct error *err)
{
    ARRAY(struct catalog_swap) swaps = {0};
    for (const struct attempt *attempt = attempts; attempt < attempts + count; attempt++) {
        const struct iceberg_table *table = attempt->change->table;
        if (table->version->uri && (attempt->change->drops || is_rename(attempt->change)))
            ARRAY_PUSH(swaps, (struct catalog_swap){table->name, table->version->uri, NULL});
    }
    for (const struct attempt *attempt = attempts; attempt < attempts + count; attempt++) {
        const char *expected = is_rename(attempt->change) ? NULL : attempt->change->table->version->uri;
        if (attempt->next)
            ARRAY_PUSH(swaps, (struct catalog_swap){attempt->name, expected, attempt->next->uri});
    }
    bool ok = !swaps.count || catalog->driver->swap(catalog, swaps.items, swaps.count, err);
    free(swaps.items);
    return ok;
}

/* ---- The commit has landed, so what goes wrong from here on is only worth a warning. ---- */

/* One table at a time, and before any hint is written, as another table may be moving into the folder that it leaves.
 */
static void settle(struct attempt *attempt)
{
    struct iceberg_table *table = attempt->change->table;
    struct error err;
    if (drops_stored_table(attempt->change)) {
        json_t *metadata = table_metadata(table);
        if (!garbage_remove_table(table->storage, metadata, table->version->uri, &err))
            log_warning("%s.%s is dropped, but files of it are left: %s", table->name.space, table->name.name,
                        err.message);
        json_decref(metadata);
    }
    if (attempt->change->drops)
        return;
    bool moves = !text_equal(table->location, attempt->location);
    table_version_free(table->version);
    table->version = attempt->next;
    table->name = attempt->name;
    table->location = attempt->location;
    attempt->next = NULL;
    if (moves && !location_remove_old_hints(table, &err))
        log_warning("%s.%s is renamed, but readers without the catalog still find it under its old name: %s",
                    table->name.space, table->name.name, err.message);
}

static bool follow_up(void *attempts, size_t index, struct error *err)
{
    struct attempt *attempt = (struct attempt *)attempts + index;
    struct iceberg_table *table = attempt->change->table;
    if (attempt->change->drops)
        return true;
    if (!location_write_hint(table, table->version->uri, err))
        log_warning("%s.%s is committed, but readers without the catalog see an older version: %s", table->name.space,
                    table->name.name, err->message);
    bool owns_files = !text_equal(iceberg_table_property(table, "gc.enabled"), "false");
    if (!garbage_remove(table->storage, &attempt->locations, &attempt->old_metadata, err) ||
        (owns_files &&
         !garbage_collect(table->storage, &attempt->locations, &attempt->expiry,
                          attempt->change->purge ? GARBAGE_PURGE : attempt->change->reader_grace_ms, err)))
        log_warning("%s.%s is committed, but files that it no longer needs are left: %s", table->name.space,
                    table->name.name, err->message);
    return true;
}

/* A process that was paused after its swap has just written a hint that others' commits may have outdated. */
static bool keep_hint_current(struct catalog *catalog, const struct iceberg_table *table, struct error *err)
{
    char *hinted = text_copy(table->version->uri);
    char *current = NULL;
    bool ok;
    while ((ok = catalog->driver->locate(catalog, table->name, &current, err)) && current &&
           !text_equal(current, hinted) && (ok = location_write_hint(table, current, err))) {
        free(hinted);
        hinted = current;
        current = NULL;
    }
    free(hinted);
    free(current);
    return ok;
}

static void end_attempt(struct attempt *attempt, bool remove_written)
{
    const struct iceberg_table *table = attempt->change->table;
    struct error ignored; /* the caller is told why the commit failed, which matters more */
    if (remove_written)
        garbage_remove(table->storage, &attempt->locations, &attempt->written, &ignored);
    table_version_free(attempt->next);
    text_list_clear(&attempt->locations);
    text_list_clear(&attempt->written);
    text_list_clear(&attempt->old_metadata);
    expiry_free(&attempt->expiry);
}

bool iceberg_commit(struct catalog *catalog, const struct iceberg_change *changes, size_t count, unsigned threads,
                    struct error *err)
{
    if (!count)
        return true;
    struct attempt *attempts = memory_zeroed(count, sizeof *attempts);
    for (size_t i = 0; i < count; i++)
        attempts[i].change = &changes[i];

    bool prepared = prepare(catalog, attempts, count, threads, err) && remove_dropped_hints(attempts, count, err);
    bool landed = prepared && swap(catalog, attempts, count, err);
    if (landed) {
        fault_point("commit.swapped");
        for (size_t i = 0; i < count; i++)
            settle(&attempts[i]);
        parallel_for(threads, count, follow_up, attempts, err);
        for (size_t i = 0; i < count; i++)
            if (!changes[i].drops && !keep_hint_current(catalog, changes[i].table, err))
                log_warning("checking the version hint: %s", err->message);
    }
    bool surely_lost = !prepared || (!landed && err->kind == ERROR_CONFLICT);
    for (size_t i = 0; i < count; i++)
        end_attempt(&attempts[i], surely_lost);
    free(attempts);
    return landed;
}
