#include "source/postgres/decode.h"

#include <time.h>

#include "base/utf8.h"
#include "model/decimal.h"
#include "source/postgres/spell.h"

#define ARRAY_FLAG 0x80
#define SHOWN_BYTES 40
/* A batch's size is estimated from the wire, and measured this often, because a few bytes of numeric can spell many. */
#define MEASURE_ROWS 128
#define LARGEST_HEAP ((size_t)3 << 30)

#define HOT static inline __attribute__((always_inline))
#define COLD static __attribute__((cold, noinline))

/* Unless it is STORED or STAND_IN, nothing was put into the column. */
enum outcome {
    STORED,
    STAND_IN,
    MALFORMED,
    BAD_NUMBER,
    BAD_YEAR,
    BAD_TEXT,
};

/* Any number of digits, with every step checked. `shift` is the power of ten that the last digit stands for. */
static __attribute__((noinline)) bool scale_wide(const struct numeric *numeric, int shift, int precision,
                                                 uint128 *unscaled)
{
    uint128 sum = 0;
    for (int i = numeric->count - 1; i >= 0; i--, shift += 4) {
        uint128 term = load_be16(numeric->digits + 2 * (size_t)i);
        if (!term)
            continue;
        if (shift <= -4 || shift >= precision || (shift < 0 && term % powers_of_ten[-shift]))
            return false;
        if (shift < 0)
            term /= powers_of_ten[-shift];
        else if (__builtin_mul_overflow(term, (uint128)power_of_ten(shift), &term))
            return false;
        if (__builtin_add_overflow(sum, term, &sum))
            return false;
    }
    *unscaled = sum;
    return sum < (uint128)power_of_ten(precision);
}

/* Up to four digits, from the value's last eight bytes. A loop would mispredict its length on most values. */
HOT uint64_t join_digits(struct bytes value, int count)
{
    static const uint64_t masks[] = {0, 0xFFFF, 0xFFFFFFFF, 0xFFFFFFFFFFFF, UINT64_MAX};
    const uint64_t even = 0x0000FFFF0000FFFF;
    uint64_t digits = load_be64(value.data + value.size - 8) & masks[count];
    uint64_t pairs = (digits >> 16 & even) * 10000 + (digits & even);
    return (pairs >> 32) * 100000000 + (uint32_t)pairs;
}

HOT enum outcome put_decimal(struct column *column, struct bytes value)
{
    struct numeric numeric;
    if (UNLIKELY(!numeric_open(value, &numeric)))
        return MALFORMED;
    if (UNLIKELY(numeric.sign & ~(unsigned)NUMERIC_NEGATIVE))
        return BAD_NUMBER;
    int precision = column->type.precision;
    int shift = 4 * (numeric.weight + 1 - numeric.count) + column->type.scale;

    /* Most values fit 64 bits with three digits to spare, so that one division by a constant ends every case. */
    if (column->width == 8 && shift >= -3 && 4 * numeric.count + shift <= 15) {
        uint64_t sum = join_digits(value, numeric.count) * powers_of_ten[shift + 3];
        uint64_t unscaled = sum / 1000;
        if (UNLIKELY(unscaled * 1000 != sum || unscaled >= powers_of_ten[precision]))
            return BAD_NUMBER;
        column_put_i64(column, (int64_t)(numeric.sign ? -unscaled : unscaled));
        return STORED;
    }
    struct numeric escaping = numeric;
    uint128 unscaled;
    if (!scale_wide(&escaping, shift, precision, &unscaled))
        return BAD_NUMBER;
    unscaled = numeric.sign ? -unscaled : unscaled;
    column_put_fixed(column, &unscaled, column->width);
    return STORED;
}

HOT enum outcome put_date(struct column *column, int32_t days)
{
    if (days >= DATE_MIN_DAYS - PG_EPOCH_DAYS && days <= DATE_MAX_DAYS - PG_EPOCH_DAYS) {
        column_put_i32(column, days + PG_EPOCH_DAYS);
        return STORED;
    }
    if (days != INT32_MIN && days != INT32_MAX)
        return BAD_YEAR;
    column_put_i32(column, days < 0 ? DATE_MIN_DAYS : DATE_MAX_DAYS);
    return STAND_IN;
}

