#include "target/sql/mysql_tables.h"

#include <xxhash.h>

#include "base/words.h"
#include "db/mysql/quote.h"
#include "target/sql/rows.h"

#define KEY_BYTES 3072
#define ROW_BYTES 60000 /* of 65,535, for char, varchar and their binary kin */
#define CHARACTER_BYTES 4
#define FIXED_KEY_BYTES 17

/* ---- Types ---- */

/* Not json, which would respell a document's numbers, nor the text types, which hold less in utf8mb4. */
#define NATIVE_NUMBERS "tinyint|smallint|mediumint|int|bigint|year"
#define NATIVE_OTHERS "datetime|timestamp|time|tinyblob|blob|mediumblob"
#define NATIVE_STRINGS "char|varchar|binary|varbinary"

static bool starts_with_one_of(const char *words, const char *type)
{
    return words_find(words, bytes_of(type, strcspn(type, "( "))).size;
}

/* What follows the name and any size. NULL if the size is not one number. */
static const char *after_size(const char *type, unsigned long *size)
{
    char *rest = (char *)type + strcspn(type, "( ");
    *size = *rest == '(' ? strtoul(rest + 1, &rest, 10) : 0;
    return strchr(type, '(') && *rest++ != ')' ? NULL : rest;
}

/* Whether it is enum('a','b') or such a set, with labels that mean the same in any session. */
static bool is_plain_labelled(const char *type)
{
    const char *at = strchr(type, '(');
    if (!at || !starts_with_one_of("enum|set", type) || strpbrk(type, "\\?"))
        return false;
    do {
        do
            at = *++at == '\'' ? strchr(at + 1, '\'') : NULL;
        while (at && at[1] == '\'');
    } while (at && *++at == ',');
    return at && text_equal(at, ")");
}

static size_t string_bytes(const struct field *field)
{
    unsigned long size = 0;
    bool is_string = field->native && starts_with_one_of(NATIVE_STRINGS, field->native);
    return is_string && after_size(field->native, &size) ? size * CHARACTER_BYTES : 0;
}

/* A key's strings share what an index can hold. */
static size_t key_characters(const struct schema *schema)
{
    size_t strings = 0;
    for (uint32_t i = 0; i < schema->key_count; i++)
        strings += !type_width(schema->fields[schema->key[i]].type);
    return (KEY_BYTES - (schema->key_count - strings) * FIXED_KEY_BYTES) / CHARACTER_BYTES / MAX(strings, 1);
}

static bool string_fits(const struct schema *schema, unsigned long size, bool in_key)
{
    size_t row_bytes = 0;
    for (uint32_t i = 0; i < schema->field_count; i++)
        row_bytes += string_bytes(&schema->fields[i]);
    return in_key ? size <= key_characters(schema) : row_bytes <= ROW_BYTES;
}

static const char *native_type(struct arena *arena, const struct schema *schema, const char *type, bool in_key)
{
    unsigned long size;
    const char *rest = after_size(type, &size);
    if (is_plain_labelled(type))
        return arena_text(arena, type);
    if (!rest || (*rest && !text_equal(rest, " unsigned")))
        return NULL;
    /* Without NULL, older servers would stamp each update. In a key it cannot be said. */
    if (text_starts_with(type, "timestamp"))
        return in_key ? NULL : arena_format(arena, "%s NULL", type);
    bool fits = starts_with_one_of(NATIVE_STRINGS, type)
                    ? string_fits(schema, size, in_key)
                    : starts_with_one_of(NATIVE_NUMBERS "|" NATIVE_OTHERS, type) && !(in_key && strstr(type, "blob"));
    return fits ? arena_text(arena, type) : NULL;
}

