#include "model/cascade.h"

#include "base/map.h"

/* InnoDB stops at 15 levels. */
#define DEEPEST 32
#define NO_PLACE UINT32_MAX
#define NO_ROW UINT32_MAX
/* About what the maps and lists take for a row or a value. */
#define BOOKKEEPING_BYTES 96

#define UNMATCHED "only the source can tell which of its rows a foreign key's cascade reached"
#define UNSETTLED "a key of its parent changed while its own rows were being read"
#define TOO_MANY "a foreign key's cascade reached more rows than fit in memory"

struct entry {
    struct entry *next;
    uint32_t row;
};

/* The rows that have one value. Some may be dead. */
struct bucket {
    struct entry *first;
    unsigned wanted_in; /* the run that first looked for the value */
};

/* The child's end of a reference. */
struct side {
    const struct reference *reference;
    struct member *member, *parent;   /* no parent if that takes no part */
    uint32_t *places, *parent_places; /* in the rows of each */
    bool usable, shares_columns;
    struct map buckets;
};

struct member {
    struct cascade_table *table;
    struct side *sides;
    ARRAY(struct side *) children;
    ARRAY(uint32_t) fields; /* that `rows` has */
    uint32_t *place_of, *key_places;
    uint32_t key_count;
    bool lacks_rows;

    struct batch *rows; /* the stored ones, and then each version that this run has made */
    struct batch *scratch;
    uint32_t stored;
    struct buffer alive;
    struct map by_key;
    size_t open_output; /* one more than its index, or 0 */
};

struct cascade {
    struct member *members;
    size_t count, memory_limit, memory, stored_memory;
    unsigned runs;
    ARRAY(struct bucket *) buckets;
    cascade_changes output;
    ARRAY(struct batch *) made;
    size_t change; /* the one being taken */
    uint64_t transaction;
    int64_t time_us;
    struct buffer spelling;
    struct arena arena, run_arena;
};

/* Some cells of a row. No `places` means the first ones, and no `batch` no row. */
struct tuple {
    const struct batch *batch;
    const uint32_t *places;
    uint32_t row;
};

static const struct column *column_at(struct tuple tuple, uint32_t index)
{
    return &tuple.batch->columns[tuple.places ? tuple.places[index] : index];
}

static void refuse(struct member *member, const char *reason)
{
    if (!member->table->refusal)
        member->table->refusal = reason;
}

/* ---- Setting up ---- */

static uint32_t *places_of(struct cascade *self, struct member *member, const uint32_t *fields, uint32_t count)
{
    uint32_t *places = arena_alloc(&self->arena, count, sizeof *places);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t field = fields ? fields[i] : i;
        if (member->place_of[field] == NO_PLACE) {
            member->place_of[field] = (uint32_t)member->fields.count;
            ARRAY_PUSH(member->fields, field);
        }
        places[i] = member->place_of[field];
    }
    return places;
}

static bool shares_columns(struct references references, const struct reference *one)
{
    for (const struct reference *other = references.items; other < references.items + references.count; other++)
        for (uint32_t i = 0; other != one && i < one->count; i++)
            for (uint32_t k = 0; k < other->count; k++)
                if (one->columns[i] == other->columns[k])
                    return true;
    return false;
}

static void join_parent(struct cascade *self, struct side *side, struct member *parent)
{
    const struct reference *reference = side->reference;
    const struct schema *schema = parent->table->schema;
    for (uint32_t i = 0; side->usable && i < reference->count; i++)
        side->usable = reference->referenced[i] < schema->field_count &&
                       type_equal(schema->fields[reference->referenced[i]].type,
                                  side->member->table->schema->fields[reference->columns[i]].type);
    side->parent = parent;
    if (side->usable)
        side->parent_places = places_of(self, parent, reference->referenced, reference->count);
    ARRAY_PUSH(parent->children, side);
}

