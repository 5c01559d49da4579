#include "base/report.h"

#include "base/buffer.h"

void report_add(struct report *report, enum finding_level level, const char *subject, const char *message,
                const char *fix)
{
    struct arena *arena = &report->arena;
    ARRAY_PUSH(report->findings,
               (struct finding){level, arena_text(arena, subject), arena_text(arena, message), arena_text(arena, fix)});
}

bool report_passed(const struct report *report)
{
    for (size_t i = 0; i < report->findings.count; i++)
        if (report->findings.items[i].level == FINDING_FAILED)
            return false;
    return true;
}

bool report_demand(const struct report *report, struct error *err)
{
    struct buffer failures = {0};
    for (size_t i = 0; i < report->findings.count; i++) {
        const struct finding *finding = &report->findings.items[i];
        if (finding->level == FINDING_FAILED)
            buffer_printf(&failures, "%s%s. Fix: %s", failures.size ? ". Also, " : "", finding->message, finding->fix);
    }
    bool ok = !failures.size || error_set(err, ERROR_FAILED, "%s", buffer_text(&failures));
    buffer_free(&failures);
    return ok;
}

void report_free(struct report *report)
{
    free(report->findings.items);
    arena_free(&report->arena);
    *report = (struct report){0};
}
