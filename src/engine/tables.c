#include "engine/tables.h"

#include "base/clock.h"
#include "base/fault.h"
#include "base/log.h"
#include "base/parallel.h"
#include "engine/cascades.h"
#include "engine/held.h"
#include "engine/rows.h"

/* A table that cannot go on is looked at again after this long, so that a stubborn cause makes no hot loop. */
#define RETRY_PAUSE_MS 200

/* ---- The set ---- */

static void *by_name(struct map *map, const char *space, const char *name, struct table *added)
{
    struct buffer key = {0};
    buffer_append(&key, space, strlen(space) + 1);
    buffer_puts(&key, name);
    void *found = added ? map_put(map, buffer_bytes(&key), added) : map_get(map, buffer_bytes(&key));
    buffer_free(&key);
    return found;
}

struct table *table_find(const struct run *run, const char *space, const char *name)
{
    return by_name((struct map *)&run->by_name, space, name, NULL);
}

static void renew_tag(struct run *run, struct table *table)
{
    table->tag = (uint64_t)++run->attempts << 32 | table->record->number;
}

struct table *table_of_tag(const struct run *run, uint64_t tag)
{
    struct table *table = run->tables.items[(uint32_t)tag];
    return table->tag == tag ? table : NULL;
}

static struct table *track(struct run *run, struct table_record *record)
{
    struct table *table = memory_zeroed(1, sizeof *table);
    table->record = record;
    table->name = text_format("%s.%s", record->schema->space, record->schema->name);
    renew_tag(run, table);
    ARRAY_PUSH(run->tables, table);
    by_name(&run->by_name, record->schema->space, record->schema->name, table);
    run->in_phase[PHASE_IDLE]++;
    return table;
}

void tables_load(struct run *run)
{
    for (size_t i = 0; i < run->ends.record.tables.count; i++) {
        struct table *table = track(run, run->ends.record.tables.items[i]);
        table->may_resume = table->record->state == TABLE_STREAMING || table->record->copy.resumable;
        table->may_retry = true;
        for (size_t k = 0; k < table->record->copy.chunks.count; k++)
            if (table->record->copy.chunks.items[k].token)
                ARRAY_PUSH(table->inherited_chunks, text_copy(table->record->copy.chunks.items[k].token));
    }
}

struct table *table_add(struct run *run, const struct schema *schema)
{
    struct table_record *record = memory_alloc(sizeof *record);
    *record = (struct table_record){.number = (uint32_t)run->tables.count,
                                    .schema = schema_retain(schema),
                                    .state = TABLE_COPYING,
                                    .since_us = clock_wall_us()};
    ARRAY_PUSH(run->ends.record.tables, record);
    struct table *table = track(run, record);
    table->record_changed = true;
    return table;
}

void table_set_schema(struct table *table, const struct schema *schema)
{
    schema_retain(schema);
    schema_release(table->record->schema);
    table->record->schema = schema;
    table->record_changed = true;
}

void table_set_phase(struct run *run, struct table *table, enum phase phase)
{
    run->in_phase[table->phase]--;
    run->in_phase[phase]++;
    table->phase = phase;
}

static void set_state(struct table *table, enum table_state state, const char *reason)
{
    if (table->record->state != state)
        table->record->since_us = clock_wall_us();
    table->record->state = state;
    text_replace(&table->record->reason, reason);
    table->record_changed = true;
}

/* ---- Ending an attempt ---- */

static void end_job(struct run *run, struct table *table)
{
    if (table->job)
        copier_end(run->copier, table->job);
    table->job = NULL;
}

static void let_go(struct run *run, struct table *table)
{
    end_job(run, table);
    if (table->followed && run->reader)
        reader_unfollow(run->reader, table->followed);
    schema_release(table->followed);
    if (table->target)
        run->target->detach(table->target);
    table->followed = NULL;
    table->target = NULL;
    held_clear(run, table);
    rows_forget(run, table);
    text_replace(&table->snapshot, NULL);
    table->may_resume = false;
    table->cascading = 0;
    renew_tag(run, table);
    table_set_phase(run, table, PHASE_IDLE);
}

