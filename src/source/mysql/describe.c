#include "source/mysql/describe.h"

#include "base/log.h"
#include "base/words.h"
#include "db/mysql/quote.h"
#include "source/mysql/defaults.h"
#include "source/mysql/links.h"

#define TIME_DIGITS 14
/* Their rows live elsewhere, and change without a word in this server's log. */
#define UNLOGGED_ENGINES "blackhole|federated|mrg_myisam|connect|spider|sphinx|oqgraph"

/* gh-ost and pt-online-schema-change name their tables _t_gho, __t_new or _t_20260131090000_del beside t. */
static bool is_work_table(struct catalog *catalog, struct table_name table)
{
    const char *suffix = strrchr(table.name, '_');
    if (*table.name != '_' || !words_find("_gho|_ghc|_ghk|_del|_new|_old", bytes_of_text(suffix)).size)
        return false;
    char *base = arena_copy(&catalog->arena, bytes_of(table.name, (size_t)(suffix - table.name)));
    char *time = strrchr(base, '_');
    if (time && strlen(time + 1) == TIME_DIGITS && strspn(time + 1, "0123456789") == TIME_DIGITS)
        *time = 0;
    while (*base++ == '_')
        if (my_catalog_find(catalog, (struct table_name){table.space, base}))
            return true;
    return false;
}

static bool is_wanted(struct source *source, struct catalog *catalog, struct table_name table, struct selector selector)
{
    if (text_starts_with(table.name, "#sql") || !selector.selects(selector.self, table.space, table.name))
        return false;
    if (!is_work_table(catalog, table))
        return true;
    uint64_t identity = my_table_identity(table);
    if (!map_put(&source->work_tables, MAP_KEY(identity), source))
        log_info("%s.%s is left out, as it is named like the work table of an online schema change", table.space,
                 table.name);
    return false;
}

static unsigned rank_index(const struct catalog_table *table, const struct catalog_index *index)
{
    bool primary = true;
    for (size_t i = 0; i < index->columns.count; i++)
        primary = primary && table->columns.items[index->columns.items[i]].primary;
    return text_equal(index->name, "PRIMARY") ? 2 : primary;
}

/* The index that the server names rows by is the one that a minimal row image has. */
static const struct catalog_index *choose_key(const struct catalog_table *table)
{
    const struct catalog_index *best = NULL;
    for (size_t i = 0; i < table->indexes.count; i++) {
        const struct catalog_index *index = &table->indexes.items[i];
        if (!index->identifies || !index->columns.count || index->columns.count > table->columns.count)
            continue;
        int order = best ? (int)rank_index(table, index) - (int)rank_index(table, best) : 1;
        if (order > 0 || (order == 0 && strcmp(index->name, best->name) < 0))
            best = index;
    }
    return best;
}

static uint32_t find_row_end(const struct catalog_table *table)
{
    for (uint32_t i = 0; table->versioned && i < table->columns.count; i++)
        if (text_equal(table->columns.items[i].expression, "ROW END"))
            return i;
    return table->versioned ? (uint32_t)table->columns.count + 1 : 0;
}

static bool describe_columns(struct my *my, const struct catalog_table *table, struct schema *schema, json_t *columns,
                             struct error *err)
{
    struct arena scratch = {0};
    bool ok = true;
    for (uint32_t i = 0; ok && i < schema->field_count; i++) {
        const struct catalog_column *column = &table->columns.items[i];
        ok = charset_load(my, column->charset, err);
        json_t *json =
            native_to_json(column->name, column->declared, column->charset, column->collation, *column->expression);
        struct native native;
        native_from_json(json, &scratch, &native);
        json_array_append_new(columns, json);
        schema->fields[i] = (struct field){.id = i + 1,
                                           .name = arena_text(&schema->arena, column->name),
                                           .native = arena_text(&schema->arena, column->declared),
                                           .type = native.type};
        if (native.kind == NATIVE_UNKNOWN)
            schema->problem = arena_format(&schema->arena,
                                           "the column %s has the type %s, which Calve cannot read. Change its type, "
                                           "or exclude the table",
                                           column->name, column->declared);
    }
    arena_free(&scratch);
    return ok;
}

static void note_hidden_parents(struct schema *schema, const json_t *links)
{
    for (size_t i = 0; i < json_array_size(links); i++) {
        const json_t *link = json_array_get(links, i);
        if (!json_array_size(json_object_get(link, "columns")))
            schema->note = arena_format(&schema->arena,
                                        "foreign keys cascade into it from %s.%s, which keeps its history or which "
                                        "this user cannot read. Each change there costs a new copy, and cascades from "
                                        "above an unreadable table are missed. Grant SELECT on it",
                                        json_text_at(link, "parent_space"), json_text_at(link, "parent"));
    }
}

