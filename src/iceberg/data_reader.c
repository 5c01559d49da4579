#include <inttypes.h>

#include "iceberg/metrics.h"

struct data_reader {
    const struct data_file *file;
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
           error_set(err, ERROR_TABLE, "%s has %" PRId64 " rows, but its manifest says %" PRId64, reader->file->path,
                     parquet_reader_rows(parquet), reader->file->rows);
}

bool data_reader_open(struct storage *storage, const struct data_file *file, const struct schema *schema,
                      struct data_reader **reader, struct error *err)
{
    struct data_reader *opened = memory_zeroed(1, sizeof *opened);
    opened->file = data_file_retain(file);
    if (!download_open(storage, file->path, &opened->download, err) || !open_parquet(opened, schema, err)) {
        data_reader_close(opened);
        return false;
    }
    *reader = opened;
    return true;
}

bool data_reader_read(struct data_reader *reader, uint32_t limit, struct batch *batch, struct error *err)
{
    return parquet_read(reader->parquet, limit, batch, err) || error_wrap(err, "reading %s", reader->file->path);
}

bool data_reader_skip_to(struct data_reader *reader, int64_t row, struct error *err)
{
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
