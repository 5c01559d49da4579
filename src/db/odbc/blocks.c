/*
 * The driver fills an array for each column with a block of rows. A value that outgrows its place is read again, where
 * the driver can. Where it cannot, a column of unbounded length and all after it get no array, and blocks are one row.
 */
#include "base/utf8.h"
#include "db/odbc/calls.h"
#include "db/odbc/utf16.h"
#include "model/calendar.h"
#include "model/cast.h"
#include "model/decimal.h"
#include "model/parse.h"
#include "model/print.h"

#define BLOCK_BYTES (512 * KIB)
#define BLOCK_ROWS 1024
/* Lengths in characters: the most that counts as bounded, the room for any number, and the first for longer values. */
#define LONGEST_BOUNDED 8000
#define LEAST_ROOM 64
#define USUAL_ROOM 256
#define MOST_ROOM_BYTES (16 * KIB)
#define PIECE_BYTES (64 * KIB)
#define MOST_VALUE_BYTES (1024 * MIB)

struct slot {
    uint32_t field;
    SQLSMALLINT c_type;
    size_t width, end; /* bytes of a place, and of the zero that ends a text there */
    bool is_fixed, is_cast;
    size_t wanted_width; /* by values that were read again */
    uint8_t *places;     /* NULL if it has no array */
    SQLLEN *lengths;
    struct column texts; /* before the cast */
};

struct blocks {
    struct odbc *odbc;
    struct batch *batch;
    struct slot *slots;
    uint32_t count, bound; /* the first `bound` have arrays */
    SQLULEN block_rows, fetched;
    bool ended;
    SQLUSMALLINT statuses[BLOCK_ROWS];
    struct buffer value;
    ARRAY(uint32_t) cut_rows; /* one for each of the batch's stand-ins */
};

/* ---- Binding ---- */

static bool choose_fixed(struct slot *slot, enum type_kind kind)
{
    static const struct {
        SQLSMALLINT c_type;
        size_t width;
    } forms[TYPE_LIST + 1] = {
        [TYPE_BOOL] = {SQL_C_BIT, 1},
        [TYPE_INT] = {SQL_C_SLONG, 4},
        [TYPE_LONG] = {SQL_C_SBIGINT, 8},
        [TYPE_FLOAT] = {SQL_C_FLOAT, 4},
        [TYPE_DOUBLE] = {SQL_C_DOUBLE, 8},
        [TYPE_DATE] = {SQL_C_TYPE_DATE, sizeof(SQL_DATE_STRUCT)},
        [TYPE_TIMESTAMP] = {SQL_C_TYPE_TIMESTAMP, sizeof(SQL_TIMESTAMP_STRUCT)},
        [TYPE_TIMESTAMPTZ] = {SQL_C_TYPE_TIMESTAMP, sizeof(SQL_TIMESTAMP_STRUCT)},
    };
    slot->c_type = forms[kind].c_type;
    slot->width = forms[kind].width;
    return slot->is_fixed = slot->width;
}

/* `*is_long` if no array could be sure to hold its values. */
static bool choose_form(struct blocks *self, uint32_t index, bool as_text, bool *is_long, struct error *err)
{
    struct odbc *odbc = self->odbc;
    struct slot *slot = &self->slots[index];
    enum type_kind kind = self->batch->schema->fields[slot->field].type.kind;
    SQLSMALLINT type = 0;
    SQLULEN size = 0;
    *is_long = false;
    if (!as_text && choose_fixed(slot, kind))
        return true;
    SQLCHAR name[256]; /* some drivers fail without room for it */
    if (!statement_check(odbc,
                         SQLDescribeCol(odbc->statement, (SQLUSMALLINT)(index + 1), name, sizeof name / 2, NULL, &type,
                                        &size, NULL, NULL),
                         err))
        return false;
    bool wide = odbc->wide && kind == TYPE_STRING;
    slot->c_type = kind == TYPE_BINARY ? SQL_C_BINARY : wide ? SQL_C_WCHAR : SQL_C_CHAR;
    slot->end = kind == TYPE_BINARY ? 0 : 1 + wide;
    slot->is_cast = kind != TYPE_BINARY && kind != TYPE_STRING;
    *is_long = !size || size > LONGEST_BOUNDED || type == SQL_LONGVARCHAR || type == SQL_WLONGVARCHAR ||
               type == SQL_LONGVARBINARY;
    /* A character takes four bytes at most, and so does a byte as two hex digits. */
    if (odbc->rereads)
        slot->width = (*is_long ? USUAL_ROOM : MIN(MAX(size, LEAST_ROOM), USUAL_ROOM)) * (1 + wide) + slot->end;
    else
        slot->width = MAX(size * (kind == TYPE_BINARY ? 1 : 4), (size_t)2 * LEAST_ROOM) + slot->end;
    return true;
}

