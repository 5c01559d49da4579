/*
 * Bounds settle most files. Any other has its shard column read, and since the other shards will often be asked for
 * next, the rows of all of them are kept until the table's next commit.
 */
#include "target/lake/shards.h"

#include "model/cast.h"
#include "target/lake/changes.h"
#include "target/lake/file_rows.h"

struct file_shards {
    struct map by_shard;
    ARRAY(roaring_bitmap_t *) rows;
    uint32_t rows_read;
};

static void free_file_shards(struct file_shards *shards)
{
    for (size_t i = 0; i < shards->rows.count; i++)
        roaring_bitmap_free(shards->rows.items[i]);
    free(shards->rows.items);
    map_free(&shards->by_shard);
    free(shards);
}

void shard_cache_clear(struct shard_cache *cache)
{
    for (size_t i = 0; i < cache->files.count; i++)
        free_file_shards(cache->files.items[i]);
    free(cache->files.items);
    map_free(&cache->by_path);
    *cache = (struct shard_cache){0};
}

static bool sort_into_shards(void *self, const struct batch *batch, struct error *err)
{
    (void)err;
    struct file_shards *shards = self;
    for (uint32_t first = 0, end = 0; first < batch->rows; first = end) {
        struct bytes shard = column_bytes(batch->columns, first);
        while (end < batch->rows && bytes_equal(column_bytes(batch->columns, end), shard))
            end++;
        roaring_bitmap_t *rows = map_get(&shards->by_shard, shard);
        if (!rows) {
            rows = roaring_bitmap_create();
            map_put(&shards->by_shard, shard, rows);
            ARRAY_PUSH(shards->rows, rows);
        }
        if (end == first + 1)
            roaring_bitmap_add(rows, shards->rows_read + first);
        else
            roaring_bitmap_add_range(rows, shards->rows_read + first, (uint64_t)shards->rows_read + end);
    }
    shards->rows_read += batch->rows;
    return true;
}

static bool read_shards(const struct target_table *table, const struct data_file *file, struct file_shards *shards,
                        struct error *err)
{
    uint32_t column = schema_find_id(table->layout->given, table->shard_id, 0);
    const struct schema *schema = schema_project(table->layout->stored, &column, 1);
    bool ok = live_file_scan(table->lake->storage, &(struct live_file){file}, schema,
                             (struct sink){sort_into_shards, shards}, err);
    schema_release(schema);
    return ok;
}

/* Takes over `shards`. */
static void remember(struct target_table *table, const struct data_file *file, struct file_shards *shards)
{
    struct shard_cache *cache = &table->shards;
    size_t bytes = 0;
    for (size_t i = 0; i < shards->rows.count; i++)
        bytes += roaring_bitmap_portable_size_in_bytes(shards->rows.items[i]) + 128;
    if (cache->bytes + bytes > table->lake->config->writer_memory) {
        free_file_shards(shards);
        return;
    }
    cache->bytes += bytes;
    map_put(&cache->by_path, bytes_of_text(file->path), shards);
    ARRAY_PUSH(cache->files, shards);
}

static roaring_bitmap_t *copy_rows(const struct file_shards *shards, const char *shard)
{
    const roaring_bitmap_t *rows = map_get(&shards->by_shard, bytes_of_text(shard));
    return rows ? roaring_bitmap_copy(rows) : NULL;
}

static enum presence find_presence(const struct target_table *table, struct lake_file *file, const char *shard)
{
    if (!shard || file->shard)
        return !shard || text_equal(file->shard, shard) ? IN_EVERY_ROW : IN_NO_ROW;
    enum presence presence = data_file_holds(file->data, layout_field(table->layout, table->shard_id)->id, shard);
    if (presence == IN_EVERY_ROW)
        file->shard = text_copy(shard);
    return presence;
}

/* Dead rows too. The caller frees `*rows`, which is NULL if there is none. */
static bool rows_of_shard(struct target_table *table, struct lake_file *file, const char *shard,
                          roaring_bitmap_t **rows, struct error *err)
{
    enum presence presence = find_presence(table, file, shard);
    *rows = presence == IN_EVERY_ROW ? file_every_row(file->data) : NULL;
    if (presence != IN_SOME_ROWS)
        return true;
    struct file_shards *shards = map_get(&table->shards.by_path, bytes_of_text(file->data->path));
    if (shards) {
        *rows = copy_rows(shards, shard);
        return true;
    }
    shards = memory_zeroed(1, sizeof *shards);
    if (!read_shards(table, file->data, shards, err)) {
        free_file_shards(shards);
        return false;
    }
    *rows = copy_rows(shards, shard);
    remember(table, file->data, shards);
    return true;
}

