#include "source/mysql/result_rows.h"

/* A row starts with a zero byte, and its bitmap of NULLs with two spare bits. */
#define FIRST_NULL_BIT 10

bool result_type_fits(const struct native *native, enum my_type type)
{
    switch (native->kind) {
    case NATIVE_INTEGER:
    case NATIVE_YEAR:
    case NATIVE_FLOAT:
    case NATIVE_DECIMAL:
    case NATIVE_DATE:
    case NATIVE_BIT:
        return type == native->logged;
    case NATIVE_DATETIME:
        return type == MY_DATETIME;
    case NATIVE_TIMESTAMP:
        return type == MY_TIMESTAMP;
    case NATIVE_TIME:
        return type == MY_TIME;
    default:
        return type == MY_VARCHAR || type >= MY_VECTOR;
    }
}

HOT void put_integer(struct column *column, const uint8_t *at, size_t size, bool is_unsigned)
{
    uint64_t bits = 0;
    memcpy(&bits, at, size);
    unsigned spare = 64 - 8 * (unsigned)size;
    value_put_number(column, is_unsigned ? (int128)bits : (int64_t)(bits << spare) >> spare);
}

/* Up to eight characters, which end `word`. A loop would mispredict its length on most values. */
HOT uint64_t join_digits(uint64_t word, size_t count, unsigned scale)
{
    word &= UINT64_C(0x0F0F0F0F0F0F0F0F) << (64 - 8 * count);
    if (scale) {
        uint64_t fraction = UINT64_MAX << (64 - 8 * scale);
        word = (word & fraction) | (word << 8 & ~fraction);
    }
    word = (word * 10 + (word >> 8)) & UINT64_C(0x00FF00FF00FF00FF);
    word = (word * 100 + (word >> 16)) & UINT64_C(0x0000FFFF0000FFFF);
    return (uint32_t)(word * 10000 + (word >> 32));
}

/* Decimals come as text, with every digit of their scale. `start` is that of the row. */
HOT void put_decimal(struct column *column, struct bytes text, const uint8_t *start)
{
    unsigned scale = column->type.scale;
    bool negative = text.size && text.data[0] == '-';
    size_t count = text.size - negative;
    uint128 sum = 0;
    if (count > scale && count <= 8 && text.data + text.size - start >= 8) {
        sum = join_digits(load_le64(text.data + text.size - 8), count, scale);
    } else {
        for (size_t i = negative; i < text.size; i++)
            sum = text.data[i] == '.' ? sum : sum * 10 + (text.data[i] & 15);
    }
    value_put_number(column, (int128)(negative ? -sum : sum));
}

static void put_decimal_text(struct batch *batch, struct column *column, const struct native *native, struct bytes text)
{
    while (text.size > 1 && text.data[0] == '0' && text.data[1] != '.') /* ZEROFILL */
        text = bytes_of(text.data + 1, text.size - 1);
    value_put_text(batch, column, native, text);
}

/* Fields at the end are left out while they are zero. */
HOT void put_date(struct batch *batch, struct column *column, struct bytes value)
{
    struct moment moment = {0};
    const uint8_t *at = value.data;
    if (value.size >= 4)
        moment = (struct moment){load_le16(at), at[2], at[3]};
    if (value.size >= 7)
        moment = (struct moment){moment.year, moment.month, moment.day, at[4], at[5], at[6]};
    if (value.size >= 11)
        moment.microsecond = load_le32(at + 7);
    value_put_date(batch, column, &moment);
}

static void put_time(struct column *column, const struct native *native, struct bytes value)
{
    struct cursor in = cursor_over(value);
    struct moment moment = {.negative = cursor_u8(&in)};
    moment.hour = cursor_le32(&in) * 24;
    moment.hour += cursor_u8(&in);
    moment.minute = cursor_u8(&in);
    moment.second = cursor_u8(&in);
    moment.microsecond = cursor_le32(&in);
    value_put_time(column, &moment, native->scale);
}

