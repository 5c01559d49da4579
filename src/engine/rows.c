/*
 * An absent cell keeps what is stored under the row's old key. That is right while the stored row is as old as the
 * stream. A copied or fetched row can be newer, and may even be another row that took the key later. Left in place
 * this heals, since the changes still to come end where that row is. Carried to another key it would not, so such a
 * key change is treated as having no stored row, and the row is fetched from the source.
 */
#include "engine/rows.h"
#include "engine/cascades.h"

#include "base/clock.h"
#include "base/fault.h"
#include "engine/bad_rows.h"
#include "engine/held.h"
#include "engine/tables.h"
#include "model/key.h"

#define FETCHED_KEYS_LIMIT 100000
#define BUFFER_LIMIT (512 * MIB) /* well below what a column can hold */

static size_t buffer_budget(const struct run *run)
{
    return MIN(run->task->memory / 4, BUFFER_LIMIT);
}

static void count_buffered(struct run *run, struct table *table)
{
    run->buffered -= table->buffered;
    table->buffered = table->target ? run->target->buffered(table->target) : 0;
    run->buffered += table->buffered;
}

void rows_settle(struct table *table)
{
    text_replace(&table->wait_for, NULL);
    map_free(&table->fetched);
    table->distrust_all = false;
}

void rows_forget(struct run *run, struct table *table)
{
    rows_settle(table);
    count_buffered(run, table);
    batch_destroy(table->orphans);
    table->orphans = NULL;
    table->rows_changed = false;
}

/* ---- Absent cells ---- */

static bool is_partial(const struct table *table)
{
    return table->record->copy.id ? table->record->copy.empty : table->record->partial;
}

static struct key_entry *keys_of(const struct batch *batch)
{
    struct key_entry *keys = memory_resize(NULL, batch->rows, sizeof *keys);
    key_entries(batch, 0, 0, keys);
    for (uint32_t row = 0; row < batch->rows; row++)
        keys[row].row = 0;
    return keys;
}

/* Turns the old row of each doubtful key change into a plain delete, which leaves the update nothing to build on. */
static void cut_doubtful_moves(const struct table *table, struct batch *batch)
{
    bool all = table->distrust_all || is_partial(table);
    struct key_entry *keys = NULL;
    for (uint32_t i = 0; (all || table->fetched.count) && i < batch->schema->field_count; i++) {
        const struct column *column = &batch->columns[i];
        for (uint32_t row = 1; column->absent_count && row < batch->rows; row++) {
            if (column->cells[row] != CELL_ABSENT || batch->ops[row - 1] != OP_BEFORE)
                continue;
            keys = keys ? keys : keys_of(batch);
            if (!key_equal(&keys[row - 1], &keys[row]) && (all || map_get(&table->fetched, MAP_KEY(keys[row - 1]))))
                batch->ops[row - 1] = OP_DELETE;
        }
    }
    free(keys);
}

static void remember_fetched(struct table *table, const struct batch *batch)
{
    table->distrust_all = table->distrust_all || table->fetched.count + batch->rows > FETCHED_KEYS_LIMIT;
    if (table->distrust_all)
        return;
    struct key_entry *keys = keys_of(batch);
    for (uint32_t row = 0; row < batch->rows; row++)
        map_put(&table->fetched, MAP_KEY(keys[row]), table);
    free(keys);
}

struct fetch {
    struct run *run;
    struct table *table;
};

static bool flush_whole_rows(const struct fetch *fetch, struct error *err)
{
    struct batch *none;
    return fetch->run->target->flush(fetch->table->target, &none, err);
}

static bool take_fetched(void *self, const struct batch *batch, struct error *err)
{
    const struct fetch *fetch = self;
    const struct run *run = fetch->run;
    if (!refuse_bad_rows(run->task, batch, err))
        return false;
    run->target->write(fetch->table->target, batch);
    return run->target->buffered(fetch->table->target) < buffer_budget(run) / 2 || flush_whole_rows(fetch, err);
}

/*
 * The source must show at least what the stream has told, or an old row would replace a newer one for good. It may
 * show more, so the table waits for the stream to catch up. A table that lacks rows anyway fetches too often for that;
 * taking the position at least makes the source store what it has shown.
 */
static bool fetch_orphans(struct run *run, struct table *table, const struct batch *orphans, struct error *err)
{
    struct fetch fetch = {run, table};
    struct source *source = run->ends.source;
    heartbeat_expect_wait(run->engine->heartbeat, "source");
    bool ok = run->source->await_visible(source, orphans->transactions, orphans->rows, err);
    struct batch *keys = batch_create(orphans->schema);
    for (uint32_t first = 0; ok && first < orphans->rows; first += BATCH_ROWS) {
        batch_clear(keys);
        batch_append(keys, orphans, first, MIN(orphans->rows - first, BATCH_ROWS));
        ok = run->source->fetch(source, keys, (struct sink){take_fetched, &fetch}, err);
    }
    batch_destroy(keys);
    text_replace(&table->wait_for, NULL);
    if (!ok || !flush_whole_rows(&fetch, err) || !run->source->locate(source, &table->wait_for, err))
        return false;
    fault_point("rows.fetched");
    if (is_partial(table))
        rows_settle(table);
    else
        remember_fetched(table, orphans);
    return true;
}