static bool find_live_rows(struct target_writer *writer, struct lake_file *file, const char *shard,
                           shard_part_list *parts, struct error *err)
{
    roaring_bitmap_t *rows = NULL;
    if (file_set_shows(&writer->table->files, file, writer) && !rows_of_shard(writer->table, file, shard, &rows, err))
        return false;
    if (!rows)
        return true;
    lake_file_keep_live(file, writer, rows);
    if (roaring_bitmap_is_empty(rows))
        roaring_bitmap_free(rows);
    else
        ARRAY_PUSH(*parts, (struct shard_part){file, rows});
    return true;
}

bool shard_find_rows(struct target_writer *writer, const char *shard, shard_part_list *parts, struct error *err)
{
    struct target_table *table = writer->table;
    bool ok = table_load_files(table, writer, err);
    for (size_t i = 0; ok && i < table->files.files.count; i++)
        ok = find_live_rows(writer, table->files.files.items[i], shard, parts, err);
    return ok;
}

void shard_part_list_clear(shard_part_list *parts)
{
    for (size_t i = 0; i < parts->count; i++)
        roaring_bitmap_free(parts->items[i].rows);
    free(parts->items);
    *parts = (shard_part_list){0};
}

/* ---- Reading ---- */

/* Stored columns are given back under the caller's ids and types. */
struct reading {
    const struct schema *shape;
    struct batch *given;
    struct sink sink;
};

static bool give_back(void *self, const struct batch *batch, struct error *err)
{
    const struct reading *reading = self;
    struct batch shaped = *batch;
    shaped.schema = reading->shape;
    batch_clear(reading->given);
    cast_batch(reading->given, &shaped);
    if (reading->given->bad.count)
        return error_set(err, ERROR_TABLE, "the target has a value that the source's column cannot hold: %s",
                         reading->given->bad.items[0].reason);
    return reading->sink.put(reading->sink.self, reading->given, err);
}

static bool read_columns(struct target_writer *writer, const char *shard, const uint32_t *columns, uint32_t count,
                         struct sink sink, struct error *err)
{
    const struct layout *layout = writer->table->layout;
    const struct schema *stored = schema_project(layout->stored, columns, count);
    const struct schema *given = schema_project(layout->given, columns, count);
    struct reading reading = {schema_project(layout->shape, columns, count), batch_create(given), sink};
    shard_part_list parts = {0};
    bool ok = shard_find_rows(writer, shard, &parts, err);
    for (size_t i = 0; ok && i < parts.count; i++)
        ok = file_scan_rows(writer->table->lake->storage, parts.items[i].file->data, parts.items[i].rows, stored,
                            BATCH_ROWS, (struct sink){give_back, &reading}, err);
    shard_part_list_clear(&parts);
    batch_destroy(reading.given);
    schema_release(reading.shape);
    schema_release(given);
    schema_release(stored);
    return ok;
}

bool lake_read(struct target_writer *writer, const char *shard, const uint32_t *ids, uint32_t count, struct sink sink,
               struct error *err)
{
    const struct schema *given = writer->table->layout->given;
    uint32_t *columns = memory_zeroed(count, sizeof *columns);
    bool ok = true;
    for (uint32_t i = 0; ok && i < count; i++) {
        columns[i] = schema_find_id(given, ids[i], i);
        ok = columns[i] < given->field_count ||
             error_set(err, ERROR_FAILED, "%s.%s has no field %u", given->space, given->name, ids[i]);
    }
    ok = ok && read_columns(writer, shard, columns, count, sink, err);
    free(columns);
    return ok;
}

/* ---- Reverting ---- */

static bool revive_shard(struct target_writer *writer, struct lake_file *file, const char *shard, struct error *err)
{
    roaring_bitmap_t *rows;
    if (!rows_of_shard(writer->table, file, shard, &rows, err))
        return false;
    if (rows) {
        lake_file_revive(file, writer, rows);
        roaring_bitmap_free(rows);
    }
    return true;
}

bool lake_revert(struct target_writer *writer, const char *shard, struct error *err)
{
    if (!shard) {
        writer_drop_everything(writer);
        return true;
    }
    const struct file_set *set = &writer->table->files;
    writer_drop_buffered(writer, shard);
    shard_part_list flushed = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < set->files.count; i++) {
        struct lake_file *file = set->files.items[i];
        if (file->writer != writer)
            ok = !lake_file_kills(file, writer) || revive_shard(writer, file, shard, err);
        else if (file->staged)
            file->leaving = text_equal(file->shard, shard);
        else
            ok = find_live_rows(writer, file, shard, &flushed, err);
    }
    for (size_t i = 0; i < flushed.count; i++)
        lake_file_kill(flushed.items[i].file, writer, flushed.items[i].rows);
    shard_part_list_clear(&flushed);
    writer_drop_dead_files(writer);
    return ok;
}
