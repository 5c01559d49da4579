/*
 * Any run of events, each after a byte with its type and one with its size: the batches that come out keep the rules of
 * model/batch.h. Some types get a sound start, so that the fuzzer's bytes reach statements and row images.
 */
#include "base/utf8.h"
#include "source/binlog_fixture.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum {
    SOUND_QUERY = 200,
    SOUND_ROWS, /* then four for each table */
};

static const struct fixture_column numbers[] = {
    {"int", MY_LONG},
    {"bigint unsigned", MY_LONGLONG},
    {"decimal(18,9)", MY_DECIMAL, 2, {18, 9}},
    {"decimal(38,1)", MY_DECIMAL, 2, {38, 1}},
    {"decimal(65,30)", MY_DECIMAL, 2, {65, 30}},
    {"float", MY_FLOAT, 1, {4}},
    {"bit(9)", MY_BIT, 2, {1, 1}},
    {"year", MY_YEAR},
};
static const struct fixture_column times[] = {
    {"int", MY_LONG},
    {"date", MY_DATE},
    {"datetime(6)", MY_DATETIME2, 1, {6}},
    {"timestamp(1)", MY_TIMESTAMP2, 1, {1}},
    {"time(3)", MY_TIME2, 1, {3}},
    {"datetime(6)", MY_DATETIME},
    {"timestamp(5)", MY_TIMESTAMP},
    {"time", MY_TIME},
};
static const struct fixture_column texts[] = {
    {"json", MY_JSON, 1, {1}},
    {"varchar(9)", MY_VARCHAR, 2, {36}},
    {"binary(3)", MY_STRING, 2, {MY_STRING, 3}},
    {"enum('a','?')", MY_STRING, 2, {MY_ENUM, 1}},
    {"set('a','b')", MY_STRING, 2, {MY_SET, 1}},
    {"text", MY_BLOB_COMPRESSED, 1, {1}},
    {"inet6", MY_STRING, 2, {MY_STRING, 16}},
    {"uuid", MY_STRING, 2, {MY_STRING, 16}},
};
static const struct fixture_table tables[] = {
    {"numbers", numbers, COUNT_OF(numbers), 1},
    {"times", times, COUNT_OF(times), 1, tables},
    {"keyless", texts, COUNT_OF(texts), 0},
    {"xml", texts + 1, COUNT_OF(texts) - 1, 2},
};

static void check_batch(const struct batch *batch)
{
    const struct schema *schema = batch->schema;
    for (uint32_t row = 0; row < batch->rows; row++) {
        if (batch->ops[row] == OP_BEFORE &&
            (row + 1 == batch->rows || (batch->ops[row + 1] != OP_UPDATE && batch->ops[row + 1] != OP_REPLACE)))
            abort();
        for (uint32_t i = 0; i < schema->field_count; i++) {
            const struct column *column = &batch->columns[i];
            bool may_be_absent = schema->key_count && i >= schema->key_count;
            if (column->count != batch->rows || (column->cells[row] == CELL_ABSENT && !may_be_absent))
                abort();
            struct bytes value = column_bytes(column, row);
            if (column->type.kind == TYPE_STRING && utf8_valid_prefix(value) != value.size)
                abort();
        }
    }
}

static bool feed(struct binlog *binlog, struct buffer *event)
{
    struct error err;
    /* An exact copy, so that the sanitizer sees any read past its end. */
    struct bytes sealed = fixture_seal(event, 0);
    uint8_t *copy = memcpy(memory_alloc(sealed.size), sealed.data, sealed.size);
    bool ok = binlog_take(binlog, bytes_of(copy, sealed.size), &err);
    for (struct event next; ok && (ok = binlog_next(binlog, &next, &err)) && next.kind != EVENT_IDLE; event_free(&next))
        if (next.batch)
            check_batch(next.batch);
    free(copy);
    return ok;
}

static void make_event(struct buffer *event, uint8_t type, struct bytes body)
{
    static const uint8_t actions[] = {LOG_ROWS, LOG_ROWS + 1, LOG_ROWS + 2, LOG_PARTIAL_UPDATE};
    size_t choice = (size_t)type - SOUND_ROWS;
    if (type == SOUND_QUERY)
        fixture_query(event, bytes_of("", 0));
    else if (choice < COUNT_OF(actions) * COUNT_OF(tables))
        fixture_rows(event, actions[choice % COUNT_OF(actions)], &tables[choice / COUNT_OF(actions)]);
    else
        fixture_header(event, type);
    buffer_append(event, body.data, body.size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct schema *schemas[COUNT_OF(tables)];
    struct cursor in = cursor_over(bytes_of(data, size));
    struct binlog *binlog = fixture_binlog(FIXTURE_START, cursor_u8(&in) & 1);
    struct buffer event = {0};
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        schemas[i] = schemas[i] ? schemas[i] : fixture_schema(&tables[i]);
        followed_add(binlog_tables(binlog), schemas[i], &(struct follow){FIXTURE_START, i + 1, i % 2});
    }
    fixture_query(&event, bytes_of_text("BEGIN"));
    bool ok = feed(binlog, &event);
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        fixture_map(&event, &tables[i]);
        ok = ok && feed(binlog, &event);
    }
    if (!ok)
        abort();

    while (ok && cursor_left(&in)) {
        uint8_t type = cursor_u8(&in);
        size_t body = cursor_u8(&in);
        make_event(&event, type, cursor_bytes(&in, MIN(body, cursor_left(&in))));
        binlog_cut(binlog, NULL);
        ok = feed(binlog, &event);
    }
    fixture_query(&event, bytes_of_text("COMMIT"));
    if (ok)
        feed(binlog, &event);
    buffer_free(&event);
    binlog_destroy(binlog);
    return 0;
}
