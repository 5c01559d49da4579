#include "source/mysql/catalog_read.h"

#include "base/utf8.h"
#include "db/mysql/errors.h"
#include "db/mysql/query.h"
#include "db/mysql/quote.h"
#include "source/mysql/defaults.h"
#include "source/mysql/key_definition.h"

#define USER_SPACES                                                                                       \
    "TABLE_SCHEMA NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema', '__recycle_bin__'," \
    " '__tencentdb__', '__cdb_recycle_bin__', 'mysql_innodb_cluster_metadata')"

/* One row of a result whose first two columns name a table. */
struct row {
    struct catalog *catalog;
    const struct my *my;
    size_t index;
};

static const char *text_at(struct row row, size_t column)
{
    return my_text(&row.my->result, row.index, 2 + column);
}

static const char *copy_at(struct row row, size_t column)
{
    char *text = arena_text(&row.catalog->arena, text_at(row, column));
    utf8_scrub(text);
    return text;
}

static void add_index_part(struct catalog_table *table, struct row row)
{
    struct arena *arena = &row.catalog->arena;
    size_t i = 0;
    while (i < table->indexes.count && !text_equal(table->indexes.items[i].name, text_at(row, 0)))
        i++;
    if (i == table->indexes.count)
        ARENA_PUSH(arena, table->indexes, (struct catalog_index){copy_at(row, 0), .promoted = true});
    ARENA_PUSH(arena, table->indexes.items[i].parts,
               (struct index_part){copy_at(row, 1), !*text_at(row, 2) && text_equal(text_at(row, 3), "BTREE")});
}

static void add_column(struct catalog_table *table, struct row row)
{
    struct arena *arena = &row.catalog->arena;
    struct catalog_column column = {copy_at(row, 1),
                                    copy_at(row, 2),
                                    copy_at(row, 3),
                                    copy_at(row, 4),
                                    copy_at(row, 5),
                                    text_equal(text_at(row, 6), "YES"),
                                    strstr(text_at(row, 8), "auto_increment")};
    column.fallback =
        defaults_of_catalog(&column, *text_at(row, 9) ? copy_at(row, 9) + 1 : NULL, row.my->mariadb, arena);
    table->hides_columns |= strtoul(text_at(row, 0), NULL, 10) != table->columns.count + 1;
    ARENA_PUSH(arena, table->columns, column);
    for (size_t i = 0; !text_equal(text_at(row, 7), "PRI") && i < table->indexes.count; i++) {
        struct catalog_index *index = &table->indexes.items[i];
        for (size_t k = 0; k < index->parts.count; k++)
            index->promoted &= !text_equal(index->parts.items[k].column, column.name);
    }
}

static void note_foreign_key(struct catalog_table *table, struct row row)
{
    (void)row;
    table->unread_foreign_keys = true;
}

/* The indexes of a table that keeps its history end with a column that may be hidden. */
static void complete(struct catalog_table *table)
{
    bool has_primary_key = false;
    for (size_t i = 0; i < table->indexes.count; i++)
        has_primary_key |= text_equal(table->indexes.items[i].name, "PRIMARY");
    for (size_t i = 0; i < table->indexes.count; i++) {
        struct catalog_index *index = &table->indexes.items[i];
        index->parts.count -= table->versioned && my_catalog_column(table, "row_end") == table->columns.count &&
                              text_equal(index->parts.items[index->parts.count - 1].column, "row_end");
        index->promoted &= !has_primary_key && my_catalog_identifies(table, index);
    }
    table->complete = true;
}

static struct table_name name_of(struct row row)
{
    return (struct table_name){my_text(&row.my->result, row.index, 0), my_text(&row.my->result, row.index, 1)};
}

static void add_table(struct row row)
{
    struct arena *arena = &row.catalog->arena;
    struct table_name name = name_of(row);
    if (!my_catalog_find(row.catalog, name))
        my_catalog_put(row.catalog,
                       &(struct catalog_table){{arena_text(arena, name.space), arena_text(arena, name.name)},
                                               copy_at(row, 0),
                                               copy_at(row, 1),
                                               text_equal(text_at(row, 2), "SYSTEM VERSIONED")});
}

