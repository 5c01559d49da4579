/* The ODBC layers, through unixODBC and SQLite's driver. */
#include "check.h"
#include "db/odbc/settings.h"
#include "db/odbc/utf16.h"
#include "model/print.h"
#include "source/odbc/catalog.h"

static const struct odbc_vendor vendor = {"SQLite"};

static int connect_to_memory(void **state)
{
    struct error err;
    *state = memory_alloc(sizeof(struct odbc));
    assert_ok(odbc_connect(&vendor, "Driver=SQLite3;Database=:memory:", "s3cret", NULL, *state, &err));
    return 0;
}

static int disconnect(void **state)
{
    odbc_close(*state);
    free(*state);
    return 0;
}

static bool any_table(const void *self, const char *space, const char *name)
{
    (void)self, (void)space, (void)name;
    return true;
}

static struct odbc_table only_table(struct odbc *odbc)
{
    struct error err;
    schema_list tables = {0};
    assert_ok(odbc_catalog_tables(odbc, (struct selector){any_table}, &tables, &err));
    assert_int_equal(tables.count, 1);
    struct odbc_table table = {odbc, odbc_catalog_dialect(odbc), tables.items[0]};
    free(tables.items);
    return table;
}

static bool collect(void *self, const struct batch *batch, struct error *err)
{
    (void)err;
    struct batch *all = self;
    batch_append(all, batch, 0, batch->rows);
    batch_carry_bad(all, all->rows - batch->rows, batch, 0, batch->rows);
    return true;
}

static struct batch *copy_all(const struct odbc_table *table, uint64_t chunk_bytes, size_t *chunks)
{
    struct error err;
    struct plan plan;
    struct batch *all = batch_create(table->schema);
    assert_ok(odbc_copy_plan(table, (struct chunking){2, chunk_bytes}, &plan, &err));
    for (size_t i = 0; i < plan.chunks.count; i++)
        assert_ok(odbc_copy_scan(table, table->schema, plan.chunks.items[i], (struct sink){collect, all}, &err));
    *chunks = plan.chunks.count;
    text_list_clear(&plan.chunks);
    return all;
}

static void assert_cell(const struct batch *batch, uint32_t row, uint32_t column, const char *expected)
{
    struct buffer text = {0};
    print_cell(&text, &batch->columns[column], row);
    assert_string_equal(buffer_text(&text), expected);
    buffer_free(&text);
}

static void test_values_are_exact_or_bad(void **state)
{
    struct error err;
    size_t chunks;
    assert_ok(odbc_run(*state, "create table \"é t\" (id integer primary key, n int, f real, s text, b blob)", &err));
    assert_ok(odbc_query(*state,
                         ODBC_SQL("insert into \"é t\" values (1, ?, 0.1 + 0.2, ?, ?), (2, 'x', null, '', null)",
                                  odbc_integer(INT64_MIN), odbc_text("中'😀"), odbc_binary(bytes_of("\0\xff", 2))),
                         &err));
    struct odbc_table table = only_table(*state);
    struct batch *all = copy_all(&table, MIB, &chunks);
    assert_int_equal(all->rows, 2);
    assert_cell(all, 0, 1, "-9223372036854775808");
    assert_cell(all, 0, 2, "0.30000000000000004");
    assert_cell(all, 0, 3, "中'😀");
    assert_cell(all, 0, 4, "\\x00ff");
    assert_int_equal(all->columns[2].cells[1], CELL_NULL);
    assert_int_equal(all->columns[3].cells[1], CELL_VALUE);
    assert_int_equal(all->bad.count, 1);
    assert_int_equal(all->bad.items[0].row, 1);
    batch_destroy(all);
    schema_release(table.schema);
}

static void test_a_time_is_cut_only_where_declared_and_is_counted(void **state)
{
    struct error err;
    assert_ok(odbc_run(*state, "create table t (at timestamp(9))", &err));
    assert_ok(
        odbc_run(*state, "insert into t values ('2024-01-01 00:00:00.000001'), ('2024-01-01 00:00:00.0000029')", &err));
    for (int is_cut = 0; is_cut < 2; is_cut++) {
        struct odbc_rows rows;
        const struct batch *batch;
        struct schema *schema = schema_create("main", "t", 1);
        schema->fields[0] = (struct field){1, .name = "at", .type = {TYPE_TIMESTAMP}, .is_cut = is_cut};
        assert_ok(odbc_rows_open(*state, ODBC_SQL("select at from t"), schema, NULL, &rows, &err));
        assert_ok(odbc_rows_next(&rows, &batch, &err));
        assert_int_equal(batch->stand_ins, is_cut);
        assert_int_equal(batch->bad.count, !is_cut);
        assert_int_equal(is_cut ? odbc_rows_cut(&rows)[0] : batch->bad.items[0].row, 1);
        if (is_cut)
            assert_int_equal(column_i64(&batch->columns[0], 1) - column_i64(&batch->columns[0], 0), 1);
        odbc_rows_close(&rows);
        schema_release(schema);
    }
}

static void test_long_values_arrive_whole(void **state)
{
    struct error err;
    struct odbc *odbc = *state;
    static const uint32_t sizes[] = {0, 255, 256, 257, 3000, 65535, 65536, 65537, 1, 300000};
    assert_ok(odbc_run(odbc, "create table t (s text, id integer primary key)", &err));
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        assert_ok(odbc_query(odbc,
                             ODBC_SQL("insert into t values (substr(hex(zeroblob(200000)), 1, ?), ?)",
                                      odbc_integer(sizes[i]), odbc_integer((int64_t)i)),
                             &err));
    struct odbc_table table = only_table(odbc);
    size_t chunks;
    struct batch *all = copy_all(&table, MIB, &chunks);
    assert_int_equal(all->rows, COUNT_OF(sizes));
    for (uint32_t row = 0; row < all->rows; row++) {
        struct bytes value = column_bytes(&all->columns[0], row);
        assert_int_equal(value.size, sizes[row]);
        assert_null(memchr(value.data, 0, value.size));
    }
    batch_destroy(all);
    schema_release(table.schema);
}

