#include "model/partition.h"

const char *transform_name(enum transform transform)
{
    static const char *const names[] = {"identity", "year", "month", "day", "hour", "bucket", "truncate"};
    return names[transform];
}

bool transform_takes(enum transform transform, struct type type)
{
    enum type_kind kind = type.kind;
    bool instant = kind == TYPE_TIMESTAMP || kind == TYPE_TIMESTAMPTZ;
    bool cuttable =
        kind == TYPE_INT || kind == TYPE_LONG || kind == TYPE_DECIMAL || kind == TYPE_STRING || kind == TYPE_BINARY;
    switch (transform) {
    case TRANSFORM_IDENTITY:
        return kind != TYPE_LIST;
    case TRANSFORM_HOUR:
        return instant;
    case TRANSFORM_BUCKET:
        return cuttable || instant || kind == TYPE_DATE;
    case TRANSFORM_TRUNCATE:
        return cuttable;
    default:
        return instant || kind == TYPE_DATE;
    }
}
