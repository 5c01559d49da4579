/* Loads the input as a task file, and as a --set. */
#include <sys/mman.h>
#include <unistd.h>

#include "task/drivers.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void load(const struct task_input *input)
{
    struct task *task;
    struct error err;
    if (!task_load(&test_drivers, input, &task, &err)) {
        if (err.kind != ERROR_USAGE || !err.message[0])
            abort();
        return;
    }
    if (!task->name || strspn(task->name, "abcdefghijklmnopqrstuvwxyz0123456789_") != strlen(task->name) ||
        !task->copy_connections)
        abort();
    struct selector selector = task_selector(task);
    selector.selects(selector.self, "public", "orders");
    task_free(task);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* ${file:...} would read whatever path the fuzzer invents. */
    if (memmem(data, size, "file:", strlen("file:")))
        return 0;
    int file = memfd_create("task", 0);
    if (write(file, data, size) != (ssize_t)size)
        abort();
    char *path = text_format("/proc/self/fd/%d", file);
    load(&(struct task_input){.file = path, .source = "db://h/shop", .target = "lake"});
    free(path);
    close(file);

    static const char *const starts[] = {"",
                                         "source.include=",
                                         "source.options=",
                                         "source.url=db://h/",
                                         "target.url=",
                                         "runtime.memory=",
                                         "source.password="};
    char *setting = text_format("%s%.*s", starts[size % COUNT_OF(starts)], (int)size, (const char *)data);
    load(&(struct task_input){.source = "db://h/shop", .target = "lake", .settings = {&setting, 1}});
    free(setting);
    return 0;
}
