#include "target/lake/output.h"

#define FILE_ROWS (1U << 20)

/* A file's keys are sorted in memory, which takes twice their size. They get twice what its pages do. */
size_t output_file_rows(const struct target *lake)
{
    return MIN(FILE_ROWS, lake->config->writer_memory / sizeof(struct key_entry));
}

static void add_keys(struct output *output, const struct batch *batch)
{
    if (output->rows > output->keys.capacity) {
        output->keys.capacity = output->rows * 2;
        output->keys.items = memory_resize(output->keys.items, output->keys.capacity, sizeof *output->keys.items);
    }
    key_entries(batch, output->table->cache.seed, (uint32_t)output->keys.count,
                output->keys.items + output->keys.count);
    output->keys.count = output->rows;
}

bool output_write(struct output *output, const struct batch *batch, struct error *err)
{
    const struct target_table *table = output->table;
    if (batch->rows == 0)
        return true;
    if (!output->writer && !data_writer_open(table->lake->storage, table->file_prefix, table->layout.schema,
                                             table->lake->config->writer_memory, &output->writer, err))
        return false;
    if (!data_writer_write(output->writer, batch, err))
        return false;

    size_t count = output->rows += batch->rows;
    if (table->lake->config->takes_changes)
        add_keys(output, batch);
    return (count < output_file_rows(table->lake) && data_writer_size(output->writer) < (int64_t)FILE_BYTES) ||
           output_finish(output, err);
}

bool output_finish(struct output *output, struct error *err)
{
    struct data_writer *writer = output->writer;
    struct output_file file = {0};
    output->writer = NULL;
    if (!writer)
        return true;
    if (!data_writer_finish(writer, &file.data, err))
        return false;
    if (output->keys.count && !key_run_build(&output->table->cache, output->keys.items, output->keys.count,
                                             file.data->path, &file.run, err)) {
        discard_file(output->table->lake->storage, file.data->path);
        data_file_release(file.data);
        return false;
    }
    output->keys.count = output->rows = 0;
    ARRAY_PUSH(output->files, file);
    return true;
}

bool output_join_table(struct output *output, struct target_table *table, struct error *err)
{
    if (!output_finish(output, err))
        return false;
    for (size_t i = 0; i < output->files.count; i++) {
        struct lake_file *file = file_set_add(&table->files, output->files.items[i].data);
        if (output->files.items[i].run)
            key_index_add(&table->index, output->files.items[i].run, file);
    }
    output->files.count = 0;
    return true;
}

void output_free(struct output *output)
{
    data_writer_abandon(output->writer);
    for (size_t i = 0; i < output->files.count; i++) {
        discard_file(output->table->lake->storage, output->files.items[i].data->path);
        data_file_release(output->files.items[i].data);
        key_run_remove(output->files.items[i].run);
    }
    free(output->files.items);
    free(output->keys.items);
}
