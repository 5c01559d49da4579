#include "engine/checkpoint.h"

#include "base/clock.h"
#include "base/fault.h"
#include "base/log.h"
#include "engine/cascades.h"
#include "engine/held.h"
#include "engine/rows.h"
#include "engine/survey.h"
#include "engine/tables.h"
#include "engine/upkeep.h"

#define BOUNDARY_OVERDUE_MS 5000
#define MOST_DEFERRALS 30

/* A boundary is overdue and no row has come, so the source may as well be far ahead. */
static bool hears_nothing(const struct run *run)
{
    return run->cut_asked_ms && clock_steady_ms() - run->cut_asked_ms > BOUNDARY_OVERDUE_MS && !run->stream_behind_us &&
           !run->uncommitted_since_us;
}

struct lag checkpoint_lag(const struct run *run)
{
    if (hears_nothing(run) || run->stream_behind_us < 0)
        return UNKNOWN_LAG;
    int64_t stream_us = run->stream_behind_us ? run->stream_behind_us : run->uncommitted_since_us;
    struct lag lag = {stream_us, stream_us};
    for (size_t i = 0; i < run->tables.count; i++) {
        const struct table *table = run->tables.items[i];
        if (table_awaits_copy(table) && (!lag.task_us || table->record->since_us < lag.task_us))
            lag.task_us = table->record->since_us;
    }
    return lag;
}

const char *checkpoint_waiting_on(const struct run *run)
{
    bool copying = false;
    for (size_t i = 0; i < run->tables.count; i++) {
        const struct table *table = run->tables.items[i];
        if (table->job && job_is_held_up(table->job))
            return "an open transaction";
        copying = copying || table_awaits_copy(table);
    }
    if (copying)
        return "a copy";
    if (!run->stream_behind_us && !hears_nothing(run))
        return NULL;
    return inbox_await_room(&run->engine->inbox, 0) ? "source" : "target";
}

static void delete_spent(struct run *run)
{
    struct error err;
    for (size_t i = 0; i < run->spent_parcels.count; i++)
        if (!run->target->parcel_remove(run->ends.target, run->spent_parcels.items[i], &err))
            log_warning("an unused file stays behind: %s", err.message);
    for (size_t i = 0; i < run->spent_chunks.count; i++)
        run->target->stage_discard(run->ends.target, run->spent_chunks.items[i]);
    text_list_clear(&run->spent_parcels);
    text_list_clear(&run->spent_chunks);
}

static bool is_finished(const struct run *run, const char *position)
{
    const struct engine *engine = run->engine;
    if (latch_is_set(&engine->stop))
        return true;
    if (run->reader && !(engine->once_position && run->source->covers(position, engine->once_position)))
        return false;
    for (size_t i = 0; i < run->tables.count; i++)
        if (table_awaits_copy(run->tables.items[i]))
            return false;
    return true;
}

static bool commit(struct run *run, const char *position, bool may_finish, struct error *err)
{
    ARRAY(struct publish) publishes = {0};
    ARRAY(const char *) copied = {0};
    for (size_t i = 0; i < run->tables.count; i++) {
        struct table *table = run->tables.items[i];
        if (table->phase == PHASE_REPLAYED)
            ARRAY_PUSH(copied, table->name);
        if (table->rows_changed) {
            ARRAY_PUSH(publishes, (struct publish){table->target, table_mark(table, position)});
            table_record_publication(run, table, position);
        }
        if (table->record_changed)
            record_put_table(&run->changes, table->record);
        table->record_changed = false;
    }
    run->uncommitted_since_us = 0;
    bool finished = may_finish && is_finished(run, position);
    bool needed = !may_finish || finished || run->changes.entries.count || run->spent_parcels.count ||
                  !text_equal(position, run->header->position);
    bool ok = true;
    if (needed) {
        text_replace(&run->header->position, position);
        run->header->running = !finished;
        run->header->lag = checkpoint_lag(run);
        run->header->heartbeat_us = clock_wall_us();
        text_replace(&run->header->waiting_on, checkpoint_waiting_on(run));
        record_put_header(&run->changes, run->header);
        ok =
            run->target->commit(run->ends.target, publishes.items, publishes.count, record_entries(&run->changes), err);
        record_changes_clear(&run->changes);
    }
    run->committed_ms = clock_steady_ms();
    heartbeat_report(run->engine->heartbeat, checkpoint_lag(run), checkpoint_waiting_on(run));
    if (ok && copied.count)
        fault_point("copy.published");
    for (size_t i = 0; ok && i < copied.count; i++)
        log_info("%s is copied", copied.items[i]);
    for (size_t i = 0; i < publishes.count; i++)
        free((char *)publishes.items[i].mark);
    free(publishes.items);
    free(copied.items);
    run->done = ok && finished;
    return ok;
}

