#include "source/postgres/printer.h"

#include "base/utf8.h"
#include "source/postgres/decode.h"

static const struct column *values_of(const struct column *column)
{
    return column->child ? column->child : column;
}

static void put_be32(struct buffer *out, uint32_t number)
{
    buffer_le32(out, __builtin_bswap32(number));
}

/* Leaves one row for each cell in the connection's result. The server prints results with the type's output function.
 */
static bool send_back(struct pg *pg, const struct column_state *state, const struct column *values, struct error *err)
{
    struct buffer array = {0};
    const uint32_t head[] = {1, 1, state->type, values->count, 1}; /* one dimension from index 1, with NULLs */
    for (size_t i = 0; i < COUNT_OF(head); i++)
        put_be32(&array, head[i]);
    for (uint32_t i = 0; i < values->count; i++) {
        struct bytes value = column_bytes(values, i);
        put_be32(&array, values->cells[i] == CELL_VALUE ? (uint32_t)value.size : UINT32_MAX);
        buffer_append(&array, value.data, value.size);
    }
    bool ok = pg_run_with(pg, "SELECT unnest($1)", state->array_type, buffer_bytes(&array), err);
    buffer_free(&array);
    if (!ok && err->kind == ERROR_FAILED) {
        err->kind = ERROR_STALE;
        error_prefix(err, "the type of a column changed");
    }
    return ok;
}

/* Puts the texts from `first` to `end`, up to one that is not UTF-8. Returns where it stopped. */
static uint32_t put_texts(struct column *column, const PGresult *texts, uint32_t first, uint32_t end)
{
    column_reserve(column, end - first);
    for (; first < end; first++) {
        struct bytes text = bytes_of_text(pg_text(texts, (int)first, 0));
        if (PQgetisnull(texts, (int)first, 0))
            column_put_empty(column, CELL_NULL);
        else if (utf8_valid_prefix(text) == text.size)
            column_put_bytes(column, text);
        else
            break;
    }
    return first;
}

static void replace_column(struct batch *batch, uint32_t index, const PGresult *texts)
{
    struct column *binary = &batch->columns[index];
    struct column printed;
    column_init(&printed, binary->type);
    column_reserve(&printed, batch->capacity);
    for (uint32_t row = 0; row < batch->rows; row++) {
        if (binary->cells[row] != CELL_VALUE) {
            column_put_empty(&printed, binary->cells[row]);
            continue;
        }
        uint32_t first = binary->child ? binary->offsets[row] : row;
        uint32_t end = binary->child ? binary->offsets[row + 1] : row + 1;
        uint32_t stop = put_texts(printed.child ? printed.child : &printed, texts, first, end);
        if (stop < end) {
            decode_mark_bad_text(batch, row, index, bytes_of_text(pg_text(texts, (int)stop, 0)));
            column_truncate(&printed, row);
            column_put_empty(&printed, CELL_NULL);
        } else if (printed.child) {
            column_end_value(&printed);
        }
    }
    column_free(binary);
    *binary = printed;
}

bool printer_print(struct pg *pg, const struct table_state *state, struct batch *batch, struct error *err)
{
    for (uint32_t i = 0; i < batch->schema->field_count; i++) {
        const struct column *values = values_of(&batch->columns[i]);
        if (state->columns.items[i].codec != PG_PRINTED || values->count == values->null_count + values->absent_count)
            continue;
        if (!send_back(pg, &state->columns.items[i], values, err))
            return false;
        replace_column(batch, i, pg->result);
    }
    return true;
}
