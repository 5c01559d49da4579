#include "engine/retire.h"

#include "base/log.h"
#include "engine/ends.h"
#include "engine/status.h"

static bool check_not_running(const struct ends *ends, struct error *err)
{
    const struct record_header *header = &ends->record.header;
    return !status_is_running(header) ||
           error_set(err, ERROR_FAILED, "the task %s is running as process %lld on %s. Stop it first", ends->task->name,
                     (long long)header->owner.pid, header->owner.host);
}

bool retire_task(const struct task *task, char **sentence, struct error *err)
{
    struct ends ends;
    struct error unrecorded;
    ends_init(&ends, task, task->name);
    bool readable = ends_open_target(&ends, &unrecorded);
    bool recorded = readable && ends.record.exists;
    bool ok = ends_open_source(&ends, NULL, err) &&
              (!recorded || (ends_match(&ends, err) && check_not_running(&ends, err))) &&
              task->source->retire(ends.source, sentence, err);
    if (ok && recorded) {
        /* The position stays, so that a later `sync` finds the gap and follows source.on_log_lost. */
        struct owner self = owner_self();
        ends.record.header.retired = true;
        ends.record.header.running = ends.record.header.enlisted = false;
        if (task->target->drop_cache)
            task->target->drop_cache(ends.target);
        readable = ends_claim(&ends, &self, &unrecorded);
    }
    if (ok && !readable)
        log_warning("the target was not told: %s", unrecorded.message);
    ends_close(&ends);
    return ok;
}
