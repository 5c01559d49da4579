#include "format/parquet/column_reader.h"

/* A few bytes of runs can describe a list of any size, so there is a limit. A page holds no more than this either. */
#define LIST_MAX_BYTES (2048 * MIB)
#define SPARE_KEPT_BYTES (4 * MIB)

struct list_levels {
    uint32_t definitions[DECODE_BLOCK], repetitions[DECODE_BLOCK];
    uint32_t at, count;
};

void column_reader_init(struct column_reader *reader, const struct parquet_input *input, const struct leaf *leaf,
                        struct type type)
{
    *reader = (struct column_reader){.leaf = leaf, .chunk.input = input};
    value_reader_init(&reader->values, leaf, leaf->is_list ? type_of_element(type) : type);
    column_init(&reader->spare, type);
    if (leaf->is_list)
        reader->list = memory_alloc(sizeof *reader->list);
}

void column_reader_free(struct column_reader *reader)
{
    chunk_reader_free(&reader->chunk);
    value_reader_free(&reader->values);
    column_free(&reader->spare);
    buffer_free(&reader->page);
    free(reader->list);
}

static void drop_page(struct column_reader *reader)
{
    reader->levels_left = 0;
    if (reader->list)
        reader->list->at = reader->list->count = 0;
}

static void drop_spare(struct column_reader *reader)
{
    struct column *spare = &reader->spare;
    if (column_memory(spare) > SPARE_KEPT_BYTES) {
        column_free(spare);
        column_init(spare, spare->type);
    }
    column_truncate(spare, 0);
    reader->spare_at = 0;
}

void column_reader_start(struct column_reader *reader, const struct stored_chunk *chunk, int64_t rows)
{
    chunk_reader_start(&reader->chunk, chunk);
    reader->rows = rows;
    reader->decoded_rows = 0;
    reader->has_dictionary = false;
    drop_page(reader);
    drop_spare(reader);
}

/* ---- Pages ---- */

/* This waits for the first page that needs it, so fetching a value from a PLAIN page never pays for it. */
static bool load_dictionary(struct column_reader *reader, struct error *err)
{
    struct page_header header;
    reader->has_dictionary = true;
    return chunk_reader_dictionary(&reader->chunk, &header, err) &&
           chunk_reader_load(&reader->chunk, &header, &reader->page, err) &&
           value_reader_set_dictionary(&reader->values, header.encoding, buffer_bytes(&reader->page),
                                       (uint32_t)header.count, err);
}

static bool open_page(struct column_reader *reader, const struct page_header *header, struct error *err)
{
    const struct leaf *leaf = reader->leaf;
    bool v1 = header->type == PAGE_DATA;
    if (v1 && ((leaf->is_list && header->repetition_encoding != ENCODING_RLE) ||
               (leaf->value_level && header->definition_encoding != ENCODING_RLE)))
        return parquet_unsupported(err, "%s", "a level encoding other than RLE");
    if (encoding_uses_dictionary(header->encoding) && !reader->has_dictionary && !load_dictionary(reader, err))
        return false;
    if (!chunk_reader_load(&reader->chunk, header, &reader->page, err))
        return false;

    struct cursor in = cursor_over(buffer_bytes(&reader->page));
    size_t size = v1 && leaf->is_list ? cursor_le32(&in) : (size_t)header->repetition_bytes;
    reader->repetitions = rle_decoder_over(cursor_bytes(&in, size), 1);
    size = v1 && leaf->value_level ? cursor_le32(&in) : (size_t)header->definition_bytes;
    reader->definitions = rle_decoder_over(cursor_bytes(&in, size), rle_bits(leaf->value_level));
    if (in.failed)
        return parquet_damaged(err, "a page is shorter than its levels");
    reader->levels_left = (uint32_t)header->count;
    return value_reader_start(&reader->values, header->encoding, bytes_of(in.at, cursor_left(&in)), reader->levels_left,
                              err);
}

static bool holds_levels(const struct page_header *header)
{
    return header->type != PAGE_DICTIONARY && header->count > 0;
}

static bool next_page(struct column_reader *reader, struct error *err)
{
    struct page_header header;
    return chunk_reader_next(&reader->chunk, &header, err) &&
           (!holds_levels(&header) || open_page(reader, &header, err));
}

/* ---- Cells ---- */

static bool decode_levels(struct rle_decoder *decoder, uint32_t *levels, uint32_t count, uint32_t highest,
                          struct error *err)
{
    rle_decode(decoder, levels, count);
    uint32_t wrong = decoder->in.failed;
    for (uint32_t i = 0; i < count; i++)
        wrong |= levels[i] > highest;
    return !wrong || parquet_damaged(err, "the levels of a page do not decode");
}

static uint32_t count_values(const uint32_t *levels, uint32_t count, uint32_t value_level)
{
    uint32_t values = 0;
    for (uint32_t i = 0; i < count; i++)
        values += levels[i] == value_level;
    return values;
}

