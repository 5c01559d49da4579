#include "cli/commands.h"
#include "cli/display.h"
#include "engine/preview.h"

static const char *const level_names[] = {
    [FINDING_OK] = "ok", [FINDING_NOTE] = "note", [FINDING_FIXED] = "fixed", [FINDING_FAILED] = "failed"};

static void print_json(const struct report *report)
{
    json_t *findings = json_array();
    for (size_t i = 0; i < report->findings.count; i++) {
        const struct finding *finding = &report->findings.items[i];
        json_array_append_new(findings, json_pack("{ss ss ss ss?}", "level", level_names[finding->level], "subject",
                                                  finding->subject, "message", finding->message, "fix", finding->fix));
    }
    json_t *document = json_pack("{sb so}", "passed", report_passed(report), "findings", findings);
    display_json(document);
    json_decref(document);
}

static void print_text(const struct report *report)
{
    for (size_t i = 0; i < report->findings.count; i++) {
        const struct finding *finding = &report->findings.items[i];
        display_line("%-7s %s: %s", level_names[finding->level], finding->subject, finding->message);
        if (finding->fix)
            display_line("        %s %s", finding->level == FINDING_FIXED ? "ran:" : "fix:", finding->fix);
    }
    display_line("%s", report_passed(report) ? "The task is ready to run." : "The task is not ready; fix what failed.");
}

static bool run_check(const struct task *task, const struct arguments *arguments, struct error *err)
{
    struct report report = {0};
    check_task(task, arguments->given & FLAG_FIX, &report);
    (arguments->given & FLAG_JSON ? print_json : print_text)(&report);
    bool ok = report_passed(&report) || fail_quietly(err);
    report_free(&report);
    return ok;
}

const struct command check_command = {
    .name = "check",
    .usage = "[SOURCE] TARGET | -f task.yaml",
    .summary = "test connections, privileges and log settings",
    .details = "Tests both ends of the task, and gives each failure with the statement that fixes it. It changes\n"
               "nothing without --fix, and exits 1 if anything failed.",
    .operands = OPERANDS_TASK_OR_TARGET,
    .flags = TASK_FLAGS | FLAG_FIX | FLAG_JSON,
    .run = run_check,
};
