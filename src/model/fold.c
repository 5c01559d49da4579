#include "model/fold.h"

/* In `previous`: the row is the first with its key, and the other bits are that key's index. */
#define FIRST_OF_KEY 0x80000000U

/* Equal rows are interchangeable, so a removal takes one that the batch added if it can. Returns the others. */
static uint32_t fold_equal_rows(const struct batch *batch, const struct key_entry *rows, uint32_t count,
                                uint8_t *survives)
{
    uint32_t added = 0;
    uint32_t removed = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (!op_removes(batch->ops[rows[i].row]))
            added++;
        else if (added)
            added--;
        else
            removed++;
    }
    for (uint32_t i = 0; added; i++) {
        survives[rows[i].row] = !op_removes(batch->ops[rows[i].row]);
        added -= survives[rows[i].row];
    }
    return removed;
}

void fold_batch(const struct batch *batch, uint64_t seed, struct fold *fold)
{
    struct key_entry *entries = memory_resize(NULL, batch->rows, sizeof *entries);
    key_entries(batch, seed, 0, entries);
    key_sort(entries, batch->rows);

    uint8_t *survives = memory_zeroed(batch->rows, 1);
    *fold = (struct fold){.keys = entries};
    if (batch_has_absent_cells(batch))
        fold->previous = memory_resize(NULL, batch->rows, sizeof *fold->previous);

    for (uint32_t first = 0, end = 0; first < batch->rows; first = end) {
        struct key_entry key = entries[first];
        key.file = key.row;
        for (; end < batch->rows && key_equal(&entries[end], &key); end++)
            if (fold->previous)
                fold->previous[entries[end].row] = end == first ? FIRST_OF_KEY | fold->key_count : entries[end - 1].row;
        if (schema_is_keyed(batch->schema)) {
            uint32_t last = entries[end - 1].row;
            survives[last] = !op_removes(batch->ops[last]);
            key.row = FOLD_EVERY_ROW;
        } else {
            key.row = fold_equal_rows(batch, entries + first, end - first, survives);
        }
        if (key.row)
            entries[fold->key_count++] = key;
    }

    fold->survivors = memory_resize(NULL, batch->rows, sizeof *fold->survivors);
    for (uint32_t row = 0; row < batch->rows; row++) {
        fold->survivors[fold->survivor_count] = row;
        fold->survivor_count += survives[row];
    }
    free(survives);
}

void fold_free(struct fold *fold)
{
    free(fold->keys);
    free(fold->survivors);
    free(fold->previous);
}

struct origin fold_origin(const struct fold *fold, const struct batch *batch, uint32_t row, uint32_t column)
{
    while (batch->columns[column].cells[row] == CELL_ABSENT) {
        if (batch->ops[row] != OP_UPDATE)
            return (struct origin){ORIGIN_NONE, 0};
        row = fold->previous[row > 0 && batch->ops[row - 1] == OP_BEFORE ? row - 1 : row];
        if (row & FIRST_OF_KEY)
            return (struct origin){ORIGIN_STORED, row & ~FIRST_OF_KEY};
        if (op_removes(batch->ops[row]))
            return (struct origin){ORIGIN_NONE, 0};
    }
    return (struct origin){ORIGIN_BATCH, row};
}
