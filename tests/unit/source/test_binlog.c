#include "check.h"

#include <inttypes.h>
#include <zlib.h>

#include "source/binlog_feed.h"

static void prepare(struct log *log, uint32_t id)
{
    begin(log, "XA START X'61',X'',1");
    insert(log, id, 0);
    fixture_header(&log->event, LOG_XA_PREPARE);
    buffer_append(&log->event, "\0\1\0\0\0\1\0\0\0\0\0\0\0a", 14);
    send(log);
}

static void test_savepoints_undo_rows_that_were_spooled_to_a_file(void **state)
{
    (void)state;
    struct log log = log_from(FIXTURE_START, 4);
    begin(&log, "BEGIN");
    insert(&log, 1, 0);
    query(&log, "SAVEPOINT `a`");
    insert(&log, 2, 5 * MIB);
    query(&log, "SAVEPOINT `b`");
    insert(&log, 3, 5 * MIB);
    insert(&log, 4, 0);
    query(&log, "ROLLBACK TO `B`");
    insert(&log, 5, 5 * MIB);
    insert(&log, 6, 0);
    query(&log, "COMMIT");
    assert_seen(&log, "I1 I2 I5 I6 ");
    log_free(&log);
}

static void test_rows_that_cannot_be_taken_back_make_a_table_stale(void **state)
{
    (void)state;
    static const char *const endings[] = {"ROLLBACK", "ROLLBACK TO `unknown`"};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        struct log log = log_from(FIXTURE_START, 4);
        begin(&log, "BEGIN");
        insert(&log, 1, 0);
        query(&log, endings[i]);
        if (i)
            query(&log, "COMMIT");
        assert_seen(&log, "stale ");
        log_free(&log);
    }
}

static void test_a_position_reaches_back_to_undecided_work(void **state)
{
    (void)state;
    struct log first = log_from(FIXTURE_START, 4);
    prepare(&first, 1);
    commit_insert(&first, 2);
    assert_seen(&first, "I2 ");
    assert_non_null(strstr(first.position, ":1-2|rewind=" FIXTURE_START));

    struct log second = log_from(first.position, 4);
    prepare(&second, 1);
    assert_seen(&second, "");
    assert_null(second.position);
    commit_insert(&second, 2);
    begin(&second, "XA COMMIT X'61',X'',1");
    assert_seen(&second, "I1 ");
    assert_null(strchr(second.position, '|'));

    begin(&second, "XA COMMIT X'62',X'',1");
    assert_seen(&second, "stale ");
    log_free(&first);
    log_free(&second);
}

static void test_offsets_go_on_past_four_gibibytes(void **state)
{
    (void)state;
    struct log log = log_from("log.000001:4294967200;server=a", 4294967200);
    commit_insert(&log, 1);
    commit_insert(&log, 2);
    assert_seen(&log, "I1 I2 ");
    char *expected = text_format("log.000001:%" PRIu64 ";server=a", log.offset);
    assert_true(log.offset > UINT32_MAX);
    assert_string_equal(log.position, expected);
    free(expected);
    log_free(&log);
}

