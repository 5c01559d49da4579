#include "check.h"

#include "base/quantity.h"

#define REFUSED (-1)

static void test_parsing(void **state)
{
    (void)state;
    static const struct {
        const struct quantity *quantity;
        const char *text;
        int64_t value;
    } cases[] = {
        {&quantity_count, "0", 0},
        {&quantity_count, " 010\n", 10},
        {&quantity_count, "9223372036854775807", INT64_MAX},
        {&quantity_count, "9223372036854775808", REFUSED},
        {&quantity_count, "340282366920938463463374607431768211457", REFUSED},
        {&quantity_count, "", REFUSED},
        {&quantity_count, "-1", REFUSED},
        {&quantity_count, "1.000", REFUSED},
        {&quantity_count, "1,000", REFUSED},
        {&quantity_count, "1 000", REFUSED},
        {&quantity_count, "1e3", REFUSED},
        {&quantity_size, "8192", 8192},
        {&quantity_size, "512MiB", 536870912},
        {&quantity_size, "512 mib", 536870912},
        {&quantity_size, "1GB", 1000000000},
        {&quantity_size, "1.5Gi", 1610612736},
        {&quantity_size, "9999999TiB", REFUSED},
        {&quantity_size, "MiB", REFUSED},
        {&quantity_size, "1s", REFUSED},
        {&quantity_duration, "250ms", 250},
        {&quantity_duration, "10 s", 10000},
        {&quantity_duration, ".5S", 500},
        {&quantity_duration, "5 minutes", 300000},
        {&quantity_duration, "24h", 86400000},
        {&quantity_duration, "7d", 604800000},
        {&quantity_duration, "0", 0},
        {&quantity_duration, "10", REFUSED},
        {&quantity_duration, "0.1ms", REFUSED},
        {&quantity_duration, "1m30s", REFUSED},
        {&quantity_duration, "1m 30s", REFUSED},
        {&quantity_duration, "1.2.3s", REFUSED},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t value = REFUSED;
        bool ok = quantity_parse(cases[i].quantity, cases[i].text, &value);
        if (ok != (cases[i].value != REFUSED) || value != cases[i].value)
            fail_msg("'%s' gave %lld", cases[i].text, (long long)value);
    }
}

static void test_printed_values_parse_back(void **state)
{
    (void)state;
    const struct quantity *const quantities[] = {&quantity_count, &quantity_size, &quantity_duration};
    struct arena arena = {0};
    assert_string_equal(quantity_print(&quantity_size, 64 * MIB, &arena), "64MiB");
    uint64_t seed = 1;
    for (int i = 0; i < 3000; i++) {
        int64_t value = (int64_t)(test_random(&seed) % 100000) << (test_random(&seed) % 44), parsed;
        assert_true(quantity_parse(quantities[i % 3], quantity_print(quantities[i % 3], value, &arena), &parsed));
        assert_int_equal(parsed, value);
    }
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_parsing),
                                       cmocka_unit_test(test_printed_values_parse_back)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
