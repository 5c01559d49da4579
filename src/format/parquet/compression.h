/* Page compression. Any thread: each keeps one zstd context of either kind, for all of its files. */
#pragma once

#include "base/buffer.h"
#include "format/parquet/layout.h"
#include "format/parquet/parquet.h"

/* What a page mostly holds, which decides how it is best compressed. */
enum page_content {
    PAGE_OF_INDEXES,
    PAGE_OF_NUMBERS,
    PAGE_OF_BYTES,
};

struct page_body {
    struct bytes levels, values;
    enum page_content content;
};

static inline size_t page_body_size(struct page_body body)
{
    return body.levels.size + body.values.size;
}

/* Appends one zstd frame, with a checksum. */
bool page_compress(struct page_body page, struct parquet_habit *habit, struct buffer *out, struct error *err);
/* Appends exactly `size` bytes, or fails. */
bool page_decompress(int32_t codec, struct bytes stored, size_t size, struct buffer *out, struct error *err);