static bool bind_arrays(struct blocks *self, struct error *err)
{
    struct odbc *odbc = self->odbc;
    SQLHSTMT statement = odbc->statement;
    size_t row_bytes = 1;
    for (uint32_t i = 0; i < self->bound; i++) {
        self->slots[i].width = MAX(self->slots[i].width, self->slots[i].wanted_width);
        row_bytes += self->slots[i].width;
    }
    self->block_rows = self->bound < self->count ? 1 : MIN(BLOCK_BYTES / row_bytes + 1, BLOCK_ROWS);
    bool ok = statement_check(odbc, SQLSetStmtAttr(statement, SQL_ATTR_ROW_ARRAY_SIZE, AS_POINTER(self->block_rows), 0),
                              err) &&
              statement_check(odbc, SQLSetStmtAttr(statement, SQL_ATTR_ROWS_FETCHED_PTR, &self->fetched, 0), err) &&
              statement_check(odbc, SQLSetStmtAttr(statement, SQL_ATTR_ROW_STATUS_PTR, self->statuses, 0), err);
    for (uint32_t i = 0; ok && i < self->bound; i++) {
        struct slot *slot = &self->slots[i];
        slot->places = memory_resize(slot->places, self->block_rows, slot->width);
        slot->lengths = memory_resize(slot->lengths, self->block_rows, sizeof *slot->lengths);
        ok = statement_check(odbc,
                             SQLBindCol(statement, (SQLUSMALLINT)(i + 1), slot->c_type, slot->places,
                                        (SQLLEN)slot->width, slot->lengths),
                             err);
    }
    return ok;
}

static void unbind(const struct blocks *self)
{
    SQLHSTMT statement = self->odbc->statement;
    SQLFreeStmt(statement, SQL_UNBIND);
    SQLSetStmtAttr(statement, SQL_ATTR_ROWS_FETCHED_PTR, NULL, 0);
    SQLSetStmtAttr(statement, SQL_ATTR_ROW_STATUS_PTR, NULL, 0);
}

/* ---- Values ---- */

static void put_bad(struct blocks *self, const struct slot *slot, struct column *column, const char *reason)
{
    uint32_t before = slot->is_cast ? self->batch->columns[slot->field].count : 0;
    batch_mark_bad(self->batch, before + column->count, slot->field, "%s", reason);
    column_put_empty(column, CELL_NULL);
}

static void put_time(struct blocks *self, const struct slot *slot, struct column *column, const uint8_t *place)
{
    SQL_TIMESTAMP_STRUCT time = {0}; /* a date has the same first members */
    memcpy(&time, place, slot->width);
    if (time.year < 1 || time.year > 9999 || !time.month || !time.day) {
        put_bad(self, slot, column, "the date is not of the years 1 to 9999");
        return;
    }
    if (time.fraction % 1000) {
        if (!self->batch->schema->fields[slot->field].is_cut) {
            put_bad(self, slot, column,
                    "the time has digits past the microsecond, which its column is not declared with");
            return;
        }
        self->batch->stand_ins++;
        ARRAY_PUSH(self->cut_rows, column->count);
    }
    int64_t days = calendar_days(time.year, time.month, time.day);
    int64_t seconds = (time.hour * 60 + time.minute) * 60 + time.second;
    if (slot->c_type == SQL_C_TYPE_DATE)
        column_put_i32(column, (int32_t)days);
    else
        column_put_i64(column, days * DAY_US + seconds * 1000000 + time.fraction / 1000);
}

/* A server may print a float with more digits than it has, which a cast would take for a loss. */
static void put_float_text(struct column *column, struct bytes text)
{
    struct number number;
    if (memchr(text.data, '.', text.size) && parse_number(text, &number))
        print_double(&column->heap, strtod((const char *)text.data, NULL));
    else
        buffer_append(&column->heap, text.data, text.size);
    column_end_value(column);
}

static inline void put_value(struct blocks *self, const struct slot *slot, struct column *column, const uint8_t *place,
                             SQLLEN length)
{
    struct bytes bytes = bytes_of(place, (size_t)length);
    if (length == SQL_NULL_DATA) {
        column_put_empty(column, CELL_NULL);
    } else if (slot->c_type == SQL_C_WCHAR) {
        if (utf16_to_utf8((const void *)place, bytes.size / 2, &column->heap))
            column_end_value(column);
        else
            put_bad(self, slot, column, "the text has half of a surrogate pair, which UTF-8 cannot hold");
    } else if (!slot->is_fixed) {
        if (slot->c_type == SQL_C_CHAR && utf8_valid_prefix(bytes) < bytes.size)
            put_bad(self, slot, column, "the text is not UTF-8");
        else if (slot->is_cast && self->batch->columns[slot->field].type.kind == TYPE_DOUBLE)
            put_float_text(column, bytes);
        else
            column_put_bytes(column, bytes);
    } else if (slot->c_type == SQL_C_TYPE_DATE || slot->c_type == SQL_C_TYPE_TIMESTAMP) {
        put_time(self, slot, column, place);
    } else if (slot->width == 8) {
        column_put_fixed(column, place, 8);
    } else if (slot->width == 4) {
        column_put_fixed(column, place, 4);
    } else {
        column_put_fixed(column, &(uint8_t){*place != 0}, 1);
    }
}

