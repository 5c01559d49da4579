#include "source/mysql/literal.h"

#include "source/mysql/native.h"

/* NULL for all but plain decimals. */
static const char *read_number(struct lexer *lexer, struct arena *arena)
{
    if (lexer_accept(lexer, "true"))
        return "1";
    if (lexer_accept(lexer, "false"))
        return "0";
    bool negative = lexer_accept_sign(lexer, '-');
    const char *whole = lexer_take_digits(lexer, arena);
    if (!whole)
        return NULL;
    if (!lexer_accept_sign(lexer, '.'))
        return arena_format(arena, "%s%s", negative ? "-" : "", whole);
    const char *fraction = lexer_take_digits(lexer, arena);
    return fraction ? arena_format(arena, "%s%s.%s", negative ? "-" : "", whole, fraction) : NULL;
}

/* A number means a place to an ENUM or SET, and is read by rules of its own into a time. */
static const char *number_as(const struct native *native, const char *number, struct arena *arena)
{
    enum native_kind kind = native->kind;
    if (!number || kind == NATIVE_INTEGER || kind == NATIVE_DECIMAL || kind == NATIVE_FLOAT || kind == NATIVE_YEAR)
        return number;
    if (kind == NATIVE_BIT && (text_equal(number, "0") || text_equal(number, "1")))
        return arena_format(arena, "b'%s'", number);
    return kind == NATIVE_TEXT && !strpbrk(number, "-.") && (*number != '0' || !number[1]) ? number : NULL;
}

static const char *read_literal(struct lexer *lexer, const struct native *native, struct arena *arena)
{
    bool in_bits = native->kind == NATIVE_BIT && lexer_accept(lexer, "b");
    if (lexer->token.kind != TOKEN_STRING)
        return number_as(native, read_number(lexer, arena), arena);
    struct bytes value = lexer_value(lexer, arena);
    lexer_advance(lexer);
    if (native->kind == NATIVE_BIT)
        return in_bits ? arena_format(arena, "b'%s'", value.data) : NULL;
    if (native->labels && !lexer->dialect.strict && native_labels_may_clash(native))
        return NULL;
    /* MariaDB keeps a TEXT's default as an expression, which it does not convert. */
    return dialect_charset_holds(native->logged == MY_BLOB ? "" : native->charset_name, value) &&
                   (native->logged != MY_BLOB || !native->charset || native->keeps_ascii)
               ? (const char *)value.data
               : NULL;
}

/* What a default can be followed by, unless it is an expression. */
static bool ends_default(const struct lexer *lexer)
{
    return statement_at_item_end(lexer) ||
           lexer_is(lexer, "not|null|on|auto_increment|unique|primary|key|comment|collate|column_format|storage|"
                           "visible|invisible|check|constraint|references|first|after");
}

struct constant literal_read(struct lexer lexer, const struct catalog_column *column, struct arena *arena)
{
    struct native native = native_of(column, arena);
    bool is_null = lexer_accept(&lexer, "null");
    const char *text = is_null ? NULL : read_literal(&lexer, &native, arena);
    bool known = (is_null ? column->nullable : text != NULL) && ends_default(&lexer);
    /* Outside strict mode MySQL lets a TEXT or BLOB have the default '', and ignores it. */
    bool ignored = native.logged == MY_BLOB && column->nullable && !lexer.dialect.mariadb;
    return (struct constant){known, known && !ignored ? text : NULL};
}

struct constant literal_implicit(const struct catalog_column *column, struct arena *arena)
{
    static const char *const texts[NATIVE_INET + 1] = {
        [NATIVE_INTEGER] = "0",
        [NATIVE_YEAR] = "0000",
        [NATIVE_BIT] = "b'0'",
        [NATIVE_FLOAT] = "0",
        [NATIVE_DECIMAL] = "0",
        [NATIVE_TEXT] = "",
        [NATIVE_DATE] = "0000-00-00",
        [NATIVE_DATETIME] = "0000-00-00",
        [NATIVE_TIME] = "00:00:00",
        [NATIVE_BINARY] = "",
        [NATIVE_SET] = "",
    };
    struct native native = native_of(column, arena);
    const char *text =
        native.kind == NATIVE_ENUM && native.label_count ? (const char *)native.labels[0].data : texts[native.kind];
    if (native.logged == MY_GEOMETRY || text_starts_with(column->declared, "vector"))
        text = NULL;
    return (struct constant){text != NULL, text};
}

void literal_skip(struct lexer *lexer)
{
    do
        lexer_skip(lexer);
    while (!ends_default(lexer));
}
