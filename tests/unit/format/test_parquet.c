/* What is written is read back, whole or in parts. */
#include "parquet_fixture.h"

static const char *const every_type[] = {
    "boolean",
    "int",
    "long",
    "float",
    "double",
    "decimal(9,2)",
    "decimal(10,0)",
    "decimal(18,18)",
    "decimal(19,4)",
    "decimal(38,10)",
    "date",
    "timestamp",
    "timestamptz",
    "string",
    "binary",
    "!long",
    "!string",
    "!boolean",
    "list<int>",
    "list<string>",
    "list<boolean>",
    "list<decimal(5,1)>",
    "list<decimal(30,1)>",
    "!list<double>",
};

static struct shape random_shape(uint64_t *seed)
{
    static const uint64_t distinct[] = {1, 2, 5, 300, 5000, UINT64_MAX};
    static const unsigned null_percents[] = {0, 0, 1, 50, 100};
    static const unsigned run_lengths[] = {1, 1, 5, 200};
    static const unsigned longest[] = {0, 7, 9, 60};
    struct shape shape;
    shape.distinct = distinct[test_random(seed) % COUNT_OF(distinct)];
    shape.null_percent = null_percents[test_random(seed) % COUNT_OF(null_percents)];
    shape.run_length = run_lengths[test_random(seed) % COUNT_OF(run_lengths)];
    shape.longest = longest[test_random(seed) % COUNT_OF(longest)];
    return shape;
}

static void assert_skips(struct memory_file *file, const struct batch *rows, uint32_t stride, uint64_t *seed)
{
    struct error err;
    struct parquet_reader *reader;
    assert_ok(parquet_reader_open(memory_file_input(file), rows->schema, &reader, &err));
    struct batch *part = batch_create(rows->schema);
    for (uint32_t row = 0; (row += (uint32_t)(test_random(seed) % stride)) < rows->rows; row += part->rows) {
        uint32_t limit = 1 + (uint32_t)(test_random(seed) % 2 ? 0 : test_random(seed) % 300);
        batch_clear(part);
        assert_ok(parquet_skip_to(reader, row, &err));
        assert_ok(parquet_read(reader, limit, part, &err));
        assert_in_range(part->rows, 1, limit);
        assert_rows(part, rows, row);
    }
    batch_clear(part);
    assert_ok(parquet_skip_to(reader, rows->rows, &err));
    assert_ok(parquet_read(reader, 1, part, &err));
    assert_int_equal(part->rows, 0);
    assert_false(parquet_skip_to(reader, (int64_t)rows->rows + 1, &err));
    batch_destroy(part);
    parquet_reader_destroy(reader);
}

/* The shape changes within a file, so dictionaries are dropped early, late and never. */
static void test_random_tables(void **state)
{
    (void)state;
    static const size_t memories[] = {0, 300 * KIB, 2 * MIB, USUAL_MEMORY};
    for (uint64_t round = 0; round < 24; round++) {
        uint64_t seed = round;
        struct batch *rows = batch_of_types(every_type, COUNT_OF(every_type));
        for (int part = 0; part < 3; part++) {
            struct shape shape = random_shape(&seed);
            add_random_rows(rows, (uint32_t)(test_random(&seed) % (round % 3 ? 3000 : 20)), shape, &seed);
        }
        struct memory_file file;
        memory_file_fill(&file, rows, 1 + (uint32_t)(test_random(&seed) % 4000), memories[round % COUNT_OF(memories)]);
        assert_file_holds(&file, rows);
        assert_skips(&file, rows, round % 2 ? 40 : 2000, &seed);
        memory_file_free(&file);
        batch_destroy(rows);
    }
}

static void test_dictionary_filled_late(void **state)
{
    (void)state;
    static const char *const types[] = {"int", "string", "decimal(20,0)"};
    uint64_t seed = 1;
    struct batch *rows = batch_of_types(types, COUNT_OF(types));
    add_random_rows(rows, 300000, (struct shape){3, 1, 1, 9}, &seed);
    add_random_rows(rows, 90000, (struct shape){UINT64_MAX, 0, 1, 9}, &seed);
    struct memory_file file;
    memory_file_fill(&file, rows, rows->rows, USUAL_MEMORY);
    assert_file_holds(&file, rows);
    assert_skips(&file, rows, 30000, &seed);
    memory_file_free(&file);
    batch_destroy(rows);
}

