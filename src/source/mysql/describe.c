#include "source/mysql/describe.h"

#include "base/utf8.h"
#include "base/words.h"
#include "db/mysql/quote.h"
#include "source/mysql/alter.h"
#include "source/mysql/catalog_read.h"
#include "source/mysql/collation.h"
#include "source/mysql/news.h"

/* Their rows live elsewhere, and change without a word in this server's log. */
#define UNLOGGED_ENGINES "blackhole|federated|mrg_myisam|connect|spider|sphinx|oqgraph"

bool my_describe_load(struct my *my, const struct catalog_table *table, const struct link *links, size_t link_count,
                      struct error *err)
{
    for (size_t i = 0; i < table->columns.count; i++)
        if (!charset_load(my, table->columns.items[i].charset, err))
            return false;
    for (size_t i = 0; i < link_count; i++) {
        for (uint32_t k = 0; k < links[i].count; k++) {
            const struct native *native = &links[i].natives[k];
            if (!charset_load(my, native->charset_name, err) ||
                !collation_load(my, native->charset_name, native->collation, err))
                return false;
        }
    }
    return true;
}

static bool read_parent(void *my, struct catalog *catalog, struct table_name name, struct error *err)
{
    struct catalog_table *table;
    return my_catalog_need(my, name, catalog, &table, err) &&
           (!table || my_catalog_read_foreign_keys(my, catalog, table, err));
}

static void find_problem(const struct source *source, const struct catalog_table *table, struct schema *schema)
{
    struct arena *arena = &schema->arena;
    if (table->hides_columns)
        schema->problem = arena_format(arena, "this user may not read all its columns. Run GRANT SELECT ON %s TO %s",
                                       my_quote_table(arena, schema->space, schema->name), source->server.account);
    else if (source->config->uses_log && words_find(UNLOGGED_ENGINES, bytes_of_text(table->engine)).size)
        schema->problem = arena_format(arena,
                                       "the binary log does not tell of all changes to a %s table. Exclude it, or set "
                                       "source.read to full",
                                       table->engine);
}

bool my_describe(const struct source *source, struct my *my, struct catalog *catalog, struct catalog_table *table,
                 const struct schema **described, struct error *err)
{
    struct arena arena = {0};
    link_list links = {0};
    bool uses_log = source->config->uses_log;
    bool ok = (!uses_log || source->server.logs_cascades ||
               (my_catalog_read_foreign_keys(my, catalog, table, err) &&
                links_find(catalog, table, (struct table_supply){read_parent, my}, &arena, &links, err))) &&
              my_describe_load(my, table, links.items, links.count, err);
    if (ok) {
        struct schema *schema = my_state_describe(catalog, table, &links, uses_log && source->server.omits_defaults, 0);
        find_problem(source, table, schema);
        *described = schema;
    }
    arena_free(&arena);
    return ok;
}

static bool describe_one(const struct source *source, struct my *my, const struct schema *known,
                         const struct schema **fresh, struct error *err)
{
    struct catalog catalog = {0};
    struct catalog_table *table;
    bool ok =
        my_catalog_need(my, (struct table_name){known->space, known->name}, &catalog, &table, err) &&
        (table ? my_describe(source, my, &catalog, table, fresh, err) : error_set(err, ERROR_STALE, "it is gone"));
    my_catalog_free(&catalog);
    return ok;
}

/* The table that a CREATE TABLE statement of the server's own makes; or NULL. */
static struct catalog_table *create_table(const struct source *source, const struct schema *known, struct bytes text,
                                          struct catalog *catalog)
{
    struct dialect dialect = server_dialect(&source->my, &source->server);
    dialect.logs_cascades |= !source->config->uses_log;
    dialect.explicit_timestamps = true;
    struct statement statement;
    statement_parse(text, known->space, dialect, &statement);
    struct catalog_table *table =
        my_catalog_put(catalog, &(struct catalog_table){{known->space, known->name}, "InnoDB", ""});
    bool ok = statement.kind == STATEMENT_DEFINITION && utf8_valid_prefix(text) == text.size &&
              alter_table(catalog, table, &statement);
    statement_free(&statement);
    return ok ? table : NULL;
}

/* One cheap query where information_schema takes four dear ones. It can only prove that a table is as it was. */
static bool glance(const struct source *source, struct my *my, const struct schema *known, bool *alike,
                   struct error *err)
{
    struct catalog catalog = {0};
    struct catalog_table *table = NULL;
    bool ok = my_run(my, err, "SHOW CREATE TABLE %s", my_quote_table(&catalog.arena, known->space, known->name));
    if (ok && !known->problem && !known->note)
        table = create_table(source, known, bytes_of_text(my_text(&my->result, 0, 1)), &catalog);
    ok = ok || (my->code && err->kind == ERROR_FAILED);
    link_list links;
    *alike = false;
    if (table && links_find(&catalog, table, (struct table_supply){0}, &catalog.arena, &links, err) && !links.count) {
        struct schema *shown = my_state_describe(&catalog, table, &links, false, 0);
        *alike = my_state_alike(known, shown, true);
        schema_release(shown);
        ok = my_describe_load(my, table, NULL, 0, err);
    }
    my_catalog_free(&catalog);
    return ok;
}

/* A listing that is kept must not be older than any description that is followed. */
bool my_describe_again(struct source *source, const struct schema *table, const struct schema **fresh,
                       struct error *err)
{
    bool alike = false;
    if (!my_state_is_tracked(table) && !source->server.omits_defaults &&
        !glance(source, &source->my, table, &alike, err))
        return false;
    if (alike)
        *fresh = schema_retain(table);
    bool ok = alike || describe_one(source, &source->my, table, fresh, err);
    if (!ok || !my_state_same(table, *fresh))
        news_announce(source->config);
    return ok;
}

/* Every statement is in the log, so the stream will tell what it did. */
enum schema_change my_describe_compare(const struct schema *old, const struct schema *now, const char **reason)
{
    (void)reason;
    return my_state_same(old, now) ? SCHEMA_SAME : SCHEMA_AHEAD;
}

bool my_describe_verify(const struct source *source, struct my *my, const struct schema *table, bool links,
                        struct error *err)
{
    const struct schema *now = NULL;
    bool alike;
    bool ok =
        glance(source, my, table, &alike, err) &&
        (alike || (describe_one(source, my, table, &now, err) &&
                   (my_state_alike(table, now, links) || error_set(err, ERROR_STALE, "its definition has changed"))));
    schema_release(now);
    return ok;
}
