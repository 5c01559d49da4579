#include <inttypes.h>

#include "iceberg/defaults.h"
#include "iceberg/lineage.h"
#include "iceberg/metrics.h"

struct data_reader {
    const struct data_file *file;
    const struct schema *schema; /* the Parquet reader holds a reference */
    int64_t row;
    struct download *download;
    struct parquet_reader *parquet;
};

static bool read_input(void *download, int64_t offset, void *into, size_t size, struct error *err)
{
    return download_read(download, offset, into, size, err);
}

static bool open_parquet(struct data_reader *reader, const struct schema *schema, struct error *err)
{
    struct parquet_input input = {read_input, reader->download, download_size(reader->download)};
    struct parquet_reader *parquet;
    if (!parquet_reader_open(input, schema, &parquet, err))
        return error_wrap(err, "reading %s", reader->file->path);
    reader->parquet = parquet;
    return parquet_reader_rows(parquet) == reader->file->rows ||
           error_set(err, ERROR_TABLE,
                     "%s has %" PRId64 " rows, but its manifest says %" PRId64
                     ". Restore the file or copy the table again",
                     reader->file->path, parquet_reader_rows(parquet), reader->file->rows);
}

bool data_reader_open(struct storage *storage, const struct data_file *file, const struct schema *schema,
                      struct data_reader **reader, struct error *err)
{
    struct data_reader *opened = memory_zeroed(1, sizeof *opened);
    opened->file = data_file_retain(file);
    opened->schema = schema;
    if (!download_open(storage, file->path, &opened->download, err) || !open_parquet(opened, schema, err)) {
        data_reader_close(opened);
        return false;
    }
    *reader = opened;
    return true;
}

/* Gives each NULL from `first` on the value `start`, plus `step` for every row since. */
static void inherit(struct column *column, uint32_t first, int64_t start, int64_t step)
{
    for (uint32_t row = first; row < column->count; row++) {
        if (column->cells[row] == CELL_VALUE)
            continue;
        int64_t value = start + step * (row - first);
        memcpy(column->slots + row * sizeof value, &value, sizeof value);
        column->cells[row] = CELL_VALUE;
        column->null_count--;
    }
}

static void complete_rows(const struct data_reader *reader, struct batch *batch, uint32_t first)
{
    const struct data_file *file = reader->file;
    for (uint32_t i = 0; i < reader->schema->field_count; i++) {
        const struct field *field = &reader->schema->fields[i];
        struct column *column = &batch->columns[i];
        if (field->id == ROW_ID_FIELD && file->first_row_id != UNKNOWN) {
            inherit(column, first, file->first_row_id + reader->row, 1);
        } else if (field->id == LAST_SEQUENCE_FIELD && file->sequence != UNKNOWN) {
            inherit(column, first, file->sequence, 0);
        } else if (field->initial_default && !parquet_reader_has(reader->parquet, i)) {
            column_truncate(column, first);
            default_repeat(column, field->initial_default, batch->rows - first);
        }
    }
}

bool data_reader_read(struct data_reader *reader, uint32_t limit, struct batch *batch, struct error *err)
{
    uint32_t first = batch->rows;
    if (!parquet_read(reader->parquet, limit, batch, err))
        return error_wrap(err, "reading %s", reader->file->path);
    complete_rows(reader, batch, first);
    reader->row += batch->rows - first;
    return true;
}

bool data_reader_skip_to(struct data_reader *reader, int64_t row, struct error *err)
{
    reader->row = row;
    return parquet_skip_to(reader->parquet, row, err) || error_wrap(err, "reading %s", reader->file->path);
}

void data_reader_close(struct data_reader *reader)
{
    if (!reader)
        return;
    parquet_reader_destroy(reader->parquet);
    download_close(reader->download);
    data_file_release(reader->file);
    free(reader);
}
