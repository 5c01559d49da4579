#include "target/lake/key_index.h"

#include "target/lake/key_merge.h"
#include <unistd.h>

#include "base/folder.h"
#include "base/map.h"
#include "target/lake/file_rows.h"

#define MAX_RUNS 8
#define MAX_UNMERGED_RUNS 256
#define PROBE_GROUP 32
#define STEPS_PER_PROBE 4 /* about what one costs */

static int larger_run_first(const void *a, const void *b)
{
    uint64_t x = ((const struct index_run *)a)->run->count;
    uint64_t y = ((const struct index_run *)b)->run->count;
    return (x < y) - (x > y);
}

static struct index_run *push_run(struct key_index *index, struct key_run *run)
{
    ARRAY_PUSH(index->runs, (struct index_run){run, memory_zeroed(run->path_count, sizeof(struct lake_file *))});
    return &index->runs.items[index->runs.count - 1];
}

static void cover(struct index_run *entry, uint32_t slot, struct lake_file *file)
{
    entry->files[slot] = file;
    if (file)
        file->indexed = true;
}

bool key_index_trusts(const struct schema *schema, const struct data_file *const *files, size_t count)
{
    for (uint32_t k = 0; k < schema->key_count && !schema->repeats; k++) {
        const struct field *field = &schema->fields[schema->key[k]];
        for (size_t i = 0; i < count && !field->required; i++)
            if (data_file_null_count(files[i], field->id) != 0)
                return false;
    }
    return true;
}

void key_index_add(struct key_index *index, struct key_run *run, struct lake_file *const *files)
{
    struct index_run *entry = push_run(index, run);
    for (uint32_t slot = 0; slot < run->path_count; slot++)
        cover(entry, slot, files[slot]);
}

/* Moves the last run into the gap. */
static void remove_run(struct key_index *index, size_t at)
{
    key_run_remove(index->runs.items[at].run);
    free(index->runs.items[at].files);
    index->runs.items[at] = index->runs.items[--index->runs.count];
}

static void remove_useless_runs(struct key_index *index)
{
    for (size_t i = index->runs.count; i-- > 0;) {
        const struct index_run *entry = &index->runs.items[i];
        uint32_t slot = 0;
        while (slot < entry->run->path_count && !entry->files[slot])
            slot++;
        if (slot == entry->run->path_count)
            remove_run(index, i);
    }
}

void key_index_forget_leaving(struct key_index *index)
{
    for (size_t i = 0; i < index->runs.count; i++) {
        const struct index_run *entry = &index->runs.items[i];
        for (uint32_t slot = 0; slot < entry->run->path_count; slot++)
            if (entry->files[slot] && entry->files[slot]->leaving)
                entry->files[slot] = NULL;
    }
    remove_useless_runs(index);
}

void key_index_close(struct key_index *index)
{
    for (size_t i = 0; i < index->runs.count; i++) {
        const struct index_run *entry = &index->runs.items[i];
        for (uint32_t slot = 0; slot < entry->run->path_count; slot++)
            if (entry->files[slot])
                entry->files[slot]->indexed = false;
        key_run_close(entry->run);
        free(entry->files);
    }
    free(index->runs.items);
    *index = (struct key_index){0};
}

/* What cannot be listed is neither used nor deleted: the keys are then read from the table. */
static text_list cached_runs(const struct key_cache *cache)
{
    text_list paths = {0};
    struct error unreadable;
    if (!folder_list(cache->folder, &paths, &unreadable))
        text_list_clear(&paths);
    for (size_t i = 0; i < paths.count; i++) {
        char *name = paths.items[i];
        paths.items[i] = text_format("%s/%s", cache->folder, name);
        free(name);
    }
    return paths;
}

void key_index_clear(struct key_index *index, const struct key_cache *cache)
{
    key_index_close(index);
    text_list paths = cached_runs(cache);
    for (size_t i = 0; i < paths.count; i++)
        unlink(paths.items[i]);
    text_list_clear(&paths);
    index->has_cache = true;
}

/* ---- Merging ---- */

