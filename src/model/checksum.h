/* A table's rows as one number, whatever their order. Two agree only if their columns have the same types and order. */
#pragma once

#include "model/batch.h"

/* Set the seed and zero the rest for an empty table. */
struct checksum {
    uint64_t seed; /* unguessable, so that no rows can be made to pass for others; 0 if there is no checksum */
    uint64_t high, low;
};

/* Adds the rows, or takes off those whose operation removes them. They must have all their cells. */
void checksum_take(struct checksum *sum, const struct batch *rows);

static inline bool checksum_equal(struct checksum a, struct checksum b)
{
    return a.seed == b.seed && a.high == b.high && a.low == b.low;
}
