#include "engine/survey.h"

#include "base/log.h"
#include "engine/tables.h"

static bool exclude(struct run *run, const struct schema *schema, struct error *err)
{
    return !run->reader || run->source->exclude(run->ends.source, schema, err) ||
           error_wrap(err, "releasing %s.%s", schema->space, schema->name);
}

/* The source stops logging what is no longer ours. This comes first, as the same table may join under a new name. */
static bool release_departed(struct run *run, const struct schema *const *current, struct error *err)
{
    for (size_t i = 0; i < run->tables.count; i++) {
        struct table *table = run->tables.items[i];
        const struct schema *known = table->record->schema;
        if (table->record->state == TABLE_REMOVED || (current[i] && current[i]->table == known->table))
            continue;
        if (current[i])
            table_copy_again(run, table, "another table has taken its name");
        else
            table_remove(run, table);
        if (!exclude(run, known, err))
            return false;
    }
    return true;
}

static bool keep_blocked(struct run *run, struct table *table, const struct schema *now, struct error *err)
{
    if (!table->excluded || !text_equal(table->record->reason, now->problem)) {
        table_block(run, table, now->problem);
        table_set_schema(table, now);
        if (!exclude(run, now, err))
            return false;
    }
    table->excluded = table->may_retry = true;
    return true;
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
    if (now->problem)
        return keep_blocked(run, table, now, err);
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
    ok = ok && release_departed(run, current, err);
    for (size_t i = 0; ok && i < run->tables.count; i++)
        ok = !current[i] || survey_table(run, run->tables.items[i], current[i], err);
    run->begin_empty = false;
    free(current);
    schema_list_clear(&found);
    return ok;
}
