#include "route/intake.h"

#include "model/cast.h"
#include "route/message_key.h"

#define NO_FIELD UINT32_MAX
#define MESSAGE_KEY "__key__"

struct intake {
    const struct schema *source, *output;
    struct program *program;
    bool keys_messages, marks_deletes;
    uint32_t document; /* the index of that field in the source, or NO_FIELD */
    atomic_uint references;
};

static bool key_messages(struct intake *self, const struct rules *rules, struct error *err)
{
    struct schema *keyed = schema_copy(self->output);
    schema_release(self->output);
    self->output = keyed;
    self->keys_messages = true;
    self->marks_deletes = rules->write == WRITE_SOFT_DELETE;
    for (size_t i = 0; i < rules->key_count; i++) {
        uint32_t index = schema_find_name(keyed, rules->key[i]);
        if (index == keyed->field_count)
            return error_set(err, ERROR_USAGE,
                             "a rule's key names the column %s, which its messages have not had. Check the spelling "
                             "and case, or make the column with a parse_json step",
                             rules->key[i]);
        if (!schema_is_key(keyed, index))
            keyed->key[keyed->key_count++] = index;
        keyed->fields[index].required = true;
    }
    return true;
}

/* Rows that differ only in the digits which were cut would have one key. */
static bool check_key_is_whole(const struct schema *rows, const struct rules *rules, struct error *err)
{
    for (size_t i = 0; i < rules->key_count; i++) {
        uint32_t index = schema_find_name(rows, rules->key[i]);
        if (index < rows->field_count && rows->fields[index].is_cut)
            return error_set(err, ERROR_USAGE,
                             "a rule's key names the column %s, which is cut to microseconds, so two keys could become "
                             "one. Set source.fine_times to text",
                             rules->key[i]);
    }
    return true;
}

bool intake_create(const struct schema *source, const struct rules *rules, const json_t *former_names,
                   struct intake **intake, struct error *err)
{
    struct intake *self = memory_zeroed(1, sizeof *self);
    *self = (struct intake){schema_retain(source), .document = NO_FIELD, .references = 1};
    for (uint32_t i = 0; i < source->field_count; i++)
        self->document = source->fields[i].is_document ? i : self->document;
    bool history = write_keeps_history(rules->write);
    bool has_old_rows = !rules->takes_messages && (intake_wants_old_rows(rules) || !source->key_count);
    struct program_input input = {rules->steps, source, former_names, has_old_rows, history};
    input.key = rules->key;
    input.key_count = rules->key_count;
    input.polled = rules->polled;
    input.polled_count = rules->polled_count;
    bool ok = !rules->steps.count || program_create(&input, &self->program, err);
    if (ok)
        self->output = schema_retain(self->program ? program_output(self->program) : source);
    ok =
        ok && check_key_is_whole(self->output, rules, err) &&
        (!rules->takes_messages || !rules->key_count || rules->write == WRITE_APPEND || key_messages(self, rules, err));
    *intake = ok ? self : NULL;
    if (!ok)
        intake_release(self);
    return ok;
}

struct intake *intake_retain(struct intake *self)
{
    if (self)
        self->references++;
    return self;
}

void intake_release(struct intake *self)
{
    if (!self || --self->references)
        return;
    program_destroy(self->program);
    schema_release(self->source);
    schema_release(self->output);
    free(self);
}

const struct schema *intake_source(const struct intake *self)
{
    return self->source;
}

const struct schema *intake_output(const struct intake *self)
{
    return self->output;
}

const struct program *intake_program(const struct intake *self)
{
    return self->program;
}

bool intake_keeps_key(const struct intake *self)
{
    for (uint32_t i = 0; self->program && i < self->source->key_count; i++)
        if (program_passage(self->program, self->source->key[i]) == PASSAGE_ALTERED)
            return false;
    return !self->keys_messages;
}

/* ---- Messages under a key ---- */

