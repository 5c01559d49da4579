#include "source/mysql/native.h"

#include <ctype.h>

#include "base/map.h"
#include "source/mysql/lexer.h"

#define UNSIGNED_LONG_DIGITS 20

static const struct family {
    const char *names;
    enum native_kind kind;
    enum my_type logged;
    enum type_kind type;
    uint32_t size, length;
} families[] = {
    {"tinyint", NATIVE_INTEGER, MY_TINY, TYPE_INT, 1},
    {"smallint", NATIVE_INTEGER, MY_SHORT, TYPE_INT, 2},
    {"mediumint", NATIVE_INTEGER, MY_INT24, TYPE_INT, 3},
    {"int", NATIVE_INTEGER, MY_LONG, TYPE_INT, 4},
    {"bigint", NATIVE_INTEGER, MY_LONGLONG, TYPE_LONG, 8},
    {"year", NATIVE_YEAR, MY_YEAR, TYPE_INT},
    {"bit", NATIVE_BIT, MY_BIT, TYPE_STRING},
    {"float", NATIVE_FLOAT, MY_FLOAT, TYPE_FLOAT, 4},
    {"double", NATIVE_FLOAT, MY_DOUBLE, TYPE_DOUBLE, 8},
    {"decimal", NATIVE_DECIMAL, MY_DECIMAL, TYPE_STRING},
    {"date", NATIVE_DATE, MY_DATE, TYPE_DATE},
    {"datetime", NATIVE_DATETIME, MY_DATETIME2, TYPE_TIMESTAMP},
    {"timestamp", NATIVE_TIMESTAMP, MY_TIMESTAMP2, TYPE_TIMESTAMPTZ},
    {"time", NATIVE_TIME, MY_TIME2, TYPE_STRING},
    {"char", NATIVE_TEXT, MY_STRING, TYPE_STRING},
    {"varchar", NATIVE_TEXT, MY_VARCHAR, TYPE_STRING},
    {"tinytext", NATIVE_TEXT, MY_BLOB, TYPE_STRING, .length = 0xFF},
    {"text", NATIVE_TEXT, MY_BLOB, TYPE_STRING, .length = 0xFFFF},
    {"mediumtext", NATIVE_TEXT, MY_BLOB, TYPE_STRING, .length = 0xFFFFFF},
    {"longtext", NATIVE_TEXT, MY_BLOB, TYPE_STRING, .length = 0xFFFFFFFF},
    {"binary", NATIVE_BINARY, MY_STRING, TYPE_BINARY},
    {"varbinary|vector", NATIVE_BINARY, MY_VARCHAR, TYPE_BINARY},
    {"tinyblob", NATIVE_BINARY, MY_BLOB, TYPE_BINARY, .length = 0xFF},
    {"blob", NATIVE_BINARY, MY_BLOB, TYPE_BINARY, .length = 0xFFFF},
    {"mediumblob", NATIVE_BINARY, MY_BLOB, TYPE_BINARY, .length = 0xFFFFFF},
    {"longblob", NATIVE_BINARY, MY_BLOB, TYPE_BINARY, .length = 0xFFFFFFFF},
    {"geometry|point|linestring|polygon|multipoint|multilinestring|multipolygon|geometrycollection|geomcollection",
     NATIVE_BINARY, MY_GEOMETRY, TYPE_BINARY},
    {"enum", NATIVE_ENUM, MY_ENUM, TYPE_STRING},
    {"set", NATIVE_SET, MY_SET, TYPE_STRING},
    {"json", NATIVE_JSON, MY_JSON, TYPE_STRING},
    {"uuid", NATIVE_UUID, MY_STRING, TYPE_STRING, 16},
    {"inet4", NATIVE_INET, MY_STRING, TYPE_STRING, 4},
    {"inet6", NATIVE_INET, MY_STRING, TYPE_STRING, 16},
};

static void read_labels(struct lexer *lexer, struct arena *arena, struct native *native)
{
    const char *charset = native->charset_name;
    bool outgrows_catalog = !*charset || text_equal(charset, "utf8mb4") || text_starts_with(charset, "utf16") ||
                            text_equal(charset, "utf32") || text_equal(charset, "gb18030") ||
                            text_equal(charset, "binary");
    native->labels = arena_alloc(arena, (size_t)(lexer->end - lexer->at) / 3 + 1, sizeof *native->labels);
    do {
        bool in_hex = lexer_accept(lexer, "x");
        if (lexer->token.kind != TOKEN_STRING)
            break;
        struct bytes label = lexer_value(lexer, arena);
        bool doubtful = in_hex || (outgrows_catalog && memchr(label.data, '?', label.size));
        native->labels[native->label_count++] = doubtful ? (struct bytes){0} : label;
        native->has_doubtful_labels |= doubtful;
        lexer_advance(lexer);
    } while (lexer_accept_sign(lexer, ','));
}