const char *my_type_for(struct arena *arena, const struct schema *schema, uint32_t index, bool is_indexed, bool native)
{
    static const char *const names[] = {[TYPE_BOOL] = "tinyint(1)",       [TYPE_INT] = "int",
                                        [TYPE_LONG] = "bigint",           [TYPE_FLOAT] = "float",
                                        [TYPE_DOUBLE] = "double",         [TYPE_DATE] = "date",
                                        [TYPE_TIMESTAMP] = "datetime(6)", [TYPE_TIMESTAMPTZ] = "datetime(6)",
                                        [TYPE_STRING] = "longtext",       [TYPE_BINARY] = "longblob",
                                        [TYPE_LIST] = "longtext"};
    const struct field *field = &schema->fields[index];
    bool in_key = is_indexed && schema_is_key(schema, index);
    const char *type = native && field->native ? native_type(arena, schema, field->native, in_key) : NULL;
    if (type)
        return type;
    if (field->type.kind == TYPE_DECIMAL)
        return arena_format(arena, "decimal(%u,%u)", field->type.precision, field->type.scale);
    if (in_key && field->type.kind == TYPE_BINARY)
        return arena_format(arena, "varbinary(%zu)", key_characters(schema) * CHARACTER_BYTES);
    if (in_key && !type_width(field->type))
        return arena_format(arena, "varchar(%zu)", key_characters(schema));
    return names[field->type.kind];
}

/* ---- Looking ---- */

static struct type type_that_holds(const char *type)
{
    static const struct {
        const char *names;
        enum type_kind kind;
    } kinds[] = {{"tinyint|smallint|mediumint|int|year", TYPE_INT},
                 {"bigint", TYPE_LONG},
                 {"float", TYPE_FLOAT},
                 {"double", TYPE_DOUBLE},
                 {"date", TYPE_DATE},
                 {"datetime", TYPE_TIMESTAMP},
                 {"timestamp", TYPE_TIMESTAMPTZ},
                 {"binary|varbinary|tinyblob|blob|mediumblob|longblob|vector|geometry|point|linestring|polygon|"
                  "multipoint|multilinestring|multipolygon|geomcollection|geometrycollection",
                  TYPE_BINARY}};
    struct type decimal;
    char name[sizeof(struct type_name)];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(type, " "), type);
    if (text_starts_with(type, "decimal") && type_parse(name, &decimal))
        return decimal;
    if (text_equal(type, "bit(1)"))
        return (struct type){TYPE_BOOL};
    if (strstr(type, " unsigned") && starts_with_one_of("int|bigint", type))
        return *type == 'i' ? (struct type){TYPE_LONG} : (struct type){TYPE_DECIMAL, .precision = 20};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (starts_with_one_of(kinds[i].names, type))
            return (struct type){kinds[i].kind};
    return (struct type){TYPE_STRING};
}

static void measure_strings(struct sql_column *column, const char *collation)
{
    const char *type = column->stored_as;
    unsigned long size = 0;
    column->holds_bits = starts_with_one_of("bit", type) && column->type.kind == TYPE_STRING;
    if (column->holds_bits || starts_with_one_of("char|varchar|binary", type))
        after_size(type, &size);
    column->room = text_equal(type, "tinytext") ? UINT8_MAX : text_equal(type, "text") ? UINT16_MAX : (uint32_t)size;
    column->counts_bytes = !*collation || (!size && text_starts_with(collation, "utf8"));
    column->padding = starts_with_one_of("char", type)     ? PADDING_TRIMMED
                      : starts_with_one_of("binary", type) ? PADDING_ADDED
                                                           : PADDING_NONE;
}

static void add_column(struct relation *relation, const struct texts *found, size_t row, bool is_mariadb)
{
    const char *type = arena_text(&relation->arena, texts_at(found, row, 1));
    const char *collation = texts_at(found, row, 2);
    const char *extra = texts_at(found, row, 6);
    unsigned long digits = FULL_TIME_DIGITS;
    if (starts_with_one_of("datetime|timestamp|time", type))
        after_size(type, &digits);
    struct sql_column column = {
        .name = arena_text(&relation->arena, texts_at(found, row, 0)),
        .stored_as = type,
        .type = type_that_holds(type),
        .time_digits = (uint8_t)digits,
        .generated = strstr(extra, "VIRTUAL") || strstr(extra, "STORED"),
        .not_null = text_equal(texts_at(found, row, 3), "NO"),
        .is_text = text_starts_with(collation, "utf8mb4") && !starts_with_one_of("enum|set|char", type),
        .blurs = *collation && !strstr(collation, "0900_bin") && !strstr(collation, "nopad_bin"),
        .rounds = starts_with_one_of("float|double", type) && strchr(type, ','),
        .fails_in_tuples = is_mariadb && *collation && !text_starts_with(collation, "utf8mb4"),
        .is_narrow_float = text_starts_with(type, "float"),
        .drops_sign_of_zero = is_mariadb && starts_with_one_of("float|double", type)};
    measure_strings(&column, collation);
    if (strstr(extra, "auto_increment"))
        relation->locator = column;
    if (!text_equal(column.name, LOCATOR_COLUMN))
        ARRAY_PUSH(relation->columns, column);
}