/* Replaces the runs from `first` on with one. It leaves out files that are gone, but never a row of a live file. */
static bool merge_runs(struct key_index *index, const struct key_cache *cache, size_t first, struct error *err)
{
    struct arena arena = {0};
    ARRAY(struct lake_file *) files = {0};
    ARRAY(const char *) paths = {0};
    struct key_merge_input *inputs = arena_alloc(&arena, index->runs.count - first, sizeof *inputs);
    for (size_t i = first; i < index->runs.count; i++) {
        const struct index_run *entry = &index->runs.items[i];
        uint32_t *slots = arena_alloc(&arena, entry->run->path_count, sizeof *slots);
        for (uint32_t slot = 0; slot < entry->run->path_count; slot++) {
            struct lake_file *file = entry->files[slot];
            /* The parts of one large file follow each other, and share a slot. */
            if (file && (!files.count || files.items[files.count - 1] != file)) {
                ARRAY_PUSH(files, file);
                ARRAY_PUSH(paths, file->data->path);
            }
            slots[slot] = file ? (uint32_t)files.count - 1 : KEY_MERGE_GONE;
        }
        inputs[i - first] = (struct key_merge_input){entry->run, slots};
    }

    struct key_run_writer *writer = key_merge(cache, inputs, index->runs.count - first);
    struct key_run *merged;
    bool ok = key_run_finish(writer, paths.items, (uint32_t)paths.count, &merged, err);
    if (ok) {
        while (index->runs.count > first)
            remove_run(index, index->runs.count - 1);
        ARRAY_PUSH(index->runs, (struct index_run){merged, files.items});
    } else {
        free(files.items);
    }
    free(paths.items);
    arena_free(&arena);
    return ok;
}

static bool keep_runs_few(struct key_index *index, const struct key_cache *cache, struct error *err)
{
    if (index->runs.count <= MAX_RUNS)
        return true;
    /* A run joins the merge unless it is larger than all smaller ones together, so that entries move rarely. */
    qsort(index->runs.items, index->runs.count, sizeof *index->runs.items, larger_run_first);
    size_t first = MAX_RUNS - 1;
    uint64_t smaller = 0;
    for (size_t i = index->runs.count; i-- > 0;) {
        uint64_t count = index->runs.items[i].run->count;
        if (i < first && count <= smaller)
            first = i;
        smaller += count;
    }
    return merge_runs(index, cache, first, err);
}

/* ---- Opening ---- */

static void load_cached_runs(struct key_index *index, const struct key_cache *cache)
{
    struct map loaded = {0};
    for (size_t i = 0; i < index->runs.count; i++)
        if (index->runs.items[i].run->cache_path)
            map_put(&loaded, bytes_of_text(index->runs.items[i].run->cache_path), index);
    text_list paths = cached_runs(cache);
    for (size_t i = 0; i < paths.count; i++) {
        if (map_get(&loaded, bytes_of_text(paths.items[i])))
            continue;
        struct key_run *run = key_run_load(cache, paths.items[i]);
        if (run)
            push_run(index, run);
        else
            unlink(paths.items[i]);
    }
    text_list_clear(&paths);
    map_free(&loaded);
}

static void take_from_cache(struct key_index *index, const struct key_cache *cache, const struct file_set *set)
{
    size_t first = index->runs.count;
    load_cached_runs(index, cache);
    index->has_cache = true;
    if (index->runs.count == first)
        return;
    qsort(index->runs.items + first, index->runs.count - first, sizeof *index->runs.items, larger_run_first);

    struct map uncovered = {0};
    for (size_t i = 0; i < set->files.count; i++) {
        struct lake_file *file = set->files.items[i];
        if (!file->indexed && (file->writer || !set->replacer))
            map_put(&uncovered, bytes_of_text(file->data->path), file);
    }
    for (size_t i = first; i < index->runs.count; i++) {
        struct index_run *entry = &index->runs.items[i];
        for (uint32_t slot = 0; slot < entry->run->path_count; slot++)
            cover(entry, slot, map_put(&uncovered, bytes_of_text(entry->run->paths[slot]), NULL));
    }
    map_free(&uncovered);
    remove_useless_runs(index);
}

struct indexing {
    struct key_index *index;
    const struct key_cache *cache;
    struct lake_file *file;
};

static bool index_part(void *self, struct key_entry *entries, size_t count, struct error *err)
{
    struct indexing *work = self;
    const struct data_file *data = work->file->data;
    const char *path = data->rows > KEY_PART_ROWS ? "" : data->path; /* a part must never pass for the whole */
    struct key_run *run;
    if (!key_run_build(work->cache, entries, count, path, &run, err))
        return false;
    key_index_add(work->index, run, &work->file);
    return true;
}