static void view_all(struct batch_view *view, const struct schema *schema, const struct batch *batch)
{
    batch_view_init(view, schema, batch);
    memcpy(view->rows.columns, batch->columns, schema->field_count * sizeof *batch->columns);
    batch_carry_bad(&view->rows, 0, batch, 0, batch->rows);
}

static void take_own_ops(struct batch_view *view)
{
    uint32_t count = view->rows.rows;
    view->own->ops = memcpy(memory_resize(view->own->ops, count, 1), view->rows.ops, count);
    view->rows.ops = view->own->ops;
}

/* A document is also NULL where it is bad. */
static void mark_tombstones(const struct intake *self, struct batch_view *view)
{
    struct batch *rows = &view->rows;
    const struct column *documents = &rows->columns[self->document];
    if (!documents->null_count)
        return;
    take_own_ops(view);
    for (uint32_t row = 0; row < rows->rows; row++)
        rows->ops[row] = documents->cells[row] == CELL_NULL ? OP_DELETE : rows->ops[row];
    for (size_t i = 0; i < rows->bad.count; i++)
        rows->ops[rows->bad.items[i].row] = OP_INSERT;
}

static void take_own_column(struct batch_view *view, uint32_t index, struct column column)
{
    column_free(&view->own->columns[index]);
    view->rows.columns[index] = view->own->columns[index] = column;
}

/*
 * Gives the view's tombstones what their messages' keys say of a column, whose field in those may be `member`. Steps
 * pass tombstones on in their order, so they pair up with those of `messages`.
 */
static void fill_key(const struct intake *self, const struct batch *messages, struct batch_view *view, uint32_t index,
                     struct bytes member)
{
    const struct batch *rows = &view->rows;
    uint32_t key_index = schema_find_name(self->source, MESSAGE_KEY);
    if (key_index == self->source->field_count || !batch_has_old_rows(rows))
        return;
    const struct column *keys = &messages->columns[key_index];
    const struct schema *one = schema_project(rows->schema, &index, 1);
    struct key_part part = {{bytes_of_text(one->fields->name), member},
                            self->output->key_count == 1,
                            one->fields->type.kind == TYPE_BINARY};
    struct column texts, filled;
    column_init(&texts, (struct type){TYPE_STRING});
    column_reserve(&texts, rows->rows);
    for (uint32_t row = 0, next = 0; row < rows->rows; row++) {
        bool is_tombstone = rows->ops[row] == OP_DELETE;
        while (is_tombstone && messages->ops[next] != OP_DELETE)
            next++;
        /* After the steps, a value can be a default. Before them, it is the driver's reading of the key. */
        bool lacks = is_tombstone && (rows != messages || rows->columns[index].cells[row] != CELL_VALUE);
        if (lacks && keys->cells[next] == CELL_VALUE)
            message_key_put(&texts, column_bytes(keys, next), &part);
        else
            column_put_empty(&texts, CELL_NULL);
        next += is_tombstone;
    }
    struct batch *spelled = batch_create(one);
    cast_column(spelled, 0, &texts);
    column_init(&filled, one->fields->type);
    for (uint32_t row = 0; row < rows->rows; row++)
        column_append(&filled, texts.cells[row] == CELL_VALUE ? spelled->columns : &rows->columns[index], row, 1);
    take_own_column(view, index, filled);
    batch_destroy(spelled);
    column_free(&texts);
    schema_release(one);
}

/* For the messages' own fields, which the steps then treat as those of any row. */
static void fill_keys_before_steps(const struct intake *self, struct batch_view *view)
{
    for (uint32_t i = 0; i < self->output->key_count; i++) {
        uint32_t index = schema_find_id(self->source, self->output->fields[self->output->key[i]].id, 0);
        if (index < self->source->field_count && self->source->fields[index].attribute)
            fill_key(self, &view->rows, view, index, bytes_of_text(self->source->fields[index].attribute));
    }
}

