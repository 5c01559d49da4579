#include "target/lake/publish.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/fault.h"
#include "base/parallel.h"
#include "base/random.h"
#include "target/lake/admit.h"
#include "target/lake/cache.h"
#include "target/lake/changes.h"
#include "target/lake/company.h"
#include "target/lake/intent.h"
#include "target/lake/shards.h"
#include "target/lake/strays.h"
#include "target/lake/upkeep.h"

/* ---- The schema ---- */

static bool keeps_committed_rows(const struct file_set *set)
{
    for (size_t i = 0; i < set->files.count; i++)
        if (set->files.items[i]->committed)
            return true;
    return !set->loaded;
}

/* Iceberg never lets a field become required, and a new one can be so only if no earlier row stays. */
static bool can_be_required(const struct target_table *table, uint32_t index)
{
    const struct field *field = &table->layout->stored->fields[index];
    const struct schema *old = table->published;
    uint32_t old_index = old ? schema_find_id(old, field->id, index) : 0;
    if (old && old_index < old->field_count ? !old->fields[old_index].required : keeps_committed_rows(&table->files))
        return false;
    const data_file_list *added = &table->files.change.added;
    for (size_t i = 0; i < added->count && !field->required; i++)
        if (added->items[i]->content == CONTENT_DATA && data_file_null_count(added->items[i], field->id) != 0)
            return false;
    return true;
}

/* The stored schema, with the fields required that can be so in this commit. The caller releases it. */
static const struct schema *schema_to_publish(const struct target_table *table)
{
    const struct schema *given = table->layout->given;
    const struct schema *stored = table->layout->stored;
    struct schema *changed = NULL;
    for (uint32_t i = 0; i < given->field_count; i++) {
        bool required = (given->fields[i].required || given->fields[i].identifies) && can_be_required(table, i);
        if (required == stored->fields[i].required)
            continue;
        if (!changed) {
            changed = schema_create(stored->space, stored->name, stored->field_count);
            for (uint32_t k = 0; k < stored->field_count; k++) {
                changed->fields[k] = stored->fields[k];
                changed->fields[k].name = arena_text(&changed->arena, stored->fields[k].name);
            }
        }
        changed->fields[i].required = required;
    }
    return changed ? changed : schema_retain(stored);
}

/* ---- One table ---- */

/* What a table's change points to. */
struct annotations {
    struct property properties[4], summary[3];
    const struct schema *schema;
    struct table_name left; /* by a drop or a rename; it lives as long as the table's handle */
    char *description;
    char rows[24];
};

struct commit {
    struct target *lake;
    const struct publish *tables;
    size_t count;
    struct iceberg_change *changes; /* and after them the record's */
    struct annotations *annotations;
    const char *intent; /* its id, or NULL */
};

/* A commit that changes no file reads none either. */
static bool seal_files(struct target_table *table, const struct target_writer *writer, struct annotations *notes,
                       bool *changes_rows, struct error *err)
{
    struct file_set *set = &table->files;
    *changes_rows = (writer && file_set_accept(set, writer)) || set->change.remove_all;
    table_drop_leaving(table);
    bool is_current = false;
    const char *rows =
        set->loaded || *changes_rows ? NULL : iceberg_table_summary(table->iceberg, ROWS_SUMMARY, &is_current);
    if ((!is_current && !file_set_load(set, table->iceberg, err)) || !file_set_seal(set, writer, err))
        return false;
    snprintf(notes->rows, sizeof notes->rows, "%" PRId64,
             rows && is_current ? (int64_t)strtoll(rows, NULL, 10) : file_set_live_rows(set));
    return true;
}

static void describe_layout(const struct target_table *table, struct annotations *notes, struct iceberg_change *change)
{
    const struct layout *layout = table->layout;
    notes->description = layout_describe(layout);
    notes->properties[change->property_count++] = (struct property){LAYOUT_PROPERTY, notes->description};
    change->schema = notes->schema;
    change->spec = table->spec;
    change->opaque = layout->opaque;
    change->opaque_count = layout->opaque_count;
    struct table_name name = iceberg_table_name(table->iceberg);
    if (!text_equal(name.space, layout->given->space) || !text_equal(name.name, layout->given->name)) {
        change->rename = (struct table_name){layout->given->space, layout->given->name};
        notes->left = name;
    }
    change->keeps_location = catalog_places_tables(table->lake);
}

