#include "target/lake/appends.h"

#include "target/lake/completion.h"
#include "target/lake/file_rows.h"

#define NO_ROW UINT32_MAX
#define NO_ORDER INT64_MIN /* of a row from before the table had that field */

/* A stored row that may be the latest of its key. */
struct candidate {
    int64_t greatest; /* order in its file */
    struct stored_row stored;
    uint32_t key;
};

struct latest {
    int64_t order;
    bool found;
};

struct history {
    const struct target_writer *writer;
    const struct batch *changes;
    const struct column *orders; /* or NULL */
    uint32_t *previous;          /* for each row, the latest of those before it that have its key; or NO_ROW */
    uint32_t *key_of;            /* for each row that is asked about, its index in `keys` */
    ARRAY(struct key_entry) keys;
    ARRAY(struct candidate) candidates;
    struct latest *latest;     /* for each key, as is the next */
    struct stored_row *stored; /* no file if there is none, or several that are equally late */
    struct origin **origins;   /* for each column that has absent cells, those of its rows */
};

static int64_t order_of(const struct column *orders, uint32_t row)
{
    return orders && orders->cells[row] == CELL_VALUE ? column_i64(orders, row) : NO_ORDER;
}

/* The row that has the key from before this one's change. */
static uint32_t old_row(const struct batch *changes, uint32_t row)
{
    return row > 0 && changes->ops[row - 1] == OP_BEFORE ? row - 1 : row;
}

/* The caller frees the flags, which are set for the old rows of updates that have absent cells. */
static bool *find_asked_rows(const struct batch *changes)
{
    bool *asked = memory_zeroed(changes->rows, sizeof *asked);
    for (uint32_t i = 0; i < changes->schema->field_count; i++)
        for (uint32_t row = 0; changes->columns[i].absent_count && row < changes->rows; row++)
            if (changes->columns[i].cells[row] == CELL_ABSENT && changes->ops[row] == OP_UPDATE)
                asked[old_row(changes, row)] = true;
    return asked;
}

static void link_rows(struct history *history, uint64_t seed)
{
    const struct batch *changes = history->changes;
    bool *asked = find_asked_rows(changes);
    struct key_entry *entries = memory_resize(NULL, changes->rows, sizeof *entries);
    key_entries(changes, seed, 0, entries);
    key_sort(entries, changes->rows);
    history->previous = memory_resize(NULL, changes->rows, sizeof *history->previous);
    history->key_of = memory_resize(NULL, changes->rows, sizeof *history->key_of);
    for (uint32_t first = 0, end = 0; first < changes->rows; first = end) {
        struct key_entry key = entries[first];
        uint32_t latest = NO_ROW;
        bool is_asked = false;
        for (; end < changes->rows && key_equal(&entries[end], &key); end++) {
            uint32_t row = entries[end].row;
            history->previous[row] = latest;
            history->key_of[row] = (uint32_t)history->keys.count;
            is_asked = is_asked || asked[row];
            if (latest == NO_ROW || order_of(history->orders, row) >= order_of(history->orders, latest))
                latest = row;
        }
        key.row = FOLD_EVERY_ROW;
        if (is_asked)
            ARRAY_PUSH(history->keys, key);
    }
    history->latest = memory_zeroed(history->keys.count, sizeof *history->latest);
    history->stored = memory_zeroed(history->keys.count, sizeof *history->stored);
    free(entries);
    free(asked);
}

/* ---- The latest stored rows ---- */

static bool take_candidate(void *self, size_t key, struct stored_row row)
{
    struct history *history = self;
    if (lake_file_has_row(row.file, history->writer, row.row))
        ARRAY_PUSH(history->candidates, (struct candidate){.stored = row, .key = (uint32_t)key});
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

static void sort_candidates(struct history *history, uint32_t order_id)
{
    struct map known = {0}; /* by file, a candidate that has its bound */
    for (size_t i = 0; i < history->candidates.count; i++) {
        struct candidate *candidate = &history->candidates.items[i];
        uintptr_t file = (uintptr_t)candidate->stored.file;
        const struct candidate *other = map_put(&known, MAP_KEY(file), candidate);
        candidate->greatest = other ? other->greatest : data_file_greatest(candidate->stored.file->data, order_id);
    }
    map_free(&known);
    if (history->candidates.count)
        qsort(history->candidates.items, history->candidates.count, sizeof(struct candidate), latest_file_first);
}

struct comparison {
    struct history *history;
    const struct candidate *next;
};

static bool compare_orders(void *self, const struct batch *orders, struct error *err)
{
    (void)err;
    struct comparison *comparison = self;
    for (uint32_t row = 0; row < orders->rows; row++) {
        const struct candidate *candidate = comparison->next++;
        struct latest *latest = &comparison->history->latest[candidate->key];
        struct stored_row *stored = &comparison->history->stored[candidate->key];
        int64_t order = order_of(orders->columns, row);
        if (!latest->found || order > latest->order) {
            *latest = (struct latest){order, true};
            *stored = candidate->stored;
        } else if (order == latest->order) {
            stored->file = NULL;
        }
    }
    return true;
}

/* Reads the order of the candidates in one file, but for those that its bound rules out. */
static bool compare_file(struct history *history, struct candidate *candidates, size_t count,
                         const struct schema *orders, struct error *err)
{
    const struct data_file *file = candidates->stored.file->data;
    roaring_bitmap_t *rows = roaring_bitmap_create();
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        const struct latest *latest = &history->latest[candidates[i].key];
        if (!latest->found || latest->order <= candidates[i].greatest) {
            roaring_bitmap_add(rows, candidates[i].stored.row);
            candidates[kept++] = candidates[i];
        }
    }
    struct comparison comparison = {history, candidates};
    bool ok = !kept || file_scan_rows(history->writer->table->lake->storage, file, rows, orders, BATCH_ROWS,
                                      (struct sink){compare_orders, &comparison}, err);
    roaring_bitmap_free(rows);
    return ok;
}

