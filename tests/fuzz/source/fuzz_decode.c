/* Any bytes as a value, and as a row of a copy, of any type: each column gets one cell, and strings are UTF-8. */
#include "base/utf8.h"
#include "source/postgres/decode.h"
#include "source/wire.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_column(const struct column *column, uint32_t count)
{
    if (column->count != count)
        abort();
    if (column->child)
        check_column(column->child, column->offsets[count]);
    for (uint32_t i = 0; column->type.kind == TYPE_STRING && i < count; i++)
        if (utf8_valid_prefix(column_bytes(column, i)) != column_bytes(column, i).size)
            abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const uint32_t types[] = {16,   17,   20,   21,   23,   25,   26,   700, 701,
                                     1082, 1083, 1114, 1186, 1560, 1700, 2950, 3802};
    if (size < 3)
        return 0;
    struct wire_column column = {"v", types[(data[0] & 0x7F) % COUNT_OF(types)], 1, data[0] >> 7};
    if (column.type == 1700)
        column.modifier = NUMERIC_MODIFIER(1 + data[1] % 40, data[2] % 44 - 4);
    struct bytes input = bytes_of(data + 3, size - 3);

    struct error err;
    struct table_state state;
    struct decoder decoder;
    struct schema *schema = wire_table(1, &column, 1, 0, 0);
    if (!table_state_parse(schema, &state, &err))
        abort();
    decoder_init(&decoder, schema, &state, true);
    decode_row(&decoder, OP_INSERT, 1, &(struct wire_value){input.data, (uint32_t)input.size}, input.size);
    check_column(&decoder.batch->columns[0], 1);
    struct cursor row = cursor_over(input);
    if (decode_copy_rows(&decoder, &row, 1))
        check_column(&decoder.batch->columns[0], 2);
    decoder_free(&decoder);
    table_state_free(&state);
    schema_release(schema);
    return 0;
}
