/* The types that a column can have. Every source maps to these, and every target from them. */
#pragma once

#include "base/bytes.h"

enum type_kind {
    TYPE_BOOL,        /* uint8_t, 0 or 1 */
    TYPE_INT,         /* int32_t */
    TYPE_LONG,        /* int64_t */
    TYPE_FLOAT,       /* float */
    TYPE_DOUBLE,      /* double */
    TYPE_DECIMAL,     /* the unscaled value: int64_t to 18 digits, else int128 */
    TYPE_DATE,        /* int32_t days since 1970 */
    TYPE_TIMESTAMP,   /* int64_t microseconds since 1970 */
    TYPE_TIMESTAMPTZ, /* the same, in UTC */
    TYPE_STRING,      /* valid UTF-8 */
    TYPE_BINARY,
    TYPE_LIST, /* of any kind above; elements may be NULL */
};

#define DECIMAL_MAX_DIGITS 38
#define DECIMAL_LONG_DIGITS 18

/* Years 1 to 9999, which every reader takes. */
#define DATE_MIN_DAYS (-719162)
#define DATE_MAX_DAYS 2932896
#define DAY_US INT64_C(86400000000)
#define TIMESTAMP_MIN_US (DATE_MIN_DAYS * DAY_US)
#define TIMESTAMP_MAX_US ((DATE_MAX_DAYS + 1) * DAY_US - 1)

/* Members that do not apply are 0. A list's precision and scale are its elements'. */
struct type {
    enum type_kind kind, element;
    uint8_t precision, scale;
};

static inline struct type type_of_element(struct type list)
{
    return (struct type){.kind = list.element, .precision = list.precision, .scale = list.scale};
}

static inline bool type_equal(struct type a, struct type b)
{
    return a.kind == b.kind && a.element == b.element && a.precision == b.precision && a.scale == b.scale;
}

/* Whether files that hold `from` can be read as `to`, by Iceberg's rules. That includes equal types. */
bool type_widens(struct type from, struct type to);

/* Bytes a value in a column, or 0 for strings, binaries and lists. */
unsigned type_width(struct type type);

/* Iceberg's spelling, as "long" or "decimal(9,2)"; a list is "list<long>". */
struct type_name {
    char text[32];
};
struct type_name type_name(struct type type);
bool type_parse(const char *name, struct type *type);
