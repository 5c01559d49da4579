#include "target/lake/changes.h"

#include "base/clock.h"
#include "target/lake/completion.h"

#define KEPT_BUFFER_BYTES (8 * MIB)
#define KEPT_BUFFER_MS 30000

void lake_write(struct target_table *table, const struct batch *batch)
{
    if (!table->buffer)
        table->buffer = batch_create(batch->schema);
    batch_append(table->buffer, batch, 0, batch->rows);
}

static bool is_buffering(const struct target_table *table)
{
    return table->buffer && table->buffer->rows;
}

void lake_drop_buffer(struct target_table *table)
{
    struct target_table *keeper = table;
    atomic_compare_exchange_strong(&table->lake->buffer_keeper, &keeper, NULL);
    batch_destroy(table->buffer);
    table->buffer = NULL;
}

/*
 * A table that fills a large buffer will soon fill another, and fresh memory is slow to touch. So one such table keeps
 * its memory.
 */
static void empty_buffer(struct target_table *table)
{
    struct target_table *keeper = NULL;
    if (batch_memory(table->buffer) >= KEPT_BUFFER_BYTES &&
        (atomic_compare_exchange_strong(&table->lake->buffer_keeper, &keeper, table) || keeper == table)) {
        batch_clear(table->buffer);
        table->lake->buffer_kept_ms = clock_steady_ms();
    } else {
        lake_drop_buffer(table);
    }
}

void lake_expire_kept_buffer(struct target *lake)
{
    struct target_table *keeper = lake->buffer_keeper;
    if (keeper && !is_buffering(keeper) && clock_steady_ms() - lake->buffer_kept_ms > KEPT_BUFFER_MS)
        lake_drop_buffer(keeper);
}

size_t lake_buffered(const struct target_table *table)
{
    /* Folding takes two key entries a row, which in a narrow table is more than the row. */
    return is_buffering(table) ? batch_memory(table->buffer) + table->buffer->rows * 2 * sizeof(struct key_entry) : 0;
}

static bool write_rows(struct output *output, const struct batch *from, const uint32_t *rows, uint32_t count,
                       struct error *err)
{
    size_t fitting = (size_t)from->rows * BATCH_BYTES / batch_memory(from);
    uint32_t step = (uint32_t)MAX(MIN(fitting, BATCH_ROWS), 1);
    struct batch *part = batch_create(from->schema);
    bool ok = true;
    for (uint32_t done = 0; ok && done < count; done += step) {
        batch_clear(part);
        batch_gather(part, from, rows + done, MIN(count - done, step));
        ok = output_write(output, part, err);
    }
    batch_destroy(part);
    return ok;
}

static void drop_dead_files(struct target_table *table)
{
    for (size_t i = table->files.files.count; i-- > 0;) {
        struct lake_file *file = table->files.files.items[i];
        if (file->newly_dead && lake_file_live_rows(file) == 0) {
            key_index_forget(&table->index, file);
            file_set_drop(&table->files, file);
        }
    }
}

static bool apply(struct target_table *table, const struct batch *changes, struct batch **orphans, struct error *err)
{
    struct fold fold;
    fold_batch(changes, table->cache.seed, &fold);
    struct stored_row *stored = fold.previous ? memory_zeroed(fold.key_count, sizeof *stored) : NULL;
    key_index_kill(&table->index, fold.keys, fold.key_count, stored);

    struct output output = {.table = table};
    bool ok = (!stored || complete_rows(&output, changes, &fold, stored, orphans, err)) &&
              write_rows(&output, changes, fold.survivors, fold.survivor_count, err) &&
              output_join_table(&output, table, err);
    output_free(&output);
    free(stored);
    fold_free(&fold);
    return ok;
}

bool lake_flush(struct target_table *table, struct batch **orphans, struct error *err)
{
    *orphans = NULL;
    if (!is_buffering(table))
        return true;
    bool ok = file_set_load(&table->files, table->iceberg, err) &&
              key_index_prepare(&table->index, &table->cache, &table->files, table->layout.schema, table->lake->storage,
                                err) &&
              apply(table, table->buffer, orphans, err);
    empty_buffer(table);
    if (ok) {
        drop_dead_files(table);
    } else {
        batch_destroy(*orphans);
        *orphans = NULL;
    }
    return ok;
}

bool lake_read(struct target_table *table, const uint32_t *fields, uint32_t count, struct sink sink, struct error *err)
{
    const struct schema *wanted = schema_project(table->layout.schema, fields, count);
    bool ok = file_set_load(&table->files, table->iceberg, err);
    for (size_t i = 0; ok && i < table->files.files.count; i++) {
        const struct lake_file *file = table->files.files.items[i];
        ok = lake_file_scan(table->lake->storage, file, wanted, sink, err);
    }
    schema_release(wanted);
    return ok;
}
