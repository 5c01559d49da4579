#include "source/mysql/log_value.h"

#include "base/utf8.h"
#include "source/mysql/binary_json.h"
#include "source/mysql/inflate.h"
#include "source/mysql/packed.h"

#define MILLION 1000000
/* MariaDB's old times count from one second below -838:59:59. */
#define OLD_TIME_ZERO_S 3020400

static void put_malformed(struct batch *batch, struct column *column)
{
    column_truncate(column, column->count);
    batch_mark_bad(batch, column->count, (uint32_t)(column - batch->columns),
                   "the binary log has bytes that are no value of the column's type. Write the value again");
    column_put_empty(column, CELL_NULL);
}

/* ---- Numbers ---- */

HOT void put_integer(struct column *column, const struct native *native, struct bytes value)
{
    uint64_t bits = value.size == 4   ? load_le32(value.data)
                    : value.size == 8 ? load_le64(value.data)
                                      : my_little_endian(value);
    unsigned spare = (64 - 8 * (unsigned)value.size) % 64;
    value_put_number(column, native->is_unsigned ? (int128)bits : (int64_t)(bits << spare) >> spare);
}

HOT void put_decimal(struct column *column, const struct logged_column *layout, struct bytes value)
{
    struct packed_decimal decimal = packed_decimal_over(value.data, layout->precision, layout->scale);
    uint32_t group;
    if (column->width == 8) {
        uint64_t sum = 0;
        for (unsigned digits; (digits = packed_decimal_next(&decimal, &group));)
            sum = sum * value_powers_of_ten[digits] + group;
        column_put_i64(column, (int64_t)(decimal.inverted ? -sum : sum));
    } else if (column->width) {
        uint128 sum = 0;
        for (unsigned digits; (digits = packed_decimal_next(&decimal, &group));)
            sum = sum * value_powers_of_ten[digits] + group;
        value_put_number(column, (int128)(decimal.inverted ? -sum : sum));
    } else {
        packed_decimal_print(&column->heap, value.data, layout->precision, layout->scale);
        column_end_value(column);
    }
}

/* ---- Dates and times ---- */

/* What follows the first `skipped` bytes holds two digits of a second in each byte. */
HOT uint32_t fraction_us(struct bytes value, size_t skipped)
{
    size_t size = value.size - skipped;
    return (uint32_t)my_big_endian(bytes_of(value.data + skipped, size)) * value_powers_of_ten[6 - 2 * size];
}

/* From the decimal digits hhmmss. */
static struct moment time_of_digits(uint64_t digits)
{
    return (struct moment){.hour = (uint32_t)(digits / 10000), digits / 100 % 100, digits % 100};
}

static struct moment time_of_ticks(uint64_t ticks, unsigned scale)
{
    uint64_t seconds = ticks / value_powers_of_ten[scale];
    return (struct moment){.hour = (uint32_t)(seconds / 3600),
                           seconds / 60 % 60,
                           seconds % 60,
                           (uint32_t)(ticks % value_powers_of_ten[scale]) * value_powers_of_ten[6 - scale]};
}

static struct moment read_old_datetime(const struct logged_column *layout, struct bytes value)
{
    if (layout->scale) {
        struct moment moment = time_of_ticks(my_big_endian(value), layout->scale);
        uint32_t days = moment.hour / 24;
        return (struct moment){days / 32 / 13, days / 32 % 13, days % 32,         moment.hour % 24,
                               moment.minute,  moment.second,  moment.microsecond};
    }
    uint64_t date = my_little_endian(value) / MILLION;
    struct moment time = time_of_digits(my_little_endian(value) % MILLION);
    return (struct moment){(uint32_t)(date / 10000), date / 100 % 100, date % 100, time.hour, time.minute, time.second};
}

HOT struct moment read_date(const struct logged_column *layout, struct bytes value)
{
    if (layout->type == MY_DATETIME2) {
        uint64_t fields = (uint64_t)(value.data[0] ^ 0x80) << 32 | load_be32(value.data + 1);
        return packed_datetime(fields << 24 | fraction_us(value, 5));
    }
    if (layout->type == MY_DATETIME)
        return read_old_datetime(layout, value);
    uint32_t bits = (uint32_t)my_little_endian(value);
    return (struct moment){bits >> 9, bits >> 5 & 15, bits & 31};
}

