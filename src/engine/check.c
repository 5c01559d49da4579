#include "engine/check.h"

#include "engine/ends.h"

static bool note(struct report *report, const char *subject, bool ok, const struct error *err)
{
    if (!ok)
        report_add(report, FINDING_FAILED, subject, err->message, NULL);
    return ok;
}

static void check_target_tables(const struct ends *ends, const schema_list *tables, struct report *report)
{
    for (size_t i = 0; i < tables->count; i++) {
        const struct schema *schema = tables->items[i];
        struct error err;
        char *subject = text_format("%s.%s", schema->space, schema->name);
        note(report, subject, ends->task->target->admit(ends->target, schema->space, schema->name, &err), &err);
        free(subject);
    }
}

void check_task(const struct task *task, bool fix, struct report *report)
{
    struct ends ends;
    struct error err;
    schema_list tables = {0};
    ends_init(&ends, task, task->name);
    bool target_ok =
        note(report, "target", ends_open_target(&ends, &err) && task->target->check(ends.target, report, &err), &err);
    if (note(report, "source", ends_open_source(&ends, NULL, &err) && ends_list_tables(&ends, &tables, &err), &err)) {
        note(report, "tables", task_check_names(task, &tables, &err), &err);
        note(report, "source", task->source->check(ends.source, &tables, fix, report, &err), &err);
        note(report, "task", ends_match(&ends, &err), &err);
        /* The driver has reported the rest of what this finds; only a name that is taken is new. */
        if (report_passed(report) && ends.source_config.uses_log)
            note(report, "task", task->source->admit(ends.source, !ends.record.header.enlisted, &err), &err);
        if (target_ok)
            check_target_tables(&ends, &tables, report);
    }
    schema_list_clear(&tables);
    ends_close(&ends);
}
