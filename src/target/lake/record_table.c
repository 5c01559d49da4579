#include "target/lake/record_table.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/random.h"
#include "target/lake/strays.h"

#define FORMAT_PROPERTY "calve.record-format"
#define ID_PROPERTY "calve.record-id"
#define RECORD_FORMAT "1"
#define PAGE_BYTES (64 * KIB)

enum {
    KEY_COLUMN,
    VALUE_COLUMN
};

struct record_line {
    char *key, *value; /* no value: removed by the commit that is being prepared */
    struct record_page *page;
};

struct record_page {
    const struct data_file *file;
    ARRAY(struct record_line *) lines;
    size_t size;
    bool changed;
};

static const struct schema *record_schema(const char *task)
{
    struct schema *schema = schema_create(TARGET_OWN_SPACE, task, 2);
    schema->fields[KEY_COLUMN] =
        (struct field){.id = 1, .name = "key", .type = {TYPE_STRING}, .required = true, .identifies = true};
    schema->fields[VALUE_COLUMN] = (struct field){.id = 2, .name = "value", .type = {TYPE_STRING}, .required = true};
    schema->key_count = 1;
    return schema;
}

static struct record_page *add_page(struct record_table *record)
{
    struct record_page *page = memory_zeroed(1, sizeof *page);
    ARRAY_PUSH(record->pages, page);
    return page;
}

static void free_page(struct record_page *page)
{
    data_file_release(page->file);
    free(page->lines.items);
    free(page);
}

static struct record_line *add_line(struct record_table *record, struct bytes key, struct bytes value)
{
    struct record_line *line = memory_zeroed(1, sizeof *line);
    line->key = text_format("%.*s", (int)key.size, key.data);
    line->value = text_format("%.*s", (int)value.size, value.data);
    map_put(&record->lines, key, line);
    return line;
}

static void free_line(struct record_line *line)
{
    free(line->key);
    free(line->value);
    free(line);
}

static size_t line_size(const struct record_line *line)
{
    return line->value ? strlen(line->key) + strlen(line->value) : 0;
}

static void place_line(struct record_page *page, struct record_line *line)
{
    page->size += line_size(line);
    line->page = page;
    ARRAY_PUSH(page->lines, line);
}

void record_table_free(struct record_table *record)
{
    for (size_t i = 0; i < record->pages.count; i++) {
        struct record_page *page = record->pages.items[i];
        for (size_t k = 0; k < page->lines.count; k++)
            free_line(page->lines.items[k]);
        free_page(page);
    }
    for (size_t i = 0; i < record->loose.count; i++)
        free_line(record->loose.items[i]);
    free(record->loose.items);
    free(record->pages.items);
    map_free(&record->lines);
    iceberg_table_free(record->iceberg);
    schema_release(record->schema);
    free(record->id);
    *record = (struct record_table){0};
}

static bool read_page(struct record_table *record, struct storage *storage, const struct live_file *live,
                      struct error *err)
{
    if (live->deleted)
        return error_set(err, ERROR_FAILED, "another program deleted rows of it. Roll that change back");
    struct data_reader *reader;
    if (!data_reader_open(storage, live->file, record->schema, &reader, err))
        return false;
    struct record_page *page = add_page(record);
    page->file = data_file_retain(live->file);
    struct batch *batch = batch_create(record->schema);
    bool ok;
    while ((ok = data_reader_read(reader, BATCH_ROWS, batch, err)) && batch->rows) {
        for (uint32_t row = 0; row < batch->rows; row++)
            place_line(page, add_line(record, column_bytes(&batch->columns[KEY_COLUMN], row),
                                      column_bytes(&batch->columns[VALUE_COLUMN], row)));
        batch_clear(batch);
    }
    batch_destroy(batch);
    data_reader_close(reader);
    return ok;
}

static bool read_record(struct record_table *record, struct storage *storage, struct error *err)
{
    const char *format = iceberg_table_property(record->iceberg, FORMAT_PROPERTY);
    const char *epoch = iceberg_table_property(record->iceberg, EPOCH_PROPERTY);
    record->id = text_copy(iceberg_table_property(record->iceberg, ID_PROPERTY));
    if (format && !text_equal(format, RECORD_FORMAT))
        return error_set(err, ERROR_FAILED, "it has format %s, from a newer Calve. Upgrade this one", format);
    if (!format || !epoch || !record->id)
        return error_set(err, ERROR_FAILED, "Calve did not write it. Give the task another name with --name");
    record->epoch = strtoll(epoch, NULL, 10);

    struct live_files live = {0};
    bool ok = iceberg_table_live_files(record->iceberg, &live, err);
    for (size_t i = 0; ok && i < live.data.count; i++)
        ok = read_page(record, storage, &live.data.items[i], err);
    live_files_free(&live);
    return ok;
}

bool record_table_load(struct record_table *record, struct catalog *catalog, struct storage *storage, const char *task,
                       struct error *err)
{
    struct table_name name = {TARGET_OWN_SPACE, task};
    record_table_free(record);
    record->schema = record_schema(task);
    if (!catalog_check_name(catalog, name, err)) {
        struct error cause = *err;
        return error_set(err, ERROR_USAGE, "%s. Give the task another name with --name", cause.message);
    }
    if (!iceberg_table_load(catalog, storage, name, &record->iceberg, err) ||
        (record->iceberg && !iceberg_table_is_blank(record->iceberg) && !read_record(record, storage, err)))
        return error_wrap(err, "reading the task's record, %s.%s", name.space, name.name);
    if (!record->iceberg)
        record->iceberg = iceberg_table_draft(storage, name);
    if (!record->id)
        record->id = text_copy(random_uuid().text);
    return true;
}

