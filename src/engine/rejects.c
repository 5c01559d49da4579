#include "engine/rejects.h"

#include "base/clock.h"
#include "base/log.h"
#include "engine/orphans.h"
#include "engine/outlets.h"
#include "engine/rows.h"
#include "engine/tables.h"
#include "model/cast.h"
#include "model/print.h"

/* Those before `column` are the key, so that a row that is met again, as in a resumed copy, stands once. */
enum {
    TABLE,
    KEY,
    ROW,
    REASON,
    OP,
    COLUMN,
    TIME,
    FIELD_COUNT
};

static const struct schema *rejects_schema(const struct task *task)
{
    static const char *const names[] = {"table", "key", "row", "reason", "op", "column", "time"};
    char *name = text_format("%s__rejects", task->name);
    struct schema *schema = schema_create(TARGET_OWN_SPACE, name, FIELD_COUNT);
    schema->table = 1;
    for (uint32_t i = 0; i < FIELD_COUNT; i++)
        schema->fields[i] =
            (struct field){.id = i + 1, .name = names[i], .type = {i == TIME ? TYPE_TIMESTAMPTZ : TYPE_STRING}};
    for (; schema->key_count < COLUMN; schema->key_count++)
        schema->key[schema->key_count] = schema->key_count;
    free(name);
    return schema;
}

/* ---- Describing ---- */

/* Columns that the target leaves out are left out here too. */
static void print_object(struct buffer *out, const struct shape *shape, const struct batch *batch, uint32_t row,
                         bool key_only)
{
    const struct schema *schema = batch->schema;
    size_t start = out->size;
    buffer_u8(out, '{');
    for (uint32_t i = 0; i < schema->field_count; i++) {
        const struct slot *slot = shape_find_source(shape, schema->fields[i].id);
        if ((key_only && !schema_is_key(schema, i)) || batch->columns[i].cells[row] == CELL_ABSENT || !slot ||
            !slot->id)
            continue;
        buffer_puts(out, out->size > start + 1 ? "," : "");
        print_json_string(out, bytes_of_text(schema->fields[i].name));
        buffer_u8(out, ':');
        print_cell_json(out, &batch->columns[i], row);
    }
    buffer_u8(out, '}');
}

static bool refuse(const struct task *task, const struct mapping_input *input, const struct batch *batch,
                   const struct reject *reject, struct error *err)
{
    struct buffer key = {0};
    print_key(&key, batch, reject->row);
    if (write_keeps_history(input->shape->write))
        error_format(err, ERROR_FAILED,
                     "column %s of the row with %s: %s. To go on without the row, set runtime.on_bad_row to divert",
                     reject->column, buffer_text(&key), reject->reason);
    else
        error_format(err, task->on_bad_row == BAD_ROW_STOP ? ERROR_FAILED : ERROR_TABLE,
                     "column %s of the row with %s: %s. Fix the source, or choose another runtime.on_bad_row or type "
                     "in a rule; then run `calve resync --table %s.%s`",
                     reject->column, buffer_text(&key), reject->reason, batch->schema->space, batch->schema->name);
    buffer_free(&key);
    return false;
}

bool rejects_describe(const struct task *task, const struct mapping *mapping, const struct batch *batch,
                      const struct reject *rejects, size_t count, struct batch **described, struct error *err)
{
    const struct mapping_input *input = mapping_input(mapping);
    if (task->on_bad_row == BAD_ROW_BLOCK || task->on_bad_row == BAD_ROW_STOP)
        return refuse(task, input, batch, rejects, err);
    const struct schema *schema = rejects_schema(task);
    struct batch *out = *described = batch_create(schema);
    struct column *columns = out->columns;
    for (const struct reject *reject = rejects; reject < rejects + count; reject++) {
        batch_add_row(out, OP_INSERT, 0);
        column_put_bytes(&columns[TABLE], bytes_of_text(input->shard));
        for (int i = KEY; i <= ROW; i++) {
            print_object(&columns[i].heap, input->shape, batch, reject->row, i == KEY);
            column_end_value(&columns[i]);
        }
        column_put_bytes(&columns[REASON], bytes_of_text(reject->reason));
        column_put_bytes(&columns[OP], bytes_of_text(op_name(batch->ops[reject->row])));
        column_put_bytes(&columns[COLUMN], bytes_of_text(reject->column));
        column_put_i64(&columns[TIME], batch->times[reject->row] ? batch->times[reject->row] : clock_wall_us());
    }
    schema_release(schema);
    return true;
}

bool rejects_describe_refused(const struct task *task, const struct mapping *mapping, const struct batch *refused,
                              const uint32_t *rows, uint32_t count, struct batch **described, struct error *err)
{
    struct batch *restored = batch_create(mapping_input(mapping)->source);
    struct reject *rejects = memory_zeroed(count, sizeof *rejects);
    mapping_restore(mapping, refused, rows, count, false, restored);
    for (uint32_t i = 0; i < count; i++) {
        const struct bad_cell *bad = &refused->bad.items[rows[i]];
        rejects[i] = (struct reject){i, refused->schema->fields[bad->column].name, bad->reason};
    }
    bool ok = rejects_describe(task, mapping, restored, rejects, count, described, err);
    free(rejects);
    batch_destroy(restored);
    return ok;
}

/* ---- Diverting ---- */

static bool open_rejects(struct run *run, struct outlet **outlet, struct error *err)
{
    const struct schema *schema = rejects_schema(run->task);
    bool ok = outlet_open(run, &run->tenure->rejects, &(struct table_plan){schema, .shard_id = TABLE + 1}, outlet, err);
    schema_release(schema);
    if (!ok)
        err->kind = ERROR_FAILED;
    return ok || error_wrap(err, "opening the table of rejected rows");
}

