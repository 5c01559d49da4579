#include "base/fault.h"
#include "base/log.h"
#include "base/parallel.h"
#include "iceberg/attempt.h"
#include "iceberg/garbage.h"
#include "iceberg/location.h"
#include "iceberg/naming.h"

struct commit {
    struct catalog *catalog;
    struct attempt *attempts;
    size_t count;
    unsigned threads;
};

static bool for_each(struct commit *commit, bool (*work)(void *attempts, size_t index, struct error *err),
                     struct error *err)
{
    return parallel_for(commit->threads, commit->count, work, commit->attempts, err);
}

static bool drops_stored_table(const struct iceberg_change *change)
{
    return change->drops && change->table->version->uri;
}

static bool gives_up_name(const struct iceberg_change *change)
{
    return drops_stored_table(change) || change_renames(change);
}

bool iceberg_commit_is_atomic(const struct catalog *catalog, const struct iceberg_change *changes, size_t count)
{
    for (size_t i = 0; catalog_is_stepwise(catalog) && i < count; i++)
        if (gives_up_name(&changes[i]))
            return false;
    return count <= catalog->traits.most_at_once;
}

/* ---- Before the swap ---- */

static bool prepare_one(void *attempts, size_t index, struct error *err)
{
    struct attempt *attempt = (struct attempt *)attempts + index;
    const struct iceberg_change *change = attempt->change;
    if (change->schema && !change->drops &&
        !iceberg_table_reserve(attempt->catalog, change->table, change->schema, change->format_version, err))
        return false;
    if (attempt_prepare(attempt, err))
        return true;
    /* A manifest is missing when whoever changed the table has also expired the snapshot that our handle has. */
    if (err->kind == ERROR_NOT_FOUND)
        attempt_recognise_conflict(attempt, err);
    return false;
}

static bool prepare(struct commit *commit, struct error *err)
{
    if (!for_each(commit, prepare_one, err))
        return false;
    fault_point("commit.files_written");
    const struct attempt *attempts = commit->attempts;
    for (size_t i = 0; i < commit->count; i++) {
        struct storage *storage = attempts[i].change->table->storage;
        if ((i == 0 || storage != attempts[i - 1].change->table->storage) && !storage_sync(storage, err))
            return false;
    }
    fault_point("commit.files_durable");
    /* Nobody loads a dropped table again, so a hint that outlived the swap would stay. One that goes early is mended.
     */
    for (size_t i = 0; commit->catalog->traits.custody == CUSTODY_HINTED && i < commit->count; i++)
        if (drops_stored_table(attempts[i].change) && !location_remove_hint(attempts[i].change->table, err))
            return false;
    return true;
}

/* ---- The swap ---- */

static bool swap_in_sql(const struct commit *commit, struct error *err)
{
    ARRAY(struct catalog_swap) swaps = {0};
    for (const struct attempt *attempt = commit->attempts; attempt < commit->attempts + commit->count; attempt++) {
        const struct iceberg_table *table = attempt->change->table;
        const char *expected = table->version->uri;
        if (expected && gives_up_name(attempt->change)) {
            ARRAY_PUSH(swaps, (struct catalog_swap){table->name, expected, NULL});
            expected = NULL;
        }
        if (attempt->next)
            ARRAY_PUSH(swaps, (struct catalog_swap){attempt->name, expected, attempt->next->uri});
    }
    bool ok = !swaps.count || commit->catalog->driver->swap(commit->catalog, swaps.items, swaps.count, err);
    free(swaps.items);
    return ok;
}

/* Whatever the answer, the request may have landed, or an earlier copy of it. */
static bool swap_over_http(const struct attempt *attempts, size_t count, struct error *err)
{
    ARRAY(struct catalog_swap) swaps = {0};
    const struct attempt *last = NULL;
    for (const struct attempt *attempt = attempts; attempt < attempts + count; attempt++) {
        const struct iceberg_table *table = attempt->change->table;
        if (attempt->next) {
            ARRAY_PUSH(swaps, (struct catalog_swap){table->name, table->version->uri, attempt->next->uri,
                                                    attempt->description});
            last = attempt;
        }
    }
    bool ok =
        !last || last->catalog->driver->swap(last->catalog, swaps.items, swaps.count, err) || attempt_has_landed(last);
    free(swaps.items);
    if (ok)
        return true;
    /* Servers call an update invalid that others have outdated, and a table that they have dropped is not found. */
    for (size_t i = 0; i < count && err->kind == ERROR_FAILED; i++)
        attempt_recognise_conflict(&attempts[i], err);
    return count == 1 &&
           error_wrap(err, "committing %s.%s", last->change->table->name.space, last->change->table->name.name);
}

static bool land_alone(void *attempts, size_t index, struct error *err)
{
    const struct attempt *attempt = (struct attempt *)attempts + index;
    const struct iceberg_change *change = attempt->change;
    if (!swap_over_http(attempt, 1, err))
        return false;
    fault_point("commit.table_landed");
    return !gives_up_name(change) || naming_conclude(attempt->catalog, change->table,
                                                     change->drops ? (struct table_name){0} : attempt->name, err);
}

