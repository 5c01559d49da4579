/* Whose a table is, what its schema promises, and what becomes of other engines' work on it. */
#include "small_tables.h"

#include "base/parallel.h"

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

/* Rows `first` to `first` + 499, which are enough for a head start. Every cell of a row has its number. */
static void append_numbers(struct handle *handle, int first)
{
    struct buffer cells = {0};
    for (uint32_t i = 0; i < 500 * handle->schema->field_count; i++)
        buffer_printf(&cells, "%u ", first + i / handle->schema->field_count);
    struct batch *batch = make_batch(handle->schema, OP_INSERT, buffer_text(&cells));
    driver->write(handle->writer, batch);
    batch_destroy(batch);
    buffer_free(&cells);
}

static void expect_lines(const char *name, size_t rows, const char *some)
{
    text_list lines = {0};
    assert_ok(driver->scan(lake.target, "s", name, 0, (struct sink){show_batch, &lines}, &err));
    assert_int_equal(lines.count - 1, rows);
    size_t found = 0;
    for (size_t i = 0; i < lines.count; i++)
        found += text_equal(lines.items[i], some);
    assert_int_equal(found, 1);
    text_list_clear(&lines);
}

static void test_head_start(void **state)
{
    (void)state;
    const char *fields = "1:id:long! 2:order:long 3:v:long";
    struct handle first = attach((struct table_plan){make_schema("t", fields), .appends = true, .order_id = 2});
    struct handle second = attach((struct table_plan){make_schema("u", fields), .appends = true, .order_id = 2});
    append_numbers(&first, 0);
    append_numbers(&second, 0);
    assert_int_equal(driver->buffered(first.writer), 1);
    assert_true(driver->buffered(second.writer) > 500 * 3 * sizeof(int64_t));

    append_numbers(&first, 500);
    change(&first, OP_INSERT, "1000 1000 1000");
    assert_int_equal(first.table->files.files.count, 1);
    assert_null(first.writer->buffer); /* no budget counts an empty one */

    append_numbers(&second, 500);
    assert_int_equal(driver->buffered(second.writer), 1);
    assert_ok(driver->replace(second.writer, NULL, NULL, 0, KEEP_NOTHING, &err));
    change(&second, OP_INSERT, "7 7 7");
    expect_lines("u", 1, " 7 7 7");

    append_numbers(&first, 2000);
    assert_true(alter(&first, make_schema("t", "1:id:long! 2:order:long 3:v:long 4:w:long")));
    append_numbers(&first, 3000);
    assert_int_equal(driver->buffered(first.writer), 1);
    assert_int_equal(change(&first, OP_UPDATE, "3499 4000 ? 1"), 0);
    expect_lines("t", 2002, " 2499 2499 2499 -");
    expect_lines("t", 2002, " 3499 4000 3499 1");

    append_numbers(&second, 0);
    detach(&second);
    expect_lines("u", 1, " 7 7 7");
    detach(&first);
}

static void test_failure_of_a_head_start_fails_the_flush(void **state)
{
    struct handle handle = attach((struct table_plan){make_schema("t", "1:id:long 2:v:long"), .appends = true});
    char *obstacle = text_format("%s/s", (char *)*state);
    assert_int_equal(fclose(fopen(obstacle, "w")), 0);
    for (int i = 0; i < 8; i++)
        append_numbers(&handle, 0);
    assert_int_equal(remove(obstacle), 0);
    struct batch *orphans;
    assert_false(driver->flush(handle.writer, &orphans, &err));
    assert_non_null(strstr(err.message, "Not a directory"));
    detach(&handle);
    free(obstacle);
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

static void test_rows_that_die_slowly_are_rewritten_sooner(void **state)
{
    (void)state;
    struct handle handle = attach((struct table_plan){make_schema("t", "1:id:long!")});
    change(&handle, OP_INSERT, "1 2 3 4 5 6 7 8 9 10");
    change(&handle, OP_DELETE, "1");
    for (int commits = 2; commits < 64; commits++) {
        assert_false(driver->is_untidy(handle.table, TIDY_BUSY));
        change(&handle, OP_DELETE, "1");
    }
    assert_true(driver->is_untidy(handle.table, TIDY_BUSY));
    detach(&handle);
}

int main(void)
{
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
        TEST(test_head_start),
        TEST(test_failure_of_a_head_start_fails_the_flush),
        TEST(test_own_space),
        TEST(test_rows_that_die_slowly_are_rewritten_sooner),
        TEST(test_staging_during_alters),
        TEST(test_chunk_after_restart),
        TEST(test_chunk_without_a_field_that_returns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
