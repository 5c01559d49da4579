#include "engine/engine.h"

#include "base/log.h"
#include "engine/feeds.h"

#define BLOCKED_TABLES_NAMED 5
#define MOST_SECOND_LOOKS 2

bool engine_create(const struct task *task, struct engine_options options, struct engine **created, struct error *err)
{
    struct engine *engine = memory_alloc(sizeof *engine);
    *engine =
        (struct engine){task, options, owner_self(), memory_zeroed(task->connection_count, sizeof *engine->feeds)};
    bool ok = latch_open(&engine->stop, err) && metrics_create(task, options.watched, &engine->metrics, err);
    for (size_t i = 0; i < task->connection_count; i++) {
        struct feed *feed = &engine->feeds[i];
        *feed = (struct feed){&task->connections[i], .cancel.fd = -1};
        inbox_init(&feed->inbox, task->memory / 16 / task->connection_count);
        ok = ok && latch_open(&feed->cancel, err);
    }
    if (ok)
        *created = engine;
    else
        engine_destroy(engine);
    return ok;
}

void engine_destroy(struct engine *engine)
{
    heartbeat_stop(engine->heartbeat);
    metrics_destroy(engine->metrics);
    for (struct feed *feed = engine->feeds; feed < engine->feeds + engine->task->connection_count; feed++) {
        inbox_destroy(&feed->inbox);
        latch_close(&feed->cancel);
        free(feed->once_position);
        free(feed->log_gap);
    }
    latch_close(&engine->stop);
    free(engine->feeds);
    free(engine);
}

void engine_stop(struct engine *engine)
{
    bool again = latch_is_set(&engine->stop);
    latch_set(&engine->stop);
    for (struct feed *feed = engine->feeds; feed < engine->feeds + engine->task->connection_count; feed++) {
        if (again || !feed->flowing)
            latch_set(&feed->cancel);
        inbox_wake(&feed->inbox);
    }
}

static bool check_none_blocked(const text_list *blocked, struct error *err)
{
    struct buffer names = {0};
    for (size_t i = 0; i < MIN(blocked->count, BLOCKED_TABLES_NAMED); i++)
        buffer_printf(&names, "%s%s", i ? ", " : "", blocked->items[i]);
    if (blocked->count > BLOCKED_TABLES_NAMED)
        buffer_printf(&names, " and %zu more", blocked->count - BLOCKED_TABLES_NAMED);
    bool ok = blocked->count == 0 || error_set(err, ERROR_FAILED,
                                               "%s %s blocked; all other tables are up to date. `calve status` "
                                               "says why, and what fixes it",
                                               buffer_text(&names), blocked->count == 1 ? "is" : "are");
    buffer_free(&names);
    return ok;
}

/* A log that nobody reads fills the source's disk, so no exit leaves one behind in silence. */
static void tell_retained(const struct tenure *tenure, const struct feed *feed)
{
    const struct task *task = tenure->task;
    const struct connection_record *known = record_find_connection(&tenure->end.record, feed->connection->label);
    char *sentence = NULL;
    struct error err;
    if (!known || !known->enlisted || task->source->leaves_nothing)
        return;
    if (!feed->end.source || !task->source->retained(feed->end.source, &sentence, &err))
        sentence = text_copy("the source keeps its log for this task until it runs again");
    if (sentence)
        log_info("%s%s%s. If the task will not run again, release that with `calve retire` and the same arguments",
                 task->has_several ? known->label : "", task->has_several ? ": " : "", sentence);
    free(sentence);
}

/* Leaves word for `status`, on top of the stored state. The target may be what failed, so this may fail too. */
static void record_end(struct engine *engine, const struct error *failure, bool running)
{
    struct target_end end;
    struct record_changes changes = {0};
    struct error err;
    target_end_init(&end, engine->task, engine->task->name);
    struct record_header *header = &end.record.header;
    if (target_end_open(&end, &err) && text_equal(header->owner.id.text, engine->self.id.text)) {
        header->running = running;
        text_replace(&header->failure, !failure || failure->kind == ERROR_CANCELLED ? NULL : failure->message);
        target_end_commit(&end, NULL, 0, &changes, &err);
    }
    target_end_close(&end);
}

static bool run_tenure(struct engine *engine, bool *again, struct error *err)
{
    struct tenure tenure;
    bool ok = tenure_begin(&tenure, engine, err);
    if (ok && engine->task->connection_count) /* a share can lose its last one to an edit */
        feeds_run(&tenure);
    if (tenure.failed)
        *err = tenure.failure;
    ok = ok && !tenure.failed;
    *again = !ok && failure_may_pass(engine, err, engine->failures);
    bool unrecorded = engine->claimed && (!ok || tenure.end.record.header.running);
    for (size_t i = 0;
         engine->claimed && !*again && (ok || err->kind != ERROR_FENCED) && i < engine->task->connection_count; i++)
        tell_retained(&tenure, &engine->feeds[i]);
    bool passed = ok && (latch_is_set(&engine->stop) || check_none_blocked(&tenure.blocked, err));
    tenure_end(&tenure);
    if (unrecorded)
        record_end(engine, ok ? NULL : err, *again);
    return passed;
}

bool engine_run(struct engine *engine, struct error *err)
{
    unsigned second_looks = 0;
    for (bool again; !run_tenure(engine, &again, err);) {
        /* An earlier owner's last commit can land between reading the record and seeing that owner gone. */
        if (!engine->claimed && err->kind == ERROR_CONFLICT && second_looks++ < MOST_SECOND_LOOKS)
            continue;
        if (!again && engine->failures && failure_may_pass(engine, err, 0))
            return error_wrap(err, "giving up after %u restarts without progress", engine->failures);
        if (!again)
            return latch_is_set(&engine->stop) && (err->kind == ERROR_CANCELLED || err->kind == ERROR_TRANSIENT);

        for (struct feed *feed = engine->feeds; feed < engine->feeds + engine->task->connection_count; feed++) {
            latch_clear(&feed->cancel);
            if (engine->heartbeat)
                heartbeat_report(engine->heartbeat, feed->connection, UNKNOWN_LAG, "target");
        }
        if (latch_wait(&engine->stop, failure_pause_ms(engine, err, engine->failures++))) {
            if (engine->claimed)
                record_end(engine, NULL, false);
            break;
        }
    }
    return true;
}