HOT enum outcome put_timestamp(struct column *column, int64_t time)
{
    if (time >= TIMESTAMP_MIN_US - PG_EPOCH_US && time <= TIMESTAMP_MAX_US - PG_EPOCH_US) {
        column_put_i64(column, time + PG_EPOCH_US);
        return STORED;
    }
    if (time != INT64_MIN && time != INT64_MAX)
        return BAD_YEAR;
    column_put_i64(column, time < 0 ? TIMESTAMP_MIN_US : TIMESTAMP_MAX_US);
    return STAND_IN;
}

/* Copies a text, and returns whether it is all ASCII. Short ones take a few overlapping moves and no loop. */
HOT bool copy_ascii(uint8_t *to, const uint8_t *from, size_t size)
{
    uint64_t seen = 0;
    if (size >= 8) {
        for (size_t at = 0; at < size - 8; at += 8) {
            seen |= load_le64(from + at);
            memcpy(to + at, from + at, 8);
        }
        seen |= load_le64(from + size - 8);
        memcpy(to + size - 8, from + size - 8, 8);
    } else if (size >= 4) {
        seen = load_le32(from) | load_le32(from + size - 4);
        memcpy(to, from, 4);
        memcpy(to + size - 4, from + size - 4, 4);
    } else if (size) {
        seen = from[0] | from[size / 2] | from[size - 1];
        to[0] = from[0];
        to[size / 2] = from[size / 2];
        to[size - 1] = from[size - 1];
    }
    return !(seen & UINT64_C(0x8080808080808080));
}

HOT enum outcome put_text(struct column *column, struct bytes text)
{
    if (!copy_ascii(buffer_reserve(&column->heap, text.size), text.data, text.size) &&
        utf8_valid_prefix(text) != text.size)
        return BAD_TEXT;
    column->heap.size += text.size;
    column_end_value(column);
    return STORED;
}

static enum outcome end_spelled(struct column *column, bool spelled)
{
    if (!spelled)
        return MALFORMED;
    column_end_value(column);
    return STORED;
}

HOT enum outcome put_scalar(unsigned codec, struct column *column, struct bytes value)
{
    const uint8_t *data = value.data;
    switch (codec) {
    case PG_BOOL:
        if (UNLIKELY(value.size != 1))
            return MALFORMED;
        column_put_fixed(column, &(uint8_t){data[0] != 0}, 1);
        return STORED;
    case PG_BIT:
        if (UNLIKELY(value.size != 5 || load_be32(data) != 1))
            return MALFORMED;
        column_put_fixed(column, &(uint8_t){data[4] >> 7}, 1);
        return STORED;
    case PG_INT2:
        if (UNLIKELY(value.size != 2))
            return MALFORMED;
        column_put_i32(column, (int16_t)load_be16(data));
        return STORED;
    case PG_INT4:
    case PG_FLOAT4:
        if (UNLIKELY(value.size != 4))
            return MALFORMED;
        column_put_i32(column, (int32_t)load_be32(data));
        return STORED;
    case PG_INT8:
    case PG_FLOAT8:
        if (UNLIKELY(value.size != 8))
            return MALFORMED;
        column_put_i64(column, (int64_t)load_be64(data));
        return STORED;
    case PG_OID:
        if (UNLIKELY(value.size != 4))
            return MALFORMED;
        column_put_i64(column, load_be32(data));
        return STORED;
    case PG_DECIMAL:
        return put_decimal(column, value);
    case PG_DATE:
        return value.size == 4 ? put_date(column, (int32_t)load_be32(data)) : MALFORMED;
    case PG_TIMESTAMP:
        return value.size == 8 ? put_timestamp(column, (int64_t)load_be64(data)) : MALFORMED;
    case PG_JSONB: /* a version, then the text */
        return value.size && data[0] == 1 ? put_text(column, bytes_of(data + 1, value.size - 1)) : MALFORMED;
    case PG_TEXT:
        return put_text(column, value);
    case PG_BYTES:
        column_put_bytes(column, value);
        return STORED;
    case PG_NUMERIC:
        return end_spelled(column, column->heap.size < LARGEST_HEAP && spell_numeric(&column->heap, value));
    case PG_TIME:
        return end_spelled(column, spell_time(&column->heap, value));
    case PG_FINITE_INTERVAL:
    case PG_INTERVAL:
        return end_spelled(column, spell_interval(&column->heap, value, codec == PG_INTERVAL));
    case PG_UUID:
        return end_spelled(column, spell_uuid(&column->heap, value));
    default:
        return MALFORMED;
    }
}

