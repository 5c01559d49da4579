#include "engine/rows.h"

#include "base/fault.h"
#include "engine/arrivals.h"
#include "engine/cascades.h"
#include "engine/checkpoint.h"
#include "engine/ddl.h"
#include "engine/held.h"
#include "engine/orphans.h"
#include "engine/outlets.h"
#include "engine/rejects.h"
#include "engine/tables.h"
#include "engine/watches.h"

#define BUFFER_LIMIT (512 * MIB) /* well below what a column can hold */
#define EARLY_FLUSHES 6

size_t rows_buffer_budget(const struct run *run)
{
    return MIN(run->task->memory / 4, BUFFER_LIMIT);
}

/* ---- Flushing ---- */

static bool flush_in_target(struct run *run, struct outlet *outlet, struct error *err)
{
    return run->target->flush(outlet->writer, &outlet->orphans, err);
}

static bool end_flush(struct run *run, struct outlet *outlet, struct error *err)
{
    outlet_count(run, outlet);
    return orphans_resolve(run, outlet, NULL, err);
}

bool rows_flush(struct run *run, struct table *table, struct error *err)
{
    struct outlet *outlet = table->outlet;
    if (!flush_in_target(run, outlet, err)) {
        outlet_absorb(run, outlet, table, err);
        return false;
    }
    outlet_count(run, outlet);
    return orphans_resolve(run, outlet, table, err);
}

static bool flush_some(struct run *run, const outlet_list *outlets, struct error *err)
{
    return outlets_in_parallel(run, outlets, flush_in_target, end_flush, err);
}

bool rows_flush_all(struct run *run, struct error *err)
{
    /* Fetching the orphans of one can leave rejects in another. */
    for (outlet_list outlets = {0};; outlets.count = 0) {
        for (size_t i = 0; i < run->outlets.count; i++)
            if (run->outlets.items[i]->buffered)
                ARRAY_PUSH(outlets, run->outlets.items[i]);
        if (!outlets.count || !flush_some(run, &outlets, err)) {
            free(outlets.items);
            return !outlets.count;
        }
    }
}

static bool free_largest(struct run *run, struct error *err)
{
    struct table *holder = NULL;
    struct outlet *outlet = NULL;
    for (size_t i = 0; i < run->tables.count; i++)
        if (!holder || run->tables.items[i]->held.size > holder->held.size)
            holder = run->tables.items[i];
    for (size_t i = 0; i < run->outlets.count; i++)
        if (!outlet || run->outlets.items[i]->buffered > outlet->buffered)
            outlet = run->outlets.items[i];
    if (holder && (!outlet || holder->held.size > outlet->buffered))
        return held_store(run, holder, err) || table_absorb(run, holder, err);
    return flush_some(run, &(outlet_list){&outlet, 1}, err);
}

bool rows_keep_within_budget(struct run *run, struct error *err)
{
    size_t budget = rows_buffer_budget(run);
    size_t share = budget / run->task->connection_count;
    if (run->cascades.bytes > share / 4 && !cascades_settle(run, err))
        return false;
    /* The inbox then has room for all that comes during a flush. */
    budget /= run->target->flushes_early ? EARLY_FLUSHES : 1;
    share = budget / run->task->connection_count;
    /* Each run can flush only its own. One that has little leaves that to the others. */
    while (run->tenure->buffered > budget && run->buffered > share / 2)
        if (!free_largest(run, err))
            return false;
    return true;
}

/* ---- Writing ---- */

static bool write_mapped(struct run *run, struct table *table, const struct batch *batch, unsigned operations,
                         struct error *err)
{
    if (!outlet_align(run, table->outlet, err))
        return false;
    const struct mapping *mapping = table_mapping(run, table);
    struct mapped mapped;
    mapping_apply(mapping, batch, operations, &mapped);
    bool ok = rejects_handle(run, table, batch, mapped.rejects.items, mapped.rejects.count, err);
    if (ok && mapped.rows.rows) {
        run->target->write(table->outlet->writer, &mapped.rows);
        table->rows_changed = true;
        outlet_count(run, table->outlet);
        ok = watches_note(run, table, &mapped.rows, err);
    }
    mapped_free(&mapped);
    return ok;
}

static bool write_all(struct run *run, struct table *table, struct batch *rows, struct error *err)
{
    return write_mapped(run, table, rows, OPERATION_ALL, err);
}

