#include "target/inplace/completion.h"

#include "base/fault.h"
#define NONE UINT32_MAX

struct need {
    uint32_t row, next; /* that waits for the same stored row */
    bool is_optional;
};

struct lookup {
    struct completion *self;
    const struct applying *work;
    ARRAY(struct need) needs;
    uint32_t *waiting; /* for each key, its first need */
    uint32_t *places;  /* for each field, its index among those that are read */
    struct batch *whole;
};

struct schema *completion_schema(const struct schema *schema, const uint32_t *indexes, uint32_t count)
{
    struct schema *part = schema_project(schema, indexes, count);
    for (; part->key_count < schema->key_count; part->key_count++)
        part->key[part->key_count] = part->key_count;
    return part;
}

bool completion_carries(const struct inplace_table *table, const struct schema *schema)
{
    field_list foreign = {0};
    table->target->store->list_foreign(table, &foreign);
    free(foreign.items);
    bool any = foreign.count;
    for (uint32_t i = 0; table->adopted && i < schema->field_count; i++)
        any = any || schema->fields[i].unfed;
    return any && schema_is_keyed(schema) && !table->appends;
}

/* A server's types of these kinds hold more than ours: infinity, a zero date, NaN, or further dimensions. */
static bool is_narrower_here(enum type_kind kind)
{
    return kind == TYPE_DATE || kind == TYPE_TIMESTAMP || kind == TYPE_TIMESTAMPTZ || kind == TYPE_DECIMAL ||
           kind == TYPE_LIST;
}

void completion_widen(const struct inplace_table *table, const struct batch *changes, struct batch_view *view)
{
    field_list foreign = {0};
    table->target->store->list_foreign(table, &foreign);
    struct schema *schema = schema_extend(changes->schema, (uint32_t)foreign.count);
    for (uint32_t i = 0; i < schema->field_count; i++)
        schema->fields[i].unfed &= table->adopted;
    for (size_t i = 0; i < foreign.count; i++) {
        schema->fields[schema->field_count] = foreign.items[i];
        schema->fields[schema->field_count++].unfed = true;
    }
    free(foreign.items);
    for (uint32_t i = 0; table->target->store->carries_texts && i < schema->field_count; i++)
        if (schema->fields[i].unfed && is_narrower_here(schema->fields[i].type.kind))
            schema->fields[i].type = (struct type){TYPE_STRING};
    batch_view_init(view, schema, changes);
    for (uint32_t i = 0; i < schema->field_count; i++) {
        struct column *own = &view->own->columns[i];
        column_reserve(own, schema->fields[i].unfed ? changes->rows : 0);
        while (schema->fields[i].unfed && own->count < changes->rows)
            column_put_empty(own, CELL_ABSENT);
        view->rows.columns[i] = schema->fields[i].unfed ? *own : changes->columns[i];
    }
    schema_release(schema);
}

static bool set_aside(struct lookup *lookup, bool is_last, struct error *err)
{
    struct batch *whole = lookup->whole;
    if (!is_last && whole->rows < BATCH_ROWS && batch_memory(whole) < BATCH_BYTES)
        return true;
    bool ok = batch_spool(&lookup->self->spool, whole, &lookup->self->completed, err);
    batch_clear(whole);
    return ok;
}

/* Rows with no `stored` are marked OP_INSERT, as their unfed columns are to get their defaults. */
static bool assemble(struct lookup *lookup, uint32_t row, const struct batch *stored, uint32_t stored_row,
                     struct error *err)
{
    const struct completion *self = lookup->self;
    const struct batch *changes = self->changes;
    struct batch *whole = lookup->whole;
    whole->time_us = changes->times[row];
    batch_add_row(whole, stored ? OP_UPDATE : OP_INSERT, changes->transactions[row]);
    for (uint32_t i = 0; i < changes->schema->field_count; i++) {
        struct origin origin = self->find(self->self, row, i);
        if (!stored && changes->schema->fields[i].unfed)
            column_put_empty(&whole->columns[i], CELL_NULL);
        else if (stored && (origin.kind == ORIGIN_STORED || (self->carries && changes->schema->fields[i].unfed)))
            column_append(&whole->columns[i], &stored->columns[lookup->places[i]], stored_row, 1);
        else
            column_append(&whole->columns[i], &changes->columns[i], origin.index, 1);
    }
    return set_aside(lookup, false, err);
}

