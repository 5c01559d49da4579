#include "base/buffer.h"
#include "load.h"

static struct task *load_urls(const char *source, const char *target)
{
    struct task *task;
    struct error err;
    assert_ok(task_load(&test_drivers, &(struct task_input){.source = source, .target = target}, &task, &err));
    return task;
}

static void assert_password(const struct task *task, const char *expected)
{
    struct arena arena = {0};
    struct error err;
    const char *password;
    assert_ok(options_secret(task->options, "source.password", &arena, &password, &err));
    if (!text_equal(password, expected))
        fail_msg("wanted %s, got %s", expected ? expected : "none", password ? password : "none");
    arena_free(&arena);
}

static bool selects(const struct task *task, const char *space, const char *name)
{
    struct selector selector = task_selector(task);
    return selector.selects(selector.self, space, name);
}

static void test_defaults(void **state)
{
    (void)state;
    struct task *task = load_urls("db://u:" SECRET "@h/shop", "./lake");
    assert_string_equal(task->name, "db_shop");
    assert_string_equal(task->connections[0].url, "db://host/shop");
    assert_string_equal(task->target_url, "./lake");
    assert_ptr_equal(task->source, &plain_source);
    assert_ptr_equal(task->target, &folder_target);
    assert_int_equal(task->read, READ_BOTH);
    assert_true(task->resync_on_log_lost && task->on_bad_row == BAD_ROW_BLOCK);
    assert_in_range(task->copy_connections, 2, 8);
    assert_int_equal(task->copy_rate, 0);
    assert_true(task->threads >= 1);
    assert_int_equal(task->memory, 512 * MIB);
    assert_int_equal(task->checkpoint_interval_ms, 10000);
    assert_int_equal(task->max_restarts, 10);
    assert_int_equal(options_number(task->options, "source.copy.chunk_size"), 128 * MIB);
    assert_string_equal(options_text(task->options, "target.existing"), "refuse");
    assert_password(task, NULL);
    assert_true(selects(task, "any", "table") && task_takes_key(task, true) && task_takes_key(task, false));
    task_free(task);
}

static void assert_loads_as_clean(struct bytes content)
{
    struct task *task;
    struct error err;
    assert_ok(try_load(content, NULL, &task, &err));
    assert_string_equal(task->name, "db_shop");
    assert_string_equal(task->target_url, "./lake");
    assert_password(task, "p@ss#1");
    assert_true(selects(task, "public", "orders") && !selects(task, "public", "lines"));
    assert_int_equal(task->read, READ_INCREMENTAL);
    assert_false(task->resync_on_log_lost);
    assert_int_equal(task->checkpoint_interval_ms, 2000);
    task_free(task);
}

static void test_files_as_people_save_them(void **state)
{
    (void)state;
    static const char *const files[] = {
        "source:\n  url: db://h/shop\n  password: p@ss#1\n  include: [public.orders]\n  read: incremental\n"
        "target:\n  url: ./lake\nruntime:\n  checkpoint_interval: 2s\n",

        "\xEF\xBB\xBF---\r\nsource:\r\n  url: DB://h/shop  # main\r\n  password: 'p@ss#1'\r\n  include: orders\r\n"
        "  exclude:\r\n  options:\r\n  copy:\r\n  read: INCREMENTAL\r\ntarget:\r\n  url: ./lake\r\n"
        "runtime.checkpoint_interval: 2 s\r\n---\r\n",

        "{\n\t\"source\":\t{\n\t\t\"url\":\"db:\\/\\/h\\/shop\",\n\t\t\"password\": \"p\\u0040ss#1\",\n"
        "\t\t\"include\": [\"public.orders\"], \"exclude\": null, \"options\": {}, \"read\": \"incremental\"\n\t},\n"
        "\t\"target\": {\"url\": \"./lake\"}, \"runtime\": {\"checkpoint_interval\": \"2000ms\", \"threads\": 2}\n}",

        "source: {url: 'db://h/shop', password: &p 'p@ss#1', options: {x: *p}, include: orders, read: incremental}\n"
        "target: {url: ./lake}\nruntime: {checkpoint_interval: 2s}",
    };
    for (size_t i = 0; i < COUNT_OF(files); i++)
        assert_loads_as_clean(bytes_of_text(files[i]));

    struct buffer utf16 = {0};
    buffer_puts(&utf16, "\xFF\xFE");
    for (const char *at = files[0]; *at; at++)
        buffer_append(&utf16, (char[]){*at, 0}, 2);
    assert_loads_as_clean(buffer_bytes(&utf16));
    assert_refused(bytes_of(utf16.data + 2, utf16.size - 2), NULL, "Save the file as UTF-8");
    buffer_free(&utf16);
}