static void test_no_rows(void **state)
{
    (void)state;
    struct batch *rows = batch_of_types(every_type, COUNT_OF(every_type));
    struct memory_file file;
    memory_file_fill(&file, rows, 1, USUAL_MEMORY);
    assert_int_equal(file.summary.row_group_count, 0);
    assert_false(file.summary.columns[0].has_bounds);
    assert_file_holds(&file, rows);
    memory_file_free(&file);
    batch_destroy(rows);
}

static void test_null_in_required_field(void **state)
{
    (void)state;
    uint64_t seed = 1;
    struct batch *rows = batch_of_type("!long");
    put_random(&rows->columns[0], 1, false, (struct shape){1, 100, 1}, &seed);
    batch_add_read_rows(rows, 1);
    struct memory_file file = {0};
    struct error err;
    file.writer = parquet_writer_create(rows->schema, USUAL_MEMORY, (struct parquet_output){memory_file_write, &file});
    assert_false(parquet_write(file.writer, rows, &err));
    assert_int_equal(err.kind, ERROR_TABLE);
    assert_mentions(&err, "c1");
    memory_file_free(&file);
    batch_destroy(rows);
}

static void test_fields_match_by_id(void **state)
{
    (void)state;
    static const char *const types[] = {"int", "string", "list<long>", "long"};
    uint64_t seed = 1;
    struct batch *rows = batch_of_types(types, COUNT_OF(types));
    add_random_rows(rows, 100, (struct shape){50, 10, 1, 9}, &seed);
    struct memory_file file;
    memory_file_fill(&file, rows, 100, USUAL_MEMORY);

    struct schema *wanted = schema_project(rows->schema, (uint32_t[]){3, 1, 1, 2}, 4);
    wanted->fields[0].name = "c1";
    wanted->fields[1].id = 99;
    wanted->fields[3].id = 98;
    struct error err;
    struct batch *read = memory_file_rows(&file, wanted, &err);
    assert_ok(read);
    assert_int_equal(read->columns[1].null_count, 100);
    assert_int_equal(read->columns[3].null_count, 100);
    for (uint32_t row = 0; row < 100; row++) {
        assert_true(cells_equal(&read->columns[0], row, &rows->columns[3], row));
        assert_true(cells_equal(&read->columns[2], row, &rows->columns[1], row));
    }
    batch_destroy(read);
    schema_release(wanted);
    memory_file_free(&file);
    batch_destroy(rows);
}

static void put_minus_seven(struct batch *batch)
{
    struct column *column = &batch->columns[0];
    int128 integer = -7;
    float narrow = -7;
    double wide = -7;
    const void *value = &integer;
    struct column *values = column->child ? column->child : column;
    if (values->type.kind == TYPE_FLOAT || values->type.kind == TYPE_DOUBLE)
        value = values->width == 4 ? (void *)&narrow : (void *)&wide;
    batch_add_row(batch, OP_READ, 0);
    column_reserve(values, 1);
    column_put_fixed(values, value, values->width);
    if (column->child)
        column_end_value(column);
}

