#include "target/lake/publish.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "base/parallel.h"
#include "target/lake/cache.h"
#include "target/lake/changes.h"
#include "target/lake/state.h"
#include "target/lake/strays.h"

#define READER_GRACE_MS (INT64_C(60) * 60 * 1000)

static bool open_own_table(struct target *lake, struct table_name name, struct iceberg_table **table, struct error *err)
{
    if (strcasecmp(name.space, RECORD_SPACE) == 0)
        return error_set(err, ERROR_TABLE, "the namespace " RECORD_SPACE " is Calve's own. Exclude this table");
    if (!iceberg_table_load(lake->catalog, lake->storage, name, table, err))
        return err->kind == ERROR_NOT_FOUND &&
               error_set(err, ERROR_TABLE,
                         "%s. Restore the table's files, or drop it from the lake's catalog to have it copied again",
                         err->message);
    if (!*table) {
        *table = iceberg_table_draft(lake->storage, name);
        return true;
    }
    const char *owner = iceberg_table_property(*table, TASK_PROPERTY);
    if (!owner)
        return error_set(err, ERROR_TABLE,
                         "the target has a table of this name that Calve did not create. Drop or rename it there, or "
                         "exclude this table");
    if (!text_equal(owner, lake->config->task))
        return error_set(err, ERROR_TABLE,
                         "the target's table of this name belongs to the task %s. Use another target, or exclude this "
                         "table",
                         owner);
    return true;
}

bool lake_admit(struct target *lake, const char *space, const char *name, struct error *err)
{
    struct iceberg_table *table = NULL;
    bool ok = open_own_table(lake, (struct table_name){space, name}, &table, err);
    iceberg_table_free(table);
    return ok;
}

/*
 * The property outlives snapshots that other engines expire, but a rollback leaves it ahead of the rows. So it counts
 * only while no snapshot contradicts it.
 */
static const char *trusted_mark(const struct iceberg_table *table)
{
    const char *mark = iceberg_table_property(table, MARK_PROPERTY);
    const char *in_history = iceberg_table_summary(table, MARK_PROPERTY, NULL);
    if (!mark || in_history)
        return text_equal(mark, in_history) ? mark : NULL;
    return iceberg_table_abandoned(table, MARK_PROPERTY, mark) ? NULL : mark;
}

static bool check_not_moved(const struct target *lake, struct error *err)
{
    /* Stored paths are absolute, so writing to a lake that was moved or copied would change the original's files. */
    const char *location = iceberg_table_location(lake->record.iceberg);
    const char *root = storage_root(lake->storage);
    if (!text_starts_with(location, root) || !text_starts_with(location + strlen(root), "/" RECORD_SPACE "/"))
        return error_set(err, ERROR_FAILED,
                         "this lake was moved or copied: its tables still point to %s. Put it back there, or sync into "
                         "an empty folder",
                         location);
    return true;
}

static bool find_other_tenant(struct target_table *table, struct error *err)
{
    table->shares_folder = iceberg_table_property(table->iceberg, SHARED_PROPERTY) != NULL;
    if (iceberg_table_property(table->iceberg, TASK_PROPERTY))
        return true;
    char *folder = text_format("%s/metadata", table->location);
    text_list names = {0};
    bool ok = storage_list(table->lake->storage, folder, &names, err);
    for (size_t i = 0; i < names.count; i++)
        table->shares_folder = table->shares_folder || text_equal(names.items[i], "version-hint.text");
    text_list_clear(&names);
    free(folder);
    return ok;
}

bool lake_attach(struct target *lake, const char *space, const char *name, const struct schema *schema,
                 struct target_table **attached, char **mark, struct error *err)
{
    struct target_table *table = memory_zeroed(1, sizeof *table);
    table->lake = lake;
    bool ok =
        check_not_moved(lake, err) && open_own_table(lake, (struct table_name){space, name}, &table->iceberg, err) &&
        iceberg_table_mend_hint(table->iceberg, err) && layout_choose(table->iceberg, schema, &table->layout, err);
    if (ok) {
        table->location = text_copy(iceberg_table_location(table->iceberg));
        table->file_prefix = strays_file_prefix(table->iceberg, lake->record.epoch);
        table->files = (struct file_set){.storage = lake->storage, .prefix = table->file_prefix};
        ok = lake_choose_cache(table, err) && find_other_tenant(table, err);
    }
    if (!ok) {
        lake_detach(table);
        return false;
    }
    *mark = table->layout.current ? text_copy(trusted_mark(table->iceberg)) : NULL;
    *attached = table;
    return true;
}

