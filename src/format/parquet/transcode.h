/* Encodings that only other engines write. A page of them is rewritten as PLAIN, and then read as that. */
#pragma once

#include "base/buffer.h"
#include "format/parquet/plain.h"

/* Each appends to `plain`, and returns false if the page is damaged or holds more than `most_values`. */
typedef bool transcoder(const struct leaf *leaf, struct bytes page, uint32_t most_values, struct buffer *plain);

transcoder transcode_deltas;        /* DELTA_BINARY_PACKED */
transcoder transcode_delta_lengths; /* DELTA_LENGTH_BYTE_ARRAY */
transcoder transcode_prefixes;      /* DELTA_BYTE_ARRAY */
transcoder transcode_byte_streams;  /* BYTE_STREAM_SPLIT */
