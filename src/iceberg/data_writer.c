/* Writes data files and position delete files. */
#include "base/random.h"
#include "iceberg/metrics.h"
#include "iceberg/position_deletes.h"

#define DELETE_WRITER_MEMORY (16 * MIB)

struct data_writer {
    char *path;
    const struct schema *schema;
    struct upload *upload;
    struct parquet_writer *parquet;
    struct buffer partition;
    uint32_t whole_bounds_id;
};

static bool write_output(void *upload, struct bytes bytes, struct error *err)
{
    return upload_write(upload, bytes, err);
}

static bool open_writer(struct storage *storage, const char *prefix, const char *suffix, const struct schema *schema,
                        size_t memory, struct data_writer **writer, struct error *err)
{
    char *path = text_format("%s%s%s.parquet", prefix, random_uuid().text, suffix);
    struct upload *upload;
    if (!upload_begin(storage, path, &upload, err)) {
        free(path);
        return false;
    }
    *writer = memory_alloc(sizeof **writer);
    **writer =
        (struct data_writer){path, schema_retain(schema), upload,
                             parquet_writer_create(schema, memory, (struct parquet_output){write_output, upload})};
    return true;
}

bool data_writer_open(struct storage *storage, const char *prefix, const struct schema *schema, size_t memory,
                      struct data_writer **writer, struct error *err)
{
    return open_writer(storage, prefix, "", schema, memory, writer, err);
}

void data_writer_set_partition(struct data_writer *writer, struct bytes partition)
{
    writer->partition.size = 0;
    buffer_append(&writer->partition, partition.data, partition.size);
}

void data_writer_keep_whole_bounds(struct data_writer *writer, uint32_t field_id)
{
    writer->whole_bounds_id = field_id;
}

void data_writer_share_habits(struct data_writer *writer, struct parquet_habit *habits)
{
    parquet_writer_share_habits(writer->parquet, habits);
}

bool data_writer_write(struct data_writer *writer, const struct batch *batch, struct error *err)
{
    return parquet_write(writer->parquet, batch, err);
}

int64_t data_writer_size(const struct data_writer *writer)
{
    return parquet_writer_size(writer->parquet);
}

void data_writer_abandon(struct data_writer *writer)
{
    if (!writer)
        return;
    parquet_writer_destroy(writer->parquet);
    upload_abandon(writer->upload);
    schema_release(writer->schema);
    buffer_free(&writer->partition);
    free(writer->path);
    free(writer);
}

/* The paths are those that a delete file names first and last, and NULL for a data file. */
static bool finish(struct data_writer *writer, const char *first_path, const char *last_path,
                   const struct data_file **file, struct error *err)
{
    struct parquet_summary summary;
    bool ok = parquet_finish(writer->parquet, &summary, err);
    if (ok) {
        ok = upload_finish(writer->upload, err);
        writer->upload = NULL;
    }
    if (ok) {
        struct buffer metrics = {0};
        if (first_path)
            metrics_of_deletes(writer->schema, &summary, first_path, last_path, &metrics);
        else
            metrics_of_data(writer->schema, &summary, writer->whole_bounds_id, &metrics);
        *file = data_file_create(bytes_of_text(writer->path), first_path ? CONTENT_POSITION_DELETES : CONTENT_DATA,
                                 summary.rows, summary.size, buffer_bytes(&writer->partition),
                                 bytes_of_text(FORMAT_PARQUET), buffer_bytes(&metrics));
        buffer_free(&metrics);
    }
    data_writer_abandon(writer);
    return ok;
}

bool data_writer_finish(struct data_writer *writer, const struct data_file **file, struct error *err)
{
    return finish(writer, NULL, NULL, file, err);
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(((const struct file_rows *)a)->path, ((const struct file_rows *)b)->path);
}

/* Adds to `batch`, and writes it whenever it is full. */
static bool write_positions(struct data_writer *writer, struct batch *batch, const char *path,
                            const roaring_bitmap_t *rows, struct error *err)
{
    struct bytes path_bytes = bytes_of_text(path);
    roaring_uint32_iterator_t row;
    for (roaring_init_iterator(rows, &row); row.has_value; roaring_advance_uint32_iterator(&row)) {
        batch_add_row(batch, OP_READ, 0);
        column_put_bytes(&batch->columns[DELETE_PATH], path_bytes);
        column_put_i64(&batch->columns[DELETE_POSITION], row.current_value);
        if (batch->rows == BATCH_ROWS) {
            if (!data_writer_write(writer, batch, err))
                return false;
            batch_clear(batch);
        }
    }
    return true;
}

static bool write_deletes(struct data_writer *writer, const struct file_rows *deletes, size_t count, struct error *err)
{
    struct batch *batch = batch_create(writer->schema);
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        roaring_bitmap_t *rows = roaring_bitmap_copy(deletes[i].rows);
        while (i + 1 < count && text_equal(deletes[i].path, deletes[i + 1].path))
            roaring_bitmap_or_inplace(rows, deletes[++i].rows);
        ok = write_positions(writer, batch, deletes[i].path, rows, err);
        roaring_bitmap_free(rows);
    }
    ok = ok && (!batch->rows || data_writer_write(writer, batch, err));
    batch_destroy(batch);
    return ok;
}

bool delete_file_write(struct storage *storage, const char *prefix, struct bytes partition, struct file_rows *deletes,
                       size_t count, const struct data_file **file, struct error *err)
{
    if (count)
        qsort(deletes, count, sizeof *deletes, compare_paths);
    for (; count && roaring_bitmap_is_empty(deletes->rows); count--)
        deletes++;
    while (count && roaring_bitmap_is_empty(deletes[count - 1].rows))
        count--;
    if (!count)
        return error_set(err, ERROR_FAILED, "a delete file must delete at least one row");

    const struct schema *schema = position_delete_schema();
    struct data_writer *writer = NULL;
    bool ok = open_writer(storage, prefix, "-deletes", schema, DELETE_WRITER_MEMORY, &writer, err) &&
              write_deletes(writer, deletes, count, err);
    schema_release(schema);
    if (!ok) {
        data_writer_abandon(writer);
        return false;
    }
    data_writer_set_partition(writer, partition);
    return finish(writer, deletes[0].path, deletes[count - 1].path, file, err);
}