/* The columns of SHOW INDEX. */
enum {
    INDEX_REPEATS = 1,
    INDEX_NAME = 2,
    INDEX_PLACE = 3,
    INDEX_COLUMN = 4,
    INDEX_PREFIX_SIZE = 7
};

static void add_indexes(struct relation *relation, const struct texts *found)
{
    relation->index.columns = arena_alloc(&relation->arena, found->rows, sizeof(const char *));
    for (size_t i = 0; i < found->rows; i++) {
        const char *name = texts_at(found, i, INDEX_NAME);
        bool is_primary = text_equal(name, "PRIMARY");
        if (text_equal(texts_at(found, i, INDEX_COLUMN), LOCATOR_COLUMN))
            continue;
        relation->has_other_unique_index |=
            (!is_primary || *texts_at(found, i, INDEX_PREFIX_SIZE)) && !texts_number(found, i, INDEX_REPEATS);
        if (relation->index.name ? !text_equal(name, relation->index.name)
                                 : !is_primary && !text_equal(name, KEY_INDEX_PREFIX))
            continue;
        relation->index.name = is_primary ? "PRIMARY" : KEY_INDEX_PREFIX;
        relation->index.is_unique = is_primary;
        relation->index.columns[relation->index.count++] =
            arena_text(&relation->arena, texts_at(found, i, INDEX_COLUMN));
    }
}

/* An automatic number needs an index, but not a unique one. */
static bool is_unique_alone(const struct texts *indexes, const char *column)
{
    for (size_t i = 0; i < indexes->rows; i++)
        if (text_equal(texts_at(indexes, i, INDEX_COLUMN), column) && !texts_number(indexes, i, INDEX_REPEATS) &&
            texts_number(indexes, i, INDEX_PLACE) == 1 && texts_number(indexes, i + 1, INDEX_PLACE) != 2)
            return true;
    return false;
}

bool my_inspect(struct link *link, struct relation *relation, struct error *err)
{
    struct texts found = {0};
    bool ok = link_query(
        link, &found, err,
        "SELECT ENGINE, TABLE_COMMENT FROM information_schema.TABLES WHERE TABLE_SCHEMA = %s AND TABLE_NAME = %s",
        my_quote_text(&relation->arena, relation->space), my_quote_text(&relation->arena, relation->name));
    relation->exists = found.rows;
    relation->is_signed = strstr(texts_at(&found, 0, 1), SIGNATURE);
    if (!text_equal(texts_at(&found, 0, 0), "InnoDB"))
        relation->unfit = "it is not an InnoDB table";
    if (ok && relation->exists && !relation->unfit) {
        ok = link_query(link, &found, err, "SHOW FULL COLUMNS FROM %s", relation->quoted);
        for (size_t i = 0; ok && i < found.rows; i++)
            add_column(relation, &found, i, link->my.mariadb);
        ok = ok && link_query(link, &found, err, "SHOW INDEX FROM %s", relation->quoted);
        add_indexes(relation, &found);
        relation->locator_repeats = relation->locator.name && !is_unique_alone(&found, relation->locator.name);
    }
    texts_free(&found);
    return ok;
}

/* The table's options come last, and have its next automatic number. */
bool my_fingerprint(struct link *link, const struct relation *relation, char **fingerprint, struct error *err)
{
    struct texts found = {0};
    bool ok = link_query(link, &found, err, "SELECT 1 FROM %s WHERE false", relation->quoted) &&
              link_query(link, &found, err, "SHOW CREATE TABLE %s", relation->quoted);
    const char *definition = texts_at(&found, 0, 1);
    const char *options = strstr(definition, "\n)");
    size_t size = options ? (size_t)(options - definition) : strlen(definition);
    bool is_signed = strstr(definition + size, SIGNATURE);
    *fingerprint = text_format("%llx", (unsigned long long)XXH64(definition, size, is_signed));
    texts_free(&found);
    return ok;
}

