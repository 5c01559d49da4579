/* The bounds and counts by which readers pass over row groups and files. */
#pragma once

#include "format/parquet/layout.h"
#include "format/parquet/thrift.h"

/* The least and greatest value seen that is not NaN. Zero it to start. */
struct value_range {
    bool known;
    int128 low, high;           /* of numbers; a float is held as an integer that sorts like it */
    struct buffer lower, upper; /* of byte arrays, cut to PARQUET_BOUND_BYTES */
};

/* Takes in PLAIN values, with a byte for each boolean. */
void value_range_add(struct value_range *range, const struct leaf *leaf, struct bytes plain);
void value_range_merge(struct value_range *range, const struct leaf *leaf, const struct value_range *other);
/* The bounds of a known range as a column lays them out. They live as long as the range. */
void value_range_bounds(struct value_range *range, const struct leaf *leaf, struct bytes *lower, struct bytes *upper);
void value_range_free(struct value_range *range);

/* Of `count` PLAIN values. */
size_t statistics_count_nans(const struct leaf *leaf, const uint8_t *values, size_t count);
/* Puts the fields of a Statistics struct. */
void statistics_put(struct thrift_writer *out, const struct leaf *leaf, const struct value_range *range,
                    int64_t null_count, int64_t nan_count);
