/* Runs, Thrift, and the choice of encoding and compression. */
#include "format/parquet/rle.h"
#include "format/parquet/thrift.h"
#include "parquet_fixture.h"

static void test_run_layout(void **state)
{
    (void)state;
    struct buffer out = {0};
    rle_encode(&out, (uint16_t[]){0, 1, 2, 3, 4, 5, 6, 7}, 8, 3);
    rle_encode_run(&out, 0x123, 100, 9);
    assert_true(bytes_equal(buffer_bytes(&out), bytes_of_text("\x03\x88\xC6\xFA\xC8\x01\x23\x01")));
    buffer_free(&out);
}

static void test_runs_round_trip(void **state)
{
    (void)state;
    for (uint64_t round = 0; round < 1600; round++) {
        uint64_t seed = round;
        unsigned bits = 1 + round % 16;
        uint16_t values[600];
        size_t count = 1 + test_random(&seed) % COUNT_OF(values);
        uint64_t run_length = 1 + test_random(&seed) % (round % 3 ? 60 : 2);
        for (size_t i = 0; i < count; i++)
            values[i] = i && test_random(&seed) % run_length ? values[i - 1] : test_random(&seed) >> (64 - bits);
        struct buffer out = {0};
        rle_encode(&out, values, count, bits);

        struct rle_decoder decoder = rle_decoder_over(buffer_bytes(&out), bits);
        uint32_t decoded[COUNT_OF(values) + 8];
        size_t skipped = test_random(&seed) % count;
        rle_skip(&decoder, skipped);
        rle_decode(&decoder, decoded + skipped, count - skipped);
        assert_false(decoder.in.failed);
        for (size_t i = skipped; i < count; i++)
            assert_int_equal(decoded[i], values[i]);
        rle_decode(&decoder, decoded, 8); /* more than any padding */
        assert_true(decoder.in.failed);
        buffer_free(&out);
    }
}

static void test_thrift_passes_unknown_fields(void **state)
{
    (void)state;
    static const uint8_t bytes[] = {
        0x11,                                    /* 1: true */
        0x17, 1,    2,    3,    4,   5, 6, 7, 8, /* 2: a double */
        0x19, 0x21, 1,    2,                     /* 3: two booleans */
        0x1B, 1,    0x85, 1,    'k', 2,          /* 4: a map from binary to i32 */
        0x1C, 0x12, 0x13, 9,    0,               /* 5: a struct */
        0x05, 0xC8, 0x01, 0x53,                  /* 100: -42 */
        0,
    };
    for (size_t size = 0; size <= sizeof bytes; size++) {
        struct cursor in = cursor_over(bytes_of(bytes, size));
        int32_t value = 0;
        for (struct thrift_reader field = thrift_open(&in); thrift_next(&field);)
            if (field.id == 100)
                value = thrift_i32(&field);
        assert_int_equal(in.failed, size < sizeof bytes);
        assert_true(in.failed || value == -42);
    }
}

static void test_thrift_refuses_deep_nesting(void **state)
{
    (void)state;
    uint8_t bytes[2001] = {0};
    memset(bytes, 0x1C, 1000);
    struct cursor in = cursor_over(bytes_of(bytes, sizeof bytes));
    struct thrift_reader field = thrift_open(&in);
    assert_true(thrift_next(&field));
    assert_false(thrift_next(&field));
    assert_true(in.failed);
}

static void test_sizes(void **state)
{
    (void)state;
    static const struct {
        const char *why, *type;
        struct shape shape;
        double most_bits_a_row;
    } cases[] = {
        {"one value", "string", {1, 0, 1, 100}, 0.05},
        {"only NULLs", "long", {1, 100, 1}, 0.05},
        {"few values are packed", "long", {4, 0, 1}, 2.1},
        {"a dictionary that fills slowly is kept", "long", {16000, 0, 1}, 14 + 16000 * 64.0 / 200000 + 0.1},
        {"a dictionary that cannot pay leaves no trace", "long", {UINT64_MAX, 0, 1}, 64.05},
        {"random letters are Huffman coded", "string", {UINT64_MAX, 0, 1, 40}, 20 * 5.5 + 16},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint64_t seed = i;
        struct batch *rows = batch_of_type(cases[i].type);
        add_random_rows(rows, 200000, cases[i].shape, &seed);
        struct memory_file file;
        memory_file_fill(&file, rows, BATCH_ROWS, USUAL_MEMORY);
        double bits_a_row = (double)file.summary.size * 8 / rows->rows;
        if (bits_a_row > cases[i].most_bits_a_row)
            fail_msg("%s: %.2f bits a row", cases[i].why, bits_a_row);
        assert_file_holds(&file, rows);
        memory_file_free(&file);
        batch_destroy(rows);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_run_layout),
        cmocka_unit_test(test_runs_round_trip),
        cmocka_unit_test(test_thrift_passes_unknown_fields),
        cmocka_unit_test(test_thrift_refuses_deep_nesting),
        cmocka_unit_test(test_sizes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