bool rejects_take(struct run *run, struct table *table, const struct batch *described, struct error *err)
{
    struct outlet *outlet;
    table->record->rejected += described->rows;
    metrics_count_bad_rows(table->metrics, described->rows);
    table->record_changed = true;
    if (run->task->on_bad_row != BAD_ROW_DIVERT)
        return true;
    if (!open_rejects(run, &outlet, err))
        return false;
    run->target->write(outlet->writer, described);
    outlet->changed = true;
    outlet_count(run, outlet);
    return true;
}

bool rejects_shorten(struct run *run, struct outlet *outlet, struct batch *refused, struct error *err)
{
    struct column *rows = &refused->columns[ROW];
    bool ok =
        rows->heap.size || error_set(err, ERROR_FAILED, "a bad row cannot be diverted: %s", refused->bad.items->reason);
    column_truncate(rows, 0);
    column_repeat_bytes(rows, bytes_of_text(""), refused->rows);
    if (ok)
        run->target->write(outlet->writer, refused);
    outlet_count(run, outlet);
    batch_destroy(refused);
    return ok;
}

bool rejects_handle(struct run *run, struct table *table, const struct batch *batch, const struct reject *rejects,
                    size_t count, struct error *err)
{
    struct batch *described = NULL;
    bool ok =
        !count || (rejects_describe(run->task, table_mapping(run, table), batch, rejects, count, &described, err) &&
                   rejects_take(run, table, described, err));
    batch_destroy(described);
    return ok;
}

/* ---- Taking them back ---- */

struct reading {
    const struct shape *shape;
    struct batch *keys; /* NULL if only their number matters */
    struct map seen;
    bool any, unreadable;
};

static void put_key_cell(struct batch *keys, uint32_t index, const json_t *value)
{
    char *text = json_is_string(value) ? text_copy(json_string_value(value)) : json_dumps(value, JSON_ENCODE_ANY);
    struct column spelled;
    column_init(&spelled, (struct type){TYPE_STRING});
    if (text && !json_is_null(value))
        column_repeat_bytes(&spelled, bytes_of_text(text), 1);
    else
        column_repeat_null(&spelled, 1);
    cast_column(keys, index, &spelled);
    column_free(&spelled);
    free(text);
}

/* Returns whether the key that it adds is just the one that was printed. */
static bool add_key(struct reading *reading, struct bytes text)
{
    struct batch *keys = reading->keys;
    const struct schema *schema = keys->schema;
    json_t *json = json_loadb((const char *)text.data, text.size, 0, NULL);
    bool whole = schema->key_count > 0;
    batch_add_row(keys, OP_READ, 0);
    for (uint32_t i = 0; i < schema->field_count; i++) {
        put_key_cell(keys, i, json_object_get(json, schema->fields[i].name));
        whole = whole && (!schema_is_key(schema, i) || !keys->columns[i].null_count);
    }
    struct buffer again = {0};
    print_object(&again, reading->shape, keys, keys->rows - 1, true);
    whole = whole && bytes_equal(text, buffer_bytes(&again));
    buffer_free(&again);
    json_decref(json);
    return whole;
}

static bool take_keys(void *self, const struct batch *batch, struct error *err)
{
    (void)err;
    struct reading *reading = self;
    reading->any = reading->any || batch->rows;
    for (uint32_t row = 0; reading->keys && !reading->unreadable && row < batch->rows; row++)
        if (!map_put(&reading->seen, column_bytes(batch->columns, row), reading))
            reading->unreadable = !add_key(reading, column_bytes(batch->columns, row));
    return true;
}

static bool withdraw(struct run *run, struct table *table, struct reading *reading, struct error *err)
{
    /* For a history, a reject is the only trace of its change. */
    bool withdraws = !table_keeps_history(table) || !table->record->placement.shape;
    const char *shard = table->record->placement.source;
    struct outlet *outlet;
    struct batch *none;
    if (!open_rejects(run, &outlet, err) || !run->target->flush(outlet->writer, &none, err) ||
        !run->target->read(outlet->writer, shard, &(uint32_t){KEY + 1}, 1, (struct sink){take_keys, reading}, err) ||
        (withdraws && reading->any && !run->target->replace(outlet->writer, shard, NULL, 0, KEEP_NOTHING, err)))
        return false;
    outlet->changed |= withdraws && reading->any;
    outlet_count(run, outlet);
    table->record->rejected = 0;
    table->record_changed = true;
    return true;
}

bool rejects_forget(struct run *run, struct table *table, struct error *err)
{
    bool has_history = (table_keeps_history(table) || run->source->replays) && table->record->placement.shape;
    return !table->record->rejected || has_history || withdraw(run, table, &(struct reading){0}, err);
}

bool rejects_retry(struct run *run, struct table *table, struct error *err)
{
    int64_t rejected = table->record->rejected;
    if (!rejected)
        return true;
    if (run->source->replays) {
        log_warning("the rejected messages of %s cannot be read again, so they stay rejected", table->name);
        return true;
    }
    struct reading reading = {table->member->current, batch_create(intake_output(table->intake))};
    bool ok = withdraw(run, table, &reading, err);
    if (ok && reading.any && !reading.unreadable && table_can_fetch(table)) {
        ok = rows_flush(run, table, err) && orphans_fetch(run, table, reading.keys, err);
    } else if (ok && table_keeps_history(table)) {
        log_warning("the rejected rows of %s cannot be found by key, so they stay rejected", table->name);
        table->record->rejected = rejected;
    } else if (ok) {
        table_needs_copy(run, table, "its rejected rows cannot be found by key", 0);
    }
    batch_destroy(reading.keys);
    map_free(&reading.seen);
    return ok;
}
