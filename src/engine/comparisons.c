/*
 * Both sides are read as digests, in bounded memory. Only where they disagree is a side read again: the target for the
 * rows that must go, and the source for those that must come.
 */
#include "engine/comparisons.h"

#include "base/clock.h"
#include "base/fault.h"
#include "engine/arrivals.h"
#include "engine/orphans.h"
#include "engine/outlets.h"
#include "engine/rejects.h"
#include "engine/rows.h"
#include "engine/tables.h"
#include "model/cast.h"
#include "route/ledger.h"

/* A table rests this many times as long as its comparison took, so that a large one leaves time for polls. */
#define REST_FACTOR 4

typedef ARRAY(struct batch *) batch_list;

struct comparing {
    struct run *run;
    struct table *table;
    uint64_t tag;
    const struct schema *fields; /* of the source, if not all are compared; else NULL */
    struct mapping *mapping;     /* of those */
    struct digest digest;
    text_list chunks;
    arrival_step *step; /* that takes the source's rows */

    struct ledger *ledger;
    sighting_list entries;
    int64_t rejected;
    sighting_list extra, lacking; /* sorted keys, each with how many rows as its `row` */
    batch_list kept;              /* keys, until the reading that found them has ended */
    size_t room;                  /* for those three. Past it, a copy is the better way */
    bool overflowed;
};

void comparisons_ask(struct table *table, enum row_effect effect)
{
    table->compares = true;
    table->rested_ms = effect == ROWS_REWRITTEN ? 0 : table->rested_ms;
    table->compares_values = table->compares_values || effect == ROWS_REWRITTEN;
}

void comparisons_catch_up(struct run *run)
{
    if (!run->source->polls)
        return;
    run->unlocated = true;
    for (size_t i = 0; options_number(run->task->options, "source.poll.compare_interval") && i < run->tables.count;
         i++) {
        comparisons_ask(run->tables.items[i], ROWS_KEPT);
        run->tables.items[i]->rested_ms = 0;
    }
}

static bool take_room(struct comparing *self, size_t bytes)
{
    self->overflowed = self->overflowed || bytes > self->room;
    self->room -= self->overflowed ? 0 : bytes;
    return !self->overflowed;
}

/* Takes over the batch. */
static void keep(struct comparing *self, struct batch *batch)
{
    if (batch->rows && take_room(self, batch_memory(batch)))
        ARRAY_PUSH(self->kept, batch);
    else
        batch_destroy(batch);
}

static void drop_kept(struct comparing *self)
{
    while (self->kept.count)
        batch_destroy(self->kept.items[--self->kept.count]);
}

static bool is_current(const struct comparing *self, struct error *err)
{
    return (self->table->tag == self->tag && self->table->phase >= PHASE_REPLAYED) ||
           error_set(err, ERROR_STALE, "it changed while it was compared");
}

/* ---- Reading ---- */

static bool read_target(struct comparing *self, bool (*put)(void *, const struct batch *, struct error *),
                        struct error *err)
{
    const struct shape *shape = self->digest.shape;
    struct table *table = self->table;
    uint32_t *ids = memory_zeroed(shape->slots.count, sizeof *ids);
    for (size_t i = 0; i < shape->slots.count; i++)
        ids[i] = shape->slots.items[i].id;
    bool ok = outlet_align(self->run, table->outlet, err) && rows_flush(self->run, table, err) &&
              self->run->target->read(table->outlet->writer, table_shard(table), ids, (uint32_t)shape->slots.count,
                                      (struct sink){put, self}, err);
    free(ids);
    return ok;
}

static bool take_scanned(void *context, const struct batch *batch, struct error *err)
{
    struct comparing *self = context;
    run_return(self->run, true);
    bool ok = is_current(self, err) && (self->fields ? self->step(self->run, self->table, (struct batch *)batch, err)
                                                     : arrivals_take(self->run, self->table, batch, self->step, err));
    run_leave(self->run);
    return ok;
}

static bool read_source(struct comparing *self, arrival_step *step, struct error *err)
{
    struct sink sink = {take_scanned, self};
    const struct schema *table = schema_retain(intake_source(self->table->intake));
    bool ok = true;
    self->step = step;
    for (size_t i = 0; ok && i < self->chunks.count; i++)
        ok = self->fields ? ASK_SOURCE(self->run, scan_fields, table, self->fields, self->chunks.items[i], sink, err)
                          : ASK_SOURCE(self->run, scan, table, self->chunks.items[i], NULL, sink, err);
    schema_release(table);
    return ok && is_current(self, err);
}

/* Rows that are marked as deleted get no `row`. */
static void digest_stored(struct comparing *self, const struct batch *batch)
{
    const struct column *deleted = digest_deleted_marks(&self->digest, batch);
    self->entries.count = 0;
    digest_rows(&self->digest, batch, 0, batch->rows, SIGHTING_TARGET, &self->entries);
    for (uint32_t row = 0; deleted && row < batch->rows; row++)
        self->entries.items[row].row *= !deleted->slots[row];
}

