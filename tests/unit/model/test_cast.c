#include "check.h"

#include <math.h>

#include "model/print.h"
#include "one_column.h"

#define BAD NULL

static struct type type_of(const char *name)
{
    struct type type;
    assert_true(type_parse(name, &type));
    return type;
}

/* An `expected` of NULL is a bad cell. */
static void assert_prints(const struct batch *batch, uint32_t row, const char *expected, const char *what)
{
    struct buffer text = {0};
    print_cell(&text, batch->columns, row);
    const char *got = batch->columns->cells[row] == CELL_VALUE ? buffer_text(&text) : NULL;
    if (!text_equal(got, expected))
        fail_msg("%s as %s: wanted %s, got %s", what, type_name(batch->columns->type).text, expected ? expected : "bad",
                 got ? got : "bad");
    buffer_free(&text);
}

static void test_values(void **state)
{
    (void)state;
    static const struct {
        const char *from, *text, *to, *expected;
    } cases[] = {
        {"string", "12.3400000000000000000000000000000000000000000", "decimal(18,2)", "12.34"},
        {"string", "-0000000000000000000000000000000000000000000012", "decimal(4,2)", "-12.00"},
        {"string", "12.345", "decimal(18,2)", BAD},
        {"string", "100", "decimal(4,2)", BAD},
        {"string", "+.5e+1", "int", "5"},
        {"string", "1200E-2", "long", "12"},
        {"string", "0e999999999", "decimal(38,38)", "0.00000000000000000000000000000000000000"},
        {"string", "1e99999999999999999999", "decimal(38,0)", BAD},
        {"string", "99999999999999999999999999999999999999", "decimal(38,0)", "99999999999999999999999999999999999999"},
        {"string", "340282366920938463463374607431768211457", "decimal(38,0)", BAD},
        {"string", "NaN", "decimal(18,2)", BAD},
        {"string", "-9223372036854775808", "long", "-9223372036854775808"},
        {"string", "9223372036854775808", "long", BAD},
        {"string", "2147483648", "int", BAD},
        {"string", "", "int", BAD},
        {"string", ".", "int", BAD},
        {"string", "1e", "int", BAD},
        {"string", "1 ", "int", BAD},
        {"string", "+-1", "int", BAD},
        {"string", "0x10", "double", BAD},
        {"string", "0.10000000000000001", "double", "0.1"},
        {"string", "0.10000000000000002", "double", "0.10000000000000002"},
        {"string", "0.100000000000000001", "double", BAD},
        {"string", "9007199254740993", "double", BAD},
        {"string", "5.684341886080802e-14", "double", "5.6843418860808015e-14"},
        {"string", "9.999999999999999e+22", "double", "1e+23"},
        {"string", "5e-324", "double", "4.94065645841247e-324"},
        {"string", "4e-324", "double", BAD},
        {"string", "1e-400", "double", BAD},
        {"string", "1e309", "double", BAD},
        {"string", "-0", "double", "-0"},
        {"string", "-inf", "float", "-Infinity"},
        {"string", "nan", "float", "NaN"},
        {"string", "3.4028235e+38", "float", "3.4028235e+38"},
        {"string", "16777217", "float", BAD},
        {"string", "t", "boolean", "true"},
        {"string", "FALSE", "boolean", "false"},
        {"string", "2", "boolean", BAD},
        {"string", "2024-02-29", "date", "2024-02-29"},
        {"string", "1900-02-29", "date", BAD},
        {"string", "0000-00-00", "date", BAD},
        {"string", "infinity", "date", BAD},
        {"string", "0044-03-15 BC", "date", BAD},
        {"string", "2024-01-01 00:00:00.000", "date", "2024-01-01"},
        {"string", "2024-01-01 10:20:30.5", "timestamp", "2024-01-01T10:20:30.500000"},
        {"string", "2024-01-01T10:20:30.123456000Z", "timestamp", "2024-01-01T10:20:30.123456"},
        {"string", "2024-01-01T10:20:30.1234567Z", "timestamp", BAD},
        {"string", "2024-01-01 01:00:00+02", "timestamptz", "2023-12-31T23:00:00+00:00"},
        {"string", "2024-01-01 01:00-0330", "timestamptz", "2024-01-01T04:30:00+00:00"},
        {"string", "1880-01-01 00:53:28+00:53:28", "timestamptz", "1880-01-01T00:00:00+00:00"},
        {"string", "0001-01-01 00:00:00+01", "timestamptz", BAD},
        {"string", "2024-01-01 24:00:00", "timestamp", BAD},
        {"string", "\\x00fF", "binary", "\\x00ff"},
        {"string", "0x41", "binary", "\\x41"},
        {"string", "\\x", "binary", "\\x"},
        {"string", "\\x414", "binary", BAD},
        {"string", "\\x41zz", "binary", BAD},
        {"string", "plain", "binary", BAD},
        {"string", "[1]", "list<int>", BAD},
        {"boolean", "true", "decimal(3,2)", "1.00"},
        {"boolean", "true", "decimal(2,2)", BAD},
        {"int", "1", "boolean", "true"},
        {"int", "-1", "boolean", BAD},
        {"int", "256", "boolean", BAD},
        {"int", "-2147483648", "decimal(12,2)", "-2147483648.00"},
        {"int", "-2147483648", "decimal(11,2)", BAD},
        {"int", "1", "date", BAD},
        {"long", "-2147483649", "int", BAD},
        {"long", "1152921504606846976", "double", "1.152921504606847e+18"},
        {"long", "1152921504606847000", "double", BAD},
        {"long", "9223372036854775807", "double", BAD},
        {"decimal(20,0)", "18446744073709551615", "long", BAD},
        {"decimal(38,0)", "10", "decimal(38,38)", BAD},
        {"decimal(9,2)", "-7.00", "int", "-7"},
        {"decimal(9,2)", "-7.50", "decimal(2,1)", "-7.5"},
        {"decimal(9,2)", "-7.55", "decimal(9,1)", BAD},
        {"decimal(9,2)", "0.10", "float", "0.1"},
        {"decimal(38,30)", "0.1", "double", "0.1"},
        {"decimal(38,30)", "0.10000000000000001", "double", BAD},
        {"double", "0.1", "decimal(9,2)", "0.10"},
        {"double", "0.30000000000000004", "decimal(9,2)", BAD},
        {"double", "0.30000000000000004", "decimal(18,17)", "0.30000000000000004"},
        {"double", "1e-30", "decimal(9,2)", BAD},
        {"double", "1e300", "decimal(38,0)", BAD},
        {"double", "Infinity", "long", BAD},
        {"double", "NaN", "int", BAD},
        {"double", "NaN", "float", "NaN"},
        {"double", "0.5", "float", "0.5"},
        {"double", "0.1", "float", BAD},
        {"double", "1e300", "float", BAD},
        {"float", "0.1", "double", "0.10000000149011612"},
        {"date", "1969-12-31", "timestamptz", "1969-12-31T00:00:00+00:00"},
        {"timestamp", "1969-12-31 00:00:00", "date", "1969-12-31"},
        {"timestamptz", "1969-12-31 00:00:00.000001", "date", BAD},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct batch *text = one_text(bytes_of_text(cases[i].text));
        struct batch *from = cast_to(text, type_of(cases[i].from));
        struct batch *to = cast_to(from, type_of(cases[i].to));
        assert_int_equal(from->bad.count, 0);
        assert_prints(to, 0, cases[i].expected, cases[i].text);
        assert_int_equal(to->bad.count, !cases[i].expected);
        batch_destroy(to);
        batch_destroy(from);
        batch_destroy(text);
    }
}

