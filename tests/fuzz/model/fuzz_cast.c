/* A text that any type takes gives a value that prints, and reads back the same. */
#include "model/one_column.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_round_trip(const struct batch *value, struct type by_way_of)
{
    struct batch *there = cast_to(value, by_way_of);
    struct batch *back = cast_to(there, value->columns->type);
    bool same = bytes_equal(column_bytes(back->columns, 0), column_bytes(value->columns, 0));
    if (back->bad.count || (by_way_of.kind == TYPE_STRING && (there->bad.count || !same)))
        abort();
    batch_destroy(back);
    batch_destroy(there);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct type types[] = {
        {TYPE_BOOL},
        {TYPE_INT},
        {TYPE_LONG},
        {TYPE_FLOAT},
        {TYPE_DOUBLE},
        {TYPE_DECIMAL, .precision = 18, .scale = 2},
        {TYPE_DECIMAL, .precision = 38},
        {TYPE_DECIMAL, .precision = 38, .scale = 38},
        {TYPE_DATE},
        {TYPE_TIMESTAMP},
        {TYPE_TIMESTAMPTZ},
        {TYPE_BINARY},
        {TYPE_STRING},
    };
    if (size < 1)
        return 0;
    struct batch *text = one_text(bytes_of(data + 1, size - 1));
    struct batch *value = cast_to(text, types[data[0] % (COUNT_OF(types) - 1)]);
    for (size_t i = 0; !value->bad.count && i < COUNT_OF(types); i++)
        check_round_trip(value, types[i]);
    batch_destroy(value);
    batch_destroy(text);
    return 0;
}