/* For what parse_json takes from the value that a tombstone lacks. */
static void fill_keys_after_steps(const struct intake *self, const struct batch *messages, struct batch_view *view)
{
    struct bytes member;
    for (uint32_t i = 0; self->program && i < self->output->key_count; i++)
        if (program_extracts(self->program, self->output->key[i], &member))
            fill_key(self, messages, view, self->output->key[i], member);
}

/* A bad delete would pass in silence, as one of a row that was never stored. */
static void reject_keyless(const struct intake *self, struct batch_view *view)
{
    struct batch *rows = &view->rows;
    for (uint32_t i = 0; i < self->output->key_count; i++) {
        const struct column *column = &rows->columns[self->output->key[i]];
        for (uint32_t row = 0; (column->null_count || column->absent_count) && row < rows->rows; row++) {
            if (column->cells[row] == CELL_VALUE)
                continue;
            if (rows->ops != view->own->ops)
                take_own_ops(view);
            batch_mark_bad(rows, row, self->output->key[i], "%s",
                           rows->ops[row] == OP_DELETE ? "the message is a tombstone, and its key does not give this"
                                                       : "it is NULL, but a rule's key names it");
            rows->ops[row] = OP_INSERT;
        }
    }
}

/* The row that a tombstone marks keeps its values. */
static void keep_last_states(struct batch_view *view)
{
    const struct batch *rows = &view->rows;
    if (!batch_has_old_rows(rows))
        return;
    for (uint32_t i = 0; i < rows->schema->field_count; i++) {
        if (schema_is_key(rows->schema, i))
            continue;
        struct column kept;
        column_init(&kept, rows->columns[i].type);
        uint32_t first = 0;
        for (uint32_t row = 0; row < rows->rows; row++) {
            if (rows->ops[row] != OP_DELETE)
                continue;
            column_append(&kept, &rows->columns[i], first, row - first);
            column_reserve(&kept, 1);
            column_put_empty(&kept, CELL_ABSENT);
            first = row + 1;
        }
        column_append(&kept, &rows->columns[i], first, rows->rows - first);
        take_own_column(view, i, kept);
    }
}

/* ---- Taking ---- */

/* Sources with open schemas have nowhere to fetch from. */
static void reject_lacking(const struct intake *self, struct batch *rows)
{
    for (uint32_t i = 0; i < rows->schema->field_count; i++)
        for (uint32_t row = 0; rows->columns[i].absent_count && row < rows->rows; row++)
            if (rows->columns[i].cells[row] == CELL_ABSENT && !op_removes(rows->ops[row]) &&
                program_lacks(self->program, rows, row))
                batch_mark_bad(rows, row, i, "the change leaves its value out, and a step cannot do without it");
}

void intake_apply(const struct intake *self, const struct batch *batch, struct taken *taken)
{
    *taken = (struct taken){(struct batch *)batch};
    if (self->source->open)
        attributes_fit(self->source, batch, &taken->fitted);
    else if (self->keys_messages)
        view_all(&taken->fitted, self->source, batch);
    taken->rows = taken->fitted.own ? &taken->fitted.rows : taken->rows;
    if (self->keys_messages && self->document != NO_FIELD) {
        mark_tombstones(self, &taken->fitted);
        fill_keys_before_steps(self, &taken->fitted);
    }
    if (self->program) {
        if (self->source->open)
            reject_lacking(self, taken->rows);
        program_run(self->program, taken->rows, true, &taken->stepped);
        taken->rows = &taken->stepped.rows;
    }
    if (self->keys_messages) {
        view_all(&taken->keyed, self->output, taken->rows);
        fill_keys_after_steps(self, &taken->fitted.rows, &taken->keyed);
        reject_keyless(self, &taken->keyed);
        if (self->marks_deletes)
            keep_last_states(&taken->keyed);
        taken->rows = &taken->keyed.rows;
    }
}

void taken_free(struct taken *taken)
{
    batch_view_free(&taken->keyed);
    batch_view_free(&taken->stepped);
    batch_view_free(&taken->fitted);
}
