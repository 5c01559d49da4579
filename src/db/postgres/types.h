/* PostgreSQL's types, by the binary form of their values, and the column type that holds each. */
#pragma once

#include "model/type.h"

/* Stored with every table, so add only at the end. */
enum pg_codec {
    PG_BOOL,
    PG_BIT, /* bit(1) */
    PG_INT2,
    PG_INT4,
    PG_INT8,
    PG_OID,
    PG_FLOAT4,
    PG_FLOAT8,
    PG_DECIMAL,
    PG_NUMERIC, /* too wide for a decimal, so text */
    PG_DATE,
    PG_TIMESTAMP,
    PG_TIME,
    PG_FINITE_INTERVAL, /* before version 17, which took the two extreme values for infinities */
    PG_INTERVAL,
    PG_TEXT,
    PG_ENUM,
    PG_JSONB,
    PG_UUID,
    PG_BYTES,
    PG_PRINTED,   /* only the server can turn the binary form into text */
    PG_TEXT_ONLY, /* has no binary form */
    PG_CODEC_COUNT,
};

/* PostgreSQL counts from the year 2000. */
#define PG_EPOCH_DAYS 10957
#define PG_EPOCH_US (PG_EPOCH_DAYS * DAY_US)

#define PG_XML_OID 142

struct pg_mapping {
    enum pg_codec codec;
    struct type type;
};

/* For a type that is no domain or array. One that is not built in is PG_PRINTED. */
struct pg_mapping pg_map_type(uint32_t oid, int32_t modifier, int server_version);

/* Whether `codec` fills a column, or a list's elements, of this kind. */
bool pg_codec_fills(enum pg_codec codec, enum type_kind kind);