static void add_sides(struct cascade *self, struct member *member)
{
    struct references references = member->table->references;
    member->sides = arena_alloc(&self->arena, references.count, sizeof *member->sides);
    for (size_t i = 0; i < references.count; i++) {
        const struct reference *reference = &references.items[i];
        member->sides[i] =
            (struct side){reference, member, .places = places_of(self, member, reference->columns, reference->count),
                          .usable = reference->count, .shares_columns = shares_columns(references, reference)};
        for (size_t k = 0; k < self->count; k++)
            if (self->members[k].table->schema->table == reference->parent)
                join_parent(self, &member->sides[i], &self->members[k]);
    }
}

static struct batch *create_batch(const struct schema *schema, const uint32_t *fields, size_t count)
{
    const struct schema *part = schema_project(schema, fields, (uint32_t)count);
    struct batch *batch = batch_create(part);
    schema_release(part);
    return batch;
}

struct cascade *cascade_create(struct cascade_table *tables, size_t count, size_t memory_limit)
{
    struct cascade *self = memory_alloc(sizeof *self);
    *self = (struct cascade){memory_zeroed(count, sizeof *self->members), count, memory_limit};
    for (size_t i = 0; i < count; i++) {
        struct member *member = &self->members[i];
        const struct schema *schema = tables[i].schema;
        member->table = &tables[i];
        member->place_of = arena_alloc(&self->arena, schema->field_count, sizeof *member->place_of);
        memset(member->place_of, 0xFF, schema->field_count * sizeof *member->place_of);
        member->key_count = schema->key_count ? schema->key_count : schema->field_count;
        member->key_places = places_of(self, member, schema->key_count ? schema->key : NULL, member->key_count);
    }
    for (size_t i = 0; i < count; i++)
        add_sides(self, &self->members[i]);
    for (struct member *member = self->members; member < self->members + count; member++) {
        member->rows = create_batch(member->table->schema, member->fields.items, member->fields.count);
        member->scratch = batch_create(member->rows->schema);
    }
    return self;
}

static void forget_run(struct cascade *self)
{
    for (struct member *member = self->members; member < self->members + self->count; member++) {
        for (size_t i = 0; i < member->fields.count; i++)
            column_truncate(&member->rows->columns[i], member->stored);
        member->rows->rows = member->stored;
        member->alive.size = member->open_output = 0;
        map_free(&member->by_key);
    }
    for (size_t i = 0; i < self->buckets.count; i++)
        self->buckets.items[i]->first = NULL;
    while (self->made.count)
        batch_destroy(self->made.items[--self->made.count]);
    self->output.count = 0;
    self->memory = self->stored_memory;
    arena_free(&self->run_arena);
}

void cascade_destroy(struct cascade *self)
{
    forget_run(self);
    for (struct member *member = self->members; member < self->members + self->count; member++) {
        for (size_t i = 0; i < member->table->references.count; i++)
            map_free(&member->sides[i].buckets);
        batch_destroy(member->rows);
        batch_destroy(member->scratch);
        buffer_free(&member->alive);
        free(member->children.items);
        free(member->fields.items);
    }
    free(self->members);
    free(self->buckets.items);
    free(self->output.items);
    free(self->made.items);
    buffer_free(&self->spelling);
    arena_free(&self->arena);
    free(self);
}

/* ---- Finding rows ---- */

static struct bytes spell_key(struct cascade *self, const struct member *member, struct tuple key)
{
    self->spelling.size = 0;
    for (uint32_t i = 0; i < member->key_count; i++) {
        struct bytes value = column_bytes(column_at(key, i), key.row);
        buffer_le64(&self->spelling, value.size << 2 | column_at(key, i)->cells[key.row]);
        buffer_append(&self->spelling, value.data, value.size);
    }
    return buffer_bytes(&self->spelling);
}

static bool has_null(struct tuple values, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        if (column_at(values, i)->cells[values.row] != CELL_VALUE)
            return true;
    return false;
}

