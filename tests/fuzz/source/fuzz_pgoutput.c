/* Any run of messages, each after a byte with its size: the batches that come out keep the rules of model/batch.h. */
#include "base/cursor.h"
#include "source/postgres/pgoutput.h"
#include "source/wire.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_batch(const struct batch *batch)
{
    bool keyed = batch->schema->key_count;
    for (uint32_t row = 0; row < batch->rows; row++) {
        if (batch->ops[row] == OP_BEFORE && (row + 1 == batch->rows || batch->ops[row + 1] != OP_UPDATE))
            abort();
        for (uint32_t i = 0; i < batch->schema->field_count; i++) {
            const struct column *column = &batch->columns[i];
            bool may_be_absent = keyed && i > 0 && batch->ops[row] == OP_UPDATE;
            if (column->count != batch->rows || (column->cells[row] == CELL_ABSENT && !may_be_absent) ||
                (keyed && i == 0 && column->cells[row] != CELL_VALUE))
                abort();
        }
    }
}

static bool feed(struct pgoutput *output, struct bytes message)
{
    struct error err;
    struct event event;
    struct followed *table;
    if (!pgoutput_read(output, message, &err))
        return false;
    while (pgoutput_next(output, &event, &table)) {
        if (event.batch)
            check_batch(event.batch);
        batch_destroy(event.batch);
        free(event.text);
        free(event.altering.items);
    }
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct wire_column columns[] = {{"k", 17, -1}, {"v", 25, -1}};
    struct schema *tables[] = {wire_table(0, columns, 2, 1, 2), wire_table(3, columns, 2, 0, 0)};
    struct pgoutput *output = pgoutput_create((struct position){1, 1}, 1);
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        pgoutput_follow(output, tables[i], "1:0/1", i);

    struct buffer message = {0};
    wire_begin(&message, 1, 2);
    feed(output, buffer_bytes(&message));
    for (uint32_t oid = 0; oid < 4; oid++) {
        message.size = 0;
        wire_relation(&message, oid, oid == 1 ? 'd' : 'f', columns, 2, 1);
        feed(output, buffer_bytes(&message));
    }
    struct cursor in = cursor_over(bytes_of(data, size));
    for (bool ok = true; ok && cursor_left(&in);) {
        pgoutput_cut(output, NULL);
        ok = feed(output, cursor_bytes(&in, cursor_u8(&in)));
    }
    static const uint8_t commit[26] = {'C'};
    if (!in.failed && !cursor_left(&in))
        feed(output, bytes_of(commit, sizeof commit));

    buffer_free(&message);
    pgoutput_destroy(output);
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        schema_release(tables[i]);
    return 0;
}
