/* The summary of a file, and the statistics in its footer. */
#include <math.h>

#include "format/parquet/thrift.h"
#include "parquet_fixture.h"

struct footer_statistics {
    int64_t null_count, nan_count;
    bool has_bounds, lower_exact, upper_exact;
    struct bytes lower, upper;
};

/* Moves into the struct that is this field, or the first item of it. */
static void descend(struct cursor *in, int id)
{
    struct thrift_reader field = thrift_open(in);
    do
        assert_true(thrift_next(&field));
    while (field.id != id);
    if (field.type == THRIFT_LIST)
        assert_true(thrift_struct_list(&field) > 0);
}

/* Of the first chunk. */
static struct footer_statistics read_statistics(const struct memory_file *file)
{
    const uint8_t *trailer = file->bytes.data + file->bytes.size - 8;
    struct cursor in = cursor_over(bytes_of(trailer - load_le32(trailer), load_le32(trailer)));
    static const int path[] = {4, 1, 3, 12}; /* row_groups, columns, meta_data, statistics */
    for (size_t i = 0; i < COUNT_OF(path); i++)
        descend(&in, path[i]);
    struct footer_statistics found = {.null_count = -1, .nan_count = -1};
    for (struct thrift_reader field = thrift_open(&in); thrift_next(&field);) {
        struct cursor peek = in;
        if (field.id == 3)
            found.null_count = thrift_i64(&field);
        if (field.id == 5 || field.id == 6)
            *(field.id == 5 ? &found.upper : &found.lower) = cursor_bytes(&peek, cursor_varint(&peek));
        if (field.id == 7 || field.id == 8)
            *(field.id == 7 ? &found.upper_exact : &found.lower_exact) = thrift_bool(&field);
        if (field.id == 9)
            found.nan_count = thrift_i64(&field);
        found.has_bounds |= field.id == 5 || field.id == 6;
    }
    assert_false(in.failed);
    return found;
}

static void assert_bytes(struct bytes actual, const void *expected, size_t size)
{
    assert_int_equal(actual.size, size);
    assert_memory_equal(actual.data, expected, size);
}

static double float_at(const struct column *column, uint32_t row)
{
    float narrow = 0;
    double wide = 0;
    memcpy(column->width == 4 ? (void *)&narrow : (void *)&wide, column_bytes(column, row).data, column->width);
    return column->width == 4 ? narrow : wide;
}

static bool holds_floats(const struct column *column)
{
    return column->type.kind == TYPE_FLOAT || column->type.kind == TYPE_DOUBLE;
}

static bool is_less(const struct column *column, uint32_t a, uint32_t b)
{
    if (holds_floats(column))
        return float_at(column, a) < float_at(column, b);
    if (column->width == 4)
        return column_i32(column, a) < column_i32(column, b);
    if (column->width >= 8)
        return column_decimal(column, a) < column_decimal(column, b);
    return bytes_compare(column_bytes(column, a), column_bytes(column, b)) < 0;
}

static void assert_summary(const struct parquet_column_summary *summary, const struct column *column)
{
    int64_t nans = 0;
    bool seen = false;
    uint32_t least = 0;
    uint32_t greatest = 0;
    for (uint32_t row = 0; row < column->count; row++) {
        bool is_nan = holds_floats(column) && isnan(float_at(column, row));
        nans += is_nan;
        if (is_nan || column->cells[row] == CELL_NULL)
            continue;
        least = !seen || is_less(column, row, least) ? row : least;
        greatest = !seen || is_less(column, greatest, row) ? row : greatest;
        seen = true;
    }
    assert_int_equal(summary->value_count, column->count);
    assert_int_equal(summary->null_count, column->null_count);
    assert_int_equal(summary->nan_count, nans);
    assert_int_equal(summary->has_bounds, seen);
    assert_true(!seen || bytes_equal(summary->lower, column_bytes(column, least)));
    assert_true(!seen || bytes_equal(summary->upper, column_bytes(column, greatest)));
}

