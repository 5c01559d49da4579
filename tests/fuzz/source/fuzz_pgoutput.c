/*
 * Any run of messages, each after a byte with its size, against a catalog that is ahead: the batches that come out keep
 * the rules of model/batch.h, and each new schema can be stored.
 */
#include "base/cursor.h"
#include "source/postgres/pgoutput.h"
#include "source/wire.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_batch(const struct batch *batch)
{
    const struct schema *schema = batch->schema;
    for (uint32_t row = 0; row < batch->rows; row++) {
        if (batch->ops[row] == OP_BEFORE && (row + 1 == batch->rows || batch->ops[row + 1] != OP_UPDATE))
            abort();
        for (uint32_t i = 0; i < schema->field_count; i++) {
            const struct column *column = &batch->columns[i];
            bool is_key = schema_is_key(schema, i);
            bool may_be_absent = schema->key_count && !is_key && batch->ops[row] != OP_INSERT;
            if (column->count != batch->rows || (column->cells[row] == CELL_ABSENT && !may_be_absent) ||
                (is_key && column->cells[row] == CELL_NULL && !batch->bad.count))
                abort();
        }
    }
}

static void check_schema(const struct schema *schema)
{
    struct error err;
    struct table_state state;
    if (!table_state_parse(schema, &state, &err))
        abort();
    for (uint32_t i = 0; i < schema->field_count; i++)
        if (schema_find_id(schema, schema->fields[i].id, 0) != i)
            abort();
    table_state_free(&state);
}

static bool feed(struct pgoutput *output, const struct schema *catalog, struct bytes message)
{
    struct error err;
    struct step step;
    if (!pgoutput_read(output, message, &err))
        return false;
    for (enum step_kind kind; (kind = pgoutput_step(output, &step, &err)) != STEP_HUNGRY;) {
        if (kind == STEP_FAILED)
            return false;
        if (kind != STEP_EVENT) {
            wire_answer(kind, &step, step.table && step.table->tag ? catalog : NULL, 9);
            continue;
        }
        if (step.event.batch)
            check_batch(step.event.batch);
        if (step.event.schema)
            check_schema(step.event.schema);
        event_free(&step.event);
    }
    return true;
}

/* The table's second column has been dropped, and so have some later ones. */
static const struct schema *make_catalog(const struct schema *table)
{
    struct error err;
    struct definition old;
    struct definition now;
    definition_open(&old, table, &err);
    struct schema *schema = definition_copy(&now, &old);
    schema->fields[1].id = 4;
    now.state.facts.last_column = 6;
    definition_seal(&now);
    definition_free(&old);
    table_state_free(&now.state);
    return schema;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct wire_column columns[] = {{"k", 17, -1}, {"v", 25, -1}};
    struct schema *tables[] = {wire_table(0, columns, 2, 1, 2), wire_table(3, columns, 2, 0, 0)};
    struct pgoutput *output = pgoutput_create((struct position){1, 1}, 1);
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        pgoutput_follow(output, tables[i], &(struct follow){"1:0/1", i, true});
    const struct schema *catalog = make_catalog(tables[1]);

    struct buffer message = {0};
    wire_begin(&message, 1, 2);
    feed(output, catalog, buffer_bytes(&message));
    for (uint32_t oid = 0; oid < 4; oid++) {
        message.size = 0;
        wire_relation(&message, oid, oid == 1 ? 'd' : 'f', columns, 2, 1);
        feed(output, catalog, buffer_bytes(&message));
    }
    struct cursor in = cursor_over(bytes_of(data, size));
    for (bool ok = true; ok && cursor_left(&in);) {
        pgoutput_cut(output, NULL);
        ok = feed(output, catalog, cursor_bytes(&in, cursor_u8(&in)));
    }
    static const uint8_t commit[26] = {'C'};
    if (!in.failed && !cursor_left(&in))
        feed(output, catalog, bytes_of(commit, sizeof commit));

    buffer_free(&message);
    pgoutput_destroy(output);
    schema_release(catalog);
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        schema_release(tables[i]);
    return 0;
}
