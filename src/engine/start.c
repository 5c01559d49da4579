#include "engine/start.h"

#include "base/clock.h"
#include "base/fault.h"
#include "base/log.h"
#include "engine/checkpoint.h"
#include "engine/held.h"
#include "engine/requests.h"
#include "engine/status.h"
#include "engine/survey.h"
#include "engine/tables.h"

#define OWNER_POLL_MS 250

/* ---- Becoming the owner ---- */

static bool await_previous_owner(struct run *run, struct error *err)
{
    const struct record_header *header = run->header;
    if (run->engine->options.take_over || !status_is_running(header))
        return true;
    log_info("the task was last run by process %lld on %s; waiting to see whether that has ended",
             (long long)header->owner.pid, header->owner.host);
    int64_t heartbeat_us = header->heartbeat_us;
    int64_t deadline_ms = clock_steady_ms() + HEARTBEAT_LAPSE_MS;
    while (status_is_running(header) && clock_steady_ms() < deadline_ms) {
        if (header->heartbeat_us != heartbeat_us)
            return error_set(err, ERROR_FAILED,
                             "the task %s is running as process %lld on %s. Stop that one first, or use --take-over",
                             run->task->name, (long long)header->owner.pid, header->owner.host);
        if (latch_wait(&run->engine->abort, OWNER_POLL_MS))
            return error_set(err, ERROR_CANCELLED, "stopped");
        if (!ends_reload_record(&run->ends, err))
            return false;
    }
    return true;
}

static bool check_selection(struct run *run, struct error *err)
{
    schema_list tables = {0};
    bool ok = ends_list_tables(&run->ends, &tables, err) && task_check_names(run->task, &tables, err);
    if (ok && tables.count == 0)
        log_warning("no table of the source is selected yet");
    schema_list_clear(&tables);
    return ok;
}

static bool claim(struct run *run, struct error *err)
{
    struct engine *engine = run->engine;
    struct record_header *header = run->header;
    bool uses_log = run->ends.source_config.uses_log;
    if (engine->claimed && !text_equal(header->owner.id.text, engine->self.id.text))
        return error_set(err, ERROR_FENCED, "another process has taken over the task %s", run->task->name);
    if (!ends_open_source(&run->ends, &engine->abort, err) || !ends_match(&run->ends, err) ||
        (uses_log && !run->source->admit(run->ends.source, !header->enlisted, err)) ||
        (!run->ends.record.exists && !check_selection(run, err)) ||
        (!engine->claimed && !await_previous_owner(run, err)))
        return false;

    run->follows_crash = header->running || header->failure;
    if (!header->task_id)
        header->task_id = text_copy(random_uuid().text);
    text_replace(&header->source_url, run->task->source_url);
    text_replace(&header->source_identity, run->ends.identity);
    text_replace(&header->waiting_on, "source");
    text_replace(&header->failure, NULL);
    if (!uses_log)
        text_replace(&header->position, NULL);
    header->enlisted = header->enlisted || uses_log;
    header->retired = false;
    header->running = true;
    header->lag = UNKNOWN_LAG;
    if (!ends_claim(&run->ends, &engine->self, err))
        return false;
    engine->claimed = true;
    fault_point("start.claimed");
    tables_sweep(run, NULL);
    return engine->heartbeat || heartbeat_start(run->task, &engine->self, &engine->heartbeat, err);
}

/* What crashes left behind: held changes that no record names, and the heartbeats of earlier owners. */
static bool find_stray_parcels(struct run *run, struct error *err)
{
    struct map named = {0};
    for (size_t i = 0; i < run->tables.count; i++) {
        const text_list *parcels = &run->tables.items[i]->record->copy.parcels;
        for (size_t k = 0; k < parcels->count; k++)
            map_put(&named, bytes_of_text(parcels->items[k]), run);
    }
    text_list names = {0};
    bool ok = run->target->parcel_list(run->ends.target, HELD_FOLDER, &names, err) &&
              run->target->parcel_list(run->ends.target, HEARTBEAT_FOLDER, &names, err);
    for (size_t i = 0; i < names.count; i++)
        if (!map_get(&named, bytes_of_text(names.items[i])) && !strstr(names.items[i], run->engine->self.id.text))
            ARRAY_PUSH(run->spent_parcels, text_copy(names.items[i]));
    text_list_clear(&names);
    map_free(&named);
    return ok;
}

