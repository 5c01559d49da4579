#include "check.h"

#include <sodium.h>

#include "model/print.h"
#include "source/postgres/decode.h"
#include "wire.h"

#define NUMERIC(precision, scale)                     \
    {                                                 \
        "v", 1700, NUMERIC_MODIFIER(precision, scale) \
    }
#define TYPE(oid)    \
    {                \
        "v", oid, -1 \
    }
#define ARRAY_OF(oid)      \
    {                      \
        "v", oid, -1, true \
    }

/* The bytes come from the server's own send functions. An expectation that starts with ! is part of a refusal. */
static const struct {
    struct wire_column column;
    const char *hex, *expected;
    uint32_t stand_ins;
} cases[] = {
    {TYPE(16), "01", "true"},
    {{"v", 1560, 1}, "0000000180", "true"},
    {{"v", 1560, 1}, "0000000100", "false"},
    {TYPE(21), "8000", "-32768"},
    {TYPE(23), "7fffffff", "2147483647"},
    {TYPE(23), "000001", "!3 bytes"},
    {TYPE(20), "8000000000000000", "-9223372036854775808"},
    {TYPE(26), "ffffffff", "4294967295"},
    {TYPE(700), "3fc00000", "1.5"},
    {TYPE(701), "fff0000000000000", "-Infinity"},

    {NUMERIC(10, 2), "0000000000000002", "0.00"},
    {NUMERIC(10, 2), "0002000040000002000c1388", "-12.50"},
    {NUMERIC(10, 2), "0003000100000002270f270f26ac", "99999999.99"},
    {NUMERIC(10, 2), "0001ffff000000020064", "0.01"},
    {NUMERIC(10, 2), "00010002000000000001", "!100000000 does not fit decimal(10,2)"},
    {NUMERIC(10, 2), "0001ffff00000003000a", "!0.001 does not fit"},
    {NUMERIC(10, 2), "00000000c0000000", "!NaN does not fit"},
    {NUMERIC(18, 0), "00050004000000000063270f270f270f270f", "999999999999999999"},
    {NUMERIC(38, 0), "000a0009400000000063270f270f270f270f270f270f270f270f270f",
     "-99999999999999999999999999999999999999"},
    {NUMERIC(38, 38), "000affff00000026270f270f270f270f270f270f270f270f270f26ac",
     "0.99999999999999999999999999999999999999"},
    {NUMERIC(38, 0), "00010009000000000064", "!does not fit"},
    {NUMERIC(4, -2), "0002000100000000000c0d48", "123400"},
    {NUMERIC(1, 3), "0001ffff00000003000a", "0.001"},
    {NUMERIC(39, 0), "00010009000000000064", "100000000000000000000000000000000000000"},
    {TYPE(1700), "0000000000000000", "0"},
    {TYPE(1700), "0000000000000002", "0.00"},
    {TYPE(1700), "00010005000000000001", "100000000000000000000"},
    {TYPE(1700), "0002fffe0000000c000108fc", "0.000000012300"},
    {TYPE(1700), "0003000140000004000100000001", "-10000.0001"},
    {TYPE(1700), "00000000c0000000", "NaN"},
    {TYPE(1700), "00000000f0000020", "-Infinity"},

    {TYPE(1082), "fff4dbf9", "0001-01-01"},
    {TYPE(1082), "002c95d3", "9999-12-31"},
    {TYPE(1082), "7fffffff", "9999-12-31", 1},
    {TYPE(1082), "80000000", "0001-01-01", 1},
    {TYPE(1082), "fff4dbf8", "!0001-12-31 BC"},
    {TYPE(1082), "002c95d4", "!10000-01-01"},
    {TYPE(1082), "7fda970c", "!5874897-12-31"},
    {TYPE(1114), "ff1fe2ffc59c6000", "0001-01-01T00:00:00"},
    {TYPE(1114), "fffca2fec4c07ee0", "1969-12-31T23:59:59.500000"},
    {TYPE(1114), "0380e70b913b7fff", "9999-12-31T23:59:59.999999"},
    {TYPE(1184), "7fffffffffffffff", "9999-12-31T23:59:59.999999+00:00", 1},
    {TYPE(1114), "ff1af9deec5b2000", "!0044-03-15 BC"},
    {TYPE(1114), "7fffff5bb3b29fff", "!294276-12-31"},
    {TYPE(1083), "000000141dd76000", "24:00:00"},
    {TYPE(1083), "00000000dde91500", "01:02:03.04"},
    {TYPE(1186), "00000000000000000000000000000000", "00:00:00"},
    {TYPE(1186), "00000000000f4240000000010000000d", "1 year 1 mon 1 day 00:00:01"},
    {TYPE(1186), "ffffffffffca982000000002fffffff4", "-1 years +2 days -00:00:03.5"},
    {TYPE(1186), "00000053d1ac1000ffffffff00000000", "-1 days +100:00:00"},
    {TYPE(1186), "0000000000000000ffffffff00000001", "1 mon -1 days"},
    {TYPE(1186), "80000000000000008000000080000000", "-infinity"},

    {TYPE(25), "", ""},
    {TYPE(25), "68c3a9", "h\xc3\xa9"},
    {TYPE(25), "68e9", "!byte 2 is 0xE9"},
    {TYPE(3802), "017b7d", "{}"},
    {TYPE(3802), "027b7d", "!3 bytes"},
    {TYPE(17), "00ff", "\\x00ff"},
    {TYPE(2950), "00112233445566778899aabbccddeeff", "00112233-4455-6677-8899-aabbccddeeff"},

    {ARRAY_OF(23), "00000001000000010000001700000002000000010000000400000001ffffffff", "[1,null]"},
    {ARRAY_OF(23), "000000000000000000000017", "[]"},
    {ARRAY_OF(23), "0000000200000000000000170000000200000001000000010000000100000004000000010000000400000002",
     "!more than one dimension"},
    {ARRAY_OF(23), "00000001000000000000001700000001000000000000000400000001", "!starts at index 0"},
    {ARRAY_OF(23), "0000000100000000000000177fffffff00000001", "!20 bytes"},
    {{"v", 1700, NUMERIC_MODIFIER(5, 1), true},
     "0000000100000000000006a400000002000000010000000a000100000000000000010000000800000000c0000000",
     "!NaN does not fit"},
};