/* Values that the source finds equal are spelled alike. */
static struct bytes spell_values(struct cascade *self, const struct side *side, struct tuple values)
{
    struct buffer *out = &self->spelling;
    out->size = 0;
    for (uint32_t i = 0; i < side->reference->count; i++) {
        struct comparison comparison = side->reference->comparisons[i];
        struct bytes value = column_bytes(column_at(values, i), values.row);
        if (!comparison.spell)
            buffer_append(out, value.data, value.size);
        else if (!comparison.spell(comparison.rules, value, out))
            refuse(side->member, UNMATCHED);
        buffer_le32(out, (uint32_t)out->size); /* where the value ends */
    }
    return buffer_bytes(out);
}

/* NULL unless some cascade looks for these values. */
static struct bucket *find_bucket(struct cascade *self, const struct side *side, struct tuple values)
{
    if (!side->buckets.count || has_null(values, side->reference->count))
        return NULL;
    return map_get(&side->buckets, spell_values(self, side, values));
}

static void push(struct cascade *self, struct bucket *bucket, uint32_t row)
{
    struct entry *entry = arena_alloc(&self->run_arena, 1, sizeof *entry);
    *entry = (struct entry){bucket->first, row};
    bucket->first = entry;
}

/* Makes the next of the member's rows findable. */
static void index_row(struct cascade *self, struct member *member)
{
    uint32_t row = (uint32_t)member->alive.size;
    buffer_u8(&member->alive, true);
    for (size_t i = 0; i < member->table->references.count; i++) {
        struct bucket *bucket =
            find_bucket(self, &member->sides[i], (struct tuple){member->rows, member->sides[i].places, row});
        if (bucket)
            push(self, bucket, row);
    }
    struct bytes key = spell_key(self, member, (struct tuple){member->rows, member->key_places, row});
    struct bucket *same = map_get(&member->by_key, key);
    if (!same)
        map_put(&member->by_key, key, same = arena_alloc(&self->run_arena, 1, sizeof *same));
    push(self, same, row);
}

static void count_memory(struct cascade *self, struct member *member, size_t bytes)
{
    self->memory += bytes + BOOKKEEPING_BYTES;
    if (self->memory > self->memory_limit)
        refuse(member, TOO_MANY);
}

static void append_row(struct cascade *self, struct member *member, struct tuple from)
{
    size_t size = 0;
    batch_add_row(member->rows, OP_READ, 0);
    for (uint32_t i = 0; i < member->fields.count; i++) {
        column_append(&member->rows->columns[i], column_at(from, i), from.row, 1);
        size += column_bytes(column_at(from, i), from.row).size;
    }
    count_memory(self, member, 2 * size);
}

/* ---- Loading ---- */

const uint32_t *cascade_lacks(const struct cascade *self, size_t table, uint32_t *count)
{
    const struct member *member = &self->members[table];
    *count = member->lacks_rows && !member->table->refusal ? (uint32_t)member->fields.count : 0;
    return member->fields.items;
}

void cascade_load(struct cascade *self, size_t table, const struct batch *batch)
{
    struct member *member = &self->members[table];
    for (uint32_t row = 0; row < batch->rows && !member->table->refusal; row++) {
        unsigned wanted_in = UINT32_MAX;
        for (const struct side *side = member->sides; side < member->sides + member->table->references.count; side++) {
            const struct bucket *bucket = find_bucket(self, side, (struct tuple){batch, side->places, row});
            wanted_in = bucket ? MIN(wanted_in, bucket->wanted_in) : wanted_in;
        }
        if (wanted_in == self->runs) /* or else it is loaded already, or of no interest */
            append_row(self, member, (struct tuple){batch, NULL, row});
    }
    member->stored = member->rows->rows;
    self->stored_memory = self->memory;
}

/* ---- Output ---- */