/* ---- The log ---- */

static void forget_progress(struct run *run, const char *reason)
{
    for (size_t i = 0; i < run->tables.count; i++)
        if (run->tables.items[i]->may_resume)
            table_copy_again(run, run->tables.items[i], reason);
}

static bool open_stream(struct run *run, struct error *err)
{
    return reader_open(run->source, &run->ends.source_config, run->header->position, &run->engine->abort,
                       &run->engine->inbox, &run->reader, err);
}

static bool enlist(struct run *run, struct error *err)
{
    schema_list found = {0};
    schema_list fit = {0};
    bool ok = ends_list_tables(&run->ends, &found, err);
    for (size_t i = 0; i < found.count; i++)
        if (!found.items[i]->problem)
            ARRAY_PUSH(fit, found.items[i]);
    heartbeat_expect_wait(run->engine->heartbeat, "an open transaction");
    ok = ok && run->source->enlist(run->ends.source, run->header->task_id, &fit, &run->header->position, err);
    free(fit.items);
    schema_list_clear(&found);
    if (ok)
        fault_point("start.enlisted");
    run->begin_empty = run->task->read == READ_INCREMENTAL && run->tables.count == 0;
    forget_progress(run, "the source's log begins anew");
    if (!ok || !run->begin_empty || !run->task->start)
        return ok;
    text_replace(&run->header->position, NULL);
    return run->source->seek(run->ends.source, run->task->start, &run->header->position, err);
}

/* The record gives up its position first, so that no crash can pair that position with the new log. */
static bool give_up_position(struct run *run, struct error *err)
{
    if (!run->task->resync_on_log_lost)
        return error_set(err, ERROR_FAILED,
                         "%s. Changes were missed, and source.on_log_lost is stop. To copy every table again and carry "
                         "on, run once with --set source.on_log_lost=resync",
                         err->message);
    log_warning("%s. Every table will be copied again", err->message);
    text_replace(&run->header->position, NULL);
    text_replace(&run->engine->once_position, NULL);
    if (!ends_commit_header(&run->ends, err))
        return false;
    text_replace(&run->engine->log_gap, NULL);
    return true;
}

static bool resume_stream(struct run *run, struct error *err)
{
    const char *gap = run->engine->log_gap;
    return (gap ? error_set(err, ERROR_LOG_LOST, "%s", gap) : open_stream(run, err)) ||
           (err->kind == ERROR_LOG_LOST && give_up_position(run, err));
}

static bool start_with_log(struct run *run, struct error *err)
{
    if (run->header->position && !resume_stream(run, err))
        return false;
    bool fresh = !run->header->position;
    run->stream_behind_us = fresh ? 0 : -1;
    if (run->task->start && run->tables.count && !run->engine->failures)
        log_info("the task has run before, so it goes on from where it was and not from %s", run->task->start);
    return (!fresh || (enlist(run, err) && open_stream(run, err))) &&
           copier_create(run->task, &run->ends.source_config, NULL, &run->engine->inbox, &run->copier, err) &&
           requests_obey(run, err) && survey_tables(run, err) && reader_start(run->reader, err) &&
           (!fresh || checkpoint_start(run, err));
}

static bool start_without_log(struct run *run, struct error *err)
{
    forget_progress(run, NULL);
    /* The session that holds the snapshot sees nothing newer, so the survey finds the tables as they are in it. */
    return run->source->freeze(run->ends.source, NULL, &run->snapshot, err) &&
           copier_create(run->task, &run->ends.source_config, run->snapshot, &run->engine->inbox, &run->copier, err) &&
           requests_obey(run, err) && survey_tables(run, err);
}

bool run_start(struct run *run, struct error *err)
{
    if (!ends_open_target(&run->ends, err) || !claim(run, err))
        return false;
    tables_load(run);
    bool ok = find_stray_parcels(run, err) &&
              (run->ends.source_config.uses_log ? start_with_log : start_without_log)(run, err);
    run->cut_due_ms = clock_steady_ms() + run->task->checkpoint_interval_ms;
    return ok;
}
