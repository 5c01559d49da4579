#include "source/mysql/defaults.h"

#include <ctype.h>

#include "source/mysql/value.h"

/* The catalog may cut a longer one short. */
#define LONGEST_DEFAULT 200
/* Whole numbers of so many digits print exactly, whatever the floating type. */
#define EXACT_FLOAT_DIGITS 6
#define DIGITS "0123456789"

static bool is_number(const char *text)
{
    text += *text == '-';
    size_t whole = strspn(text, DIGITS);
    return whole && (!text[whole] || (text[whole] == '.' && !text[whole + 1 + strspn(text + whole + 1, DIGITS)]));
}

static bool is_short_integer(const char *text)
{
    return is_number(text) && strlen(text) <= EXACT_FLOAT_DIGITS && !strchr(text, '.');
}

/* A TEXT's default is an expression, which is stored unconverted. MySQL prints binary values and labels in hex. */
static bool is_shown_exactly(const struct native *native, const char *shown)
{
    if (native->kind == NATIVE_FLOAT)
        return is_short_integer(shown);
    return native->logged != MY_BLOB && native->kind != NATIVE_BINARY && (!native->labels || *native->charset_name);
}

/* MariaDB prints a default as SQL, and MySQL prints its value. */
struct constant defaults_of_catalog(const struct catalog_column *column, const char *shown, bool mariadb,
                                    struct arena *arena)
{
    if (*column->expression || column->auto_increment ||
        (shown && (strlen(shown) > LONGEST_DEFAULT || strchr(shown, '?'))))
        return (struct constant){0};
    if (!shown || (mariadb && text_equal(shown, "NULL")))
        return (struct constant){column->nullable};
    struct native native = native_of(column, arena);
    if (!is_shown_exactly(&native, shown))
        return (struct constant){0};
    if (!mariadb || is_number(shown) || text_starts_with(shown, "b'"))
        return (struct constant){true, shown};
    struct lexer lexer = lexer_over(bytes_of_text(shown), (struct dialect){0});
    struct bytes value = lexer_value(&lexer, arena);
    bool is_string = lexer.token.kind == TOKEN_STRING && lexer.at == lexer.end && !memchr(value.data, 0, value.size);
    return (struct constant){is_string, is_string ? (const char *)value.data : NULL};
}

/* ---- Each of these puts the value only if the server need not round or interpret it. ---- */

static void put_number(struct column *column, const struct native *native, const char *text)
{
    const char *point = strchr(text, '.');
    size_t scale = point ? strlen(point + 1) : 0;
    if (!is_number(text) || !column->width || scale > native->scale)
        return;
    uint128 sum = 0;
    for (const char *at = text; *at; at++)
        sum = isdigit((uint8_t)*at) ? sum * 10 + (unsigned)(*at - '0') : sum;
    for (; scale < native->scale; scale++)
        sum *= 10;
    value_put_number(column, (int128)(*text == '-' ? -sum : sum));
}

static void put_float(struct column *column, const struct native *native, const char *text)
{
    double value = strtod(text, NULL);
    bool rounds = strchr(native->declared, '(');
    if (!(rounds ? is_short_integer(text) : is_number(text)) || (value == 0 && *text == '-'))
        return;
    if (column->width == sizeof value)
        column_put_fixed(column, &value, sizeof value);
    else
        column_put_fixed(column, &(float){(float)value}, sizeof(float));
}

/* Moves past `count` digits and the sign after them, or stays at the text's end. Sets `*at` to NULL for all else. */
static uint32_t take_digits(const char **at, size_t count, char sign)
{
    if (!*at || !**at)
        return 0;
    uint32_t number = (uint32_t)strtoul(*at, NULL, 10);
    bool fits = strspn(*at, DIGITS) == count && (!(*at)[count] || (*at)[count] == sign);
    *at = fits ? *at + count + ((*at)[count] != 0) : NULL;
    return number;
}

static bool read_clock(const char *at, unsigned scale, struct moment *moment)
{
    if (!at || (*at && strlen(at) < strlen("00:00:00")))
        return false;
    moment->hour = take_digits(&at, 2, ':');
    moment->minute = take_digits(&at, 2, ':');
    moment->second = take_digits(&at, 2, '.');
    size_t digits = at ? strlen(at) : 0;
    if (digits > scale)
        return false;
    moment->microsecond = take_digits(&at, digits, 0) * value_powers_of_ten[6 - digits];
    return at;
}