static bool seal_table(void *self, size_t index, struct error *err)
{
    const struct commit *commit = self;
    const struct publish *publish = &commit->tables[index];
    struct target_table *table = publish->table;
    const struct target *lake = table->lake;
    struct annotations *notes = &commit->annotations[index];
    struct iceberg_change *change = &commit->changes[index];
    if (publish->drops) {
        *change = (struct iceberg_change){.table = table->iceberg, .drops = true, .properties = notes->properties};
        notes->left = iceberg_table_name(table->iceberg);
        return true;
    }

    const char *mark = publish->mark ? publish->mark : table->mark;
    *notes = (struct annotations){
        .properties = {{MARK_PROPERTY, mark}, {TASK_PROPERTY, lake->config->task}},
        .summary = {{MARK_PROPERTY, mark}, {EPOCH_PROPERTY, lake->record.epoch_text}, {ROWS_SUMMARY, notes->rows}},
    };
    bool changes_rows;
    if (!seal_files(table, publish->writer, notes, &changes_rows, err))
        return false;

    *change = table->files.change;
    change->table = table->iceberg;
    change->same_rows = !changes_rows;
    if (table->company) /* the rest depends on what others have committed by then */
        return true;
    change->format_version = format_of_new_tables(lake);
    change->last_field_id = table->last_field_id;
    change->properties = notes->properties;
    change->property_count = 2;
    change->summary = notes->summary;
    change->summary_count = COUNT_OF(notes->summary);
    change->keep_snapshots_ms = options_number(lake->config->options, "target.keep_snapshots");
    change->reader_grace_ms = lake_reader_grace_ms(lake);
    notes->schema = schema_to_publish(table);
    if (table->altered || !schema_same_shape(notes->schema, table->published))
        describe_layout(table, notes, change);
    return true;
}

static void follow_commit(const struct publish *publish, const struct iceberg_change *change,
                          const struct annotations *notes)
{
    struct target_table *table = publish->table;
    if (publish->drops) {
        cache_drop_home(table->lake, table->layout->home);
        return;
    }
    file_set_committed(&table->files);
    shard_cache_clear(&table->shards);
    schema_release(table->published);
    table->published = notes->schema ? schema_retain(notes->schema) : NULL;
    if (table->company)
        company_committed(table);
    table->altered = false;
    if (publish->mark)
        text_replace(&table->mark, publish->mark);
    if (change->rename.name) {
        shelf_bypass(&table->lake->shelf, iceberg_table_name(table->iceberg));
        table_follow_rename(table);
    }
}

/* ---- Tables with company ---- */

static bool prepare_shared(void *self, size_t index, struct error *err)
{
    const struct commit *commit = self;
    const struct publish *publish = &commit->tables[index];
    return !publish->table->company ||
           company_prepare(publish->table, publish->mark ? publish->mark : publish->table->mark, commit->intent,
                           &commit->changes[index], err);
}

/* Whether a conflict was a race with another share, and not the end of this owner. */
static bool has_lost_race(const struct commit *commit, size_t first, size_t count)
{
    struct target *lake = commit->lake;
    struct error unknown;
    bool lost = false;
    for (size_t i = first; !lost && i < first + count; i++)
        if (commit->tables[i].table->company)
            iceberg_table_reload(lake->catalog, commit->changes[i].table, &lost, &unknown);
    bool is_replaced = false;
    return lost &&
           (commit->intent ||
            (iceberg_table_reload(lake->catalog, lake->record.iceberg, &is_replaced, &unknown) && !is_replaced));
}

static bool land_shared(void *self, size_t index, struct error *err)
{
    const struct commit *commit = self;
    for (unsigned attempts = 1; commit->tables[index].table->company; attempts++) {
        if (!prepare_shared(self, index, err))
            return false;
        if (iceberg_commit(commit->lake->catalog, &commit->changes[index], 1, 1, err))
            break;
        if (!company_may_retry(attempts, err) || !has_lost_race(commit, index, 1))
            return false;
    }
    return true;
}

/* ---- All of them ---- */

static bool has_company(const struct commit *commit, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (commit->tables[i].table->company)
            return true;
    return false;
}

/* `count` is 0, or that of all tables. */
static bool land_with_record(struct commit *commit, size_t count, struct error *err)
{
    struct target *lake = commit->lake;
    bool races = has_company(commit, count);
    for (unsigned attempts = 1; !races || parallel_for(lake->concurrency, count, prepare_shared, commit, err);
         attempts++) {
        if (iceberg_commit(lake->catalog, &commit->changes[commit->count - count], count + 1, lake->concurrency, err))
            return true;
        if (!races || !company_may_retry(attempts, err) || !has_lost_race(commit, 0, count))
            break;
    }
    return false;
}

/* Commits the record, and with it the last `count` tables. */
static bool commit_record(struct commit *commit, size_t count, struct entry_list entries, struct error *err)
{
    struct target *lake = commit->lake;
    struct iceberg_change *record = &commit->changes[commit->count];
    bool ok = record_table_prepare(&lake->record, lake->storage, entries, record, err) &&
              land_with_record(commit, count, err);
    data_file_list_clear(&record->added);
    data_file_list_clear(&record->removed);
    return ok;
}

static bool reserve_table(void *self, size_t index, struct error *err)
{
    const struct commit *commit = self;
    const struct iceberg_change *change = &commit->changes[index];
    return !change->schema ||
           iceberg_table_reserve(commit->lake->catalog, change->table, change->schema, change->format_version, err);
}

enum turn {
    TURN_FIRST,
    TURN_MAIN,
    TURN_LAST,
    TURN_COUNT,
};

