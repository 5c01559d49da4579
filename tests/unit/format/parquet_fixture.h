/* Parquet files in memory, and seeded rows to fill them with. */
#pragma once

#include "check.h"
#include "format/parquet/parquet.h"

#define USUAL_MEMORY (32 * MIB)

struct memory_file {
    struct buffer bytes;
    size_t bytes_read;
    struct parquet_writer *writer; /* kept for the summary */
    struct parquet_summary summary;
};

static inline bool memory_file_write(void *self, struct bytes bytes, struct error *err)
{
    (void)err;
    buffer_append(&((struct memory_file *)self)->bytes, bytes.data, bytes.size);
    return true;
}

static inline bool memory_file_read(void *self, int64_t offset, void *into, size_t size, struct error *err)
{
    (void)err;
    struct memory_file *file = self;
    assert_true(offset >= 0 && (size_t)offset + size <= file->bytes.size);
    memcpy(into, file->bytes.data + offset, size);
    file->bytes_read += size;
    return true;
}

static inline struct parquet_input memory_file_input(struct memory_file *file)
{
    return (struct parquet_input){memory_file_read, file, (int64_t)file->bytes.size};
}

static inline void memory_file_free(struct memory_file *file)
{
    parquet_writer_destroy(file->writer);
    buffer_free(&file->bytes);
}

/* Writes `rows` in batches of `batch_rows`. */
static inline void memory_file_fill(struct memory_file *file, const struct batch *rows, uint32_t batch_rows,
                                    size_t memory)
{
    struct error err;
    *file = (struct memory_file){0};
    file->writer = parquet_writer_create(rows->schema, memory, (struct parquet_output){memory_file_write, file});
    struct batch *part = batch_create(rows->schema);
    for (uint32_t first = 0; first < rows->rows; first += batch_rows) {
        batch_clear(part);
        batch_append(part, rows, first, MIN(batch_rows, rows->rows - first));
        assert_ok(parquet_write(file->writer, part, &err));
    }
    batch_destroy(part);
    assert_ok(parquet_finish(file->writer, &file->summary, &err));
    assert_int_equal(file->summary.rows, rows->rows);
    assert_int_equal(file->summary.size, file->bytes.size);
}

/* Every row of the file, or NULL. */
static inline struct batch *memory_file_rows(struct memory_file *file, const struct schema *schema, struct error *err)
{
    struct parquet_reader *reader;
    if (!parquet_reader_open(memory_file_input(file), schema, &reader, err))
        return NULL;
    struct batch *rows = batch_create(schema);
    while (rows && rows->rows < parquet_reader_rows(reader)) {
        uint32_t before = rows->rows;
        if (parquet_read(reader, BATCH_ROWS, rows, err)) {
            assert_in_range(rows->rows - before, 1, BATCH_ROWS);
        } else {
            batch_destroy(rows);
            rows = NULL;
        }
    }
    parquet_reader_destroy(reader);
    return rows;
}

/* An empty batch with fields c1, c2 and so on of the given types. A leading '!' makes one required. */
static inline struct batch *batch_of_types(const char *const *types, uint32_t count)
{
    struct schema *schema = schema_create("test", "rows", count);
    for (uint32_t i = 0; i < count; i++) {
        struct field *field = &schema->fields[i];
        field->id = i + 1;
        field->name = arena_format(&schema->arena, "c%u", i + 1);
        field->required = types[i][0] == '!';
        assert_true(type_parse(types[i] + field->required, &field->type));
        field->element_id = field->type.kind == TYPE_LIST ? count + i + 1 : 0;
    }
    struct batch *batch = batch_create(schema);
    schema_release(schema);
    return batch;
}

static inline struct batch *batch_of_type(const char *type)
{
    return batch_of_types(&type, 1);
}

/* How a column's random cells are drawn. */
struct shape {
    uint64_t distinct;
    unsigned null_percent, run_length, longest;
};