/* A TIMESTAMP's text is in some session's time zone, so only its zero is known. */
static void put_date(struct batch *batch, struct column *column, const struct native *native, const char *text)
{
    struct moment moment = {0};
    const char *at = strlen(text) >= strlen("0000-00-00") ? text : NULL;
    moment.year = take_digits(&at, 4, '-');
    moment.month = take_digits(&at, 2, '-');
    moment.day = take_digits(&at, 2, native->kind == NATIVE_DATE ? 0 : ' ');
    if (!read_clock(at, native->scale, &moment))
        return;
    if (!text[strspn(text, "0-:. ")] && !batch->schema->fields[column - batch->columns].required)
        column_put_empty(column, CELL_NULL);
    else if (native->kind != NATIVE_TIMESTAMP && value_is_calendar_date(&moment))
        value_put_date(batch, column, &moment);
}

static void put_time(struct column *column, const struct native *native, const char *text)
{
    struct moment moment = {0};
    if (*text && read_clock(text, native->scale, &moment))
        value_put_time(column, &moment, native->scale);
}

/* A SET's labels must come in their order. */
static void put_labels(struct column *column, const struct native *native, const char *text)
{
    const char *rest = text;
    bool found = native->kind == NATIVE_SET && !*text;
    for (uint32_t i = 0; !found && i < native->label_count; i++) {
        size_t size = native->kind == NATIVE_SET ? strcspn(rest, ",") : strlen(rest);
        if (native->labels[i].data && bytes_equal(native->labels[i], bytes_of(rest, size)) && (size || rest == text)) {
            found = !rest[size];
            rest += size + !found;
        }
    }
    if (found)
        column_put_bytes(column, bytes_of_text(text));
}

/* A CHAR shows no spaces at its end, and other types silently lose those that do not fit. */
static void put_string(struct column *column, const struct native *native, const char *text)
{
    struct bytes value = bytes_of_text(text);
    while (native->kind == NATIVE_TEXT && native->logged == MY_STRING && value.size &&
           value.data[value.size - 1] == ' ')
        value.size--;
    if (value.size > native->length && value.data[value.size - 1] == ' ')
        return;
    buffer_append(&column->heap, value.data, value.size);
    for (size_t size = value.size; size < native->size; size++)
        buffer_u8(&column->heap, 0);
    column_end_value(column);
}

static void put_value(struct batch *batch, struct column *column, const struct native *native, const char *text)
{
    switch (native->kind) {
    case NATIVE_INTEGER:
    case NATIVE_DECIMAL:
        put_number(column, native, text);
        break;
    case NATIVE_YEAR:
        if (strlen(text) == 4 && (*text != '0' || text_equal(text, "0000")))
            put_number(column, native, text);
        break;
    case NATIVE_FLOAT:
        put_float(column, native, text);
        break;
    case NATIVE_DATE:
    case NATIVE_DATETIME:
    case NATIVE_TIMESTAMP:
        put_date(batch, column, native, text);
        break;
    case NATIVE_TIME:
        put_time(column, native, text);
        break;
    case NATIVE_BIT:
        if (text_starts_with(text, "b'"))
            value_put_bits(column, strtoull(text + 2, NULL, 2), native->size);
        break;
    case NATIVE_ENUM:
    case NATIVE_SET:
        put_labels(column, native, text);
        break;
    case NATIVE_TEXT:
    case NATIVE_BINARY:
        put_string(column, native, text);
        break;
    default:
        break;
    }
}

struct batch *defaults_row(const struct schema *schema, const struct catalog_table *table, bool fillings)
{
    struct arena arena = {0};
    struct batch *batch = batch_create(schema);
    batch_add_row(batch, OP_INSERT, 0);
    for (uint32_t i = 0; i < schema->field_count; i++) {
        const struct catalog_column *column = &table->columns.items[i];
        struct constant constant = fillings ? column->filling : column->fallback;
        if (constant.text) {
            struct native native = native_of(column, &arena);
            put_value(batch, &batch->columns[i], &native, constant.text);
        }
        if (!batch->columns[i].count)
            column_put_empty(&batch->columns[i], constant.known && !constant.text ? CELL_NULL : CELL_ABSENT);
    }
    arena_free(&arena);
    return batch;
}
