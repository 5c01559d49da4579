/* An Avro schema, reduced to what decoding needs. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

/* Of schemas, and of the values of recursive ones. */
#define AVRO_MAX_DEPTH 64

enum avro_encoding {
    ENCODED_NULL,
    ENCODED_BOOLEAN,
    ENCODED_VARINT,
    ENCODED_FIXED,
    ENCODED_BYTES,
    ENCODED_RECORD,
    ENCODED_UNION,
    ENCODED_ARRAY, /* blocks of items, each of which is one of every member: a map's are its key and its value */
};

struct avro_member {
    const struct avro_type *type;
    int32_t field_id;
};

struct avro_type {
    enum avro_encoding encoding;
    size_t size; /* the bytes of a fixed type, or else the number of members */
    struct avro_member *members;
};

/* The result lives in `arena`. */
bool avro_schema_parse(struct bytes text, struct arena *arena, const struct avro_type **type, struct error *err);