/* ---- Flushing ---- */

static bool flush_in_target(struct run *run, struct table *table, struct error *err)
{
    return run->target->flush(table->target, &table->orphans, err);
}

static bool end_flush(struct run *run, struct table *table, struct error *err)
{
    bool ok = !table->orphans || fetch_orphans(run, table, table->orphans, err);
    batch_destroy(table->orphans);
    table->orphans = NULL;
    count_buffered(run, table);
    return ok;
}

bool rows_flush(struct run *run, struct table *table, struct error *err)
{
    return flush_in_target(run, table, err) && end_flush(run, table, err);
}

bool rows_flush_all(struct run *run, struct error *err)
{
    table_list tables = {0};
    for (size_t i = 0; i < run->tables.count; i++)
        if (run->tables.items[i]->buffered)
            ARRAY_PUSH(tables, run->tables.items[i]);
    bool ok = tables_in_parallel(run, &tables, flush_in_target, end_flush, err);
    free(tables.items);
    return ok;
}

bool rows_keep_within_budget(struct run *run, struct error *err)
{
    if (run->cascades.bytes > buffer_budget(run) / 4 && !cascades_settle(run, err))
        return false;
    while (run->buffered > buffer_budget(run)) {
        struct table *largest = run->tables.items[0];
        for (size_t i = 1; i < run->tables.count; i++)
            if (run->tables.items[i]->buffered + run->tables.items[i]->held.size >
                largest->buffered + largest->held.size)
                largest = run->tables.items[i];
        if (!(largest->buffered ? rows_flush : held_store)(run, largest, err) && !table_absorb(run, largest, err))
            return false;
    }
    return true;
}

/* ---- Applying ---- */

bool rows_apply(struct run *run, struct table *table, struct event *event, struct error *err)
{
    bool ok = true;
    if (!event->batch) {
        ok = run->target->replace(table->target, NULL, 0, err);
    } else if (event->batch->rows) {
        cut_doubtful_moves(table, event->batch);
        run->target->write(table->target, event->batch);
    }
    table->rows_changed = true;
    count_buffered(run, table);
    return ok;
}

bool rows_take(struct run *run, struct table *table, struct event *event, struct error *err)
{
    const struct batch *batch = event->batch;
    if (batch) {
        if (!refuse_bad_rows(run->task, batch, err))
            return false;
        struct table_record *record = table->record;
        *(record->copy.id ? &record->copy.stand_ins : &record->stand_ins) += batch->stand_ins;
        table->record_changed = table->record_changed || batch->stand_ins;
        for (uint32_t row = 0; row < batch->rows; row++)
            run->engine->changes += batch->ops[row] != OP_BEFORE;
    }
    if (!run->uncommitted_since_us)
        run->uncommitted_since_us = clock_wall_us();
    if (table->cascading) {
        cascades_defer(run, table, event);
        return true;
    }
    return table->phase < PHASE_REPLAYED ? held_add(run, table, event, err) : rows_apply(run, table, event, err);
}

static bool apply_held(struct run *run, struct table *table, struct event *event, struct error *err)
{
    bool defers = table->cascading || event->kind == EVENT_CASCADE;
    if (defers)
        cascades_defer_held(run, table, event);
    return (defers ? run->cascades.bytes < buffer_budget(run) / 4 || cascades_settle_held(run, table, err)
                   : rows_apply(run, table, event, err)) &&
           (table->buffered < buffer_budget(run) / 2 || rows_flush(run, table, err));
}

bool rows_replay(struct run *run, struct table *table, struct error *err)
{
    const struct copy_record *copy = &table->record->copy;
    char **tokens = memory_zeroed(copy->chunks.count, sizeof *tokens);
    for (size_t i = 0; i < copy->chunks.count; i++)
        tokens[i] = copy->chunks.items[i].token;
    bool ok = run->target->replace(table->target, tokens, copy->chunks.count, err);
    free(tokens);

    rows_settle(table);
    table->distrust_all = !table->snapshot;
    ok = ok && held_replay(run, table, apply_held, err) && cascades_settle_held(run, table, err);
    cascades_clear(run);
    table->distrust_all = table->wait_for != NULL; /* only after a fetch can a row still be newer than the stream */
    table->rows_changed = true;
    text_replace(&table->published_copy, copy->id);
    table_set_phase(run, table, PHASE_REPLAYED);
    fault_point("copy.replayed");
    return ok;
}
