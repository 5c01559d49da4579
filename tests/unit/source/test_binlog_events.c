/* Events that are rare, or that no server writes. */
#include "check.h"

#include <zlib.h>
#include <zstd.h>

#include "source/binlog_feed.h"

#define NO_GTIDS "log.000001:4;server=a"
#define BYTES(literal)                                  \
    {                                                   \
        (const uint8_t *)(literal), sizeof(literal) - 1 \
    }

static void make(struct log *log, uint8_t type, struct bytes body)
{
    fixture_header(&log->event, type);
    buffer_append(&log->event, body.data, body.size);
}

static struct log log_of(bool mariadb, bool uses_gtids)
{
    struct log_position position;
    log_position_parse(NO_GTIDS, &position);
    struct binlog *binlog =
        binlog_create(&(struct binlog_origin){fixture_dialect(mariadb), "a", "d", .uses_gtids = uses_gtids}, &position);
    log_position_free(&position);
    return log_over(binlog, NO_GTIDS, 4);
}

/* Sends the event, and frees the log. */
static void assert_lost(struct log *log, const char *why, const char *message)
{
    if (try_send(log) || log->err.kind != ERROR_LOG_LOST || !strstr(log->err.message, message) ||
        !strstr(log->err.message, "after log.000001:") || log->seen.size)
        fail_msg("%s gave: %s %s", why, buffer_text(&log->seen), log->err.message);
    log_free(log);
}

