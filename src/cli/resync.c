#include "cli/commands.h"
#include "cli/display.h"
#include "engine/requests.h"

static bool run_resync(const struct task *task, const struct arguments *arguments, struct error *err)
{
    bool running;
    if (arguments->tables.count == 0)
        return error_set(err, ERROR_USAGE, "say which table to copy again: --table SCHEMA.TABLE");
    if (!request_resync(task, &arguments->tables, &running, err))
        return false;
    for (size_t i = 0; i < arguments->tables.count; i++)
        display_line("%s will be copied again %s.", arguments->tables.items[i],
                     running ? "now; `calve status` shows how far that is" : "when `calve sync` next runs");
    return true;
}

const struct command resync_command = {
    .name = "resync",
    .usage = "SOURCE TARGET --table NAME | -f task.yaml --table NAME",
    .summary = "copy a table again, while the others go on",
    .details =
        "Asks the task to copy a table again: at once if it is running, and else at its next start. Readers keep\n"
        "the table's last good state until the new copy is complete.",
    .operands = OPERANDS_TASK,
    .flags = TASK_FLAGS | FLAG_TABLE,
    .run = run_resync,
};
