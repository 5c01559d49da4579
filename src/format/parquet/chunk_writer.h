/* Compresses the pages of one column chunk, holds them until the row group ends, and describes them for the footer. */
#pragma once

#include "format/parquet/compression.h"
#include "format/parquet/parquet.h"
#include "format/parquet/statistics.h"

/* What the columns of one file share. */
struct file_writer {
    struct parquet_output output;
    int64_t size;              /* with what is pending */
    struct buffer pending;     /* gathers small writes */
    struct buffer body, frame; /* scratch for a page before and after compression */
};

bool file_writer_put(struct file_writer *file, struct bytes bytes, struct error *err);
bool file_writer_flush(struct file_writer *file, struct error *err);
void file_writer_free(struct file_writer *file);

struct page_draft {
    enum page_type type;
    enum encoding encoding;
    struct page_body body;
    size_t count; /* of levels, or of dictionary entries */
    uint32_t rows;
};

struct held_page {
    uint8_t *bytes; /* header and body */
    uint32_t size, rows;
};

/* Zero it to start. */
struct chunk_writer {
    struct held_page dictionary;
    ARRAY(struct held_page) pages;
    int32_t indexed_pages; /* those that refer to the dictionary */
    int64_t size, uncompressed_size;
    int64_t level_count, null_count, nan_count;
    struct value_range range;
};

bool chunk_writer_add(struct chunk_writer *chunk, struct file_writer *file, const struct page_draft *page,
                      struct parquet_habit *habit, struct error *err);
/* Appends the ColumnMetaData and the OffsetIndex of a chunk that will be written at `offset`. */
void chunk_writer_describe(const struct chunk_writer *chunk, const struct field *field, int64_t offset,
                           struct buffer *metadata, struct buffer *index);
bool chunk_writer_write(const struct chunk_writer *chunk, struct file_writer *file, struct error *err);
/* Leaves it empty and usable. */
void chunk_writer_free(struct chunk_writer *chunk);