static void test_summary_of_random_rows(void **state)
{
    (void)state;
    static const char *const types[] = {"boolean", "int",          "long",          "float",
                                        "double",  "decimal(9,0)", "decimal(18,0)", "decimal(25,0)",
                                        "string",  "binary",       "list<long>"};
    static const struct shape shapes[] = {
        {1, 0, 1, 0}, {4, 20, 1, 12}, {700, 5, 3, 12}, {UINT64_MAX, 30, 1, 12}, {5, 100, 1, 12}};
    for (uint64_t round = 0; round < COUNT_OF(shapes) * COUNT_OF(shapes); round++) {
        uint64_t seed = round;
        struct batch *rows = batch_of_types(types, COUNT_OF(types));
        add_random_rows(rows, 3000, shapes[round % COUNT_OF(shapes)], &seed);
        add_random_rows(rows, 2000, shapes[round / COUNT_OF(shapes)], &seed);
        struct memory_file file;
        memory_file_fill(&file, rows, 1000, round % 2 ? USUAL_MEMORY : 200 * KIB);
        for (size_t i = 0; i < COUNT_OF(types); i++)
            assert_summary(&file.summary.columns[i],
                           rows->columns[i].child ? rows->columns[i].child : &rows->columns[i]);
        memory_file_free(&file);
        batch_destroy(rows);
    }
}

static void test_zeros_and_nans(void **state)
{
    (void)state;
    static const struct {
        double values[3];
        int nans;
        double summary[2], footer[2];
    } cases[] = {
        {{0.0, 0.0, 0.0}, 0, {0.0, 0.0}, {-0.0, 0.0}},
        {{-0.0, -0.0, -0.0}, 0, {-0.0, -0.0}, {-0.0, 0.0}},
        {{0.0, -0.0, 0.0}, 0, {-0.0, 0.0}, {-0.0, 0.0}},
        {{-1, -INFINITY, INFINITY}, 0, {-INFINITY, INFINITY}, {-INFINITY, INFINITY}},
        {{NAN, -0.0, 0.0}, 1, {-0.0, 0.0}},
        {{2, -NAN, 1}, 1, {1, 2}},
        {{NAN, NAN, -NAN}, 3},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        uint32_t repeats = i % 2 ? 100 : 1; /* with a dictionary and without */
        struct batch *rows = batch_of_type("double");
        while (rows->rows < 3 * repeats) {
            batch_add_row(rows, OP_READ, 0);
            column_put_fixed(&rows->columns[0], &cases[i / 2].values[rows->columns[0].count % 3], 8);
        }
        struct memory_file file;
        memory_file_fill(&file, rows, BATCH_ROWS, USUAL_MEMORY);
        assert_file_holds(&file, rows);
        const struct parquet_column_summary *summary = &file.summary.columns[0];
        struct footer_statistics footer = read_statistics(&file);
        assert_int_equal(summary->nan_count, cases[i / 2].nans * repeats);
        assert_int_equal(footer.nan_count, summary->nan_count);
        assert_int_equal(summary->has_bounds, cases[i / 2].nans < 3);
        assert_int_equal(footer.has_bounds, cases[i / 2].nans == 0);
        if (summary->has_bounds) {
            assert_bytes(summary->lower, &cases[i / 2].summary[0], 8);
            assert_bytes(summary->upper, &cases[i / 2].summary[1], 8);
        }
        if (footer.has_bounds) {
            assert_bytes(footer.lower, &cases[i / 2].footer[0], 8);
            assert_bytes(footer.upper, &cases[i / 2].footer[1], 8);
        }
        memory_file_free(&file);
        batch_destroy(rows);
    }
}

