/* Sends events to a binlog as a server would, and checks what the engine would get. */
#pragma once

#include "check.h"

#include "source/binlog_fixture.h"

static const struct fixture_column columns[] = {{"int", MY_LONG}, {"longtext", MY_BLOB, 1, {4}}};
static const struct fixture_table table = {"t", columns, 2, 1};

/* Feeds a binlog, and writes down what comes out: a row as its op's letter and its key. */
struct log {
    struct binlog *binlog;
    struct buffer event, seen;
    char *position;
    uint64_t offset, gtids;
    struct checksum checksum; /* of the last change of schema */
    struct error err;
};

/* Follows the table t. */
static inline struct log log_over(struct binlog *binlog, const char *from, uint64_t offset)
{
    struct schema *schema = fixture_schema(&table);
    followed_add(binlog_tables(binlog), schema, &(struct follow){from, 1});
    schema_release(schema);
    return (struct log){binlog, .offset = offset};
}

static inline struct log log_from(const char *from, uint64_t offset)
{
    return log_over(fixture_binlog(from, false), from, offset);
}

static inline void log_free(struct log *log)
{
    binlog_destroy(log->binlog);
    buffer_free(&log->event);
    buffer_free(&log->seen);
    free(log->position);
}

static inline bool drain(struct log *log)
{
    for (struct event event; binlog_next(log->binlog, &event, &log->err); event_free(&event)) {
        if (event.kind == EVENT_IDLE)
            return true;
        if (event.kind == EVENT_BOUNDARY)
            text_replace(&log->position, event.text);
        if (event.schema)
            log->checksum = event.checksum;
        static const char *const words[EVENT_BOUNDARY + 1] = {
            [EVENT_STALE] = "stale", [EVENT_TRUNCATE] = "truncate", [EVENT_DROP] = "drop"};
        static const char *const effects[] = {"kept", "shrunk", "rewritten"};
        if (event.schema)
            buffer_printf(&log->seen, "%s:%s ", event.schema->name, effects[event.effect]);
        else if (words[event.kind])
            buffer_printf(&log->seen, "%s ", words[event.kind]);
        for (uint32_t row = 0; event.kind == EVENT_ROWS && row < event.batch->rows; row++)
            buffer_printf(&log->seen, "%c%d ", "RIBUDP"[event.batch->ops[row]], column_i32(event.batch->columns, row));
    }
    return false;
}

static inline bool try_send(struct log *log)
{
    log->offset += log->event.size;
    return binlog_take(log->binlog, fixture_seal(&log->event, (uint32_t)log->offset), &log->err) && drain(log);
}

static inline void send(struct log *log)
{
    if (!try_send(log))
        fail_msg("%s", log->err.message);
}

static inline void query(struct log *log, const char *text)
{
    fixture_query(&log->event, bytes_of_text(text));
    send(log);
}

static inline void begin(struct log *log, const char *text)
{
    fixture_gtid(&log->event, ++log->gtids);
    send(log);
    query(log, text);
}

static inline void make_row(struct log *log, const struct fixture_table *of, uint8_t type, uint32_t id, uint32_t size)
{
    fixture_rows(&log->event, type, of);
    buffer_append(&log->event, "\3\0", 2);
    buffer_le32(&log->event, id);
    buffer_le32(&log->event, size);
    memset(buffer_reserve(&log->event, size), 'x', size);
    log->event.size += size;
}

static inline void change(struct log *log, const struct fixture_table *of, uint8_t type, uint32_t id, uint32_t size)
{
    fixture_map(&log->event, of);
    send(log);
    make_row(log, of, type, id, size);
    send(log);
}

static inline void insert(struct log *log, uint32_t id, uint32_t size)
{
    change(log, &table, LOG_ROWS, id, size);
}

static inline void commit_insert(struct log *log, uint32_t id)
{
    begin(log, "BEGIN");
    insert(log, id, 0);
    query(log, "COMMIT");
}

static inline void assert_seen(struct log *log, const char *expected)
{
    binlog_cut(log->binlog, NULL);
    assert_true(drain(log));
    assert_string_equal(buffer_text(&log->seen), expected);
    log->seen.size = 0;
}

static inline void follow_created(struct log *log, const char *script, uint64_t tag)
{
    struct schema *schema = fixture_created(script);
    followed_add(binlog_tables(log->binlog), schema, &(struct follow){FIXTURE_START, tag});
    schema_release(schema);
}
