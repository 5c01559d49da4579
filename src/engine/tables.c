#include "engine/tables.h"

#include "base/clock.h"
#include "base/log.h"
#include "engine/cascades.h"
#include "engine/columns.h"
#include "engine/ddl.h"
#include "engine/held.h"
#include "engine/naming.h"
#include "engine/orphans.h"
#include "engine/outlets.h"

#define RETRY_PAUSE_MS 200

/* ---- The set ---- */

struct table *table_find(const struct run *run, const char *space, const char *name)
{
    return map_get_pair(&run->by_name, space, name);
}

static void renew_tag(struct run *run, struct table *table)
{
    table->tag = (uint64_t)++run->attempts << 32 | table->record->number;
}

size_t tables_place(const struct run *run, uint32_t number)
{
    size_t first = 0;
    for (size_t end = run->tables.count; first < end;) {
        size_t middle = first + (end - first) / 2;
        if (run->tables.items[middle]->record->number < number)
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

struct table *table_of_tag(const struct run *run, uint64_t tag)
{
    size_t place = tables_place(run, (uint32_t)tag);
    return place < run->tables.count && run->tables.items[place]->tag == tag ? run->tables.items[place] : NULL;
}

static void claim_name(struct run *run, struct table *table)
{
    const struct table_record *record = table->record;
    const struct table *holder = table_find(run, record->space, record->name);
    run->has_namesakes = run->has_namesakes || (holder && holder != table);
    if (table_outranks(record, holder ? holder->record : NULL))
        map_put_pair(&run->by_name, record->space, record->name, table);
}

void tables_offer_name(struct run *run, const char *space, const char *name)
{
    for (size_t i = 0; run->has_namesakes && i < run->tables.count; i++) {
        struct table *table = run->tables.items[i];
        if (table_is_out(table->record) && !table->forgotten && text_equal(table->record->name, name) &&
            text_equal(table->record->space, space))
            claim_name(run, table);
    }
}

static void enter_name(struct run *run, struct table *table)
{
    const struct table_record *record = table->record;
    free(table->name);
    table->name = naming_full(run->task->has_several, record->connection, record->space, record->name);
    claim_name(run, table);
    table->metrics = metrics_of_table(run->engine->metrics, record);
    metrics_note_state(table->metrics, record);
    arena_free(&table->rules_arena);
    table->rules =
        task_rules(run->task, run->feed->connection, record->rule_space, record->rule_name, &table->rules_arena);
}

static void leave_name(struct run *run, struct table *table)
{
    const struct table_record *record = table->record;
    if (table_find(run, record->space, record->name) == table) {
        map_put_pair(&run->by_name, record->space, record->name, NULL);
        tables_offer_name(run, record->space, record->name);
    }
    metrics_retire(table->metrics);
}

void table_take_name(struct run *run, struct table *table, bool for_rules)
{
    struct table_record *record = table->record;
    leave_name(run, table);
    text_replace(&record->space, record->schema->space);
    text_replace(&record->name, record->schema->name);
    if (for_rules && !record->first_name) {
        record->first_space = text_copy(record->rule_space);
        record->first_name = text_copy(record->rule_name);
    }
    if (for_rules) {
        text_replace(&record->rule_space, record->space);
        text_replace(&record->rule_name, record->name);
    }
    table->record_changed = true;
    mapping_destroy(table->mapping);
    table->mapping = NULL;
    enter_name(run, table);
}

static struct table *track(struct run *run, struct table_record *record)
{
    struct table *table = memory_zeroed(1, sizeof *table);
    table->record = record;
    table->driver = run->source;
    renew_tag(run, table);
    ARRAY_PUSH(run->tables, table);
    enter_name(run, table);
    run->in_phase[PHASE_IDLE]++;
    return table;
}

void tables_load(struct run *run)
{
    destinations_leave_all(&run->tenure->destinations, run->connection->label);
    for (size_t i = 0; i < run->connection->tables.count; i++) {
        struct table_record *record = run->connection->tables.items[i];
        struct table *table = track(run, record);
        table->may_resume = record->state == TABLE_STREAMING || record->copy.resumable;
        table->may_retry = true;
        if (!run->source->lasting_field_ids && (record->state == TABLE_STREAMING || record->state == TABLE_STALE))
            table->watch_from = text_copy(record->copy.after ? record->copy.after : run->connection->position);
        if (record->placement.name)
            table->member = destinations_join(&run->tenure->destinations, record->connection, &record->placement,
                                              record->copy.shape, table_standing(record));
    }
}

struct table *table_add(struct run *run, const struct schema *schema)
{
    struct table *table = track(run, record_add_table(run->connection, schema));
    table->record_changed = true;
    return table;
}

void table_store_schema(struct table *table, const struct schema *schema, json_t *former_names)
{
    schema_retain(schema);
    schema_release(table->record->schema);
    table->record->schema = schema;
    json_decref(table->record->former_names);
    table->record->former_names = former_names;
    table->record_changed = true;
}

void table_set_schema(struct table *table, const struct schema *schema)
{
    const struct schema *known = table->record->schema;
    const struct schema *merged = columns_merge(table->record, schema, !table->intake);
    bool same_ids = table->driver->lasting_field_ids && known->table == schema->table;
    table_store_schema(table, merged, columns_former_names(table->record, same_ids ? known : NULL, merged));
    schema_release(merged);
}

char *table_position(const struct table *table, const char *position)
{
    return position && table->driver->narrow ? table->driver->narrow(position, table->record->schema)
                                             : text_copy(position);
}

void table_set_intake(struct table *table, struct intake *intake)
{
    intake_retain(intake);
    intake_release(table->intake);
    table->intake = intake;
}

void table_set_phase(struct run *run, struct table *table, enum phase phase)
{
    run->in_phase[table->phase]--;
    run->in_phase[phase]++;
    table->phase = phase;
}

void table_set_state(struct table *table, enum table_state state, const char *reason)
{
    if (table->record->state != state)
        table->record->since_us = clock_wall_us();
    table->record->state = state;
    metrics_note_state(table->metrics, table->record);
    text_replace(&table->record->reason, reason);
    text_replace(&table->record->owes_copy, NULL);
    table->record->accepts_gap = false;
    table->record_changed = true;
    if (table->member)
        member_set_standing(table->member, table_standing(table->record));
}

/* ---- Mappings ---- */

static struct mapping_input input_of(const struct run *run, const struct table *table)
{
    struct table_record *record = table->record;
    const struct schema *source = table->intake ? intake_output(table->intake) : record->schema;
    return (struct mapping_input){member_shape(table->member),
                                  source,
                                  destination_schema(table->member->destination),
                                  record->connection,
                                  run->source->space_is_database ? source->space : run->feed->connection->database,
                                  record->placement.source,
                                  record->placement.merged || record->placement.company ? record->placement.ordinal : 0,
                                  &record->sequence};
}

struct mapping *table_new_mapping(const struct run *run, const struct table *table)
{
    struct mapping_input input = input_of(run, table);
    return mapping_create(&input);
}

const struct mapping *table_mapping(const struct run *run, struct table *table)
{
    struct mapping_input now = input_of(run, table);
    const struct mapping_input *last = table->mapping ? mapping_input(table->mapping) : NULL;
    if (!last || last->shape != now.shape || last->source != now.source || last->target != now.target) {
        mapping_destroy(table->mapping);
        table->mapping = mapping_create(&now);
    }
    return table->mapping;
}

/* ---- Ending an attempt ---- */

void table_end_job(struct run *run, struct table *table)
{
    if (table->job)
        copier_end(run->copier, table->job);
    table->job = NULL;
}

static void drop_uncommitted(struct run *run, struct table *table)
{
    table_end_job(run, table);
    mapping_destroy(table->mapping);
    table->mapping = NULL;
    outlet_leave(run, table);
    /* Where ids last, the next description tells more surely what has changed since the last commit. */
    bool forgets = run->source->lasting_field_ids && table->phase == PHASE_LIVE;
    if (table->member && table->member->active)
        member_set_current(table->member, forgets ? NULL : table->member->current, false);
    ddl_settle_events(table, !forgets);
    held_clear(run, table);
    orphans_settle(table);
    text_replace(&table->snapshot, NULL);
    table->may_resume = table->rows_changed = false;
    table->cascading = 0;
}

void table_let_go(struct run *run, struct table *table)
{
    drop_uncommitted(run, table);
    if (table->followed && run->reader)
        reader_unfollow(run->reader, table->tag);
    schema_release(table->followed);
    table->followed = NULL;
    table_set_intake(table, NULL);
    table->expecting = false;
    table->departure = DEPARTURE_NONE;
    renew_tag(run, table);
    table_set_phase(run, table, PHASE_IDLE);
}

static void free_table(struct table *table)
{
    arena_free(&table->rules_arena);
    json_decref(table->repairs);
    free(table->watch_from);
    free(table->misfit);
    free(table->name);
    free(table);
}

void tables_remove_forgotten(struct run *run)
{
    for (size_t i = 0; i < run->tables.count; i++)
        if (run->tables.items[i]->forgotten)
            leave_name(run, run->tables.items[i]);
    size_t kept = 0;
    for (size_t i = 0; i < run->tables.count; i++) {
        struct table *table = run->tables.items[i];
        if (!table->forgotten) {
            run->connection->tables.items[kept] = table->record;
            run->tables.items[kept++] = table;
            continue;
        }
        table_let_go(run, table);
        run->in_phase[PHASE_IDLE]--;
        metrics_forget_state(run->engine->metrics, table->record);
        record_drop_table(&run->changes, table->record);
        table_record_free(table->record);
        free_table(table);
    }
    run->connection->tables.count = run->tables.count = kept;
}

void tables_free(struct run *run)
{
    cascades_clear(run);
    outlets_close_all(run);
    for (size_t i = 0; i < run->tables.count; i++) {
        struct table *table = run->tables.items[i];
        const struct copy_record *copy = &table->record->copy;
        for (size_t k = 0; k < copy->chunks.count; k++)
            if (copy->chunks.items[k].token && !copy->chunks.items[k].recorded)
                run->target->stage_discard(run->tenure->end.target, copy->chunks.items[k].token);
        table_let_go(run, table);
        if (table->member && table->record->state == TABLE_STREAMING)
            member_set_current(table->member, NULL, table->member->published != NULL);
        metrics_release(table->metrics);
        free_table(table);
    }
    free(run->tables.items);
    map_free(&run->by_name);
}

void table_end_copy(struct run *run, struct table *table, bool published)
{
    struct copy_record *copy = &table->record->copy;
    record_drop_copy(&run->changes, table->record);
    for (size_t i = 0; i < copy->parcels.count; i++)
        ARRAY_PUSH(run->spent_parcels, text_copy(copy->parcels.items[i]));
    for (size_t i = 0; !published && i < copy->chunks.count; i++)
        if (copy->chunks.items[i].token)
            ARRAY_PUSH(run->spent_chunks, text_copy(copy->chunks.items[i].token));
    copy_record_clear(copy);
}

void table_forget_placement(struct run *run, struct table *table)
{
    if (table->member)
        member_leave(table->member);
    table->member = NULL;
    placement_clear(&table->record->placement);
    table->record->keeps_rows = table->record->dropped = false;
    table->record->whole_to = 0;
    table->record_changed = true;
    record_put_position(&run->changes, table->record);
}

void run_hasten(struct run *run)
{
    run->cut_due_ms = MIN(run->cut_due_ms, clock_steady_ms() + RETRY_PAUSE_MS);
}

/* A table's position moves only with its rows, but while it streams it has all that its connection has. */
static void note_last_position(struct run *run, struct table *table)
{
    struct table_record *record = table->record;
    const char *position = run->connection->position;
    if (record->state != TABLE_STREAMING || !position || !record->position ||
        !run->source->covers(position, record->position))
        return;
    free(record->position);
    record->position = table_position(table, position);
    record_put_position(&run->changes, record);
}

static void end_attempt(struct run *run, struct table *table, enum table_state state, const char *reason)
{
    if (run->source->replays)
        note_last_position(run, table);
    table_let_go(run, table);
    table_end_copy(run, table, false);
    table_set_state(table, state, reason);
    /* Only a copy that is to come needs the columns that were never published. */
    if (table->member && !table_awaits_copy(table))
        member_set_current(table->member, NULL, false);
}

void table_copy_again(struct run *run, struct table *table, const char *reason)
{
    if (reason)
        log_info("%s will be copied again: %s", table->name, reason);
    end_attempt(run, table, table->record->placement.commit ? TABLE_STALE : TABLE_COPYING, reason);
    run_hasten(run);
}

void table_copy_despite_gap(struct run *run, struct table *table, const char *reason)
{
    table_copy_again(run, table, reason);
    table->record->accepts_gap = true;
}

void table_needs_copy(struct run *run, struct table *table, const char *reason, uint32_t whole_to)
{
    struct table_record *record = table->record;
    bool goes_on = table->phase == PHASE_LIVE && table_needs_every_change(table) && !run->source->replays;
    if (!goes_on && run->source->lasting_field_ids) {
        table_copy_again(run, table, reason);
        return;
    }
    if (table->phase == PHASE_WATCHING || record->owes_copy)
        return;
    log_info("%s will be copied again: %s", table->name, reason);
    run_hasten(run);
    if (goes_on) {
        record->owes_copy = text_copy(reason);
        record->whole_to = record->whole_to ? record->whole_to : whole_to;
        table->record_changed = true;
        return;
    }
    drop_uncommitted(run, table);
    table_end_copy(run, table, false);
    table_set_state(table, record->placement.commit ? TABLE_STALE : TABLE_COPYING, reason);
    table_set_phase(run, table, PHASE_WATCHING);
}

void table_block(struct run *run, struct table *table, const char *reason, bool mends_itself)
{
    table->may_retry = mends_itself;
    if (table->record->state == TABLE_BLOCKED && text_equal(table->record->reason, reason) && table->block_told)
        return;
    log_warning("%s is blocked: %s", table->name, reason);
    end_attempt(run, table, TABLE_BLOCKED, reason);
    table->block_told = true;
    run->tenure->turns++;
    run_hasten(run);
}

void table_remove(struct run *run, struct table *table, const char *reason)
{
    end_attempt(run, table, TABLE_REMOVED, reason);
}

/*
 * Each survey tries whether the rules fit by now. But a driver's ERROR_USAGE comes only after that, in a new attempt,
 * so one that ends two of those stands.
 */
static bool may_fit_later(struct table *table, const char *reason)
{
    if (table->record->state == TABLE_BLOCKED)
        return true;
    bool is_new = !text_equal(table->misfit, reason);
    text_replace(&table->misfit, reason);
    return is_new;
}

bool table_absorb(struct run *run, struct table *table, struct error *err)
{
    /* A new copy also replaces a missing file. Without a log, all tables share a snapshot, so all start again. */
    bool stale =
        (err->kind == ERROR_STALE || (err->kind == ERROR_NOT_FOUND && table->phase == PHASE_LIVE)) && run->reader;
    if (err->kind == ERROR_NOT_FOUND && table->phase >= PHASE_FOLLOWING && !stale)
        error_format(err, ERROR_TABLE, "%s. Restore that, or drop its table from the target to have it copied again",
                     err->message);
    bool unfit = err->kind == ERROR_USAGE;
    if (!stale && !unfit && err->kind != ERROR_TABLE)
        return error_wrap(err, "%s", table->name);
    if (table_keeps_history(table) && table->record->state == TABLE_STREAMING)
        return error_set(err, ERROR_FAILED,
                         "%s keeps a history, which no copy can restore, and cannot go on: %s. To accept a gap in it, "
                         "run `calve resync --table %s` and start the task again",
                         table->name, err->message, table->name);
    if (stale)
        table_copy_again(run, table, err->message);
    else
        table_block(run, table, err->message, unfit && may_fit_later(table, err->message));
    return true;
}