/* Decodes the value as a row of the stream and then as a row of a copy. */
static struct batch *decode_twice(struct wire_column column, struct bytes value)
{
    struct error err;
    struct table_state state;
    struct decoder decoder;
    struct schema *schema = wire_table(1, &column, 1, 0, 0);
    assert_ok(table_state_parse(schema, &state, &err));
    decoder_init(&decoder, schema, &state, true);

    decode_row(&decoder, OP_INSERT, 7, &(struct wire_value){value.data, (uint32_t)value.size}, value.size);
    struct buffer row = {0};
    wire_number(&row, 1, 2);
    wire_number(&row, value.size, 4);
    buffer_append(&row, value.data, value.size);
    struct cursor in = cursor_over(buffer_bytes(&row));
    assert_true(decode_copy_rows(&decoder, &in, 1));

    struct batch *batch = decoder_take(&decoder);
    buffer_free(&row);
    decoder_free(&decoder);
    table_state_free(&state);
    schema_release(schema);
    return batch;
}

static void expect(const struct batch *batch, const char *expected)
{
    const struct column *column = &batch->columns[0];
    assert_int_equal(column->count, 2);
    assert_int_equal(batch->bad.count, *expected == '!' ? 2 : 0);
    for (uint32_t row = 0; row < 2; row++) {
        if (*expected == '!') {
            if (!strstr(batch->bad.items[row].reason, expected + 1))
                fail_msg("'%s' lacks '%s'", batch->bad.items[row].reason, expected + 1);
            assert_int_equal(batch->bad.items[row].row, row);
            assert_int_equal(column->cells[row], CELL_NULL);
            assert_int_equal(column->child ? column->child->count : column->heap.size, 0);
        } else {
            struct buffer text = {0};
            print_cell(&text, column, row);
            assert_int_equal(column->cells[row], CELL_VALUE);
            assert_string_equal(buffer_text(&text), expected);
            buffer_free(&text);
        }
    }
}

