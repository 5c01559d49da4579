#include "source/mysql/value.h"

const uint32_t value_powers_of_ten[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000, 1000000000};

void value_print_date(struct buffer *out, const struct moment *moment)
{
    buffer_printf(out, "%04u-%02u-%02u", moment->year, moment->month, moment->day);
}

void value_print_time(struct buffer *out, const struct moment *moment, unsigned scale)
{
    buffer_printf(out, "%s%02u:%02u:%02u", moment->negative ? "-" : "", moment->hour, moment->minute, moment->second);
    if (scale)
        buffer_printf(out, ".%0*u", (int)scale, moment->microsecond / value_powers_of_ten[6 - scale]);
}

void value_put_time(struct column *column, const struct moment *moment, unsigned scale)
{
    value_print_time(&column->heap, moment, scale);
    column_end_value(column);
}

void value_put_odd_date(struct batch *batch, struct column *column, const struct moment *moment)
{
    uint32_t index = (uint32_t)(column - batch->columns);
    bool zero = !(moment->year | moment->month | moment->day | moment->hour | moment->minute | moment->second |
                  moment->microsecond);
    if (zero && !batch->schema->fields[index].required)
        batch->stand_ins++;
    else
        batch_mark_bad(batch, column->count, index, "%04u-%02u-%02u is no date%s. Correct it in the source",
                       moment->year, moment->month, moment->day, zero ? ", and a key cannot be NULL" : "");
    column_put_empty(column, CELL_NULL);
}

void value_put_converted(struct batch *batch, struct column *column, const struct native *native, struct bytes text)
{
    size_t start = column->heap.size;
    size_t valid = charset_convert(native->charset, text, &column->heap);
    if (valid == text.size) {
        column_end_value(column);
        return;
    }
    column->heap.size = start;
    batch_mark_bad(batch, column->count, (uint32_t)(column - batch->columns),
                   "byte %zu (0x%02X) starts no character that %s shares with Unicode. Correct it in the source, or "
                   "make the column binary",
                   valid + 1, text.data[valid], *native->charset_name ? native->charset_name : "UTF-8");
    column_put_empty(column, CELL_NULL);
}

void value_put_bits(struct column *column, uint64_t bits, unsigned count)
{
    if (column->width) {
        column_put_fixed(column, &(uint8_t){bits & 1}, 1);
        return;
    }
    for (unsigned i = MIN(count, 64); i-- > 0;)
        buffer_u8(&column->heap, (uint8_t)('0' + (bits >> i & 1)));
    column_end_value(column);
}
