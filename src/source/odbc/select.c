#include "source/odbc/select.h"

#include "base/words.h"
#include "model/print.h"

struct odbc_access odbc_access_of(const struct odbc_table *table, uint32_t field, struct arena *arena)
{
    const struct field *own = &table->schema->fields[field];
    const char *name = odbc_quote_name(table->odbc, arena, own->name);
    struct odbc_access access = {name, name, "?",
                                 .can_bound = own->type.kind != TYPE_FLOAT && own->type.kind != TYPE_DOUBLE};
    if (table->dialect->access)
        table->dialect->access(table->schema, field, arena, &access);
    return access;
}

struct odbc_parameter odbc_access_parameter(const struct odbc_access *access, const struct column *column, uint32_t row,
                                            struct arena *arena)
{
    if (!access->as_text || !column->width || column->cells[row] != CELL_VALUE)
        return odbc_cell(column, row);
    struct buffer text = {0};
    print_cell(&text, column, row);
    struct odbc_parameter parameter = odbc_text(arena_copy(arena, buffer_bytes(&text)));
    buffer_free(&text);
    return parameter;
}

const char *odbc_table_name(const struct odbc_table *table, struct arena *arena)
{
    const char *name = odbc_quote_table(table->odbc, arena, table->schema->space, table->schema->name);
    name = table->is_alone ? arena_format(arena, "ONLY %s", name) : name;
    return table->suffix ? arena_format(arena, "%s %s", name, table->suffix) : name;
}

struct odbc_output *odbc_select_list(const struct odbc_table *table, const struct schema *fields, uint32_t extra,
                                     struct buffer *sql, struct arena *arena)
{
    struct odbc_output *outputs = arena_alloc(arena, fields->field_count + extra, sizeof *outputs);
    uint32_t count = 0;
    for (int longs = 0; longs < 2; longs++) {
        for (uint32_t i = 0; i < fields->field_count; i++) {
            struct odbc_access access =
                odbc_access_of(table, schema_find_id(table->schema, fields->fields[i].id, i), arena);
            if (access.is_long != longs)
                continue;
            buffer_printf(sql, "%s%s", count ? ", " : "", access.select);
            outputs[count++] = (struct odbc_output){i, access.as_text};
        }
    }
    return outputs;
}

bool odbc_select(const struct odbc_table *table, const struct schema *fields, struct odbc_sql tail, struct sink sink,
                 struct error *err)
{
    struct arena arena = {0};
    struct buffer sql = {0};
    buffer_puts(&sql, "SELECT ");
    const struct odbc_output *outputs = odbc_select_list(table, fields, 0, &sql, &arena);
    buffer_printf(&sql, " FROM %s %s", odbc_table_name(table, &arena), tail.text);
    tail.text = buffer_text(&sql);
    bool ok = odbc_read(table->odbc, tail, fields, outputs, sink, err) || odbc_table_failed(table, err);
    buffer_free(&sql);
    arena_free(&arena);
    return ok;
}

bool odbc_table_failed(const struct odbc_table *table, struct error *err)
{
    const struct odbc *odbc = table->odbc;
    if (err->kind != ERROR_FAILED || !*odbc->state)
        return false;
    struct error cause = *err;
    /* No such table or column: as ODBC has them, and as PostgreSQL's driver does. */
    if (words_find("42S02|42S22|42P01|42703", bytes_of_text(odbc->state)).size ||
        (table->dialect->is_stale && table->dialect->is_stale(odbc->code)))
        return error_set(err, ERROR_STALE, "the table changed: %s", cause.message);
    return error_set(err, ERROR_TABLE, "%s. Fix that in the source, or exclude the table", cause.message);
}