HOT void put_timestamp(struct batch *batch, struct column *column, const struct logged_column *layout,
                       struct bytes value)
{
    bool old = layout->type == MY_TIMESTAMP;
    int64_t us = (old && !layout->scale ? load_le32(value.data) : load_be32(value.data)) * (int64_t)MILLION;
    us +=
        old ? (int64_t)my_big_endian(bytes_of(value.data + 4, value.size - 4)) * value_powers_of_ten[6 - layout->scale]
            : fraction_us(value, 4);
    if (us)
        column_put_i64(column, us);
    else
        value_put_odd_date(batch, column, &(struct moment){0});
}

static struct moment read_time(const struct logged_column *layout, struct bytes value)
{
    unsigned bytes = (layout->scale + 1U) / 2; /* of the fraction */
    int64_t number;
    if (layout->type == MY_TIME2) /* one signed number, with its top bit inverted, from the hour to the fraction */
        number = (int64_t)my_big_endian(value) - (INT64_C(1) << (23 + 8 * bytes));
    else if (layout->scale)
        number = (int64_t)my_big_endian(value) - (int64_t)OLD_TIME_ZERO_S * value_powers_of_ten[layout->scale];
    else
        number = (int64_t)(my_little_endian(value) << 40) >> 40;

    uint64_t size = (uint64_t)(number < 0 ? -number : number);
    struct moment moment = layout->scale ? time_of_ticks(size, layout->scale) : time_of_digits(size);
    if (layout->type == MY_TIME2) {
        moment = packed_time((int64_t)(size >> 8 * bytes << 24));
        moment.microsecond = (uint32_t)(size & ((1U << 8 * bytes) - 1)) * value_powers_of_ten[6 - 2 * bytes];
    }
    moment.negative = number < 0;
    return moment;
}

/* ---- Texts ---- */

bool log_value_lacks_label(const struct native *native, const struct image_cell *cell)
{
    uint64_t number = my_little_endian(image_bytes(cell));
    if (native->kind == NATIVE_ENUM)
        return number - 1 < native->label_count && !native->labels[number - 1].data;
    for (uint32_t i = 0; i < MIN(native->label_count, 64); i++)
        if (number >> i & 1 && !native->labels[i].data)
            return true;
    return false;
}

static bool append_labels(struct buffer *out, const struct native *native, uint64_t number)
{
    if (native->kind == NATIVE_ENUM) {
        if (number && number <= native->label_count)
            buffer_append(out, native->labels[number - 1].data, native->labels[number - 1].size);
        return number <= native->label_count;
    }
    size_t start = out->size;
    for (uint32_t i = 0; number && i < native->label_count; i++, number >>= 1) {
        if (number & 1) {
            buffer_puts(out, out->size > start ? "," : "");
            buffer_append(out, native->labels[i].data, native->labels[i].size);
        }
    }
    return !number;
}

static void append_uuid(struct buffer *out, const uint8_t *bytes)
{
    for (size_t i = 0; i < 16; i++) {
        if (i >= 4 && i <= 10 && i % 2 == 0)
            buffer_u8(out, '-');
        buffer_append(out, (char[]){"0123456789abcdef"[bytes[i] >> 4], "0123456789abcdef"[bytes[i] & 15]}, 2);
    }
}

static void append_inet4(struct buffer *out, const uint8_t *bytes)
{
    buffer_printf(out, "%u.%u.%u.%u", bytes[0], bytes[1], bytes[2], bytes[3]);
}

/* Unlike inet_ntop, MariaDB also shortens a single group of zeros. */
static void append_inet6(struct buffer *out, const uint8_t *bytes)
{
    size_t gap = 0;
    size_t gap_size = 0;
    for (size_t i = 0, run = 0; i < 8; i++) {
        run = load_be16(bytes + 2 * i) ? 0 : run + 1;
        if (run > gap_size) {
            gap_size = run;
            gap = i + 1 - run;
        }
    }
    bool holds_inet4 = gap == 0 && (gap_size == 6 || (gap_size == 5 && load_be16(bytes + 10) == 0xFFFF));
    for (size_t i = 0; i < 8; i++) {
        if (gap_size && i == gap) {
            buffer_puts(out, i ? ":" : "::");
            i += gap_size - 1;
        } else if (holds_inet4 && i == 6) {
            append_inet4(out, bytes + 12);
            break;
        } else {
            buffer_printf(out, i < 7 ? "%x:" : "%x", load_be16(bytes + 2 * i));
        }
    }
}

