#include "check.h"

#include "source/postgres/position.h"

static void test_positions_order_by_number(void **state)
{
    (void)state;
    char *text = position_text((struct position){3, 0x1000000A0});
    assert_string_equal(text, "3:1/A0");
    assert_true(position_covers(text, "3:1/A0"));
    assert_true(position_covers(text, "2:0/FFFFFFFF"));
    assert_false(position_covers(text, "3:1/100"));
    assert_false(position_covers(NULL, text));
    free(text);
}

static void test_history_must_include_the_position(void **state)
{
    (void)state;
    const char *history = "1\t0/3000158\tno recovery target specified\n\n3\t0/5000000\tbefore 2000-01-01\n";
    assert_true(position_in_history((struct position){1, 0x3000158}, history));
    assert_false(position_in_history((struct position){1, 0x3000160}, history));
    assert_true(position_in_history((struct position){3, 0x4000000}, history));
    assert_false(position_in_history((struct position){2, 0x10}, history));
    assert_false(position_in_history((struct position){1, 0x10}, ""));
}

static void test_snapshots_see_across_a_wrap_around(void **state)
{
    (void)state;
    static const struct {
        const char *snapshot;
        uint64_t transaction;
        bool seen;
    } cases[] = {
        {"00000003-0000001B-1 10:20:10,14", 9, true},           {"00000003-0000001B-1 10:20:10,14", 10, false},
        {"00000003-0000001B-1 10:20:10,14", 13, true},          {"00000003-0000001B-1 10:20:10,14", 14, false},
        {"00000003-0000001B-1 10:20:10,14", 20, false},         {"20:20:", 19, true},
        {"4294967290:4294967306:4294967301", 4294967280, true}, {"4294967290:4294967306:4294967301", 4, true},
        {"4294967290:4294967306:4294967301", 5, false},         {"4294967290:4294967290:", 5, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(snapshot_sees(cases[i].snapshot, cases[i].transaction), cases[i].seen);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_positions_order_by_number),
        cmocka_unit_test(test_history_must_include_the_position),
        cmocka_unit_test(test_snapshots_see_across_a_wrap_around),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
