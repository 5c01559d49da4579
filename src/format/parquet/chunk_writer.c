#include "format/parquet/chunk_writer.h"

#include "format/parquet/footer_writer.h"

#define PENDING_BYTES (64 * KIB)
#define SCRATCH_KEPT_BYTES MIB

/* Sizes in a page header have 31 bits, and this leaves room for what compression may add. */
#define PAGE_MAX_BYTES (2000 * MIB)

bool file_writer_flush(struct file_writer *file, struct error *err)
{
    struct bytes pending = buffer_bytes(&file->pending);
    file->pending.size = 0;
    return pending.size == 0 || file->output.write(file->output.self, pending, err);
}

bool file_writer_put(struct file_writer *file, struct bytes bytes, struct error *err)
{
    file->size += (int64_t)bytes.size;
    if (bytes.size >= PENDING_BYTES)
        return file_writer_flush(file, err) && file->output.write(file->output.self, bytes, err);
    buffer_append(&file->pending, bytes.data, bytes.size);
    return file->pending.size < PENDING_BYTES || file_writer_flush(file, err);
}

void file_writer_free(struct file_writer *file)
{
    buffer_free(&file->pending);
    buffer_free(&file->body);
    buffer_free(&file->frame);
}

static void put_page_header(struct buffer *out, const struct page_draft *page, size_t stored_size)
{
    struct thrift_writer header = thrift_begin(out);
    thrift_put_i32(&header, 1, page->type);
    thrift_put_i32(&header, 2, (int32_t)page_body_size(page->body));
    thrift_put_i32(&header, 3, (int32_t)stored_size);
    struct thrift_writer details = thrift_put_struct(&header, page->type == PAGE_DATA ? 5 : 7);
    thrift_put_i32(&details, 1, (int32_t)page->count);
    thrift_put_i32(&details, 2, page->encoding);
    if (page->type == PAGE_DATA) {
        thrift_put_i32(&details, 3, ENCODING_RLE); /* definition levels */
        thrift_put_i32(&details, 4, ENCODING_RLE); /* repetition levels */
    }
    thrift_end(&details);
    thrift_end(&header);
}

bool chunk_writer_add(struct chunk_writer *chunk, struct file_writer *file, const struct page_draft *page,
                      struct parquet_habit *habit, struct error *err)
{
    if (page_body_size(page->body) > PAGE_MAX_BYTES || page->count > INT32_MAX)
        return error_set(err, ERROR_TABLE,
                         "a value is larger than the %zu MiB that a Parquet page holds. Shorten it, or leave the "
                         "column out",
                         PAGE_MAX_BYTES / MIB);
    struct buffer *frame = &file->frame;
    frame->size = 0;
    if (!page_compress(page->body, habit, frame, err))
        return false;
    size_t stored_size = frame->size;
    put_page_header(frame, page, stored_size);
    size_t header_size = frame->size - stored_size;

    struct held_page held = {memory_alloc(frame->size), (uint32_t)frame->size, page->rows};
    memcpy(held.bytes, frame->data + stored_size, header_size);
    memcpy(held.bytes + header_size, frame->data, stored_size);
    if (frame->capacity > SCRATCH_KEPT_BYTES)
        buffer_free(frame);

    chunk->size += held.size;
    chunk->uncompressed_size += (int64_t)(header_size + page_body_size(page->body));
    if (page->type == PAGE_DICTIONARY) {
        chunk->dictionary = held;
    } else {
        ARRAY_PUSH(chunk->pages, held);
        chunk->indexed_pages += page->encoding == ENCODING_RLE_DICTIONARY;
        chunk->level_count += (int64_t)page->count;
    }
    return true;
}

static void put_encodings(struct thrift_writer *out, const struct chunk_writer *chunk)
{
    thrift_put_list(out, 2, THRIFT_I32, chunk->indexed_pages ? 3 : 2);
    buffer_zigzag(out->out, ENCODING_PLAIN);
    buffer_zigzag(out->out, ENCODING_RLE);
    if (chunk->indexed_pages)
        buffer_zigzag(out->out, ENCODING_RLE_DICTIONARY);
}

static void put_page_count(struct buffer *out, enum page_type type, enum encoding encoding, int32_t count)
{
    struct thrift_writer item = thrift_begin(out);
    thrift_put_i32(&item, 1, type);
    thrift_put_i32(&item, 2, encoding);
    thrift_put_i32(&item, 3, count);
    thrift_end(&item);
}