static void test_chunks_cover_each_row_once_and_rows_are_fetched_by_key(void **state)
{
    static const char *const keys[] = {"n", "sparse", "word, lump, n", "lump, word, n"};
    struct error err;
    for (size_t i = 0; i < COUNT_OF(keys) * 2; i++) {
        char *create = text_format("create table t (n int not null, sparse int not null, lump int not null, "
                                   "word text collate nocase not null, primary key (%s))",
                                   keys[i / 2]);
        assert_ok(odbc_run(*state, create, &err));
        assert_ok(
            odbc_run(*state,
                     "insert into t with recursive c(n) as (select 0 union all select n + 1 from c where n < 2999)"
                     " select n, n * n * n * n, n / 2000, char(65 + n % 7 + n % 2 * 32, 34, 39) from c",
                     &err));
        struct odbc_table table = only_table(*state);
        struct odbc_dialect unknown = {table.dialect->access};
        table.dialect = i % 2 ? &unknown : table.dialect;
        size_t chunks;
        struct batch *all = copy_all(&table, 20 * KIB, &chunks);
        struct batch *again = batch_create(table.schema);
        assert_ok(odbc_copy_fetch(&table, all, (struct sink){collect, again}, &err));
        assert_in_range(chunks, 5, 20);
        assert_int_equal(all->rows, 3000);
        assert_int_equal(again->rows, 3000);
        bool seen[3000] = {0};
        for (uint32_t row = 0; row < all->rows; row++)
            seen[column_i64(&all->columns[0], row)] = true;
        assert_null(memchr(seen, false, sizeof seen));
        assert_ok(odbc_run(*state, "drop table t", &err));
        batch_destroy(all);
        batch_destroy(again);
        schema_release(table.schema);
        free(create);
    }
}

static void test_decimals_are_exact_or_bad(void **state)
{
    static const char *const cases[][2] = {
        {"-12.5", "-12.50"},
        {".05", "0.05"},
        {"999", "999.00"},
        {"0007.100", "7.10"},
        {"1e1", "10.00"},
        {"1000"},
        {"0.125"},
        {"."},
        {"1.2.3"},
        {"-"},
        {""},
    };
    struct error err;
    struct schema *schema = schema_create("", "", 1);
    schema->fields[0] = (struct field){1, .name = "d", .type = {TYPE_DECIMAL, .precision = 5, .scale = 2}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct batch *all = batch_create(schema);
        assert_ok(odbc_read(*state,
                            ODBC_SQL("select '1' union all select null union all select ?", odbc_text(cases[i][0])),
                            schema, NULL, (struct sink){collect, all}, &err));
        assert_cell(all, 0, 0, "1.00");
        assert_cell(all, 2, 0, cases[i][1] ? cases[i][1] : "");
        assert_int_equal(all->bad.count, !cases[i][1]);
        assert_int_equal(all->columns[0].null_count, 1 + !cases[i][1]);
        batch_destroy(all);
    }
    schema_release(schema);
}

static void test_a_failure_gives_the_cause_and_no_password(void **state)
{
    struct error err;
    assert_false(odbc_run(*state, "select * from s3cret", &err));
    assert_int_equal(err.kind, ERROR_FAILED);
    assert_non_null(strstr(err.message, "no such table: ***"));
}

static void test_attributes_cannot_be_forged(void **state)
{
    (void)state;
    struct buffer text = {0};
    odbc_append_attribute(&text, "UID", "app");
    odbc_append_attribute(&text, "PWD", "a}b;Driver=x");
    odbc_append_attribute(&text, "APP", "a}=");
    assert_string_equal(buffer_text(&text), "UID=app;PWD={a}}b;Driver=x};APP=a}=;");
    buffer_free(&text);
}

static void test_every_character_survives_utf16(void **state)
{
    (void)state;
    struct buffer text = {0};
    for (uint32_t point = 0; point <= 0x10FFFF; point++) {
        uint32_t beyond = point - 0x10000;
        uint16_t units[2] = {(uint16_t)(point > 0xFFFF ? 0xD800 + (beyond >> 10) : point), 0xDC00 + (beyond & 0x3FF)};
        uint16_t back[4];
        size_t count = 1 + (point > 0xFFFF);
        text.size = 0;
        bool whole = utf16_to_utf8(units, count, &text);
        assert_int_equal(whole, point < 0xD800 || point > 0xDFFF);
        assert_int_equal(utf16_from_utf8(buffer_bytes(&text), back), whole ? count : 0);
        assert_memory_equal(back, units, whole ? count * 2 : 0);
    }
    buffer_free(&text);
}

#define CONNECTED(test) cmocka_unit_test_setup_teardown(test, connect_to_memory, disconnect)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CONNECTED(test_values_are_exact_or_bad),
        CONNECTED(test_a_time_is_cut_only_where_declared_and_is_counted),
        CONNECTED(test_long_values_arrive_whole),
        CONNECTED(test_chunks_cover_each_row_once_and_rows_are_fetched_by_key),
        CONNECTED(test_decimals_are_exact_or_bad),
        CONNECTED(test_a_failure_gives_the_cause_and_no_password),
        cmocka_unit_test(test_attributes_cannot_be_forged),
        cmocka_unit_test(test_every_character_survives_utf16),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