/* Bad rows get no entry. The caller frees `*mapped`. */
static void digest_scanned(struct comparing *self, const struct batch *rows, struct mapped *mapped)
{
    mapping_apply(self->fields ? self->mapping : table_mapping(self->run, self->table), rows, OPERATION_ALL, mapped);
    self->entries.count = 0;
    digest_rows(&self->digest, &mapped->rows, 0, mapped->rows.rows, SIGHTING_SOURCE, &self->entries);
}

/* ---- Finding the differences ---- */

static bool enter_stored(void *context, const struct batch *batch, struct error *err)
{
    struct comparing *self = context;
    size_t count = 0;
    digest_stored(self, batch);
    for (uint32_t row = 0; row < batch->rows; row++)
        if (self->entries.items[row].row)
            self->entries.items[count++] = self->entries.items[row];
    return ledger_add(self->ledger, self->entries.items, count, err);
}

static bool enter_scanned(struct run *run, struct table *table, struct batch *rows, struct error *err)
{
    struct comparing *self = table->comparison;
    struct mapped mapped;
    if (!outlet_align(run, table->outlet, err))
        return false;
    digest_scanned(self, rows, &mapped);
    self->rejected += (int64_t)mapped.rejects.count;
    mapped_free(&mapped);
    return ledger_add(self->ledger, self->entries.items, self->entries.count, err);
}

static bool note_difference(void *context, const struct key_entry *entries, size_t count, struct error *err)
{
    (void)err;
    struct comparing *self = context;
    const struct table *table = self->table;
    int64_t times[SIGHTING_COUNT] = {0};
    for (size_t i = 0; i < count; i++)
        times[sighting_of(&entries[i])] += sighting_times(&entries[i]);
    int64_t lacks = times[SIGHTING_SOURCE] - times[SIGHTING_TARGET];
    if (self->digest.shape->keyed && times[SIGHTING_SOURCE])
        lacks = 1;
    bool is_partial = table->record->copy.id ? table->record->copy.empty : table->record->partial;
    bool is_meant = lacks > 0 ? is_partial && !times[SIGHTING_TARGET]
                              : table->record->keeps_rows || !(table->rules.operations & OPERATION_DELETE);
    sighting_list *keys = lacks > 0 ? &self->lacking : &self->extra;
    if (lacks && !is_meant && take_room(self, 2 * sizeof *entries))
        ARRAY_PUSH(*keys, (struct key_entry){entries->high, .row = (uint32_t)llabs(lacks)});
    return true;
}

/* One query for each table, as chunks that are read at different moments can miss a row that moves. */
static bool find_differences(struct comparing *self, struct error *err)
{
    struct plan plan = {0};
    self->ledger = ledger_create(self->run->task->memory / 8);
    bool ok =
        ASK_SOURCE(self->run, plan, intake_source(self->table->intake), ((struct chunking){1, INT64_MAX}), &plan, err);
    self->chunks = plan.chunks;
    ok = ok && read_target(self, enter_stored, err) && read_source(self, enter_scanned, err) &&
         ledger_walk(self->ledger, note_difference, self, err);
    ledger_destroy(self->ledger);
    key_sort(self->extra.items, self->extra.count);
    key_sort(self->lacking.items, self->lacking.count);
    return ok;
}

/* ---- Mending them ---- */

static bool claim(sighting_list *keys, const struct key_entry *entry)
{
    size_t at = key_find(keys->items, keys->count, &(struct key_entry){entry->high});
    if (at == keys->count || !keys->items[at].row)
        return false;
    keys->items[at].row--;
    return true;
}

static bool apply(struct comparing *self, struct batch *rows, enum op op, struct error *err)
{
    memset(rows->ops, op, rows->rows);
    metrics_count_rows(self->table->metrics, rows);
    self->run->engine->changes += rows->rows;
    return rows_apply(self->run, self->table, &(struct event){EVENT_ROWS, .batch = rows}, err) &&
           (self->table->outlet->buffered < rows_buffer_budget(self->run) / 2 ||
            rows_flush(self->run, self->table, err));
}

static bool keep_extra(void *context, const struct batch *batch, struct error *err)
{
    (void)err;
    struct comparing *self = context;
    row_list rows = {0};
    digest_stored(self, batch);
    for (uint32_t row = 0; row < batch->rows; row++)
        if (self->entries.items[row].row && claim(&self->extra, &self->entries.items[row]))
            ARRAY_PUSH(rows, row);
    if (!rows.count)
        return true;
    struct batch *deletes = batch_create(intake_output(self->table->intake));
    const struct schema *schema = deletes->schema;
    mapping_restore(table_mapping(self->run, self->table), batch, rows.items, (uint32_t)rows.count, false, deletes);
    for (uint32_t i = 0; schema->key_count && i < schema->field_count; i++) {
        if (!schema_is_key(schema, i))
            column_truncate(&deletes->columns[i], 0);
        while (deletes->columns[i].count < deletes->rows)
            column_put_empty(&deletes->columns[i], CELL_ABSENT);
    }
    keep(self, deletes);
    free(rows.items);
    return true;
}