void lake_detach(struct target_table *table)
{
    lake_drop_buffer(table);
    key_index_close(&table->index);
    file_set_free(&table->files);
    iceberg_table_free(table->iceberg);
    layout_free(&table->layout);
    free(table->cache.folder);
    free(table->location);
    free(table->file_prefix);
    free(table);
}

struct annotations {
    struct property properties[4], summary[3];
    char *mark;
    char rows[24];
};

struct commit {
    const struct publish *tables;
    struct iceberg_change *changes;
    struct annotations *annotations;
};

static bool seal_table(void *self, size_t index, struct error *err)
{
    const struct commit *commit = self;
    struct target_table *table = commit->tables[index].table;
    const struct target *lake = table->lake;
    if (!file_set_load(&table->files, table->iceberg, err) || !file_set_seal(&table->files, err))
        return false;

    if (table->files.change.remove_all && !table->index.open && iceberg_table_property(table->iceberg, MARK_PROPERTY))
        key_index_sweep(&table->cache, &table->files);

    bool same_rows = !commit->tables[index].mark;
    struct annotations *notes = &commit->annotations[index];
    char *mark =
        text_copy(same_rows ? iceberg_table_property(table->iceberg, MARK_PROPERTY) : commit->tables[index].mark);
    *notes = (struct annotations){
        .mark = mark,
        .properties = {{MARK_PROPERTY, mark},
                       {TASK_PROPERTY, lake->config->task},
                       {LAYOUT_PROPERTY, table->layout.description},
                       {SHARED_PROPERTY, table->shares_folder ? "true" : NULL}},
        .summary = {{MARK_PROPERTY, mark}, {EPOCH_PROPERTY, lake->record.epoch_text}, {ROWS_SUMMARY, notes->rows}},
    };
    snprintf(notes->rows, sizeof notes->rows, "%" PRId64, file_set_live_rows(&table->files));

    struct iceberg_change *change = &commit->changes[index];
    *change = table->files.change;
    change->table = table->iceberg;
    change->same_rows = same_rows;
    change->schema = change->remove_all ? table->layout.schema : NULL;
    change->properties = notes->properties;
    change->property_count = COUNT_OF(notes->properties);
    change->summary = notes->summary;
    change->summary_count = COUNT_OF(notes->summary);
    change->keep_snapshots_ms = options_number(lake->config->options, "target.keep_snapshots");
    change->reader_grace_ms = MIN(change->keep_snapshots_ms, READER_GRACE_MS);
    return true;
}

/* The record is part of every commit, so a new owner's claim makes all of the old owner's commits conflict. */
static bool commit_with_record(struct target *lake, const struct publish *tables, size_t count,
                               struct entry_list entries, struct error *err)
{
    struct commit commit = {tables, memory_zeroed(count + 1, sizeof *commit.changes),
                            memory_zeroed(count, sizeof *commit.annotations)};
    struct iceberg_change *record = &commit.changes[count];
    unsigned threads = lake->config->threads;
    bool ok = record_table_prepare(&lake->record, lake->storage, entries, record, err) &&
              parallel_for(threads, count, seal_table, &commit, err) &&
              iceberg_commit(lake->catalog, commit.changes, count + 1, threads, err);
    for (size_t i = 0; ok && i < count; i++)
        file_set_committed(&tables[i].table->files);
    for (size_t i = 0; i < count; i++)
        free(commit.annotations[i].mark);
    data_file_list_clear(&record->added);
    data_file_list_clear(&record->removed);
    free(commit.changes);
    free(commit.annotations);
    return ok;
}

bool lake_claim(struct target *lake, struct entry_list entries, struct error *err)
{
    lake->record.epoch++;
    lake->claimed = check_not_moved(lake, err) && commit_with_record(lake, NULL, 0, entries, err);
    return lake->claimed;
}

bool lake_commit(struct target *lake, const struct publish *tables, size_t count, struct entry_list entries,
                 struct error *err)
{
    lake_expire_kept_buffer(lake);
    if (commit_with_record(lake, tables, count, entries, err))
        return true;
    /* A fenced owner can also trip over metadata that its successor has cleaned up, so any failure may mean that. */
    int64_t epoch = lake->record.epoch;
    struct error unread;
    if (record_table_load(&lake->record, lake->catalog, lake->storage, lake->config->task, &unread) &&
        lake->record.epoch > epoch)
        return error_set(err, ERROR_FENCED, "another process has taken over the task %s", lake->config->task);
    return false;
}
