/* How a target table's rows are grouped into partitions: by one of these for each level. */
#pragma once

#include "model/type.h"

/* Iceberg's transforms. */
enum transform {
    TRANSFORM_IDENTITY,
    TRANSFORM_YEAR,
    TRANSFORM_MONTH,
    TRANSFORM_DAY,
    TRANSFORM_HOUR,
    TRANSFORM_BUCKET,
    TRANSFORM_TRUNCATE,
};

struct partition_term {
    enum transform transform;
    uint32_t parameter; /* the number of buckets, or the width */
    uint32_t field_id;
};

/* In lower case, as "day". */
const char *transform_name(enum transform transform);
bool transform_takes(enum transform transform, struct type type);
