#include "source/mysql/defaults.h"

#include <ctype.h>
#include <time.h>

#include "source/mysql/value.h"

/* The catalog may cut a longer one short. */
#define LONGEST_DEFAULT 200
/* Whole numbers of so many digits print exactly, whatever the floating type. */
#define EXACT_FLOAT_DIGITS 6

static bool is_number(const char *text)
{
    text += *text == '-';
    return isdigit((uint8_t)*text) && !text[strspn(text, "0123456789.")];
}

/* MariaDB prints a default as SQL, and MySQL prints its value. */
static json_t *default_to_json(const struct catalog_column *column, bool mariadb)
{
    const char *text = column->fallback;
    if (*column->expression || (text && (strlen(text) > LONGEST_DEFAULT || strchr(text, '?'))))
        return json_false();
    if (!text || (mariadb && text_equal(text, "NULL")))
        return column->nullable ? json_null() : json_false();
    if (!mariadb || is_number(text) || text_starts_with(text, "b'"))
        return json_string(text);
    struct arena arena = {0};
    struct lexer lexer = lexer_over(bytes_of_text(text), (struct dialect){0});
    struct bytes value = lexer_value(&lexer, &arena);
    bool is_string = lexer.token.kind == TOKEN_STRING && lexer.at == lexer.end && !memchr(value.data, 0, value.size);
    json_t *json = is_string ? json_string((const char *)value.data) : json_false();
    arena_free(&arena);
    return json;
}

json_t *defaults_to_json(const struct catalog_table *table, bool mariadb)
{
    json_t *json = json_array();
    for (size_t i = 0; i < table->columns.count; i++)
        json_array_append_new(json, default_to_json(&table->columns.items[i], mariadb));
    return json;
}

static bool put_number(struct column *column, const struct native *native, const char *text)
{
    const char *point = strchr(text, '.');
    if (!is_number(text) || !column->width || (point ? strlen(point + 1) : 0) != native->scale)
        return false;
    uint128 sum = 0;
    for (const char *at = text; *at; at++)
        sum = isdigit((uint8_t)*at) ? sum * 10 + (unsigned)(*at - '0') : sum;
    value_put_number(column, (int128)(*text == '-' ? -sum : sum));
    return true;
}

static bool put_float(struct column *column, const char *text)
{
    double value = strtod(text, NULL);
    if (!is_number(text) || strlen(text) > EXACT_FLOAT_DIGITS || strchr(text, '.'))
        return false;
    if (column->width == sizeof value)
        column_put_fixed(column, &value, sizeof value);
    else
        column_put_fixed(column, &(float){(float)value}, sizeof(float));
    return true;
}

static bool put_date(struct batch *batch, struct column *column, const char *text)
{
    struct tm parts = {0};
    const char *rest = strptime(text, column->type.kind == TYPE_DATE ? "%Y-%m-%d" : "%Y-%m-%d %T", &parts);
    struct moment moment = {(uint32_t)parts.tm_year + 1900, (uint32_t)parts.tm_mon + 1, (uint32_t)parts.tm_mday,
                            (uint32_t)parts.tm_hour,        (uint32_t)parts.tm_min,     (uint32_t)parts.tm_sec};
    if (!rest || rest[strspn(rest, ".0")] || !value_is_calendar_date(&moment))
        return false;
    value_put_date(batch, column, &moment);
    return true;
}

static bool put_default(struct batch *batch, struct column *column, const struct native *native, const char *text)
{
    switch (native->kind) {
    case NATIVE_INTEGER:
    case NATIVE_DECIMAL:
        return put_number(column, native, text);
    case NATIVE_FLOAT:
        return put_float(column, text);
    case NATIVE_DATE:
    case NATIVE_DATETIME:
        return put_date(batch, column, text);
    case NATIVE_BIT:
        if (text_starts_with(text, "b'"))
            value_put_bits(column, strtoull(text + 2, NULL, 2), native->size);
        return column->count;
    case NATIVE_TEXT:
    case NATIVE_ENUM:
    case NATIVE_SET:
        /* A TEXT's default is an expression, which is stored unconverted. MySQL prints a binary label in hex. */
        if (native->logged != MY_BLOB && *native->charset_name)
            column_put_bytes(column, bytes_of_text(text));
        return column->count;
    default:
        return false;
    }
}

struct batch *defaults_from_json(const json_t *json, const struct schema *table, const struct native *natives)
{
    struct batch *batch = batch_create(table);
    batch_add_row(batch, OP_INSERT, 0);
    for (uint32_t i = 0; i < table->field_count; i++) {
        const json_t *item = json_array_get(json, i);
        if (!json_is_string(item) || !put_default(batch, &batch->columns[i], &natives[i], json_string_value(item)))
            column_put_empty(&batch->columns[i], json_is_null(item) ? CELL_NULL : CELL_ABSENT);
    }
    return batch;
}
