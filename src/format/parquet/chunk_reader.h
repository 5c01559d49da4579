/* Walks the pages of one column chunk, reading and decompressing only those that are asked for. */
#pragma once

#include "format/parquet/footer_reader.h"

/* No size or count is negative, and the page lies within its chunk. */
struct page_header {
    int32_t type, encoding;
    int32_t size, stored_size;
    int32_t count; /* of levels, or of dictionary entries */
    int32_t definition_encoding, repetition_encoding;
    int32_t definition_bytes, repetition_bytes; /* in a v2 page, where they are never compressed */
    bool is_compressed, has_crc;
    uint32_t crc;
    int64_t body_offset;
};

struct page_location {
    int64_t offset, first_row;
};

/* Zero it and set `input` to start. */
struct chunk_reader {
    const struct parquet_input *input;
    const struct stored_chunk *chunk;
    int64_t next; /* the offset of the next page header */
    int64_t levels_seen;
    bool has_jumped;
    struct buffer window;
    int64_t window_offset;
    ARRAY(struct page_location) locations; /* read on the first jump */
};

void chunk_reader_start(struct chunk_reader *reader, const struct stored_chunk *chunk);

static inline bool chunk_reader_at_end(const struct chunk_reader *reader)
{
    return reader->next == reader->chunk->end;
}

/* Reads the next page's header, and moves past the page. */
bool chunk_reader_next(struct chunk_reader *reader, struct page_header *header, struct error *err);
bool chunk_reader_dictionary(struct chunk_reader *reader, struct page_header *header, struct error *err);
/* Replaces the content of `body` with the page's, decompressed. */
bool chunk_reader_load(struct chunk_reader *reader, const struct page_header *header, struct buffer *body,
                       struct error *err);
/*
 * Where the chunk has an offset index and the page of `row` starts after `*at`, makes that page the next one and
 * moves `*at` to its first row. Rows count from the start of the chunk.
 */
bool chunk_reader_jump(struct chunk_reader *reader, int64_t row, int64_t *at, struct error *err);
void chunk_reader_free(struct chunk_reader *reader);
