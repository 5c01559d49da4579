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

static int64_t stream_behind_us(const struct run *run)
{
    return run->stream_behind_us ? run->stream_behind_us : run->uncommitted_since_us;
}

int64_t checkpoint_behind_us(const struct run *run)
{
    int64_t oldest = stream_behind_us(run);
    for (size_t i = 0; i < run->tables.count; i++) {
        const struct table *table = run->tables.items[i];
        if (table_awaits_copy(table) && (!oldest || table->record->since_us < oldest))
            oldest = table->record->since_us;
    }
    return oldest;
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
    if (!run->stream_behind_us)
        return NULL;
    return inbox_await_room(&run->engine->inbox, 0) ? "source" : "target";
}

static void describe_run(struct run *run)
{
    run->header->behind_us = checkpoint_behind_us(run);
    run->header->stream_behind_us = stream_behind_us(run);
    text_replace(&run->header->waiting_on, checkpoint_waiting_on(run));
    run->header->heartbeat_us = clock_wall_us();
    run->committed_ms = clock_steady_ms();
}

bool checkpoint_heartbeat(struct run *run, struct error *err)
{
    describe_run(run);
    /* A boundary is long overdue and no row has come, so the source may as well be far ahead. */
    if (run->cut_asked_ms && clock_steady_ms() - run->cut_asked_ms > HEARTBEAT_MS / 2 && !run->header->behind_us) {
        run->header->behind_us = run->header->stream_behind_us = -1;
        text_replace(&run->header->waiting_on, "source");
    }
    return ends_commit_header(&run->ends, err);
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
                  !text_equal(position, run->header->position) || run->header->behind_us != checkpoint_behind_us(run);
    bool ok = true;
    if (needed) {
        text_replace(&run->header->position, position);
        run->header->running = !finished;
        describe_run(run);
        record_put_header(&run->changes, run->header);
        ok =
            run->target->commit(run->ends.target, publishes.items, publishes.count, record_entries(&run->changes), err);
        record_changes_clear(&run->changes);
    }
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
    if (!commit(run, run->header->position, false, err))
        return false;
    delete_spent(run);
    return true;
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

/* The latest position that a table with applied changes waits for, or NULL. */
static const char *awaited_position(const struct run *run)
{
    const char *latest = NULL;
    for (size_t i = 0; i < run->tables.count; i++) {
        const struct table *table = run->tables.items[i];
        if (table->phase >= PHASE_REPLAYED && table->wait_for &&
            (!latest || run->source->covers(table->wait_for, latest)))
            latest = table->wait_for;
    }
    return latest;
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
    run->cut_due_ms = clock_steady_ms() + run->task->checkpoint_interval_ms;
    fault_point("checkpoint.begun");
    if (!cascades_settle(run, err))
        return false;
    if (boundary) {
        run->stream_behind_us = boundary->behind_us;
        if ((boundary->altering.count &&
             !run->source->await_visible(run->ends.source, boundary->altering.items, boundary->altering.count, err)) ||
            !survey_tables(run, err))
            return false;
    }
    if (!replay_ready_copies(run, position, err) || !rows_flush_all(run, err))
        return false;
    fault_point("checkpoint.flushed");

    const char *awaited = awaited_position(run);
    if (awaited) {
        reader_cut(run->reader, awaited);
        return true;
    }
    if (!store_held_changes(run, err) || !commit(run, position, true, err))
        return false;
    fault_point("checkpoint.committed");
    if (run->reader)
        reader_confirm(run->reader, position);
    delete_spent(run);
    fault_point("checkpoint.confirmed");
    if (!upkeep_tables(run, err))
        return false;
    run->engine->failures = 0;
    return true;
}