/* Moves `values` slots at the start of `slots` out to their cells, from the back, and zeroes those between. */
static inline void spread_slots(uint8_t *slots, const uint8_t *cells, size_t count, size_t values, size_t width)
{
    for (size_t i = count; i > values;) {
        i--;
        uint64_t is_value = cells[i] == CELL_VALUE;
        values -= is_value;
        for (size_t at = 0; at < width; at += 8) {
            uint64_t word = 0;
            memcpy(&word, slots + values * width + at, MIN(width, 8));
            word &= -is_value;
            memcpy(slots + i * width + at, &word, MIN(width, 8));
        }
    }
}

/* Makes `count` cells of the last `values` in the column, by putting NULLs between them. */
static void spread(struct column *column, const uint32_t *levels, uint32_t count, uint32_t values, uint32_t value_level)
{
    size_t first = column->count - values;
    uint8_t *restrict cells = column->cells + first;
    for (uint32_t i = 0; i < count; i++)
        cells[i] = levels[i] == value_level ? CELL_VALUE : CELL_NULL;
    column->count += count - values;
    column->null_count += count - values;
    if (column->width == 0) {
        uint32_t *offsets = column->offsets + first;
        for (uint32_t i = count; i > values; i--) {
            offsets[i] = offsets[values];
            values -= cells[i - 1] == CELL_VALUE;
        }
    } else if (column->width == 1) {
        spread_slots(column->slots + first, cells, count, values, 1);
    } else if (column->width == 4) {
        spread_slots(column->slots + first * 4, cells, count, values, 4);
    } else if (column->width == 8) {
        spread_slots(column->slots + first * 8, cells, count, values, 8);
    } else {
        spread_slots(column->slots + first * 16, cells, count, values, 16);
    }
}

/* Appends a cell for each definition level, or passes them if `column` is NULL. No levels means no NULLs. */
static bool take_cells(struct column_reader *reader, const uint32_t *levels, uint32_t count, struct column *column,
                       struct error *err)
{
    uint32_t value_level = reader->leaf->value_level;
    uint32_t values = levels ? count_values(levels, count, value_level) : count;
    if (column)
        column_reserve(column, count);
    if (column ? !value_reader_read(&reader->values, column, values) : !value_reader_skip(&reader->values, values))
        return parquet_damaged(err, "the values of a page do not decode");
    if (column && values < count)
        spread(column, levels, count, values, value_level);
    return !column || column->heap.size <= UINT32_MAX ||
           parquet_unsupported(err, "%s", "more than 4 GiB for a batch of one column");
}

/* How many values to decode at once, so that they take no more than about `budget` bytes. */
static uint32_t block_within(const struct column_reader *reader, size_t budget)
{
    size_t value_bytes = reader->leaf->width ? 0 : reader->values.value_bytes;
    return value_bytes * DECODE_BLOCK <= budget ? DECODE_BLOCK : (uint32_t)MAX(budget / value_bytes, 1);
}

/* Takes up to a block of rows from the open page of a field that is no list. */
static bool take_flat_rows(struct column_reader *reader, uint32_t count, struct column *column, struct error *err)
{
    uint32_t levels[DECODE_BLOCK];
    bool all_values = !reader->leaf->value_level || rle_skip_run_of(&reader->definitions, 1, count);
    reader->levels_left -= count;
    reader->decoded_rows += count;
    return (all_values || decode_levels(&reader->definitions, levels, count, 1, err)) &&
           take_cells(reader, all_values ? NULL : levels, count, column, err);
}

/* ---- Lists ---- */

/* Leaves no level waiting only at the end of the chunk. */
static bool refill_list_levels(struct column_reader *reader, struct error *err)
{
    struct list_levels *list = reader->list;
    if (list->at < list->count)
        return true;
    while (reader->levels_left == 0 && !chunk_reader_at_end(&reader->chunk))
        if (!next_page(reader, err))
            return false;
    list->at = 0;
    list->count = MIN(reader->levels_left, block_within(reader, BATCH_BYTES));
    reader->levels_left -= list->count;
    return list->count == 0 ||
           (decode_levels(&reader->repetitions, list->repetitions, list->count, 1, err) &&
            decode_levels(&reader->definitions, list->definitions, list->count, reader->leaf->value_level, err));
}

