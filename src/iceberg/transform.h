/* Iceberg's partition transforms. */
#pragma once

#include "iceberg/levels.h"
#include "model/column.h"

/* Murmur3, in its 32-bit x86 variant and with seed 0. */
uint32_t transform_hash(struct bytes bytes);

struct type transform_result(enum transform transform, struct type source);

/*
 * Gives the level's value for each of `count` cells from `first`; it points into `column` or into the cell's room.
 * Fails if a truncated number is too low for the column's type. Engines disagree on what it then becomes, so some
 * would look for the row in another partition.
 */
bool transform_apply(struct partition_term term, const struct column *column, uint32_t first, uint32_t count,
                     struct level_room *rooms, struct bytes *values);
