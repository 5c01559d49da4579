#include "model/history.h"

#define NO_ROW UINT32_MAX
#define NO_ORDER INT64_MIN /* of a row from before the table had that field */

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

void history_link(struct history *history, const struct batch *changes, const struct column *orders, uint64_t seed)
{
    *history = (struct history){changes, orders};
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
        key.file = key.row;
        key.row = FOLD_EVERY_ROW;
        if (is_asked)
            ARRAY_PUSH(history->keys, key);
    }
    history->latest = memory_zeroed(history->keys.count, sizeof *history->latest);
    free(entries);
    free(asked);
}

bool history_offer(struct history *history, size_t key, const struct column *orders, uint32_t row)
{
    struct latest *latest = &history->latest[key];
    int64_t order = order_of(orders, row);
    if (latest->found && order <= latest->order) {
        latest->tied |= order == latest->order;
        return false;
    }
    *latest = (struct latest){order, true};
    return true;
}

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

void history_trace(struct history *history)
{
    const struct batch *changes = history->changes;
    history->origins = memory_zeroed(changes->schema->field_count, sizeof(struct origin *));
    for (uint32_t i = 0; i < changes->schema->field_count; i++) {
        if (!changes->columns[i].absent_count)
            continue;
        struct origin *origins = history->origins[i] = memory_zeroed(changes->rows, sizeof *origins);
        for (uint32_t row = 0; row < changes->rows; row++)
            origins[row] = trace(history, &changes->columns[i], origins, row);
    }
}

struct origin history_origin(const void *self, uint32_t row, uint32_t column)
{
    const struct history *history = self;
    return history->origins[column] ? history->origins[column][row] : (struct origin){ORIGIN_BATCH, row};
}

void history_free(struct history *history)
{
    for (uint32_t i = 0; history->origins && i < history->changes->schema->field_count; i++)
        free(history->origins[i]);
    free(history->origins);
    free(history->previous);
    free(history->key_of);
    free(history->keys.items);
    free(history->latest);
}
