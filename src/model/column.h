/*
 * The cells of one column. Decoders write straight into these buffers. Every cell has a slot, and the slot of one
 * that holds no value is zero or empty.
 */
#pragma once

#include "base/buffer.h"
#include "model/type.h"

enum cell {
    CELL_VALUE,
    CELL_NULL,
    CELL_ABSENT, /* the log does not give it; see `enum op` */
};

struct column {
    uint8_t *cells;       /* an `enum cell` for each */
    uint8_t *slots;       /* `width` bytes for each, or, when `width` is 0, see `offsets` */
    uint32_t *offsets;    /* `count` + 1 offsets into `heap`, or for a list into `child` */
    struct buffer heap;   /* string and binary bytes; whoever fills a column keeps them below 4 GiB */
    struct column *child; /* a list's elements */
    uint32_t count, capacity;
    uint32_t null_count, absent_count;
    uint32_t width;
    struct type type;
};

void column_init(struct column *column, struct type type);
void column_free(struct column *column);
/* Keeps the first `count` cells, and the memory. Also forgets an unfinished string or list. */
void column_truncate(struct column *column, uint32_t count);
size_t column_memory(const struct column *column); /* bytes in use */

void column_grow(struct column *column, uint32_t extra);

/* Every column_put and column_end call needs room reserved first. */
static inline void column_reserve(struct column *column, uint32_t extra)
{
    if (UNLIKELY(column->capacity - column->count < extra))
        column_grow(column, extra);
}

/* `width` is the column's; passing it as a constant makes the copy one move. */
static inline void column_put_fixed(struct column *column, const void *value, size_t width)
{
    uint32_t at = column->count++;
    uint8_t *slot = column->slots + at * width;
    column->cells[at] = CELL_VALUE;
    memcpy(slot, value, width);
}

static inline void column_put_i32(struct column *column, int32_t value)
{
    column_put_fixed(column, &value, sizeof value);
}

static inline void column_put_i64(struct column *column, int64_t value)
{
    column_put_fixed(column, &value, sizeof value);
}

/* Ends a string or binary whose bytes were appended to `heap`, or a list whose elements were put into `child`. */
static inline void column_end_value(struct column *column)
{
    uint32_t at = column->count++;
    column->offsets[at + 1] = column->child ? column->child->count : (uint32_t)column->heap.size;
    column->cells[at] = CELL_VALUE;
}

static inline void column_put_bytes(struct column *column, struct bytes value)
{
    buffer_append(&column->heap, value.data, value.size);
    column_end_value(column);
}

/* Puts CELL_NULL or CELL_ABSENT. */
void column_put_empty(struct column *column, enum cell cell);

/* Turns an absent cell into NULL. */
static inline void column_make_null(struct column *column, uint32_t row)
{
    column->cells[row] = CELL_NULL;
    column->absent_count--;
    column->null_count++;
}

bool column_same_cells(const struct column *column, uint32_t a, uint32_t b);

/* These reserve their own room. Where there are two columns, they have one type. */
void column_repeat_null(struct column *column, uint32_t count);
void column_repeat_bytes(struct column *column, struct bytes value, uint32_t count);
void column_append(struct column *column, const struct column *from, uint32_t first, uint32_t count);
void column_gather(struct column *column, const struct column *from, const uint32_t *rows, uint32_t count);

static inline int32_t column_i32(const struct column *column, uint32_t row)
{
    return (int32_t)load_le32(column->slots + (size_t)row * 4);
}

static inline int64_t column_i64(const struct column *column, uint32_t row)
{
    return (int64_t)load_le64(column->slots + (size_t)row * 8);
}

/* The bytes of any cell that is no list. */
static inline struct bytes column_bytes(const struct column *column, uint32_t row)
{
    if (column->width)
        return bytes_of(column->slots + (size_t)row * column->width, column->width);
    uint32_t size = column->offsets[row + 1] - column->offsets[row];
    return size ? bytes_of(column->heap.data + column->offsets[row], size) : bytes_of("", 0);
}

static inline double column_float(const struct column *column, uint32_t row)
{
    const void *slots = column->slots;
    return column->type.kind == TYPE_FLOAT ? ((const float *)slots)[row] : ((const double *)slots)[row];
}

static inline int128 column_decimal(const struct column *column, uint32_t row)
{
    if (column->width == 8)
        return column_i64(column, row);
    int128 value;
    memcpy(&value, column->slots + (size_t)row * sizeof value, sizeof value);
    return value;
}
