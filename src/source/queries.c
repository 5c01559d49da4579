#include "source/queries.h"

#include <xxhash.h>

#include "base/utf8.h"

/* Above any table's own column numbers, and below the ids that steps give out. */
#define FIRST_ID (UINT32_C(1) << 29)

static const char *const *pairs_of(const struct options *options, size_t *count)
{
    return options_items(options, "source.queries", count);
}

bool queries_check_task(const struct options *options, struct error *err)
{
    size_t count;
    pairs_of(options, &count);
    return !count || text_equal(options_text(options, "source.read"), "full") ||
           error_set(err, ERROR_USAGE,
                     "source.queries is for a task that only copies, as changes do not pass through a query. Set "
                     "source.read to full, or use a rule's `filter` step");
}

/* A name with its schema or database goes before a bare one. */
const char *queries_find(const struct options *options, const char *space, const char *name)
{
    size_t count;
    const char *const *pairs = pairs_of(options, &count);
    const char *query = NULL;
    for (size_t i = 0; i < count; i += 2)
        if (schema_has_name(space, name, pairs[i]) && (!query || !text_equal(pairs[i], name)))
            query = pairs[i + 1];
    return query;
}

static bool has_query(const struct options *options, const struct schema *table)
{
    return queries_find(options, table->space, table->name);
}

const char *queries_statement(const struct options *options, const struct schema *table, struct arena *arena)
{
    const char *query = queries_find(options, table->space, table->name);
    size_t size = strlen(query);
    while (size && strchr("; \t\r\n", query[size - 1]))
        size--;
    return arena_copy(arena, bytes_of(query, size));
}

/* ---- Listing ---- */

struct naming {
    struct selector selector;
    const char *const *pairs;
    size_t count;
    bool *met; /* by place in `pairs` */
};

static bool note_name(const void *self, const char *space, const char *name)
{
    const struct naming *naming = self;
    for (size_t i = 0; i < naming->count; i += 2)
        naming->met[i] = naming->met[i] || schema_has_name(space, name, naming->pairs[i]);
    return naming->selector.selects(naming->selector.self, space, name);
}

/* Ids go by name, so that a column that moves in the query does not pass for one that was renamed. */
static bool number_fields(const struct schema *table, struct schema *result, struct error *err)
{
    for (uint32_t i = 0; i < result->field_count; i++) {
        const char *name = result->fields[i].name;
        if (schema_find_name(result, name) < i)
            return error_set(err, ERROR_FAILED, "two columns are named %s", name);
        if (utf8_valid_prefix(bytes_of_text(name)) < strlen(name))
            return error_set(err, ERROR_FAILED, "the name of column %u is not UTF-8", i + 1);
        uint32_t own = schema_find_name(table, name);
        uint32_t id = FIRST_ID + XXH32(name, strlen(name), 0) % (FIRST_ID / 2);
        while (schema_find_id(result, id, 0) < i)
            id++;
        result->fields[i].id = own < table->field_count ? table->fields[own].id : id;
    }
    return result->field_count || error_set(err, ERROR_FAILED, "it gives no columns");
}

static bool put_result(const struct querier *querier, struct source *source, const struct schema **table,
                       struct error *err)
{
    struct schema *result = NULL;
    if (!querier->describe(source, *table, &result, err) || !number_fields(*table, result, err)) {
        schema_release(result);
        if (err->kind != ERROR_FAILED)
            return false;
        result = schema_copy(*table);
        char *problem = arena_format(
            &result->arena, "its query fails: %s. Make its entry in source.queries one SELECT that runs", err->message);
        utf8_scrub(problem);
        result->problem = problem;
    }
    schema_release(*table);
    *table = result;
    return true;
}

bool queries_tables(const struct querier *querier, struct source *source, const struct options *options,
                    struct selector selector, schema_list *tables, struct error *err)
{
    struct naming naming = {selector};
    naming.pairs = pairs_of(options, &naming.count);
    if (!naming.count)
        return querier->tables(source, selector, tables, err);
    naming.met = memory_zeroed(naming.count, sizeof *naming.met);
    size_t first = tables->count;
    bool ok = querier->tables(source, (struct selector){note_name, &naming}, tables, err);
    /* After a slip in a name, all of the table would be copied. */
    for (size_t i = 0; ok && i < naming.count; i += 2)
        ok = naming.met[i] || error_set(err, ERROR_USAGE,
                                        "source.queries names %s, and the source has no such table. Write each name as "
                                        "table or schema.table, and each query as one text",
                                        naming.pairs[i]);
    for (size_t i = first; ok && i < tables->count; i++)
        ok = !has_query(options, tables->items[i]) || put_result(querier, source, &tables->items[i], err);
    free(naming.met);
    return ok;
}

bool queries_check(const struct querier *querier, struct source *source, const struct options *options,
                   const schema_list *tables, bool fix, struct report *report, struct error *err)
{
    schema_list plain = {0};
    for (size_t i = 0; i < tables->count; i++)
        if (!has_query(options, tables->items[i]))
            ARRAY_PUSH(plain, schema_retain(tables->items[i]));
    bool ok = querier->check(source, &plain, fix, report, err);
    schema_list_clear(&plain);
    for (size_t i = 0; ok && i < tables->count; i++) {
        const struct schema *table = tables->items[i];
        if (has_query(options, table))
            report_add(report, table->problem ? FINDING_FAILED : FINDING_OK,
                       arena_format(&report->arena, "%s.%s", table->space, table->name),
                       table->problem ? table->problem : "the result of its query can be copied", NULL);
    }
    return ok;
}

/* ---- Copying ---- */

bool queries_plan(const struct options *options, const struct schema *table, struct plan *plan)
{
    if (!has_query(options, table))
        return false;
    *plan = (struct plan){0};
    ARRAY_PUSH(plan->chunks, text_copy("query"));
    return true;
}

bool queries_confirm(const struct schema *table, const struct schema *result, struct error *err)
{
    bool same = table->field_count == result->field_count;
    for (uint32_t i = 0; same && i < table->field_count; i++)
        same = text_equal(table->fields[i].name, result->fields[i].name) &&
               type_equal(table->fields[i].type, result->fields[i].type);
    return same || error_set(err, ERROR_STALE, "the columns of its query have changed");
}

bool queries_row_failed(const char *code, struct error *err)
{
    return error_set(err, ERROR_TABLE,
                     "its query fails with the error code %s. Run it in the source to see why, and fix it in "
                     "source.queries",
                     code);
}
