#include "check.h"

#include "target/lake/key_merge.h"

struct merge_case {
    size_t runs, largest;
    uint64_t distinct; /* values of `high`, or 0 for any */
    bool narrow;
};

static int by_key_and_row(const void *a, const void *b)
{
    const struct key_entry *x = a;
    const struct key_entry *y = b;
    return key_less(x, y) ? -1 : key_less(y, x) ? 1 : (x->row > y->row) - (x->row < y->row);
}

/* Every third run's file is gone. */
static void check_merge(char *folder, struct merge_case shape)
{
    struct error err;
    struct key_cache cache = {folder, 1, shape.narrow};
    struct key_merge_input *inputs = memory_zeroed(shape.runs, sizeof *inputs);
    uint32_t *slots = memory_zeroed(shape.runs, sizeof *slots);
    struct key_entry *entries = memory_zeroed(shape.largest, sizeof *entries);
    ARRAY(struct key_entry) wanted = {0};
    uint32_t row = 0;
    for (size_t i = 0; i < shape.runs; i++) {
        size_t count = i ? 1 + key_mix(i) % (shape.largest / (1 + i % 5 * 20)) : shape.largest;
        slots[i] = i % 3 == 2 ? KEY_MERGE_GONE : 0;
        for (size_t k = 0; k < count; k++, row++) {
            uint64_t high =
                shape.distinct ? UINT64_MAX / shape.distinct * (key_mix(row) % (shape.distinct + 1)) : key_mix(row);
            entries[k] = (struct key_entry){high, 0, row, shape.narrow ? 0 : key_mix(high) + row % 2};
            if (slots[i] != KEY_MERGE_GONE)
                ARRAY_PUSH(wanted, entries[k]);
        }
        struct key_run *run;
        assert_ok(key_run_build(&cache, entries, count, "part", &run, &err));
        inputs[i] = (struct key_merge_input){run, &slots[i]};
    }

    struct key_run *merged;
    assert_ok(key_run_finish(key_merge(&cache, inputs, shape.runs), (const char *[]){"all"}, 1, &merged, &err));
    assert_int_equal(merged->count, wanted.count);
    struct key_entry *got = memory_zeroed(wanted.count, sizeof *got);
    for (size_t i = 0; i < wanted.count; i++) {
        got[i] = key_run_entry(merged, i);
        assert_false(i && key_less(&got[i], &got[i - 1]));
    }
    qsort(got, wanted.count, sizeof *got, by_key_and_row);
    qsort(wanted.items, wanted.count, sizeof *got, by_key_and_row);
    assert_memory_equal(got, wanted.items, wanted.count * sizeof *got);

    key_run_remove(merged);
    for (size_t i = 0; i < shape.runs; i++)
        key_run_remove((struct key_run *)inputs[i].run);
    free(got);
    free(wanted.items);
    free(entries);
    free(slots);
    free(inputs);
}

static void test_runs_of_any_size_and_spread(void **state)
{
    static const struct merge_case cases[] = {
        {1, 100, 0, true},  {2, 20000, 0, false}, {9, 20000, 0, true},     {300, 500, 0, false},
        {4, 9000, 1, true}, {4, 3000, 3, false},  {20, 9000, 1000, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        check_merge(*state, cases[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_runs_of_any_size_and_spread, test_folder_create, test_folder_remove),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