bool rows_write(struct run *run, struct table *table, const struct batch *batch, struct error *err)
{
    return arrivals_take(run, table, batch, write_all, err) &&
           (table->outlet || error_set(err, ERROR_STALE, "its columns changed while rows were read again"));
}

static bool fill(struct run *run, struct table *table, struct batch *values, uint32_t unless_id, struct error *err)
{
    bool ok = outlet_align(run, table->outlet, err) && rows_flush(run, table, err);
    table->rows_changed = true;
    ok = ok && watches_note(run, table, NULL, err) &&
         run->target->fill(table->outlet->writer, table_shard(table), values, unless_id, err);
    batch_destroy(values);
    return ok;
}

bool rows_fill(struct run *run, struct table *table, struct batch *values, struct error *err)
{
    return fill(run, table, values, 0, err);
}

static bool replace(struct run *run, struct table *table, char *const *tokens, size_t count, enum keeping keeping,
                    struct error *err)
{
    table->rows_changed = true;
    bool ok = run->target->replace(table->outlet->writer, table_shard(table), tokens, count, keeping, err);
    outlet_count(run, table->outlet);
    return ok && watches_note(run, table, NULL, err);
}

bool rows_clear(struct run *run, struct table *table, int64_t time_us, struct error *err)
{
    static const enum system_field marks[] = {SYSTEM_DELETED,        SYSTEM_OP,     SYSTEM_EVENT_TIME,
                                              SYSTEM_PROCESSED_TIME, SYSTEM_BEFORE, SYSTEM_AFTER};
    if (table->rules.write != WRITE_SOFT_DELETE)
        return replace(run, table, NULL, 0, KEEP_NOTHING, err);
    uint32_t ids[COUNT_OF(marks)];
    uint32_t count = 0;
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        count += (ids[count] = shape_system_id(member_shape(table->member), marks[i])) != 0;
    return fill(run, table, mapping_constants(table_mapping(run, table), NULL, OP_DELETE, time_us, ids, count), ids[0],
                err);
}

bool rows_apply(struct run *run, struct table *table, struct event *event, struct error *err)
{
    if (!event->batch)
        return table_keeps_history(table) || table->rules.ddl[DDL_TRUNCATE] != DDL_APPLY ||
               rows_clear(run, table, event->time_us, err);
    /* Chunks read at different moments can have a row twice or not at all, which only its own changes mend. */
    bool mends = table->phase == PHASE_READ && !table->snapshot && !table->record->copy.empty;
    orphans_cut_doubtful_moves(table, event->batch);
    return write_mapped(run, table, event->batch,
                        table->rules.operations | (mends ? OPERATION_INSERT | OPERATION_UPDATE : 0), err);
}

static void count_changes(struct run *run, struct table *table, const struct batch *batch)
{
    struct table_record *record = table->record;
    *(record->copy.id ? &record->copy.stand_ins : &record->stand_ins) += batch->stand_ins;
    table->record_changed = table->record_changed || batch->stand_ins;
    metrics_count_rows(table->metrics, batch);
    for (uint32_t row = 0; row < batch->rows; row++)
        run->engine->changes += batch->ops[row] != OP_BEFORE;
}

/* Cascades are worked out on good values only. */
static bool has_bad_cells(const struct event *event)
{
    return event->batch && event->batch->bad.count;
}

static bool take_event(struct run *run, struct table *table, struct event *event, struct error *err)
{
    uint64_t tag = table->tag;
    if (table->cascading && has_bad_cells(event) && !cascades_settle(run, err))
        return false;
    if (table->tag != tag)
        return true;
    if (!table->cascading)
        return table->phase < PHASE_REPLAYED ? held_add(run, table, event, err) : rows_apply(run, table, event, err);
    event->batch = event->batch ? batch_copy(event->batch) : NULL;
    cascades_defer(run, table, event);
    return true;
}

static bool take_rows(struct run *run, struct table *table, struct batch *rows, struct error *err)
{
    return take_event(run, table, &(struct event){EVENT_ROWS, .batch = rows}, err);
}

bool rows_take(struct run *run, struct table *table, struct event *event, struct error *err)
{
    if (event->batch)
        count_changes(run, table, event->batch);
    else if (!ddl_take_truncate(table, event, err))
        return false;
    if (table->phase == PHASE_WATCHING)
        return true;
    checkpoint_note_change(run);
    return event->batch ? arrivals_take(run, table, event->batch, take_rows, err) : take_event(run, table, event, err);
}

