#include "engine/survey.h"

#include "base/log.h"
#include "engine/copies.h"
#include "engine/ddl.h"
#include "engine/departures.h"
#include "engine/forgetting.h"
#include "engine/tables.h"

struct survey {
    struct run *run;
    const char *position;
    schema_list found;
    const struct schema **current; /* by the table's place */
    ARRAY(const struct schema *) unknown;
    table_list awaited; /* tables of which the stream is to tell */
    bool follows_edit;  /* new tables are there by the user's choice, whatever the policy */
    bool has_newcomers; /* that wait for a position which is yet to be taken */
    bool postponed;     /* some new table waits for a later survey */
};

static const struct schema **current_of(const struct survey *survey, const struct table *table)
{
    return &survey->current[tables_place(survey->run, table->record->number)];
}

/* ---- Releasing ---- */

static void release_later(struct run *run, struct table *table, const struct schema *schema)
{
    if (run->reader && !run->source->replays)
        ARRAY_PUSH(run->unreleased, (struct release){table, schema_retain(schema)});
    table->excluded = true;
}

static bool is_synced(const struct run *run, const struct schema *schema)
{
    const struct table *table = table_find(run, schema->space, schema->name);
    return !schema->problem && task_takes_key(run->task, schema->key_count > 0) &&
           !(table && table->record->state == TABLE_IGNORED);
}