static void test_statements_spare_change_or_end_a_table(void **state)
{
    (void)state;
    static const struct {
        const char *statement, *outcome;
    } cases[] = {
        {"truncate table d.t", "truncate "},
        {"truncate T", ""},
        {"alter table t add index (c1), drop index other, comment 'x' engine = innodb", ""},
        {"alter table t drop index BY_ID", "t:kept "},
        {"alter table t engine = blackhole", "stale "},
        {"alter table u exchange partition p with table t", "t:rewritten "},
        {"alter table t drop partition p", "t:shrunk "},
        {"alter table t add x money", "stale "},
        {"rename table t to u, u to v", "v:kept "},
        {"rename table t to u, u to t", ""},
        {"alter table t rename _t_del", "stale "},
        {"rename table t to archive.t", "drop "},
        {"rename table t to old, new to t", "stale "},
        {"create or replace table t (a int)", "drop "},
        {"drop table u, t", "drop "},
        {"create table if not exists t (a int)", ""},
        {"create table u like t", ""},
        {"drop database d", "drop "},
        {"drop database other", ""},
        {"polish table `t` gently", "stale "},
        {"polish table tt gently", ""},
        {"update u set n = 1", "stale "},
        {"insert into mysql.heartbeat values (1)", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct log log = log_from(FIXTURE_START, 4);
        begin(&log, cases[i].statement);
        assert_seen(&log, cases[i].outcome);
        log_free(&log);
    }
}

static void test_a_name_is_taken_only_once_it_is_free(void **state)
{
    (void)state;
    struct log log = log_from(FIXTURE_START, 4);
    follow_created(&log, "create table u (a int);", 2);
    begin(&log, "rename table u to spare, t to v, spare to t");
    assert_seen(&log, "v:kept t:kept ");
    begin(&log, "rename table t to spare, v to t, spare to v");
    assert_seen(&log, "stale stale ");
    log_free(&log);
}

static const struct fixture_table shadow = {"_t_new", columns, 2, 1};

/* Leaves the shadow with the row 1. */
static struct log log_with_a_shadow(void)
{
    struct log log = log_from(FIXTURE_START, 4);
    begin(&log, "create table _t_new like t");
    begin(&log, "alter table _t_new add index (c1(4))");
    begin(&log, "BEGIN");
    change(&log, &shadow, LOG_ROWS, 1, 0);
    change(&log, &shadow, LOG_ROWS, 2, 9);
    change(&log, &shadow, LOG_ROWS + 2, 2, 9);
    query(&log, "COMMIT");
    assert_seen(&log, "t:kept ");
    return log;
}

static struct checksum swap(struct log *log)
{
    log->seen.size = 0;
    begin(log, "rename table t to _t_old, _t_new to t");
    assert_seen(log, "t:rewritten ");
    log_free(log);
    return log->checksum;
}

static void test_a_swap_has_the_checksum_of_the_rows_that_are_left(void **state)
{
    (void)state;
    struct log log = log_with_a_shadow();
    begin(&log, "analyze table _t_new");
    struct checksum given = swap(&log);
    assert_true(given.seed);

    struct schema *schema = fixture_schema(&table);
    for (int32_t id = 1; id <= 2; id++) {
        struct batch *rows = batch_create(schema);
        struct checksum sum = {given.seed};
        batch_add_row(rows, OP_READ, 0);
        column_put_i32(&rows->columns[0], id);
        column_put_bytes(&rows->columns[1], bytes_of_text(""));
        checksum_take(&sum, rows);
        assert_int_equal(checksum_equal(sum, given), id == 1);
        batch_destroy(rows);
    }
    schema_release(schema);
}

static void test_a_swap_has_no_checksum_once_the_log_has_left_anything_out(void **state)
{
    (void)state;
    static const char *const statements[] = {
        "truncate _t_new",
        "alter table _t_new drop partition p",
        "alter ignore table _t_new add unique (c1(1))",
        "alter table u exchange partition p with table _t_new",
        "polish table _t_new gently",
    };
    for (size_t i = 0; i < COUNT_OF(statements); i++) {
        struct log log = log_with_a_shadow();
        begin(&log, statements[i]);
        assert_false(swap(&log).seed);
    }

    struct log log = log_with_a_shadow();
    begin(&log, "BEGIN");
    change(&log, &shadow, LOG_ROWS, 3, 0);
    query(&log, "ROLLBACK");
    assert_false(swap(&log).seed);

    log = log_with_a_shadow();
    begin(&log, "BEGIN");
    fixture_map(&log.event, &shadow);
    send(&log);
    fixture_rows(&log.event, LOG_ROWS + 2, &shadow);
    buffer_append(&log.event, "\1\0\1\0\0\0", 6); /* only the key */
    send(&log);
    query(&log, "COMMIT");
    assert_false(swap(&log).seed);

    log = log_with_a_shadow();
    begin(&log, "BEGIN");
    fixture_map(&log.event, &(struct fixture_table){"_t_new", (struct fixture_column[]){columns[1], columns[0]}, 2});
    send(&log);
    query(&log, "COMMIT");
    assert_false(swap(&log).seed);
}

static void test_a_description_from_later_on_is_not_altered(void **state)
{
    (void)state;
    struct log log = log_from(FIXTURE_START "|hold=log.000001:200;server=a", 4);
    begin(&log, "alter table t add index (c1)");
    assert_seen(&log, "");
    begin(&log, "alter table t modify c1 longtext first");
    assert_seen(&log, "stale ");
    log_free(&log);
}

/* Expects the table to be as the script has it, or gone, after the next transaction. */
static void expect(struct log *log, const char *script)
{
    struct schema *now = script ? fixture_created(script) : NULL;
    char *by = text_format("log.000001:%" PRIu64 ";server=a", log->offset + 1);
    expectations_add(binlog_expectations(log->binlog), 1, followed_with_tag(binlog_tables(log->binlog), 1)->schema, now,
                     by);
    schema_release(now);
    free(by);
    assert_seen(log, "");
}

static void test_the_catalog_has_the_last_word(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"create table t (c0 int not null, C1 longtext not null, unique other (c0));", "flush logs", "t:kept "},
        {"create table t (c0 int not null, c1 text not null, unique by_id (c0));", "flush logs", "t:rewritten "},
        {"create table t (c0 int not null, unique by_id (c0));", "alter table t drop c1", "t:kept "},
        {NULL, "flush logs", "drop "},
        {NULL, "rename table t to u", "u:kept "},
        {NULL, "alter table t force", "t:kept "},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct log log = log_from(FIXTURE_START, 4);
        expect(&log, cases[i][0]);
        begin(&log, cases[i][1]);
        assert_seen(&log, cases[i][2]);
        log_free(&log);
    }
}