void tables_free(struct run *run)
{
    cascades_clear(run);
    for (size_t i = 0; i < run->tables.count; i++)
        end_job(run, run->tables.items[i]);
    for (size_t i = 0; i < run->tables.count; i++) {
        struct table *table = run->tables.items[i];
        let_go(run, table);
        text_list_clear(&table->inherited_chunks);
        free(table->published_copy);
        free(table->name);
        free(table);
    }
    free(run->tables.items);
    map_free(&run->by_name);
}

static void end_copy(struct run *run, struct table *table, bool published)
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

static void end_attempt(struct run *run, struct table *table, enum table_state state, const char *reason)
{
    let_go(run, table);
    end_copy(run, table, false);
    set_state(table, state, reason);
}

void table_copy_again(struct run *run, struct table *table, const char *reason)
{
    if (reason)
        log_info("%s will be copied again: %s", table->name, reason);
    end_attempt(run, table, table->record->copies ? TABLE_STALE : TABLE_COPYING, reason);
    run->cut_due_ms = MIN(run->cut_due_ms, clock_steady_ms() + RETRY_PAUSE_MS);
}

void table_block(struct run *run, struct table *table, const char *reason)
{
    log_warning("%s is blocked: %s", table->name, reason);
    end_attempt(run, table, TABLE_BLOCKED, reason);
    table->may_retry = false;
    run->cut_due_ms = MIN(run->cut_due_ms, clock_steady_ms() + RETRY_PAUSE_MS);
}

void table_remove(struct run *run, struct table *table, const char *reason)
{
    log_info("%s is gone from the source or no longer selected; its rows stay in the target", table->name);
    end_attempt(run, table, TABLE_REMOVED, reason);
}

bool table_absorb(struct run *run, struct table *table, struct error *err)
{
    /* A new copy also replaces a file that is missing. Without a log, all tables share a snapshot, so all start again.
     */
    if ((err->kind == ERROR_STALE || (err->kind == ERROR_NOT_FOUND && table->phase == PHASE_LIVE)) && run->reader)
        table_copy_again(run, table, err->message);
    else if (err->kind == ERROR_TABLE)
        table_block(run, table, err->message);
    else
        return error_wrap(err, "%s", table->name);
    return true;
}

struct parallel_step {
    struct run *run;
    const table_list *tables;
    table_step *work;
    struct error **failures;
};

static bool take_step(void *self, size_t index, struct error *err)
{
    struct parallel_step *step = self;
    if (!step->work(step->run, step->tables->items[index], err))
        step->failures[index] = memcpy(memory_alloc(sizeof *err), err, sizeof *err);
    return true;
}

bool tables_in_parallel(struct run *run, const table_list *tables, table_step *work, table_step *then,
                        struct error *err)
{
    struct parallel_step step = {run, tables, work, memory_zeroed(tables->count, sizeof(struct error *))};
    bool ok = parallel_for(run->task->threads, tables->count, take_step, &step, err);
    for (size_t i = 0; i < tables->count; i++) {
        if (ok && step.failures[i])
            *err = *step.failures[i];
        ok = ok && ((!step.failures[i] && (!then || then(run, tables->items[i], err))) ||
                    table_absorb(run, tables->items[i], err));
        free(step.failures[i]);
    }
    free(step.failures);
    return ok;
}

/* ---- Marks ---- */

char *table_mark(const struct table *table, const char *position)
{
    return json_take_text(json_pack("{ss ss*}", "copy", table->published_copy, "position", position));
}

void tables_sweep(struct run *run, struct table *table)
{
    struct error err;
    if (!run->follows_crash || !run->target->sweep || (table && table->swept))
        return;
    if (!run->target->sweep(run->ends.target, table ? table->target : NULL,
                            table ? &table->inherited_chunks : &(text_list){0}, &err))
        log_warning("files from an interrupted run stay behind: %s", err.message);
    if (table)
        table->swept = true;
}

