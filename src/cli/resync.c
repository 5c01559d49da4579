#include "cli/commands.h"
#include "cli/display.h"
#include "engine/requests.h"

static bool run_resync(const struct task *task, const struct arguments *arguments, struct error *err)
{
    bool running;
    bool rejects = arguments->given & FLAG_REJECTS;
    if (arguments->tables.count == 0 && !rejects)
        return error_set(err, ERROR_USAGE, "say which table to copy again: --table SCHEMA.TABLE");
    if (!request_resync(task, rejects ? REQUEST_REJECTS : REQUEST_RESYNC, &arguments->tables, &running, err))
        return false;
    const char *when = running ? "now; `calve status` shows how far that is" : "when `calve sync` next runs";
    if (rejects)
        display_line("Rejected rows will be read again %s.", when);
    for (size_t i = 0; !rejects && i < arguments->tables.count; i++)
        display_line("%s will be copied again %s.", arguments->tables.items[i], when);
    return true;
}

const struct command resync_command = {
    .name = "resync",
    .usage = "SOURCE TARGET --table NAME | -f task.yaml --table NAME",
    .summary = "copy a table again, while the others go on",
    .details =
        "Asks the task to copy a table again: at once if it is running, and else at its next start. Readers keep\n"
        "the table's last good state until the new copy is complete. The name of a merged table means all its shards.",
    .operands = OPERANDS_TASK,
    .flags = TASK_FLAGS | FLAG_TABLE | FLAG_REJECTS,
    .run = run_resync,
};