static bool find_latest_stored(struct history *history, uint32_t order_column, struct error *err)
{
    struct target_table *table = history->writer->table;
    if (!table_load_index(table, history->writer, err))
        return false;
    const struct schema *orders = schema_project(table->layout->stored, &order_column, 1);
    key_index_find(&table->index, history->keys.items, history->keys.count,
                   (struct row_taker){take_candidate, history});
    sort_candidates(history, orders->fields[0].id);

    struct candidate *candidates = history->candidates.items;
    bool ok = true;
    for (size_t first = 0, end = 0; ok && first < history->candidates.count; first = end) {
        while (end < history->candidates.count && candidates[end].stored.file == candidates[first].stored.file)
            end++;
        ok = compare_file(history, candidates + first, end - first, orders, err);
    }
    schema_release(orders);
    return ok;
}

/* ---- Origins ---- */

/* `earlier` has the origins of the column's rows before this one. */
static struct origin trace(const struct history *history, const struct column *column, const struct origin *earlier,
                           uint32_t row)
{
    const struct batch *changes = history->changes;
    if (column->cells[row] != CELL_ABSENT)
        return (struct origin){ORIGIN_BATCH, row};
    if (changes->ops[row] != OP_UPDATE)
        return (struct origin){ORIGIN_NONE};
    /* A NULL in an old row may only mean that the log has just its key. */
    uint32_t old = old_row(changes, row);
    if (column->cells[old] == CELL_VALUE)
        return (struct origin){ORIGIN_BATCH, old};
    uint32_t previous = history->previous[old];
    const struct latest *stored = &history->latest[history->key_of[old]];
    if (previous == NO_ROW || (stored->found && stored->order > order_of(history->orders, previous)))
        return (struct origin){ORIGIN_STORED, history->key_of[old]};
    return op_removes(changes->ops[previous]) ? (struct origin){ORIGIN_NONE} : earlier[previous];
}

static bool trace_history(struct history *history, struct error *err)
{
    const struct target_table *table = history->writer->table;
    const struct batch *changes = history->changes;
    uint32_t order_column = schema_find_id(table->layout->given, table->order_id, 0);
    if (table->order_id && order_column < table->layout->given->field_count)
        history->orders = &changes->columns[order_column];
    link_rows(history, table->layout->cache.seed);
    if (history->orders && history->keys.count && !find_latest_stored(history, order_column, err))
        return false;

    history->origins = memory_zeroed(changes->schema->field_count, sizeof(struct origin *));
    for (uint32_t i = 0; i < changes->schema->field_count; i++) {
        if (!changes->columns[i].absent_count)
            continue;
        struct origin *origins = history->origins[i] = memory_zeroed(changes->rows, sizeof *origins);
        for (uint32_t row = 0; row < changes->rows; row++)
            origins[row] = trace(history, &changes->columns[i], origins, row);
    }
    return true;
}

static struct origin find_traced(const void *self, uint32_t row, uint32_t column)
{
    const struct history *history = self;
    return history->origins[column] ? history->origins[column][row] : (struct origin){ORIGIN_BATCH, row};
}

static void history_free(struct history *history)
{
    for (uint32_t i = 0; history->origins && i < history->changes->schema->field_count; i++)
        free(history->origins[i]);
    free(history->origins);
    free(history->previous);
    free(history->key_of);
    free(history->keys.items);
    free(history->candidates.items);
    free(history->latest);
    free(history->stored);
}

bool append_changes(struct target_writer *writer, const struct batch *changes, struct output *output, struct error *err)
{
    struct history history = {writer, changes};
    uint32_t *rows = memory_resize(NULL, changes->rows, sizeof *rows);
    uint32_t count = 0;
    for (uint32_t row = 0; row < changes->rows; row++)
        if (!writer->table->omits_before || changes->ops[row] != OP_BEFORE)
            rows[count++] = row;
    bool ok = (!has_absent_cells(changes) || trace_history(&history, err)) &&
              write_whole_rows(output, changes, rows, count, (struct origins){find_traced, &history, history.stored},
                               writer->orphans, err);
    free(rows);
    history_free(&history);
    return ok;
}
