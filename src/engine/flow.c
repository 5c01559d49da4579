#include "engine/flow.h"

#include "base/clock.h"
#include "engine/cascades.h"
#include "engine/checkpoint.h"
#include "engine/comparisons.h"
#include "engine/copies.h"
#include "engine/ddl.h"
#include "engine/departures.h"
#include "engine/requests.h"
#include "engine/rows.h"
#include "engine/survey.h"
#include "engine/tables.h"

#define PROGRESS_MS 200
#define TICK_MS 1000
#define LONGEST_REQUEST_PAUSE_MS 5000
/* How long a due checkpoint waits for the position that finished copies need, so that one commit serves both. */
#define LOCATED_CUT_MS 250

struct timers {
    int64_t tick_ms, requests_ms;
    bool stopping;
};

static bool take_for_table(struct run *run, struct table *table, struct message *message, struct error *err)
{
    if (table->departure)
        return true;
    if (table->phase == PHASE_WATCHING && (message->kind != MESSAGE_EVENT || message->event.kind == EVENT_ROWS))
        return true;
    if (message->kind == MESSAGE_FAILED) {
        *err = *message->error;
        return false;
    }
    if (message->kind != MESSAGE_EVENT)
        return copy_advance(run, table, message, err);
    if (message->event.kind == EVENT_STALE && run->source->replays)
        return error_set(err, ERROR_TABLE,
                         "%s. Changes were missed, and source.on_log_lost is stop. To go on without them, run `calve "
                         "resync --table %s`",
                         message->event.text, table->name);
    if (message->event.kind == EVENT_STALE)
        return error_set(err, ERROR_STALE, "%s", message->event.text);
    if (message->event.kind == EVENT_SCHEMA)
        return ddl_take_schema(run, table, &message->event, err);
    if (message->event.kind == EVENT_COMPARE) {
        comparisons_ask(table, message->event.effect);
        return true;
    }
    if (message->event.kind == EVENT_DROP && message->event.text && departures_keeps_rows(table))
        return error_set(err, ERROR_TABLE, GONE_INCOMPLETE ": %s. To accept that, run `calve resync --table %s`",
                         message->event.text, table->name);
    if (message->event.kind == EVENT_DROP)
        return departures_take_drop(run, table, message->event.time_us, err);
    return rows_take(run, table, &message->event, err);
}

static bool checkpoint(struct run *run, const struct event *boundary, struct error *err)
{
    int64_t began_ms = clock_steady_ms();
    if (!checkpoint_at(run, boundary, err))
        return false;
    if (!run->awaited)
        metrics_count_checkpoint(run->engine->metrics, clock_steady_ms() - began_ms);
    return true;
}

static bool take(struct run *run, struct message *message, struct error *err)
{
    if (message_is_boundary(message))
        return checkpoint(run, &message->event, err);
    if (message->kind == MESSAGE_EVENT && message->event.kind == EVENT_CASCADE)
        return cascades_take(run, &message->event, err);
    if (message->kind == MESSAGE_EVENT && message->event.kind == EVENT_TABLE)
        return survey_take_table(run, message->event.schema, err);
    if (message->kind == MESSAGE_HOLDING) {
        checkpoint_note_change(run);
        checkpoint_report(run);
        return true;
    }
    if (message->kind == MESSAGE_FAILED && message->event.tag == 0) {
        *err = *message->error;
        return false;
    }
    struct table *table = table_of_tag(run, message->event.tag);
    if ((!table || table->phase == PHASE_WATCHING) && message->kind == MESSAGE_CHUNK)
        run->target->stage_discard(run->tenure->end.target, message->event.text);
    return !table || ((take_for_table(run, table, message, err) || table_absorb(run, table, err)) &&
                      rows_keep_within_budget(run, err));
}

/* One position serves all that has been read by now, and `--once`. */
static bool locate_end(struct run *run, struct error *err)
{
    char *position;
    if (!ASK_SOURCE(run, locate, &position, err))
        return false;
    copies_note_read_by(run, position);
    if (run->engine->options.once && !run->feed->once_position)
        run->feed->once_position = text_copy(position);
    reader_cut(run->reader, position);
    run->unlocated = false;
    free(position);
    return true;
}