static uint32_t read_argument(struct lexer *lexer, char before, struct arena *arena)
{
    const char *digits = lexer_accept_sign(lexer, before) ? lexer_take_name(lexer, arena) : NULL;
    return digits ? (uint32_t)strtoul(digits, NULL, 10) : 0;
}

static void read_size(struct lexer *lexer, struct arena *arena, struct native *native)
{
    uint32_t first = read_argument(lexer, '(', arena);
    uint32_t second = read_argument(lexer, ',', arena);
    lexer_accept_sign(lexer, ')');
    native->is_unsigned = lexer_is(lexer, "unsigned");
    enum native_kind kind = native->kind;
    if (kind == NATIVE_DECIMAL || kind == NATIVE_BIT || (kind == NATIVE_BINARY && native->logged == MY_STRING))
        native->size = first;
    if (native->logged == MY_STRING || native->logged == MY_VARCHAR)
        native->length = first;
    if (kind == NATIVE_DECIMAL)
        native->scale = second;
    if (kind == NATIVE_DATETIME || kind == NATIVE_TIMESTAMP || kind == NATIVE_TIME)
        native->scale = MIN(first, 6);

    if (kind == NATIVE_DECIMAL && first <= DECIMAL_MAX_DIGITS)
        native->type = (struct type){TYPE_DECIMAL, .precision = (uint8_t)first, .scale = (uint8_t)second};
    else if (kind == NATIVE_BIT && first == 1)
        native->type.kind = TYPE_BOOL;
    else if (kind == NATIVE_INTEGER && native->is_unsigned && native->size == 4)
        native->type.kind = TYPE_LONG;
    else if (kind == NATIVE_INTEGER && native->is_unsigned && native->size == 8)
        native->type = (struct type){TYPE_DECIMAL, .precision = UNSIGNED_LONG_DIGITS};
}

struct native native_of(const struct catalog_column *column, struct arena *arena)
{
    struct native native = {column->name,
                            column->declared,
                            column->charset,
                            column->collation,
                            .generated = *column->expression,
                            .type.kind = TYPE_STRING,
                            .charset = charset_named(column->charset)};
    native.keeps_ascii = native.charset && charset_keeps_ascii(native.charset);

    struct lexer lexer = lexer_over(bytes_of_text(column->declared), (struct dialect){0});
    const struct family *family = families;
    while (!lexer_accept(&lexer, family->names))
        if (++family == families + COUNT_OF(families))
            return native;
    native.kind = family->kind;
    native.logged = family->logged;
    native.type.kind = family->type;
    native.size = family->size;
    native.length = family->length;
    if ((native.kind == NATIVE_ENUM || native.kind == NATIVE_SET) && lexer_accept_sign(&lexer, '('))
        read_labels(&lexer, arena, &native);
    else
        read_size(&lexer, arena, &native);
    return native;
}

bool native_alike(const struct native *a, const struct native *b)
{
    if (a->kind != b->kind || a->logged != b->logged || a->size != b->size || a->scale != b->scale ||
        a->length != b->length || a->is_unsigned != b->is_unsigned || a->generated != b->generated ||
        a->label_count != b->label_count || !text_equal(a->charset_name, b->charset_name))
        return false;
    for (uint32_t i = 0; i < a->label_count; i++)
        if (a->labels[i].data && b->labels[i].data && !bytes_equal(a->labels[i], b->labels[i]))
            return false;
    return true;
}

bool native_labels_may_clash(const struct native *native)
{
    struct map seen = {0};
    struct buffer folded = {0};
    bool clash = false;
    for (uint32_t i = 0; !clash && i < native->label_count; i++) {
        struct bytes label = native->labels[i];
        clash = !label.data;
        folded.size = 0;
        for (size_t k = 0; !clash && k < label.size; k++) {
            clash = label.data[k] < ' ' || label.data[k] > '~';
            buffer_u8(&folded, (uint8_t)tolower(label.data[k]));
        }
        buffer_u8(&folded, 0);
        clash |= map_get(&seen, buffer_bytes(&folded)) != NULL;
        map_put(&seen, buffer_bytes(&folded), &native->labels[i]);
    }
    buffer_free(&folded);
    map_free(&seen);
    return clash;
}
