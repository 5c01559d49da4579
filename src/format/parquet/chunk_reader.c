#include "format/parquet/chunk_reader.h"

#include <zlib.h>

#include "format/parquet/compression.h"

/* Every read goes this far past what it needs, which usually brings the next header with it. */
#define READ_AHEAD_BYTES 1024
#define HEADER_USUAL_BYTES 128
#define HEADER_MAX_BYTES (16 * MIB) /* some writers put whole values into a page's statistics */
#define WINDOW_KEPT_BYTES (4 * MIB)

void chunk_reader_start(struct chunk_reader *reader, const struct stored_chunk *chunk)
{
    reader->chunk = chunk;
    reader->next = chunk->start;
    reader->levels_seen = 0;
    reader->has_jumped = false;
    reader->locations.count = 0;
}

/* The bytes stay valid until the next fetch. `limit` ends the reading ahead. */
static bool fetch(struct chunk_reader *reader, int64_t offset, size_t size, int64_t limit, struct bytes *bytes,
                  struct error *err)
{
    struct buffer *window = &reader->window;
    if (!window->size || offset < reader->window_offset ||
        (size_t)(offset - reader->window_offset) + size > window->size) {
        size_t wanted = MIN(size + READ_AHEAD_BYTES, (size_t)(limit - offset));
        window->size = 0;
        if (!reader->input->read(reader->input->self, offset, buffer_reserve(window, wanted), wanted, err))
            return false;
        window->size = wanted;
        reader->window_offset = offset;
    }
    *bytes = bytes_of(window->data + (offset - reader->window_offset), size);
    return true;
}

/* Reads a DataPageHeader or, whose first two fields are the same, a DictionaryPageHeader. */
static void parse_details(struct thrift_reader field, struct page_header *header, bool has_levels)
{
    while (thrift_next(&field)) {
        if (field.id == 1)
            header->count = thrift_i32(&field);
        else if (field.id == 2)
            header->encoding = thrift_i32(&field);
        else if (field.id == 3 && has_levels)
            header->definition_encoding = thrift_i32(&field);
        else if (field.id == 4 && has_levels)
            header->repetition_encoding = thrift_i32(&field);
    }
}

static void parse_v2_details(struct thrift_reader field, struct page_header *header)
{
    while (thrift_next(&field)) {
        if (field.id == 1)
            header->count = thrift_i32(&field);
        else if (field.id == 4)
            header->encoding = thrift_i32(&field);
        else if (field.id == 5)
            header->definition_bytes = thrift_i32(&field);
        else if (field.id == 6)
            header->repetition_bytes = thrift_i32(&field);
        else if (field.id == 7)
            header->is_compressed = thrift_bool(&field);
    }
}

static void parse_header(struct cursor *in, struct page_header *header)
{
    *header = (struct page_header){.type = -1, .encoding = -1, .size = -1, .stored_size = -1, .is_compressed = true};
    for (struct thrift_reader field = thrift_open(in); thrift_next(&field);) {
        if (field.id == 1) {
            header->type = thrift_i32(&field);
        } else if (field.id == 2) {
            header->size = thrift_i32(&field);
        } else if (field.id == 3) {
            header->stored_size = thrift_i32(&field);
        } else if (field.id == 4) {
            header->crc = (uint32_t)thrift_i32(&field);
            header->has_crc = true;
        } else if (field.id == 5 || field.id == 7) {
            parse_details(thrift_struct(&field), header, field.id == 5);
        } else if (field.id == 8) {
            parse_v2_details(thrift_struct(&field), header);
        }
    }
}

static bool header_is_sound(const struct page_header *header, const struct stored_chunk *chunk)
{
    int64_t level_bytes = (int64_t)header->definition_bytes + header->repetition_bytes;
    bool is_data = header->type == PAGE_DATA || header->type == PAGE_DATA_V2;
    return (is_data || header->type == PAGE_DICTIONARY) && header->count >= 0 &&
           (!is_data || header->count <= chunk->level_count) && header->definition_bytes >= 0 &&
           header->repetition_bytes >= 0 && level_bytes <= header->size && level_bytes <= header->stored_size &&
           header->size <= chunk->uncompressed_size && header->stored_size <= chunk->end - header->body_offset;
}

static bool read_header(struct chunk_reader *reader, int64_t offset, struct page_header *header, struct error *err)
{
    size_t most = MIN((size_t)(reader->chunk->end - offset), HEADER_MAX_BYTES);
    if (most == 0)
        return parquet_damaged(err, "a column chunk has fewer values than its row group has rows");
    for (size_t size = HEADER_USUAL_BYTES;; size *= 8) {
        struct bytes bytes;
        if (!fetch(reader, offset, MIN(size, most), reader->chunk->end, &bytes, err))
            return false;
        struct cursor in = cursor_over(bytes);
        parse_header(&in, header);
        header->body_offset = offset + (in.at - bytes.data);
        if (!in.failed || size >= most)
            return (!in.failed && header_is_sound(header, reader->chunk)) ||
                   parquet_damaged(err, "a page header makes no sense");
    }
}

