#include "check.h"

#include "source/sql/ranges.h"

#define ROWS 10000
#define WANTED 4

/* A bound is the number of the first row that it takes in. */
struct table {
    int128 keys[ROWS];
    unsigned steps;
};

static bool step(void *self, const char *after, int64_t rows, char **bound, struct error *err)
{
    (void)err;
    ((struct table *)self)->steps++;
    long row = (after ? strtol(after, NULL, 10) + 1 : 0) + rows;
    *bound = row < ROWS ? text_format("%ld", row) : NULL;
    return true;
}

static size_t first_from(const struct table *table, int128 value)
{
    size_t row = 0;
    while (row < ROWS && table->keys[row] < value)
        row++;
    return row;
}

static bool measure(void *self, int128 *low, int128 *high, int64_t *rows, struct error *err)
{
    (void)err;
    const struct table *table = self;
    size_t first = first_from(table, *low);
    size_t end = first_from(table, *high + 1);
    *rows = (int64_t)(end - first);
    if (*rows) {
        *low = table->keys[first];
        *high = table->keys[end - 1];
    }
    *rows = MIN(2 * *rows, ROWS / 2); /* as InnoDB guesses */
    return true;
}

static char *bound_at(void *self, int128 value)
{
    return text_format("%zu", first_from(self, value));
}

static void assert_balanced(struct table *table, bool walks)
{
    struct error err;
    text_list bounds = {0};
    table->steps = 0;
    assert_ok(ranges_split(&(struct key_probe){table, step, measure, bound_at, !walks}, ROWS, WANTED, &bounds, &err));
    assert_in_range(bounds.count, WANTED / 2, 2 * WANTED);
    for (size_t i = 0, last = 0; i <= bounds.count; i++) {
        size_t row = i < bounds.count ? strtoul(bounds.items[i], NULL, 10) : ROWS;
        assert_in_range(row - last, 1, 3 * ROWS / WANTED / 2);
        last = row;
    }
    assert_int_equal(table->steps > 0, walks);
    text_list_clear(&bounds);
}

static void test_ranges_are_balanced_however_keys_are_spread(void **state)
{
    (void)state;
    static struct table table;
    for (int i = 0; i < ROWS; i++)
        table.keys[i] = i - 17;
    assert_balanced(&table, false);

    table.keys[0] = INT64_MIN;
    table.keys[ROWS - 1] = UINT64_MAX;
    assert_balanced(&table, false);

    for (int i = 0; i < ROWS; i++)
        table.keys[i] = (int128)i * i * i * i;
    assert_balanced(&table, false);

    for (int i = 0; i < ROWS; i++)
        table.keys[i] = i < ROWS / 2 ? 0 : i;
    assert_balanced(&table, true);
}

static void test_sessions_share_only_large_tables(void **state)
{
    (void)state;
    assert_int_equal(ranges_wanted(MIB, 128 * MIB, 4), 1);
    assert_int_equal(ranges_wanted(100 * MIB, 128 * MIB, 4), 4);
    assert_int_equal(ranges_wanted(600 * MIB, 128 * MIB, 4), 8);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_ranges_are_balanced_however_keys_are_spread),
        cmocka_unit_test(test_sessions_share_only_large_tables),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
