/* Small tables of numbers, as Calve and another engine change them. */
#pragma once

#include "lake_support.h"

#include "target/lake/state.h"

static struct test_lake lake;
static struct error err;

/* Fields are as "1:id:long!", where '!' puts one in the key. */
static inline struct schema *make_schema(const char *name, const char *fields)
{
    struct schema *schema = schema_create("s", name, 8);
    schema->field_count = 0;
    char *rest = arena_text(&schema->arena, fields);
    for (char *text; (text = strsep(&rest, " "));) {
        struct field *field = &schema->fields[schema->field_count];
        field->id = (uint32_t)strtoul(strsep(&text, ":"), NULL, 10);
        field->name = strsep(&text, ":");
        assert_true(type_parse(strsep(&text, "!"), &field->type));
        field->required = field->identifies = text != NULL;
        if (text)
            schema->key[schema->key_count++] = schema->field_count;
        schema->field_count++;
    }
    return schema;
}

/* Numbers row by row, where '-' is NULL and '?' absent. */
static inline struct batch *make_batch(const struct schema *schema, enum op op, const char *cells)
{
    struct batch *batch = batch_create(schema);
    for (uint32_t i = 0; *cells; i++, cells += strcspn(cells, " "), cells += *cells == ' ') {
        struct column *column = &batch->columns[i % schema->field_count];
        int64_t value = strtoll(cells, NULL, 10);
        if (i % schema->field_count == 0)
            batch_add_row(batch, op, 0);
        if (*cells == '-' || *cells == '?')
            column_put_empty(column, *cells == '-' ? CELL_NULL : CELL_ABSENT);
        else
            column_put_fixed(column, &value, column->width);
    }
    return batch;
}

/* ---- Calve ---- */

struct handle {
    struct target_table *table;
    struct target_writer *writer;
    const struct schema *schema;
    char *mark;
};

/* Takes over the plan's schema. */
static inline struct handle attach(struct table_plan plan)
{
    struct handle handle = {.schema = plan.schema};
    assert_ok(driver->attach(lake.target, &plan, &handle.table, &handle.mark, &err));
    handle.writer = driver->writer_open(handle.table);
    return handle;
}

static inline void detach(struct handle *handle)
{
    driver->writer_close(handle->writer);
    driver->detach(handle->table);
    schema_release(handle->schema);
    free(handle->mark);
}

static inline bool alter(struct handle *handle, const struct schema *schema)
{
    bool ok = driver->alter(handle->table, schema, &err);
    schema_release(ok ? handle->schema : schema);
    handle->schema = ok ? schema : handle->schema;
    return ok;
}

/* Returns the number of orphans. */
static inline uint32_t change(struct handle *handle, enum op op, const char *cells)
{
    struct batch *batch = make_batch(handle->schema, op, cells);
    struct batch *orphans;
    driver->write(handle->writer, batch);
    assert_ok(driver->flush(handle->writer, &orphans, &err));
    test_lake_commit(&lake, (struct publish){handle->table, handle->writer, "mark"});
    uint32_t count = orphans ? orphans->rows : 0;
    batch_destroy(orphans);
    batch_destroy(batch);
    return count;
}

static inline bool fill(struct handle *handle, const char *field, const char *value)
{
    const struct schema *schema = make_schema("t", field);
    struct batch *values = make_batch(schema, OP_READ, value);
    bool ok = driver->fill(handle->writer, NULL, values, 0, &err);
    test_lake_commit(&lake, (struct publish){handle->table, handle->writer});
    batch_destroy(values);
    schema_release(schema);
    return ok;
}

static inline void create(const char *fields, const char *cells)
{
    struct handle handle = attach((struct table_plan){make_schema("t", fields)});
    change(&handle, OP_INSERT, cells);
    detach(&handle);
}

/* Takes over `wanted`. Returns the occupant, or -1. */
static inline int admit(struct schema *wanted)
{
    enum occupant occupant;
    const struct schema *existing;
    bool ok = driver->admit(lake.target, wanted, &occupant, &existing, &err);
    assert_true(ok ? (existing != NULL) == (occupant == OCCUPANT_ADOPTED) : err.kind == ERROR_TABLE);
    schema_release(existing);
    schema_release(wanted);
    return ok ? (int)occupant : -1;
}

