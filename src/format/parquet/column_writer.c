#include "format/parquet/column_writer.h"

#include <math.h>

#include "format/parquet/plain.h"
#include "format/parquet/rle.h"

/* A page is what a reader must decompress to fetch one value. Wide tables get smaller ones, to stay within memory. */
#define PAGE_BYTES (128 * KIB - 64) /* with its levels, one zstd block */
#define PAGE_MIN_BYTES (2 * KIB)
#define DICTIONARY_BYTES MIB

/* The dictionary is judged after each step of at most so many rows. */
#define STEP_ROWS 8192
#define CHUNKS_BETWEEN_TRIES 4
#define SMALL_CHUNKS_BETWEEN_TRIES 12

/* A range of rows, and the cells that hold their values: the same, or a list's elements. */
struct span {
    const struct column *cells;
    uint32_t first, end;
    size_t levels, plain_bytes; /* upper bounds */
};

static bool has_dictionary_encoding(const struct leaf *leaf)
{
    return leaf->physical != PHYSICAL_BOOLEAN;
}

void column_writer_init(struct column_writer *writer, const struct field *field, struct file_writer *file,
                        size_t memory)
{
    struct leaf leaf = leaf_of_field(field);
    size_t page_bytes = MAX(MIN(memory / 4, PAGE_BYTES), PAGE_MIN_BYTES);
    *writer = (struct column_writer){
        .field = field,
        .file = file,
        .leaf = leaf,
        .page_bytes = page_bytes,
        .dictionary_bytes = MAX(MIN(memory / 2, DICTIONARY_BYTES), 2 * page_bytes),
        .dictionary.width = leaf.width,
    };
}

void column_writer_use_habit(struct column_writer *writer, struct parquet_habit *habit)
{
    writer->habit = habit;
    writer->indexing = has_dictionary_encoding(&writer->leaf) && !habit->chunks_to_next_try;
}

/* ---- Levels ---- */

static uint16_t *extend(struct buffer *buffer, size_t count)
{
    uint16_t *added = (uint16_t *)buffer_reserve(buffer, count * sizeof *added);
    buffer->size += count * sizeof *added;
    return added;
}

static size_t count_values(const struct span *span)
{
    const uint8_t *cells = span->cells->cells;
    uint32_t nulls = 0;
    if (span->cells->null_count)
        for (size_t i = span->first; i < span->end; i++)
            nulls += cells[i] != CELL_VALUE;
    return span->end - span->first - nulls;
}

static void add_flat_levels(struct open_page *page, const uint8_t *cells, size_t count, bool has_nulls)
{
    if (has_nulls || page->definitions.size) {
        size_t implied = page->definitions.size ? 0 : page->level_count;
        uint16_t *restrict levels = extend(&page->definitions, implied + count);
        for (size_t i = 0; i < implied; i++)
            levels[i] = 1;
        for (size_t i = 0; i < count; i++)
            levels[implied + i] = cells[i] == CELL_VALUE;
    }
    page->level_count += count;
}

/* A list has a level for each element; one that is NULL or empty has a single level that says so. */
static void add_list_levels(struct open_page *page, const struct leaf *leaf, const struct column *lists, uint32_t first,
                            uint32_t end)
{
    for (uint32_t row = first; row < end; row++) {
        uint32_t start = lists->offsets[row];
        uint32_t length = lists->offsets[row + 1] - start;
        uint32_t count = MAX(length, 1);
        uint16_t *definitions = extend(&page->definitions, count);
        uint16_t *repetitions = extend(&page->repetitions, count);
        definitions[0] = leaf->element_level - (lists->cells[row] == CELL_VALUE ? 1 : 2);
        for (size_t i = 0; i < length; i++) {
            definitions[i] = leaf->element_level + (lists->child->cells[start + i] == CELL_VALUE);
            repetitions[i] = 1;
        }
        repetitions[0] = 0;
        page->level_count += count;
    }
}

static void encode_levels(struct buffer *out, const struct buffer *levels, size_t count, uint16_t highest)
{
    size_t start = out->size;
    buffer_le32(out, 0);
    if (levels->size)
        rle_encode(out, (const uint16_t *)levels->data, count, rle_bits(highest));
    else
        rle_encode_run(out, highest, count, rle_bits(highest));
    uint32_t size = (uint32_t)(out->size - start - sizeof size);
    memcpy(out->data + start, &size, sizeof size);
}