void decode_mark_bad_text(struct batch *batch, uint32_t row, uint32_t column, struct bytes text)
{
    size_t valid = utf8_valid_prefix(text);
    batch_mark_bad(batch, row, column,
                   "the text '%.*s' is not UTF-8: byte %zu is 0x%02X. Correct it in the source, for example with "
                   "convert_from(convert_to(value, 'SQL_ASCII'), 'LATIN1'), or make the column a bytea",
                   (int)MIN(text.size, SHOWN_BYTES), (const char *)text.data, valid + 1,
                   valid < text.size ? text.data[valid] : 0);
}

/* The row that the column is about to get a cell for. */
static uint32_t next_row(const struct batch *batch, uint32_t column)
{
    return batch->columns[column].count;
}

static void mark_bad_year(struct batch *batch, uint32_t column, struct bytes value)
{
    int64_t seconds =
        value.size == 4 ? (int64_t)(int32_t)load_be32(value.data) * 86400 : (int64_t)load_be64(value.data) / 1000000;
    time_t since_1970 = seconds + PG_EPOCH_US / 1000000;
    struct tm parts = {0};
    gmtime_r(&since_1970, &parts);
    int year = parts.tm_year + 1900;
    batch_mark_bad(batch, next_row(batch, column), column,
                   "%04d-%02d-%02d%s is outside the years 1 to 9999, which readers take. Correct it in the source, or "
                   "use 'infinity' or '-infinity'",
                   year > 0 ? year : 1 - year, parts.tm_mon + 1, parts.tm_mday, year > 0 ? "" : " BC");
}

static void mark_bad_number(struct batch *batch, uint32_t column, struct bytes value)
{
    struct buffer text = {0};
    spell_numeric(&text, value);
    batch_mark_bad(batch, next_row(batch, column), column,
                   "%.*s does not fit %s. Correct it in the source, or make the column a numeric without a precision, "
                   "which is kept as text",
                   SHOWN_BYTES + 2, buffer_text(&text), type_name(batch->columns[column].type).text);
    buffer_free(&text);
}

/* Puts a NULL, whatever part of a list was put. */
static void put_null_instead(struct batch *batch, uint32_t index)
{
    column_truncate(&batch->columns[index], next_row(batch, index));
    column_put_empty(&batch->columns[index], CELL_NULL);
}

/* Its stand-in is a value too, and two rows with one key would become one. */
static void refuse_infinite_key(struct batch *batch, uint32_t index, struct bytes value)
{
    if (!batch->columns[index].child)
        column_truncate(&batch->columns[index], next_row(batch, index) - 1);
    batch_mark_bad(batch, next_row(batch, index), index,
                   "%sinfinity cannot be part of a key, because its stand-in is a value of its own. Use a finite one "
                   "in the source, such as %s",
                   value.data[0] & 0x80 ? "-" : "", value.data[0] & 0x80 ? "0001-01-01" : "9999-12-31");
}

