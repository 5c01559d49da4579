/* Keys, their sort, folding and the stored form of batches. */
#include "check.h"

#include "model/batch_codec.h"
#include "model/fold.h"
#include "model/print.h"

static struct schema *schema_of(const char *const *types, uint32_t count, uint32_t key_count)
{
    struct schema *schema = schema_create("s", "t", count);
    for (uint32_t i = 0; i < count; i++) {
        schema->fields[i] = (struct field){.id = i + 1, .name = arena_format(&schema->arena, "c%u", i)};
        assert_true(type_parse(types[i], &schema->fields[i].type));
        schema->key[i] = i;
    }
    schema->key_count = key_count;
    return schema;
}

static struct batch *batch_of(const char *const *types, uint32_t count, uint32_t key_count)
{
    const struct schema *schema = schema_of(types, count, key_count);
    struct batch *batch = batch_create(schema);
    schema_release(schema);
    return batch;
}

static void test_sort_is_stable_for_every_spread(void **state)
{
    (void)state;
    static const struct {
        size_t count;
        uint64_t mask;
    } cases[] = {
        {0, 0}, {1, ~0UL}, {25, ~0UL}, {5000, ~0UL}, {300000, ~0UL}, {100000, 1}, {100000, 0x8000000100000003}};
    uint64_t seed = 1;
    for (size_t c = 0; c < COUNT_OF(cases); c++) {
        struct key_entry *entries = memory_zeroed(cases[c].count, sizeof *entries);
        uint64_t sum = 0;
        for (size_t i = 0; i < cases[c].count; i++) {
            entries[i] = (struct key_entry){.high = test_random(&seed) & cases[c].mask, .row = (uint32_t)i};
            sum += entries[i].high * (i + 1);
        }
        key_sort(entries, cases[c].count);
        for (size_t i = 0; i < cases[c].count; i++) {
            assert_true(i == 0 || key_less(&entries[i - 1], &entries[i]) ||
                        (key_equal(&entries[i - 1], &entries[i]) && entries[i - 1].row < entries[i].row));
            sum -= entries[i].high * (entries[i].row + 1);
        }
        assert_int_equal(sum, 0);
        free(entries);
    }
}

static void test_rows_that_only_look_alike_have_different_keys(void **state)
{
    (void)state;
    static const char *const rows[][2] = {{"ab", "c"}, {"a", "bc"}, {"abc", ""}, {"abc", NULL}, {NULL, "abc"}};
    struct batch *batch = batch_of((const char *[]){"string", "string"}, 2, 0);
    for (size_t row = 0; row < COUNT_OF(rows); row++) {
        batch_add_row(batch, OP_INSERT, 0);
        for (size_t i = 0; i < 2; i++) {
            if (rows[row][i])
                column_put_bytes(&batch->columns[i], bytes_of_text(rows[row][i]));
            else
                column_put_empty(&batch->columns[i], CELL_NULL);
        }
    }
    struct key_entry keys[COUNT_OF(rows)];
    key_entries(batch, 7, 0, keys);
    key_sort(keys, COUNT_OF(keys));
    for (size_t i = 1; i < COUNT_OF(keys); i++)
        assert_false(key_equal(&keys[i - 1], &keys[i]));
    batch_destroy(batch);
}

/* "i1 u1? d2": an operation and a key for each row, and '?' where the value is absent. */
static struct batch *changes_of(const char *script, uint32_t key_count)
{
    struct batch *batch = batch_of((const char *[]){"int", "int"}, 2, key_count);
    for (const char *at = script; *at; at += strcspn(at, " "), at += *at == ' ') {
        batch_add_row(batch, (enum op)strcspn("ribud", (char[]){*at, 0}), 0);
        column_put_i32(&batch->columns[0], at[1] - '0');
        column_put_empty(&batch->columns[1], at[2] == '?' ? CELL_ABSENT : CELL_NULL);
    }
    return batch;
}