static void test_a_list_is_bad_as_a_whole(void **state)
{
    (void)state;
    static const int64_t elements[][2] = {{1, 2}, {3, INT64_C(1) << 40}, {5, 6}};
    struct batch *from = one_column(type_of("list<long>"));
    for (size_t row = 0; row < COUNT_OF(elements); row++) {
        batch_add_row(from, OP_INSERT, 0);
        column_reserve(from->columns->child, 3);
        column_put_i64(from->columns->child, elements[row][0]);
        column_put_empty(from->columns->child, CELL_NULL);
        column_put_i64(from->columns->child, elements[row][1]);
        column_end_value(from->columns);
    }
    struct batch *to = cast_to(from, type_of("list<int>"));
    assert_prints(to, 0, "[1,null,2]", "the first list");
    assert_prints(to, 1, BAD, "the second list");
    assert_prints(to, 2, "[5,null,6]", "the third list");
    assert_int_equal(to->columns->child->null_count, 2);
    assert_true(to->bad.count == 1 && to->bad.items[0].row == 1);
    assert_string_equal(to->bad.items[0].reason, "[3,null,1099511627776] does not fit list<int> exactly");
    batch_destroy(to);

    to = cast_to(from, type_of("string"));
    assert_prints(to, 2, "[5,null,6]", "the third list");
    batch_destroy(to);
    batch_destroy(from);
}

static void test_fields_are_matched_by_id(void **state)
{
    (void)state;
    struct batch *from = one_column(type_of("string"));
    from->time_us = 99;
    batch_add_row(from, OP_UPDATE, 7);
    column_put_bytes(from->columns, bytes_of_text("x"));

    struct schema *schema = schema_create("s", "t", 2);
    schema->fields[0] = (struct field){.id = 2, .name = "c", .type = type_of("string")};
    schema->fields[1] = (struct field){.id = 1, .name = "renamed", .type = type_of("int")};
    struct batch *to = batch_create(schema);
    cast_batch(to, from);
    cast_batch(to, from);
    assert_true(to->rows == 2 && to->ops[1] == OP_UPDATE && to->transactions[1] == 7 && to->times[1] == 99);
    assert_int_equal(to->columns[0].null_count, 2);
    assert_true(to->bad.count == 2 && to->bad.items[1].row == 1 && to->bad.items[1].column == 1);
    schema_release(schema);
    batch_destroy(to);
    batch_destroy(from);
}