static void test_refusals(void **state)
{
    (void)state;
    static const struct {
        const char *content, *setting, *message;
    } cases[] = {
        {"", NULL, "task.yaml: source.url is missing"},
        {"source: {url: 'db://h/a'}", NULL, "target.url is missing"},
        {"db://u:" SECRET "@h/a", NULL, "line 1: a task file must hold keys"},
        {"source: db://u:" SECRET "@h/a", NULL, "source is a section, which holds keys such as source.url"},
        {"sorce: {url: x}", NULL, "line 1: unknown key 'sorce'. The nearest valid key is 'source'"},
        {"source: {uri: x}", NULL, "nearest valid key is 'source.url'"},
        {ENDS "runtime:\n  treads: 2", NULL,
         "line 4: unknown key 'runtime.treads'. The nearest valid key is "
         "'runtime.threads'"},
        {ENDS "threads: 2", NULL, "nearest valid key is 'runtime.threads'"},
        {ENDS "name: a\nname: b", NULL, "line 4: name is given twice (also at task.yaml, line 3)"},
        {ENDS "source: {keys: with}", NULL, "line 3: source is given twice"},
        {ENDS "source.url: x", NULL, "source.url is given twice"},
        {ENDS "---\nname: a", NULL, "line 3: a second document"},
        {ENDS "name: \"a\\0b\"", NULL, "zero byte"},
        {ENDS "# caf\xE9\n\n", NULL, "line 3: invalid trailing UTF-8 octet"},
        {ENDS "runtime:\n\tthreads: 2", NULL, "line 4: not valid YAML"},
        {ENDS "runtime: &a {x: *a}", NULL, "longer than 256 bytes"},
        {ENDS "name: My-Shop", NULL,
         "line 3: the name must be 1 to 57 lower-case letters, digits and underscores, "
         "such as my_shop"},
        {ENDS, "name=", "the name must be"},
        {ENDS, "name=db://u:" SECRET "@h", "the name must be"},
        {ENDS, "name=a234567890123456789012345678901234567890123456789012345678", "the name must be"},
        {SOURCE_WITH("  password: @" SECRET), NULL, "line 4: not valid YAML"},
        {SOURCE_WITH("  password: #" SECRET), NULL, "line 4: source.password has no value"},
        {SOURCE_WITH("  password: !" SECRET "\n"), NULL, "line 4: ! marks a YAML tag"},
        {SOURCE_WITH("  password: &" SECRET "\n  keys: any"), NULL, "line 4: & marks a YAML anchor"},
        {SOURCE_WITH("  password: *" SECRET), NULL, "begins with * in single quotes"},
        {SOURCE_WITH("  password: {" SECRET "}"), NULL, "source.password takes one value"},
        {SOURCE_WITH("  password: '" SECRET "\n\n"), NULL, "line 4: not valid YAML"},
        {SOURCE_WITH("  password: ${" SECRET), NULL, "For a plain ${, write $${"},
        {SOURCE_WITH("  password: ${CALVE_TEST_UNSET}"), NULL, "variable CALVE_TEST_UNSET is not set"},
        {SOURCE_WITH("  password: ${file:missing}"), NULL, "line 4: source.password: cannot read missing"},
        {SOURCE_WITH("  password: ${file:/dev/zero}"), NULL, "larger than 64 KiB"},
        {"source: {password:" SECRET "}", NULL, "source.password must be followed by a colon and a space"},
        {SOURCE_WITH("  include: [*.orders]"), NULL, "begins with * in single quotes"},
        {SOURCE_WITH("  include: []"), NULL, "line 4: source.include is empty"},
        {SOURCE_WITH("  exclude:\n  - a\n  - /(/"), NULL, "line 6: source.exclude: the pattern '/(/'"},
        {SOURCE_WITH("  exclude: [[a]]"), NULL, "must be a list of texts"},
        {SOURCE_WITH("  options: sslmode=require"), NULL, "must hold names with values"},
        {ENDS, "source.read=" SECRET, "source.read must be one of: full+incremental, full, incremental"},
        {ENDS, "source.start=earliest", "source.start must be now"},
        {ENDS, "runtime.memory=64MB", "runtime.memory must be at least 64MiB"},
        {ENDS, "source.copy.chunk_size=8191", "at least 8KiB"},
        {ENDS, "runtime.threads=0", "at least 1, or auto"},
        {ENDS, "source.copy.connections=65", "at most 64"},
        {ENDS, "runtime.checkpoint_interval=10", "a duration with one unit"},
        {ENDS, "runtime.thread=1", "the command line: unknown key 'runtime.thread'"},
        {ENDS, "source.password:" SECRET "=", "source.password must be followed by ="},
        {ENDS, SECRET, "--set takes KEY=VALUE"},
        {ENDS, "source.exclude=a,b", "holds a comma"},
        {ENDS, "source.url=mysql://u:" SECRET "@h/a",
         "mysql:// is not a kind of source that Calve knows. It knows: db, "
         "database"},
        {ENDS, "source.url=" SECRET ":x@h/a", "the source is not a URL"},
        {ENDS, "source.url=host=h password=" SECRET, "the source is not a URL"},
        {"source: {url: 'db://h/'}\ntarget: {url: a}", NULL, "line 1: the URL names no database"},
        {ENDS, "target.url=db://u:" SECRET "@h/a", "db:// is not a kind of target"},
        {ENDS, "target.url=jdbc:db://u:" SECRET "@h/a", "the target is not a URL"},
        {ENDS, "source.urls.a=db://h/a", "line 1: source.url and source.urls are both given"},
        {"source.urls:\n  a: db://h/a\n  b: flat://h/b", NULL,
         "line 3: source.urls.b: it is a flat source, but a is a db one"},
        {"source.urls:\n  a: db://h/a\n  b: DB://h/a", NULL, "line 3: source.urls.b: it is also the URL of a"},
        {"target.url: x\nsource.urls: {a: 'db://u:" SECRET "@h/'}", NULL, "line 2: source.urls.a: the URL names no"},
        {"source.urls: {a: 'x://u:" SECRET "@h/a'}", NULL, "source.urls.a: x:// is not a kind of source"},
        {"source.urls: {a.b: 'db://h/a'}", NULL, "a label must be 1 to 64 letters"},
        {"source.urls: {'db://u:" SECRET "@h/a': x}", NULL, "a label must be"},
        {"source.urls: {db://u:" SECRET "@h/a}", NULL, "has no value"},
        {"source.urls: ['db://u:" SECRET "@h/a']", NULL, "source.urls must hold names with values"},
        {"source.urls: {}\ntarget.url: x", NULL, "source.url is missing"},
        {"target.url: x\nsource.urls: {EU-West: 'db://h/a', eu_west_72d18b2b: 'db://h/b'}", NULL,
         "would share the name"},
        {ENDS, "ddl.add_column=skip", "ddl.add_column must be one of: apply, ignore, stop"},
        {ENDS "ddl: {add_colum: stop}", NULL,
         "line 3: unknown key 'ddl.add_colum'. The nearest valid key is 'ddl.add_column'"},
        {ENDS, "target.url=", "the target is empty"},
        {ENDS, "target.url=~bob/lake", "Write the whole path"},
        {ENDS "target.existing: refuse", "target.url=queue://h", "unknown key 'target.existing'"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(bytes_of_text(cases[i].content), cases[i].setting, cases[i].message);
}

static void test_limits(void **state)
{
    (void)state;
    static const struct {
        const char *start, *repeated;
        size_t times;
        const char *message;
    } cases[] = {
        {"", "# comment\n", 500000, "larger than 4096 KiB"},
        {"a: ", "[", 1000000, "nested more than 32 deep"},
        {"a:\n", "- &a b\n", 2000, "more than 1000 anchors"},
        {"a:\n", "- b\n", 200000, "more than 200,000 values"},
        {ENDS "name: ", "a", 70000, "a value may hold at most 64 KiB"},
        {ENDS "source.include: ", "a", 5000, "a pattern may hold at most 4096 bytes"},
        {ENDS "tables:\n- match: a\n  into: a.", "b", 1100, "a name may hold at most 1024 bytes"},
        {ENDS "tables:\n- match: a\n  partition_by:\n", "  - a\n", 33, "it may have at most 32 terms"},
    };
    struct buffer content = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        content.size = 0;
        buffer_puts(&content, cases[i].start);
        for (size_t n = 0; n < cases[i].times; n++)
            buffer_puts(&content, cases[i].repeated);
        assert_refused(buffer_bytes(&content), NULL, cases[i].message);
    }

    content.size = 0;
    buffer_puts(&content, "k0: &k0 x\n");
    for (int level = 1; level < 60; level++)
        buffer_printf(&content, "k%d: &k%d {a: *k%d, b: *k%d}\n", level, level, level - 1, level - 1);
    assert_refused(buffer_bytes(&content), NULL, "with its aliases written out");
    buffer_free(&content);
}

static void test_references(void **state)
{
    (void)state;
    static const struct {
        const char *setting, *password;
    } cases[] = {
        {"source.password=<${CALVE_TEST_VALUE}>", "<a: #b ${C}>"},
        {"source.password=$${CALVE_TEST_UNSET} $a $$ $", "${CALVE_TEST_UNSET} $a $$ $"},
        {"source.password=[a=b]", "[a=b]"},
        {"source.password=${file:password}", " first "},
    };
    write_file("password", bytes_of_text("\xEF\xBB\xBF first \r\n"));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct task *task = load(SOURCE_WITH("  password: ${CALVE_TEST_UNSET}"), cases[i].setting);
        assert_password(task, cases[i].password);
        task_free(task);
    }
}