/* Puts the value that has this number. */
static inline void put_numbered(struct column *column, uint64_t number, unsigned longest)
{
    uint128 bits = test_random(&number);
    bits = bits << 64 | test_random(&number);
    if (column->type.kind == TYPE_BOOL) {
        bits &= 1;
    } else if (column->type.kind == TYPE_DECIMAL) {
        int128 limit = 1;
        for (unsigned i = 0; i < column->type.precision; i++)
            limit *= 10;
        bits = (uint128)((int128)bits % limit);
    } else if (!column->width) {
        for (uint64_t left = (uint64_t)bits % (longest + 1); left; left--) {
            uint8_t byte = (uint8_t)test_random(&number);
            buffer_u8(&column->heap, column->type.kind == TYPE_STRING ? 'a' + byte % 26 : byte);
        }
        column_end_value(column);
        return;
    }
    column_put_fixed(column, &bits, column->width);
}

static inline void put_random(struct column *column, uint32_t count, bool required, struct shape shape, uint64_t *seed)
{
    column_reserve(column, count);
    uint64_t number = 0;
    bool is_null = false;
    for (uint32_t i = 0; i < count; i++) {
        if (i == 0 || test_random(seed) % shape.run_length == 0) {
            number = test_random(seed) % shape.distinct;
            is_null = !required && test_random(seed) % 100 < shape.null_percent;
        }
        if (is_null) {
            column_put_empty(column, CELL_NULL);
        } else if (column->child) {
            uint64_t draw = test_random(seed);
            put_random(column->child, (uint32_t)(draw >> 32) % (draw % 1000 ? 4 : 3000), false, shape, seed);
            column_end_value(column);
        } else {
            put_numbered(column, number, shape.longest);
        }
    }
}

static inline void add_random_rows(struct batch *batch, uint32_t count, struct shape shape, uint64_t *seed)
{
    for (uint32_t i = 0; i < batch->schema->field_count; i++)
        put_random(&batch->columns[i], count, batch->schema->fields[i].required, shape, seed);
    batch_add_read_rows(batch, count);
}

static inline bool cells_equal(const struct column *a, uint32_t a_row, const struct column *b, uint32_t b_row)
{
    if (a->cells[a_row] != b->cells[b_row])
        return false;
    if (!a->child)
        return bytes_equal(column_bytes(a, a_row), column_bytes(b, b_row));
    uint32_t length = a->offsets[a_row + 1] - a->offsets[a_row];
    bool equal = length == b->offsets[b_row + 1] - b->offsets[b_row];
    for (uint32_t i = 0; equal && i < length; i++)
        equal = cells_equal(a->child, a->offsets[a_row] + i, b->child, b->offsets[b_row] + i);
    return equal;
}

/* Checks that `actual` is the rows of `expected` from `first` on. */
static inline void assert_rows(const struct batch *actual, const struct batch *expected, uint32_t first)
{
    for (uint32_t i = 0; i < actual->schema->field_count; i++) {
        const struct column *column = &actual->columns[i];
        uint32_t nulls = 0;
        assert_int_equal(column->count, actual->rows);
        for (uint32_t row = 0; row < actual->rows; row++) {
            nulls += column->cells[row] == CELL_NULL;
            if (!cells_equal(column, row, &expected->columns[i], first + row))
                fail_msg("row %u differs in a column of %s", first + row, type_name(column->type).text);
        }
        assert_int_equal(column->null_count, nulls);
    }
}

static inline void assert_file_holds(struct memory_file *file, const struct batch *expected)
{
    struct error err;
    struct batch *actual = memory_file_rows(file, expected->schema, &err);
    assert_ok(actual);
    assert_int_equal(actual->rows, expected->rows);
    assert_rows(actual, expected, 0);
    batch_destroy(actual);
}

static inline void assert_mentions(const struct error *err, const char *text)
{
    if (!strstr(err->message, text))
        fail_msg("\"%s\" does not mention \"%s\"", err->message, text);
}