bool checkpoint_start(struct run *run, struct error *err)
{
    return commit(run, run->header->position, false, err);
}

/* A copy shows rows as they were at many moments. Replay makes them one state only once the stream is past them all. */
static bool replay_ready_copies(struct run *run, const char *position, struct error *err)
{
    for (size_t i = 0; i < run->tables.count; i++) {
        struct table *table = run->tables.items[i];
        bool passed =
            run->reader ? table->wait_for && run->source->covers(position, table->wait_for) : run_busy_copies(run) == 0;
        if (passed && table->phase != PHASE_READ)
            rows_settle(table);
        else if (passed && !rows_replay(run, table, err) && !table_absorb(run, table, err))
            return false;
        if (!rows_keep_within_budget(run, err))
            return false;
    }
    return true;
}

/* If a table with applied changes must wait, the latest position that any table waits for; else NULL. */
static const char *awaited_position(const struct run *run)
{
    const char *latest = NULL;
    bool waits = false;
    for (size_t i = 0; i < run->tables.count; i++) {
        const struct table *table = run->tables.items[i];
        waits = waits || (table->wait_for && table->phase >= PHASE_REPLAYED);
        if (table->wait_for && (!latest || run->source->covers(table->wait_for, latest)))
            latest = table->wait_for;
    }
    return waits ? latest : NULL;
}

/* A row that keeps changing its key can need a new fetch in every round. The other tables must not wait for that. */
static void drop_unsettled_tables(struct run *run)
{
    for (size_t i = 0; i < run->tables.count; i++)
        if (run->tables.items[i]->wait_for && run->tables.items[i]->phase >= PHASE_REPLAYED)
            table_copy_again(run, run->tables.items[i], "its rows change keys faster than they can be read again");
}

static bool store_held_changes(struct run *run, struct error *err)
{
    for (size_t i = 0; i < run->tables.count; i++)
        if (!held_store(run, run->tables.items[i], err))
            return false;
    return true;
}

bool checkpoint_at(struct run *run, const struct event *boundary, struct error *err)
{
    const char *position = boundary ? boundary->text : NULL;
    run->cut_asked_ms = 0;
    run->cut_put_off = false;
    run->cut_due_ms = clock_steady_ms() + run->task->checkpoint_interval_ms;
    fault_point("checkpoint.begun");
    if (!cascades_settle(run, err))
        return false;
    if (boundary) {
        run->stream_behind_us = boundary->behind_us;
        heartbeat_expect_wait(run->engine->heartbeat, "source");
        if ((boundary->altering.count &&
             !run->source->await_visible(run->ends.source, boundary->altering.items, boundary->altering.count, err)) ||
            !survey_tables(run, err))
            return false;
    }
    heartbeat_expect_wait(run->engine->heartbeat, "target");
    tables_record_chunks(run, position);
    if (!replay_ready_copies(run, position, err) || !rows_flush_all(run, err))
        return false;
    fault_point("checkpoint.flushed");

    if (run->deferrals >= MOST_DEFERRALS)
        drop_unsettled_tables(run);
    const char *awaited = awaited_position(run);
    run->deferrals =
        awaited ? run->deferrals + run->source->covers(position, run->awaited ? run->awaited : position) : 0;
    text_replace(&run->awaited, awaited);
    if (awaited) {
        reader_cut(run->reader, awaited);
        return true;
    }
    if (!store_held_changes(run, err) || !commit(run, position, true, err))
        return false;
    fault_point("checkpoint.committed");
    if (run->reader)
        reader_confirm(run->reader, position);
    fault_point("checkpoint.confirmed");
    if (!upkeep_tables(run, err))
        return false;
    delete_spent(run);
    run->engine->failures = 0;
    return true;
}
