#include "target/lake/lake.h"

#include "target/lake/admit.h"
#include "target/lake/cache.h"
#include "target/lake/changes.h"
#include "target/lake/fill.h"
#include "target/lake/intent.h"
#include "target/lake/listing.h"
#include "target/lake/publish.h"
#include "target/lake/remote_stage.h"
#include "target/lake/replace.h"
#include "target/lake/shards.h"
#include "target/lake/stage.h"
#include "target/lake/strays.h"
#include "target/lake/table.h"
#include "target/lake/upkeep.h"
#include "target/lake/view.h"

#define SMALL_TABLE_BYTES ((int64_t)(256 * KIB))

static const struct option lake_options[] = {
    TARGET_EXISTING_OPTION,
    {"target.format_version", OPTION_CHOICE, "2", "The Iceberg format version of new tables.", "2|3"},
    {"target.keep_snapshots", OPTION_DURATION, "24h",
     "How long old snapshots are kept. They are thinned, so that metadata stays small."},
    CATALOG_OPTIONS,
    STORAGE_OPTIONS,
    {0},
};

static void lake_close(struct target *lake)
{
    intent_forget(lake);
    shelf_free(&lake->shelf);
    free(lake->sweeps.items);
    record_table_free(&lake->record);
    catalog_close(lake->catalog);
    storage_close(lake->storage);
    free(lake);
}

static bool lake_open(const struct target_config *config, struct target **opened, struct error *err)
{
    struct target *lake = memory_zeroed(1, sizeof *lake);
    lake->config = config;
    if (!storage_open_target(config->options, config->writer_memory * config->threads / 2, &lake->storage, err) ||
        !catalog_open(config->options, lake->storage, &lake->catalog, err)) {
        lake_close(lake);
        return false;
    }
    const struct catalog_traits *catalog = catalog_traits(lake->catalog);
    lake->is_remote = catalog->custody != CUSTODY_HINTED;
    lake->concurrency = MAX(storage_concurrency(lake->storage, config->threads), catalog->concurrency);
    *opened = lake;
    return true;
}

static bool check_catalog(struct target *lake, struct report *report, struct error *err)
{
    const struct catalog_traits *catalog = catalog_traits(lake->catalog);
    struct arena arena = {0};
    const struct table_name *names;
    size_t count;
    bool ok = catalog_list_space(lake->catalog, TARGET_OWN_SPACE, &arena, &names, &count, err) &&
              catalog_check(lake->catalog, err);
    if (ok && options_text(lake->config->options, "target.catalog.type"))
        report_add(report, FINDING_OK, "catalog", arena_format(&arena, "%s can be reached", catalog->title), NULL);
    if (ok && catalog->most_at_once == 1)
        report_add(
            report, FINDING_NOTE, "catalog",
            "tables are committed one by one. Each is exact, but a query may find one a checkpoint ahead of another",
            NULL);
    arena_free(&arena);
    return ok;
}

/* Vended credentials come only with a table, so they cannot be tried ahead. */
static bool lake_check(struct target *lake, struct report *report, struct error *err)
{
    return (catalog_traits(lake->catalog)->vends || storage_check(lake->storage, report, err)) &&
           check_catalog(lake, report, err);
}

static bool lake_load(struct target *lake, struct arena *arena, struct entry_list *record, struct error *err)
{
    if (!lake->claimed && !(record_table_load(&lake->record, lake->catalog, lake->storage, lake->config->task, err) &&
                            intent_resolve(lake, err)))
        return false;
    *record = record_table_entries(&lake->record, arena);
    return true;
}

/* Parcels lie outside every table's location, where no engine's orphan clean-up looks; if the credentials allow it. */
static bool find_parcel(struct target *lake, const char *name, char **uri, struct error *err)
{
    struct record_table *record = &lake->record;
    bool vends = catalog_traits(lake->catalog)->vends;
    *uri = NULL;
    if (vends && !record->iceberg && !record_table_load(record, lake->catalog, lake->storage, lake->config->task, err))
        return false;
    *uri = vends ? text_format("%s/parcels/%s", iceberg_table_location(record->iceberg), name)
                 : text_format("%s/" TARGET_OWN_SPACE "/%s.parcels/%s", storage_root(lake->storage), lake->config->task,
                               name);
    return true;
}

