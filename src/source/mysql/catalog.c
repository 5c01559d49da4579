#include "source/mysql/catalog.h"

#include <strings.h>

#include "base/utf8.h"
#include "db/mysql/errors.h"
#include "db/mysql/query.h"
#include "db/mysql/quote.h"

#define USER_SPACES                                                                                       \
    "TABLE_SCHEMA NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema', '__recycle_bin__'," \
    " '__tencentdb__', '__cdb_recycle_bin__', 'mysql_innodb_cluster_metadata')"

static struct catalog_table *by_name(struct catalog *catalog, struct table_name name, struct catalog_table *added)
{
    char *key = text_format("%zu %s%s", strlen(name.space), name.space, name.name);
    struct catalog_table *found = map_get(&catalog->by_name, bytes_of_text(key));
    if (added && !found)
        map_put(&catalog->by_name, bytes_of_text(key), added);
    free(key);
    return found;
}

const struct catalog_table *my_catalog_find(struct catalog *catalog, struct table_name name)
{
    return by_name(catalog, name, NULL);
}

uint32_t my_catalog_column(const struct catalog_table *table, const char *name)
{
    uint32_t place = 0;
    while (place < table->columns.count && strcasecmp(table->columns.items[place].name, name) != 0)
        place++;
    return place;
}

/* One row of a result whose first two columns name a table. */
struct row {
    struct catalog *catalog;
    const struct my_result *result;
    size_t index;
};

static const char *text_at(struct row row, size_t column)
{
    return my_text(row.result, row.index, 2 + column);
}

static const char *copy_at(struct row row, size_t column)
{
    char *text = arena_text(&row.catalog->arena, text_at(row, column));
    utf8_scrub(text);
    return text;
}

static void add_column(struct catalog_table *table, struct row row)
{
    table->hides_columns |= strtoul(text_at(row, 0), NULL, 10) != table->columns.count + 1;
    ARRAY_PUSH(table->columns, (struct catalog_column){
                                   copy_at(row, 1), copy_at(row, 2), copy_at(row, 3), copy_at(row, 4), copy_at(row, 5),
                                   text_equal(text_at(row, 6), "YES"), text_equal(text_at(row, 7), "PRI"),
                                   *text_at(row, 8) ? copy_at(row, 8) + 1 : NULL});
}

static void add_index_column(struct catalog_table *table, struct row row)
{
    size_t i = 0;
    while (i < table->indexes.count && !text_equal(table->indexes.items[i].name, text_at(row, 0)))
        i++;
    if (i == table->indexes.count)
        ARRAY_PUSH(table->indexes, (struct catalog_index){copy_at(row, 0), .identifies = true});
    struct catalog_index *index = &table->indexes.items[i];
    uint32_t place = my_catalog_column(table, text_at(row, 1));
    if (place == table->columns.count) {
        index->identifies &= table->versioned && text_equal(text_at(row, 1), "row_end");
        return;
    }
    index->identifies &= !table->columns.items[place].nullable;
    index->ordered +=
        index->ordered == index->columns.count && !*text_at(row, 2) && text_equal(text_at(row, 3), "BTREE");
    ARRAY_PUSH(index->columns, place);
}

static void note_foreign_key(struct catalog_table *table, struct row row)
{
    (void)row;
    table->unread_foreign_keys = true;
}

/* Returns whether the catalog lacked the table. */
static bool add_table(struct row row, struct table_name name)
{
    struct catalog *catalog = row.catalog;
    struct catalog_table *table = arena_alloc(&catalog->arena, 1, sizeof *table);
    *table = (struct catalog_table){{arena_text(&catalog->arena, name.space), arena_text(&catalog->arena, name.name)},
                                    copy_at(row, 0),
                                    text_equal(text_at(row, 1), "SYSTEM VERSIONED")};
    if (by_name(catalog, name, table))
        return false;
    ARRAY_PUSH(catalog->tables, table);
    return true;
}

static struct table_name name_of(struct row row)
{
    return (struct table_name){my_text(row.result, row.index, 0), my_text(row.result, row.index, 1)};
}