static bool remove_extra(struct comparing *self, struct error *err)
{
    bool ok = !self->extra.count || read_target(self, keep_extra, err);
    for (size_t i = 0; ok && !self->overflowed && i < self->kept.count; i++)
        ok = apply(self, self->kept.items[i], OP_DELETE, err);
    drop_kept(self);
    return ok;
}

static bool write_rows(struct run *run, struct table *table, struct batch *rows, struct error *err)
{
    (void)run;
    struct batch *copy = batch_copy(rows);
    bool ok = apply(table->comparison, copy, rows->schema->key_count ? OP_REPLACE : OP_INSERT, err);
    batch_destroy(copy);
    return ok;
}

/* Bad rows go along, so that they meet runtime.on_bad_row. */
static bool pick_lacking(struct run *run, struct table *table, struct batch *rows, struct error *err)
{
    struct comparing *self = table->comparison;
    struct mapped mapped;
    if (!outlet_align(run, table->outlet, err))
        return false;
    digest_scanned(self, rows, &mapped);
    struct batch *picked = batch_create(rows->schema);
    for (uint32_t row = 0, bad = 0; row < rows->rows; row++) {
        bool is_bad = bad < mapped.rejects.count && mapped.rejects.items[bad].row == row;
        bad += is_bad;
        if (!is_bad && !claim(&self->lacking, &self->entries.items[row - bad]))
            continue;
        batch_carry_bad(picked, picked->rows, rows, row, 1);
        batch_append(picked, rows, row, 1);
    }
    mapped_free(&mapped);
    if (self->fields) {
        keep(self, picked);
        return true;
    }
    bool ok = !picked->rows || write_rows(run, table, picked, err);
    batch_destroy(picked);
    return ok;
}

static bool bring_lacking(struct comparing *self, struct error *err)
{
    struct run *run = self->run;
    if (self->overflowed || (!self->lacking.count && self->rejected == self->table->record->rejected))
        return true;
    bool ok = rejects_forget(run, self->table, err) && read_source(self, pick_lacking, err);
    self->step = write_rows;
    schema_release(self->fields);
    self->fields = NULL;
    for (size_t i = 0; ok && !self->overflowed && i < self->kept.count; i++) {
        struct batch *keys = batch_create(intake_source(self->table->intake));
        cast_batch(keys, self->kept.items[i]);
        ok = ASK_SOURCE(run, fetch, keys, ((struct sink){take_scanned, self}), err);
        batch_destroy(keys);
    }
    return ok;
}

/* ---- The whole ---- */

/* Steps may need any column, and so does telling a bad row from a missing one. */
static void choose_fields(struct comparing *self)
{
    struct run *run = self->run;
    struct table *table = self->table;
    if (!table->compares_values && !intake_program(table->intake) && !table->record->rejected &&
        run->source->scan_fields)
        self->fields = run->source->compared_fields(&run->feed->end.config, intake_source(table->intake));
    if (self->fields) {
        struct mapping_input input = *mapping_input(table_mapping(run, table));
        input.source = self->fields;
        self->mapping = mapping_create(&input);
    }
    const struct schema *read = self->fields ? self->fields : intake_output(table->intake);
    const struct shape *whole = table->member->current;
    struct shape *shape = shape_create();
    shape->keyed = whole->keyed;
    for (const struct slot *slot = whole->slots.items; slot < whole->slots.items + whole->slots.count; slot++)
        if (slot->id && !slot->kept &&
            (slot->system == SYSTEM_DELETED ||
             (slot->system == SYSTEM_NONE && schema_find_id(read, slot->source.id, 0) < read->field_count)))
            shape_add(shape, *slot);
    self->digest = (struct digest){shape_seal(shape), random_u64()};
}

bool comparisons_make(struct run *run, struct table *table, struct error *err)
{
    int64_t began_ms = clock_steady_ms();
    if (!table->compares || began_ms < table->rested_ms || table->phase < PHASE_REPLAYED || table->departure ||
        !table->up_to_date || table->expecting || latch_is_set(&run->engine->stop))
        return true;
    struct comparing self = {run, table, table->tag, .room = run->task->memory / 8};
    choose_fields(&self);
    table->compares = table->compares_values = false;
    table->comparison = &self;
    run_expect_wait(run, "source");
    bool ok = find_differences(&self, err) && remove_extra(&self, err) && bring_lacking(&self, err);
    run_expect_wait(run, "target");
    table->comparison = NULL;
    table->rested_ms = clock_steady_ms() + REST_FACTOR * (clock_steady_ms() - began_ms);
    if (ok && self.overflowed)
        table_needs_copy(run, table, "a comparison found too many differences to fix one by one", 0);
    fault_point("poll.compared");
    drop_kept(&self);
    free(self.kept.items);
    free(self.entries.items);
    free(self.extra.items);
    free(self.lacking.items);
    text_list_clear(&self.chunks);
    shape_release(self.digest.shape);
    mapping_destroy(self.mapping);
    schema_release(self.fields);
    return ok;
}
