/* Cuts the rows of a file into row groups. */
#include "format/parquet/column_writer.h"

#define MIN_MEMORY (64 * KIB)

/* Rows that compress very well must still come in groups that engines can share out, and hold decoded. */
#define GROUP_MAX_ROWS (INT64_C(1) << 21)
#define GROUP_MAX_DECODED_BYTES (512 * MIB)

/* About what the footer says of one column or chunk. */
#define FOOTER_BYTES_A_COLUMN 64

struct parquet_writer {
    const struct schema *schema;
    size_t memory;
    struct file_writer file;
    struct footer_writer footer;
    struct column_writer *columns;
    struct parquet_habit *own_habits;
    struct parquet_column_summary *summaries;
    int64_t group_rows;
    size_t group_decoded_bytes;
};

struct parquet_writer *parquet_writer_create(const struct schema *schema, size_t memory, struct parquet_output output)
{
    struct parquet_writer *writer = memory_zeroed(1, sizeof *writer);
    writer->schema = schema_retain(schema);
    writer->memory = MAX(memory, MIN_MEMORY);
    writer->file = (struct file_writer){.output = output, .size = PARQUET_MAGIC_BYTES};
    buffer_puts(&writer->file.pending, PARQUET_MAGIC);
    writer->columns = memory_resize(NULL, schema->field_count, sizeof *writer->columns);
    for (uint32_t i = 0; i < schema->field_count; i++)
        column_writer_init(&writer->columns[i], &schema->fields[i], &writer->file,
                           writer->memory / schema->field_count);
    writer->own_habits = memory_zeroed(schema->field_count, sizeof *writer->own_habits);
    parquet_writer_share_habits(writer, writer->own_habits);
    return writer;
}

void parquet_writer_share_habits(struct parquet_writer *writer, struct parquet_habit *habits)
{
    for (uint32_t i = 0; i < writer->schema->field_count; i++)
        column_writer_use_habit(&writer->columns[i], &habits[i]);
}

static bool end_group(struct parquet_writer *writer, struct error *err)
{
    if (writer->group_rows == 0)
        return true;
    footer_writer_add_group(&writer->footer, writer->file.size, writer->group_rows);
    writer->group_rows = 0;
    writer->group_decoded_bytes = 0;
    for (uint32_t i = 0; i < writer->schema->field_count; i++)
        if (!column_writer_end_chunk(&writer->columns[i], &writer->footer, err))
            return false;
    return true;
}

static bool check_cells(const struct schema *schema, const struct batch *batch, struct error *err)
{
    for (uint32_t i = 0; i < schema->field_count; i++) {
        const struct field *field = &schema->fields[i];
        if (batch->columns[i].absent_count)
            return error_set(err, ERROR_FAILED, "column %s has a cell whose value is unknown", field->name);
        if (field->required && batch->columns[i].null_count)
            return error_set(err, ERROR_TABLE,
                             "column %s is required, but a row has NULL in it. Give the row a value, or choose a key "
                             "that is never NULL",
                             field->name);
    }
    return true;
}

bool parquet_write(struct parquet_writer *writer, const struct batch *batch, struct error *err)
{
    const struct schema *schema = writer->schema;
    if (batch->rows == 0)
        return true;
    if (!check_cells(schema, batch, err))
        return false;
    size_t row_bytes = 1;
    for (uint32_t i = 0; i < schema->field_count; i++)
        row_bytes += (column_memory(&batch->columns[i]) + batch->rows - 1) / batch->rows;

    /* Memory is checked after each slice, so that a large batch cannot overshoot it by much. */
    size_t slice_rows = MAX(writer->memory / 8 / row_bytes, 1);
    for (uint32_t first = 0; first < batch->rows;) {
        uint32_t count = (uint32_t)MIN(batch->rows - first, slice_rows);
        size_t memory = 0;
        for (uint32_t i = 0; i < schema->field_count; i++) {
            if (!column_writer_put(&writer->columns[i], &batch->columns[i], first, first + count, err))
                return error_wrap(err, "column %s", schema->fields[i].name);
            memory += column_writer_memory(&writer->columns[i]);
        }
        first += count;
        writer->group_rows += count;
        writer->group_decoded_bytes += count * row_bytes;
        bool full = memory >= writer->memory || writer->group_rows >= GROUP_MAX_ROWS ||
                    writer->group_decoded_bytes >= GROUP_MAX_DECODED_BYTES;
        if (full && !end_group(writer, err))
            return false;
    }
    return true;
}

int64_t parquet_writer_size(const struct parquet_writer *writer)
{
    int64_t size = writer->file.size + (int64_t)(writer->footer.metadata.size + writer->footer.indexes.size);
    for (uint32_t i = 0; i < writer->schema->field_count; i++)
        size += column_writer_size(&writer->columns[i]) + FOOTER_BYTES_A_COLUMN;
    return size;
}

bool parquet_finish(struct parquet_writer *writer, struct parquet_summary *summary, struct error *err)
{
    const struct schema *schema = writer->schema;
    if (!end_group(writer, err) || !footer_writer_write(&writer->footer, schema, &writer->file, err) ||
        !file_writer_flush(&writer->file, err))
        return false;
    writer->summaries = memory_resize(writer->summaries, schema->field_count, sizeof *writer->summaries);
    for (uint32_t i = 0; i < schema->field_count; i++)
        writer->summaries[i] = column_writer_summary(&writer->columns[i]);
    *summary = (struct parquet_summary){
        .rows = writer->footer.rows,
        .size = writer->file.size,
        .columns = writer->summaries,
        .row_group_offsets = writer->footer.group_offsets.items,
        .row_group_count = writer->footer.group_offsets.count,
    };
    return true;
}

void parquet_writer_destroy(struct parquet_writer *writer)
{
    if (!writer)
        return;
    for (uint32_t i = 0; i < writer->schema->field_count; i++)
        column_writer_free(&writer->columns[i]);
    footer_writer_free(&writer->footer);
    file_writer_free(&writer->file);
    schema_release(writer->schema);
    free(writer->columns);
    free(writer->own_habits);
    free(writer->summaries);
    free(writer);
}