/* These are stored as a BINARY is, and so have lost their trailing zero bytes. */
static bool append_address(struct buffer *out, const struct native *native, struct bytes value)
{
    uint8_t bytes[16] = {0};
    if (value.size > native->size)
        return false;
    memcpy(bytes, value.data, value.size);
    (native->kind == NATIVE_UUID ? append_uuid : native->size == 4 ? append_inet4 : append_inet6)(out, bytes);
    return true;
}

HOT void put_string(struct batch *batch, struct column *column, const struct native *native, struct bytes value)
{
    if (native->kind == NATIVE_TEXT) {
        value_put_text(batch, column, native, value);
        return;
    }
    size_t padding = native->size > value.size ? native->size - value.size : 0;
    buffer_append(&column->heap, value.data, value.size);
    memset(buffer_reserve(&column->heap, padding), 0, padding);
    column->heap.size += padding;
    column_end_value(column);
}

/* A value that was not worth compressing has a zero byte before it. */
static void put_compressed(struct batch *batch, struct column *column, const struct native *native, struct bytes value)
{
    struct buffer plain = {0};
    if (!value.size || !value.data[0])
        put_string(batch, column, native, value.size ? bytes_of(value.data + 1, value.size - 1) : value);
    else if (inflate_packed(value, &plain))
        put_string(batch, column, native, buffer_bytes(&plain));
    else
        put_malformed(batch, column);
    buffer_free(&plain);
}

static void put_json(struct batch *batch, struct column *column, struct bytes document, struct bytes edits,
                     unsigned version)
{
    struct buffer *heap = &column->heap;
    size_t start = heap->size;
    if (binary_json_print(heap, document, edits, version) &&
        utf8_valid_prefix(bytes_of(heap->data + start, heap->size - start)) == heap->size - start)
        column_end_value(column);
    else
        put_malformed(batch, column);
}

static __attribute__((noinline)) void put_rare(struct batch *batch, struct column *column, const struct native *native,
                                               const struct logged_column *layout, struct bytes value)
{
    if (native->kind == NATIVE_YEAR) {
        column_put_i32(column, value.data[0] ? 1900 + value.data[0] : 0);
    } else if (native->kind == NATIVE_BIT) {
        value_put_bits(column, my_big_endian(value), native->size);
    } else if (native->kind == NATIVE_TIME) {
        struct moment moment = read_time(layout, value);
        value_put_time(column, &moment, native->scale);
    } else if (native->labels ? append_labels(&column->heap, native, my_little_endian(value))
                              : append_address(&column->heap, native, value)) {
        column_end_value(column);
    } else {
        put_malformed(batch, column);
    }
}

HOT void put_value(struct batch *batch, struct column *column, const struct native *native,
                   const struct logged_column *layout, struct bytes value, unsigned version)
{
    switch (native->kind) {
    case NATIVE_INTEGER:
        put_integer(column, native, value);
        break;
    case NATIVE_FLOAT:
        if (column->width == 8)
            column_put_fixed(column, value.data, 8);
        else
            column_put_fixed(column, value.data, 4);
        break;
    case NATIVE_DECIMAL:
        put_decimal(column, layout, value);
        break;
    case NATIVE_DATE:
    case NATIVE_DATETIME: {
        struct moment moment = read_date(layout, value);
        value_put_date(batch, column, &moment);
        break;
    }
    case NATIVE_TIMESTAMP:
        put_timestamp(batch, column, layout, value);
        break;
    case NATIVE_TEXT:
    case NATIVE_BINARY:
        if (UNLIKELY(layout->type == MY_BLOB_COMPRESSED || layout->type == MY_VARCHAR_COMPRESSED))
            put_compressed(batch, column, native, value);
        else
            put_string(batch, column, native, value);
        break;
    case NATIVE_JSON:
        put_json(batch, column, value, bytes_of("", 0), version);
        break;
    default:
        put_rare(batch, column, native, layout, value);
    }
}

void log_value_put_row(struct batch *batch, const struct native *natives, const struct logged_column *layout,
                       const struct image_cell *cells, const struct image_cell *old, unsigned version)
{
    struct column *columns = batch->columns;
    for (size_t i = 0, count = batch->schema->field_count; i < count; i++) {
        if (cells[i].state == IMAGE_VALUE)
            put_value(batch, &columns[i], &natives[i], &layout[i], image_bytes(&cells[i]), version);
        else if (cells[i].state == IMAGE_EDITS)
            put_json(batch, &columns[i], image_bytes(&old[i]), image_bytes(&cells[i]), version);
        else
            column_put_empty(&columns[i], cells[i].state == IMAGE_NULL ? CELL_NULL : CELL_ABSENT);
    }
}
