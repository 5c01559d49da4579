#include "engine/engine.h"

#include "base/log.h"
#include "engine/flow.h"
#include "engine/start.h"
#include "engine/tables.h"

#define FIRST_PAUSE_MS 250
#define LONGEST_PAUSE_MS 20000
#define BLOCKED_TABLES_NAMED 5

bool engine_create(const struct task *task, struct engine_options options, struct engine **created, struct error *err)
{
    struct engine *engine = memory_alloc(sizeof *engine);
    *engine = (struct engine){.task = task, .options = options, .self = owner_self(), .abort.fd = -1};
    inbox_init(&engine->inbox, task->memory / 16);
    if (!latch_open(&engine->stop, err) || !latch_open(&engine->abort, err)) {
        engine_destroy(engine);
        return false;
    }
    *created = engine;
    return true;
}

void engine_destroy(struct engine *engine)
{
    heartbeat_stop(engine->heartbeat);
    inbox_destroy(&engine->inbox);
    latch_close(&engine->stop);
    latch_close(&engine->abort);
    free(engine->once_position);
    free(engine->log_gap);
    free(engine);
}

void engine_stop(struct engine *engine)
{
    bool again = latch_is_set(&engine->stop);
    latch_set(&engine->stop);
    if (again || !engine->flowing)
        latch_set(&engine->abort);
    inbox_wake(&engine->inbox);
}

static bool check_none_blocked(const struct run *run, struct error *err)
{
    struct buffer names = {0};
    size_t count = 0;
    for (size_t i = 0; i < run->tables.count; i++) {
        const struct table *table = run->tables.items[i];
        if (table->record->state == TABLE_BLOCKED && ++count <= BLOCKED_TABLES_NAMED)
            buffer_printf(&names, "%s%s", count > 1 ? ", " : "", table->name);
    }
    if (count > BLOCKED_TABLES_NAMED)
        buffer_printf(&names, " and %zu more", count - BLOCKED_TABLES_NAMED);
    bool ok = count == 0 || error_set(err, ERROR_FAILED,
                                      "%s %s blocked; all other tables are up to date. `calve status` "
                                      "says why, and what mends it",
                                      buffer_text(&names), count == 1 ? "is" : "are");
    buffer_free(&names);
    return ok;
}

/* A log that nobody reads fills the source's disk, so no exit leaves one behind in silence. */
static void tell_retained(const struct run *run)
{
    char *sentence = NULL;
    struct error err;
    if (!run->engine->claimed || !run->header->enlisted || run->source->leaves_nothing)
        return;
    if (!run->ends.source || !run->source->retained(run->ends.source, &sentence, &err))
        sentence = text_copy("the source keeps its log for this task until it runs again");
    if (sentence)
        log_info("%s. If the task will not run again, release that with `calve retire` and the same arguments",
                 sentence);
    free(sentence);
}

static bool may_pass(const struct engine *engine, const struct error *err)
{
    enum error_kind kind = err->kind;
    /* A source that was never reached is more likely a typing mistake than an outage. */
    return (kind == ERROR_CONFLICT ||
            (engine->claimed && (kind == ERROR_TRANSIENT || kind == ERROR_STALE || kind == ERROR_LOG_LOST))) &&
           engine->failures < engine->task->max_restarts && !latch_is_set(&engine->stop);
}

static bool run_once(struct engine *engine, bool *again, bool *recorded, struct error *err)
{
    const struct task *task = engine->task;
    struct run run = {.engine = engine, .task = task, .source = task->source, .target = task->target};
    ends_init(&run.ends, task, task->name);
    run.header = &run.ends.record.header;
    bool ok = run_start(&run, err);
    engine->flowing = ok;
    ok = ok && run_flow(&run, err) && (latch_is_set(&engine->stop) || check_none_blocked(&run, err));
    engine->flowing = false;
    if (!ok && err->kind == ERROR_LOG_LOST)
        text_replace(&engine->log_gap, err->message);
    *recorded = run.done;
    *again = !ok && may_pass(engine, err);

    reader_destroy(run.reader);
    run.reader = NULL;
    tables_free(&run);
    copier_destroy(run.copier);
    for (struct message *message; (message = inbox_take(&engine->inbox, 0)); message_destroy(message))
        if (message->kind == MESSAGE_CHUNK)
            run.target->stage_discard(run.ends.target, message->event.text);
    if (!*again && (ok || err->kind != ERROR_FENCED))
        tell_retained(&run);
    record_changes_clear(&run.changes);
    text_list_clear(&run.spent_parcels);
    text_list_clear(&run.spent_chunks);
    schema_list_clear(&run.unreleased);
    free(run.awaited);
    free(run.snapshot);
    ends_close(&run.ends);
    return ok;
}

/* Leaves word for `status`, on top of the stored state. The target may be what failed, so this may fail too. */
static void record_failure(struct engine *engine, const struct error *failure, bool running)
{
    struct ends ends;
    struct error err;
    ends_init(&ends, engine->task, engine->task->name);
    struct record_header *header = &ends.record.header;
    if (ends_open_target(&ends, &err) && text_equal(header->owner.id.text, engine->self.id.text)) {
        header->running = running;
        header->lag = UNKNOWN_LAG;
        text_replace(&header->waiting_on, running && failure->kind != ERROR_CONFLICT ? "source" : NULL);
        text_replace(&header->failure, failure->kind == ERROR_CANCELLED ? NULL : failure->message);
        ends_commit_header(&ends, &err);
    }
    ends_close(&ends);
}

bool engine_run(struct engine *engine, struct error *err)
{
    for (bool again, recorded; !run_once(engine, &again, &recorded, err);) {
        if (engine->claimed && !recorded)
            record_failure(engine, err, again);
        if (!again && engine->failures >= engine->task->max_restarts && engine->failures > 0)
            return error_wrap(err, "giving up after %u restarts without progress", engine->failures);
        if (!again)
            return latch_is_set(&engine->stop) && (err->kind == ERROR_CANCELLED || err->kind == ERROR_TRANSIENT);

        int64_t pause_ms = MIN((int64_t)FIRST_PAUSE_MS << MIN(engine->failures, 16), LONGEST_PAUSE_MS);
        engine->failures++;
        log_warning("%s. Starting again from the last checkpoint in %.3g s", err->message, (double)pause_ms / 1000);
        if (engine->heartbeat)
            heartbeat_report(engine->heartbeat, UNKNOWN_LAG, "source");
        heartbeat_expect_wait(engine->heartbeat, "source");
        latch_wait(&engine->stop, pause_ms);
    }
    return true;
}
