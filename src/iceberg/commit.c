#include "base/fault.h"
#include "base/log.h"
#include "base/parallel.h"
#include "base/random.h"
#include "iceberg/catalog/driver.h"
#include "iceberg/garbage.h"
#include "iceberg/handle.h"
#include "iceberg/metadata.h"
#include "iceberg/snapshot.h"

/* One table's part of a commit. */
struct attempt {
    const struct iceberg_change *change;
    struct table_version *next;
    text_list written;      /* nothing names these files until the swap */
    text_list old_metadata; /* nothing names these after it */
    struct expiry expiry;
};

/* Metadata files are called <version>-<uuid>, which is how other engines find the next version's number. */
static char *next_metadata_uri(const struct iceberg_table *table)
{
    const char *slash = table->version->uri ? strrchr(table->version->uri, '/') : NULL;
    unsigned long version = slash ? strtoul(slash + 1, NULL, 10) + 1 : 0;
    return text_format("%s/metadata/%05lu-%s" METADATA_SUFFIX, table->location, version, random_uuid().text);
}

static bool apply_change(struct attempt *attempt, json_t *metadata, struct error *err)
{
    const struct iceberg_change *change = attempt->change;
    const struct iceberg_table *table = change->table;
    if (!change->schema && !table->version->uri)
        return error_set(err, ERROR_FAILED, "a new table needs a schema");
    json_t *snapshot;
    if ((change->schema && !metadata_set_schema(metadata, change->schema, err)) ||
        !metadata_set_texts(json_object_get(metadata, "properties"), change->properties, change->property_count, err) ||
        !snapshot_write(table->storage, table->location, metadata, change, &attempt->written, &snapshot, err))
        return false;
    if (table->version->uri)
        metadata_log_previous(metadata, table->version->uri, &attempt->old_metadata);
    metadata_add_snapshot(metadata, snapshot);
    history_expire(metadata, change->purge ? 0 : change->keep_snapshots_ms, change->purge ? 1 : SNAPSHOTS_ALWAYS_KEPT,
                   &attempt->expiry);
    return metadata_check(metadata, err); /* never publish what could not be loaded again */
}

static bool write_metadata(void *attempts, size_t index, struct error *err)
{
    struct attempt *attempt = (struct attempt *)attempts + index;
    const struct iceberg_table *table = attempt->change->table;
    json_t *metadata = table_metadata(table);
    bool ok = apply_change(attempt, metadata, err);
    if (ok) {
        char *uri = next_metadata_uri(table);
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

static bool swap(struct catalog *catalog, const struct attempt *attempts, size_t count, struct error *err)
{
    struct catalog_swap *swaps = memory_zeroed(count, sizeof *swaps);
    for (size_t i = 0; i < count; i++) {
        const struct iceberg_table *table = attempts[i].change->table;
        swaps[i] = (struct catalog_swap){table->name, table->version->uri, attempts[i].next->uri};
    }
    bool ok = catalog->driver->swap(catalog, swaps, count, err);
    free(swaps);
    return ok;
}

/* The commit has landed, so what goes wrong here is only worth a warning. */
static bool follow_up(void *attempts, size_t index, struct error *err)
{
    struct attempt *attempt = (struct attempt *)attempts + index;
    struct iceberg_table *table = attempt->change->table;
    table_version_free(table->version);
    table->version = attempt->next;
    attempt->next = NULL;

    if (!table_write_hint(table, table->version->uri, err))
        log_warning("%s.%s is committed, but readers without the catalog see an older version: %s", table->name.space,
                    table->name.name, err->message);
    bool owns_files = !text_equal(iceberg_table_property(table, "gc.enabled"), "false");
    if (!garbage_remove(table->storage, table->location, &attempt->old_metadata, err) ||
        (owns_files &&
         !garbage_collect(table->storage, table->location, &attempt->expiry,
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
           !text_equal(current, hinted) && (ok = table_write_hint(table, current, err))) {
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
        garbage_remove(table->storage, table->location, &attempt->written, &ignored);
    table_version_free(attempt->next);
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

    bool prepared = prepare(catalog, attempts, count, threads, err);
    bool landed = prepared && swap(catalog, attempts, count, err);
    if (landed) {
        fault_point("commit.swapped");
        parallel_for(threads, count, follow_up, attempts, err);
        for (size_t i = 0; i < count; i++)
            if (!keep_hint_current(catalog, changes[i].table, err))
                log_warning("checking the version hint: %s", err->message);
    }
    bool surely_lost = !prepared || (!landed && err->kind == ERROR_CONFLICT);
    for (size_t i = 0; i < count; i++)
        end_attempt(&attempts[i], surely_lost);
    free(attempts);
    return landed;
}