static void test_a_password_file_is_read_again_but_a_pipe_is_not(void **state)
{
    (void)state;
    write_file("password", bytes_of_text("first\n"));
    struct task *task = load(ENDS, "source.password=${file:password}");
    write_file("password", bytes_of_text("second\n"));
    assert_password(task, "second");
    task_free(task);

    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(write(ends[1], "piped\n", 6), 6);
    close(ends[1]);
    char *setting = text_format("source.password=${file:/dev/fd/%d}", ends[0]);
    task = load(ENDS, setting);
    assert_password(task, "piped");
    close(ends[0]);
    free(setting);
    task_free(task);
}

static void test_flags_override_the_file(void **state)
{
    (void)state;
    write_file("task.yaml", bytes_of_text(SOURCE_WITH("  include: a\n  exclude: b\n  options: {x.y: 1, z: 2}")));
    char *include[] = {"b", "c", "d"};
    char *settings[] = {"source.exclude=[c, '*.e']", "source.options.x.y=3",  "source.options={w: 4}",
                        "runtime.threads=9",         "runtime.threads=3",     "runtime.memory=64MiB",
                        "source.keys=without",       "source.copy.rate=5000", "runtime.on_bad_row=Stop"};
    struct task_input input = {"task.yaml", "db://h/${x}", "~/lake", .include = {include, COUNT_OF(include)},
                               .settings = {settings, COUNT_OF(settings)}};
    struct task *task;
    struct error err;
    assert_ok(task_load(&test_drivers, &input, &task, &err));

    assert_string_equal(task->connections[0].url, "db://host/${x}");
    assert_string_equal(task->target_url, "/home/ada/lake");
    assert_true(!selects(task, "s", "a") && selects(task, "s", "b") && !selects(task, "s", "c"));
    assert_true(task_takes_key(task, false) && !task_takes_key(task, true) && task->on_bad_row == BAD_ROW_STOP);
    assert_int_equal(task->threads, 3);
    assert_int_equal(task->copy_connections, 1);
    assert_int_equal(task->copy_rate, 5000);

    const char *const expected[] = {"z", "2", "x.y", "3", "w", "4"};
    size_t count;
    const char *const *members = options_items(task->options, "source.options", &count);
    assert_int_equal(count, COUNT_OF(expected));
    for (size_t i = 0; i < count; i++)
        assert_string_equal(members[i], expected[i]);
    task_free(task);
}