/* Counts a stand-in and returns true, or puts a bad cell. */
COLD bool settle(struct batch *batch, uint32_t index, unsigned codec, enum outcome outcome, struct bytes value)
{
    if (outcome == STAND_IN && !schema_is_key(batch->schema, index)) {
        batch->stand_ins++;
        return true;
    }
    if (outcome == STAND_IN)
        refuse_infinite_key(batch, index, value);
    else if (outcome == BAD_NUMBER)
        mark_bad_number(batch, index, value);
    else if (outcome == BAD_YEAR)
        mark_bad_year(batch, index, value);
    else if (outcome == BAD_TEXT)
        decode_mark_bad_text(batch, next_row(batch, index), index,
                             codec == PG_JSONB ? bytes_of(value.data + 1, value.size - 1) : value);
    else
        batch_mark_bad(batch, next_row(batch, index), index,
                       "the server sent %zu bytes that are no value of the column's type. Write the value again",
                       value.size);
    put_null_instead(batch, index);
    return false;
}

COLD void refuse_shape(struct batch *batch, uint32_t index, uint32_t dimensions, int32_t first)
{
    if (dimensions > 1)
        batch_mark_bad(batch, next_row(batch, index), index,
                       "an array with more than one dimension is not a list. Flatten it in the source, or store it "
                       "as jsonb");
    else
        batch_mark_bad(batch, next_row(batch, index), index,
                       "an array that starts at index %d, not 1, is not a list. Renumber it in the source by setting "
                       "it to value[:]",
                       first);
    put_null_instead(batch, index);
}

/* Dimensions, a flag and the elements' type; a length and a first index for each dimension; then the elements. */
static __attribute__((noinline)) void put_array(struct batch *batch, uint32_t index, unsigned codec, struct bytes value)
{
    struct column *elements = batch->columns[index].child;
    struct cursor in = cursor_over(value);
    uint32_t dimensions = cursor_be32(&in);
    cursor_bytes(&in, 8);
    uint32_t count = dimensions ? cursor_be32(&in) : 0;
    int32_t first = dimensions ? (int32_t)cursor_be32(&in) : 1;
    if (!in.failed && (dimensions > 1 || first != 1)) {
        refuse_shape(batch, index, dimensions, first);
        return;
    }
    if (count > cursor_left(&in) / 4)
        cursor_fail(&in);
    else
        column_reserve(elements, count);
    for (uint32_t i = 0; i < count && !in.failed; i++) {
        uint32_t size = cursor_be32(&in);
        if (size == UINT32_MAX) {
            column_put_empty(elements, CELL_NULL);
            continue;
        }
        struct bytes element = cursor_bytes(&in, size);
        enum outcome outcome = put_scalar(codec, elements, element);
        if (outcome != STORED && !settle(batch, index, codec, outcome, element))
            return;
    }
    if (in.failed || cursor_left(&in))
        settle(batch, index, codec, MALFORMED, value);
    else
        column_end_value(&batch->columns[index]);
}

HOT void put_value(struct batch *batch, struct column *column, unsigned codec, struct bytes value)
{
    enum outcome outcome = put_scalar(codec, column, value);
    if (UNLIKELY(outcome != STORED)) {
        uint32_t index = (uint32_t)(column - batch->columns);
        if (codec & ARRAY_FLAG)
            put_array(batch, index, codec & ~(unsigned)ARRAY_FLAG, value);
        else
            settle(batch, index, codec, outcome, value);
    }
}

static struct batch *open_batch(struct decoder *decoder)
{
    if (UNLIKELY(!decoder->batch)) {
        decoder->batch = batch_create(decoder->schema);
        batch_grow(decoder->batch, decoder->expected_rows);
    }
    return decoder->batch;
}

void decode_row(struct decoder *decoder, enum op op, uint64_t transaction, const struct wire_value *values,
                size_t wire_size)
{
    struct batch *batch = open_batch(decoder);
    if (UNLIKELY(batch->rows % MEASURE_ROWS == 0))
        decoder->size = batch_memory(batch);
    decoder->size += decoder->row_width + wire_size;
    batch->time_us = decoder->time_us;
    batch_add_row(batch, op, transaction);
    struct column *columns = batch->columns;
    const uint8_t *codecs = decoder->codecs;
    for (size_t i = 0, count = decoder->schema->field_count; i < count; i++) {
        if (values[i].cell == CELL_VALUE)
            put_value(batch, &columns[i], codecs[i], bytes_of(values[i].data, values[i].size));
        else
            column_put_empty(&columns[i], values[i].cell);
    }
}

