#include "target/lake/changes.h"

#include "base/clock.h"
#include "model/cast.h"
#include "target/lake/appends.h"
#include "target/lake/completion.h"
#include "target/lake/head_start.h"

#define KEPT_BUFFER_BYTES (8 * MIB)
#define KEPT_BUFFER_MS 30000

/* ---- The buffer ---- */

void lake_write(struct target_writer *writer, const struct batch *batch)
{
    if (!writer->buffer)
        writer->buffer = batch_create(writer->table->layout->shape);
    cast_batch(writer->buffer, batch);
    head_start_advance(writer);
}

static bool has_rows(const struct batch *batch)
{
    return batch && batch->rows;
}

size_t lake_buffered(const struct target_writer *writer)
{
    const struct batch *buffer = writer->buffer;
    /* Folding takes two key entries a row, which in a narrow table is more than the row. */
    return (has_rows(buffer) ? batch_memory(buffer) + buffer->rows * 2 * sizeof(struct key_entry) : 0) +
           (has_rows(writer->orphans) ? batch_memory(writer->orphans) : 0) + (writer->head_start != NULL);
}

static void replace_batch(struct batch **slot, struct batch *batch)
{
    batch_destroy(*slot);
    *slot = batch;
}

static void reshape(struct batch **batch, const struct layout *layout)
{
    if (!*batch || layout_fits(layout, (*batch)->schema))
        return;
    struct batch *reshaped = batch_create(layout->shape);
    cast_batch(reshaped, *batch);
    replace_batch(batch, reshaped);
}

void writer_reshape(struct target_writer *writer)
{
    reshape(&writer->buffer, writer->table->layout);
    reshape(&writer->orphans, writer->table->layout);
}

static void forget_cutoffs(struct target_writer *writer)
{
    map_free(&writer->cutoffs);
    arena_free(&writer->arena);
}

static void drop_buffer(struct target_writer *writer)
{
    struct target_writer *keeper = writer;
    atomic_compare_exchange_strong(&writer->table->lake->buffer_keeper, &keeper, NULL);
    replace_batch(&writer->buffer, NULL);
    forget_cutoffs(writer);
}

/*
 * A writer that fills a large buffer will soon fill another, and fresh memory is slow to touch. So one such writer
 * keeps its memory.
 */
static void empty_buffer(struct target_writer *writer)
{
    struct target *lake = writer->table->lake;
    struct target_writer *keeper = NULL;
    if (batch_memory(writer->buffer) >= KEPT_BUFFER_BYTES &&
        (atomic_compare_exchange_strong(&lake->buffer_keeper, &keeper, writer) || keeper == writer)) {
        batch_clear(writer->buffer);
        lake->buffer_kept_ms = clock_steady_ms();
    } else {
        drop_buffer(writer);
    }
}

void lake_expire_kept_buffer(struct target *lake)
{
    struct target_writer *keeper = lake->buffer_keeper;
    if (keeper && !has_rows(keeper->buffer) && clock_steady_ms() - lake->buffer_kept_ms > KEPT_BUFFER_MS)
        drop_buffer(keeper);
}

/*
 * A shard's cutoff is a number of rows. Those of them that are the shard's are dropped, but only before the next flush,
 * so that dropping every shard costs one pass over the buffer.
 */
static void apply_cutoffs(const struct target_table *table, const struct map *cutoffs, struct batch **batch)
{
    const struct column *shards = &(*batch)->columns[schema_find_id((*batch)->schema, table->shard_id, 0)];
    uint32_t *kept = memory_resize(NULL, (*batch)->rows, sizeof *kept);
    uint32_t count = 0;
    for (uint32_t row = 0; row < (*batch)->rows; row++) {
        const uint32_t *cutoff = map_get(cutoffs, column_bytes(shards, row));
        if (!cutoff || row >= *cutoff)
            kept[count++] = row;
    }
    if (count < (*batch)->rows) {
        struct batch *rest = batch_create((*batch)->schema);
        batch_gather(rest, *batch, kept, count);
        replace_batch(batch, rest);
    }
    free(kept);
}

void writer_drop_buffered(struct target_writer *writer, const char *shard)
{
    if (!shard) {
        head_start_drop(writer);
        drop_buffer(writer);
        replace_batch(&writer->orphans, NULL);
        return;
    }
    if (has_rows(writer->buffer)) {
        uint32_t *cutoff = arena_alloc(&writer->arena, 1, sizeof *cutoff);
        *cutoff = writer->buffer->rows;
        map_put(&writer->cutoffs, bytes_of_text(shard), cutoff);
    }
    if (has_rows(writer->orphans)) {
        struct map cutoffs = {0};
        map_put(&cutoffs, bytes_of_text(shard), &writer->orphans->rows);
        apply_cutoffs(writer->table, &cutoffs, &writer->orphans);
        map_free(&cutoffs);
    }
}

