#include "db/postgres/types.h"

#define BIT_OID 1560
#define INTERVAL_OID 1186
#define NUMERIC_OID 1700

static const struct {
    uint32_t oid;
    enum pg_codec codec;
    enum type_kind kind;
} built_in[] = {
    {16, PG_BOOL, TYPE_BOOL},
    {17, PG_BYTES, TYPE_BINARY},
    {19, PG_TEXT, TYPE_STRING}, /* name */
    {20, PG_INT8, TYPE_LONG},
    {21, PG_INT2, TYPE_INT},
    {23, PG_INT4, TYPE_INT},
    {25, PG_TEXT, TYPE_STRING},
    {26, PG_OID, TYPE_LONG},
    {114, PG_TEXT, TYPE_STRING}, /* json */
    {PG_XML_OID, PG_TEXT, TYPE_STRING},
    {700, PG_FLOAT4, TYPE_FLOAT},
    {701, PG_FLOAT8, TYPE_DOUBLE},
    {1042, PG_TEXT, TYPE_STRING}, /* char(n) */
    {1043, PG_TEXT, TYPE_STRING}, /* varchar */
    {1082, PG_DATE, TYPE_DATE},
    {1083, PG_TIME, TYPE_STRING},
    {1114, PG_TIMESTAMP, TYPE_TIMESTAMP},
    {1184, PG_TIMESTAMP, TYPE_TIMESTAMPTZ},
    {INTERVAL_OID, PG_INTERVAL, TYPE_STRING},
    {BIT_OID, PG_BIT, TYPE_BOOL},
    {NUMERIC_OID, PG_DECIMAL, TYPE_DECIMAL},
    {2950, PG_UUID, TYPE_STRING},
    {3802, PG_JSONB, TYPE_STRING},
};

static struct pg_mapping as_string(enum pg_codec codec)
{
    return (struct pg_mapping){codec, {.kind = TYPE_STRING}};
}

/* The modifier is 4 more than the precision in its high half and an 11-bit scale, which may be negative or larger. */
static struct pg_mapping map_numeric(int32_t modifier)
{
    if (modifier < 4)
        return as_string(PG_NUMERIC);
    int precision = (modifier - 4) >> 16;
    int scale = (modifier - 4) & 0x7FF;
    if (scale >= 0x400) {
        precision += 0x800 - scale;
        scale = 0;
    }
    precision = MAX(precision, scale);
    if (precision > DECIMAL_MAX_DIGITS)
        return as_string(PG_NUMERIC);
    return (struct pg_mapping){PG_DECIMAL,
                               {.kind = TYPE_DECIMAL, .precision = (uint8_t)precision, .scale = (uint8_t)scale}};
}

struct pg_mapping pg_map_type(uint32_t oid, int32_t modifier, int server_version)
{
    if (oid == NUMERIC_OID)
        return map_numeric(modifier);
    if (oid == BIT_OID && modifier != 1)
        return as_string(PG_PRINTED);
    if (oid == INTERVAL_OID && server_version < 17)
        return as_string(PG_FINITE_INTERVAL);
    for (size_t i = 0; i < COUNT_OF(built_in); i++)
        if (built_in[i].oid == oid)
            return (struct pg_mapping){built_in[i].codec, {.kind = built_in[i].kind}};
    return as_string(PG_PRINTED);
}

bool pg_codec_fills(enum pg_codec codec, enum type_kind kind)
{
    bool listed = false;
    for (size_t i = 0; i < COUNT_OF(built_in); i++) {
        if (built_in[i].codec == codec && built_in[i].kind == kind)
            return true;
        listed |= built_in[i].codec == codec;
    }
    return !listed && codec < PG_CODEC_COUNT && kind == TYPE_STRING;
}