static inline bool show_batch(void *self, const struct batch *batch, struct error *unused)
{
    (void)unused;
    text_list *lines = self;
    struct buffer line = {0};
    for (const struct field *field = batch->schema->fields;
         !lines->count && field < batch->schema->fields + batch->schema->field_count; field++)
        buffer_printf(&line, " %u:%s:%s%s", field->id, field->name, type_name(field->type).text,
                      field->identifies ? "!" : "");
    if (!lines->count)
        ARRAY_PUSH(*lines, buffer_text(&line));
    for (uint32_t row = 0; row < batch->rows; row++) {
        line = (struct buffer){0};
        for (const struct column *column = batch->columns; column < batch->columns + batch->schema->field_count;
             column++)
            if (column->cells[row] == CELL_VALUE)
                buffer_printf(&line, " %ld",
                              (long)(column->width == 4 ? column_i32(column, row) : column_i64(column, row)));
            else
                buffer_puts(&line, " -");
        ARRAY_PUSH(*lines, buffer_text(&line));
    }
    return true;
}

static inline int by_text(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* The fields with Iceberg's ids, and the sorted rows, with " |" between them. */
static inline void expect_table(const char *name, const char *expected)
{
    text_list lines = {0};
    struct buffer all = {0};
    assert_ok(driver->scan(lake.target, "s", name, 0, (struct sink){show_batch, &lines}, &err));
    qsort(lines.items + 1, lines.count - 1, sizeof(char *), by_text);
    for (size_t i = 0; i < lines.count; i++)
        buffer_printf(&all, "%s%s", i ? " |" : "", lines.items[i]);
    assert_string_equal(buffer_text(&all) + 1, expected);
    buffer_free(&all);
    text_list_clear(&lines);
}

/* ---- Another engine ---- */

/* Gives s.t this schema, and a file with these rows unless they are NULL. */
static inline void foreign_commit(const char *fields, const char *cells)
{
    struct table_name name = {"s", "t"};
    struct iceberg_change change = {.schema = make_schema("t", fields), .keep_snapshots_ms = INT32_MAX};
    assert_ok(iceberg_table_load(lake.target->catalog, lake.target->storage, name, &change.table, &err));
    if (!change.table)
        change.table = iceberg_table_draft(lake.target->storage, name);
    if (cells) {
        char *prefix = text_format("%s/data/theirs-", iceberg_table_location(change.table));
        struct batch *batch = make_batch(change.schema, OP_READ, cells);
        struct data_writer *writer;
        ARRAY_PUSH(change.added, NULL);
        assert_ok(data_writer_open(lake.target->storage, prefix, change.schema, MIB, &writer, &err) &&
                  data_writer_write(writer, batch, &err) && data_writer_finish(writer, change.added.items, &err));
        batch_destroy(batch);
        free(prefix);
    }
    assert_ok(iceberg_commit(lake.target->catalog, &change, 1, 1, &err));
    data_file_list_clear(&change.added);
    iceberg_table_free(change.table);
    schema_release(change.schema);
}

/* The caller frees `*path` and releases the result. `*field` is "at", in the last schema. */
static inline json_t *read_metadata(const char *folder, char **path, json_t **field)
{
    struct buffer hint = {0};
    char *uri = text_format("%s/s/t/metadata/version-hint.text", storage_root(lake.target->storage));
    assert_ok(storage_get(lake.target->storage, uri, &hint, &err));
    *path = text_format("%s/s/t/metadata/%s.metadata.json", folder, buffer_text(&hint));
    json_t *metadata = json_load_file(*path, 0, NULL);
    json_t *schemas = json_object_get(metadata, "schemas");
    json_t *fields = json_object_get(json_array_get(schemas, json_array_size(schemas) - 1), "fields");
    for (size_t i = 0; (*field = json_array_get(fields, i)) && !text_equal(json_text_at(*field, "name"), "at");)
        i++;
    assert_non_null(*field);
    buffer_free(&hint);
    free(uri);
    return metadata;
}

/* ---- Fixtures ---- */

static inline int set_up(void **state)
{
    if (test_folder_create(state) != 0)
        return -1;
    test_lake_open(&lake, *state, "task", "refuse");
    return 0;
}

static inline int tear_down(void **state)
{
    test_lake_close(&lake);
    return test_folder_remove(state);
}

static inline void restart(void **state, const char *task, const char *existing)
{
    test_lake_close(&lake);
    test_lake_open(&lake, *state, task, existing);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