static void test_a_malformed_event_loses_the_log(void **state)
{
    (void)state;
    enum place {
        BETWEEN,
        WITHIN, /* a transaction, after the table map of t */
    };
    static const struct {
        const char *why;
        enum place place;
        uint8_t type;
        struct bytes body;
        const char *message;
    } cases[] = {
        {"a rotation to no file", BETWEEN, LOG_ROTATE, BYTES("\4\0\0\0\0\0\0\0"), "type 4 is malformed"},
        {"a file name that is not UTF-8", BETWEEN, LOG_ROTATE, BYTES("\4\0\0\0\0\0\0\0\xFF"), "type 4 is malformed"},
        {"a rotation in a transaction", WITHIN, LOG_ROTATE, BYTES("\4\0\0\0\0\0\0\0log.2"), "type 4 is malformed"},
        {"an older format", BETWEEN, LOG_FORMAT, BYTES("\3\0\0\0\0\0\0"), "type 15 is malformed"},
        {"a short GTID", BETWEEN, LOG_GTID, BYTES("\0\1\1"), "type 33 is malformed"},
        {"a short GTID of MariaDB's", BETWEEN, LOG_DOMAIN_GTID, BYTES("\1\0\0\0\0\0\0\0"), "type 162 is malformed"},
        {"a tagged GTID without fields", BETWEEN, LOG_TAGGED_GTID, BYTES("\2\0\0"), "type 42 is malformed"},
        {"earlier GTIDs that end early", BETWEEN, LOG_PREVIOUS_GTIDS, BYTES("\1\0\0\0\0\0\0\0"),
         "type 35 is malformed"},
        {"a list of GTIDs that ends early", BETWEEN, LOG_GTID_LIST, BYTES("\2\0\0\0"), "type 163 is malformed"},
        {"a second beginning", WITHIN, LOG_ANONYMOUS_GTID, BYTES(""), "begins before the last one has ended"},
        {"a commit of nothing", BETWEEN, LOG_XID, BYTES("\0\0\0\0\0\0\0\0"), "type 16 is outside any transaction"},
        {"a short query", WITHIN, LOG_QUERY, BYTES("\0\0\0\0"), "type 2 is malformed"},
        {"a database of another length", WITHIN, LOG_QUERY, BYTES("\0\0\0\0\0\0\0\0\2\0\0\0\0d\0do 1"),
         "type 2 is malformed"},
        {"a query that does not inflate", WITHIN, LOG_COMPRESSED_QUERY,
         BYTES("\0\0\0\0\0\0\0\0\1\0\0\0\0d\0\x81\4junk"), "type 165 is malformed"},
        {"a map without columns", WITHIN, LOG_TABLE_MAP, BYTES("t\0\0\0\0\0\0\0\1d\0\1t\0"), "type 19 is malformed"},
        {"a map that lacks a type", WITHIN, LOG_TABLE_MAP, BYTES("t\0\0\0\0\0\0\0\1d\0\1t\0\2\3"),
         "type 19 is malformed"},
        {"a decimal without digits", WITHIN, LOG_TABLE_MAP, BYTES("t\0\0\0\0\0\0\0\1d\0\1t\0\1\xF6\2\0\0"),
         "type 19 is malformed"},
        {"an enum of nine bytes", WITHIN, LOG_TABLE_MAP, BYTES("t\0\0\0\0\0\0\0\1d\0\1t\0\1\xFE\2\xF7\x09"),
         "type 19 is malformed"},
        {"rows of no table", WITHIN, LOG_ROWS, BYTES("u\0\0\0\0\0\0\0\2\0\2\3\0\1\0\0\0\0\0\0\0"),
         "type 30 is malformed"},
        {"rows with other columns", WITHIN, LOG_ROWS, BYTES("t\0\0\0\0\0\0\0\2\0\1\1\0\1\0\0\0"),
         "type 30 is malformed"},
        {"extra data of no size", WITHIN, LOG_ROWS, BYTES("t\0\0\0\0\0\0\0\0\0\2\3\0\1\0\0\0\0\0\0\0"),
         "type 30 is malformed"},
        {"rows without a bitmap", WITHIN, LOG_ROWS, BYTES("t\0\0\0\0\0\0\0\2\0\2"), "type 30 is malformed"},
        {"a value past the end", WITHIN, LOG_ROWS, BYTES("t\0\0\0\0\0\0\0\2\0\2\3\0\1\0\0\0\x09\0\0\0x"),
         "type 30 is malformed"},
        {"an update without its new row", WITHIN, LOG_ROWS + 1, BYTES("t\0\0\0\0\0\0\0\2\0\2\3\3\0\1\0\0\0\0\0\0\0"),
         "type 31 is malformed"},
        {"rows that do not inflate", WITHIN, LOG_COMPRESSED_ROWS_V1, BYTES("t\0\0\0\0\0\0\0\2\3\x81\4junk"),
         "type 166 is malformed"},
        {"a prepare outside XA", WITHIN, LOG_XA_PREPARE, BYTES("\0\1\0\0\0\1\0\0\0\0\0\0\0a"), "type 38 is malformed"},
        {"an unknown compression", WITHIN, LOG_PAYLOAD, BYTES("\2\1\7\0"), "type 40 is malformed"},
        {"a payload that is not zstd", WITHIN, LOG_PAYLOAD, BYTES("\2\1\0\0not a frame"),
         "compressed transaction is malformed"},
        {"a payload with half a header", WITHIN, LOG_PAYLOAD, BYTES("\0\1\0\0\0\x10"),
         "compressed transaction is malformed"},
        {"a payload with an event of no size", WITHIN, LOG_PAYLOAD, BYTES("\0\1\0\0\0\x10\0\0\0\0\0\0\0\0\0\0\0\0\0\0"),
         "compressed transaction is malformed"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct log log = log_of(false, true);
        if (cases[i].place == WITHIN) {
            begin(&log, "BEGIN");
            fixture_map(&log.event, &table);
            send(&log);
        }
        make(&log, cases[i].type, cases[i].body);
        assert_lost(&log, cases[i].why, cases[i].message);
    }
}

static void test_a_file_that_was_made_anew_is_not_the_one_that_was_read(void **state)
{
    (void)state;
    struct log log = log_of(false, false);
    make(&log, LOG_FORMAT, (struct bytes)BYTES("\4\0\0\0\0\0\0"));
    send(&log);
    log.event.data[0]++; /* its time */
    assert_lost(&log, "a later file", "another file of that name");
}

/* ---- GTIDs ---- */

static void test_a_position_learns_its_gtids_from_the_start_of_a_file(void **state)
{
    (void)state;
    struct log log = log_of(false, true);
    struct gtid_set earlier = {0};
    assert_true(gtid_set_parse(&earlier, FIXTURE_UUID ":1-7:9"));
    fixture_header(&log.event, LOG_PREVIOUS_GTIDS);
    gtid_set_encode(&earlier, &log.event);
    send(&log);
    log.gtids = 9;
    commit_insert(&log, 1);
    assert_seen(&log, "I1 ");
    assert_string_equal(strstr(log.position, "gtids="), "gtids=" FIXTURE_UUID ":1-7:9-10");
    gtid_set_free(&earlier);
    log_free(&log);

    /* MariaDB lists each server that has written to a domain, the latest one last. */
    log = log_of(true, true);
    static const uint32_t listed[][3] = {{0, 2, 90}, {0, 1, 40}, {5, 1, 3}};
    fixture_header(&log.event, LOG_GTID_LIST);
    buffer_le32(&log.event, 1U << 28 | COUNT_OF(listed)); /* under a flag */
    for (size_t i = 0; i < COUNT_OF(listed); i++) {
        buffer_le32(&log.event, listed[i][0]);
        buffer_le32(&log.event, listed[i][1]);
        buffer_le64(&log.event, listed[i][2]);
    }
    send(&log);
    assert_seen(&log, "");
    assert_string_equal(strstr(log.position, "gtids="), "gtids=0-1-40,5-1-3");
    log_free(&log);
}

static void test_a_transaction_without_a_gtid_leaves_only_the_offset(void **state)
{
    (void)state;
    for (int is_announced = 0; is_announced < 2; is_announced++) {
        struct log log = log_from(FIXTURE_START, 4);
        commit_insert(&log, 1);
        if (is_announced) {
            fixture_header(&log.event, LOG_ANONYMOUS_GTID);
            send(&log);
        }
        query(&log, "BEGIN");
        insert(&log, 2, 0);
        query(&log, "COMMIT");
        assert_seen(&log, "I1 I2 ");
        char *expected = text_format("log.000001:%u;server=a", (unsigned)log.offset);
        assert_string_equal(log.position, expected);
        free(expected);
        log_free(&log);
    }
}

/* MariaDB logs one between transactions, and MySQL as one, or within one. */
static void test_an_incident_makes_every_table_stale_and_the_log_goes_on(void **state)
{
    (void)state;
    for (int depth = 0; depth < 3; depth++) {
        struct log log = log_from(FIXTURE_START, 4);
        follow_created(&log, "create table u (a int);", 2);
        fixture_gtid(&log.event, ++log.gtids);
        if (depth > 0)
            send(&log);
        if (depth > 1)
            query(&log, "BEGIN");
        make(&log, LOG_INCIDENT, (struct bytes)BYTES("\1\0\4lost"));
        send(&log);
        if (depth > 1)
            query(&log, "COMMIT");
        assert_seen(&log, "stale stale ");

        struct schema *schema = fixture_schema(&table);
        followed_add(binlog_tables(log.binlog), schema, &(struct follow){log.position, 3});
        schema_release(schema);
        commit_insert(&log, 1);
        assert_seen(&log, "I1 ");
        log_free(&log);
    }
}

/* ---- Compression ---- */

static void add_inner(struct buffer *events, struct buffer *event)
{
    struct bytes bytes = fixture_seal(event, 0);
    buffer_append(events, bytes.data, bytes.size);
}

/* Leaves the payload of a transaction that inserts one row as the log's event, with `commits` ends. */
static void make_payload(struct log *log, bool compresses, uint32_t size, int commits)
{
    struct buffer events = {0};
    fixture_gtid(&log->event, ++log->gtids);
    send(log);
    fixture_query(&log->event, bytes_of_text("BEGIN"));
    add_inner(&events, &log->event);
    fixture_map(&log->event, &table);
    add_inner(&events, &log->event);
    make_row(log, &table, LOG_ROWS, (uint32_t)log->gtids, size);
    add_inner(&events, &log->event);
    fixture_header(&log->event, LOG_XID);
    while (commits--)
        add_inner(&events, &log->event);

    make(log, LOG_PAYLOAD, compresses ? (struct bytes)BYTES("\2\1\0\0") : (struct bytes)BYTES("\2\3\xFC\xFF\0\0"));
    size_t room = ZSTD_compressBound(events.size);
    uint8_t *packed = buffer_reserve(&log->event, room);
    if (compresses)
        log->event.size += ZSTD_compress(packed, room, events.data, events.size, 1);
    else
        buffer_append(&log->event, events.data, events.size);
    buffer_free(&events);
}

static void test_payloads_of_any_size_are_unpacked(void **state)
{
    (void)state;
    struct log log = log_from(FIXTURE_START, 4);
    for (int i = 0; i < 4; i++) {
        make_payload(&log, i % 2, i < 2 ? 5 * MIB : 0, 1);
        send(&log);
    }
    assert_seen(&log, "I1 I2 I3 I4 ");
    log_free(&log);
}

static void test_a_payload_ends_with_its_transaction(void **state)
{
    (void)state;
    struct log log = log_from(FIXTURE_START, 4);
    make_payload(&log, true, 0, 2);
    assert_lost(&log, "an event after the commit", "compressed transaction is malformed");

    log = log_from(FIXTURE_START, 4);
    make_payload(&log, false, 0, 1);
    log.event.size--;
    assert_lost(&log, "a payload that is cut short", "compressed transaction is malformed");
}

static void test_a_compressed_statement_is_carried_out(void **state)
{
    (void)state;
    static const char text[] = "truncate t";
    struct log log = log_from(FIXTURE_START, 4);
    uint8_t packed[64] = {0x81, sizeof text - 1};
    uLongf size = sizeof packed - 2;
    assert_int_equal(compress(packed + 2, &size, (const uint8_t *)text, sizeof text - 1), Z_OK);
    fixture_query(&log.event, bytes_of(packed, size + 2));
    log.event.data[4] = LOG_COMPRESSED_QUERY;
    send(&log);
    assert_seen(&log, "truncate ");
    log_free(&log);
}

/* ---- Rows that cannot be used ---- */

static void test_rows_that_cannot_be_read_make_only_their_tables_stale(void **state)
{
    (void)state;
    const struct fixture_column unknown[] = {columns[0], {"money", 200}};
    const struct fixture_column other_key[] = {{"bigint", MY_LONGLONG}, columns[1]};
    const struct fixture_table parent = {"parent", columns, 2, 1};
    const struct fixture_table logged[] = {{"t", unknown, 2}, {"parent", unknown, 2}, {"parent", other_key, 2}};
    for (size_t i = 0; i < COUNT_OF(logged); i++) {
        struct log log = log_from(FIXTURE_START, 4);
        struct schema *child = fixture_schema(&(struct fixture_table){"child", columns, 2, 1, &parent});
        followed_add(binlog_tables(log.binlog), child, &(struct follow){FIXTURE_START, 2});
        schema_release(child);
        begin(&log, "BEGIN");
        change(&log, &logged[i], LOG_ROWS + 2, 1, 0);
        change(&log, &(struct fixture_table){i ? "t" : "child", columns, 2}, LOG_ROWS, 2, 0);
        query(&log, "COMMIT");
        assert_seen(&log, "stale I2 ");
        log_free(&log);
    }
}

static void test_a_row_without_any_value_makes_its_table_stale(void **state)
{
    (void)state;
    struct log log = log_from(FIXTURE_START, 4);
    begin(&log, "BEGIN");
    fixture_map(&log.event, &table);
    send(&log);
    fixture_rows(&log.event, LOG_ROWS, &table);
    buffer_u8(&log.event, 0);
    send(&log);
    query(&log, "COMMIT");
    assert_seen(&log, "stale ");
    log_free(&log);
}

/* ---- Transactions that are held ---- */

static void test_a_large_transaction_of_mariadb_is_not_held_to_its_end(void **state)
{
    (void)state;
    struct log log = log_of(true, false);
    make(&log, LOG_DOMAIN_GTID, (struct bytes)BYTES("\1\0\0\0\0\0\0\0\0\0\0\0\0"));
    send(&log);
    insert(&log, 1, 0);
    assert_int_equal(log.seen.size, 0);
    insert(&log, 2, 5 * MIB);
    assert_string_equal(buffer_text(&log.seen), "I1 I2 ");
    insert(&log, 3, 0);
    query(&log, "COMMIT");
    assert_seen(&log, "I1 I2 I3 ");
    log_free(&log);
}

static void test_a_rollback_passes_over_later_savepoints(void **state)
{
    (void)state;
    struct log log = log_from(FIXTURE_START, 4);
    begin(&log, "BEGIN");
    insert(&log, 1, 0);
    query(&log, "SAVEPOINT `a`");
    insert(&log, 2, 0);
    query(&log, "SAVEPOINT `b`");
    insert(&log, 3, 0);
    query(&log, "ROLLBACK TO `a`");
    insert(&log, 4, 0);
    query(&log, "COMMIT");
    assert_seen(&log, "I1 I4 ");
    log_free(&log);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_malformed_event_loses_the_log),
        cmocka_unit_test(test_a_file_that_was_made_anew_is_not_the_one_that_was_read),
        cmocka_unit_test(test_a_position_learns_its_gtids_from_the_start_of_a_file),
        cmocka_unit_test(test_a_transaction_without_a_gtid_leaves_only_the_offset),
        cmocka_unit_test(test_an_incident_makes_every_table_stale_and_the_log_goes_on),
        cmocka_unit_test(test_payloads_of_any_size_are_unpacked),
        cmocka_unit_test(test_a_payload_ends_with_its_transaction),
        cmocka_unit_test(test_a_compressed_statement_is_carried_out),
        cmocka_unit_test(test_rows_that_cannot_be_read_make_only_their_tables_stale),
        cmocka_unit_test(test_a_row_without_any_value_makes_its_table_stale),
        cmocka_unit_test(test_a_large_transaction_of_mariadb_is_not_held_to_its_end),
        cmocka_unit_test(test_a_rollback_passes_over_later_savepoints),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
