#include "target/lake/appends.h"

#include "model/history.h"
#include "target/lake/completion.h"
#include "target/lake/file_rows.h"

/* A stored row that may be the latest of its key. */
struct candidate {
    int64_t greatest; /* order in its file */
    struct stored_row stored;
    uint32_t key;
};

struct search {
    const struct target_writer *writer;
    struct history history;
    ARRAY(struct candidate) candidates;
    struct stored_row *stored; /* for each key; no file if there is none, or several that are equally late */
};

static bool take_candidate(void *self, size_t key, struct stored_row row)
{
    struct search *search = self;
    if (lake_file_has_row(row.file, search->writer, row.row))
        ARRAY_PUSH(search->candidates, (struct candidate){.stored = row, .key = (uint32_t)key});
    return false;
}

static int latest_file_first(const void *a, const void *b)
{
    const struct candidate *x = a;
    const struct candidate *y = b;
    if (x->greatest != y->greatest)
        return x->greatest > y->greatest ? -1 : 1;
    if (x->stored.file != y->stored.file)
        return (uintptr_t)x->stored.file < (uintptr_t)y->stored.file ? -1 : 1;
    return (x->stored.row > y->stored.row) - (x->stored.row < y->stored.row);
}

static void sort_candidates(struct search *search, uint32_t order_id)
{
    struct map known = {0}; /* by file, a candidate that has its bound */
    for (size_t i = 0; i < search->candidates.count; i++) {
        struct candidate *candidate = &search->candidates.items[i];
        uintptr_t file = (uintptr_t)candidate->stored.file;
        const struct candidate *other = map_put(&known, MAP_KEY(file), candidate);
        candidate->greatest = other ? other->greatest : data_file_greatest(candidate->stored.file->data, order_id);
    }
    map_free(&known);
    if (search->candidates.count)
        qsort(search->candidates.items, search->candidates.count, sizeof(struct candidate), latest_file_first);
}

struct comparison {
    struct search *search;
    const struct candidate *next;
};

static bool compare_orders(void *self, const struct batch *orders, struct error *err)
{
    (void)err;
    struct comparison *comparison = self;
    for (uint32_t row = 0; row < orders->rows; row++) {
        const struct candidate *candidate = comparison->next++;
        struct search *search = comparison->search;
        if (history_offer(&search->history, candidate->key, orders->columns, row))
            search->stored[candidate->key] = candidate->stored;
        else if (search->history.latest[candidate->key].tied)
            search->stored[candidate->key].file = NULL;
    }
    return true;
}

/* Reads the order of the candidates in one file, but for those that its bound rules out. */
static bool compare_file(struct search *search, struct candidate *candidates, size_t count, const struct schema *orders,
                         struct error *err)
{
    const struct data_file *file = candidates->stored.file->data;
    roaring_bitmap_t *rows = roaring_bitmap_create();
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        const struct latest *latest = &search->history.latest[candidates[i].key];
        if (!latest->found || latest->order <= candidates[i].greatest) {
            roaring_bitmap_add(rows, candidates[i].stored.row);
            candidates[kept++] = candidates[i];
        }
    }
    struct comparison comparison = {search, candidates};
    bool ok = !kept || file_scan_rows(search->writer->table->lake->storage, file, rows, orders, BATCH_ROWS,
                                      (struct sink){compare_orders, &comparison}, err);
    roaring_bitmap_free(rows);
    return ok;
}

static bool find_latest_stored(struct search *search, uint32_t order_column, struct error *err)
{
    struct target_table *table = search->writer->table;
    if (!table_load_index(table, search->writer, err))
        return false;
    const struct schema *orders = schema_project(table->layout->stored, &order_column, 1);
    key_index_find(&table->index, search->history.keys.items, search->history.keys.count,
                   (struct row_taker){take_candidate, search});
    sort_candidates(search, orders->fields[0].id);

    struct candidate *candidates = search->candidates.items;
    bool ok = true;
    for (size_t first = 0, end = 0; ok && first < search->candidates.count; first = end) {
        while (end < search->candidates.count && candidates[end].stored.file == candidates[first].stored.file)
            end++;
        ok = compare_file(search, candidates + first, end - first, orders, err);
    }
    schema_release(orders);
    return ok;
}

static bool trace_history(struct search *search, const struct batch *changes, struct error *err)
{
    const struct target_table *table = search->writer->table;
    uint32_t order_column = schema_find_id(table->layout->given, table->order_id, 0);
    bool has_order = table->order_id && order_column < table->layout->given->field_count;
    history_link(&search->history, changes, has_order ? &changes->columns[order_column] : NULL,
                 table->layout->cache.seed);
    search->stored = memory_zeroed(search->history.keys.count, sizeof *search->stored);
    if (has_order && search->history.keys.count && !find_latest_stored(search, order_column, err))
        return false;
    history_trace(&search->history);
    return true;
}

bool append_changes(struct target_writer *writer, const struct batch *changes, struct output *output, struct error *err)
{
    struct search search = {writer};
    uint32_t *rows = memory_resize(NULL, changes->rows, sizeof *rows);
    uint32_t count = 0;
    for (uint32_t row = 0; row < changes->rows; row++)
        if (!writer->table->omits_before || changes->ops[row] != OP_BEFORE)
            rows[count++] = row;
    bool ok = (!batch_has_absent_cells(changes) || trace_history(&search, changes, err)) &&
              write_whole_rows(output, changes, rows, count,
                               (struct origins){history_origin, &search.history, search.stored}, writer->orphans, err);
    free(rows);
    free(search.candidates.items);
    free(search.stored);
    history_free(&search.history);
    return ok;
}