/* Of any size up to `most`, and often round, so that narrowing casts have values that fit. */
static int128 random_integer(uint64_t *seed, uint128 most)
{
    uint128 bits = (uint128)test_random(seed) << 64;
    bits |= test_random(seed);
    uint128 value = (bits >> test_random(seed) % 128) % (most + 1);
    uint128 unit = 1;
    for (uint64_t zeros = test_random(seed) % 2 ? test_random(seed) % 20 : 0; zeros; zeros--)
        unit *= 10;
    value = test_random(seed) % 16 ? value - value % unit : most;
    return test_random(seed) % 2 ? (int128)value : -(int128)value;
}

static void put_random_float(struct column *column, uint64_t *seed)
{
    uint64_t bits = test_random(seed);
    double wide = (double)random_integer(seed, UINT64_MAX) / pow(10, (double)(bits % 8));
    float narrow = (float)wide;
    const void *value = column->width == sizeof wide ? (void *)&wide : (void *)&narrow;
    column_put_fixed(column, test_random(seed) % 2 ? value : &bits, column->width);
}

static void put_random(struct column *column, uint64_t *seed)
{
    uint64_t bits = test_random(seed);
    int64_t day = DATE_MIN_DAYS + (int64_t)(bits % (DATE_MAX_DAYS - DATE_MIN_DAYS + 1));
    uint128 limit = 1;
    for (unsigned digit = 0; digit < column->type.precision; digit++)
        limit *= 10;
    int128 value = 0;
    switch (column->type.kind) {
    case TYPE_FLOAT:
    case TYPE_DOUBLE:
        put_random_float(column, seed);
        return;
    case TYPE_BINARY:
        column_put_bytes(column, bytes_of(&bits, bits % 9));
        return;
    case TYPE_BOOL:
        value = bits % 2;
        break;
    case TYPE_DATE:
        value = day;
        break;
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
        value = day * DAY_US + (test_random(seed) % 2 ? (int64_t)(test_random(seed) % DAY_US) : 0);
        break;
    default:
        value = random_integer(seed, limit > 1 ? limit - 1 : column->width == 4 ? INT32_MAX : INT64_MAX);
    }
    column_put_fixed(column, &value, column->width);
}

/* Returns how many values the other type holds. */
static uint32_t check_round_trip(const struct batch *from, struct type type)
{
    struct batch *there = cast_to(from, type);
    struct batch *back = cast_to(there, from->columns->type);
    assert_int_equal(back->bad.count, 0);
    assert_int_equal(there->columns->null_count, from->columns->null_count + there->bad.count);
    assert_int_equal(there->columns->absent_count, from->columns->absent_count);
    if (type.kind == TYPE_STRING || type_widens(from->columns->type, type))
        assert_int_equal(there->bad.count, 0);

    uint32_t held = 0;
    struct buffer text = {0};
    for (uint32_t row = 0; row < from->rows; row++) {
        if (there->columns->cells[row] != CELL_VALUE)
            continue;
        text.size = 0;
        print_cell(&text, from->columns, row);
        assert_prints(back, row, buffer_text(&text), type_name(type).text);
        held++;
    }
    buffer_free(&text);
    batch_destroy(back);
    batch_destroy(there);
    return held;
}

static void test_what_fits_comes_back(void **state)
{
    (void)state;
    static const char *const names[] = {
        "boolean",        "int",           "long",          "float",         "double",
        "decimal(9,2)",   "decimal(18,0)", "decimal(18,9)", "decimal(20,0)", "decimal(38,10)",
        "decimal(38,37)", "date",          "timestamp",     "timestamptz",   "binary",
    };
    uint64_t seed = 4;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct type type = type_of(names[i]);
        struct batch *from = one_column(type);
        while (from->rows < 500) {
            batch_add_row(from, OP_READ, 0);
            if (test_random(&seed) % 10)
                put_random(from->columns, &seed);
            else
                column_put_empty(from->columns, from->rows % 2 ? CELL_NULL : CELL_ABSENT);
        }
        check_round_trip(from, type_of("string"));
        for (size_t j = 0; j < COUNT_OF(names); j++)
            assert_int_equal(check_round_trip(from, type_of(names[j])) > 0, cast_is_possible(type, type_of(names[j])));
        batch_destroy(from);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_values),
        cmocka_unit_test(test_a_list_is_bad_as_a_whole),
        cmocka_unit_test(test_fields_are_matched_by_id),
        cmocka_unit_test(test_what_fits_comes_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
