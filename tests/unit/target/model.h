/* What a target table should hold, kept in plain arrays. Every value is a number, and a row has a cell for each id. */
#pragma once

#include "target/target.h"

enum {
    SHARD_ID = 1,
    KEY_ID,
    ORDER_ID,
    FLAG_ID,
    FIRST_VALUE_ID,
    ID_LIMIT = 40,
};

#define NO_VALUE INT64_MIN
#define ABSENT (INT64_MIN + 1)

static const char *const shard_names[] = {"east.a_long_name.orders_0", "east.a_long_name.orders_1",
                                          "west.a_long_name.orders_0", "west.a_long_name.orders_1"};

struct row {
    int64_t cells[ID_LIMIT];
    enum op op;
};

typedef ARRAY(struct row) row_list;

static inline struct row empty_row(enum op op)
{
    struct row row = {.op = op};
    for (size_t id = 0; id < ID_LIMIT; id++)
        row.cells[id] = NO_VALUE;
    return row;
}

static inline void add_rows(row_list *rows, const row_list *more)
{
    for (size_t i = 0; i < more->count; i++)
        ARRAY_PUSH(*rows, more->items[i]);
}

static inline void copy_rows(row_list *rows, const row_list *from)
{
    rows->count = 0;
    add_rows(rows, from);
}

static inline void remove_row(row_list *rows, size_t at)
{
    rows->items[at] = rows->items[--rows->count];
}

static inline bool same_key(const struct schema *schema, const struct row *a, const struct row *b)
{
    for (uint32_t i = 0; i < (schema->key_count ? schema->key_count : schema->field_count); i++) {
        uint32_t id = schema->fields[schema->key_count ? schema->key[i] : i].id;
        if (a->cells[id] != b->cells[id] || (a->cells[id] == NO_VALUE && schema_is_keyed(schema)))
            return false;
    }
    return true;
}

/* Removes every row with that key, or one where keys repeat. Returns how many, and one of them in `*removed`. */
static inline size_t remove_key(const struct schema *schema, row_list *rows, const struct row *key, struct row *removed)
{
    size_t count = 0;
    for (size_t i = rows->count; i-- > 0 && (!count || schema_is_keyed(schema));) {
        if (same_key(schema, &rows->items[i], key)) {
            *removed = rows->items[i];
            remove_row(rows, i);
            count++;
        }
    }
    return count;
}

static inline void put_row(struct batch *batch, const struct row *row)
{
    batch_add_row(batch, row->op, 0);
    for (uint32_t i = 0; i < batch->schema->field_count; i++) {
        struct column *column = &batch->columns[i];
        int64_t value = row->cells[batch->schema->fields[i].id];
        if (value == NO_VALUE || value == ABSENT)
            column_put_empty(column, value == ABSENT ? CELL_ABSENT : CELL_NULL);
        else if (column->width)
            column_put_fixed(column, &value, column->width);
        else
            column_put_bytes(column, bytes_of_text(shard_names[value]));
    }
}

static inline int64_t get_cell(const struct column *column, uint32_t row)
{
    if (column->cells[row] != CELL_VALUE)
        return column->cells[row] == CELL_ABSENT ? ABSENT : NO_VALUE;
    if (column->width == 1)
        return column->slots[row];
    if (column->width)
        return column->width == 4 ? column_i32(column, row) : column_i64(column, row);
    size_t shard = 0;
    while (shard < COUNT_OF(shard_names) && !bytes_equal(column_bytes(column, row), bytes_of_text(shard_names[shard])))
        shard++;
    return (int64_t)shard;
}

static inline int compare_rows(const void *a, const void *b)
{
    return memcmp(((const struct row *)a)->cells, ((const struct row *)b)->cells, sizeof(int64_t) * ID_LIMIT);
}

/* Without the cells that `schema` lacks. */
static inline struct row project_row(const struct schema *schema, const struct row *row)
{
    struct row shown = empty_row(OP_READ);
    for (uint32_t i = 0; i < schema->field_count; i++)
        shown.cells[schema->fields[i].id] = row->cells[schema->fields[i].id];
    return shown;
}

static inline void normalise_rows(const struct schema *schema, row_list *rows)
{
    for (size_t i = 0; i < rows->count; i++)
        rows->items[i] = project_row(schema, &rows->items[i]);
    if (rows->count)
        qsort(rows->items, rows->count, sizeof *rows->items, compare_rows);
}
