#include "target/maxcompute/reading.h"

#include <inttypes.h>

#include "model/cast.h"
#include "target/maxcompute/jobs.h"
#include "target/maxcompute/partitions.h"

#define MOST_LISTED 1000

/* ---- Conditions ---- */

/* Only texts that need no escaping go into a statement. */
void mc_bounds_add(struct mc_bounds *bounds, const struct column *values, uint32_t row)
{
    enum type_kind kind = values->type.kind;
    bounds->is_lost =
        bounds->is_lost || values->cells[row] != CELL_VALUE ||
        (kind == TYPE_STRING ? bounds->count == MOST_LISTED || !mc_is_partition_value(column_bytes(values, row))
                             : kind != TYPE_INT && kind != TYPE_LONG);
    if (bounds->is_lost)
        return;
    const char *comma = bounds->count++ ? ", " : "";
    if (kind == TYPE_STRING) {
        struct bytes text = column_bytes(values, row);
        buffer_printf(&bounds->list, "%s'%.*s'", comma, (int)text.size, (const char *)text.data);
        return;
    }
    int64_t value = kind == TYPE_INT ? column_i32(values, row) : column_i64(values, row);
    bounds->is_lost = value == INT64_MIN; /* which has no literal */
    bounds->least = bounds->count == 1 ? value : MIN(bounds->least, value);
    bounds->most = bounds->count == 1 ? value : MAX(bounds->most, value);
    if (bounds->count <= MOST_LISTED)
        buffer_printf(&bounds->list, "%s%" PRId64 "L", comma, value);
}

const char *mc_bounds_take(struct mc_bounds *bounds, const struct mc_column *column, struct arena *arena)
{
    const char *condition = NULL;
    if (column && bounds->count && !bounds->is_lost)
        condition = bounds->count <= MOST_LISTED
                        ? arena_format(arena, "`%s` IN (%s)", column->name, buffer_text(&bounds->list))
                        : arena_format(arena, "`%s` BETWEEN %" PRId64 "L AND %" PRId64 "L", column->name, bounds->least,
                                       bounds->most);
    buffer_free(&bounds->list);
    return condition;
}

/* ---- Rows ---- */

/* A query is charged for, and the Tunnel can read a plain table without one. */
bool mc_select(struct mc_client *client, const struct mc_relation *relation, const struct mc_column *columns,
               uint32_t count, const char *condition, struct mc_download *download, struct error *err)
{
    *download = (struct mc_download){0};
    if (!condition && relation->is_signed && !relation->has_key && relation->data_count == relation->columns.count)
        return mc_download_open(download, client, "tables", relation->name, err);
    struct buffer statement = {0};
    for (uint32_t i = 0; i < count; i++)
        buffer_printf(&statement, "%s`%s`", i ? ", " : "SELECT ", columns[i].name);
    buffer_printf(&statement, " FROM `%s`%s%s", relation->name, condition ? " WHERE " : "", condition ? condition : "");
    char *instance;
    bool ok =
        mc_run(client, &statement, &instance, err) && mc_download_open(download, client, "instances", instance, err);
    free(instance);
    return ok;
}

struct conversion {
    struct batch *rows;
    struct sink sink;
};

static bool convert(void *self, const struct batch *batch, struct error *err)
{
    struct conversion *conversion = self;
    batch_clear(conversion->rows);
    cast_batch(conversion->rows, batch);
    batch_carry_bad(conversion->rows, 0, batch, 0, batch->rows);
    return conversion->sink.put(conversion->sink.self, conversion->rows, err);
}

bool mc_fetch(const struct mc_download *download, int64_t first, int64_t rows, const struct mc_column *columns,
              uint32_t count, const struct schema *fields, struct sink sink, struct error *err)
{
    struct conversion conversion = {batch_create(fields), sink};
    bool ok = mc_download_read(download, first, rows, columns, count, (struct sink){convert, &conversion}, err);
    batch_destroy(conversion.rows);
    return ok;
}

static bool pass_on_exact(void *self, const struct batch *batch, struct error *err)
{
    const struct sink *sink = self;
    if (batch->bad.count)
        return error_set(err, ERROR_TABLE, "Calve cannot keep a value of the target's column %s: %s. Fix it there",
                         batch->schema->fields[batch->bad.items->column].name, batch->bad.items->reason);
    return sink->put(sink->self, batch, err);
}

bool mc_read_rows(struct mc_client *client, const struct mc_relation *relation, const char *condition,
                  const struct schema *fields, const bool *wanted, struct sink sink, struct error *err)
{
    ARRAY(struct mc_column) columns = {0};
    for (uint32_t i = 0; i < fields->field_count; i++) {
        const struct mc_column *column = mc_column_of(relation, fields->fields[i].id);
        if (column && (!wanted || wanted[i]))
            ARRAY_PUSH(columns, *column);
    }
    if (!columns.count) /* rows still have to be counted */
        ARRAY_PUSH(columns, *relation->columns.items);
    struct mc_download download;
    bool ok = mc_select(client, relation, columns.items, (uint32_t)columns.count, condition, &download, err) &&
              mc_fetch(&download, 0, download.rows, columns.items, (uint32_t)columns.count, fields,
                       (struct sink){pass_on_exact, &sink}, err);
    mc_download_free(&download);
    free(columns.items);
    return ok;
}