static void test_fold(void **state)
{
    (void)state;
    /* Each survivor, and after '<' where its value is: in a row, stored under a key, or nowhere. */
    static const struct {
        uint32_t key_count;
        const char *script, *survivors;
    } cases[] = {
        {1, "i1 u1 d1 i1", "3<3 "},
        {1, "i1 d1", ""},
        {1, "i1 u1? u1?", "2<0 "},
        {1, "u1? u2?", "0<key1 1<key2 "},
        {1, "i1 u1? b1 u2? u2?", "4<0 "},
        {1, "b1 u3? b2 u1? b3 u2?", "3<key2 5<key1 "},
        {1, "i1 d1 u1?", "2<none "},
        {0, "i1 i1 d1", "0<0 "},
        {0, "d1 i1", "1<1 "},
        {0, "i1 b1 u2 i2", "2<2 3<3 "},
    };
    for (size_t c = 0; c < COUNT_OF(cases); c++) {
        struct batch *batch = changes_of(cases[c].script, cases[c].key_count);
        struct key_entry keys[8];
        struct fold fold;
        struct buffer found = {0};
        key_entries(batch, 0, 0, keys);
        fold_batch(batch, 0, &fold);
        for (uint32_t i = 0; i < fold.survivor_count; i++) {
            struct origin origin = fold_origin(&fold, batch, fold.survivors[i], 1);
            uint32_t row = 0;
            while (origin.kind == ORIGIN_STORED && !key_equal(&keys[row], &fold.keys[origin.index]))
                row++;
            if (origin.kind == ORIGIN_BATCH)
                buffer_printf(&found, "%u<%u ", fold.survivors[i], origin.index);
            else if (origin.kind == ORIGIN_STORED)
                buffer_printf(&found, "%u<key%d ", fold.survivors[i], column_i32(&batch->columns[0], row));
            else
                buffer_printf(&found, "%u<none ", fold.survivors[i]);
        }
        assert_string_equal(buffer_text(&found), cases[c].survivors);
        buffer_free(&found);
        fold_free(&fold);
        batch_destroy(batch);
    }
}

static void assert_printed(const struct batch *batch, const char *wanted)
{
    struct buffer text = {0};
    for (uint32_t row = 0; row < batch->rows; row++) {
        for (uint32_t i = 0; i < batch->schema->field_count; i++) {
            print_cell_json(&text, &batch->columns[i], row);
            buffer_u8(&text, ' ');
        }
    }
    assert_string_equal(buffer_text(&text), wanted);
    buffer_free(&text);
}

static void test_a_batch_survives_its_stored_form_and_no_part_of_that_passes(void **state)
{
    (void)state;
    static const char *const types[] = {"decimal(38,3)", "list<string>", "timestamp"};
    struct batch *batch = batch_of(types, 3, 1);
    batch_add_row(batch, OP_UPDATE, 77);
    column_put_fixed(&batch->columns[0], &(int128){-5}, sizeof(int128));
    column_reserve(batch->columns[1].child, 2);
    column_put_bytes(batch->columns[1].child, bytes_of_text("é\""));
    column_put_empty(batch->columns[1].child, CELL_NULL);
    column_end_value(&batch->columns[1]);
    column_put_i64(&batch->columns[2], TIMESTAMP_MIN_US + 1);
    batch_add_row(batch, OP_UPDATE, 78);
    column_put_fixed(&batch->columns[0], &(int128){(int128)1 << 100}, sizeof(int128));
    column_put_empty(&batch->columns[1], CELL_ABSENT);
    column_put_i64(&batch->columns[2], TIMESTAMP_MAX_US);

    struct buffer stored = {0};
    batch_encode(batch, &stored);
    for (size_t size = 0; size <= stored.size; size++) {
        struct batch *read = batch_create(batch->schema);
        struct cursor cursor = cursor_over(bytes_of(stored.data, size));
        assert_int_equal(batch_decode(&cursor, read), size == stored.size);
        if (size == stored.size) {
            assert_printed(read, "\"-0.005\" [\"é\\\"\",null] \"0001-01-01T00:00:00.000001\" "
                                 "\"1267650600228229401496703205.376\" null \"9999-12-31T23:59:59.999999\" ");
            assert_int_equal(read->columns[1].absent_count, 1);
            assert_int_equal(read->transactions[1], 78);
        }
        batch_destroy(read);
    }
    buffer_free(&stored);
    batch_destroy(batch);
}

static void test_type_names(void **state)
{
    (void)state;
    static const char *const good[] = {"boolean", "timestamptz", "decimal(38,38)", "list<decimal(9,2)>",
                                       "list<binary>"};
    static const char *const bad[] = {"",        "time",          "list",         "list<list<int>>", "list<int",
                                      "decimal", "decimal(39,0)", "decimal(5,6)", "decimal(5,)",     "int ",
                                      "long(3)"};
    struct type type;
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        assert_true(type_parse(good[i], &type));
        assert_string_equal(type_name(type).text, good[i]);
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(type_parse(bad[i], &type));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_sort_is_stable_for_every_spread),
        cmocka_unit_test(test_rows_that_only_look_alike_have_different_keys),
        cmocka_unit_test(test_fold),
        cmocka_unit_test(test_a_batch_survives_its_stored_form_and_no_part_of_that_passes),
        cmocka_unit_test(test_type_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