/* These tell a reader whether the dictionary holds every value, so that it can filter by it. */
static void put_encoding_stats(struct thrift_writer *out, const struct chunk_writer *chunk)
{
    int32_t plain_pages = (int32_t)chunk->pages.count - chunk->indexed_pages;
    thrift_put_list(out, 13, THRIFT_STRUCT, (chunk->indexed_pages ? 2 : 0) + (plain_pages ? 1 : 0));
    if (chunk->indexed_pages) {
        put_page_count(out->out, PAGE_DICTIONARY, ENCODING_PLAIN, 1);
        put_page_count(out->out, PAGE_DATA, ENCODING_RLE_DICTIONARY, chunk->indexed_pages);
    }
    if (plain_pages)
        put_page_count(out->out, PAGE_DATA, ENCODING_PLAIN, plain_pages);
}

static void put_metadata(struct buffer *out, const struct chunk_writer *chunk, const struct field *field,
                         int64_t offset)
{
    struct leaf leaf = leaf_of_field(field);
    struct thrift_writer metadata = thrift_begin(out);
    thrift_put_i32(&metadata, 1, leaf.physical);
    put_encodings(&metadata, chunk);
    thrift_put_list(&metadata, 3, THRIFT_BINARY, leaf.is_list ? 3 : 1); /* path_in_schema */
    thrift_put_item(out, bytes_of_text(field->name));
    if (leaf.is_list) {
        thrift_put_item(out, bytes_of_text(LIST_GROUP_NAME));
        thrift_put_item(out, bytes_of_text(LIST_ELEMENT_NAME));
    }
    thrift_put_i32(&metadata, 4, PAGE_CODEC_ZSTD);
    thrift_put_i64(&metadata, 5, chunk->level_count);
    thrift_put_i64(&metadata, 6, chunk->uncompressed_size);
    thrift_put_i64(&metadata, 7, chunk->size);
    thrift_put_i64(&metadata, 9, offset + chunk->dictionary.size); /* data_page_offset */
    if (chunk->dictionary.size)
        thrift_put_i64(&metadata, 11, offset); /* dictionary_page_offset */
    struct thrift_writer statistics = thrift_put_struct(&metadata, 12);
    statistics_put(&statistics, &leaf, &chunk->range, chunk->null_count, chunk->nan_count);
    thrift_end(&statistics);
    put_encoding_stats(&metadata, chunk);
    thrift_end(&metadata);
}

static void put_offset_index(struct buffer *out, const struct chunk_writer *chunk, int64_t offset)
{
    struct thrift_writer index = thrift_begin(out);
    thrift_put_list(&index, 1, THRIFT_STRUCT, chunk->pages.count);
    int64_t row = 0;
    offset += chunk->dictionary.size;
    for (size_t i = 0; i < chunk->pages.count; i++) {
        const struct held_page *page = &chunk->pages.items[i];
        struct thrift_writer location = thrift_begin(out);
        thrift_put_i64(&location, 1, offset);
        thrift_put_i32(&location, 2, (int32_t)page->size);
        thrift_put_i64(&location, 3, row);
        thrift_end(&location);
        offset += page->size;
        row += page->rows;
    }
    thrift_end(&index);
}

void chunk_writer_describe(const struct chunk_writer *chunk, const struct field *field, int64_t offset,
                           struct buffer *metadata, struct buffer *index)
{
    put_metadata(metadata, chunk, field, offset);
    put_offset_index(index, chunk, offset);
}

bool chunk_writer_write(const struct chunk_writer *chunk, struct file_writer *file, struct error *err)
{
    bool ok = file_writer_put(file, bytes_of(chunk->dictionary.bytes, chunk->dictionary.size), err);
    for (size_t i = 0; ok && i < chunk->pages.count; i++)
        ok = file_writer_put(file, bytes_of(chunk->pages.items[i].bytes, chunk->pages.items[i].size), err);
    return ok;
}

void chunk_writer_free(struct chunk_writer *chunk)
{
    free(chunk->dictionary.bytes);
    for (size_t i = 0; i < chunk->pages.count; i++)
        free(chunk->pages.items[i].bytes);
    free(chunk->pages.items);
    value_range_free(&chunk->range);
    *chunk = (struct chunk_writer){0};
}