const char *my_sign(struct arena *arena, const struct relation *relation)
{
    (void)arena, (void)relation;
    return " COMMENT '" SIGNATURE "'";
}

const char *my_space_query(struct arena *arena, const char *space)
{
    return arena_format(arena, "SELECT 1 FROM information_schema.SCHEMATA WHERE SCHEMA_NAME = %s",
                        my_quote_text(arena, space));
}

const char *my_tables_query(struct arena *arena, const char *prefix)
{
    return arena_format(
        arena, "SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLES WHERE LEFT(TABLE_NAME, %zu) = %s",
        strlen(prefix), my_quote_text(arena, prefix));
}

/* ---- Changing ---- */

const char *my_retype(struct arena *arena, const char *column, const char *type)
{
    return arena_format(arena, "MODIFY COLUMN %s %s", my_quote_name(arena, column), type);
}

const char *my_allow_null(struct arena *arena, const struct sql_column *column)
{
    return my_retype(arena, column->name, arena_format(arena, "%s NULL", column->stored_as));
}

/* A key may fill a whole index, so its long strings give way to the order. */
static const char *add_history_index(struct arena *arena, const struct relation *relation, pick_list picks)
{
    size_t most = KEY_BYTES / CHARACTER_BYTES / MAX(picks.count, 2);
    const char *columns = "";
    for (const struct pick *pick = picks.items; pick < picks.items + picks.count; pick++) {
        unsigned long size = 0;
        if (starts_with_one_of(NATIVE_STRINGS, pick->column->stored_as))
            after_size(pick->column->stored_as, &size);
        columns = arena_format(arena, "%s,%s%s", columns, my_quote_name(arena, pick->column->name),
                               size > most ? arena_format(arena, "(%zu)", most) : "");
    }
    return arena_format(arena, "ALTER TABLE %s ADD INDEX " KEY_INDEX_PREFIX " (%s)", relation->quoted, columns + 1);
}

/* A table's primary key is either its key or its locator. */
const char *my_add_index(struct arena *arena, const struct relation *relation, pick_list picks, bool unique)
{
    if (!unique)
        return add_history_index(arena, relation, picks);
    return arena_format(
        arena, "ALTER TABLE %s %sADD PRIMARY KEY (%s)", relation->quoted,
        text_equal(relation->locator.name, LOCATOR_COLUMN) ? "DROP PRIMARY KEY, DROP COLUMN " LOCATOR_COLUMN ", " : "",
        pick_names(&mysql_dialect, picks, arena));
}

const char *my_drop_index(struct arena *arena, const struct relation *relation)
{
    return arena_format(arena, "ALTER TABLE %s DROP %s", relation->quoted,
                        relation->index.is_unique ? "PRIMARY KEY, ADD COLUMN " LOCATOR_DEFINITION " PRIMARY KEY"
                                                  : "INDEX " KEY_INDEX_PREFIX);
}

const char *my_rename_columns(struct arena *arena, const struct relation *relation, const char *const *names)
{
    struct buffer clauses = {0};
    for (size_t i = 0; i < relation->columns.count; i++) {
        const char *old = relation->columns.items[i].name;
        if (!names[i])
            buffer_printf(&clauses, ", DROP COLUMN %s", my_quote_name(arena, old));
        else if (!text_equal(names[i], old))
            buffer_printf(&clauses, ", RENAME COLUMN %s TO %s", my_quote_name(arena, old),
                          my_quote_name(arena, names[i]));
    }
    const char *statement = arena_format(arena, "ALTER TABLE %s%s", relation->quoted, buffer_text(&clauses) + 1);
    buffer_free(&clauses);
    return statement;
}

const char *my_move(struct arena *arena, const struct relation *relation, const char *space, const char *name)
{
    return arena_format(arena, "RENAME TABLE %s TO %s", relation->quoted, my_quote_table(arena, space, name));
}
