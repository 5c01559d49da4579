#include "source/mongodb/stream.h"

#include "base/clock.h"
#include "source/mongodb/outset.h"
#include "source/mongodb/position.h"
#include "source/mongodb/witness.h"

/* Nothing but an event ends the server's wait, so these bound how late a request is heard and answered. */
#define IDLE_WAIT_MS 100
#define CUT_WAIT_MS 20
#define SHORTEST_WAIT_MS 5

struct expectation {
    uint64_t tag, by;
    const struct schema *known, *now;
};

struct source_stream {
    struct mongo mongo;
    struct outset outset;
    struct witness witness;
    struct change_log log;
    size_t next_change;
    struct watched_set tables;
    ARRAY(struct expectation) expectations; /* in the order of their times */
    size_t next_expectation;

    uint64_t done;   /* every change up to this time is taken */
    uint64_t taking; /* the time of the last change taken; more may share it, until `done` is there too */
    int64_t last_wall_us;
    uint64_t cut_at; /* or 0 */
    bool cuts_next;
    int64_t asked_ms; /* when it was opened, or last had a request */
};

/*
 * The server checks this too, but not for a replica set from a backup of its files. That has a new oplog, or one that
 * skips from the backup to the present, whereas every position is next to an entry.
 */
static bool check_continuity(struct source_stream *stream, const char *position, struct error *err)
{
    struct mongo *mongo = &stream->mongo;
    uint64_t from = stream->done, first, near;
    if (!from)
        return error_set(err, ERROR_LOG_LOST, "the stored position in the oplog cannot be read");
    if (!change_log_first_time(mongo, &first, err))
        return false;
    if (first > from)
        return error_set(err, ERROR_LOG_LOST, "the oplog begins after the task's position");
    bool ok =
        change_log_nearest_time(mongo, CLUSTER_TIME(CLUSTER_SECONDS(from) - 1), false, &near, err) &&
        (CLUSTER_SECONDS(near) <= CLUSTER_SECONDS(from) + 1 ||
         error_set(err, ERROR_LOG_LOST, "the oplog skips the task's position, as after a restore from a backup")) &&
        witness_examine(&stream->witness, mongo, position, first, err);
    if (!ok && err->kind == ERROR_LOG_LOST)
        outset_note_gap(&stream->outset, err->message);
    return ok || err->kind == ERROR_LOG_LOST;
}

bool mongo_stream_open(const struct source_config *config, const char *from, const struct latch *cancel,
                       struct source_stream **stream, struct error *err)
{
    struct source_stream *opened = memory_zeroed(1, sizeof *opened);
    opened->done = cluster_time_parse(from);
    if (!mongo_connect(&opened->mongo, config->options, "source", cancel, err) ||
        !outset_read(&opened->outset, &opened->mongo, config, err) || !check_continuity(opened, from, err) ||
        !change_log_open(&opened->log, &opened->mongo, opened->done, opened->outset.unwanted, err)) {
        mongo_stream_close(opened);
        return false;
    }
    opened->asked_ms = clock_steady_ms();
    *stream = opened;
    return true;
}

static void drop_expectation(struct source_stream *stream)
{
    const struct expectation *oldest = &stream->expectations.items[stream->next_expectation++];
    schema_release(oldest->known);
    schema_release(oldest->now);
    if (stream->next_expectation == stream->expectations.count)
        stream->next_expectation = stream->expectations.count = 0;
}

void mongo_stream_close(struct source_stream *stream)
{
    if (!stream)
        return;
    while (stream->expectations.count)
        drop_expectation(stream);
    free(stream->expectations.items);
    watched_set_free(&stream->tables);
    stream->mongo.transport.hurried = true;
    change_log_close(&stream->log);
    outset_free(&stream->outset);
    mongo_close(&stream->mongo);
    free(stream);
}

void mongo_stream_follow(struct source_stream *stream, const struct schema *table, const struct follow *how)
{
    uint64_t after = cluster_time_parse(how->after);
    watched_set_add(&stream->tables, table, how, MAX(after, stream->taking));
    outset_follow(&stream->outset, table, how->tag);
    /* Only a copy, and a table that begins empty, start from a position that no stream gave. */
    bool may_be_empty = text_equal(options_text(stream->outset.config->options, "source.read"), "incremental");
    if (!witness_is_in(how->after) && after >= stream->log.from + may_be_empty)
        witness_want(&stream->witness, stream->log.from);
    stream->asked_ms = clock_steady_ms();
}