/* `*position` is NULL unless the target holds committed rows that can be built on. */
static bool attach(struct run *run, struct table *table, char **position, struct error *err)
{
    const struct schema *schema = table->record->schema;
    char *mark;
    if (!run->target->attach(run->ends.target, schema->space, schema->name, schema, &table->target, &mark, err))
        return false;
    tables_sweep(run, table);
    json_t *parsed = mark ? json_loads(mark, 0, NULL) : NULL;
    text_replace(&table->published_copy, json_text_at(parsed, "copy"));
    if (position)
        *position = table->published_copy ? text_copy(json_text_at(parsed, "position")) : NULL;
    json_decref(parsed);
    free(mark);
    return true;
}

static void finish_copy(struct run *run, struct table *table)
{
    struct table_record *record = table->record;
    text_replace(&table->published_copy, record->copy.id);
    record->partial = record->copy.empty;
    record->stand_ins = record->copy.stand_ins;
    record->copies++;
    table->needs_snapshot = false;
    end_copy(run, table, true);
    text_replace(&table->snapshot, NULL);
    set_state(table, run->reader ? TABLE_STREAMING : TABLE_COPIED, NULL);
}

void table_record_publication(struct run *run, struct table *table, const char *position)
{
    if (table->phase == PHASE_REPLAYED) {
        finish_copy(run, table);
        table_set_phase(run, table, PHASE_LIVE);
    }
    text_replace(&table->record->position, position);
    record_put_position(&run->changes, table->record);
    table->published_ms = clock_steady_ms();
    table->rows_changed = false;
}

/* ---- A copy, step by step ---- */

static void follow(struct run *run, struct table *table, const char *after, enum phase phase)
{
    table->followed = schema_retain(table->record->schema);
    reader_follow(run->reader, table->followed, after, table->tag);
    table_set_phase(run, table, phase);
}

static void check_all_read(struct run *run, struct table *table)
{
    if (table->chunks_left)
        return;
    end_job(run, table);
    table_set_phase(run, table, PHASE_READ);
    run->unlocated = true;
    fault_point("copy.read");
}

static void start_reading(struct run *run, struct table *table)
{
    const struct copy_record *resumed = table->record->copy.resumable ? &table->record->copy : NULL;
    table->job = copier_copy(run->copier, table->tag, table->record->schema, table->target,
                             table_copies_in_snapshot(table), resumed);
    table_set_phase(run, table, PHASE_READING);
    if (!resumed)
        return;
    table->chunks_left = 0;
    for (size_t i = 0; i < resumed->chunks.count; i++)
        table->chunks_left += !resumed->chunks.items[i].token;
    if (resumed->chunks.count)
        log_info("resuming the copy of %s, with %zu of %zu chunks left", table->name, table->chunks_left,
                 resumed->chunks.count);
    check_all_read(run, table);
}

bool table_begin_copy(struct run *run, struct table *table, struct error *err)
{
    struct copy_record *copy = &table->record->copy;
    end_copy(run, table, false);
    copy->id = text_copy(random_uuid().text);
    table->record_changed = true;
    table->estimated_rows = 0;
    if (run->begin_empty) {
        copy->after = text_copy(run->header->position);
        copy->empty = copy->resumable = true;
        return table_resume(run, table, err);
    }
    if (run->reader) {
        table->job = copier_prepare(run->copier, table->tag, table->record->schema);
        table_set_phase(run, table, PHASE_PREPARING);
        return true;
    }
    if (!attach(run, table, NULL, err))
        return false;
    start_reading(run, table);
    return true;
}