static bool lake_parcel_put(struct target *lake, const char *name, struct bytes content, struct error *err)
{
    char *uri;
    /* Someone who is not the owner will make no commit, and the owner may read the parcel at any moment. */
    bool ok = find_parcel(lake, name, &uri, err) &&
              (lake->claimed ? storage_put(lake->storage, uri, content, err)
                             : storage_replace(lake->storage, uri, content, err) && storage_sync(lake->storage, err));
    free(uri);
    return ok;
}

static bool lake_parcel_get(struct target *lake, const char *name, struct buffer *content, struct error *err)
{
    char *uri;
    bool ok = find_parcel(lake, name, &uri, err) && storage_get(lake->storage, uri, content, err);
    free(uri);
    return ok;
}

static bool lake_parcel_list(struct target *lake, const char *folder, text_list *names, struct error *err)
{
    char *uri;
    text_list files = {0};
    bool ok = find_parcel(lake, folder, &uri, err) && storage_list(lake->storage, uri, &files, err);
    for (size_t i = 0; ok && i < files.count; i++)
        if (!strchr(files.items[i], '.')) /* one that is still being written */
            ARRAY_PUSH(*names, text_format("%s/%s", folder, files.items[i]));
    text_list_clear(&files);
    free(uri);
    return ok;
}

static bool lake_parcel_remove(struct target *lake, const char *name, struct error *err)
{
    char *uri;
    bool ok = find_parcel(lake, name, &uri, err) && storage_remove(lake->storage, uri, err);
    free(uri);
    return ok;
}

/* The files that are known include those which are not committed yet. */
static unsigned lake_overlap(const struct target_table *table)
{
    if (!table->lake->is_remote)
        return 0;
    bool is_current;
    const char *committed = iceberg_table_summary(table->iceberg, "total-files-size", &is_current);
    if (!is_current || strtoll(committed, NULL, 10) > SMALL_TABLE_BYTES)
        return 0;
    int64_t size = 0;
    for (size_t i = 0; i < table->files.files.count && size <= SMALL_TABLE_BYTES; i++)
        size += table->files.files.items[i]->data->size;
    return size <= SMALL_TABLE_BYTES ? table->lake->concurrency : 0;
}

static bool needs_sweep(const struct target_table *table)
{
    return iceberg_table_has_unnamed(table->iceberg);
}

static void detach(struct target_table *table)
{
    strays_forget(table->lake, table->iceberg);
    lake_detach(table);
}

const struct target_driver lake_target = {
    .name = "lake",
    .schemes = "file|s3|s3a",
    .options = lake_options,
    .shares_tables = true,
    .has_partitions = true,
    .open = lake_open,
    .close = lake_close,
    .check = lake_check,
    .drop_cache = lake_drop_cache,
    .admit = lake_admit,
    .tasks = lake_tasks,
    .list = lake_list,
    .describe = lake_describe,
    .scan = lake_scan,
    .view_open = lake_view_open,
    .view_read = lake_view_read,
    .view_close = lake_view_close,
    .load = lake_load,
    .parcel_put = lake_parcel_put,
    .parcel_get = lake_parcel_get,
    .parcel_list = lake_parcel_list,
    .parcel_remove = lake_parcel_remove,
    .claim = lake_claim,
    .attach = lake_attach,
    .detach = detach,
    .alter = lake_alter,
    .stage_open = lake_stage_open,
    .stage_write = lake_stage_write,
    .stage_seal = lake_stage_seal,
    .stage_abandon = lake_stage_abandon,
    .stage_describe = lake_stage_describe,
    .stage_attach = lake_stage_attach,
    .stage_discard = lake_stage_discard,
    .sweep = lake_sweep,
    .needs_sweep = needs_sweep,
    .writer_open = lake_writer_open,
    .writer_close = lake_writer_close,
    .revert = lake_revert,
    .write = lake_write,
    .buffered = lake_buffered,
    .flush = lake_flush,
    .replace = lake_replace,
    .fill = lake_fill,
    .read = lake_read,
    .overlap = lake_overlap,
    .is_untidy = lake_is_untidy,
    .tidy = lake_tidy,
    .commit = lake_commit,
};
