#include "check.h"

#include "base/pattern.h"

static void test_matching(void **state)
{
    (void)state;
    static const struct {
        const char *pattern, *space, *name;
        bool matches;
    } cases[] = {
        {"public.orders", "public", "orders", true},
        {"public.orders", "public", "orders_old", false},
        {"public.orders", "public", "Orders", false},
        {"public.orders", "sales", "orders", false},
        {"orders", "sales", "orders", true},
        {"orders", "orders", "lines", false},
        {"*.*", "a.b", ".c/d\n", true},
        {"*", "public", "orders", true},
        {"public.*", "public", "a.b", true},
        {"public.*", "public.old", "orders", false},
        {"audit_*", "sales", "audit_2024", true},
        {"audit_*", "audit_log", "orders", false},
        {"*.log_[0-4]?", "s", "log_3x", true},
        {"*.log_[0-4]?", "s", "log_5x", false},
        {"caf?", "s", "café", true},
        {"public.a.b", "public", "a.b", true},
        {"v1.2.log", "v1.2", "log", true},
        {"\"v1.2\".*", "v1.2", "log", true},
        {"\"a.b\"", "public", "a.b", true},
        {"\"a.b\"", "a", "b", false},
        {"\"a.b\".c", "a.b", "c", true},
        {"\"a.b\".c", "a", "b.c", false},
        {"a.\"b.c\"", "a.b", "c", false},
        {"public.\"Order\"", "public", "Order", true},
        {"*.\"a*\"", "s", "ab", false},
        {"*.\"a*\"", "s", "a*", true},
        {"*.\"say \"\"hi\"\", \"", "s", "say \"hi\", ", true},
        {"s.a[1]", "s", "a[1]", true},
        {"*.a\\b", "s", "a\\b", true},
        {"public.order lines", "public", "order lines", true},
        {"/shop_\\d+\\.orders/", "shop_12", "orders", true},
        {"/shop_\\d+\\.orders/", "myshop_12", "orders", false},
        {"/shop_\\d+\\.orders/", "shop_12", "orders_old", false},
        {"/s\\.a|s\\.ab/", "s", "ab", true},
        {"/s\\.a/", "s", "a\n", false},
        {"/orders_\\d+/", "sales", "orders_7", true},
        {"/sales.*/", "sales", "orders", true},
        {"/(?!audit\\.).*/", "audit", "log", false},
        {"/(?i)s\\.CAF./", "s", "café", true},
        {"/s\\..*/", "s", "\xff", true},
        /* Backtracking gives up in the first branch. */
        {"/s\\.((\\w+_?)+\\d|\\w+_pii)/", "s", "customers_with_their_addresses_and_phones_pii", true},
        {"/s\\.((\\w+_?)+\\d|\\w+_pii)/", "s", "customers_with_their_addresses_and_phones_pii_old", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct pattern_set set = {0};
        struct error err;
        assert_ok(pattern_set_add(&set, cases[i].pattern, 0, &err));
        if (pattern_set_matches(&set, cases[i].space, cases[i].name) != cases[i].matches)
            fail_msg("%s on %s and %s", cases[i].pattern, cases[i].space, cases[i].name);
        pattern_set_free(&set);
    }
}

static void test_refusals(void **state)
{
    (void)state;
    static const struct {
        const char *pattern, *message;
    } cases[] = {
        {"", "a name is missing"},     {"public.", "a name is missing"},       {".orders", "a name is missing"},
        {"a,b", "holds a comma"},      {"public.{a,b}", "holds a comma"},      {"public.\"a", "quote is not closed"},
        {" a.b", "with a space"},      {"/a", "between two slashes"},          {"/a/i", "between two slashes"},
        {"//", "between two slashes"}, {"/(/", "missing closing parenthesis"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct pattern_set set = {0};
        struct error err = {0};
        if (pattern_set_add(&set, cases[i].pattern, 0, &err) || !strstr(err.message, cases[i].message))
            fail_msg("'%s' gave: %s", cases[i].pattern, err.message);
        assert_int_equal(err.kind, ERROR_USAGE);
        pattern_set_free(&set);
    }
}

static void test_a_table_has_a_pattern_of_its_own(void **state)
{
    (void)state;
    static const char *const names[] = {"a",  "ab",  "a*",  "a?",    "[a]",    "a,b",  " a",   "a ", "/a/",
                                        "\"", "a\\", "a.b", "\"a\"", "a\"\"b", "a\nb", "订单", "*"};
    struct arena arena = {0};
    assert_string_equal(pattern_of_table("public", "orders", &arena), "public.orders");
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct pattern_set set = {0};
        struct error err;
        const char *pattern = pattern_of_table(names[i], names[i], &arena);
        assert_true(pattern_set_add(&set, pattern, 0, &err));
        for (size_t k = 0; k < COUNT_OF(names); k++)
            if (pattern_set_matches(&set, names[i], names[k]) != (i == k) ||
                pattern_set_matches(&set, names[k], names[i]) != (i == k))
                fail_msg("%s is wrong about %s", pattern, names[k]);
        pattern_set_free(&set);
    }
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_matching), cmocka_unit_test(test_refusals),
                                       cmocka_unit_test(test_a_table_has_a_pattern_of_its_own)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
