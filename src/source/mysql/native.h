/* A column's type in the server, as the decoders need it. */
#pragma once

#include "base/arena.h"
#include "base/json.h"
#include "db/mysql/wire.h"
#include "model/type.h"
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
    const char *name, *charset_name, *collation;
    enum native_kind kind;
    enum my_type logged; /* its type in a table map, in the present formats */
    struct type type;
    uint32_t size;  /* bytes of a number or a padded binary, digits of a decimal, or bits */
    uint32_t scale; /* digits after the point, of a decimal or of seconds */
    bool is_unsigned, generated;

    const struct charset *charset; /* NULL unless it is loaded */
    bool keeps_ascii;
    /* Of an enum or set, in UTF-8. The catalog shows some characters as '?'; a label that may have one is NULL. */
    struct bytes *labels;
    uint32_t label_count;
    bool has_doubtful_labels;
};

/* The stored form of a column. `declared` is its type as the catalog prints it. */
json_t *native_to_json(const char *name, const char *declared, const char *charset, const char *collation,
                       bool generated);
/* What `native` points to lives in `arena`. */
void native_from_json(const json_t *json, struct arena *arena, struct native *native);
