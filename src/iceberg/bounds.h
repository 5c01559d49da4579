/* The lower and upper bounds that manifests keep for a column, in Iceberg's single-value serialization. */
#pragma once

#include "base/buffer.h"
#include "model/type.h"

/* Code points of a string, or bytes of a binary. */
#define BOUND_LENGTH 16

/*
 * `value` is laid out as in a column; a string may end in a broken character if it is longer than a bound. Both append
 * to `out`. There is no upper bound for a long value that starts with only the greatest characters.
 */
void bound_lower(struct type type, struct bytes value, struct buffer *out);
bool bound_upper(struct type type, struct bytes value, struct buffer *out);
