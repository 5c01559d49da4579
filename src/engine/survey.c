#include "engine/survey.h"

#include "base/log.h"
#include "engine/tables.h"

/* Tables that were removed while the source could not let go of them have this as their reason. */
#define STILL_LOGGED "the source still logs it"

static void release_later(struct run *run, const struct schema *schema)
{
    if (run->reader)
        ARRAY_PUSH(run->unreleased, schema_retain(schema));
}

static void note_departed(struct run *run, const struct schema *const *current)
{
    for (size_t i = 0; i < run->tables.count; i++) {
        struct table *table = run->tables.items[i];
        const struct schema *known = table->record->schema;
        bool removed = table->record->state == TABLE_REMOVED;
        if (removed ? current[i] || !table->record->reason || table->excluded
                    : current[i] && current[i]->table == known->table)
            continue;
        release_later(run, known);
        if (current[i])
            table_copy_again(run, table, "another table has taken its name");
        else if (!removed)
            table_remove(run, table, run->reader ? STILL_LOGGED : NULL);
        table->excluded = !current[i];
    }
}

static void keep_blocked(struct run *run, struct table *table, const struct schema *now)
{
    if (!table->excluded || !text_equal(table->record->reason, now->problem)) {
        table_block(run, table, now->problem);
        table_set_schema(table, now);
        release_later(run, now);
    }
    table->excluded = table->may_retry = true;
}

/* A table that is locked waits for the next survey. One that is wanted again, under any name, stays. */
static bool release_tables(struct run *run, const schema_list *found, struct error *err)
{
    struct map wanted = {0};
    for (size_t i = 0; run->unreleased.count && i < found->count; i++)
        if (!found->items[i]->problem)
            map_put(&wanted, MAP_KEY(found->items[i]->table), run);
    bool ok = true;
    for (size_t i = run->unreleased.count; ok && i-- > 0;) {
        const struct schema *schema = run->unreleased.items[i];
        if (!map_get(&wanted, MAP_KEY(schema->table)) && !run->source->exclude(run->ends.source, schema, err)) {
            ok = err->kind == ERROR_STALE || error_wrap(err, "releasing %s.%s", schema->space, schema->name);
            continue;
        }
        struct table *table = table_find(run, schema->space, schema->name);
        if (table->record->state == TABLE_REMOVED) {
            text_replace(&table->record->reason, NULL);
            table->record_changed = true;
        }
        schema_release(schema);
        run->unreleased.items[i] = run->unreleased.items[--run->unreleased.count];
    }
    map_free(&wanted);
    return ok;
}

static void check_unchanged(struct run *run, struct table *table, const struct schema *now)
{
    const char *reason = NULL;
    enum schema_change change = run->source->compare(table->record->schema, now, &reason);
    if (change == SCHEMA_CHANGED)
        table_copy_again(run, table, reason);
    else if (change == SCHEMA_REFRESHED)
        table_set_schema(table, now);
}

static bool survey_table(struct run *run, struct table *table, const struct schema *now, struct error *err)
{
    if (now->problem) {
        keep_blocked(run, table, now);
        return true;
    }
    table->excluded = false;
    if (table->may_resume || table->phase > PHASE_PREPARING)
        check_unchanged(run, table, now);
    if (table->may_resume && !table_resume(run, table, err) && !table_absorb(run, table, err))
        return false;
    if (table->phase != PHASE_IDLE || (table->record->state == TABLE_BLOCKED && !table->may_retry))
        return true;

    if (!table_awaits_copy(table))
        table_copy_again(run, table, NULL);
    if (now->note)
        log_warning("%s: %s", table->name, now->note);
    table_set_schema(table, now);
    return table_begin_copy(run, table, err) || table_absorb(run, table, err);
}

bool survey_tables(struct run *run, struct error *err)
{
    schema_list found = {0};
    bool ok = ends_list_tables(&run->ends, &found, err);
    const struct schema **current = memory_zeroed(run->tables.count + found.count, sizeof(struct schema *));
    for (size_t i = 0; ok && i < found.count; i++) {
        const struct schema *now = found.items[i];
        struct table *table = table_find(run, now->space, now->name);
        current[(table ? table : table_add(run, now))->record->number] = now;
    }
    if (ok)
        note_departed(run, current);
    for (size_t i = 0; ok && i < run->tables.count; i++)
        ok = !current[i] || survey_table(run, run->tables.items[i], current[i], err);
    ok = ok && release_tables(run, &found, err);
    run->begin_empty = false;
    free(current);
    schema_list_clear(&found);
    return ok;
}
