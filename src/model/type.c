#include "model/type.h"

#include <stdio.h>

static const struct {
    const char *name;
    unsigned width;
} kinds[] = {
    [TYPE_BOOL] = {"boolean", 1},
    [TYPE_INT] = {"int", 4},
    [TYPE_LONG] = {"long", 8},
    [TYPE_FLOAT] = {"float", 4},
    [TYPE_DOUBLE] = {"double", 8},
    [TYPE_DECIMAL] = {"decimal", 8},
    [TYPE_DATE] = {"date", 4},
    [TYPE_TIMESTAMP] = {"timestamp", 8},
    [TYPE_TIMESTAMPTZ] = {"timestamptz", 8},
    [TYPE_STRING] = {"string", 0},
    [TYPE_BINARY] = {"binary", 0},
    [TYPE_LIST] = {"list", 0},
};

unsigned type_width(struct type type)
{
    return type.kind == TYPE_DECIMAL && type.precision > DECIMAL_LONG_DIGITS ? 16 : kinds[type.kind].width;
}

struct type_name type_name(struct type type)
{
    bool list = type.kind == TYPE_LIST;
    enum type_kind kind = list ? type.element : type.kind;
    char digits[12] = "";
    if (kind == TYPE_DECIMAL)
        snprintf(digits, sizeof digits, "(%u,%u)", type.precision, type.scale);
    struct type_name name;
    snprintf(name.text, sizeof name.text, "%s%s%s%s", list ? "list<" : "", kinds[kind].name, digits, list ? ">" : "");
    return name;
}

/* Reads a type that is no list, and returns the text after it, or NULL. */
static const char *parse_primitive(const char *at, struct type *type)
{
    size_t size = strspn(at, "abcdefghijklmnopqrstuvwxyz");
    *type = (struct type){0};
    while (!bytes_equal(bytes_of(at, size), bytes_of_text(kinds[type->kind].name)))
        if (++type->kind == TYPE_LIST)
            return NULL;
    at += size;
    if (type->kind != TYPE_DECIMAL)
        return at;

    char *end;
    long precision = *at == '(' ? strtol(at + 1, &end, 10) : 0;
    if (precision < 1 || precision > DECIMAL_MAX_DIGITS || *end != ',')
        return NULL;
    at = end + 1;
    long scale = strtol(at, &end, 10);
    if (end == at || scale < 0 || scale > precision || *end != ')')
        return NULL;
    type->precision = (uint8_t)precision;
    type->scale = (uint8_t)scale;
    return end + 1;
}

bool type_parse(const char *name, struct type *type)
{
    if (!text_starts_with(name, "list<"))
        return text_equal(parse_primitive(name, type), "");
    if (!text_equal(parse_primitive(name + strlen("list<"), type), ">"))
        return false;
    type->element = type->kind;
    type->kind = TYPE_LIST;
    return true;
}

bool type_widens(struct type from, struct type to)
{
    if (from.kind == TYPE_LIST && to.kind == TYPE_LIST)
        return type_widens(type_of_element(from), type_of_element(to));
    if (from.kind == to.kind)
        return from.scale == to.scale && from.precision <= to.precision;
    return (from.kind == TYPE_INT && to.kind == TYPE_LONG) || (from.kind == TYPE_FLOAT && to.kind == TYPE_DOUBLE);
}