static bool describe(const struct source *source, struct my *my, struct catalog *catalog, struct catalog_table *table,
                     const struct schema **described, struct error *err)
{
    struct schema *schema = schema_create(table->name.space, table->name.name, (uint32_t)table->columns.count);
    const char *quoted = my_quote_table(&catalog->arena, schema->space, schema->name);
    const struct catalog_index *key = choose_key(table);
    json_t *columns = json_array();
    json_t *links = json_array();
    bool uses_log = source->config->uses_log;
    bool ok = describe_columns(my, table, schema, columns, err) &&
              (!uses_log || source->server.logs_cascades || links_find(my, catalog, table, links, err));
    for (size_t i = 0; key && i < key->columns.count; i++) {
        schema->key[schema->key_count++] = key->columns.items[i];
        schema->fields[key->columns.items[i]].required = true;
    }
    note_hidden_parents(schema, links);
    if (table->hides_columns)
        schema->problem =
            arena_format(&schema->arena, "this user may not read all its columns. Run GRANT SELECT ON %s TO %s", quoted,
                         source->server.account);
    else if (uses_log && words_find(UNLOGGED_ENGINES, bytes_of_text(table->engine)).size)
        schema->problem = arena_format(&schema->arena,
                                       "the binary log does not tell of all changes to a %s table. Exclude it, or set "
                                       "source.read to full",
                                       table->engine);

    json_t *defaults = uses_log && source->server.omits_defaults ? defaults_to_json(table, my->mariadb) : NULL;
    char *state = json_take_text(json_pack("{so ss ss si sb si so so*}", "columns", columns, "engine", table->engine,
                                           "key_index", key ? key->name : "", "ordered", key ? (int)key->ordered : 0,
                                           "versioned", table->versioned, "row_end", (int)find_row_end(table), "links",
                                           links, "defaults", defaults));
    schema->driver_state = arena_text(&schema->arena, state);
    schema->table = my_table_identity(table->name);
    free(state);
    if (ok)
        *described = schema;
    else
        schema_release(schema);
    return ok;
}

bool my_describe_tables(struct source *source, struct selector selector, schema_list *tables, struct error *err)
{
    struct catalog catalog = {0};
    bool ok = my_catalog_read(&source->my, (struct table_name){source->server.database}, &catalog, err);
    /* Describing adds parents from other databases. */
    for (size_t i = 0, count = catalog.tables.count; ok && i < count; i++) {
        struct catalog_table *table = catalog.tables.items[i];
        const struct schema *schema;
        if (table->columns.count && is_wanted(source, &catalog, table->name, selector) &&
            (ok = describe(source, &source->my, &catalog, table, &schema, err)))
            ARRAY_PUSH(*tables, schema);
    }
    my_catalog_free(&catalog);
    return ok;
}

static bool describe_one(const struct source *source, struct my *my, const struct schema *known,
                         const struct schema **fresh, struct error *err)
{
    struct catalog catalog = {0};
    struct catalog_table *table;
    bool ok = my_catalog_need(my, (struct table_name){known->space, known->name}, &catalog, &table, err) &&
              (table ? describe(source, my, &catalog, table, fresh, err) : error_set(err, ERROR_STALE, "it is gone"));
    my_catalog_free(&catalog);
    return ok;
}

bool my_describe_again(struct source *source, const struct schema *table, const struct schema **fresh,
                       struct error *err)
{
    return describe_one(source, &source->my, table, fresh, err);
}

/* Defaults are described only while the server's row image needs them, and sessions may disagree on that. */
static bool same_state(const char *old, const char *now)
{
    if (text_equal(old, now))
        return true;
    json_t *states[] = {json_loads(old ? old : "", 0, NULL), json_loads(now, 0, NULL)};
    if (!json_object_get(states[0], "defaults") || !json_object_get(states[1], "defaults")) {
        json_object_del(states[0], "defaults");
        json_object_del(states[1], "defaults");
    }
    bool same = json_equal(states[0], states[1]);
    json_decref(states[0]);
    json_decref(states[1]);
    return same;
}

enum schema_change my_describe_compare(const struct schema *old, const struct schema *now, const char **reason)
{
    if (!schema_same_shape(old, now))
        *reason = "its columns or its key changed";
    else if (!same_state(old->driver_state, now->driver_state))
        *reason = "its character sets, its defaults, its engine or the foreign keys that cascade into it changed";
    else
        return SCHEMA_SAME;
    return SCHEMA_CHANGED;
}

bool my_describe_verify(const struct source *source, struct my *my, const struct schema *table, struct error *err)
{
    const struct schema *now = NULL;
    const char *reason;
    bool ok = describe_one(source, my, table, &now, err) &&
              (my_describe_compare(table, now, &reason) == SCHEMA_SAME || error_set(err, ERROR_STALE, "%s", reason));
    schema_release(now);
    return ok;
}