static void test_widening(void **state)
{
    (void)state;
    static const struct {
        const char *stored, *wanted;
        bool ok;
    } cases[] = {
        {"int", "long", true},
        {"float", "double", true},
        {"decimal(9,2)", "decimal(12,2)", true},
        {"decimal(9,2)", "decimal(38,2)", true},
        {"decimal(18,2)", "decimal(19,2)", true},
        {"decimal(19,2)", "decimal(38,2)", true},
        {"list<int>", "list<long>", true},
        {"list<float>", "list<double>", true},
        {"list<decimal(9,2)>", "list<decimal(18,2)>", true},
        {"list<decimal(9,2)>", "list<decimal(19,2)>", true},
        {"list<decimal(20,2)>", "list<decimal(38,2)>", true},
        {"long", "int", false},
        {"double", "float", false},
        {"int", "float", false},
        {"date", "int", false},
        {"long", "timestamp", false},
        {"int", "string", false},
        {"int", "list<int>", false},
        {"decimal(9,2)", "decimal(12,4)", false},
        {"decimal(12,2)", "decimal(11,2)", false},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        uint32_t count = i % 2 ? 100 : 1; /* with a dictionary and without */
        struct batch *stored = batch_of_type(cases[i / 2].stored);
        struct batch *wanted = batch_of_type(cases[i / 2].wanted);
        while (stored->rows < count)
            put_minus_seven(stored);
        struct memory_file file;
        memory_file_fill(&file, stored, count, USUAL_MEMORY);
        if (cases[i / 2].ok) {
            while (wanted->rows < count)
                put_minus_seven(wanted);
            assert_file_holds(&file, wanted);
        } else {
            struct error err;
            assert_null(memory_file_rows(&file, wanted->schema, &err));
            assert_mentions(&err, cases[i / 2].stored);
        }
        memory_file_free(&file);
        batch_destroy(stored);
        batch_destroy(wanted);
    }
}

/* Small rows come first, so that the reader's guess at the size of a row is far too low. */
static void test_batches_stay_small(void **state)
{
    (void)state;
    static const char *const types[] = {"long", "list<int>", "string", "list<binary>", "binary"};
    for (uint64_t distinct = 3; distinct <= 3000; distinct *= 1000) {
        uint64_t seed = distinct;
        struct batch *rows = batch_of_types(types, COUNT_OF(types));
        add_random_rows(rows, 50, (struct shape){distinct, 10, 1, 3}, &seed);
        add_random_rows(rows, 150, (struct shape){distinct, 10, 1, 60000}, &seed);
        add_random_rows(rows, 500, (struct shape){distinct, 10, 1, 3}, &seed);
        struct memory_file file;
        memory_file_fill(&file, rows, BATCH_ROWS, USUAL_MEMORY);

        struct error err;
        struct parquet_reader *reader;
        assert_ok(parquet_reader_open(memory_file_input(&file), rows->schema, &reader, &err));
        struct batch *part = batch_create(rows->schema);
        for (uint32_t row = 0; row < rows->rows; row += part->rows + 2) {
            batch_clear(part);
            assert_ok(parquet_skip_to(reader, row, &err));
            assert_ok(parquet_read(reader, BATCH_ROWS, part, &err));
            assert_in_range(batch_memory(part), 1, 2 * BATCH_BYTES);
            assert_rows(part, rows, row);
        }
        batch_destroy(part);
        parquet_reader_destroy(reader);
        memory_file_free(&file);
        batch_destroy(rows);
    }
}

static void test_one_value_costs_one_page(void **state)
{
    (void)state;
    static const char *const types[] = {"binary", "list<binary>"};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        uint64_t seed = 2;
        struct batch *rows = batch_of_type(types[i]);
        add_random_rows(rows, 400, (struct shape){UINT64_MAX, 0, 1, 20000}, &seed);
        struct memory_file file;
        memory_file_fill(&file, rows, BATCH_ROWS, USUAL_MEMORY);
        assert_true(file.bytes.size > 3 * MIB);

        struct error err;
        struct parquet_reader *reader;
        struct batch *one = batch_create(rows->schema);
        assert_ok(parquet_reader_open(memory_file_input(&file), rows->schema, &reader, &err));
        assert_ok(parquet_skip_to(reader, 390, &err));
        assert_ok(parquet_read(reader, 1, one, &err));
        assert_rows(one, rows, 390);
        assert_in_range(file.bytes_read, 1, 160 * KIB);
        parquet_reader_destroy(reader);
        batch_destroy(one);
        memory_file_free(&file);
        batch_destroy(rows);
    }
}

