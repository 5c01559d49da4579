/* The compression of Avro blocks. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct buffer avro_deflate(struct bytes block);

/* Appends the content of `block` to `out`. `codec` is the name in the file's header. */
bool avro_unpack(struct bytes codec, struct bytes block, struct buffer *out, struct error *err);
