#include "target/lake/key_index.h"

#include <unistd.h>

#include "base/folder.h"
#include "base/map.h"

#define MAX_RUNS 8
#define PROBE_GROUP 32
#define STEPS_PER_PROBE 4 /* about what one costs */
#define MERGE_GROUP 256
#define REBUILD_ROWS (1U << 20)

static int larger_run_first(const void *a, const void *b)
{
    uint64_t x = ((const struct index_run *)a)->run->count;
    uint64_t y = ((const struct index_run *)b)->run->count;
    return (x < y) - (x > y);
}

static void sort_runs(struct key_index *index)
{
    if (index->runs.count)
        qsort(index->runs.items, index->runs.count, sizeof *index->runs.items, larger_run_first);
}

static struct index_run *push_run(struct key_index *index, struct key_run *run)
{
    ARRAY_PUSH(index->runs, (struct index_run){run, memory_zeroed(run->path_count, sizeof(struct lake_file *))});
    return &index->runs.items[index->runs.count - 1];
}

void key_index_add(struct key_index *index, struct key_run *run, struct lake_file *file)
{
    push_run(index, run)->files[0] = file;
    file->indexed = true;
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

void key_index_forget(struct key_index *index, const struct lake_file *file)
{
    for (size_t i = 0; i < index->runs.count; i++)
        for (uint32_t slot = 0; slot < index->runs.items[i].run->path_count; slot++)
            if (index->runs.items[i].files[slot] == file)
                index->runs.items[i].files[slot] = NULL;
}

void key_index_close(struct key_index *index)
{
    for (size_t i = 0; i < index->runs.count; i++) {
        key_run_close(index->runs.items[i].run);
        free(index->runs.items[i].files);
    }
    free(index->runs.items);
    *index = (struct key_index){0};
}

/* ---- Merging ---- */

struct merge_input {
    struct key_entry head;
    const struct key_run *run;
    const uint32_t *slots; /* the merged run's slot for each of this one's, or UINT32_MAX */
    uint64_t next;
};

static bool advance(struct merge_input *input)
{
    while (input->next < input->run->count) {
        input->head = key_run_entry(input->run, input->next++);
        input->head.file = input->slots[input->head.file];
        if (input->head.file != UINT32_MAX)
            return true;
    }
    return false;
}

static void sift_down(struct merge_input **heap, size_t count, size_t at)
{
    struct merge_input *input = heap[at];
    for (size_t child; (child = at * 2 + 1) < count; at = child) {
        child += child + 1 < count && key_less(&heap[child + 1]->head, &heap[child]->head);
        if (!key_less(&heap[child]->head, &input->head))
            break;
        heap[at] = heap[child];
    }
    heap[at] = input;
}

static void merge_entries(struct merge_input **heap, size_t count, struct key_run_writer *writer)
{
    for (size_t i = count; i-- > 0;)
        sift_down(heap, count, i);
    while (count) {
        struct key_entry merged[MERGE_GROUP];
        size_t size = 0;
        while (count && size < MERGE_GROUP) {
            merged[size++] = heap[0]->head;
            if (!advance(heap[0]))
                heap[0] = heap[--count];
            sift_down(heap, count, 0);
        }
        key_run_add(writer, merged, size);
    }
}

/* Replaces the runs from `first` on with one. It leaves out files that are gone, but never a row of a live file. */
static bool merge_runs(struct key_index *index, const struct key_cache *cache, size_t first, struct error *err)
{
    struct arena arena = {0};
    ARRAY(struct lake_file *) files = {0};
    ARRAY(const char *) paths = {0};
    ARRAY(struct merge_input *) heap = {0};
    uint64_t total = 0;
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
            slots[slot] = file ? (uint32_t)files.count - 1 : UINT32_MAX;
        }
        struct merge_input *input = arena_alloc(&arena, 1, sizeof *input);
        *input = (struct merge_input){.run = entry->run, .slots = slots};
        if (advance(input))
            ARRAY_PUSH(heap, input);
        total += entry->run->count;
    }

    struct key_run_writer *writer = key_run_begin(cache, total);
    merge_entries(heap.items, heap.count, writer);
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
    free(heap.items);
    arena_free(&arena);
    return ok;
}

