#include "engine/retire.h"
#include "cli/commands.h"
#include "cli/display.h"

static bool run_retire(const struct task *task, const struct arguments *arguments, struct error *err)
{
    (void)arguments;
    char *sentence;
    if (!retire_task(task, &sentence, err))
        return false;
    display_line("The task %s is retired: %s. The copied data stays.", task->name, sentence);
    free(sentence);
    return true;
}

const struct command retire_command = {
    .name = "retire",
    .usage = "SOURCE TARGET | -f task.yaml",
    .summary = "release what the task keeps in the source; the data stays",
    .details = "Removes the task's replication slot and publication, so that the source stops retaining its log. It\n"
               "works even if the target is lost. A later `calve sync` copies every table again.",
    .operands = OPERANDS_TASK,
    .flags = TASK_FLAGS,
    .run = run_retire,
};