static void test_a_target_alone(void **state)
{
    (void)state;
    struct task *task;
    struct error err;
    struct task_input input = {.target = "QUEUE://h"};
    assert_false(task_load(&test_drivers, &input, &task, &err));
    input.source_optional = true;
    assert_ok(task_load(&test_drivers, &input, &task, &err));
    assert_true(!task->source && !task->name && task->target == &queue_target);
    assert_string_equal(task->target_url, "queue://h");
    task_free(task);
}

/* The hashes are XXH32 of "db_" and the database. A change here would orphan every task with such a name. */
static void test_derived_names(void **state)
{
    (void)state;
    static const struct {
        const char *url, *name;
    } cases[] = {
        {"db://h/my_shop", "db_my_shop"},
        {"db://h/my-shop", "db_my_shop_ceba3aa2"},
        {"db://h/My_Shop", "db_my_shop_0af88ab9"},
        {"db://h/é", "db____8f6f76cd"},
        {"db://h/a23456789012345678901234567890123456789012345678901234",
         "db_a23456789012345678901234567890123456789012345678901234"},
        {"db://h/a234567890123456789012345678901234567890123456789012345",
         "db_a23456789012345678901234567890123456789012345_1b7c88d1"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct task *task = load_urls(cases[i].url, "lake");
        assert_string_equal(task->name, cases[i].name);
        task_free(task);
    }
}

static void test_included_names_must_exist(void **state)
{
    (void)state;
    static const struct {
        const char *include, *missing;
    } cases[] = {
        {"source.include=[public.orders, orders, 'later_*', /x/]", NULL},
        {"source.include=public.left_out", NULL},
        {"source.include=public.Orders", "public.Orders"},
        {"source.include=[orders, lines]", "the table lines"},
    };
    schema_list tables = {0};
    ARRAY_PUSH(tables, schema_create("public", "orders", 1));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct task *task = load(SOURCE_WITH("  exclude: '*.left_*'"), cases[i].include);
        struct error err = {0};
        assert_int_equal(task_check_names(task, &tables, &err), !cases[i].missing);
        assert_true(!cases[i].missing || strstr(err.message, cases[i].missing));
        task_free(task);
    }
    schema_list_clear(&tables);
}