/* A table that is locked waits for the next survey. One that is wanted again, under any name, stays. */
static bool release_tables(const struct survey *survey, struct error *err)
{
    struct run *run = survey->run;
    struct map wanted = {0};
    for (size_t i = 0; run->unreleased.count && i < survey->found.count; i++)
        if (is_synced(run, survey->found.items[i]))
            map_put(&wanted, MAP_KEY(survey->found.items[i]->table), run);
    bool ok = true;
    for (size_t i = run->unreleased.count; ok && i-- > 0;) {
        struct table *table = run->unreleased.items[i].table;
        const struct schema *schema = run->unreleased.items[i].schema;
        if (!map_get(&wanted, MAP_KEY(schema->table)) && !TELL_SOURCE(run, exclude, schema, err)) {
            ok = err->kind == ERROR_STALE || error_wrap(err, "releasing %s.%s", schema->space, schema->name);
            continue;
        }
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

/* ---- Which table is which ---- */

/* Whether the stream has, or will have, every change up to where the table's definition changed. */
static bool is_streaming(const struct table *table)
{
    return table->phase == PHASE_LIVE || table->phase == PHASE_WATCHING ||
           (table->may_resume && !table->record->copy.id);
}

/* Without a log nothing tells of a rename, so there names count. */
static void match_tables(struct survey *survey)
{
    struct run *run = survey->run;
    struct map by_identity = {0};
    for (size_t i = 0; run->reader && i < run->tables.count; i++) {
        struct table *table = run->tables.items[i];
        if (!table_is_out(table->record) && !table->departure)
            map_put(&by_identity, MAP_KEY(table->record->schema->table), table);
    }
    for (size_t i = 0; i < survey->found.count; i++) {
        const struct schema *now = survey->found.items[i];
        struct table *table =
            run->reader ? map_get(&by_identity, MAP_KEY(now->table)) : table_find(run, now->space, now->name);
        if (table && !table_is_out(table->record))
            *current_of(survey, table) = now;
        else if (task_takes_key(run->task, now->key_count > 0))
            ARRAY_PUSH(survey->unknown, now);
    }
    map_free(&by_identity);
}

static void deselect(struct run *run, struct table *table)
{
    log_info("%s is no longer selected; its rows stay in the target", table->name);
    table_remove(run, table, run->reader && !run->source->replays ? STILL_LOGGED : NULL);
    release_later(run, table, table->record->schema);
}

/* ---- Known tables ---- */

static bool await_word(struct survey *survey, struct table *table, struct error *err)
{
    uint64_t tag = table->tag;
    if (table->may_resume && !copy_resume(survey->run, table, err))
        return false;
    if (table->tag == tag && !table->expecting)
        ARRAY_PUSH(survey->awaited, table);
    return true;
}

static bool check_unchanged(struct survey *survey, struct table *table, const struct schema *now, struct error *err)
{
    const char *reason = NULL;
    enum schema_change change =
        now == table->record->schema ? SCHEMA_SAME : survey->run->source->compare(table->record->schema, now, &reason);
    if (change == SCHEMA_REFRESHED)
        table_set_schema(table, now);
    table->up_to_date = change <= SCHEMA_REFRESHED;
    if (table->up_to_date) {
        if (table->phase == PHASE_WATCHING)
            table_let_go(survey->run, table);
        return true;
    }
    bool streaming = is_streaming(table) && !survey->run->source->replays; /* whose stream tells of no definitions */
    bool copies = change == SCHEMA_CHANGED;
    if (streaming && (table_needs_every_change(table) || change == SCHEMA_AHEAD ||
                      (change == SCHEMA_SHRUNK && table->rules.ddl[DDL_DROP_PARTITION] == DDL_IGNORE)))
        return await_word(survey, table, err);
    if (change == SCHEMA_SHRUNK && !ddl_take_lost_rows(table, 0, reason, &copies, err))
        return false;
    /* Only the stream can tell such a driver's renames. */
    bool watches = !survey->run->source->lasting_field_ids;
    if (watches && table->may_resume && !copy_resume(survey->run, table, err))
        return false;
    if (watches && table->followed) {
        table_needs_copy(survey->run, table, reason ? reason : "its definition changed during its copy", 0);
        return await_word(survey, table, err);
    }
    table_copy_again(survey->run, table, reason ? reason : "its definition changed during its copy");
    return true;
}

/* Being logged can break the application's own writes, so the table is released even where the task stops. */
static bool take_problem(struct run *run, struct table *table, const struct schema *now, struct error *err)
{
    if (table_keeps_history(table) && table->record->state == TABLE_STREAMING) {
        if (!run->source->replays)
            (void)TELL_SOURCE(run, exclude, now, err);
        error_format(err, ERROR_TABLE, "%s", now->problem);
        return table_absorb(run, table, err);
    }
    if (!table->excluded || !text_equal(table->record->reason, now->problem)) {
        table_block(run, table, now->problem, true);
        table_set_schema(table, now);
        release_later(run, table, now);
    }
    return true;
}

static bool survey_table(struct survey *survey, struct table *table, const struct schema *now, struct error *err)
{
    struct run *run = survey->run;
    if (!task_takes_key(run->task, now->key_count > 0)) {
        deselect(run, table);
        return true;
    }
    if (table->phase == PHASE_IDLE && !table->may_resume && now != table->record->schema) {
        /* What blocked it may have gone with its old definition. */
        const char *reason;
        table->may_retry = table->may_retry || now->problem ||
                           run->source->compare(table->record->schema, now, &reason) > SCHEMA_REFRESHED;
        table_set_schema(table, now);
    }
    if (now->problem)
        return take_problem(run, table, now, err);
    table->excluded = false;
    if (((table->may_resume || table->followed) && !check_unchanged(survey, table, now, err)) ||
        (table->may_resume && !copy_resume(run, table, err))) {
        if (!table_absorb(run, table, err))
            return false;
    }
    if (table->phase != PHASE_IDLE || (table->record->state == TABLE_BLOCKED && !table->may_retry))
        return true;
    if (now != table->record->schema)
        table_set_schema(table, now);
    return copy_begin(run, table, err) || table_absorb(run, table, err);
}

/* Another table of its name replaces what it left. */
static bool stays_blocked(const struct survey *survey, const struct table_record *record)
{
    if (record->state != TABLE_BLOCKED || !record->reason || !text_starts_with(record->reason, GONE_INCOMPLETE))
        return false;
    for (size_t i = 0; i < survey->found.count; i++)
        if (text_equal(survey->found.items[i]->space, record->space) &&
            text_equal(survey->found.items[i]->name, record->name))
            return false;
    return true;
}

static bool survey_missing(struct survey *survey, struct table *table, struct error *err)
{
    struct run *run = survey->run;
    const struct table_record *record = table->record;
    struct selector selector = run->feed->connection->selector;
    if (!selector.selects(selector.self, record->space, record->name)) {
        deselect(run, table);
        return true;
    }
    if (run->source->replays)
        return survey_table(survey, table, record->schema, err);
    if (stays_blocked(survey, record))
        return true;
    survey->postponed = survey->postponed || run->reader;
    if (!is_streaming(table))
        return departures_take_drop(run, table, 0, err);
    return await_word(survey, table, err);
}

static bool survey_known(struct survey *survey, struct table *table, struct error *err)
{
    const struct schema *now = *current_of(survey, table);
    if (table_is_out(table->record)) {
        if (table->record->state == TABLE_REMOVED && table->record->reason && !table->excluded)
            release_later(survey->run, table, table->record->schema);
        return true;
    }
    if (table->departure)
        return true;
    if (table->watch_from && !table->may_resume)
        copy_watch(survey->run, table);
    text_replace(&table->watch_from, NULL);
    if (now)
        return survey_table(survey, table, now, err);
    return survey_missing(survey, table, err) || table_absorb(survey->run, table, err);
}

/* ---- New tables ---- */

/* Whether a table that the task had could not take this name along. */
static bool was_renamed_to(const struct run *run, const struct schema *now)
{
    for (size_t i = 0; i < run->tables.count; i++) {
        const struct table_record *record = run->tables.items[i]->record;
        if (record->state == TABLE_REMOVED && record->schema->table == now->table &&
            !(text_equal(record->space, now->space) && text_equal(record->name, now->name)))
            return true;
    }
    return false;
}

static bool admit_table(struct survey *survey, const struct schema *now, struct error *err)
{
    struct run *run = survey->run;
    struct table *table = table_find(run, now->space, now->name);
    if (table && !table_is_out(table->record)) {
        run->unsettled = true;
        return true;
    }
    bool ignored = table && table->record->state == TABLE_IGNORED;
    table = table ? table : table_add(run, now);
    enum ddl_policy policy = table->rules.ddl[DDL_CREATE_TABLE];
    bool is_created = !survey->follows_edit && (policy == DDL_APPLY || !was_renamed_to(run, now));
    if (ignored && policy != DDL_APPLY)
        return true;
    table_set_schema(table, now);
    if (is_created && !ddl_decide(table, DDL_CREATE_TABLE, 0, "it is new in the source", err))
        return error_wrap(err, "%s", table->name);
    if (is_created && policy == DDL_IGNORE) {
        table_set_state(table, TABLE_IGNORED, NULL);
        return true;
    }
    table_set_state(table, table->record->placement.commit ? TABLE_STALE : TABLE_COPYING, NULL);
    table->excluded = false;
    return survey_table(survey, table, now, err);
}

static bool any_streams(const struct run *run)
{
    return run->in_phase[PHASE_LIVE] || run->in_phase[PHASE_WATCHING];
}

/*
 * Where a table is known by its name alone, a new one may be a followed one, renamed, even while another has the old
 * name. So it waits until the stream is past the moment when it was first seen.
 */
static void hold_back_newcomers(struct survey *survey)
{
    struct run *run = survey->run;
    if (run->source->lasting_field_ids || !any_streams(run) || !survey->unknown.count)
        return;
    bool passed = !run->newcomers_by || (survey->position && run->source->covers(survey->position, run->newcomers_by));
    struct map waiting = {0};
    size_t kept = 0;
    for (size_t i = 0; i < survey->unknown.count; i++) {
        const struct schema *now = survey->unknown.items[i];
        const struct table *table = table_find(run, now->space, now->name);
        if ((table && table->record->state == TABLE_IGNORED) ||
            (passed && map_get(&run->newcomers, MAP_KEY(now->table))))
            survey->unknown.items[kept++] = now;
        else
            map_put(&waiting, MAP_KEY(now->table), run);
    }
    survey->unknown.count = kept;
    survey->has_newcomers = passed && waiting.count;
    run->unsettled = run->unsettled || waiting.count;
    map_free(passed ? &run->newcomers : &waiting);
    if (passed)
        run->newcomers = waiting;
}

/* A new name may be that of a missing table, renamed. Until the stream has told, it waits. */
static bool admit_new_tables(struct survey *survey, struct error *err)
{
    struct run *run = survey->run;
    run->unsettled = survey->postponed && survey->unknown.count;
    if (!survey->postponed)
        hold_back_newcomers(survey);
    for (size_t i = 0; !survey->postponed && i < survey->unknown.count; i++)
        if (!admit_table(survey, survey->unknown.items[i], err))
            return false;
    if (!run->unsettled && survey->follows_edit) {
        text_replace(&run->connection->selection, task_selection(run->task));
        record_put_connection(&run->changes, run->connection);
    }
    return true;
}

static bool ask_for_word(const struct survey *survey, struct error *err)
{
    struct run *run = survey->run;
    char *position;
    if (!survey->awaited.count && !survey->has_newcomers)
        return true;
    if (!ASK_SOURCE(run, locate, &position, err))
        return false;
    for (size_t i = 0; i < survey->awaited.count; i++) {
        struct table *table = survey->awaited.items[i];
        if (!is_streaming(table))
            continue;
        reader_expect(run->reader, table->tag, table->followed, *current_of(survey, table), position);
        table->expecting = true;
    }
    if (survey->has_newcomers)
        text_replace(&run->newcomers_by, position);
    reader_cut(run->reader, position);
    free(position);
    return true;
}

bool survey_take_table(struct run *run, const struct schema *table, struct error *err)
{
    const struct table *known = table_find(run, table->space, table->name);
    return (known && !table_is_out(known->record)) || !task_takes_key(run->task, table->key_count > 0) ||
           admit_table(&(struct survey){run, .follows_edit = run->recalls}, table, err);
}

bool survey_tables(struct run *run, const char *position, struct error *err)
{
    struct survey survey = {run, position,
                            .follows_edit = !text_equal(run->connection->selection, task_selection(run->task))};
    size_t known = run->tables.count;
    survey.current = memory_zeroed(known, sizeof(struct schema *));
    run_leave(run);
    bool ok = run_return(run, source_end_list(&run->feed->end, true, &survey.found, err));
    run->surveyed_turns = run->tenure->turns;
    if (ok)
        match_tables(&survey);
    for (size_t i = 0; ok && i < known; i++)
        ok = survey_known(&survey, run->tables.items[i], err);
    ok = ok && admit_new_tables(&survey, err) && ask_for_word(&survey, err) && release_tables(&survey, err);
    if (ok && !run->unsettled)
        forget_gone_tables(run, &survey.found);
    run->begin_empty = false;
    free(survey.current);
    free(survey.unknown.items);
    free(survey.awaited.items);
    schema_list_clear(&survey.found);
    return ok;
}
