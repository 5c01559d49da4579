#include "target/lake/file_rows.h"

roaring_bitmap_t *file_every_row(const struct data_file *file)
{
    roaring_bitmap_t *rows = roaring_bitmap_create();
    roaring_bitmap_add_range(rows, 0, (uint64_t)file->rows);
    return rows;
}

static bool read_some(struct data_reader *reader, const struct data_file *file, uint32_t limit, struct batch *batch,
                      struct error *err)
{
    batch_clear(batch);
    return data_reader_read(reader, limit, batch, err) &&
           (batch->rows || error_set(err, ERROR_TABLE, "%s has fewer rows than its manifest says", file->path));
}

/* How many rows there are from `first` to the last of `rows` that is within `step` of it. */
static uint32_t span_from(const roaring_bitmap_t *rows, uint32_t first, uint32_t step)
{
    uint32_t last = first;
    uint64_t rank = roaring_bitmap_rank(rows, (uint32_t)MIN((uint64_t)first + step - 1, UINT32_MAX));
    roaring_bitmap_select(rows, (uint32_t)(rank - 1), &last);
    return last - first + 1;
}

bool file_scan_rows(struct storage *storage, const struct data_file *file, const roaring_bitmap_t *rows,
                    const struct schema *schema, uint32_t step, struct sink sink, struct error *err)
{
    struct data_reader *reader;
    if (!data_reader_open(storage, file, schema, &reader, err))
        return false;
    struct batch *read = batch_create(schema);
    struct batch *chosen = batch_create(schema);
    uint32_t *picks = memory_resize(NULL, step, sizeof *picks);
    roaring_uint32_iterator_t row;
    roaring_init_iterator(rows, &row);
    bool ok = true;
    while (ok && row.has_value) {
        uint32_t first = row.current_value;
        if (!(ok = data_reader_skip_to(reader, first, err) &&
                   read_some(reader, file, span_from(rows, first, step), read, err)))
            break;
        uint32_t count = 0;
        for (; row.has_value && row.current_value - first < read->rows; roaring_advance_uint32_iterator(&row))
            picks[count++] = row.current_value - first;
        batch_clear(chosen);
        if (count < read->rows)
            batch_gather(chosen, read, picks, count);
        ok = sink.put(sink.self, count < read->rows ? chosen : read, err);
    }
    free(picks);
    batch_destroy(chosen);
    batch_destroy(read);
    data_reader_close(reader);
    return ok;
}

/* The columns that make the key, as a schema whose rows hash as the table's do. */
static const struct schema *key_columns(const struct schema *schema)
{
    struct schema *keys = schema_project(schema, schema->key, schema->key_count);
    keys->repeats = schema->repeats;
    for (; keys->key_count < schema->key_count; keys->key_count++)
        keys->key[keys->key_count] = keys->key_count;
    return keys;
}

/* Returns how many entries are left. */
static size_t drop_null_keys(const struct batch *keys, uint32_t first_row, struct key_entry *entries)
{
    size_t count = keys->rows;
    for (uint32_t i = 0; i < keys->schema->field_count; i++) {
        if (!keys->columns[i].null_count)
            continue;
        size_t kept = 0;
        for (size_t k = 0; k < count; k++)
            if (keys->columns[i].cells[entries[k].row - first_row] == CELL_VALUE)
                entries[kept++] = entries[k];
        count = kept;
    }
    return count;
}

bool file_keys(struct storage *storage, const struct data_file *file, const struct schema *schema, uint64_t seed,
               struct key_sink sink, struct error *err)
{
    const struct schema *keys = key_columns(schema);
    uint32_t rows = (uint32_t)file->rows;
    struct data_reader *reader = NULL;
    struct batch *batch = batch_create(keys);
    struct key_entry *entries = memory_resize(NULL, MIN(rows, KEY_PART_ROWS), sizeof *entries);
    bool ok = data_reader_open(storage, file, keys, &reader, err);
    for (uint32_t done = 0; ok && done < rows;) {
        uint32_t end = done + MIN(rows - done, KEY_PART_ROWS);
        size_t count = 0;
        while (done < end && (ok = read_some(reader, file, MIN(end - done, BATCH_ROWS), batch, err))) {
            key_entries(batch, seed, done, entries + count);
            count += keys->repeats ? batch->rows : drop_null_keys(batch, done, entries + count);
            done += batch->rows;
        }
        ok = ok && sink.put(sink.self, entries, count, err);
    }
    free(entries);
    batch_destroy(batch);
    data_reader_close(reader);
    schema_release(keys);
    return ok || error_wrap(err, "reading the keys of %s", file->path);
}