static bool is_latest(const struct completion *self, size_t key, const struct batch *stored, uint32_t row)
{
    const struct column *orders = &stored->columns[stored->schema->key_count];
    return !self->orders || (self->orders->cells[key] == CELL_VALUE && orders->cells[row] == CELL_VALUE &&
                             column_i64(self->orders, (uint32_t)key) == column_i64(orders, row));
}

static bool take_stored(void *self, const struct batch *stored, struct error *err)
{
    struct lookup *lookup = self;
    if (stored->bad.count)
        return error_set(err, ERROR_TABLE,
                         "a row that changes has a value in the target's column %s that Calve cannot keep: %s. "
                         "Fix it there, and run `calve resync` for the table",
                         stored->schema->fields[stored->bad.items->column].name, stored->bad.items->reason);
    struct key_entry *keys = memory_resize(NULL, stored->rows, sizeof *keys);
    key_entries(stored, 0, 0, keys);
    bool ok = true;
    for (uint32_t row = 0; ok && row < stored->rows; row++) {
        size_t key = key_find(lookup->self->keys, lookup->self->key_count, &keys[row]);
        if (key < lookup->self->key_count && !is_latest(lookup->self, key, stored, row))
            continue;
        while (ok && key < lookup->self->key_count && lookup->waiting[key] != NONE) {
            const struct need *need = &lookup->needs.items[lookup->waiting[key]];
            lookup->waiting[key] = need->next;
            ok = assemble(lookup, need->row, stored, row, err);
        }
    }
    free(keys);
    return ok;
}

/* A row for each awaited key, with the key and then any order. */
static struct batch *make_probes(const struct lookup *lookup, const uint32_t *indexes, uint32_t count)
{
    const struct completion *self = lookup->self;
    const struct schema *schema = completion_schema(self->changes->schema, indexes, count);
    struct batch *probes = batch_create(schema);
    for (uint32_t key = 0; key < self->key_count; key++) {
        if (lookup->waiting[key] == NONE || (self->orders && self->orders->cells[key] != CELL_VALUE))
            continue;
        for (uint32_t i = 0; i < schema->key_count; i++)
            column_append(&probes->columns[i], &self->changes->columns[indexes[i]], self->keys[key].file, 1);
        if (self->orders)
            column_append(&probes->columns[schema->key_count], self->orders, key, 1);
        batch_add_read_rows(probes, 1);
    }
    schema_release(schema);
    return probes;
}

static bool read_stored(struct lookup *lookup, struct error *err)
{
    const struct completion *self = lookup->self;
    const struct schema *schema = self->changes->schema;
    struct inplace_table *table = lookup->work->table;
    if (self->orders && self->orders->null_count == self->orders->count)
        return true;
    size_t most = schema->key_count + 1 + schema->field_count;
    row_list indexes = {memory_zeroed(most, sizeof(uint32_t)), 0, most};
    for (uint32_t i = 0; i < schema->key_count; i++)
        ARRAY_PUSH(indexes, schema->key[i]);
    if (self->orders)
        ARRAY_PUSH(indexes, schema_find_id(schema, table->order_id, 0));

    struct batch *probes = make_probes(lookup, indexes.items, (uint32_t)indexes.count);
    for (uint32_t i = 0; i < schema->field_count; i++) {
        lookup->places[i] = (uint32_t)indexes.count;
        if (self->changes->columns[i].absent_count)
            ARRAY_PUSH(indexes, i);
    }
    const struct schema *wanted = completion_schema(schema, indexes.items, (uint32_t)indexes.count);
    row_list probed = {0};
    for (uint32_t i = 0; i < probes->schema->field_count; i++)
        ARRAY_PUSH(probed, i);
    struct selection selection = {
        NULL, probes, all_rows(probes), probed.items, probes->schema->field_count, .locks = self->carries};
    bool ok = table->target->store->read(table, selection, (struct wanted){wanted, {take_stored, lookup}}, err);
    fault_point("target.stored_rows_read");
    free(selection.rows.items);
    free(probed.items);
    schema_release(wanted);
    batch_destroy(probes);
    free(indexes.items);
    return ok;
}