/*
 * No entry describes the table of rejected rows. A row must be there before its own table moves past it, and may leave
 * only once that table has it.
 */
static enum turn turn_of(const struct commit *commit, size_t index)
{
    const struct iceberg_change *change = &commit->changes[index];
    if (!text_equal(iceberg_table_name(change->table).space, TARGET_OWN_SPACE))
        return TURN_MAIN;
    for (size_t i = 0; i < change->added.count; i++)
        if (change->added.items[i]->content == CONTENT_DATA)
            return TURN_FIRST;
    return TURN_LAST;
}

static bool commit_tables(struct commit *commit, struct error *err)
{
    struct iceberg_change *changes = memory_zeroed(commit->count, sizeof *changes);
    bool ok = true;
    for (enum turn turn = 0; ok && turn < TURN_COUNT; turn++) {
        size_t count = 0;
        for (size_t i = 0; i < commit->count; i++)
            if (turn_of(commit, i) == turn && !commit->tables[i].table->company)
                changes[count++] = commit->changes[i];
        ok = iceberg_commit(commit->lake->catalog, changes, count, commit->lake->concurrency, err) &&
             (turn != TURN_MAIN || !has_company(commit, commit->count) ||
              parallel_for(commit->lake->concurrency, commit->count, land_shared, commit, err));
    }
    free(changes);
    return ok;
}

/* See intent.h. */
static bool commit_by_intent(struct commit *commit, struct entry_list entries, struct error *err)
{
    struct target *lake = commit->lake;
    const char *id = commit->intent;
    for (size_t i = 0; i < commit->count; i++)
        if (!commit->tables[i].table->company)
            commit->annotations[i].properties[commit->changes[i].property_count++] =
                (struct property){COMMIT_PROPERTY, id};
    if (!parallel_for(lake->concurrency, commit->count, reserve_table, commit, err))
        return false;
    fault_point("intent.tables_reserved");
    char *intent = intent_describe(id, commit->tables, commit->changes, commit->count, entries);
    bool ok = commit_record(commit, 0, (struct entry_list){&(struct entry){INTENT_KEY, intent}, 1}, err);
    free(intent);
    if (!ok)
        return false;
    fault_point("intent.recorded");
    if (!commit_tables(commit, err))
        return false;
    fault_point("intent.fulfilled");
    record_table_set(&lake->record, (struct entry){INTENT_KEY});
    return commit_record(commit, 0, entries, err);
}

/* The record is part of every commit, so a new owner's claim makes all of the old owner's commits conflict. */
static bool commit_with_record(struct target *lake, const struct publish *tables, size_t count,
                               struct entry_list entries, struct error *err)
{
    struct commit commit = {lake, tables, count, memory_zeroed(count + 1, sizeof *commit.changes),
                            memory_zeroed(count, sizeof *commit.annotations)};
    commit.changes[count].table = lake->record.iceberg;
    bool ok = intent_settle(lake, err) && parallel_for(lake->concurrency, count, seal_table, &commit, err);
    struct uuid id = random_uuid();
    commit.intent = !ok || iceberg_commit_is_atomic(lake->catalog, commit.changes, count + 1) ? NULL : id.text;
    ok = ok && (commit.intent ? commit_by_intent(&commit, entries, err) : commit_record(&commit, count, entries, err));
    for (size_t i = 0; ok && i < count; i++)
        if (commit.annotations[i].left.name)
            shelf_vacate(&lake->shelf, commit.annotations[i].left);
    for (size_t i = 0; ok && i < count; i++)
        follow_commit(&tables[i], &commit.changes[i], &commit.annotations[i]);
    for (size_t i = 0; i < count; i++) {
        schema_release(commit.annotations[i].schema);
        free(commit.annotations[i].description);
    }
    free(commit.changes);
    free(commit.annotations);
    return ok;
}

bool lake_claim(struct target *lake, struct entry_list entries, struct error *err)
{
    struct record_table *record = &lake->record;
    record->epoch++;
    shelf_clear(&lake->shelf);
    lake->claimed = check_not_moved(lake, err) &&
                    iceberg_table_reserve(lake->catalog, record->iceberg, record->schema, 2, err) &&
                    commit_with_record(lake, NULL, 0, entries, err);
    return lake->claimed;
}

bool lake_commit(struct target *lake, const struct publish *tables, size_t count, struct entry_list entries,
                 struct error *err)
{
    lake_expire_kept_buffer(lake);
    strays_remove_postponed(lake);
    if (commit_with_record(lake, tables, count, entries, err))
        return true;
    /* A fenced owner can also trip over metadata that its successor has cleaned up, so any failure may mean that. */
    struct record_table stored = {0};
    struct error unread;
    bool fenced = record_table_load(&stored, lake->catalog, lake->storage, lake->config->task, &unread) &&
                  stored.epoch > lake->record.epoch;
    record_table_free(&stored);
    return fenced && error_set(err, ERROR_FENCED, "another process has taken over the task %s", lake->config->task);
}
