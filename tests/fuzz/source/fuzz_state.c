/* Any stored state of a table is refused, or is written back as it is read and can be compared with a sound one. */
#include "source/wire.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct wire_column columns[] = {{"k", 16, -1}};
    struct schema *sound = wire_table(1, columns, 1, 1, 2);
    struct schema *table = wire_table(1, columns, 1, 1, 0);
    table->driver_state = arena_copy(&table->arena, bytes_of(data, size));

    struct error err;
    struct table_state state;
    if (table_state_parse(table, &state, &err)) {
        table->driver_state = table_state_text(&state, &table->arena);
        table_state_free(&state);
        if (!table_state_parse(table, &state, &err) ||
            !text_equal(table->driver_state, table_state_text(&state, &table->arena)))
            abort();
    }
    const char *reason;
    compare_tables(table, sound, &reason);
    compare_tables(sound, table, &reason);
    table_state_free(&state);
    schema_release(table);
    schema_release(sound);
    return 0;
}