/* ---- The commit has landed, so what goes wrong from here on is only worth a warning. ---- */

static void leave_vacant(const struct attempt *attempt)
{
    const struct iceberg_table *table = attempt->change->table;
    json_t *metadata = table_metadata(table);
    struct error err;
    for (size_t i = 0; i < attempt->vacant.count; i++)
        if (!location_leave(table->storage, metadata, attempt->vacant.items[i], &err))
            log_warning("a folder that %s.%s no longer needs is left: %s", table->name.space, table->name.name,
                        err.message);
    json_decref(metadata);
}

/* One table at a time, and before any hint is written, as another table may be moving into the folder that it leaves.
 */
static void settle(struct attempt *attempt)
{
    struct iceberg_table *table = attempt->change->table;
    bool moves = !text_equal(table->location, attempt->location);
    if (attempt->next)
        table_advance(table, attempt->next, attempt->location);
    attempt->next = NULL;
    table->name = attempt->name;
    if (drops_stored_table(attempt->change))
        naming_remove_files(table);
    if (attempt->vacant.count)
        leave_vacant(attempt);
    struct error err;
    if (moves && table->custody == CUSTODY_HINTED && !location_remove_old_hints(table, &err))
        log_warning("%s.%s is renamed, but readers without the catalog still find it under its old name: %s",
                    table->name.space, table->name.name, err.message);
}

/* A process that was paused after its swap writes a hint that others' commits may have outdated. */
static bool write_current_hint(struct catalog *catalog, const struct iceberg_table *table, struct error *err)
{
    struct catalog_entry hinted = {text_copy(table->version->uri)};
    struct catalog_entry current = {0};
    bool ok;
    while ((ok = location_write_hint(table, hinted.uri, err) &&
                 catalog->driver->locate(catalog, table->name, &current, err)) &&
           current.uri && !text_equal(current.uri, hinted.uri)) {
        catalog_entry_clear(&hinted);
        hinted = current;
        current = (struct catalog_entry){0};
    }
    catalog_entry_clear(&hinted);
    catalog_entry_clear(&current);
    return ok;
}

static bool follow_up(void *attempts, size_t index, struct error *err)
{
    struct attempt *attempt = (struct attempt *)attempts + index;
    const struct iceberg_change *change = attempt->change;
    struct iceberg_table *table = change->table;
    attempt_shed_schemas(attempt);
    if (table->custody == CUSTODY_NONE)
        return true;
    if (table->custody == CUSTODY_HINTED && !change->drops && !write_current_hint(attempt->catalog, table, err))
        log_warning("%s.%s is committed, but readers without the catalog see an older version: %s", table->name.space,
                    table->name.name, err->message);
    bool collects = attempt->snapshot_id && !text_equal(iceberg_table_property(table, "gc.enabled"), "false");
    if (!garbage_remove(table->storage, &attempt->locations, &attempt->old_metadata, err) ||
        (collects && !garbage_collect(table->storage, &attempt->locations, &attempt->expiry,
                                      change->purge ? GARBAGE_PURGE : change->reader_grace_ms, err)))
        log_warning("%s.%s is committed, but files that it no longer needs are left: %s", table->name.space,
                    table->name.name, err->message);
    return true;
}

/* ---- All of it ---- */

static bool carry_out(struct commit *commit, bool atomic, struct error *err)
{
    bool in_sql = !catalog_is_stepwise(commit->catalog);
    bool prepared = prepare(commit, err);
    bool landed = prepared && (in_sql   ? swap_in_sql(commit, err)
                               : atomic ? swap_over_http(commit->attempts, commit->count, err)
                                        : for_each(commit, land_alone, err));
    if (landed) {
        fault_point("commit.swapped");
        for (size_t i = 0; i < commit->count; i++)
            settle(&commit->attempts[i]);
        for_each(commit, follow_up, err);
    }
    bool surely_lost = !prepared || (!landed && in_sql && err->kind == ERROR_CONFLICT);
    for (size_t i = 0; i < commit->count; i++)
        attempt_end(&commit->attempts[i], surely_lost);
    return landed;
}

bool iceberg_commit(struct catalog *catalog, const struct iceberg_change *changes, size_t count, unsigned threads,
                    struct error *err)
{
    if (!count)
        return true;
    struct commit commit = {catalog, memory_zeroed(count, sizeof *commit.attempts), count, threads};
    for (size_t i = 0; i < count; i++)
        commit.attempts[i] = (struct attempt){catalog, &changes[i]};
    bool ok = carry_out(&commit, iceberg_commit_is_atomic(catalog, changes, count), err);
    free(commit.attempts);
    return ok;
}

bool iceberg_table_fence(struct catalog *catalog, struct iceberg_table *table, struct property note, struct error *err)
{
    struct iceberg_change nothing = {.table = table, .properties = &note, .property_count = note.key != NULL};
    struct attempt attempt = {catalog, &nothing, .only_fences = true};
    return carry_out(&(struct commit){catalog, &attempt, 1, 1}, true, err);
}