static bool outgrows(const struct slot *slot, SQLLEN length, size_t width)
{
    return !slot->is_fixed && (length == SQL_NO_TOTAL || length > (SQLLEN)(width - slot->end));
}

/* Reads a value of the current row, piece by piece. */
static bool get_value(struct blocks *self, struct slot *slot, struct column *column, struct error *err)
{
    struct odbc *odbc = self->odbc;
    struct buffer *value = &self->value;
    SQLLEN length = 0;
    for (value->size = 0; value->size <= MOST_VALUE_BYTES;) {
        size_t room = MAX(PIECE_BYTES, value->size) + slot->end;
        uint8_t *piece = buffer_reserve(value, room);
        SQLRETURN outcome = SQLGetData(odbc->statement, (SQLUSMALLINT)(slot - self->slots + 1), slot->c_type, piece,
                                       (SQLLEN)room, &length);
        if (!statement_check(odbc, outcome, err))
            return false;
        length = outcome == SQL_NO_DATA ? 0 : length;
        if (!outgrows(slot, length, room)) {
            put_value(self, slot, column, value->data, length + (SQLLEN)value->size);
            if (slot->places && length > 0 && !value->size && (size_t)length < MOST_ROOM_BYTES)
                slot->wanted_width = MAX(slot->wanted_width, (size_t)length * 2 + slot->end);
            return true;
        }
        value->size += room - slot->end;
    }
    put_bad(self, slot, column, "the value is larger than 1 GiB");
    return true;
}

static bool get_again(struct blocks *self, struct slot *slot, struct column *column, SQLULEN row, struct error *err)
{
    struct odbc *odbc = self->odbc;
    if (!odbc->rereads) {
        put_bad(self, slot, column, "the value is longer than its column is declared, and the ODBC driver cut it");
        return true;
    }
    return statement_check(odbc, SQLSetPos(odbc->statement, row + 1, SQL_POSITION, SQL_LOCK_NO_CHANGE), err) &&
           get_value(self, slot, column, err);
}

/* As -12.50 or .5, with no more digits than the type has on either side of the point. */
static inline bool parse_plain_decimal(const uint8_t *at, const uint8_t *end, struct type type, int64_t *unscaled)
{
    bool negative = at < end && *at == '-';
    const uint8_t *first = at += negative;
    const uint8_t *point = NULL;
    uint64_t digits = 0;
    for (; at < end; at++) {
        if ((unsigned)(*at - '0') <= 9)
            digits = digits * 10 + (unsigned)(*at - '0');
        else if (*at == '.' && !point)
            point = at;
        else
            return false;
    }
    ptrdiff_t whole = (point ? point : end) - first;
    ptrdiff_t fraction = point ? end - point - 1 : 0;
    if (whole + fraction == 0 || whole > type.precision - type.scale || fraction > type.scale)
        return false;
    digits *= powers_of_ten[type.scale - fraction];
    *unscaled = negative ? -(int64_t)digits : (int64_t)digits;
    return true;
}

/* The usual block of short decimals needs no cast. Any other leaves the column as it was. */
static bool take_plain_decimals(const struct blocks *self, const struct slot *slot, struct column *column)
{
    uint32_t before = column->count;
    column_reserve(column, (uint32_t)self->fetched);
    for (SQLULEN row = 0; row < self->fetched; row++) {
        const uint8_t *text = slot->places + row * slot->width;
        SQLLEN length = slot->lengths[row];
        int64_t unscaled;
        if (length == SQL_NULL_DATA) {
            column_put_empty(column, CELL_NULL);
        } else if (!outgrows(slot, length, slot->width) &&
                   parse_plain_decimal(text, text + length, column->type, &unscaled)) {
            column_put_i64(column, unscaled);
        } else {
            column_truncate(column, before);
            return false;
        }
    }
    return true;
}