bool table_resume(struct run *run, struct table *table, struct error *err)
{
    struct table_record *record = table->record;
    char *position;
    table->may_resume = false;
    if (!attach(run, table, &position, err))
        return false;
    /* Where a target commits tables one by one, a crash can leave a table ahead of the record. The table wins. */
    if (record->copy.id && position && text_equal(record->copy.id, table->published_copy))
        finish_copy(run, table);

    bool ok = true;
    if (record->copy.id)
        follow(run, table, record->copy.after, PHASE_FOLLOWING);
    else if (!position || (record->position && !run->source->covers(position, record->position)))
        ok = error_set(err, ERROR_STALE, "its table in the target was dropped, altered or rolled back");
    else if (record->partial && run->task->read != READ_INCREMENTAL)
        ok = error_set(err, ERROR_STALE, "so far it has only the rows that changed");
    else
        follow(run, table, position, PHASE_LIVE);
    free(position);
    return ok;
}

static bool take_prepared(struct run *run, struct table *table, struct message *message, struct error *err)
{
    const struct schema *fresh = message->schema;
    const struct schema *asked = table->record->schema;
    end_job(run, table);
    if (fresh->problem || !text_equal(fresh->space, asked->space) || !text_equal(fresh->name, asked->name))
        return error_set(err, ERROR_STALE, "it changed as its copy began");
    table_set_schema(table, fresh);
    if (!attach(run, table, NULL, err))
        return false;
    text_replace(&table->record->copy.after, message->event.text);
    follow(run, table, message->event.text, PHASE_FOLLOWING);
    fault_point("copy.prepared");
    return true;
}

static void take_plan(struct run *run, struct table *table, const struct message *message)
{
    struct copy_record *copy = &table->record->copy;
    for (size_t i = 0; i < message->plan.chunks.count; i++)
        ARRAY_PUSH(copy->chunks, (struct chunk_record){.range = text_copy(message->plan.chunks.items[i])});
    text_replace(&table->snapshot, message->event.text);
    copy->resumable = run->reader && !table->snapshot; /* a snapshot ends with its session */
    table->chunks_left = copy->chunks.count;
    table->estimated_rows = message->plan.estimated_rows;
    table->record_changed = true;
    fault_point("copy.planned");
    check_all_read(run, table);
}

static void take_chunk(struct run *run, struct table *table, const struct message *message)
{
    struct copy_record *copy = &table->record->copy;
    text_replace(&copy->chunks.items[message->index].token, message->event.text);
    run->unlocated = true;
    copy->stand_ins += message->stand_ins;
    table->record_changed = table->record_changed || message->stand_ins;
    table->chunks_left--;
    check_all_read(run, table);
}

void tables_note_read_by(struct run *run, const char *position)
{
    for (size_t i = 0; i < run->tables.count; i++) {
        struct table *table = run->tables.items[i];
        if (table->phase == PHASE_READ && !table->wait_for)
            table->wait_for = text_copy(position);
        for (size_t k = 0; k < table->record->copy.chunks.count; k++) {
            struct chunk_record *chunk = &table->record->copy.chunks.items[k];
            if (chunk->token && !chunk->recorded && !chunk->seen_by)
                chunk->seen_by = text_copy(position);
        }
    }
}

void tables_record_chunks(struct run *run, const char *position)
{
    for (size_t i = 0; i < run->tables.count; i++) {
        const struct table_record *record = run->tables.items[i]->record;
        for (size_t k = 0; k < record->copy.chunks.count; k++) {
            struct chunk_record *chunk = &record->copy.chunks.items[k];
            if (!chunk->token || chunk->recorded ||
                (record->copy.resumable && !(chunk->seen_by && run->source->covers(position, chunk->seen_by))))
                continue;
            record_put_chunk(&run->changes, record, k);
            chunk->recorded = true;
        }
    }
}

bool table_advance(struct run *run, struct table *table, struct message *message, struct error *err)
{
    if (message->kind == MESSAGE_PREPARED)
        return take_prepared(run, table, message, err);
    if (message->kind == MESSAGE_FOLLOWED && table->phase == PHASE_FOLLOWING)
        start_reading(run, table);
    else if (message->kind == MESSAGE_PLANNED)
        take_plan(run, table, message);
    else if (message->kind == MESSAGE_CHUNK)
        take_chunk(run, table, message);
    return true;
}