static void test_values_larger_than_memory(void **state)
{
    (void)state;
    uint64_t seed = 3;
    struct batch *rows = batch_of_type("binary");
    add_random_rows(rows, 100, (struct shape){3, 10, 1, 9}, &seed);
    add_random_rows(rows, 3, (struct shape){UINT64_MAX, 0, 1, 6 * MIB}, &seed);
    add_random_rows(rows, 100, (struct shape){3, 10, 1, 9}, &seed);
    struct memory_file file;
    memory_file_fill(&file, rows, BATCH_ROWS, MIB);
    assert_file_holds(&file, rows);
    memory_file_free(&file);
    batch_destroy(rows);
}

static void test_row_groups_follow_memory(void **state)
{
    (void)state;
    uint64_t seed = 1;
    struct batch *rows = batch_of_type("long");
    add_random_rows(rows, 500000, (struct shape){UINT64_MAX, 0, 1}, &seed);
    struct memory_file file = {0};
    struct error err;
    file.writer = parquet_writer_create(rows->schema, MIB, (struct parquet_output){memory_file_write, &file});
    assert_ok(parquet_write(file.writer, rows, &err));
    int64_t estimate = parquet_writer_size(file.writer);
    assert_ok(parquet_finish(file.writer, &file.summary, &err));
    assert_in_range(estimate, file.summary.size * 95 / 100, file.summary.size * 105 / 100);
    assert_in_range(file.summary.row_group_count, 4, 8);
    assert_int_equal(file.summary.row_group_offsets[0], 4);
    for (size_t i = 1; i < file.summary.row_group_count; i++)
        assert_in_range(file.summary.row_group_offsets[i] - file.summary.row_group_offsets[i - 1], MIB / 2,
                        MIB + MIB / 8);
    memory_file_free(&file);
    batch_destroy(rows);
}

static bool refuse_write(void *self, struct bytes bytes, struct error *err)
{
    (void)self, (void)bytes;
    return error_set(err, ERROR_TRANSIENT, "the disk is full");
}

static bool refuse_read(void *self, int64_t offset, void *into, size_t size, struct error *err)
{
    struct memory_file *file = self;
    return file->bytes_read ? error_set(err, ERROR_TRANSIENT, "the disk is gone")
                            : memory_file_read(self, offset, into, size, err);
}

static void test_storage_errors_keep_their_kind(void **state)
{
    (void)state;
    uint64_t seed = 1;
    struct batch *rows = batch_of_type("long");
    add_random_rows(rows, 10, (struct shape){5, 0, 1}, &seed);
    struct error err;
    struct parquet_summary summary;
    struct parquet_writer *writer = parquet_writer_create(rows->schema, MIB, (struct parquet_output){refuse_write});
    assert_false(parquet_write(writer, rows, &err) && parquet_finish(writer, &summary, &err));
    assert_int_equal(err.kind, ERROR_TRANSIENT);
    parquet_writer_destroy(writer);

    struct memory_file file;
    memory_file_fill(&file, rows, 10, MIB);
    struct parquet_reader *reader;
    struct parquet_input input = {refuse_read, &file, file.summary.size};
    assert_ok(parquet_reader_open(input, rows->schema, &reader, &err));
    err.kind = ERROR_FAILED;
    assert_false(parquet_read(reader, 1, rows, &err));
    assert_int_equal(err.kind, ERROR_TRANSIENT);
    parquet_reader_destroy(reader);
    memory_file_free(&file);
    batch_destroy(rows);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_random_tables),
        cmocka_unit_test(test_dictionary_filled_late),
        cmocka_unit_test(test_no_rows),
        cmocka_unit_test(test_null_in_required_field),
        cmocka_unit_test(test_fields_match_by_id),
        cmocka_unit_test(test_widening),
        cmocka_unit_test(test_batches_stay_small),
        cmocka_unit_test(test_one_value_costs_one_page),
        cmocka_unit_test(test_values_larger_than_memory),
        cmocka_unit_test(test_row_groups_follow_memory),
        cmocka_unit_test(test_storage_errors_keep_their_kind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
