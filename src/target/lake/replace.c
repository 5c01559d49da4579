#include "target/lake/replace.h"

#include <stdio.h>
#include <unistd.h>

#include "model/fold.h"
#include "target/lake/changes.h"
#include "target/lake/file_rows.h"
#include "target/lake/shards.h"
#include "target/lake/stage.h"

/* A table without shards needs none of its committed files read, so this also mends one whose files are unusable. */
static bool empty_shard(struct target_writer *writer, const char *shard, struct error *err)
{
    struct target_table *table = writer->table;
    writer_drop_buffered(writer, shard);
    if (!shard) {
        table->files.replacer = writer;
        key_index_clear(&table->index, &table->layout->cache);
    }
    shard_part_list parts = {0};
    bool ok = shard_find_rows(writer, shard, &parts, err);
    for (size_t i = 0; ok && i < parts.count; i++)
        lake_file_kill(parts.items[i].file, writer, parts.items[i].rows);
    shard_part_list_clear(&parts);
    return ok;
}

/* Finds the stored rows that have the keys of a copy. The shard is part of the key. */
struct matching {
    struct target_writer *writer;
    enum keeping keeping;
    bool repeats;
    struct map paired; /* where keys repeat: by stored file, its rows that a copied row was left out for */
    ARRAY(roaring_bitmap_t *) bitmaps;
    roaring_bitmap_t *left_out; /* of the copied file at hand */
};

static bool pair_stored_row(void *self, size_t key, struct stored_row row)
{
    (void)key;
    struct matching *matching = self;
    bool is_live = lake_file_has_row(row.file, matching->writer, row.row);
    if (!is_live || !matching->repeats)
        return is_live;
    uintptr_t file = (uintptr_t)row.file;
    roaring_bitmap_t *paired = map_get(&matching->paired, MAP_KEY(file));
    if (!paired) {
        paired = roaring_bitmap_create();
        map_put(&matching->paired, MAP_KEY(file), paired);
        ARRAY_PUSH(matching->bitmaps, paired);
    }
    return roaring_bitmap_add_checked(paired, row.row);
}

/* Fills `keys` with the distinct ones of sorted `entries`, each with the number of stored rows that it may match. */
static size_t count_keys(const struct matching *matching, const struct key_entry *entries, size_t count,
                         struct key_entry *keys)
{
    size_t distinct = 0;
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || !key_equal(&entries[i], &entries[i - 1])) {
            keys[distinct] = entries[i];
            keys[distinct++].row = matching->repeats ? 0 : FOLD_EVERY_ROW;
        }
        keys[distinct - 1].row += matching->repeats;
    }
    return distinct;
}

/* Each key's `row` has been counted down, to how many of its copied rows have no partner. */
static void leave_out_paired(const struct matching *matching, const struct key_entry *entries, size_t count,
                             struct key_entry *key)
{
    for (size_t i = 0; i < count; i++) {
        key += !key_equal(&entries[i], key);
        if (matching->repeats && key->row)
            key->row--;
        else if (key->row != FOLD_EVERY_ROW)
            roaring_bitmap_add(matching->left_out, entries[i].row);
    }
}

static bool match_keys(void *self, struct key_entry *entries, size_t count, struct error *err)
{
    (void)err;
    struct matching *matching = self;
    const struct key_index *index = &matching->writer->table->index;
    key_sort(entries, count);
    struct key_entry *keys = memory_resize(NULL, count, sizeof *keys);
    size_t distinct = count_keys(matching, entries, count, keys);
    if (matching->keeping == KEEP_UNMATCHED) {
        key_index_kill(index, matching->writer, keys, distinct, NULL);
    } else {
        key_index_find(index, keys, distinct, (struct row_taker){pair_stored_row, matching});
        leave_out_paired(matching, entries, count, keys);
    }
    free(keys);
    return true;
}

/* The copied files have joined the table, and the index covers all but them. */
static bool match_copy(struct target_writer *writer, struct lake_file *const *copied, size_t count,
                       enum keeping keeping, struct error *err)
{
    const struct target_table *table = writer->table;
    const struct layout *layout = table->layout;
    struct matching matching = {writer, keeping, layout->stored->repeats, .left_out = roaring_bitmap_create()};
    bool ok = true;
    for (size_t i = 0; ok && i < count && table->index.runs.count; i++) {
        roaring_bitmap_clear(matching.left_out);
        ok = file_keys(table->lake->storage, copied[i]->data, layout->stored, layout->cache.seed,
                       (struct key_sink){match_keys, &matching}, err);
        if (!roaring_bitmap_is_empty(matching.left_out))
            lake_file_kill(copied[i], writer, matching.left_out);
    }
    for (size_t i = 0; i < matching.bitmaps.count; i++)
        roaring_bitmap_free(matching.bitmaps.items[i]);
    free(matching.bitmaps.items);
    map_free(&matching.paired);
    roaring_bitmap_free(matching.left_out);
    return ok;
}

/* The keys of a file whose run is lost on the way are read again. */
static void move_runs_in(struct target_table *table, const text_list *runs)
{
    for (size_t i = 0; i < runs->count; i++) {
        char *path = text_format("%s/%s", table->layout->cache.folder, basename(runs->items[i]));
        if (rename(runs->items[i], path) == 0)
            table->index.has_cache = false;
        else
            unlink(runs->items[i]);
        free(path);
    }
}

static bool take_chunks(struct target_writer *writer, const char *shard, const struct chunks *chunks,
                        enum keeping keeping, struct error *err)
{
    struct target_table *table = writer->table;
    bool matches = chunks->files.count && (keeping == KEEP_UNMATCHED || keeping == KEEP_STORED);
    if ((keeping == KEEP_NOTHING && !empty_shard(writer, shard, err)) ||
        (matches && !table_load_index(table, writer, err)))
        return false;
    size_t first = table->files.files.count;
    for (size_t i = 0; i < chunks->files.count; i++) {
        struct lake_file *file = file_set_add(&table->files, data_file_retain(chunks->files.items[i]), writer);
        file->staged = true;
        file->shard = text_copy(shard);
    }
    move_runs_in(table, &chunks->runs);
    return !matches || match_copy(writer, table->files.files.items + first, chunks->files.count, keeping, err);
}

bool lake_replace(struct target_writer *writer, const char *shard, char *const *tokens, size_t count,
                  enum keeping keeping, struct error *err)
{
    struct chunks chunks = {0};
    bool ok =
        chunks_read(&chunks, tokens, count, writer->table, err) && take_chunks(writer, shard, &chunks, keeping, err);
    writer_drop_dead_files(writer);
    chunks_clear(&chunks);
    return ok;
}