/* An array of numbers without a NULL is a column's slots as it is. */
static bool take_numbers(const struct blocks *self, const struct slot *slot, struct column *column)
{
    bool has_null = false;
    for (SQLULEN row = 0; row < self->fetched; row++)
        has_null |= slot->lengths[row] == SQL_NULL_DATA;
    if (has_null)
        return false;
    column_reserve(column, (uint32_t)self->fetched);
    memcpy(column->slots + (size_t)column->count * column->width, slot->places, self->fetched * column->width);
    memset(column->cells + column->count, CELL_VALUE, self->fetched);
    column->count += (uint32_t)self->fetched;
    return true;
}

static bool take_at_once(const struct blocks *self, const struct slot *slot)
{
    struct column *column = &self->batch->columns[slot->field];
    enum type_kind kind = column->type.kind;
    if (kind == TYPE_DECIMAL)
        return column->width == sizeof(int64_t) && take_plain_decimals(self, slot, column);
    return slot->is_fixed && kind >= TYPE_INT && kind <= TYPE_DOUBLE && take_numbers(self, slot, column);
}

static bool take_column(struct blocks *self, struct slot *slot, struct error *err)
{
    if (slot->places && take_at_once(self, slot))
        return true;
    struct column *column = slot->is_cast ? &slot->texts : &self->batch->columns[slot->field];
    column_reserve(column, (uint32_t)self->fetched);
    if (!slot->places && !get_value(self, slot, column, err))
        return false;
    for (SQLULEN row = 0; slot->places && row < self->fetched; row++) {
        if (!UNLIKELY(outgrows(slot, slot->lengths[row], slot->width)))
            put_value(self, slot, column, slot->places + row * slot->width, slot->lengths[row]);
        else if (!get_again(self, slot, column, row, err))
            return false;
    }
    if (slot->is_cast) {
        cast_column(self->batch, slot->field, column);
        column_truncate(column, 0);
    }
    return true;
}

/* ---- Blocks ---- */

static bool read_block(struct blocks *self, struct error *err)
{
    struct odbc *odbc = self->odbc;
    SQLRETURN outcome = SQLFetch(odbc->statement);
    if (!statement_check(odbc, outcome, err))
        return false;
    if (latch_is_set(odbc->cancel))
        return error_set(err, ERROR_CANCELLED, "the query was cancelled");
    self->fetched = outcome == SQL_NO_DATA ? 0 : self->fetched;
    for (SQLULEN row = 0; row < self->fetched; row++)
        if (self->statuses[row] == SQL_ROW_ERROR)
            return odbc_fail(odbc, SQL_HANDLE_STMT, odbc->statement, err);
    batch_add_read_rows(self->batch, (uint32_t)self->fetched);
    bool widens = false;
    for (uint32_t i = 0; self->fetched && i < self->count; i++) {
        if (!take_column(self, &self->slots[i], err))
            return false;
        widens = widens || self->slots[i].wanted_width > self->slots[i].width;
    }
    return !widens || bind_arrays(self, err);
}

bool blocks_next(struct blocks *self, const struct batch **batch, struct error *err)
{
    struct batch *rows = self->batch;
    batch_clear(rows);
    self->cut_rows.count = 0;
    while (!self->ended && rows->rows + self->block_rows <= BATCH_ROWS && batch_memory(rows) < BATCH_BYTES) {
        if (!read_block(self, err))
            return false;
        self->ended = !self->fetched;
    }
    *batch = rows->rows ? rows : NULL;
    return true;
}

const uint32_t *odbc_rows_cut(const struct odbc_rows *rows)
{
    return rows->blocks->cut_rows.items;
}

bool blocks_open(struct odbc *odbc, const struct schema *schema, const struct odbc_output *outputs,
                 struct blocks **blocks, struct error *err)
{
    uint32_t count = schema->field_count;
    struct blocks *self = *blocks = memory_alloc(sizeof *self);
    *self = (struct blocks){odbc, batch_create(schema), memory_zeroed(count, sizeof *self->slots), count, count};
    bool ok = true;
    for (uint32_t i = 0; i < count; i++) {
        bool is_long = false;
        self->slots[i].field = outputs ? outputs[i].field : i;
        column_init(&self->slots[i].texts, (struct type){TYPE_STRING});
        ok = ok && choose_form(self, i, outputs && outputs[i].as_text, &is_long, err);
        if (is_long && !odbc->rereads)
            self->bound = MIN(self->bound, i);
    }
    return ok && bind_arrays(self, err);
}

void blocks_close(struct blocks *self)
{
    if (!self)
        return;
    unbind(self);
    for (uint32_t i = 0; i < self->count; i++) {
        free(self->slots[i].places);
        free(self->slots[i].lengths);
        column_free(&self->slots[i].texts);
    }
    free(self->slots);
    buffer_free(&self->value);
    free(self->cut_rows.items);
    batch_destroy(self->batch);
    free(self);
}
