#include "engine/compact.h"
#include "cli/commands.h"
#include "cli/display.h"

static bool run_compact(const struct task *task, const struct arguments *arguments, struct error *err)
{
    bool purge = arguments->given & FLAG_PURGE;
    if (!compact_tasks(task, &arguments->tables, purge ? TIDY_PURGE : TIDY_FULL, err))
        return false;
    display_line("Compacted%s.", purge ? ", and old snapshots are gone with their files" : "");
    return true;
}

const struct command compact_command = {
    .name = "compact",
    .usage = "TARGET | SOURCE TARGET | -f task.yaml",
    .summary = "merge small files and apply all deletes now",
    .details = "Rewrites tables so that they have no deletes and few files, and returns when that is done. A running\n"
               "task does this itself when asked, and is not interrupted. The source is not needed.",
    .operands = OPERANDS_TASK_OR_TARGET,
    .flags = TASK_FLAGS | FLAG_TABLE | FLAG_PURGE,
    .run = run_compact,
};