static bool ask_for_boundaries(struct run *run, int64_t now_ms, struct error *err)
{
    bool due = now_ms >= run->cut_due_ms;
    bool quiet = run_busy_copies(run) == 0;
    if (!run->reader)
        return !(due || quiet) || checkpoint(run, NULL, err);
    if (run->unlocated && (quiet || (due && !run->cut_put_off))) {
        run->cut_put_off = due;
        run->cut_due_ms = MAX(run->cut_due_ms, now_ms + LOCATED_CUT_MS);
        return locate_end(run, err);
    }
    /* Where checkpoints take longer than the interval, a boundary on top of a waiting one would add to the lag for
     * good. */
    if (due && !inbox_has_boundary(&run->feed->inbox)) {
        reader_cut(run->reader, NULL);
        run->cut_due_ms = INT64_MAX;
        run->cut_asked_ms = now_ms;
    }
    return true;
}

typedef ARRAY(struct copy_progress) copy_list;

static void add_progress(const struct run *run, struct progress *progress, copy_list *copies)
{
    progress->behind_us = lag_worse_us(progress->behind_us, run ? checkpoint_lag(run).task_us : -1);
    if (!progress->waiting_on)
        progress->waiting_on = run ? checkpoint_waiting_on(run) : "source";
    for (size_t i = 0; run && i < run->tables.count; i++) {
        const struct table *table = run->tables.items[i];
        progress->tables += !table_is_out(table->record);
        progress->blocked += table->record->state == TABLE_BLOCKED;
        progress->copying += table_awaits_copy(table) && table->phase < PHASE_READ;
        if (table->phase == PHASE_READING && job_rows_read(table->job))
            ARRAY_PUSH(*copies, (struct copy_progress){table->name, job_rows_read(table->job), table->estimated_rows});
    }
}

static void show_progress(const struct engine *engine)
{
    copy_list copies = {0};
    struct progress progress = {.changes = engine->changes};
    for (size_t i = 0; i < engine->task->connection_count; i++)
        if (!engine->feeds[i].done)
            add_progress(engine->feeds[i].run, &progress, &copies);
    progress.copies = copies.items;
    progress.copy_count = copies.count;
    engine->options.show_progress(engine->options.self, &progress);
    free(copies.items);
}

/* An object store takes long to answer, and charges for it, so it is asked less often than a folder. */
static bool look_for_requests(struct run *run, struct timers *timers, struct error *err)
{
    int64_t began_ms = clock_steady_ms();
    bool ok = requests_obey(run, err);
    timers->requests_ms = began_ms + MIN(100 * (clock_steady_ms() - began_ms), LONGEST_REQUEST_PAUSE_MS);
    return ok;
}

static bool keep_time(struct run *run, struct timers *timers, struct error *err)
{
    struct engine *engine = run->engine;
    int64_t now_ms = clock_steady_ms();
    if (latch_is_set(&engine->stop) && !timers->stopping) {
        timers->stopping = true;
        run->cut_due_ms = now_ms;
    }
    if (latch_is_set(&run->feed->cancel))
        return error_set(err, ERROR_CANCELLED, "stopped before a last checkpoint");
    if (now_ms >= run->tenure->progress_ms) {
        run->tenure->progress_ms = now_ms + PROGRESS_MS;
        if (engine->options.show_progress)
            show_progress(engine);
    }
    if (now_ms >= timers->tick_ms) {
        timers->tick_ms = now_ms + TICK_MS;
        checkpoint_report(run);
        if (run->reader && now_ms >= timers->requests_ms && !look_for_requests(run, timers, err))
            return false;
    }
    return ask_for_boundaries(run, now_ms, err);
}

bool run_flow(struct run *run, struct error *err)
{
    struct engine *engine = run->engine;
    int64_t now_ms = clock_steady_ms();
    struct timers timers = {now_ms + TICK_MS};
    run->unlocated = run->unlocated || engine->options.once;
    /* Until a first boundary, nobody knows how far behind a resumed task is. */
    if (!engine->options.once)
        run->cut_due_ms = MIN(run->cut_due_ms, now_ms + TICK_MS);

    bool ok = true;
    while (ok && !run->done && (ok = keep_time(run, &timers, err)) && !run->done) {
        int64_t next_ms = MIN(MIN(run->tenure->progress_ms, timers.tick_ms), run->cut_due_ms);
        run_leave(run);
        struct message *message = inbox_take(&run->feed->inbox, MIN(next_ms - clock_steady_ms(), TICK_MS));
        run_return(run, true);
        if (message) {
            ok = take(run, message, err);
            message_destroy(message);
        }
    }
    return ok;
}