static void pass_on(struct cascade *self, struct member *member, struct cascade_change change)
{
    ARRAY_PUSH(self->output, change);
    member->open_output = 0;
}

/* The batch at the end of the member's output that the cascade itself fills. `side` is NULL for rows. */
static struct batch *open_output(struct cascade *self, struct member *member, const struct side *side)
{
    const struct schema *schema = member->table->schema;
    uint32_t reference = side ? (uint32_t)(side - member->sides) : 0;
    const struct cascade_change *last = member->open_output ? &self->output.items[member->open_output - 1] : NULL;
    if (last && last->reference == reference && last->batch->rows < BATCH_ROWS)
        return last->batch;
    struct batch *batch =
        side ? create_batch(schema, side->reference->columns, side->reference->count) : batch_create(schema);
    ARRAY_PUSH(self->made, batch);
    pass_on(self, member,
            (struct cascade_change){side ? CASCADE_PARENTS : CASCADE_ROWS, (uint32_t)(member - self->members),
                                    reference, batch});
    member->open_output = self->output.count;
    count_memory(self, member, batch_memory(batch));
    return batch;
}

static void start_row(const struct cascade *self, struct batch *out, enum op op)
{
    out->time_us = self->time_us;
    batch_add_row(out, op, self->transaction);
}

static void put_parent(struct cascade *self, struct batch *out, enum op op, struct tuple values)
{
    start_row(self, out, op);
    for (uint32_t i = 0; i < out->schema->field_count; i++)
        column_append(&out->columns[i], column_at(values, i), values.row, 1);
}

static void put_row(struct cascade *self, struct member *member, struct batch *out, enum op op, uint32_t row)
{
    start_row(self, out, op);
    for (uint32_t i = 0; i < out->schema->field_count; i++) {
        if (member->place_of[i] == NO_PLACE)
            column_put_empty(&out->columns[i], op == OP_UPDATE || member->table->old_rows ? CELL_ABSENT : CELL_NULL);
        else
            column_append(&out->columns[i], &member->rows->columns[member->place_of[i]], row, 1);
    }
    count_memory(self, member, 8 * (size_t)out->schema->field_count);
}

/* ---- Cascading ---- */

static bool cell_differs(struct tuple old, struct tuple new, uint32_t index)
{
    const struct column *was = column_at(old, index);
    const struct column *is = column_at(new, index);
    return was->cells[old.row] != is->cells[new.row] ||
           !bytes_equal(column_bytes(was, old.row), column_bytes(is, new.row));
}

static bool differs(struct tuple old, struct tuple new, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        if (cell_differs(old, new, i))
            return true;
    return false;
}

/* Adds a version of a row with its reference set to NULL or, unless `new` has no row, to the parent's changed cells. */
static uint32_t revise(struct cascade *self, const struct side *side, uint32_t row, struct tuple old, struct tuple new)
{
    struct member *member = side->member;
    batch_clear(member->scratch);
    batch_append(member->scratch, member->rows, row, 1);
    for (uint32_t i = 0; i < side->reference->count; i++) {
        struct column *column = &member->scratch->columns[side->places[i]];
        if (new.batch && !cell_differs(old, new, i))
            continue;
        column_truncate(column, 0);
        if (new.batch)
            column_append(column, column_at(new, i), new.row, 1);
        else
            column_put_empty(column, CELL_NULL);
    }
    append_row(self, member, (struct tuple){member->scratch});
    index_row(self, member);
    return member->rows->rows - 1;
}

static void follow_parent(struct cascade *self, struct side *side, struct tuple old, struct tuple new, unsigned depth);