/* Another engine's file can be of any size, so it is sorted in parts, which are then merged. */
static bool index_file(struct indexing work, struct storage *storage, const struct schema *schema, struct error *err)
{
    struct key_index *index = work.index;
    size_t first_part = index->runs.count;
    if (file_keys(storage, work.file->data, schema, work.cache->seed, (struct key_sink){index_part, &work}, err) &&
        (index->runs.count <= first_part + 1 || merge_runs(index, work.cache, first_part, err)))
        return true;
    while (index->runs.count > first_part)
        remove_run(index, index->runs.count - 1);
    work.file->indexed = false;
    return false;
}

bool key_index_prepare(struct key_index *index, const struct key_cache *cache, struct file_set *set,
                       const struct target_writer *writer, const struct schema *schema, struct error *err)
{
    if (!index->has_cache)
        take_from_cache(index, cache, set);
    for (size_t i = 0; i < set->files.count; i++) {
        struct lake_file *file = set->files.items[i];
        if (file->indexed || !file_set_shows(set, file, writer))
            continue;
        if (!index_file((struct indexing){index, cache, file}, set->storage, schema, err) ||
            (index->runs.count > MAX_UNMERGED_RUNS && !keep_runs_few(index, cache, err)))
            return false;
    }
    return keep_runs_few(index, cache, err);
}

/* ---- Probing ---- */

/* `at` is the first entry that is not below the key. */
static void offer_rows(const struct index_run *entry, struct key_entry *keys, size_t k, uint64_t at,
                       struct row_taker taker)
{
    const struct key_run *run = entry->run;
    for (struct key_entry *key = &keys[k]; key->row && at < run->count; at++) {
        struct key_entry hit = key_run_entry(run, at);
        if (hit.high != key->high)
            break;
        struct lake_file *file = entry->files[hit.file];
        if (hit.low == key->low && file && taker.take(taker.self, k, (struct stored_row){file, hit.row}))
            key->row--;
    }
}

static void probe_run(const struct index_run *entry, struct key_entry *keys, size_t count, struct row_taker taker)
{
    const struct key_run *run = entry->run;
    for (size_t first = 0; first < count; first += PROBE_GROUP) {
        size_t size = MIN(count - first, PROBE_GROUP);
        uint64_t guesses[PROBE_GROUP];
        for (size_t k = 0; k < size; k++) {
            guesses[k] = key_run_guess(run, keys[first + k].high);
            __builtin_prefetch(run->entries + guesses[k] * run->stride);
        }
        for (size_t k = first; k < first + size; k++)
            offer_rows(entry, keys, k, key_run_seek(run, keys[k].high, guesses[k - first]), taker);
    }
}

/* Walks both lists side by side, with no branch but for a match. */
static void walk_run(const struct index_run *entry, struct key_entry *keys, size_t count, struct row_taker taker)
{
    const struct key_run run = *entry->run;
    for (uint64_t at = 0, k = 0; at < run.count && k < count;) {
        uint64_t stored = load_le64(run.entries + at * run.stride);
        uint64_t wanted = keys[k].high;
        if (UNLIKELY(stored == wanted))
            offer_rows(entry, keys, k, at, taker);
        at += stored < wanted;
        k += stored >= wanted;
    }
}

void key_index_find(const struct key_index *index, struct key_entry *keys, size_t count, struct row_taker taker)
{
    for (size_t i = 0; i < index->runs.count; i++) {
        const struct index_run *entry = &index->runs.items[i];
        (entry->run->count < count * STEPS_PER_PROBE ? walk_run : probe_run)(entry, keys, count, taker);
    }
}

struct killing {
    const struct target_writer *writer;
    struct stored_row *found;
};

static bool kill_row(void *self, size_t key, struct stored_row row)
{
    const struct killing *killing = self;
    if (!lake_file_kill_row(row.file, killing->writer, row.row))
        return false;
    if (killing->found)
        killing->found[key] = row;
    return true;
}

void key_index_kill(const struct key_index *index, const struct target_writer *writer, struct key_entry *keys,
                    size_t count, struct stored_row *found)
{
    key_index_find(index, keys, count, (struct row_taker){kill_row, &(struct killing){writer, found}});
}