static void test_decimal_bounds_are_plain_values(void **state)
{
    (void)state;
    static const struct {
        const char *type, *lower, *upper;
        size_t size;
    } cases[] = {
        {"decimal(9,2)", "\x80\xFF\xFF\xFF", "\x80\0\0\0", 4},
        {"decimal(10,2)", "\x80\xFF\xFF\xFF\xFF\xFF\xFF\xFF", "\x80\0\0\0\0\0\0\0", 8},
        {"decimal(21,2)", "\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\x80", "\0\0\0\0\0\0\0\0\x80", 9},
        {"decimal(22,2)", "\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\x80", "\0\0\0\0\0\0\0\0\0\x80", 10},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct batch *rows = batch_of_type(cases[i].type);
        batch_add_read_rows(rows, 3);
        column_put_fixed(&rows->columns[0], &(int128){128}, rows->columns[0].width);
        column_put_empty(&rows->columns[0], CELL_NULL);
        column_put_fixed(&rows->columns[0], &(int128){-128}, rows->columns[0].width);
        struct memory_file file;
        memory_file_fill(&file, rows, BATCH_ROWS, USUAL_MEMORY);
        struct footer_statistics footer = read_statistics(&file);
        assert_int_equal(footer.null_count, 1);
        assert_int_equal(footer.nan_count, -1);
        assert_bytes(footer.lower, cases[i].lower, cases[i].size);
        assert_bytes(footer.upper, cases[i].upper, cases[i].size);
        memory_file_free(&file);
        batch_destroy(rows);
    }
}

/* Each value is `letters` times 'a' and then `filler` many times over. The footer keeps 256 bytes at most. */
static void test_long_bounds(void **state)
{
    (void)state;
    static const struct {
        const char *type;
        size_t letters;
        const char *filler, *lower_end;
        size_t upper_letters;
        const char *upper_end; /* NULL where no bound can be given */
    } cases[] = {
        {"string", 255, "x", "x", 255, "y"},
        {"string", 254, "é", "é", 254, "ê"},
        {"string", 255, "é", "", 254, "b"},
        {"string", 254, "ÿ", "ÿ", 253, "b"},
        {"string", 255, "\x7F", "\x7F", 254, "b"},
        {"string", 252, "\U0010FFFF", "\U0010FFFF", 251, "b"},
        {"string", 0, "\U0010FFFF"},
        {"binary", 255, "\x7F", "\x7F", 255, "\x80"},
        {"binary", 255, "\xFF", "\xFF", 254, "b"},
        {"binary", 0, "\xFF"},
    };
    char letters[256];
    memset(letters, 'a', sizeof letters);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct batch *rows = batch_of_type(cases[i].type);
        struct buffer *value = &rows->columns[0].heap;
        batch_add_row(rows, OP_READ, 0);
        buffer_append(value, letters, cases[i].letters);
        while (value->size <= PARQUET_BOUND_BYTES)
            buffer_puts(value, cases[i].filler);
        column_end_value(&rows->columns[0]);
        struct memory_file file;
        memory_file_fill(&file, rows, 1, USUAL_MEMORY);
        assert_bytes(file.summary.columns[0].lower, value->data, PARQUET_BOUND_BYTES);
        assert_bytes(file.summary.columns[0].upper, value->data, PARQUET_BOUND_BYTES);

        struct footer_statistics footer = read_statistics(&file);
        assert_int_equal(footer.has_bounds, cases[i].upper_end != NULL);
        if (footer.has_bounds) {
            char *lower = text_format("%.*s%s", (int)cases[i].letters, letters, cases[i].lower_end);
            char *upper = text_format("%.*s%s", (int)cases[i].upper_letters, letters, cases[i].upper_end);
            assert_bytes(footer.lower, lower, strlen(lower));
            assert_bytes(footer.upper, upper, strlen(upper));
            assert_false(footer.lower_exact || footer.upper_exact);
            free(lower);
            free(upper);
        }
        memory_file_free(&file);
        batch_destroy(rows);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_summary_of_random_rows),
        cmocka_unit_test(test_zeros_and_nans),
        cmocka_unit_test(test_decimal_bounds_are_plain_values),
        cmocka_unit_test(test_long_bounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
