#include "check.h"

#include <sodium.h>

#include "model/print.h"
#include "source/binlog_fixture.h"
#include "source/mysql/log_value.h"

#define JSON                \
    {                       \
        "json", MY_JSON, 1, \
        {                   \
            4               \
        }                   \
    }
#define ARRAY_OF_ONE "0201000700050100" /* [1] */

/* Values that no test can make a server log. An expectation that starts with ! is part of a refusal. */
static const struct {
    const char *why;
    struct fixture_column column;
    const char *hex, *expected;
    const char *edits; /* to that value, or NULL */
} cases[] = {
    {"the last label", {"enum('a','b')", MY_STRING, 2, {MY_ENUM, 1}}, "02", "b"},
    {"a label too many", {"enum('a','b')", MY_STRING, 2, {MY_ENUM, 1}}, "03", "!"},
    {"a member too many", {"set('a','b')", MY_STRING, 2, {MY_SET, 1}}, "07", "!"},
    {"a text that is not UTF-8", {"text", MY_BLOB, 1, {2}}, "68e9", "!byte 2"},
    {"a blob that was not worth compressing", {"blob", MY_BLOB_COMPRESSED, 1, {2}}, "0061", "\\x61"},
    {"a blob that does not inflate", {"blob", MY_BLOB_COMPRESSED, 1, {2}}, "810461626364", "!"},
    {"a blob that claims too much", {"blob", MY_BLOB_COMPRESSED, 1, {2}}, "84ffffffff61", "!"},

    {"an array", JSON, ARRAY_OF_ONE, "[1]"},
    {"a small unsigned number", JSON, "06ffff", "65535"},
    {"the largest one", JSON, "0affffffffffffffff", "18446744073709551615"},
    {"an opaque text", JSON, "0ffd0161", "\"a\""},
    {"an unknown literal", JSON, "0403", "!"},
    {"an unknown type", JSON, "0d00", "!"},
    {"a number that ends early", JSON, "090100", "!"},
    {"a string that ends early", JSON, "0c0561", "!"},
    {"a string that is not UTF-8", JSON, "0c01ff", "!"},
    {"a decimal without digits", JSON, "0ff6020000", "!"},
    {"a member past the end", JSON, "02010007000c6300", "!"},
    {"more members than entries", JSON, "0209000700050100", "!"},
    {"an array that holds itself", JSON, "0201000700020000", "!"},

    {"$[0] is replaced", JSON, ARRAY_OF_ONE, "[2]", "0004245b305d03050200"},
    {"$[5] is inserted", JSON, ARRAY_OF_ONE, "[1, 2]", "0104245b355d03050200"},
    {"$[last] is removed", JSON, ARRAY_OF_ONE, "[]", "0207245b6c6173745d"},
    {"$[1] is not there", JSON, ARRAY_OF_ONE, "!", "0204245b315d"},
    {"$[last-1] is not there", JSON, ARRAY_OF_ONE, "!", "0209245b6c6173742d315d"},
    {"$[1][0] leads nowhere", JSON, ARRAY_OF_ONE, "!", "0207245b315d5b305d"},
    {"$.a in an array", JSON, ARRAY_OF_ONE, "!", "0203242e61"},
    {"a path without its $", JSON, ARRAY_OF_ONE, "!", "02035b305d"},
    {"an unknown edit", JSON, ARRAY_OF_ONE, "!", "0304245b305d03050200"},
    {"an edit of a damaged array", JSON, "02010007000c6300", "!", "0204245b305d"},
};

static struct image_cell cell_of(const char *hex, enum image_state state, uint8_t room[static 64])
{
    size_t size;
    assert_int_equal(sodium_hex2bin(room, 64, hex, strlen(hex), NULL, &size, NULL), 0);
    return (struct image_cell){room, (uint32_t)size, state};
}

static void test_a_value_is_decoded_or_is_a_bad_cell(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct fixture_column *column = &cases[i].column;
        struct schema *schema = fixture_schema(&(struct fixture_table){"t", column, 1});
        struct table_state table;
        struct table_map map = {0};
        struct error err;
        uint8_t description[] = {1, column->type, column->meta_size, column->meta[0], column->meta[1]};
        assert_ok(my_state_parse(schema, &table, &err));
        assert_true(table_map_parse(&map, bytes_of(description, sizeof description), false));
        assert_true(table_map_match(&map, 0, table.columns));

        uint8_t room[2][64];
        struct image_cell old = cell_of(cases[i].hex, IMAGE_VALUE, room[0]);
        struct image_cell cell = cases[i].edits ? cell_of(cases[i].edits, IMAGE_EDITS, room[1]) : old;
        struct batch *batch = batch_create(schema);
        batch_add_row(batch, OP_INSERT, 0);
        log_value_put_row(batch, table.columns, map.columns.items, &cell, &old, 80400);

        struct buffer text = {0};
        const char *expected = cases[i].expected;
        if (batch->bad.count)
            buffer_printf(&text, "!%s", batch->bad.items->reason);
        else
            print_cell(&text, batch->columns, 0);
        bool is_refused = batch->bad.count && batch->columns->cells[0] == CELL_NULL && !batch->columns->heap.size;
        if (*expected == '!' ? !is_refused || !strstr(buffer_text(&text), expected + 1)
                             : !text_equal(buffer_text(&text), expected))
            fail_msg("%s gave: %s", cases[i].why, buffer_text(&text));
        buffer_free(&text);
        batch_destroy(batch);
        free(map.columns.items);
        my_state_free(&table);
        schema_release(schema);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_value_is_decoded_or_is_a_bad_cell),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