/* Constant `kind` and `size` give a loop with that type's code alone. */
HOT void put_value(struct batch *batch, struct column *column, const struct native *native, enum native_kind kind,
                   size_t size, struct cursor *row, const uint8_t *start)
{
    switch (kind) {
    case NATIVE_INTEGER:
        put_integer(column, cursor_fixed(row, size), size, native->is_unsigned);
        break;
    case NATIVE_FLOAT:
        column_put_fixed(column, cursor_fixed(row, size), size);
        break;
    case NATIVE_DECIMAL:
        if (size)
            put_decimal(column, my_read_counted(row), start);
        else
            put_decimal_text(batch, column, native, my_read_counted(row));
        break;
    case NATIVE_DATE:
        put_date(batch, column, cursor_bytes(row, cursor_u8(row)));
        break;
    case NATIVE_TIME:
        put_time(column, native, cursor_bytes(row, cursor_u8(row)));
        break;
    case NATIVE_BIT:
        value_put_bits(column, my_big_endian(my_read_counted(row)), native->size);
        break;
    case NATIVE_BINARY:
        column_put_bytes(column, my_read_counted(row));
        break;
    default:
        value_put_text(batch, column, native, my_read_counted(row));
    }
}

struct rows {
    struct batch *batch;
    const struct bytes *packets;
    struct cursor *cursors;
    size_t count;
};

HOT void put_values(struct rows rows, uint32_t index, const struct native *native, enum native_kind kind, size_t size)
{
    struct column *column = &rows.batch->columns[index];
    for (size_t i = 0; i < rows.count; i++) {
        if (my_bit(rows.packets[i].data, FIRST_NULL_BIT + index)) {
            column_put_empty(column, CELL_NULL);
            continue;
        }
        struct cursor row = {rows.cursors[i].at, rows.cursors[i].end};
        put_value(rows.batch, column, native, kind, size, &row, rows.packets[i].data);
        rows.cursors[i].at = row.at;
        if (UNLIKELY(row.failed))
            rows.cursors[i].failed = true;
    }
}

static void put_column(struct rows rows, uint32_t index, const struct native *native)
{
    size_t width = rows.batch->columns[index].width;
    switch (native->kind) {
    case NATIVE_INTEGER:
    case NATIVE_YEAR:
        if (native->size == 1)
            put_values(rows, index, native, NATIVE_INTEGER, 1);
        else if (native->size <= 2)
            put_values(rows, index, native, NATIVE_INTEGER, 2);
        else if (native->size <= 4)
            put_values(rows, index, native, NATIVE_INTEGER, 4);
        else
            put_values(rows, index, native, NATIVE_INTEGER, 8);
        break;
    case NATIVE_DECIMAL:
    case NATIVE_FLOAT:
        if (width == 8 && native->kind == NATIVE_DECIMAL)
            put_values(rows, index, native, NATIVE_DECIMAL, 8);
        else if (width == 8)
            put_values(rows, index, native, NATIVE_FLOAT, 8);
        else
            put_values(rows, index, native, native->kind, width);
        break;
    case NATIVE_DATE:
    case NATIVE_DATETIME:
    case NATIVE_TIMESTAMP:
        put_values(rows, index, native, NATIVE_DATE, 0);
        break;
    case NATIVE_TEXT:
        put_values(rows, index, native, NATIVE_TEXT, 0);
        break;
    default:
        put_values(rows, index, native, native->kind, 0);
    }
}

bool result_rows_decode(struct batch *batch, const struct native *natives, const struct bytes *packets, size_t count)
{
    struct cursor cursors[RESULT_ROWS_AT_ONCE];
    uint32_t columns = batch->schema->field_count;
    for (size_t i = 0; i < count; i++) {
        cursors[i] = cursor_over(packets[i]);
        cursor_bytes(&cursors[i], (FIRST_NULL_BIT + columns + 7) / 8);
        if (cursors[i].failed)
            return false;
    }
    batch_add_read_rows(batch, (uint32_t)count);
    for (uint32_t i = 0; i < columns; i++)
        put_column((struct rows){batch, packets, cursors, count}, i, &natives[i]);
    for (size_t i = 0; i < count; i++)
        if (cursors[i].failed || cursor_left(&cursors[i]))
            return false;
    return true;
}
