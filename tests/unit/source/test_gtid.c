#include "check.h"

#include "source/mysql/position.h"

#define A "3e11fa47-71ca-11e1-9e33-c80aa9429562"
#define B "ffffffff-0000-0000-0000-000000000001"

static void assert_prints(const struct gtid_set *set, const char *expected)
{
    struct buffer text = {0};
    gtid_set_print(set, &text);
    assert_string_equal(buffer_text(&text), expected);
    buffer_free(&text);
}

static void test_sets_read_as_servers_print_them(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", ""},
        {B ":7,\n" A ":5-6:1-2:3", A ":1-3:5-6," B ":7"},
        {A ":1:Ops:2-3:z:9", A ":1," A ":ops:2-3," A ":z:9"},
        {A ":4#17:9#18", A ":4:9"},
        {"7-2-10,0-1-18446744073709551615", "0-1-18446744073709551615,7-2-10"},
        {A ":3-2", NULL},
        {A ":tag", NULL},
        {"0-1", NULL},
        {"binlog.000001:4", NULL},
        {"0-1-2'; drop", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct gtid_set set = {0};
        assert_int_equal(gtid_set_parse(&set, cases[i][0]), cases[i][1] != NULL);
        if (cases[i][1])
            assert_prints(&set, cases[i][1]);
        gtid_set_free(&set);
    }
}

static void test_a_set_holds_just_what_was_added(void **state)
{
    (void)state;
    uint64_t seed = 1;
    struct gtid_set set = {0};
    bool added[200] = {0};
    for (int round = 0; round < 300; round++) {
        struct gtid gtid = {.origin.tag = "t", .number = 1 + test_random(&seed) % (COUNT_OF(added) - 1)};
        gtid_set_add(&set, &gtid);
        added[gtid.number] = true;

        struct buffer encoded = {0};
        struct gtid_set decoded = {0};
        gtid_set_encode(&set, &encoded);
        struct cursor in = cursor_over(buffer_bytes(&encoded));
        assert_true(gtid_set_decode(&decoded, &in));
        size_t ranges = 0;
        for (gtid.number = 1; gtid.number < COUNT_OF(added); gtid.number++) {
            assert_int_equal(gtid_set_has(&decoded, &gtid), added[gtid.number]);
            ranges += added[gtid.number] && !added[gtid.number - 1];
        }
        assert_int_equal(set.runs.items->ranges.count, ranges);
        gtid_set_free(&decoded);
        buffer_free(&encoded);
    }
    gtid_set_free(&set);
}

static void test_offsets_order_one_server_and_gtids_two(void **state)
{
    (void)state;
    assert_true(log_position_covers("l.1000000:4;server=a", "l.999999:5000000000;server=a"));
    assert_false(log_position_covers("l.000002:99;server=a", "l.000002:100;server=a"));
    assert_false(log_position_covers("l.000009:4;server=b", "l.000002:100;server=a"));
    assert_true(
        log_position_covers("l.000001:4;server=b;gtids=" A ":1-9," B ":1", "l.000002:4;server=a;gtids=" A ":1-9"));
    assert_false(log_position_covers("gtids=" A ":1-4:6-9", "l.000002:4;server=a;gtids=" A ":1-5"));
    assert_true(log_position_covers("gtids=0-2-8|rewind=gtids=0-1-3", "gtids=0-1-7"));
    assert_false(log_position_covers("gtids=0-2-8", "gtids=0-1-7,1-1-1"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_sets_read_as_servers_print_them),
        cmocka_unit_test(test_a_set_holds_just_what_was_added),
        cmocka_unit_test(test_offsets_order_one_server_and_gtids_two),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
