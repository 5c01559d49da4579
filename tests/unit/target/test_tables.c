/* Whose a table is, what its schema promises, and what becomes of other engines' work on it. */
#include "lake_support.h"

#include "base/parallel.h"
#include "target/lake/state.h"

static struct test_lake lake;
static struct error err;

/* Fields are as "1:id:long!", where '!' puts one in the key. */
static struct schema *make_schema(const char *name, const char *fields)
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
static struct batch *make_batch(const struct schema *schema, enum op op, const char *cells)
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
static struct handle attach(struct table_plan plan)
{
    struct handle handle = {.schema = plan.schema};
    assert_ok(driver->attach(lake.target, &plan, &handle.table, &handle.mark, &err));
    handle.writer = driver->writer_open(handle.table);
    return handle;
}

static void detach(struct handle *handle)
{
    driver->writer_close(handle->writer);
    driver->detach(handle->table);
    schema_release(handle->schema);
    free(handle->mark);
}

static bool alter(struct handle *handle, const struct schema *schema)
{
    bool ok = driver->alter(handle->table, schema, &err);
    schema_release(ok ? handle->schema : schema);
    handle->schema = ok ? schema : handle->schema;
    return ok;
}

/* Returns the number of orphans. */
static uint32_t change(struct handle *handle, enum op op, const char *cells)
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

static bool fill(struct handle *handle, const char *field, const char *value)
{
    const struct schema *schema = make_schema("t", field);
    struct batch *values = make_batch(schema, OP_READ, value);
    bool ok = driver->fill(handle->writer, NULL, values, 0, &err);
    test_lake_commit(&lake, (struct publish){handle->table, handle->writer});
    batch_destroy(values);
    schema_release(schema);
    return ok;
}

static void create(const char *fields, const char *cells)
{
    struct handle handle = attach((struct table_plan){make_schema("t", fields)});
    change(&handle, OP_INSERT, cells);
    detach(&handle);
}

/* Takes over `wanted`. Returns the occupant, or -1. */
static int admit(struct schema *wanted)
{
    enum occupant occupant;
    const struct schema *existing;
    bool ok = driver->admit(lake.target, wanted, &occupant, &existing, &err);
    assert_true(ok ? (existing != NULL) == (occupant == OCCUPANT_ADOPTED) : err.kind == ERROR_TABLE);
    schema_release(existing);
    schema_release(wanted);
    return ok ? (int)occupant : -1;
}

static bool show_batch(void *self, const struct batch *batch, struct error *unused)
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

