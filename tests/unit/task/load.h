/* Loading task files from texts, in a folder of their own. */
#pragma once

#include "check.h"

#include <unistd.h>

#include "drivers.h"

#define ENDS "source: {url: 'db://h/shop'}\ntarget: {url: ./lake}\n"
#define SOURCE_WITH(lines) "target: {url: ./lake}\nsource:\n  url: db://h/shop\n" lines
#define SECRET "hunter2"

static int enter_folder(void **state)
{
    setenv("HOME", "/home/ada", 1);
    setenv("CALVE_TEST_VALUE", "a: #b ${C}", 1);
    unsetenv("CALVE_TEST_UNSET");
    return test_folder_create(state) || chdir(*state);
}

static void write_file(const char *path, struct bytes content)
{
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(content.data, 1, content.size, file), content.size);
    assert_int_equal(fclose(file), 0);
}

/* `setting` may be NULL. */
static bool try_load(struct bytes content, const char *setting, struct task **task, struct error *err)
{
    write_file("task.yaml", content);
    struct task_input input = {.file = "task.yaml", .settings = {(char **)&setting, setting != NULL}};
    return task_load(&test_drivers, &input, task, err);
}

static struct task *load(const char *content, const char *setting)
{
    struct task *task;
    struct error err;
    assert_ok(try_load(bytes_of_text(content), setting, &task, &err));
    return task;
}

static void assert_refused(struct bytes content, const char *setting, const char *message)
{
    struct task *task;
    struct error err = {0};
    if (try_load(content, setting, &task, &err) || !strstr(err.message, message) || strstr(err.message, SECRET))
        fail_msg("wanted \"%s\", got \"%s\"", message, err.message);
    assert_int_equal(err.kind, ERROR_USAGE);
}