/* Where the absent cells of its fed columns are. Gives the key of the stored row that it comes from, or NONE. */
static enum origin_kind classify(const struct completion *self, uint32_t row, bool *is_whole, uint32_t *key)
{
    *is_whole = true;
    *key = NONE;
    enum origin_kind kind = ORIGIN_BATCH;
    for (uint32_t i = 0; i < self->changes->schema->field_count; i++) {
        if (self->changes->columns[i].cells[row] != CELL_ABSENT)
            continue;
        struct origin origin = self->find(self->self, row, i);
        *is_whole = false;
        if (origin.kind == ORIGIN_STORED)
            *key = origin.index;
        if (!self->changes->schema->fields[i].unfed && origin.kind != ORIGIN_BATCH && kind != ORIGIN_NONE)
            kind = origin.kind;
    }
    return kind;
}

static bool sort_out(struct lookup *lookup, row_list *rows, struct error *err)
{
    const struct completion *self = lookup->self;
    struct key_entry *own = self->carries ? memory_resize(NULL, self->changes->rows, sizeof *own) : NULL;
    if (own)
        key_entries(self->changes, 0, 0, own);
    size_t kept = 0;
    bool ok = true;
    for (size_t i = 0; ok && i < rows->count; i++) {
        uint32_t row = rows->items[i];
        uint32_t key;
        bool is_whole;
        enum origin_kind kind = classify(self, row, &is_whole, &key);
        if (kind == ORIGIN_NONE || (kind == ORIGIN_STORED && !schema_is_keyed(self->changes->schema))) {
            leave_out_row(lookup->work->orphans, self->changes, row);
        } else if (kind == ORIGIN_STORED || own) {
            key = key != NONE ? key : (uint32_t)key_find(self->keys, self->key_count, &own[row]);
            ARRAY_PUSH(lookup->needs, (struct need){row, lookup->waiting[key], kind != ORIGIN_STORED});
            lookup->waiting[key] = (uint32_t)lookup->needs.count - 1;
        } else if (is_whole) {
            rows->items[kept++] = row;
        } else {
            ok = assemble(lookup, row, NULL, 0, err);
        }
    }
    rows->count = kept;
    free(own);
    return ok;
}

bool completion_run(struct completion *self, const struct applying *work, row_list *rows, struct error *err)
{
    const struct batch *changes = self->changes;
    struct lookup lookup = {self, work, .waiting = memory_resize(NULL, self->key_count, sizeof(uint32_t)),
                            .places = memory_zeroed(changes->schema->field_count, sizeof(uint32_t)),
                            .whole = batch_create(changes->schema)};
    memset(lookup.waiting, 0xFF, self->key_count * sizeof(uint32_t));
    bool ok = sort_out(&lookup, rows, err) && (!lookup.needs.count || read_stored(&lookup, err));
    for (size_t key = 0; ok && lookup.needs.count && key < self->key_count; key++) {
        for (uint32_t at = lookup.waiting[key]; ok && at != NONE; at = lookup.needs.items[at].next) {
            const struct need *need = &lookup.needs.items[at];
            if (need->is_optional)
                ok = assemble(&lookup, need->row, NULL, 0, err);
            else
                leave_out_row(work->orphans, changes, need->row);
        }
    }
    ok = ok && set_aside(&lookup, true, err);
    batch_destroy(lookup.whole);
    free(lookup.needs.items);
    free(lookup.waiting);
    free(lookup.places);
    return ok;
}