/* ---- Flushing ---- */

void writer_drop_dead_files(struct target_writer *writer)
{
    struct file_set *set = &writer->table->files;
    bool any = false;
    for (size_t i = 0; i < set->files.count; i++) {
        struct lake_file *file = set->files.items[i];
        if (file->writer == writer && !file->staged && !file_set_shows(set, file, writer))
            file->leaving = true;
        any = any || file->leaving;
    }
    if (any)
        table_drop_leaving(writer->table);
}

struct folded {
    const struct batch *changes;
    struct fold fold;
};

static struct origin find_folded(const void *self, uint32_t row, uint32_t column)
{
    const struct folded *folded = self;
    struct origin origin = fold_origin(&folded->fold, folded->changes, row, column);
    /* A key that repeats names no one row. */
    return origin.kind == ORIGIN_STORED && folded->changes->schema->repeats ? (struct origin){ORIGIN_NONE} : origin;
}

static bool merge_changes(struct target_writer *writer, const struct batch *changes, struct output *output,
                          struct error *err)
{
    struct target_table *table = writer->table;
    if (!table_load_index(table, writer, err))
        return false;
    struct folded folded = {changes};
    struct fold *fold = &folded.fold;
    fold_batch(changes, table->layout->cache.seed, fold);
    struct stored_row *stored = fold->previous ? memory_zeroed(fold->key_count, sizeof *stored) : NULL;
    key_index_kill(&table->index, writer, fold->keys, fold->key_count, stored);
    bool ok = write_whole_rows(output, changes, fold->survivors, fold->survivor_count,
                               (struct origins){find_folded, &folded, stored}, writer->orphans, err);
    free(stored);
    fold_free(fold);
    return ok;
}

bool writer_apply_buffer(struct target_writer *writer, struct error *err)
{
    struct target_table *table = writer->table;
    if (writer->cutoffs.count)
        apply_cutoffs(table, &writer->cutoffs, &writer->buffer);
    forget_cutoffs(writer);
    bool had_head_start = writer->head_start;
    if (!head_start_join(writer, err))
        return false;
    if (!has_rows(writer->buffer)) {
        if (had_head_start) /* it leaves the buffer's memory, which no budget counts */
            drop_buffer(writer);
        return true;
    }

    struct batch changes = *writer->buffer;
    changes.schema = table->layout->stored;
    if (!writer->orphans && batch_has_absent_cells(&changes))
        writer->orphans = batch_create(table->layout->shape);
    struct output output = {.plan = table_output_plan(table)};
    bool ok = (table->appends ? append_changes : merge_changes)(writer, &changes, &output, err) &&
              table_join_output(table, writer, &output, err);
    output_free(&output);
    empty_buffer(writer);
    writer_drop_dead_files(writer);
    return ok;
}

bool lake_flush(struct target_writer *writer, struct batch **orphans, struct error *err)
{
    bool ok = writer_apply_buffer(writer, err);
    *orphans = NULL;
    if (ok && has_rows(writer->orphans)) {
        *orphans = batch_create(writer->table->layout->given);
        cast_batch(*orphans, writer->orphans);
    }
    replace_batch(&writer->orphans, NULL);
    return ok;
}

/* ---- The writer ---- */

struct target_writer *lake_writer_open(struct target_table *table)
{
    struct target_writer *writer = memory_zeroed(1, sizeof *writer);
    writer->table = table;
    ARRAY_PUSH(table->writers, writer);
    return writer;
}

void writer_drop_everything(struct target_writer *writer)
{
    struct file_set *set = &writer->table->files;
    writer_drop_buffered(writer, NULL);
    for (size_t i = 0; i < set->files.count; i++) {
        set->files.items[i]->leaving = set->files.items[i]->writer == writer;
        lake_file_revive(set->files.items[i], writer, NULL);
    }
    if (set->replacer == writer)
        set->replacer = NULL;
    table_drop_leaving(writer->table);
}

void lake_writer_close(struct target_writer *writer)
{
    struct target_table *table = writer->table;
    writer_drop_everything(writer);
    size_t at = 0;
    while (table->writers.items[at] != writer)
        at++;
    table->writers.items[at] = table->writers.items[--table->writers.count];
    free(writer);
}