static void test_several_urls(void **state)
{
    (void)state;
    setenv("CALVE_TEST_URL", "DATABASE://u:" SECRET "@west/a", 1);
    struct task *task = load("target.url: lake\nsource:\n  password: p\n  urls:\n    east: db://east/b\n"
                             "    EU-West: ${CALVE_TEST_URL}\n",
                             "source.urls.default=db://third/c");
    static const struct {
        const char *label, *given, *url, *database, *name;
    } expected[] = {
        {"east", "db://east/b", "db://host/b", "b", "db_a_east"},
        {"EU-West", "database://u:" SECRET "@west/a", "db://host/a", "a", "db_a_eu_west_72d18b2b"},
        {"default", "db://third/c", "db://host/c", "c", "db_a"},
    };
    assert_string_equal(task->name, "db_a");
    assert_int_equal(task->connection_count, COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        const struct connection *connection = &task->connections[i];
        assert_string_equal(connection->label, expected[i].label);
        assert_string_equal(options_text(connection->options, "source.url"), expected[i].given);
        assert_string_equal(options_text(connection->options, "source.password"), "p");
        assert_string_equal(connection->url, expected[i].url);
        assert_string_equal(connection->database, expected[i].database);
        assert_string_equal(connection->name, expected[i].name);
    }
    task_free(task);

    task = load("target.url: lake\nname: a23456789012345678901234567890123456789012345678901234567",
                "source={urls: {one: db://h/a, two: db://h/b}}");
    assert_int_equal(strlen(task->connections[0].name), 57);
    assert_string_not_equal(task->connections[0].name, task->connections[1].name);
    task_free(task);

    struct buffer content = {0};
    for (int i = 0; i <= 256; i++)
        buffer_printf(&content, "source.urls.c%d: db://h/d%d\n", i, i);
    assert_refused(buffer_bytes(&content), NULL, "line 257: source.urls.c256: there may be at most 256 connections");
    buffer_free(&content);
}

static void test_the_selection_changes_with_its_keys_alone(void **state)
{
    (void)state;
    static const struct {
        const char *setting;
        bool same;
    } cases[] = {
        {"source.include=[b, a]", true},
        {"runtime.threads=2", true},
        {"tables=[{match: a, key: id}]", true},
        {"source.include=[ab]", false},
        {"source.include=[a, b, c]", false},
        {"source.exclude=", false},
        {"source.keys=with", false},
        {"source={include: a, exclude: [b, c]}", false},
    };
    const char *content = SOURCE_WITH("  include: [a, b]\n  exclude: c");
    struct task *before = load(content, NULL);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct task *task = load(content, cases[i].setting);
        assert_int_equal(text_equal(task_selection(task), task_selection(before)), cases[i].same);
        task_free(task);
    }
    task_free(before);
}

static void test_printed_keys(void **state)
{
    (void)state;
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    task_print_keys(&test_drivers, false, out);
    task_print_keys(&test_drivers, true, out);
    fclose(out);
    assert_non_null(strstr(text, "  runtime.threads (number or auto; default auto)\n      Threads that"));
    assert_non_null(
        strstr(text, "| `target.existing` | refuse, replace | `refuse` | A table that is there already. |\n"));
    free(text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_defaults),
        cmocka_unit_test(test_files_as_people_save_them),
        cmocka_unit_test(test_refusals),
        cmocka_unit_test(test_limits),
        cmocka_unit_test(test_references),
        cmocka_unit_test(test_a_password_file_is_read_again_but_a_pipe_is_not),
        cmocka_unit_test(test_flags_override_the_file),
        cmocka_unit_test(test_a_target_alone),
        cmocka_unit_test(test_derived_names),
        cmocka_unit_test(test_included_names_must_exist),
        cmocka_unit_test(test_several_urls),
        cmocka_unit_test(test_the_selection_changes_with_its_keys_alone),
        cmocka_unit_test(test_printed_keys),
    };
    return cmocka_run_group_tests(tests, enter_folder, test_folder_remove);
}