static void change_row(struct cascade *self, const struct side *side, enum reference_action action, uint32_t row,
                       struct tuple old, struct tuple new, unsigned depth)
{
    struct member *member = side->member;
    bool deletes = action == REFERENCE_CASCADE && !new.batch;
    if (!deletes && (side->shares_columns || side->reference->derives))
        refuse(member, UNMATCHED);
    member->alive.data[row] = false;
    uint32_t revised =
        deletes ? 0 : revise(self, side, row, old, action == REFERENCE_CASCADE ? new : (struct tuple){0});
    struct batch *out = open_output(self, member, NULL);
    put_row(self, member, out, deletes ? OP_DELETE : OP_BEFORE, row);
    if (!deletes)
        put_row(self, member, out, OP_UPDATE, revised);

    for (size_t i = 0; i < member->children.count; i++) {
        struct side *child = member->children.items[i];
        follow_parent(self, child, (struct tuple){member->rows, child->parent_places, row},
                      (struct tuple){deletes ? NULL : member->rows, child->parent_places, revised}, depth + 1);
    }
}

static struct bucket *need_bucket(struct cascade *self, struct side *side, struct tuple values)
{
    struct bytes spelled = spell_values(self, side, values);
    struct bucket *bucket = map_get(&side->buckets, spelled);
    if (bucket)
        return bucket;
    bucket = arena_alloc(&self->arena, 1, sizeof *bucket);
    bucket->wanted_in = self->runs;
    map_put(&side->buckets, spelled, bucket);
    ARRAY_PUSH(self->buckets, bucket);
    side->member->lacks_rows = true;
    self->stored_memory += spelled.size + BOOKKEEPING_BYTES;
    count_memory(self, side->member, spelled.size);
    return bucket;
}

static void follow_parent(struct cascade *self, struct side *side, struct tuple old, struct tuple new, unsigned depth)
{
    struct member *member = side->member;
    const struct reference *reference = side->reference;
    enum reference_action action = new.batch ? reference->on_update : reference->on_delete;
    bool moves = new.batch &&action == REFERENCE_CASCADE;
    if (!action || self->change < member->table->first_change ||
        (side->usable && (has_null(old, reference->count) || (new.batch && !differs(old, new, reference->count)))))
        return;
    if (!side->usable || depth > DEEPEST)
        refuse(member, UNMATCHED);
    if (moves && !member->table->exact) {
        refuse(member, UNSETTLED);
        member->table->needs_exact = true;
    }
    if (member->table->refusal)
        return;
    if (member->table->holds) {
        struct batch *out = open_output(self, member, side);
        put_parent(self, out, new.batch ? OP_BEFORE : OP_DELETE, old);
        if (new.batch)
            put_parent(self, out, OP_UPDATE, new);
        count_memory(self, member, 0);
        return;
    }
    /* A cascade that comes round to this table again can put new versions into the bucket. Moved rows can stay in it.
     */
    struct bucket *bucket = need_bucket(self, side, old);
    do {
        const struct entry *entry = bucket->first;
        for (bucket->first = NULL; entry && !member->table->refusal; entry = entry->next)
            if (member->alive.data[entry->row])
                change_row(self, side, action, entry->row, old, new, depth);
    } while (!moves && bucket->first && !member->table->refusal);
}

/* ---- The log's own changes ---- */

/* Gives the row that had the key, or NO_ROW if no cascade looks for it. */
static uint32_t remove_row(struct cascade *self, struct member *member, struct tuple key)
{
    struct bucket *same = member->by_key.count ? map_get(&member->by_key, spell_key(self, member, key)) : NULL;
    while (same && same->first) {
        uint32_t row = same->first->row;
        same->first = same->first->next;
        if (member->alive.data[row]) {
            member->alive.data[row] = false;
            return row;
        }
    }
    return NO_ROW;
}

static uint32_t count_absent(struct tuple values, size_t count)
{
    uint32_t absent = 0;
    for (uint32_t i = 0; i < count; i++)
        absent += column_at(values, i)->cells[values.row] == CELL_ABSENT;
    return absent;
}

