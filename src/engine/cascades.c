#include "engine/cascades.h"

#include "base/fault.h"
#include "engine/checkpoint.h"
#include "engine/held.h"
#include "engine/rows.h"
#include "engine/tables.h"

/* ---- Waiting ---- */

static uint32_t join(struct run *run, struct table *table)
{
    if (!table->cascading) {
        ARRAY_PUSH(run->cascades.tags, table->tag);
        ARRAY_PUSH(run->cascades.first_changes, run->cascades.changes.count);
        table->cascading = (uint32_t)run->cascades.tags.count;
    }
    return table->cascading - 1;
}

static void add_change(struct run *run, struct table *table, struct cascade_change change)
{
    change.table = join(run, table);
    ARRAY_PUSH(run->cascades.changes, change);
    run->cascades.bytes += sizeof change + (change.batch ? batch_memory(change.batch) : 0);
}

void cascades_defer(struct run *run, struct table *table, struct event *event)
{
    add_change(run, table,
               (struct cascade_change){event->batch ? CASCADE_ROWS : CASCADE_TRUNCATE, .batch = event->batch,
                                       .transaction = event->transaction});
    event->batch = NULL;
}

static void add_reach(struct run *run, struct table *table, struct reach *reach)
{
    add_change(run, table,
               (struct cascade_change){CASCADE_PARENTS, .reference = reach->reference, .batch = reach->parents});
    reach->parents = NULL;
}

static bool is_noted(const struct run *run, const struct reach *reach)
{
    for (size_t i = 0; i < run->cascades.passages.count; i++)
        if (run->cascades.passages.items[i].tag == reach->tag &&
            run->cascades.passages.items[i].through == reach->through)
            return true;
    return false;
}

/* A history has only what the log tells. */
static struct table *reached_table(const struct run *run, const struct reach *reach)
{
    struct table *table = table_of_tag(run, reach->tag);
    return table && !table->departure && table->phase != PHASE_WATCHING && !table_keeps_history(table) ? table : NULL;
}

bool cascades_take(struct run *run, struct event *event, struct error *err)
{
    /* Any of the event's changes may reach any of its tables. */
    for (size_t i = 0; i < event->reaches.count; i++)
        if (reached_table(run, &event->reaches.items[i]))
            join(run, reached_table(run, &event->reaches.items[i]));
    for (struct reach *reach = event->reaches.items; reach < event->reaches.items + event->reaches.count; reach++) {
        struct table *table = reached_table(run, reach);
        if (table && reach->parents)
            add_reach(run, table, reach);
        else if (table && !is_noted(run, reach))
            ARRAY_PUSH(run->cascades.passages, *reach);
    }
    checkpoint_note_change(run);
    return rows_keep_within_budget(run, err);
}

void cascades_defer_held(struct run *run, struct table *table, struct event *event)
{
    if (event->kind == EVENT_CASCADE)
        add_reach(run, table, event->reaches.items);
    else
        cascades_defer(run, table, event);
}

void cascades_clear(struct run *run)
{
    struct cascades *waiting = &run->cascades;
    for (size_t i = 0; i < waiting->tags.count; i++)
        run->tables.items[tables_place(run, (uint32_t)waiting->tags.items[i])]->cascading = 0;
    for (size_t i = 0; i < waiting->changes.count; i++)
        batch_destroy(waiting->changes.items[i].batch);
    free(waiting->tags.items);
    free(waiting->first_changes.items);
    free(waiting->changes.items);
    free(waiting->passages.items);
    *waiting = (struct cascades){0};
}

struct batch *cascades_parent_batch(const struct run *run, const struct table *table, uint32_t reference)
{
    struct arena arena = {0};
    struct references references =
        run->source->references ? run->source->references(table->followed, &arena) : (struct references){0};
    struct batch *batch = NULL;
    if (reference < references.count) {
        const struct schema *part =
            schema_project(table->followed, references.items[reference].columns, references.items[reference].count);
        batch = batch_create(part);
        schema_release(part);
    }
    arena_free(&arena);
    return batch;
}

/* ---- Settling ---- */

struct settling {
    struct run *run;
    const struct table *replayed; /* the one whose held changes these are, or NULL */
    struct cascade_table *members;
    struct cascade *cascade;
    size_t loading;
    struct batch *loaded;
    struct arena arena;
};

/* NULL for one that was let go meanwhile. */
static struct table *table_at(const struct settling *self, size_t index)
{
    return table_of_tag(self->run, self->run->cascades.tags.items[index]);
}