static int by_entry_key(const void *a, const void *b)
{
    return strcmp(((const struct entry *)a)->key, ((const struct entry *)b)->key);
}

static void copy_entries(struct record_line *const *lines, size_t count, struct arena *arena, struct entry **next)
{
    for (size_t i = 0; i < count; i++)
        if (lines[i]->value)
            *(*next)++ = (struct entry){arena_text(arena, lines[i]->key), arena_text(arena, lines[i]->value)};
}

struct entry_list record_table_entries(const struct record_table *record, struct arena *arena)
{
    size_t most = record->loose.count;
    for (size_t i = 0; i < record->pages.count; i++)
        most += record->pages.items[i]->lines.count;
    struct entry *entries = arena_alloc(arena, most, sizeof *entries);
    struct entry *end = entries;
    copy_entries(record->loose.items, record->loose.count, arena, &end);
    for (size_t i = 0; i < record->pages.count; i++)
        copy_entries(record->pages.items[i]->lines.items, record->pages.items[i]->lines.count, arena, &end);
    size_t count = (size_t)(end - entries);
    qsort(entries, count, sizeof *entries, by_entry_key);
    return (struct entry_list){entries, count};
}

const char *record_table_get(const struct record_table *record, const char *key)
{
    const struct record_line *line = map_get(&record->lines, bytes_of_text(key));
    return line ? line->value : NULL;
}

void record_table_set(struct record_table *record, struct entry entry)
{
    struct record_line *line = map_get(&record->lines, bytes_of_text(entry.key));
    if (line) {
        text_replace(&line->value, entry.value);
        if (line->page)
            line->page->changed = true;
    } else if (entry.value) {
        ARRAY_PUSH(record->loose, add_line(record, bytes_of_text(entry.key), bytes_of_text(entry.value)));
    }
}

/* Those that have changed, and those of less than `small` bytes. */
static void dissolve_pages(struct record_table *record, size_t small, struct iceberg_change *change)
{
    for (size_t i = record->pages.count; i-- > 0;) {
        struct record_page *page = record->pages.items[i];
        if (!page->changed && page->size >= small)
            continue;
        for (size_t k = 0; k < page->lines.count; k++)
            ARRAY_PUSH(record->loose, page->lines.items[k]);
        ARRAY_PUSH(change->removed, data_file_retain(page->file));
        free_page(page);
        record->pages.items[i] = record->pages.items[--record->pages.count];
    }
}

static bool needs_several_pages(const struct record_table *record)
{
    size_t size = 0;
    for (size_t i = 0; i < record->loose.count && size <= PAGE_BYTES; i++)
        size += line_size(record->loose.items[i]);
    return size > PAGE_BYTES;
}

static void fill_pages(struct record_table *record)
{
    struct record_page *page = NULL;
    for (size_t i = 0; i < record->loose.count; i++) {
        struct record_line *line = record->loose.items[i];
        if (!line->value) {
            map_put(&record->lines, bytes_of_text(line->key), NULL);
            free_line(line);
            continue;
        }
        if (!page || page->size + line_size(line) > PAGE_BYTES)
            page = add_page(record);
        place_line(page, line);
    }
    record->loose.count = 0;
}

static bool write_page(const struct record_table *record, struct storage *storage, struct record_page *page,
                       struct error *err)
{
    struct data_writer *writer;
    char *prefix = strays_file_prefix(record->iceberg, 0, record->epoch);
    bool opened = data_writer_open(storage, prefix, record->schema, 8 * MIB, &writer, err);
    free(prefix);
    if (!opened)
        return false;
    struct batch *batch = batch_create(record->schema);
    for (size_t i = 0; i < page->lines.count; i++) {
        batch_add_row(batch, OP_INSERT, 0);
        column_put_bytes(&batch->columns[KEY_COLUMN], bytes_of_text(page->lines.items[i]->key));
        column_put_bytes(&batch->columns[VALUE_COLUMN], bytes_of_text(page->lines.items[i]->value));
    }
    bool ok = data_writer_write(writer, batch, err);
    batch_destroy(batch);
    if (!ok)
        data_writer_abandon(writer);
    return ok && data_writer_finish(writer, &page->file, err);
}

bool record_table_prepare(struct record_table *record, struct storage *storage, struct entry_list entries,
                          struct iceberg_change *change, struct error *err)
{
    snprintf(record->epoch_text, sizeof record->epoch_text, "%" PRId64, record->epoch);
    record->properties[0] = (struct property){EPOCH_PROPERTY, record->epoch_text};
    record->properties[1] = (struct property){FORMAT_PROPERTY, RECORD_FORMAT};
    record->properties[2] = (struct property){ID_PROPERTY, record->id};
    *change = (struct iceberg_change){.table = record->iceberg,
                                      .schema = record->schema,
                                      .properties = record->properties,
                                      .property_count = COUNT_OF(record->properties),
                                      .summary = record->properties,
                                      .summary_count = 1};

    for (size_t i = 0; i < entries.count; i++)
        record_table_set(record, entries.items[i]);
    dissolve_pages(record, 0, change);
    /* What spills over may never change again, so it joins what did so before, or each new entry would add a file. */
    if (needs_several_pages(record))
        dissolve_pages(record, PAGE_BYTES / 2, change);
    size_t first_new = record->pages.count;
    fill_pages(record);

    for (size_t i = first_new; i < record->pages.count; i++) {
        if (!write_page(record, storage, record->pages.items[i], err))
            return false;
        ARRAY_PUSH(change->added, data_file_retain(record->pages.items[i]->file));
    }
    return true;
}
