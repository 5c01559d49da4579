#include "engine/start.h"

#include "base/clock.h"
#include "base/fault.h"
#include "base/log.h"
#include "engine/checkpoint.h"
#include "engine/errands.h"
#include "engine/lender.h"
#include "engine/requests.h"
#include "engine/survey.h"
#include "engine/tables.h"
#include "engine/watches.h"

static bool store_connection(struct run *run, struct error *err)
{
    struct record_changes changes = {0};
    record_put_connection(&changes, run->connection);
    bool ok = tenure_commit(run->tenure, run->feed, NULL, 0, &changes, err);
    record_changes_clear(&changes);
    return ok;
}

/* The first run of a process finds its source open, and enrolled. */
static bool connect(struct run *run, struct error *err)
{
    if (run->feed->end.source)
        return true;
    run_leave(run);
    if (!run_return(run, feed_connect(run->feed, run->connection, err)))
        return false;
    feed_enrol(run->feed, run->connection);
    return store_connection(run, err);
}

/* ---- The log ---- */

static void forget_progress(struct run *run, const char *reason)
{
    for (size_t i = 0; i < run->tables.count; i++) {
        text_replace(&run->tables.items[i]->watch_from, NULL);
        if (run->tables.items[i]->may_resume)
            table_copy_despite_gap(run, run->tables.items[i], reason);
    }
}

static bool open_stream(struct run *run, struct error *err)
{
    struct feed *feed = run->feed;
    struct reader *reader = NULL;
    run_leave(run);
    bool ok = run_return(run, reader_open(run->source, &feed->end.config, run->connection->position, &feed->cancel,
                                          &feed->inbox, &reader, err));
    run->reader = reader;
    return ok;
}

static bool enlist(struct run *run, struct error *err)
{
    const struct source_end *end = &run->feed->end;
    const char *task_id = run->tenure->end.record.header.task_id;
    bool begins_empty = run->task->read == READ_INCREMENTAL && run->tables.count == 0;
    schema_list found = {0};
    schema_list fit = {0};
    char *position = NULL;
    run_expect_wait(run, "an open transaction");
    run_leave(run);
    bool ok = source_end_list(end, false, &found, err);
    for (size_t i = 0; i < found.count; i++)
        if (!found.items[i]->problem)
            ARRAY_PUSH(fit, found.items[i]);
    ok = ok && run->source->enlist(end->source, task_id, &fit, &position, err);
    if (ok)
        fault_point("start.enlisted");
    const char *start = begins_empty ? run->task->start : run->source->replays ? "earliest" : NULL;
    if (ok && start) {
        text_replace(&position, NULL);
        ok = run->source->seek(end->source, start, &position, err);
    }
    run_return(run, ok);
    free(fit.items);
    schema_list_clear(&found);
    run->connection->position = position;
    run->begin_empty = begins_empty;
    forget_progress(run, "the source's log begins anew");
    return ok;
}

/* The record gives up its position first, so that no crash can pair that position with the new log. */
static bool give_up_position(struct run *run, struct error *err)
{
    if (!run->task->resync_on_log_lost)
        return error_set(err, ERROR_FAILED,
                         "%s. Changes were missed, and source.on_log_lost is stop. To copy every table again and carry "
                         "on, run once with --set source.on_log_lost=resync",
                         err->message);
    source_end_blame(&run->feed->end, err);
    log_warning("%s. Every table will be copied again", err->message);
    text_replace(&run->connection->position, NULL);
    text_replace(&run->feed->once_position, NULL);
    if (!store_connection(run, err))
        return false;
    text_replace(&run->feed->log_gap, NULL);
    return true;
}

static bool resume_stream(struct run *run, struct error *err)
{
    const char *gap = run->feed->log_gap;
    return (gap ? error_set(err, ERROR_LOG_LOST, "%s", gap) : open_stream(run, err)) ||
           (err->kind == ERROR_LOG_LOST && give_up_position(run, err));
}

static bool begin_copies(struct run *run, struct error *err)
{
    return copier_create(&run->feed->end, run->snapshot, &run->feed->inbox, &run->tenure->copy_limits, &run->copier,
                         err) &&
           (run->engine->options.part.count < 2 || !errands_are_possible(run->task) ||
            lender_start(run->task, run->copier, &run->lender, err)) &&
           requests_obey(run, err) && watches_refresh(run, err) && survey_tables(run, NULL, err);
}

static bool start_with_log(struct run *run, struct error *err)
{
    if (run->connection->position && !resume_stream(run, err))
        return false;
    bool fresh = !run->connection->position;
    run->stream_behind_us = fresh ? 0 : -1;
    if (run->task->start && run->tables.count && !run->feed->failures && !run->source->replays)
        log_info("the task has run before, so it goes on from where it was and not from %s", run->task->start);
    run->recalls = !fresh && run->source->recall && !text_equal(run->connection->selection, task_selection(run->task));
    if (run->recalls)
        reader_recall(run->reader);
    return (!fresh || (enlist(run, err) && open_stream(run, err))) && begin_copies(run, err) &&
           reader_start(run->reader, run->target->checkpoint_bytes, err) && (!fresh || checkpoint_start(run, err));
}

/* The session that holds the snapshot sees nothing newer, so the survey finds the tables as they are in it. */
static bool start_without_log(struct run *run, struct error *err)
{
    forget_progress(run, NULL);
    return ASK_SOURCE(run, freeze, NULL, &run->snapshot, err) && begin_copies(run, err);
}

bool run_start(struct run *run, struct error *err)
{
    const char *label = run->feed->connection->label;
    run->stream_behind_us = -1;
    if (!record_load(run->target, run->tenure->end.target, label, &run->record, err))
        return tenure_fail(run->tenure, run->feed, err);
    run->connection = record_connection(&run->record, label);
    tables_load(run);
    bool ok = connect(run, err) && (run->feed->end.config.uses_log ? start_with_log : start_without_log)(run, err);
    run->stream_behind_us = run->reader ? run->stream_behind_us : 0;
    run->cut_due_ms = clock_steady_ms() + run->task->checkpoint_interval_ms;
    return ok;
}

void run_end(struct run *run)
{
    run_leave(run);
    reader_destroy(run->reader);
    run->reader = NULL;
    for (size_t i = 0; i < run->tables.count; i++)
        table_end_job(run, run->tables.items[i]);
    lender_stop(run->lender);
    copier_destroy(run->copier);
    run_return(run, true);
    tables_free(run);
    watches_free(run);
    for (struct message *message; (message = inbox_take(&run->feed->inbox, 0)); message_destroy(message))
        if (message->kind == MESSAGE_CHUNK)
            run->target->stage_discard(run->tenure->end.target, message->event.text);
    for (size_t i = 0; i < run->unreleased.count; i++)
        schema_release(run->unreleased.items[i].schema);
    free(run->unreleased.items);
    record_changes_clear(&run->changes);
    text_list_clear(&run->spent_parcels);
    text_list_clear(&run->spent_chunks);
    map_free(&run->newcomers);
    free(run->newcomers_by);
    free(run->awaited);
    free(run->snapshot);
    record_free(&run->record);
}