/* UINT32_MAX if the steps alter the column. */
static uint32_t index_after_steps(const struct table *table, uint32_t index)
{
    const struct program *program = intake_program(table->intake);
    const struct schema *source = intake_source(table->intake);
    if (!program)
        return index;
    return index >= source->field_count || program_passage(program, index) == PASSAGE_ALTERED
               ? UINT32_MAX
               : schema_find_id(program_output(program), source->fields[index].id, index);
}

static const struct table *find_parent(const struct settling *self, const struct reference *reference)
{
    for (size_t i = 0; i < self->run->cascades.tags.count; i++)
        if (table_at(self, i) && table_at(self, i)->followed->table == reference->parent)
            return table_at(self, i);
    return NULL;
}

/* Cascades work on rows as they are stored. Where the steps keep those from telling, only a copy can. */
static struct references references_after_steps(struct settling *self, const struct table *table)
{
    const struct program *program = intake_program(table->intake);
    struct references references = self->run->source->references(table->followed, &self->arena);
    struct reference *items = arena_alloc(&self->arena, references.count, sizeof *items);
    for (size_t r = 0; r < references.count; r++) {
        const struct reference *given = &references.items[r];
        const struct table *parent = find_parent(self, given);
        uint32_t *columns = arena_alloc(&self->arena, given->count, sizeof *columns);
        uint32_t *referenced = arena_alloc(&self->arena, given->count, sizeof *referenced);
        bool revises = given->on_update != REFERENCE_NOTHING || given->on_delete == REFERENCE_SET_NULL;
        items[r] = *given;
        items[r].columns = columns;
        items[r].referenced = referenced;
        for (uint32_t i = 0; i < given->count; i++) {
            bool is_read = program && program_passage(program, given->columns[i]) == PASSAGE_READ;
            columns[i] = index_after_steps(table, given->columns[i]);
            referenced[i] = parent ? index_after_steps(parent, given->referenced[i]) : given->referenced[i];
            items[r].derives |= is_read;
            if (columns[i] == UINT32_MAX || (is_read && revises && program_filters(program)))
                items[r].count = 0;
        }
    }
    return (struct references){items, references.count};
}

static void describe_members(struct settling *self)
{
    for (size_t i = 0; i < self->run->cascades.tags.count; i++) {
        const struct table *table = table_at(self, i);
        struct cascade_table *member = &self->members[i];
        if (!table) {
            member->refusal = "";
            continue;
        }
        bool copying = table->phase < PHASE_REPLAYED;
        member->holds = copying && table != self->replayed;
        member->exact =
            (copying ? table_copies_in_snapshot(table) && !table->record->copy.empty && !table->record->copy.resumable
                     : !table->record->partial && !table->record->copy.empty) &&
            (member->holds || !table->wait_for);
    }
}

/* A row that is marked as deleted has that mark as its last column. */
static bool load_rows(void *settling, const struct batch *batch, struct error *err)
{
    struct settling *self = settling;
    uint32_t field_count = self->loaded->schema->field_count;
    const struct column *marks = batch->schema->field_count > field_count ? &batch->columns[field_count] : NULL;
    uint32_t *rows = memory_resize(NULL, batch->rows, sizeof *rows);
    uint32_t count = 0;
    for (uint32_t row = 0; row < batch->rows; row++) {
        rows[count] = row;
        count += !marks || !marks->slots[row];
    }
    batch_clear(self->loaded);
    mapping_restore(table_mapping(self->run, table_at(self, self->loading)), batch, rows, count, false, self->loaded);
    cascade_load(self->cascade, self->loading, self->loaded);
    free(rows);
    return !latch_is_set(&self->run->feed->cancel) || error_set(err, ERROR_CANCELLED, "stopped");
}

static bool load_table(struct settling *self, struct table *table, const uint32_t *fields, uint32_t count,
                       struct error *err)
{
    const struct shape *shape = table->member->current;
    const struct schema *wanted = schema_project(intake_output(table->intake), fields, count);
    uint32_t *ids = memory_zeroed(count + 1, sizeof *ids);
    bool ok = true;
    for (uint32_t i = 0; i < count; i++)
        ok = ok && ((ids[i] = shape_find_source(shape, wanted->fields[i].id)->id) ||
                    error_set(err, ERROR_STALE, "a foreign key's cascade reached it by a column that is left out"));
    ids[count] = shape_system_id(shape, SYSTEM_DELETED);
    self->loaded = batch_create(wanted);
    ok = ok && rows_flush(self->run, table, err) &&
         self->run->target->read(table->outlet->writer, table_shard(table), ids, count + (ids[count] != 0),
                                 (struct sink){load_rows, self}, err);
    batch_destroy(self->loaded);
    schema_release(wanted);
    free(ids);
    return ok;
}

