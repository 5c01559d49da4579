#include "source/mysql/listing.h"

#include "base/clock.h"
#include "base/log.h"
#include "source/mysql/catalog_read.h"
#include "source/mysql/describe.h"
#include "source/mysql/news.h"

/* Grants, and statements that are not logged, show only in the catalog. So it is read again, at a steady cost. */
#define KEPT_MS_PER_TABLE 60

static void forget(struct listing *listing)
{
    for (size_t i = 0; i < listing->tables.count; i++)
        schema_release(listing->tables.items[i].schema);
    listing->tables.count = listing->edition = 0;
    arena_free(&listing->arena);
}

void my_listing_free(struct listing *listing)
{
    forget(listing);
    free(listing->tables.items);
    map_free(&listing->work_tables);
}

static bool is_selected(struct selector selector, struct table_name name)
{
    return selector.selects(selector.self, name.space, name.name);
}

static bool is_work_table(struct catalog *catalog, struct table_name table)
{
    const char *stem = my_catalog_work_stem(table.name, WORK_SUFFIXES, &catalog->arena);
    while (*stem++ == '_')
        if (my_catalog_find(catalog, (struct table_name){table.space, stem}))
            return true;
    return false;
}

static void report_work_table(struct listing *listing, struct table_name table)
{
    uint64_t identity = my_table_identity(table);
    if (!map_put(&listing->work_tables, MAP_KEY(identity), listing))
        log_info("%s.%s is left out, as it is named like the work table of an online schema change", table.space,
                 table.name);
}

static bool add_table(struct source *source, struct selector selector, struct catalog *catalog,
                      struct catalog_table *table, struct error *err)
{
    struct listing *listing = &source->listing;
    if (!table->columns.count || text_starts_with(table->name.name, "#sql"))
        return true;
    bool selected = is_selected(selector, table->name);
    if (is_work_table(catalog, table->name)) {
        if (selected)
            report_work_table(listing, table->name);
        return true;
    }
    struct listed listed = {
        {arena_text(&listing->arena, table->name.space), arena_text(&listing->arena, table->name.name)}};
    if (selected && !my_describe(source, &source->my, catalog, table, &listed.schema, err))
        return false;
    ARRAY_PUSH(listing->tables, listed);
    return true;
}

/* A statement is logged before the catalog shows it, and the catalog must not be behind the stream. */
static bool read_again(struct source *source, struct selector selector, uint64_t edition, struct error *err)
{
    struct listing *listing = &source->listing;
    struct catalog catalog = {0};
    bool may_be_behind = edition && edition != listing->edition;
    forget(listing);
    bool ok = (!may_be_behind || my_session_await_commits(source, err)) &&
              my_catalog_read(&source->my, (struct table_name){source->server.database}, &catalog, err);
    /* Describing adds parents from other databases. */
    size_t count = catalog.tables.count;
    for (size_t i = 0; ok && i < count; i++)
        ok = add_table(source, selector, &catalog, catalog.tables.items[i], err);
    my_catalog_free(&catalog);
    listing->edition = ok ? edition : 0;
    listing->expires_ms = clock_steady_ms() + (int64_t)count * KEPT_MS_PER_TABLE;
    return ok;
}

static bool is_current(const struct listing *listing, struct selector selector, uint64_t edition)
{
    bool current = edition && edition == listing->edition && clock_steady_ms() < listing->expires_ms;
    for (size_t i = 0; current && i < listing->tables.count; i++)
        current = is_selected(selector, listing->tables.items[i].name) == (listing->tables.items[i].schema != NULL);
    return current;
}

bool my_listing_tables(struct source *source, struct selector selector, schema_list *tables, struct error *err)
{
    const struct listing *listing = &source->listing;
    uint64_t edition = news_edition(source->config);
    if (!is_current(listing, selector, edition) && !read_again(source, selector, edition, err))
        return false;
    for (size_t i = 0; i < listing->tables.count; i++)
        if (listing->tables.items[i].schema)
            ARRAY_PUSH(*tables, schema_retain(listing->tables.items[i].schema));
    return true;
}
