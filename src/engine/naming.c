#include "engine/naming.h"

char *naming_full(bool several, const char *connection, const char *space, const char *name)
{
    return several ? text_format("%s.%s.%s", connection, space, name) : text_format("%s.%s", space, name);
}

static bool is_source_name(const struct table_record *table, const char *typed)
{
    size_t size = strlen(table->connection);
    return schema_has_name(table->space, table->name, typed) ||
           (text_starts_with(typed, table->connection) && typed[size] == '.' &&
            schema_has_name(table->space, table->name, typed + size + 1));
}

static bool is_target_name(const struct table_record *table, const char *typed)
{
    return table->placement.name && schema_has_name(table->placement.space, table->placement.name, typed);
}

bool naming_matches(const struct table_record *table, const char *typed)
{
    return is_source_name(table, typed) || is_target_name(table, typed);
}

static void collect(const struct record *record, bool (*is_named)(const struct table_record *, const char *),
                    const char *name, table_record_list *tables)
{
    for (size_t c = 0; c < record->connections.count; c++) {
        const struct connection_record *connection = record->connections.items[c];
        for (size_t i = 0; i < connection->tables.count; i++)
            if (!table_is_out(connection->tables.items[i]) && (!name || is_named(connection->tables.items[i], name)))
                ARRAY_PUSH(*tables, connection->tables.items[i]);
    }
}

/* Several tables are meant together only if they are the shards of one. */
static bool find_table(const struct record *record, const char *name, table_record_list *tables, struct error *err)
{
    size_t first = tables->count;
    collect(record, is_source_name, name, tables);
    if (tables->count == first)
        collect(record, is_target_name, name, tables);
    if (tables->count == first)
        return error_set(err, ERROR_USAGE, "the task has no table %s. `calve status` lists its tables", name);
    const struct table_record *table = tables->items[first];
    for (size_t i = first + 1; i < tables->count; i++) {
        const struct placement *other = &tables->items[i]->placement;
        if (other->merged && text_equal(other->space, table->placement.space) &&
            text_equal(other->name, table->placement.name))
            continue;
        char *full = naming_full(record->connections.count > 1, table->connection, table->space, table->name);
        error_format(err, ERROR_USAGE, "several tables are called %s. Give the schema too, as in %s", name, full);
        free(full);
        return false;
    }
    return true;
}

bool naming_find_tables(const struct record *record, const text_list *names, table_record_list *tables,
                        struct error *err)
{
    if (!names->count)
        collect(record, NULL, NULL, tables);
    for (size_t i = 0; i < names->count; i++)
        if (!find_table(record, names->items[i], tables, err))
            return false;
    return true;
}
