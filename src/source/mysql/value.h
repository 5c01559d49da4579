/*
 * Putting values into a batch. The copy and the log both end here, so one value gives the same bytes either way. Each
 * call puts the next cell of a column: a value, a stand-in, or a bad cell.
 */
#pragma once

#include "model/batch.h"
#include "source/mysql/native.h"

#define HOT static inline __attribute__((always_inline))

/* A date, a time or both. A time alone can be negative and have many hours. */
struct moment {
    uint32_t year, month, day, hour, minute, second, microsecond;
    bool negative;
};

extern const uint32_t value_powers_of_ten[10];

void value_put_odd_date(struct batch *batch, struct column *column, const struct moment *moment);
void value_put_converted(struct batch *batch, struct column *column, const struct native *native, struct bytes text);
void value_put_time(struct column *column, const struct moment *moment, unsigned scale);
void value_put_bits(struct column *column, uint64_t bits, unsigned count);

void value_print_date(struct buffer *out, const struct moment *moment);
void value_print_time(struct buffer *out, const struct moment *moment, unsigned scale);

/* A decimal or an integer, whichever width its column has. */
HOT void value_put_number(struct column *column, int128 value)
{
    if (column->width == 4)
        column_put_i32(column, (int32_t)value);
    else if (column->width == 8)
        column_put_i64(column, (int64_t)value);
    else
        column_put_fixed(column, &value, sizeof value);
}

HOT bool value_is_calendar_date(const struct moment *moment)
{
    static const uint8_t lengths[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    uint32_t year = moment->year;
    return year - 1 < 9999 && moment->month - 1 < 12 &&
           (moment->day - 1 < lengths[moment->month - 1] ||
            (moment->day == 29 && year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)));
}

/* Into a date or a timestamp. */
HOT void value_put_date(struct batch *batch, struct column *column, const struct moment *moment)
{
    if (UNLIKELY(!value_is_calendar_date(moment))) {
        value_put_odd_date(batch, column, moment);
        return;
    }
    /* In a year that starts with March, the leap day comes last, and months repeat their lengths in fives. */
    uint32_t year = moment->year - (moment->month < 3);
    uint32_t month = moment->month + (moment->month < 3 ? 9 : -3U);
    int32_t days =
        (int32_t)(year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + moment->day) - 719469;
    if (column->width == 4)
        column_put_i32(column, days);
    else
        column_put_i64(column, days * DAY_US + moment->microsecond +
                                   (moment->hour * 3600 + moment->minute * 60 + moment->second) * INT64_C(1000000));
}

/* Copies, and tells whether every byte was ASCII. */
HOT bool value_copy_ascii(uint8_t *to, struct bytes text)
{
    uint64_t seen = 0;
    if (text.size >= 8) {
        for (size_t i = 0; i + 8 < text.size; i += 8) {
            seen |= load_le64(text.data + i);
            memcpy(to + i, text.data + i, 8);
        }
        seen |= load_le64(text.data + text.size - 8);
        memcpy(to + text.size - 8, text.data + text.size - 8, 8);
    } else if (text.size >= 4) {
        seen = load_le32(text.data) | load_le32(text.data + text.size - 4);
        memcpy(to, text.data, 4);
        memcpy(to + text.size - 4, text.data + text.size - 4, 4);
    } else if (text.size) {
        seen = (to[0] = text.data[0]) | (to[text.size / 2] = text.data[text.size / 2]) |
               (to[text.size - 1] = text.data[text.size - 1]);
    }
    return !(seen & UINT64_C(0x8080808080808080));
}

/* `text` is in the column's character set. */
HOT void value_put_text(struct batch *batch, struct column *column, const struct native *native, struct bytes text)
{
    if (UNLIKELY(!native->keeps_ascii || !value_copy_ascii(buffer_reserve(&column->heap, text.size), text))) {
        value_put_converted(batch, column, native, text);
        return;
    }
    column->heap.size += text.size;
    column_end_value(column);
}
