#include "model/column.h"

static void init_flat(struct column *column, struct type type)
{
    *column = (struct column){.type = type, .width = type_width(type)};
    if (!column->width)
        column->offsets = memory_zeroed(1, sizeof *column->offsets);
}

void column_init(struct column *column, struct type type)
{
    init_flat(column, type);
    if (type.kind == TYPE_LIST) {
        column->child = memory_alloc(sizeof *column->child);
        init_flat(column->child, type_of_element(type));
    }
}

void column_free(struct column *column)
{
    if (column->child)
        column_free(column->child);
    free(column->child);
    free(column->cells);
    free(column->slots);
    free(column->offsets);
    buffer_free(&column->heap);
}

/* Adds `sign` times the NULL and absent cells of a range to the column's counts. */
static void count_empty(struct column *column, uint32_t first, uint32_t end, uint32_t sign)
{
    uint32_t nulls = 0;
    uint32_t absent = 0;
    for (uint32_t i = first; i < end; i++) {
        nulls += column->cells[i] == CELL_NULL;
        absent += column->cells[i] == CELL_ABSENT;
    }
    column->null_count += sign * nulls;
    column->absent_count += sign * absent;
}

void column_truncate(struct column *column, uint32_t count)
{
    if (count == 0)
        column->null_count = column->absent_count = 0;
    else
        count_empty(column, count, column->count, (uint32_t)-1);
    column->count = count;
    if (column->child)
        column_truncate(column->child, column->offsets[count]);
    else if (!column->width)
        column->heap.size = column->offsets[count];
}

size_t column_memory(const struct column *column)
{
    return (size_t)column->count * (1 + (column->width ? column->width : sizeof *column->offsets)) + column->heap.size +
           (column->child ? column_memory(column->child) : 0);
}

void column_grow(struct column *column, uint32_t extra)
{
    column->capacity = MAX(column->count + extra, column->capacity * 2);
    column->cells = memory_resize(column->cells, column->capacity, 1);
    if (column->width)
        column->slots = memory_resize(column->slots, column->capacity, column->width);
    else
        column->offsets = memory_resize(column->offsets, (size_t)column->capacity + 1, sizeof *column->offsets);
}

void column_put_empty(struct column *column, enum cell cell)
{
    uint32_t at = column->count++;
    column->cells[at] = (uint8_t)cell;
    column->null_count += cell == CELL_NULL;
    column->absent_count += cell == CELL_ABSENT;
    if (column->width)
        memset(column->slots + (size_t)at * column->width, 0, column->width);
    else
        column->offsets[at + 1] = column->offsets[at];
}

bool column_same_cells(const struct column *column, uint32_t a, uint32_t b)
{
    if (!column->child)
        return column->cells[a] == column->cells[b] && bytes_equal(column_bytes(column, a), column_bytes(column, b));
    const uint32_t *offsets = column->offsets;
    bool same = column->cells[a] == column->cells[b] && offsets[a + 1] - offsets[a] == offsets[b + 1] - offsets[b];
    for (uint32_t i = 0; same && i < offsets[a + 1] - offsets[a]; i++)
        same = column_same_cells(column->child, offsets[a] + i, offsets[b] + i);
    return same;
}

void column_repeat_null(struct column *column, uint32_t count)
{
    column_reserve(column, count);
    for (uint32_t i = 0; i < count; i++)
        column_put_empty(column, CELL_NULL);
}

void column_repeat_bytes(struct column *column, struct bytes value, uint32_t count)
{
    column_reserve(column, count);
    buffer_reserve(&column->heap, value.size * count);
    for (uint32_t i = 0; i < count; i++)
        column_put_bytes(column, value);
}

/* Counts in the `count` cells that were copied from `from` to the end of `column`. */
static void take_cells(struct column *column, const struct column *from, uint32_t count)
{
    if (from->null_count || from->absent_count)
        count_empty(column, column->count, column->count + count, 1);
    column->count += count;
}

static void append_content(struct column *column, const struct column *from, uint32_t start, uint32_t end)
{
    if (column->child)
        column_append(column->child, from->child, start, end - start);
    else if (end > start)
        buffer_append(&column->heap, from->heap.data + start, end - start);
}

void column_append(struct column *column, const struct column *from, uint32_t first, uint32_t count)
{
    if (count == 0)
        return;
    column_reserve(column, count);
    memcpy(column->cells + column->count, from->cells + first, count);
    if (column->width) {
        size_t width = column->width;
        memcpy(column->slots + column->count * width, from->slots + first * width, count * width);
    } else {
        uint32_t *to = column->offsets + column->count;
        const uint32_t *offsets = from->offsets + first;
        uint32_t shift = to[0] - offsets[0];
        for (size_t i = 1; i <= count; i++)
            to[i] = offsets[i] + shift;
        append_content(column, from, offsets[0], offsets[count]);
    }
    take_cells(column, from, count);
}

static inline void gather_slots(uint8_t *restrict to, const uint8_t *from, const uint32_t *rows, size_t count,
                                size_t width)
{
    for (size_t i = 0; i < count; i++)
        memcpy(to + i * width, from + rows[i] * width, width);
}

void column_gather(struct column *column, const struct column *from, const uint32_t *rows, uint32_t count)
{
    if (count == 0)
        return;
    column_reserve(column, count);
    gather_slots(column->cells + column->count, from->cells, rows, count, 1);
    size_t at = column->count;
    if (column->width == 4) {
        gather_slots(column->slots + at * 4, from->slots, rows, count, 4);
    } else if (column->width == 8) {
        gather_slots(column->slots + at * 8, from->slots, rows, count, 8);
    } else if (column->width) {
        gather_slots(column->slots + at * column->width, from->slots, rows, count, column->width);
    } else {
        for (size_t i = 0; i < count; i++) {
            uint32_t start = from->offsets[rows[i]];
            uint32_t end = from->offsets[rows[i] + 1];
            append_content(column, from, start, end);
            column->offsets[at + i + 1] = column->offsets[at + i] + (end - start);
        }
    }
    take_cells(column, from, count);
}