static bool absorb(struct settling *self, struct table *table, struct error *err)
{
    return !self->replayed && table_absorb(self->run, table, err);
}

static bool load_lacking(struct settling *self, struct error *err)
{
    struct run *run = self->run;
    for (self->loading = 0; self->loading < run->cascades.tags.count; self->loading++) {
        struct table *table = table_at(self, self->loading);
        uint32_t count;
        const uint32_t *fields = cascade_lacks(self->cascade, self->loading, &count);
        if (table && count && !load_table(self, table, fields, count, err) && !absorb(self, table, err))
            return false;
    }
    return true;
}

/* A cascade can pass through a table only if its rows are known. The table itself can catch up when it is replayed. */
static void check_passages(struct settling *self)
{
    const struct cascades *waiting = &self->run->cascades;
    for (bool again = true; again;) {
        again = false;
        for (const struct reach *passage = waiting->passages.items;
             passage < waiting->passages.items + waiting->passages.count; passage++) {
            const struct table *table = table_of_tag(self->run, passage->tag);
            const struct table *above = table_of_tag(self->run, passage->through);
            const struct cascade_table *middle =
                above && above->cascading ? &self->members[above->cascading - 1] : NULL;
            if (!table || self->members[table->cascading - 1].refusal ||
                (middle && middle->exact && !middle->refusal && !table_is_filtered(above) &&
                 (!middle->holds || above == table)))
                continue;
            self->members[table->cascading - 1].refusal =
                "a foreign key's cascade passed through rows that were filtered out or still being read";
            self->members[table->cascading - 1].needs_exact = above == table;
            again = true;
        }
    }
}

static bool deliver(struct settling *self, struct table *table, const struct cascade_change *change, struct error *err)
{
    struct reach reach = {.reference = change->reference, .parents = change->batch};
    struct event event = {change->batch ? EVENT_ROWS : EVENT_TRUNCATE, .batch = change->batch,
                          .transaction = change->transaction};
    if (change->kind == CASCADE_PARENTS)
        event = (struct event){EVENT_CASCADE, .reaches = {&reach, 1}};
    return self->members[change->table].holds ? held_add(self->run, table, &event, err)
                                              : rows_apply(self->run, table, &event, err);
}

static bool deliver_all(struct settling *self, const cascade_changes *changes, struct error *err)
{
    for (size_t i = 0; i < self->run->cascades.tags.count; i++) {
        struct table *table = table_at(self, i);
        if (!table || !self->members[i].refusal)
            continue;
        table->needs_snapshot |= self->members[i].needs_exact;
        error_format(err, ERROR_STALE, "%s", self->members[i].refusal);
        if (!absorb(self, table, err))
            return false;
    }
    for (size_t i = 0; i < changes->count; i++) {
        struct table *table = table_at(self, changes->items[i].table);
        if (table && !deliver(self, table, &changes->items[i], err) && !absorb(self, table, err))
            return false;
    }
    return true;
}

static bool settle(struct run *run, const struct table *replayed, struct error *err)
{
    size_t count = run->cascades.tags.count;
    if (!count)
        return true;
    struct settling self = {run, replayed, memory_zeroed(count, sizeof *self.members)};
    for (size_t i = 0; i < count; i++) {
        const struct table *table = table_at(&self, i);
        self.members[i].schema = table ? schema_retain(intake_output(table->intake)) : schema_create("", "", 0);
        self.members[i].first_change = run->cascades.first_changes.items[i];
        self.members[i].old_rows = table && table->rules.write == WRITE_SOFT_DELETE;
        if (table)
            self.members[i].references = references_after_steps(&self, table);
        if (!run->target->read)
            self.members[i].refusal = "a foreign key's cascade reached it, and the target cannot look up rows";
    }
    self.cascade = cascade_create(self.members, count, run->task->memory / 4);

    const cascade_changes *changes = NULL;
    bool ok = true;
    while (ok && !changes) {
        describe_members(&self);
        check_passages(&self);
        changes = cascade_run(self.cascade, &run->cascades.changes);
        ok = changes || load_lacking(&self, err);
    }
    check_passages(&self);
    ok = ok && deliver_all(&self, changes, err);
    fault_point("cascades.settled");

    cascade_destroy(self.cascade);
    for (size_t i = 0; i < count; i++)
        schema_release(self.members[i].schema);
    free(self.members);
    arena_free(&self.arena);
    cascades_clear(run);
    return ok;
}

bool cascades_settle(struct run *run, struct error *err)
{
    return settle(run, NULL, err);
}

bool cascades_settle_held(struct run *run, struct table *table, struct error *err)
{
    return settle(run, table, err);
}