bool chunk_reader_next(struct chunk_reader *reader, struct page_header *header, struct error *err)
{
    bool is_first = reader->next == reader->chunk->start;
    if (!read_header(reader, reader->next, header, err))
        return false;
    reader->next = header->body_offset + header->stored_size;
    if (header->type == PAGE_DICTIONARY)
        return is_first || parquet_damaged(err, "a dictionary page is out of place");
    /* No checksum covers a header, so its count is checked against the footer's. */
    reader->levels_seen += header->count;
    return !chunk_reader_at_end(reader) || reader->has_jumped || reader->levels_seen == reader->chunk->level_count ||
           parquet_damaged(err, "the pages of a column chunk do not add up to its values");
}

bool chunk_reader_dictionary(struct chunk_reader *reader, struct page_header *header, struct error *err)
{
    return read_header(reader, reader->chunk->start, header, err) &&
           (header->type == PAGE_DICTIONARY || parquet_damaged(err, "a dictionary page is missing"));
}

bool chunk_reader_load(struct chunk_reader *reader, const struct page_header *header, struct buffer *body,
                       struct error *err)
{
    struct bytes stored;
    if (!fetch(reader, header->body_offset, (size_t)header->stored_size, reader->chunk->end, &stored, err))
        return false;
    if (header->has_crc && crc32_z(0, stored.data, stored.size) != header->crc)
        return parquet_damaged(err, "a page does not match its checksum");
    if (body->capacity > WINDOW_KEPT_BYTES)
        buffer_free(body);
    size_t levels = (size_t)header->definition_bytes + (size_t)header->repetition_bytes;
    body->size = 0;
    buffer_append(body, stored.data, levels);
    bool ok =
        page_decompress(header->is_compressed ? reader->chunk->codec : PAGE_CODEC_NONE,
                        bytes_of(stored.data + levels, stored.size - levels), (size_t)header->size - levels, body, err);
    if (reader->window.capacity > WINDOW_KEPT_BYTES)
        buffer_free(&reader->window);
    return ok;
}

/* Reads a PageLocation, which must lie after the one before it and within the chunk. */
static void parse_location(struct chunk_reader *reader, struct cursor *in)
{
    struct page_location page = {-1, -1};
    for (struct thrift_reader field = thrift_open(in); thrift_next(&field);) {
        if (field.id == 1)
            page.offset = thrift_i64(&field);
        else if (field.id == 3)
            page.first_row = thrift_i64(&field);
    }
    size_t count = reader->locations.count;
    bool in_order = count ? page.offset > reader->locations.items[count - 1].offset &&
                                page.first_row >= reader->locations.items[count - 1].first_row
                          : page.offset >= reader->chunk->start && page.first_row == 0;
    if (in_order && page.offset < reader->chunk->end)
        ARRAY_PUSH(reader->locations, page);
    else
        cursor_fail(in);
}

static bool read_locations(struct chunk_reader *reader, struct error *err)
{
    const struct stored_chunk *chunk = reader->chunk;
    struct bytes bytes;
    if (!fetch(reader, chunk->index_offset, (size_t)chunk->index_size, chunk->index_offset + chunk->index_size, &bytes,
               err))
        return false;
    struct cursor in = cursor_over(bytes);
    for (struct thrift_reader field = thrift_open(&in); thrift_next(&field);)
        for (size_t left = field.id == 1 ? thrift_struct_list(&field) : 0; left && !in.failed; left--)
            parse_location(reader, &in);
    return (!in.failed && reader->locations.count) || parquet_damaged(err, "an offset index makes no sense");
}

bool chunk_reader_jump(struct chunk_reader *reader, int64_t row, int64_t *at, struct error *err)
{
    if (reader->chunk->index_size == 0)
        return true;
    if (reader->locations.count == 0 && !read_locations(reader, err))
        return false;
    const struct page_location *page = reader->locations.items;
    for (size_t count = reader->locations.count; count > 1; count -= count / 2)
        if (page[count / 2].first_row <= row)
            page += count / 2;
    if (page->first_row > *at) {
        reader->next = page->offset;
        reader->has_jumped = true;
        *at = page->first_row;
    }
    return true;
}

void chunk_reader_free(struct chunk_reader *reader)
{
    buffer_free(&reader->window);
    free(reader->locations.items);
}