/* Whether a cascade may look for a new row. With `keeps`, its absent cells are those of a row that none looked for. */
static bool may_be_wanted(struct cascade *self, const struct member *member, const struct batch *batch, uint32_t row,
                          bool keeps)
{
    for (const struct side *side = member->sides; side < member->sides + member->table->references.count; side++) {
        struct tuple values = {batch, side->reference->columns, row};
        uint32_t absent = side->buckets.count ? count_absent(values, side->reference->count) : 0;
        if (absent ? !keeps || absent < side->reference->count : find_bucket(self, side, values) != NULL)
            return true;
    }
    return false;
}

static void put_new_row(struct cascade *self, struct member *member, const struct batch *batch, uint32_t row,
                        uint32_t previous)
{
    struct tuple new = {batch, member->fields.items, row};
    bool keeps = batch->ops[row] == OP_UPDATE;
    if (keeps && previous != NO_ROW) {
        batch_clear(member->scratch);
        batch_add_row(member->scratch, OP_READ, 0);
        for (uint32_t i = 0; i < member->fields.count; i++) {
            struct tuple from =
                column_at(new, i)->cells[row] == CELL_ABSENT ? (struct tuple){member->rows, NULL, previous} : new;
            column_append(&member->scratch->columns[i], column_at(from, i), from.row, 1);
        }
        new = (struct tuple){member->scratch};
    } else if (!may_be_wanted(self, member, batch, row, keeps)) {
        return;
    }
    if (count_absent(new, member->fields.count))
        refuse(member, UNMATCHED);
    append_row(self, member, new);
    index_row(self, member);
}

static void take_rows(struct cascade *self, struct member *member, const struct batch *batch)
{
    const struct schema *schema = member->table->schema;
    uint32_t previous = NO_ROW;
    for (uint32_t row = 0; row < batch->rows && !member->table->refusal; row++) {
        bool removes = op_removes(batch->ops[row]);
        uint32_t removed =
            removes || schema->key_count
                ? remove_row(self, member, (struct tuple){batch, schema->key_count ? schema->key : NULL, row})
                : NO_ROW;
        if (!row || batch->ops[row - 1] != OP_BEFORE)
            previous = removed;
        if (!removes)
            put_new_row(self, member, batch, row, previous);
    }
}

static void take_change(struct cascade *self, struct cascade_change change)
{
    struct member *member = &self->members[change.table];
    const struct batch *batch = change.batch;
    if (change.kind != CASCADE_PARENTS) {
        pass_on(self, member, change);
        if (change.kind == CASCADE_TRUNCATE && member->alive.size)
            memset(member->alive.data, false, member->alive.size);
        else if (change.kind == CASCADE_ROWS && !member->table->holds)
            take_rows(self, member, batch);
        return;
    }
    for (uint32_t row = 0; row < batch->rows; row++) {
        struct tuple old = {batch, NULL, row};
        struct tuple new = batch->ops[row] == OP_BEFORE &&row + 1 < batch->rows ? (struct tuple){batch, NULL, ++row}
                                                                                : (struct tuple){0};
        self->transaction = batch->transactions[row];
        self->time_us = batch->times[row];
        follow_parent(self, &member->sides[change.reference], old, new, 0);
    }
}

const cascade_changes *cascade_run(struct cascade *self, const cascade_changes *changes)
{
    forget_run(self);
    self->runs++;
    for (struct member *member = self->members; member < self->members + self->count; member++) {
        member->lacks_rows = false;
        while (member->alive.size < member->stored && !member->table->refusal)
            index_row(self, member);
    }
    for (self->change = 0; self->change < changes->count; self->change++)
        if (!self->members[changes->items[self->change].table].table->refusal)
            take_change(self, changes->items[self->change]);

    bool lacking = false;
    for (struct member *member = self->members; member < self->members + self->count; member++) {
        if (member->lacks_rows && self->runs > DEEPEST)
            refuse(member, UNMATCHED);
        lacking |= member->lacks_rows && !member->table->refusal;
    }
    if (!lacking)
        return &self->output;
    forget_run(self);
    return NULL;
}