static void test_values(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint8_t value[64];
        size_t size;
        assert_int_equal(sodium_hex2bin(value, sizeof value, cases[i].hex, strlen(cases[i].hex), NULL, &size, NULL), 0);
        struct batch *batch = decode_twice(cases[i].column, bytes_of(value, size));
        expect(batch, cases[i].expected);
        assert_int_equal(batch->stand_ins, 2 * cases[i].stand_ins);
        batch_destroy(batch);
    }
}

/* Writes decimal digits as the server would: in groups of four around the point, without zero groups at either end. */
static void encode_numeric(struct buffer *out, const char *digits, int scale, bool negative)
{
    int whole = (int)strlen(digits) - scale;
    uint16_t groups[16] = {0};
    int lead = (4 - whole % 4) % 4;
    int count = (lead + whole + scale + 3) / 4;
    for (int i = lead; i < count * 4; i++)
        groups[i / 4] = (uint16_t)(groups[i / 4] * 10 + (i - lead < whole + scale ? digits[i - lead] - '0' : 0));
    int first = 0;
    while (first < count && !groups[first])
        first++;
    while (count > first && !groups[count - 1])
        count--;
    wire_number(out, (uint64_t)(count - first), 2);
    wire_number(out, count > first ? (uint64_t)((lead + whole) / 4 - 1 - first) : 0, 2);
    wire_number(out, negative ? 0x4000 : 0, 2);
    wire_number(out, (uint64_t)scale, 2);
    for (int i = first; i < count; i++)
        wire_number(out, groups[i], 2);
}

static void test_numerics_of_every_precision_and_scale(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int round = 0; round < 20000; round++) {
        int precision = 1 + (int)(test_random(&seed) % DECIMAL_MAX_DIGITS);
        int scale = (int)(test_random(&seed) % (unsigned)(precision + 1));
        int from = (int)(test_random(&seed) % (unsigned)precision);
        int to = from + (int)(test_random(&seed) % (unsigned)(precision + 1));
        char digits[DECIMAL_MAX_DIGITS + 1] = "";
        for (int i = 0; i < precision; i++)
            digits[i] = (char)('0' + (i >= from && i < to ? test_random(&seed) % 10 : 0));
        int zeros = (int)strspn(digits, "0");
        bool negative = zeros < precision && round % 2;
        int whole = MAX(precision - scale - zeros, 0);
        char *expected = text_format("%s%.*s%s%s", negative ? "-" : "", MAX(whole, 1), whole ? digits + zeros : "0",
                                     scale ? "." : "", digits + precision - scale);
        struct buffer value = {0};
        encode_numeric(&value, digits, scale, negative);
        const struct wire_column columns[] = {NUMERIC(precision, scale), TYPE(1700)};
        for (size_t i = 0; i < COUNT_OF(columns); i++) {
            struct batch *batch = decode_twice(columns[i], buffer_bytes(&value));
            expect(batch, expected);
            batch_destroy(batch);
        }
        buffer_free(&value);
        free(expected);
    }
}

static void test_a_bad_byte_is_found_anywhere_in_a_text(void **state)
{
    (void)state;
    for (size_t size = 1; size < 36; size++) {
        for (size_t bad = 0; bad <= size; bad++) {
            char text[] = "abcdefghijklmnopqrstuvwxyz0123456789";
            text[bad] = (char)0xFF;
            text[size] = 0;
            struct batch *batch = decode_twice((struct wire_column)TYPE(25), bytes_of(text, size));
            expect(batch, bad < size ? "!is not UTF-8" : text);
            batch_destroy(batch);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_values),
        cmocka_unit_test(test_numerics_of_every_precision_and_scale),
        cmocka_unit_test(test_a_bad_byte_is_found_anywhere_in_a_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