static bool keep_runs_few(struct key_index *index, const struct key_cache *cache, struct error *err)
{
    remove_useless_runs(index);
    if (index->runs.count <= MAX_RUNS)
        return true;
    /* A run joins the merge unless it is larger than all smaller ones together, so that entries move rarely. */
    sort_runs(index);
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

static void load_cached_runs(struct key_index *index, const struct key_cache *cache, struct file_set *set)
{
    text_list names = {0};
    struct error unreadable; /* then the keys are read from the table */
    if (!folder_list(cache->folder, &names, &unreadable))
        text_list_clear(&names);
    for (size_t i = 0; i < names.count; i++) {
        char *path = text_format("%s/%s", cache->folder, names.items[i]);
        struct key_run *run = key_run_load(cache, path);
        if (run)
            push_run(index, run);
        else
            unlink(path);
        free(path);
    }
    text_list_clear(&names);

    struct map uncovered = {0};
    for (size_t i = 0; i < set->files.count; i++)
        map_put(&uncovered, bytes_of_text(set->files.items[i]->data->path), set->files.items[i]);
    sort_runs(index);
    for (size_t i = 0; i < index->runs.count; i++) {
        const struct index_run *entry = &index->runs.items[i];
        for (uint32_t slot = 0; slot < entry->run->path_count; slot++)
            if ((entry->files[slot] = map_put(&uncovered, bytes_of_text(entry->run->paths[slot]), NULL)))
                entry->files[slot]->indexed = true;
    }
    map_free(&uncovered);
}

void key_index_sweep(const struct key_cache *cache, struct file_set *set)
{
    struct key_index index = {0};
    load_cached_runs(&index, cache, set);
    remove_useless_runs(&index);
    key_index_close(&index);
    for (size_t i = 0; i < set->files.count; i++)
        set->files.items[i]->indexed = false;
}

/* The columns that make the key, as a schema whose rows hash as the table's do. */
static const struct schema *key_columns(const struct schema *layout)
{
    if (!layout->key_count)
        return schema_retain(layout);
    struct schema *keys = schema_project(layout, layout->key, layout->key_count);
    for (; keys->key_count < layout->key_count; keys->key_count++)
        keys->key[keys->key_count] = keys->key_count;
    return keys;
}

static bool read_keys(struct data_reader *reader, struct batch *batch, uint64_t seed, uint32_t first_row,
                      uint32_t count, struct key_entry *entries, struct error *err)
{
    for (uint32_t done = 0; done < count; done += batch->rows) {
        batch_clear(batch);
        if (!data_reader_read(reader, MIN(count - done, BATCH_ROWS), batch, err))
            return false;
        if (batch->rows == 0)
            return error_set(err, ERROR_TABLE, "it has fewer rows than its manifest says");
        key_entries(batch, seed, first_row + done, entries + done);
    }
    return true;
}

/* Another engine's file can be of any size, so it is sorted in parts, which are then merged. */
static bool index_file(struct key_index *index, const struct key_cache *cache, struct lake_file *file,
                       const struct schema *keys, struct storage *storage, struct error *err)
{
    if (file->data->rows > UINT32_MAX)
        return error_set(err, ERROR_TABLE, "%s has more than 4 billion rows", file->data->path);
    struct data_reader *reader;
    if (!data_reader_open(storage, file->data, keys, &reader, err))
        return false;
    uint32_t rows = (uint32_t)file->data->rows;
    struct batch *batch = batch_create(keys);
    struct key_entry *entries = memory_resize(NULL, MIN(rows, REBUILD_ROWS), sizeof *entries);
    const char *path = rows > REBUILD_ROWS ? "" : file->data->path; /* a part must never pass for the whole */
    size_t first_part = index->runs.count;
    bool ok = true;
    for (uint32_t done = 0, count; ok && done < rows; done += count) {
        count = MIN(rows - done, REBUILD_ROWS);
        struct key_run *run;
        ok = read_keys(reader, batch, cache->seed, done, count, entries, err) &&
             key_run_build(cache, entries, count, path, &run, err);
        if (ok)
            key_index_add(index, run, file);
    }
    free(entries);
    batch_destroy(batch);
    data_reader_close(reader);
    if (ok && rows > REBUILD_ROWS)
        ok = merge_runs(index, cache, first_part, err);
    return ok || error_wrap(err, "reading the keys of %s", file->data->path);
}

bool key_index_prepare(struct key_index *index, const struct key_cache *cache, struct file_set *set,
                       const struct schema *layout, struct storage *storage, struct error *err)
{
    if (index->open)
        return keep_runs_few(index, cache, err);
    load_cached_runs(index, cache, set);
    const struct schema *keys = key_columns(layout);
    bool ok = true;
    for (size_t i = 0; ok && i < set->files.count; i++)
        if (!set->files.items[i]->indexed)
            ok = index_file(index, cache, set->files.items[i], keys, storage, err);
    schema_release(keys);
    index->open = ok;
    return ok && keep_runs_few(index, cache, err);
}

/* ---- Probing ---- */

/* `at` is the first entry that is not below the key. */
static void kill_in_run(const struct index_run *entry, struct key_entry *key, uint64_t at, struct stored_row *found)
{
    const struct key_run *run = entry->run;
    for (; key->row && at < run->count; at++) {
        struct key_entry hit = key_run_entry(run, at);
        if (hit.high != key->high)
            break;
        struct lake_file *file = entry->files[hit.file];
        if (hit.low != key->low || !file || !lake_file_kill_row(file, hit.row))
            continue;
        key->row--;
        if (found)
            *found = (struct stored_row){file, hit.row};
    }
}

static void probe_run(const struct index_run *entry, struct key_entry *keys, size_t count, struct stored_row *found)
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
            kill_in_run(entry, &keys[k], key_run_seek(run, keys[k].high, guesses[k - first]), found ? &found[k] : NULL);
    }
}

/* Walks both lists side by side, with no branch but for a match. */
static void walk_run(const struct index_run *entry, struct key_entry *keys, size_t count, struct stored_row *found)
{
    const struct key_run run = *entry->run;
    for (uint64_t at = 0, k = 0; at < run.count && k < count;) {
        uint64_t stored = load_le64(run.entries + at * run.stride);
        uint64_t wanted = keys[k].high;
        if (UNLIKELY(stored == wanted))
            kill_in_run(entry, &keys[k], at, found ? &found[k] : NULL);
        at += stored < wanted;
        k += stored >= wanted;
    }
}

void key_index_kill(struct key_index *index, struct key_entry *keys, size_t count, struct stored_row *found)
{
    for (size_t i = 0; i < index->runs.count; i++) {
        const struct index_run *entry = &index->runs.items[i];
        (entry->run->count < count * STEPS_PER_PROBE ? walk_run : probe_run)(entry, keys, count, found);
    }
}
