/* A column's type in the server, as the decoders need it. */
#pragma once

#include "db/mysql/wire.h"
#include "model/type.h"
#include "source/mysql/catalog.h"
#include "source/mysql/charset.h"

enum native_kind {
    NATIVE_UNKNOWN,
    NATIVE_INTEGER,
    NATIVE_YEAR,
    NATIVE_BIT,
    NATIVE_FLOAT, /* or double */
    NATIVE_DECIMAL,
    NATIVE_DATE,
    NATIVE_DATETIME,
    NATIVE_TIMESTAMP,
    NATIVE_TIME,
    NATIVE_TEXT,
    NATIVE_BINARY,
    NATIVE_ENUM,
    NATIVE_SET,
    NATIVE_JSON,
    NATIVE_UUID,
    NATIVE_INET,
};

struct native {
    const char *name, *declared, *charset_name, *collation;
    enum native_kind kind;
    enum my_type logged; /* its type in a table map, in the present formats */
    struct type type;
    uint32_t size;   /* bytes of a number or a padded binary, digits of a decimal, or bits */
    uint32_t scale;  /* digits after the point, of a decimal or of seconds */
    uint32_t length; /* the most characters of a CHAR or VARCHAR, or else bytes of a string */
    bool is_unsigned, generated;

    const struct charset *charset; /* NULL unless it is loaded */
    bool keeps_ascii;
    /* Of an enum or set, in UTF-8. The catalog shows some characters as '?'; a label that may have one is NULL. */
    struct bytes *labels;
    uint32_t label_count;
    bool has_doubtful_labels;
};

/* The result points into the column's texts, and into `arena`. */
struct native native_of(const struct catalog_column *column, struct arena *arena);
/* Whether two labels may be equal in its collation. Only a strict server refuses that; others store the first for both.
 */
bool native_labels_may_clash(const struct native *native);
/* Whether both hold the same values, and the log spells those alike. */
bool native_alike(const struct native *a, const struct native *b);