/* Takes the next field of each row. A constant `codec` gives a loop with that type's code alone. */
HOT bool put_fields(struct batch *batch, uint32_t index, unsigned codec, struct cursor *rows, size_t count)
{
    struct column *column = &batch->columns[index];
    for (struct cursor *row = rows; row < rows + count; row++) {
        if (UNLIKELY(cursor_left(row) < 4))
            return false;
        uint32_t size = cursor_be32(row);
        if (size <= cursor_left(row))
            put_value(batch, column, codec, cursor_bytes(row, size));
        else if (size == UINT32_MAX)
            column_put_empty(column, CELL_NULL);
        else
            return false;
    }
    return true;
}

static bool put_column(struct batch *batch, uint32_t index, unsigned codec, struct cursor *rows, size_t count)
{
    switch (codec) {
    case PG_INT2:
        return put_fields(batch, index, PG_INT2, rows, count);
    case PG_INT4:
    case PG_FLOAT4:
        return put_fields(batch, index, PG_INT4, rows, count);
    case PG_INT8:
    case PG_FLOAT8:
        return put_fields(batch, index, PG_INT8, rows, count);
    case PG_DECIMAL:
        return put_fields(batch, index, PG_DECIMAL, rows, count);
    case PG_TIMESTAMP:
        return put_fields(batch, index, PG_TIMESTAMP, rows, count);
    case PG_TEXT:
        return put_fields(batch, index, PG_TEXT, rows, count);
    default:
        return put_fields(batch, index, codec, rows, count);
    }
}

bool decode_copy_rows(struct decoder *decoder, struct cursor *rows, size_t count)
{
    struct batch *batch = open_batch(decoder);
    uint32_t field_count = decoder->schema->field_count;
    bool ok = true;
    batch_add_read_rows(batch, (uint32_t)count);
    for (size_t i = 0; i < count; i++)
        ok &= cursor_be16(&rows[i]) == field_count;
    for (uint32_t i = 0; ok && i < field_count; i++)
        ok = put_column(batch, i, decoder->codecs[i], rows, count);
    for (size_t i = 0; i < count; i++)
        ok &= !cursor_left(&rows[i]);
    decoder->size = batch_memory(batch);
    return ok;
}

void decoder_init(struct decoder *decoder, const struct schema *schema, const struct table_state *state, bool printed)
{
    *decoder = (struct decoder){.schema = schema, .codecs = memory_alloc(schema->field_count)};
    for (uint32_t i = 0; i < schema->field_count; i++) {
        enum pg_codec codec = state->columns.items[i].codec;
        if (codec == PG_PRINTED)
            codec = printed ? PG_TEXT : PG_BYTES;
        else if (codec == PG_ENUM || codec == PG_TEXT_ONLY)
            codec = PG_TEXT;
        decoder->codecs[i] = (uint8_t)(codec | (schema->fields[i].type.kind == TYPE_LIST ? ARRAY_FLAG : 0));
        decoder->row_width += 1 + MAX(type_width(schema->fields[i].type), 4);
    }
}

void decoder_free(struct decoder *decoder)
{
    batch_destroy(decoder->batch);
    free(decoder->codecs);
    *decoder = (struct decoder){0};
}

struct batch *decoder_take(struct decoder *decoder)
{
    struct batch *batch = decoder->batch;
    /* Busy tables that share the stream fill no batch, and would grow each one from nothing. */
    decoder->expected_rows = batch ? MIN(batch->rows + batch->rows / 4, BATCH_ROWS) + 1 : 0;
    decoder->batch = NULL;
    decoder->size = 0;
    return batch;
}

void decoder_clear(struct decoder *decoder)
{
    batch_clear(decoder->batch);
    decoder->size = 0;
}
