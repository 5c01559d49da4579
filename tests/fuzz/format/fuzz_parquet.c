/*
 * Reads arbitrary bytes as a Parquet file, and checks that whatever was read survives being written and read again.
 * Uncompressed files with the field ids below make the best seeds.
 */
#include "format/parquet/parquet.h"
#include "model/print.h"

#define MAX_READS 6

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char *const types[] = {"long",      "string", "boolean",   "double",      "decimal(38,2)",
                                    "timestamp", "int",    "list<int>", "list<binary>"};

static bool read_bytes(void *self, int64_t offset, void *into, size_t size, struct error *err)
{
    (void)err;
    const struct bytes *file = self;
    if (offset < 0 || (size_t)offset > file->size || size > file->size - (size_t)offset)
        abort();
    memcpy(into, file->data + offset, size);
    return true;
}

static bool write_bytes(void *self, struct bytes bytes, struct error *err)
{
    (void)err;
    buffer_append(self, bytes.data, bytes.size);
    return true;
}

/* Skips `gap` rows before each read of `limit`. */
static bool read_rows(struct bytes file, uint32_t gap, uint32_t limit, struct batch *rows)
{
    struct error err;
    struct parquet_reader *reader = NULL;
    bool ok =
        parquet_reader_open((struct parquet_input){read_bytes, &file, (int64_t)file.size}, rows->schema, &reader, &err);
    for (int64_t reads = 1; ok && reads <= MAX_READS; reads++)
        ok = parquet_skip_to(reader, MIN(rows->rows + reads * gap, parquet_reader_rows(reader)), &err) &&
             parquet_read(reader, limit, rows, &err);
    parquet_reader_destroy(reader);
    return ok;
}

static void print_rows(struct buffer *text, const struct batch *rows)
{
    for (uint32_t i = 0; i < rows->schema->field_count; i++) {
        for (uint32_t row = 0; row < rows->rows; row++) {
            const struct column *column = &rows->columns[i];
            struct bytes value = column->child ? bytes_of("", 0) : column_bytes(column, row);
            buffer_u8(text, column->cells[row]);
            buffer_append(text, value.data, value.size);
            if (column->child)
                print_cell(text, column, row);
        }
    }
}

static void check_round_trip(const struct batch *rows)
{
    struct error err;
    struct buffer file = {0};
    struct parquet_summary summary;
    struct parquet_writer *writer =
        parquet_writer_create(rows->schema, MIB, (struct parquet_output){write_bytes, &file});
    struct batch *again = batch_create(rows->schema);
    if (!parquet_write(writer, rows, &err) || !parquet_finish(writer, &summary, &err) ||
        !read_rows(buffer_bytes(&file), 0, BATCH_ROWS, again))
        abort();
    struct buffer before = {0};
    struct buffer after = {0};
    print_rows(&before, rows);
    print_rows(&after, again);
    if (!bytes_equal(buffer_bytes(&before), buffer_bytes(&after)))
        abort();
    buffer_free(&before);
    buffer_free(&after);
    buffer_free(&file);
    batch_destroy(again);
    parquet_writer_destroy(writer);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct schema *schema = schema_create("fuzz", "rows", COUNT_OF(types));
    for (uint32_t i = 0; i < schema->field_count; i++) {
        schema->fields[i] = (struct field){.id = i + 1, .element_id = i + 101, .name = types[i]};
        type_parse(types[i], &schema->fields[i].type);
    }
    struct batch *rows = batch_create(schema);
    read_rows(bytes_of(data, size), 7, 1, rows);
    batch_clear(rows);
    if (read_rows(bytes_of(data, size), 0, 20, rows) && batch_memory(rows) < BATCH_BYTES)
        check_round_trip(rows);
    batch_destroy(rows);
    schema_release(schema);
    return 0;
}
