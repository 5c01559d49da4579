/* Decodes the rows of a query's result in the binary protocol. */
#pragma once

#include "source/mysql/value.h"

/* The most that one call takes: few enough to stay in the processor's cache while each column is visited. */
#define RESULT_ROWS_AT_ONCE 128

/* Whether a result's column of this type is laid out as the decoder expects. */
bool result_type_fits(const struct native *native, enum my_type type);
/* Appends OP_READ rows. Returns false, and the batch is of no more use, if one is malformed. */
bool result_rows_decode(struct batch *batch, const struct native *natives, const struct bytes *packets, size_t count);
