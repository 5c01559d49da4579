/* Batches as bytes, for changes that wait in the target. The schema is not stored. */
#pragma once

#include "base/cursor.h"
#include "model/batch.h"

void batch_encode(const struct batch *batch, struct buffer *out);
/* Fills an empty batch that has the same column types. Returns false, and the batch is of no use, on damaged bytes. */
bool batch_decode(struct cursor *in, struct batch *batch);