void mongo_stream_unfollow(struct source_stream *stream, uint64_t tag)
{
    watched_set_remove(&stream->tables, tag);
}

void mongo_stream_expect(struct source_stream *stream, uint64_t tag, const struct schema *known,
                         const struct schema *now, const char *by)
{
    ARRAY_PUSH(stream->expectations, (struct expectation){tag, cluster_time_parse(by), schema_retain(known),
                                                          now ? schema_retain(now) : NULL});
}

bool mongo_stream_holds_rows(struct source_stream *stream)
{
    return stream->tables.waiting_bytes;
}

void mongo_stream_cut(struct source_stream *stream, const char *at_least)
{
    if (at_least)
        stream->cut_at = cluster_time_parse(at_least);
    else
        stream->cuts_next = true;
    stream->asked_ms = clock_steady_ms();
}

/* Between transactions: answers what has fallen due, if anything has. */
static bool answer_requests(struct source_stream *stream, bool *has_answered, struct error *err)
{
    const struct expectation *oldest =
        stream->expectations.count ? &stream->expectations.items[stream->next_expectation] : NULL;
    *has_answered = oldest && oldest->by <= stream->done;
    if (*has_answered) {
        watched_set_expect(&stream->tables, oldest->tag, oldest->known, oldest->now);
        drop_expectation(stream);
        return true;
    }
    bool reached = stream->cut_at && stream->cut_at <= stream->done;
    *has_answered = reached || stream->cuts_next;
    if (!*has_answered)
        return true;
    char *position;
    if (!witness_position(&stream->witness, &stream->mongo, stream->done, &position, err))
        return false;
    stream->cuts_next = false;
    stream->cut_at = reached ? 0 : stream->cut_at;
    watched_set_flush(&stream->tables);
    int64_t done_us = MAX(stream->last_wall_us, (int64_t)CLUSTER_SECONDS(stream->done) * 1000000);
    ARRAY_PUSH(stream->tables.events,
               (struct event){EVENT_BOUNDARY, .text = position, .behind_us = stream->log.is_near_end ? 0 : done_us});
    return true;
}

/* Nothing marks a transaction's last event, so only a later time ends it. Sets `*is_spent` if the batch has no more. */
static bool step(struct source_stream *stream, bool *is_spent, struct error *err)
{
    const struct change_log *log = &stream->log;
    const struct change *change =
        stream->next_change < log->changes.count ? &log->changes.items[stream->next_change] : NULL;
    stream->done = MAX(stream->done, change ? change->time - 1 : log->whole_to);
    bool may_answer = false, has_answered = false;
    if (stream->done >= stream->taking &&
        !outset_prove(&stream->outset, &stream->tables, stream->done, &may_answer, err))
        return false;
    if (may_answer && !answer_requests(stream, &has_answered, err))
        return false;
    if (has_answered)
        return true;
    if (change) {
        witness_take(&stream->witness, change);
        stream->taking = change->time;
        stream->last_wall_us = change->wall_us;
        return watched_set_take(&stream->tables, log, stream->next_change++, err);
    }
    *is_spent = !stream->tables.with_rows.count;
    watched_set_flush(&stream->tables);
    return true;
}

/* One request is often followed by the next, as in a copy. */
static int next_wait_ms(const struct source_stream *stream)
{
    int64_t calm_ms = clock_steady_ms() - stream->asked_ms;
    return (int)MIN(SHORTEST_WAIT_MS + calm_ms / 4, stream->cut_at || stream->cuts_next ? CUT_WAIT_MS : IDLE_WAIT_MS);
}

bool mongo_stream_read(struct source_stream *stream, const struct latch *wake, int timeout_ms, struct event *event,
                       struct error *err)
{
    int64_t deadline_ms = clock_steady_ms() + timeout_ms;
    while (!watched_set_next(&stream->tables, event)) {
        bool is_spent = false;
        if (!step(stream, &is_spent, err))
            return false;
        if (!is_spent)
            continue;
        if (latch_is_set(wake) || clock_steady_ms() >= deadline_ms)
            return true;
        lookups_clear(&stream->tables.lookups);
        stream->next_change = 0;
        if (!change_log_advance(&stream->log, next_wait_ms(stream), err))
            return false;
    }
    return true;
}