/* ---- Pages ---- */

static enum page_content plain_content(const struct leaf *leaf)
{
    return leaf->width ? PAGE_OF_NUMBERS : PAGE_OF_BYTES;
}

static unsigned index_bits(const struct column_writer *writer)
{
    return rle_bits(MAX(writer->dictionary.count, 1) - 1);
}

static void free_page(struct open_page *page)
{
    buffer_free(&page->values);
    buffer_free(&page->definitions);
    buffer_free(&page->repetitions);
    *page = (struct open_page){0};
}

static bool end_page(struct column_writer *writer, struct error *err)
{
    struct open_page *page = &writer->page;
    const struct leaf *leaf = &writer->leaf;
    if (page->rows == 0)
        return true;
    struct buffer *body = &writer->file->body;
    body->size = 0;
    if (leaf->is_list)
        encode_levels(body, &page->repetitions, page->level_count, 1);
    if (leaf->value_level)
        encode_levels(body, &page->definitions, page->level_count, leaf->value_level);
    size_t level_bytes = body->size;

    struct page_draft draft = {.type = PAGE_DATA, .count = page->level_count, .rows = page->rows};
    if (writer->indexing && writer->dictionary.count) {
        buffer_u8(body, (uint8_t)index_bits(writer));
        rle_encode(body, (const uint16_t *)page->values.data, page->value_count, index_bits(writer));
        writer->entries_in_use = writer->dictionary.count;
        draft.encoding = ENCODING_RLE_DICTIONARY;
        draft.body.content = PAGE_OF_INDEXES;
        draft.body.values = bytes_of(body->data + level_bytes, body->size - level_bytes);
    } else {
        value_range_add(&writer->chunk.range, leaf, buffer_bytes(&page->values));
        if (leaf->physical == PHYSICAL_BOOLEAN)
            plain_pack_booleans(&page->values);
        draft.encoding = ENCODING_PLAIN;
        draft.body.content = plain_content(leaf);
        draft.body.values = buffer_bytes(&page->values);
    }
    draft.body.levels = bytes_of(body->data, level_bytes);
    writer->chunk.null_count += (int64_t)(page->level_count - page->value_count);
    bool ok = chunk_writer_add(&writer->chunk, writer->file, &draft, writer->habit, err);

    if (page->values.capacity + page->definitions.capacity > 8 * writer->page_bytes)
        free_page(page);
    page->values.size = page->definitions.size = page->repetitions.size = 0;
    page->level_count = page->value_count = page->plain_bytes = page->rows = 0;
    return ok;
}

/* ---- Choosing between the dictionary and PLAIN ---- */

static bool dictionary_has_room(const struct column_writer *writer, const struct span *span)
{
    return writer->dictionary.count + (size_t)(span->end - span->first) <= DICTIONARY_MAX_ENTRIES &&
           writer->dictionary.plain.size + span->plain_bytes <= writer->dictionary_bytes;
}

/*
 * Drawing n times from N equally likely values gives about N(1 - e^(-n/N)) distinct ones. With N as the most that
 * the dictionary can hold, a column that has shown more than that is on course to overflow it.
 */
static bool dictionary_will_overflow(const struct column_writer *writer)
{
    const struct dictionary *dictionary = &writer->dictionary;
    if (dictionary->count < STEP_ROWS && dictionary->plain.size < writer->page_bytes / 2)
        return false;
    double entry_bytes = (double)dictionary->plain.size / dictionary->count;
    double most = fmin(DICTIONARY_MAX_ENTRIES, (double)writer->dictionary_bytes / entry_bytes);
    return dictionary->count > most * (1 - exp(-(double)writer->indexed_values / most));
}

/* For a chunk of one page, where the sizes are known. A dictionary also costs a page header and a frame. */
static bool dictionary_saves_nothing(const struct column_writer *writer)
{
    const size_t page_overhead = 32;
    const struct dictionary *dictionary = &writer->dictionary;
    size_t values = writer->page.value_count;
    return dictionary->count == 0 || page_overhead + dictionary->plain.size + values * index_bits(writer) / 8 >=
                                         values * dictionary->plain.size / dictionary->count;
}