bool my_catalog_read(struct my *my, struct table_name which, struct catalog *catalog, struct error *err)
{
    static const struct {
        const char *columns, *view, *rest;
        void (*add)(struct catalog_table *table, struct row row);
    } parts[] = {
        {"ORDINAL_POSITION, COLUMN_NAME, COLUMN_TYPE, CHARACTER_SET_NAME, COLLATION_NAME, GENERATION_EXPRESSION,"
         " IS_NULLABLE, COLUMN_KEY,"
         " CONCAT('=', IF(EXTRA LIKE '%DEFAULT_GENERATED%' OR HEX(COLUMN_DEFAULT) RLIKE '^(..)*00', '?', "
         "COLUMN_DEFAULT))",
         "COLUMNS", "ORDER BY ORDINAL_POSITION", add_column},
        {"INDEX_NAME, COLUMN_NAME, SUB_PART, INDEX_TYPE", "STATISTICS", "AND NON_UNIQUE = 0 ORDER BY SEQ_IN_INDEX",
         add_index_column},
        {"0", "KEY_COLUMN_USAGE", "AND REFERENCED_TABLE_NAME IS NOT NULL", note_foreign_key},
    };
    struct arena *arena = &catalog->arena;
    const char *filter =
        which.space ? arena_format(arena, "TABLE_SCHEMA = %s", my_quote_text(arena, which.space)) : USER_SPACES;
    if (which.name)
        filter = arena_format(arena, "%s AND TABLE_NAME = %s", filter, my_quote_text(arena, which.name));
    bool ok = my_run(my, err,
                     "SELECT TABLE_SCHEMA, TABLE_NAME, ENGINE, TABLE_TYPE FROM information_schema.TABLES WHERE %s"
                     " AND TABLE_TYPE IN ('BASE TABLE', 'SYSTEM VERSIONED') ORDER BY 1, 2",
                     filter);
    bool added = false;
    for (struct row row = {catalog, &my->result}; ok && row.index < row.result->rows; row.index++)
        added |= add_table(row, name_of(row));
    for (size_t i = 0; ok && added && i < COUNT_OF(parts); i++) {
        ok = my_run(my, err, "SELECT TABLE_SCHEMA, TABLE_NAME, %s FROM information_schema.%s WHERE %s %s",
                    parts[i].columns, parts[i].view, filter, parts[i].rest);
        for (struct row row = {catalog, &my->result}; ok && row.index < row.result->rows; row.index++) {
            struct catalog_table *table = by_name(catalog, name_of(row), NULL);
            if (table && !table->complete)
                parts[i].add(table, row);
        }
    }
    for (size_t i = catalog->tables.count; i-- > 0 && !catalog->tables.items[i]->complete;)
        catalog->tables.items[i]->complete = true;
    return ok || error_wrap(err, "reading the catalog");
}

bool my_catalog_need(struct my *my, struct table_name name, struct catalog *catalog, struct catalog_table **table,
                     struct error *err)
{
    bool ok = by_name(catalog, name, NULL) || my_catalog_read(my, name, catalog, err);
    *table = by_name(catalog, name, NULL);
    if (*table && !(*table)->columns.count) /* dropped meanwhile */
        *table = NULL;
    return ok;
}

/* ---- Foreign keys. Their rules are hidden in information_schema from a user who may only read. ---- */

static void read_names(struct lexer *lexer, struct arena *arena, name_list *names)
{
    for (char before = '('; lexer_accept_sign(lexer, before); before = ',') {
        const char *name = lexer_take_name(lexer, arena);
        ARRAY_PUSH(*names, name ? name : "");
    }
    lexer_accept_sign(lexer, ')');
}

static enum reference_action read_action(struct lexer *lexer)
{
    if (lexer_accept(lexer, "cascade"))
        return REFERENCE_CASCADE;
    if (lexer_accept(lexer, "set null"))
        return REFERENCE_SET_NULL;
    if (!lexer_accept(lexer, "no|set action|default"))
        lexer_advance(lexer);
    return REFERENCE_NOTHING;
}

static void read_foreign_key(struct lexer *lexer, struct arena *arena, struct catalog_table *table)
{
    struct foreign_key key = {0};
    read_names(lexer, arena, &key.columns);
    if (!lexer_accept(lexer, "references") || !statement_read_table(lexer, table->name.space, arena, &key.parent))
        key.parent = (struct table_name){"", ""};
    read_names(lexer, arena, &key.referenced);
    for (bool deletes; (deletes = lexer_accept(lexer, "on delete")) || lexer_accept(lexer, "on update");)
        *(deletes ? &key.on_delete : &key.on_update) = read_action(lexer);
    ARRAY_PUSH(table->foreign_keys, key);
}

bool my_catalog_read_foreign_keys(struct my *my, struct catalog *catalog, struct catalog_table *table,
                                  struct error *err)
{
    if (!table->unread_foreign_keys)
        return true;
    table->unread_foreign_keys = false;
    if (!my_run(my, err, "SHOW CREATE TABLE %s",
                my_quote_table(&catalog->arena, table->name.space, table->name.name))) {
        table->hides_columns |= my_is_denial(my->code);
        return my_is_denial(my->code) || my->code == MY_NO_TABLE || my->code == MY_NO_DATABASE;
    }
    struct lexer lexer = lexer_over(bytes_of_text(my_text(&my->result, 0, 1)), (struct dialect){0});
    while (lexer.token.kind != TOKEN_END) {
        if (lexer_accept(&lexer, "foreign key"))
            read_foreign_key(&lexer, &catalog->arena, table);
        else
            lexer_advance(&lexer);
    }
    return true;
}

void my_catalog_free(struct catalog *catalog)
{
    for (size_t i = 0; i < catalog->tables.count; i++) {
        struct catalog_table *table = catalog->tables.items[i];
        for (size_t k = 0; k < table->indexes.count; k++)
            free(table->indexes.items[k].columns.items);
        for (size_t k = 0; k < table->foreign_keys.count; k++) {
            free(table->foreign_keys.items[k].columns.items);
            free(table->foreign_keys.items[k].referenced.items);
        }
        free(table->columns.items);
        free(table->indexes.items);
        free(table->foreign_keys.items);
    }
    free(catalog->tables.items);
    map_free(&catalog->by_name);
    arena_free(&catalog->arena);
}