static int by_text(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* The fields with Iceberg's ids, and the sorted rows, with " |" between them. */
static void expect_table(const char *name, const char *expected)
{
    text_list lines = {0};
    struct buffer all = {0};
    assert_ok(driver->scan(lake.target, "s", name, (struct sink){show_batch, &lines}, &err));
    qsort(lines.items + 1, lines.count - 1, sizeof(char *), by_text);
    for (size_t i = 0; i < lines.count; i++)
        buffer_printf(&all, "%s%s", i ? " |" : "", lines.items[i]);
    assert_string_equal(buffer_text(&all) + 1, expected);
    buffer_free(&all);
    text_list_clear(&lines);
}

/* ---- Another engine ---- */

/* Gives s.t this schema, and a file with these rows unless they are NULL. */
static void foreign_commit(const char *fields, const char *cells)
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
static json_t *read_metadata(const char *folder, char **path, json_t **field)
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

/* ---- Tests ---- */

static int set_up(void **state)
{
    if (test_folder_create(state) != 0)
        return -1;
    test_lake_open(&lake, *state, "task", "refuse");
    return 0;
}

static int tear_down(void **state)
{
    test_lake_close(&lake);
    return test_folder_remove(state);
}

static void restart(void **state, const char *task, const char *existing)
{
    test_lake_close(&lake);
    test_lake_open(&lake, *state, task, existing);
}

static void test_names(void **state)
{
    (void)state;
    static const struct {
        const char *fields, *complaint;
    } cases[] = {
        {"1:a.b:long 2:\"q\":long 3:名称:long 4:é:long 5:É:long 6:l:list<long> 7:l.x:long"},
        {"1:name:long 2:Name:long", "differ only in case"},
        {"1:l.element:long 2:l:list<long>", "elements of the list"},
        {"1:\xff:long", "not UTF-8"},
    };
    struct handle handle = attach((struct table_plan){make_schema("t", "9:id:long")});
    for (size_t i = COUNT_OF(cases); i-- > 0;) {
        assert_int_equal(admit(make_schema("t", cases[i].fields)), cases[i].complaint ? -1 : OCCUPANT_NONE);
        assert_true(!cases[i].complaint || strstr(err.message, cases[i].complaint));
        assert_int_equal(alter(&handle, make_schema("t", cases[i].fields)), !cases[i].complaint);
    }
    detach(&handle);
}

static void test_occupants(void **state)
{
    foreign_commit("1:id:long", "1");
    assert_int_equal(admit(make_schema("t", "1:id:long")), -1);
    restart(state, "task", "adopt");
    assert_int_equal(admit(make_schema("t", "1:id:long")), OCCUPANT_ADOPTED);
    assert_int_equal(admit(make_schema("t", "1:ID:long")), -1);
    restart(state, "task", "replace");
    assert_int_equal(admit(make_schema("t", "1:id:long")), OCCUPANT_REPLACED);
    create("1:k:int!", "7");
    expect_table("t", "2:k:int! | 7");
    assert_int_equal(admit(make_schema("t", "1:id:long")), OCCUPANT_OWN);
    restart(state, "other", "replace");
    assert_int_equal(admit(make_schema("t", "1:id:long")), -1);
}

static void test_adoption_keeps_rows_ids_and_types(void **state)
{
    foreign_commit("3:id:long! 5:theirs:long! 8:v:long", "1 10 100 2 20 200");
    restart(state, "task", "adopt");
    struct handle handle = attach((struct table_plan){make_schema("t", "3:id:int! 8:v:int 9:new:int"), .adopts = true});
    assert_null(handle.mark);
    change(&handle, OP_UPDATE, "2 ? 7");
    expect_table("t", "3:id:long! 8:v:long 9:new:int 5:theirs:long | 1 100 - 10 | 2 200 7 -");
    assert_ok(fill(&handle, "9:new:int", "4"));
    expect_table("t", "3:id:long! 8:v:long 9:new:int 5:theirs:long | 1 100 4 10 | 2 200 4 -");
    assert_false(alter(&handle, make_schema("t", "3:id:int! 8:v:date")));
    detach(&handle);
}

static void test_unreadable_column_is_never_lost(void **state)
{
    char *path;
    json_t *field;
    foreign_commit("1:id:long! 2:at:long!", "1 10");
    json_t *metadata = read_metadata(*state, &path, &field);
    json_object_set_new(field, "type", json_string("time"));
    assert_int_equal(json_dump_file(metadata, path, 0), 0);
    json_decref(metadata);
    free(path);

    restart(state, "task", "adopt");
    assert_int_equal(admit(make_schema("t", "1:id:long 2:at:long")), -1);
    assert_int_equal(admit(make_schema("t", "1:id:long")), OCCUPANT_ADOPTED);
    struct handle handle = attach((struct table_plan){make_schema("t", "1:id:long! 2:v:long"), .adopts = true});
    change(&handle, OP_INSERT, "2 5");
    assert_false(fill(&handle, "2:v:long", "6"));
    assert_non_null(strstr(err.message, "\"at\""));
    expect_table("t", "1:id:long! 3:v:long | 1 - | 2 5");
    detach(&handle);

    metadata = read_metadata(*state, &path, &field);
    assert_string_equal(json_text_at(field, "type"), "time");
    assert_true(json_is_false(json_object_get(field, "required")));
    json_decref(metadata);
    free(path);
}

static void test_other_engines_columns(void **state)
{
    static const struct {
        const char *theirs, *restored;
        bool keeps_mark;
    } cases[] = {
        {"1:id:long! 2:v:int 3:x:int", "1:id:long! 2:v:int 3:x:int | 1 10 -", true},
        {"1:id:long! 2:w:int", "1:id:long! 2:v:int | 1 10"},
        {"1:id:long! 2:v:long", "1:id:long! 3:v:int | 1 -"},
        {"1:id:long!", "1:id:long! 3:v:int | 1 -"},
        {"1:id:long! 3:V:int", "1:id:long! 4:v:int 3:V_2:int | 1 - -"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        tear_down(state);
        set_up(state);
        create("1:id:long! 2:v:int", "1 10");
        foreign_commit(cases[i].theirs, NULL);
        /* A commit that gives no mark must not make the old one good again. */
        for (int round = 0; round < 2; round++) {
            struct handle handle = attach((struct table_plan){make_schema("t", "1:id:long! 2:v:int")});
            assert_int_equal(handle.mark != NULL, cases[i].keeps_mark);
            test_lake_commit(&lake, (struct publish){handle.table});
            expect_table("t", cases[i].restored);
            detach(&handle);
        }
    }
}

static void test_new_key(void **state)
{
    (void)state;
    create("1:id:long!", "1 2");
    struct handle handle = attach((struct table_plan){make_schema("t", "1:id:long 2:k:long!")});
    assert_string_equal(handle.mark, "mark");
    assert_ok(fill(&handle, "1:id:long", "3"));
    change(&handle, OP_INSERT, "4 0");
    expect_table("t", "1:id:long 2:k:long | 3 - | 3 - | 4 0");

    assert_ok(alter(&handle, make_schema("t", "3:later:long!")));
    assert_ok(driver->replace(handle.writer, NULL, NULL, 0, KEEP_NOTHING, &err));
    change(&handle, OP_INSERT, "5");
    expect_table("t", "3:later:long! | 5");
    detach(&handle);
}

static void test_new_lineage(void **state)
{
    (void)state;
    struct partition_term by_v = {TRANSFORM_IDENTITY, 0, 2};
    struct handle handle = attach((struct table_plan){make_schema("t", "1:id:long! 2:v:int"), &by_v, 1});
    change(&handle, OP_INSERT, "1 10 2 20");
    assert_false(alter(&handle, make_schema("t", "1:id:long!")));
    assert_non_null(strstr(err.message, "partitioned"));
    detach(&handle);

    struct schema *schema = make_schema("t", "1:id:long!");
    schema->table = UINT64_MAX;
    handle = attach((struct table_plan){schema_retain(schema)});
    assert_null(handle.mark);
    change(&handle, OP_INSERT, "3");
    expect_table("t", "3:id:long! | 3");
    detach(&handle);
    handle = attach((struct table_plan){schema});
    assert_string_equal(handle.mark, "mark");
    detach(&handle);
}

static void test_rename_and_drop(void **state)
{
    create("1:id:long!", "1");
    struct handle renamed = attach((struct table_plan){make_schema("t", "1:id:long!")});
    assert_ok(alter(&renamed, make_schema("u", "1:key:long!")));
    test_lake_commit(&lake, (struct publish){renamed.table});
    assert_false(renamed.table->files.loaded);
    change(&renamed, OP_INSERT, "2");
    detach(&renamed);

    restart(state, "task", "refuse");
    struct handle heir = attach((struct table_plan){make_schema("t", "1:id:long!")});
    assert_ok(driver->sweep(lake.target, heir.table, &(text_list){0}, &err));
    change(&heir, OP_INSERT, "9");
    expect_table("t", "1:id:long! | 9");
    test_lake_commit(&lake, (struct publish){heir.table, .drops = true});
    detach(&heir);
    assert_int_equal(admit(make_schema("t", "1:id:long")), OCCUPANT_NONE);
    expect_table("u", "1:key:long! | 1 | 2");
}

static void test_appending(void **state)
{
    (void)state;
    const char *fields = "1:id:long! 2:order:long 3:v:long";
    struct handle handle = attach((struct table_plan){make_schema("t", fields), .appends = true, .order_id = 2});
    change(&handle, OP_INSERT, "1 5 50 1 3 30 2 - 1 2 - 2");
    change(&handle, OP_INSERT, "1 4 40");
    assert_int_equal(handle.table->index.runs.count, 0);
    assert_int_equal(change(&handle, OP_UPDATE, "1 2 20 1 6 ? 2 7 ? 3 8 ?"), 2);
    detach(&handle);

    handle = attach((struct table_plan){make_schema("t", fields), .appends = true});
    assert_int_equal(change(&handle, OP_UPDATE, "1 7 ? 4 8 80 4 9 ?"), 1);
    expect_table("t", "1:id:long! 2:order:long 3:v:long | 1 2 20 | 1 3 30 | 1 4 40 | 1 5 50 | 1 6 50 | 2 - 1 | 2 - 2 | "
                      "4 8 80 | 4 9 80");
    detach(&handle);
}

static void test_own_space(void **state)
{
    (void)state;
    struct schema *schema = make_schema("task-rejects", "1:id:long");
    schema->space = TARGET_OWN_SPACE;
    struct handle handle = attach((struct table_plan){schema_retain(schema)});
    change(&handle, OP_INSERT, "1 2");
    detach(&handle);
    assert_int_equal(admit(schema), -1);

    struct arena arena = {0};
    text_list tasks = {0};
    const struct table_info *tables = &(struct table_info){0};
    size_t count = 0;
    assert_ok(driver->tasks(lake.target, &tasks, &err) &&
              driver->list(lake.target, NULL, &arena, &tables, &count, &err));
    assert_int_equal(tasks.count, 1);
    assert_string_equal(tasks.items[0], "task");
    assert_int_equal(count, 1);
    assert_string_equal(tables->name, "task-rejects");
    assert_int_equal(tables->rows, 2);
    text_list_clear(&tasks);
    arena_free(&arena);
}

static bool stage_rows(struct target_table *table, const struct schema *schema, const char *cells, char **token,
                       struct error *failure)
{
    struct target_stage *stage = driver->stage_open(table);
    struct batch *batch = make_batch(schema, OP_READ, cells);
    bool ok = driver->stage_write(stage, batch, failure) && driver->stage_seal(stage, token, failure);
    batch_destroy(batch);
    return ok;
}

struct staging {
    struct handle handle;
    const struct schema *schema;
    char *tokens[3];
};

static bool stage_or_alter(void *self, size_t role, struct error *failure)
{
    struct staging *staging = self;
    bool ok = true;
    for (size_t i = 0; ok && role && i < COUNT_OF(staging->tokens); i++)
        ok = stage_rows(staging->handle.table, staging->schema, "1 2", &staging->tokens[i], failure);
    for (size_t i = 0; ok && !role && i < 100; i++)
        ok = alter(&staging->handle, make_schema("t", i % 2 ? "3:b:int 1:a:long" : "1:b:long 3:a:int"));
    return ok;
}

static void test_staging_during_alters(void **state)
{
    (void)state;
    struct staging staging = {attach((struct table_plan){make_schema("t", "1:a:int 2:gone:int")})};
    staging.schema = schema_retain(staging.handle.schema);
    assert_ok(parallel_for(2, 2, stage_or_alter, &staging, &err));
    assert_ok(driver->replace(staging.handle.writer, NULL, staging.tokens, 3, KEEP_NOTHING, &err));
    change(&staging.handle, OP_INSERT, "4 5");
    expect_table("t", "3:b:int 1:a:long | - 1 | - 1 | - 1 | 4 5");
    detach(&staging.handle);
    schema_release(staging.schema);
    for (size_t i = 0; i < COUNT_OF(staging.tokens); i++)
        free(staging.tokens[i]);
}

/* The dropped field's id is in the file, though no committed schema ever has it. */
static void test_chunk_after_restart(void **state)
{
    char *token = NULL;
    struct handle handle = attach((struct table_plan){make_schema("t", "1:a:int 2:gone:int")});
    assert_ok(stage_rows(handle.table, handle.schema, "1 2", &token, &err));
    detach(&handle);

    restart(state, "task", "refuse");
    handle = attach((struct table_plan){make_schema("t", "1:a:long 4:other:int")});
    assert_false(driver->replace(handle.writer, NULL, &token, 1, KEEP_NOTHING, &err));
    assert_int_equal(err.kind, ERROR_STALE);
    detach(&handle);

    handle = attach((struct table_plan){make_schema("t", "1:a:long")});
    assert_ok(driver->replace(handle.writer, NULL, &token, 1, KEEP_NOTHING, &err));
    test_lake_commit(&lake, (struct publish){handle.table, handle.writer, "mark"});
    detach(&handle);
    create("1:a:long 4:other:int", "5 6");
    expect_table("t", "1:a:long 3:other:int | 1 - | 5 6");
    free(token);
}

static void test_chunk_without_a_field_that_returns(void **state)
{
    (void)state;
    char *token = NULL;
    struct handle handle = attach((struct table_plan){make_schema("t", "1:a:int 2:b:int")});
    const struct schema *both = schema_retain(handle.schema);
    assert_ok(alter(&handle, make_schema("t", "1:a:int")) && stage_rows(handle.table, both, "1 2", &token, &err));
    detach(&handle);
    handle = attach((struct table_plan){both});
    assert_false(driver->replace(handle.writer, NULL, &token, 1, KEEP_NOTHING, &err));
    assert_int_equal(err.kind, ERROR_STALE);
    detach(&handle);
    free(token);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(test_names),
        TEST(test_occupants),
        TEST(test_adoption_keeps_rows_ids_and_types),
        TEST(test_unreadable_column_is_never_lost),
        TEST(test_other_engines_columns),
        TEST(test_new_key),
        TEST(test_new_lineage),
        TEST(test_rename_and_drop),
        TEST(test_appending),
        TEST(test_own_space),
        TEST(test_staging_during_alters),
        TEST(test_chunk_after_restart),
        TEST(test_chunk_without_a_field_that_returns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