static void expand_indexes(struct column_writer *writer)
{
    struct buffer indexes = writer->page.values;
    writer->page.values = (struct buffer){0};
    for (size_t at = 0; at < indexes.size; at += sizeof(uint16_t)) {
        uint32_t index = load_le16(indexes.data + at);
        struct bytes entry = dictionary_entries(&writer->dictionary, index, index + 1);
        buffer_append(&writer->page.values, entry.data, entry.size);
    }
    buffer_free(&indexes);
}

/* The open page goes on as PLAIN, unless that would make it far too large. */
static bool stop_indexing(struct column_writer *writer, struct error *err)
{
    if (writer->page.plain_bytes <= 2 * writer->page_bytes)
        expand_indexes(writer);
    else if (!end_page(writer, err))
        return false;
    dictionary_close(&writer->dictionary, writer->entries_in_use);
    writer->indexing = false;
    return true;
}

/* ---- Adding rows ---- */

static struct span span_of(const struct leaf *leaf, const struct column *column, uint32_t first, uint32_t end)
{
    struct span span = {column, first, end, end - first};
    if (leaf->is_list) {
        span.cells = column->child;
        span.first = column->offsets[first];
        span.end = column->offsets[end];
        span.levels += span.end - span.first;
    }
    size_t count = span.end - span.first;
    if (leaf->width)
        span.plain_bytes = count * leaf->width;
    else
        span.plain_bytes = count * 4 + (span.cells->offsets[span.end] - span.cells->offsets[span.first]);
    return span;
}

static bool page_has_room(const struct column_writer *writer, const struct span *span)
{
    const struct open_page *page = &writer->page;
    return page->level_count + span->levels <= writer->page_bytes / 4 &&
           (writer->indexing ? 0 : page->values.size) + span->plain_bytes <= writer->page_bytes;
}

/* Where the rows from `first` stop fitting into the open page. */
static uint32_t fitting_end(const struct column_writer *writer, const struct column *column, uint32_t first,
                            uint32_t end)
{
    uint32_t fits = first;
    for (uint32_t tried = end; fits < end; tried = end - (end - fits) / 2) {
        struct span span = span_of(&writer->leaf, column, first, tried);
        if (page_has_room(writer, &span))
            fits = tried;
        else
            end = tried - 1;
    }
    return fits;
}

static void add_indexes(struct column_writer *writer, const struct span *span, size_t count)
{
    const struct leaf *leaf = &writer->leaf;
    const struct column *cells = span->cells;
    uint16_t *indexes = extend(&writer->page.values, count);
    writer->indexed_values += count;
    if (!leaf->width) {
        dictionary_add_bytes(&writer->dictionary, cells, span->first, span->end, indexes);
    } else if (count == span->end - span->first && leaf->width == cells->width && leaf->physical != PHYSICAL_FIXED) {
        dictionary_add_fixed(&writer->dictionary, cells->slots + (size_t)span->first * cells->width, count, indexes);
    } else {
        struct buffer *plain = &writer->file->body;
        plain->size = 0;
        plain_encode(plain, leaf, cells, span->first, span->end);
        dictionary_add_fixed(&writer->dictionary, plain->data, count, indexes);
    }
}

static bool add_rows(struct column_writer *writer, const struct column *column, uint32_t first, uint32_t end,
                     struct error *err)
{
    const struct leaf *leaf = &writer->leaf;
    struct open_page *page = &writer->page;
    struct span span = span_of(leaf, column, first, end);
    if (writer->indexing && !dictionary_has_room(writer, &span) && !stop_indexing(writer, err))
        return false;

    size_t cell_count = span.end - span.first;
    size_t value_count = count_values(&span);
    if (leaf->is_list)
        add_list_levels(page, leaf, column, first, end);
    else
        add_flat_levels(page, column->cells + first, cell_count, value_count < cell_count);
    page->rows += end - first;
    page->value_count += value_count;
    page->plain_bytes += span.plain_bytes;
    writer->summary.value_count += (int64_t)cell_count;
    writer->summary.null_count += (int64_t)(cell_count - value_count);
    if (value_count == 0)
        return true;