/* ---- Replaying a copy ---- */

static bool apply_held(struct run *run, struct table *table, struct event *event, struct error *err)
{
    size_t budget = rows_buffer_budget(run);
    if (has_bad_cells(event) && !cascades_settle_held(run, table, err))
        return false;
    bool defers = table->cascading || event->kind == EVENT_CASCADE;
    if (defers)
        cascades_defer_held(run, table, event);
    return (defers ? run->cascades.bytes < budget / 4 || cascades_settle_held(run, table, err)
                   : rows_apply(run, table, event, err)) &&
           (table->outlet->buffered < budget / 2 || rows_flush(run, table, err));
}

static bool has_stored_rows(const struct table *table)
{
    return table->record->placement.shape || member_has_namesake(table->member);
}

bool rows_are_stored(const struct table *table)
{
    return table->record->placement.shape && outlet_has_rows_of(table);
}

static enum keeping choose_keeping(const struct table *table)
{
    const struct table_record *record = table->record;
    if (table->driver->replays)
        return (record->placement.shape ? rows_are_stored(table) : record->keeps_rows) ? KEEP_BOTH : KEEP_NOTHING;
    bool has_rows = has_stored_rows(table) || record->keeps_rows;
    if (table->rules.write == WRITE_APPEND && has_rows && !record->dropped)
        return KEEP_STORED;
    if (table_keeps_history(table))
        return has_rows || record->placement.merged ? KEEP_BOTH : KEEP_NOTHING;
    return has_rows && table_keeps_rows(table) ? KEEP_UNMATCHED : KEEP_NOTHING;
}

/*
 * Where whole rows are the key, a stored row would not match its copy by the mark of deletion, nor by a column that
 * only the copy has values in. So those leave the key for that moment.
 */
static bool replace_whole_rows(struct run *run, struct table *table, char *const *tokens, size_t count,
                               enum keeping keeping, struct error *err)
{
    const struct table_record *record = table->record;
    const struct destination *destination = table->outlet->destination;
    const struct schema *schema = destination->attached_schema;
    uint32_t mark_id = shape_system_id(table->member->current, SYSTEM_DELETED);
    struct schema *narrow = schema_copy(schema);
    narrow->key_count = 0;
    for (uint32_t i = 0; i < schema->key_count; i++) {
        uint32_t id = schema->fields[schema->key[i]].id;
        bool is_new = (record->whole_to && id > record->whole_to) ||
                      (record->placement.shape && !shape_find_id(record->placement.shape, id));
        if (id != mark_id && !is_new)
            narrow->key[narrow->key_count++] = schema->key[i];
    }
    bool ok = run->target->alter(destination->table, narrow, err) && replace(run, table, tokens, count, keeping, err);
    schema_release(narrow);
    struct error failure;
    return (run->target->alter(destination->table, schema, &failure) || tenure_fail(run->tenure, NULL, &failure)) && ok;
}

static bool take_chunks(struct run *run, struct table *table, struct error *err)
{
    const struct copy_record *copy = &table->record->copy;
    enum keeping keeping = choose_keeping(table);
    bool marks = table->rules.write == WRITE_SOFT_DELETE && has_stored_rows(table) && !run->source->replays;
    bool pairs_whole_rows = !table->member->current->keyed && (keeping == KEEP_UNMATCHED || keeping == KEEP_STORED);
    char **tokens = memory_zeroed(copy->chunks.count, sizeof *tokens);
    for (size_t i = 0; i < copy->chunks.count; i++)
        tokens[i] = copy->chunks.items[i].token;
    bool ok = (keeping == KEEP_NOTHING || rows_flush(run, table, err)) && (!marks || rows_clear(run, table, 0, err)) &&
              outlet_align(run, table->outlet, err) &&
              (pairs_whole_rows ? replace_whole_rows : replace)(run, table, tokens, copy->chunks.count, keeping, err);
    free(tokens);
    return ok;
}

bool rows_replay(struct run *run, struct table *table, struct error *err)
{
    bool ok = take_chunks(run, table, err);
    orphans_settle(table);
    table->distrust_all = !table->snapshot;
    ok = ok && held_replay(run, table, apply_held, err) && cascades_settle_held(run, table, err);
    cascades_clear(run);
    table->distrust_all = table->wait_for != NULL; /* only after a fetch can a row still be newer than the stream */
    table_set_phase(run, table, PHASE_REPLAYED);
    fault_point("copy.replayed");
    return ok;
}