bool my_catalog_read(struct my *my, struct table_name which, struct catalog *catalog, struct error *err)
{
    static const struct {
        const char *columns, *view, *rest;
        void (*add)(struct catalog_table *table, struct row row);
    } parts[] = {
        {"INDEX_NAME, COLUMN_NAME, SUB_PART, INDEX_TYPE", "STATISTICS", "AND NON_UNIQUE = 0 ORDER BY SEQ_IN_INDEX",
         add_index_part},
        {"ORDINAL_POSITION, COLUMN_NAME, COLUMN_TYPE, CHARACTER_SET_NAME, COLLATION_NAME, GENERATION_EXPRESSION,"
         " IS_NULLABLE, COLUMN_KEY, EXTRA,"
         " CONCAT('=', IF(EXTRA LIKE '%DEFAULT_GENERATED%' OR HEX(COLUMN_DEFAULT) RLIKE '^(..)*00', '?', "
         "COLUMN_DEFAULT))",
         "COLUMNS", "ORDER BY ORDINAL_POSITION", add_column},
        {"0", "KEY_COLUMN_USAGE", "AND REFERENCED_TABLE_NAME IS NOT NULL", note_foreign_key},
    };
    struct arena *arena = &catalog->arena;
    const char *filter =
        which.space ? arena_format(arena, "TABLE_SCHEMA = %s", my_quote_text(arena, which.space)) : USER_SPACES;
    if (which.name)
        filter = arena_format(arena, "%s AND TABLE_NAME = %s", filter, my_quote_text(arena, which.name));
    bool ok =
        my_run(my, err,
               "SELECT TABLE_SCHEMA, TABLE_NAME, ENGINE, TABLE_COLLATION, TABLE_TYPE FROM information_schema.TABLES"
               " WHERE %s AND TABLE_TYPE IN ('BASE TABLE', 'SYSTEM VERSIONED') ORDER BY 1, 2",
               filter);
    size_t first = catalog->tables.count;
    for (struct row row = {catalog, my}; ok && row.index < my->result.rows; row.index++)
        add_table(row);
    for (size_t i = 0; ok && catalog->tables.count > first && i < COUNT_OF(parts); i++) {
        ok = my_run(my, err, "SELECT TABLE_SCHEMA, TABLE_NAME, %s FROM information_schema.%s WHERE %s %s",
                    parts[i].columns, parts[i].view, filter, parts[i].rest);
        for (struct row row = {catalog, my}; ok && row.index < my->result.rows; row.index++) {
            struct catalog_table *table = my_catalog_find(catalog, name_of(row));
            if (table && !table->complete)
                parts[i].add(table, row);
        }
    }
    for (size_t i = first; i < catalog->tables.count; i++)
        complete(catalog->tables.items[i]);
    return ok || error_wrap(err, "reading the catalog");
}

bool my_catalog_need(struct my *my, struct table_name name, struct catalog *catalog, struct catalog_table **table,
                     struct error *err)
{
    bool ok = my_catalog_find(catalog, name) || my_catalog_read(my, name, catalog, err);
    *table = my_catalog_find(catalog, name);
    if (*table && !(*table)->columns.count) /* dropped meanwhile */
        *table = NULL;
    return ok;
}

/* Their rules are hidden in information_schema from a user who may only read. */
bool my_catalog_read_foreign_keys(struct my *my, struct catalog *catalog, struct catalog_table *table,
                                  struct error *err)
{
    struct arena *arena = &catalog->arena;
    if (!table->unread_foreign_keys)
        return true;
    table->unread_foreign_keys = false;
    if (!my_run(my, err, "SHOW CREATE TABLE %s", my_quote_table(arena, table->name.space, table->name.name))) {
        table->hides_columns |= my_is_denial(my->code);
        return my_is_denial(my->code) || my->code == MY_NO_TABLE || my->code == MY_NO_DATABASE;
    }
    struct lexer lexer = lexer_over(bytes_of_text(my_text(&my->result, 0, 1)), (struct dialect){0});
    while (lexer.token.kind != TOKEN_END) {
        if (!lexer_accept(&lexer, "constraint")) {
            lexer_advance(&lexer);
            continue;
        }
        struct foreign_key key = {lexer_take_name(&lexer, arena)};
        if (key.name && lexer_accept(&lexer, "foreign key") && key_read_foreign(&lexer, table->name.space, arena, &key))
            ARENA_PUSH(arena, table->foreign_keys, key);
    }
    return true;
}
