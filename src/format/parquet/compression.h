/* Page compression. Any thread: each keeps one zstd context of either kind, for all of its files. */
#pragma once

#include "base/buffer.h"
#include "format/parquet/layout.h"

/* What a page mostly holds, which decides how it is best compressed. */
enum page_content {
    PAGE_OF_INDEXES,
    PAGE_OF_NUMBERS,
    PAGE_OF_BYTES,
};

/* Appends one zstd frame, with a checksum. */
bool page_compress(struct bytes page, enum page_content content, struct buffer *out, struct error *err);
/* Appends exactly `size` bytes, or fails. */
bool page_decompress(int32_t codec, struct bytes stored, size_t size, struct buffer *out, struct error *err);