/* Takes the elements from the waiting level to the end of their list, which may span blocks and pages. */
static bool take_elements(struct column_reader *reader, struct column *elements, struct error *err)
{
    struct list_levels *list = reader->list;
    size_t memory_limit = elements ? column_memory(elements) + LIST_MAX_BYTES : 0;
    for (;;) {
        uint32_t first = list->at;
        do {
            if (list->definitions[list->at] < reader->leaf->element_level)
                return parquet_damaged(err, "a list goes on without an element");
        } while (++list->at < list->count && list->repetitions[list->at]);
        if (!take_cells(reader, list->definitions + first, list->at - first, elements, err))
            return false;
        /* An offset index promises that pages start with rows, so the next page can stay closed. */
        if (list->at < list->count || (reader->levels_left == 0 && reader->chunk.chunk->index_size))
            return true;
        if (elements && column_memory(elements) > memory_limit)
            return parquet_unsupported(err, "a list of more than %zu MiB", LIST_MAX_BYTES / MIB);
        if (!refill_list_levels(reader, err))
            return false;
        if (list->count == 0 || list->repetitions[0] == 0)
            return true;
    }
}

/* Appends a list, or passes it if `column` is NULL. */
static bool take_list_row(struct column_reader *reader, struct column *column, struct error *err)
{
    struct list_levels *list = reader->list;
    if (!refill_list_levels(reader, err))
        return false;
    if (list->count == 0 || list->repetitions[list->at])
        return parquet_damaged(err, "a column has fewer lists than its row group has rows");
    uint32_t level = list->definitions[list->at];
    if (level < reader->leaf->element_level)
        list->at++;
    else if (!take_elements(reader, column ? column->child : NULL, err))
        return false;

    if (column && level + 1 < reader->leaf->element_level)
        column_put_empty(column, CELL_NULL);
    else if (column)
        column_end_value(column);
    reader->decoded_rows++;
    return true;
}

/* ---- Rows ---- */

static bool check_end(const struct column_reader *reader, struct error *err)
{
    bool has_more = reader->levels_left || (reader->list && reader->list->at < reader->list->count);
    return reader->decoded_rows < reader->rows || !has_more ||
           parquet_damaged(err, "a column chunk has more values than its row group has rows");
}

/* The bytes that vary from row to row. */
static size_t content_bytes(const struct column *column)
{
    return column->child ? column_memory(column->child) : column->heap.size;
}

static void take_spare(struct column_reader *reader, uint32_t count, struct column *column)
{
    count = MIN(count, reader->spare.count - reader->spare_at);
    column_append(column, &reader->spare, reader->spare_at, count);
    reader->spare_at += count;
    if (count && reader->spare_at == reader->spare.count)
        drop_spare(reader);
}

bool column_reader_read(struct column_reader *reader, uint32_t count, size_t budget, struct column *column,
                        struct error *err)
{
    uint32_t end = column->count + count;
    size_t content_limit = content_bytes(column) + budget;
    column_reserve(column, count);
    take_spare(reader, count, column);
    while (column->count < end && content_bytes(column) <= content_limit) {
        bool ok;
        if (reader->list) {
            ok = take_list_row(reader, column, err);
        } else if (reader->levels_left == 0) {
            ok = next_page(reader, err);
        } else {
            uint32_t block = block_within(reader, content_limit - content_bytes(column));
            ok = take_flat_rows(reader, MIN(MIN(end - column->count, reader->levels_left), block), column, err);
        }
        if (!ok)
            return false;
    }
    return check_end(reader, err);
}

void column_reader_unread(struct column_reader *reader, uint32_t count, struct column *column)
{
    if (reader->spare.count) /* then all of the latest read came from there */
        reader->spare_at -= count;
    else
        column_append(&reader->spare, column, column->count - count, count);
    column_truncate(column, column->count - count);
}

/* Opens the next page only if it has the row; its header alone tells that, where a level is a row. */
static bool approach(struct column_reader *reader, int64_t row, struct error *err)
{
    struct page_header header;
    if (!chunk_reader_next(&reader->chunk, &header, err))
        return false;
    if (!holds_levels(&header))
        return true;
    if (header.count > row - reader->decoded_rows)
        return open_page(reader, &header, err);
    reader->decoded_rows += header.count;
    return true;
}

bool column_reader_skip_to(struct column_reader *reader, int64_t row, struct error *err)
{
    if (row < reader->decoded_rows) {
        reader->spare_at = reader->spare.count - (uint32_t)(reader->decoded_rows - row);
        return true;
    }
    drop_spare(reader);
    int64_t before = reader->decoded_rows;
    bool beyond_page = row > before && (reader->list || row - before >= reader->levels_left);
    if (beyond_page && !chunk_reader_jump(&reader->chunk, row, &reader->decoded_rows, err))
        return false;
    if (reader->decoded_rows != before)
        drop_page(reader);

    bool ok = true;
    while (ok && reader->decoded_rows < row) {
        int64_t distance = row - reader->decoded_rows;
        if (reader->list) {
            ok = take_list_row(reader, NULL, err);
        } else if (distance < reader->levels_left) {
            ok = take_flat_rows(reader, (uint32_t)MIN(distance, DECODE_BLOCK), NULL, err);
        } else if (reader->levels_left) {
            reader->decoded_rows += reader->levels_left;
            drop_page(reader);
        } else {
            ok = approach(reader, row, err);
        }
    }
    return ok;
}