static void test_a_table_that_skips_cascades_does_not_depend_on_its_parent(void **state)
{
    (void)state;
    for (int skips = 0; skips < 2; skips++) {
        struct log log = log_from(FIXTURE_START, 4);
        struct schema *child = fixture_schema(&(struct fixture_table){"child", columns, 2, 1, &table});
        followed_add(binlog_tables(log.binlog), child, &(struct follow){FIXTURE_START, 2, .skips_cascades = skips});
        schema_release(child);
        begin(&log, "alter table t add x money");
        assert_seen(&log, skips ? "stale " : "stale stale ");
        log_free(&log);
    }
}

static void test_a_table_map_must_match_the_description(void **state)
{
    (void)state;
    const struct fixture_column swapped[] = {columns[1], columns[0]};
    struct log log = log_from(FIXTURE_START, 4);
    commit_insert(&log, 1);
    assert_seen(&log, "I1 ");
    begin(&log, "BEGIN");
    fixture_map(&log.event, &(struct fixture_table){"t", swapped, 2});
    send(&log);
    assert_seen(&log, "stale ");
    log_free(&log);
}

static void test_an_unknown_event_is_skipped_only_if_it_says_so(void **state)
{
    (void)state;
    struct log log = log_from(FIXTURE_START, 4);
    fixture_header(&log.event, 99);
    log.event.data[LOG_HEADER_SIZE - 2] = LOG_MAY_BE_IGNORED;
    send(&log);
    fixture_header(&log.event, 99);
    assert_false(try_send(&log));
    assert_int_equal(log.err.kind, ERROR_LOG_LOST);
    assert_non_null(strstr(log.err.message, "type 99"));
    log_free(&log);
}

static void test_a_checksum_catches_every_damaged_byte(void **state)
{
    (void)state;
    for (size_t damaged = 0, size = 0; damaged <= size; damaged++) {
        struct log log = log_from(FIXTURE_START, 4);
        fixture_header(&log.event, LOG_FORMAT);
        buffer_append(&log.event, "\4\0\1\0\0\0\0", 7);
        send(&log);
        fixture_gtid(&log.event, 1);
        buffer_le32(&log.event, 0);
        struct bytes event = fixture_seal(&log.event, 0);
        size = event.size;
        memcpy(log.event.data + size - 4, &(uint32_t){(uint32_t)crc32_z(0, event.data, size - 4)}, 4);
        if (damaged < size)
            log.event.data[damaged] ^= damaged == 4 ? LOG_GTID ^ LOG_FORMAT : 0x10;
        assert_int_equal(binlog_take(log.binlog, event, &log.err), damaged == size);
        log_free(&log);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_savepoints_undo_rows_that_were_spooled_to_a_file),
        cmocka_unit_test(test_rows_that_cannot_be_taken_back_make_a_table_stale),
        cmocka_unit_test(test_a_position_reaches_back_to_undecided_work),
        cmocka_unit_test(test_offsets_go_on_past_four_gibibytes),
        cmocka_unit_test(test_statements_spare_change_or_end_a_table),
        cmocka_unit_test(test_a_name_is_taken_only_once_it_is_free),
        cmocka_unit_test(test_a_swap_has_the_checksum_of_the_rows_that_are_left),
        cmocka_unit_test(test_a_swap_has_no_checksum_once_the_log_has_left_anything_out),
        cmocka_unit_test(test_a_description_from_later_on_is_not_altered),
        cmocka_unit_test(test_the_catalog_has_the_last_word),
        cmocka_unit_test(test_a_table_that_skips_cascades_does_not_depend_on_its_parent),
        cmocka_unit_test(test_a_table_map_must_match_the_description),
        cmocka_unit_test(test_an_unknown_event_is_skipped_only_if_it_says_so),
        cmocka_unit_test(test_a_checksum_catches_every_damaged_byte),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