    if (leaf->width) {
        const uint8_t *slots = span.cells->slots + (size_t)span.first * span.cells->width;
        writer->chunk.nan_count += (int64_t)statistics_count_nans(leaf, slots, cell_count);
    }
    if (!writer->indexing) {
        plain_encode(&page->values, leaf, span.cells, span.first, span.end);
        return true;
    }
    add_indexes(writer, &span, value_count);
    return !dictionary_will_overflow(writer) || stop_indexing(writer, err);
}

bool column_writer_put(struct column_writer *writer, const struct column *column, uint32_t first, uint32_t end,
                       struct error *err)
{
    while (first < end) {
        uint32_t stop = fitting_end(writer, column, first, first + MIN(end - first, STEP_ROWS));
        if (stop == first && writer->page.rows) {
            if (!end_page(writer, err))
                return false;
            continue;
        }
        /* A row that is larger than a page gets one of its own. */
        bool oversized = stop == first;
        stop += oversized;
        if (!add_rows(writer, column, first, stop, err) || (oversized && !end_page(writer, err)))
            return false;
        first = stop;
    }
    return true;
}

size_t column_writer_memory(const struct column_writer *writer)
{
    const struct open_page *page = &writer->page;
    return page->values.capacity + page->definitions.capacity + page->repetitions.capacity +
           dictionary_memory(&writer->dictionary) + (size_t)writer->chunk.size;
}

int64_t column_writer_size(const struct column_writer *writer)
{
    const struct open_page *page = &writer->page;
    const struct chunk_writer *chunk = &writer->chunk;
    size_t open = writer->indexing ? page->value_count * index_bits(writer) / 8 : page->values.size;
    double ratio = chunk->size ? (double)chunk->size / (double)chunk->uncompressed_size : 0.5;
    return chunk->size + (int64_t)((double)(open + writer->dictionary.plain.size) * ratio);
}

static bool end_dictionary(struct column_writer *writer, struct error *err)
{
    struct page_draft draft = {
        .type = PAGE_DICTIONARY,
        .encoding = ENCODING_PLAIN,
        .body = {.values = buffer_bytes(&writer->dictionary.plain), .content = plain_content(&writer->leaf)},
        .count = writer->dictionary.count,
    };
    value_range_add(&writer->chunk.range, &writer->leaf, draft.body.values);
    return draft.count == 0 || chunk_writer_add(&writer->chunk, writer->file, &draft, writer->habit, err);
}

static void free_chunk(struct column_writer *writer)
{
    free_page(&writer->page);
    dictionary_free(&writer->dictionary);
    chunk_writer_free(&writer->chunk);
}

static void start_next_chunk(struct column_writer *writer)
{
    if (writer->habit->chunks_to_next_try)
        writer->habit->chunks_to_next_try--;
    else if (writer->indexed_values && !writer->entries_in_use)
        writer->habit->chunks_to_next_try =
            (writer->summary.value_count < STEP_ROWS ? SMALL_CHUNKS_BETWEEN_TRIES : CHUNKS_BETWEEN_TRIES) - 1;
    column_writer_use_habit(writer, writer->habit);
    writer->indexed_values = writer->entries_in_use = 0;
}

bool column_writer_end_chunk(struct column_writer *writer, struct footer_writer *footer, struct error *err)
{
    if (writer->indexing && !writer->entries_in_use && dictionary_saves_nothing(writer) && !stop_indexing(writer, err))
        return false;
    if (!end_page(writer, err) || !end_dictionary(writer, err) ||
        !chunk_writer_write(&writer->chunk, writer->file, err))
        return false;
    footer_writer_add_chunk(footer, writer->field, &writer->chunk);
    writer->summary.size += writer->chunk.size;
    writer->summary.nan_count += writer->chunk.nan_count;
    value_range_merge(&writer->range, &writer->leaf, &writer->chunk.range);
    free_chunk(writer);
    start_next_chunk(writer);
    return true;
}

struct parquet_column_summary column_writer_summary(struct column_writer *writer)
{
    struct parquet_column_summary summary = writer->summary;
    summary.has_bounds = writer->range.known;
    if (summary.has_bounds)
        value_range_bounds(&writer->range, &writer->leaf, &summary.lower, &summary.upper);
    return summary;
}

void column_writer_free(struct column_writer *writer)
{
    free_chunk(writer);
    value_range_free(&writer->range);
}
