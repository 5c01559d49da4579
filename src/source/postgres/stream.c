#include "source/postgres/stream.h"

#include "base/clock.h"
#include "base/cursor.h"
#include "db/postgres/errors.h"
#include "source/postgres/history.h"
#include "source/postgres/printer.h"
#include "source/postgres/session.h"
#include "source/postgres/slot.h"

/* The server's patience is set for our connection, so that it does not depend on the server's configuration. */
#define SENDER_TIMEOUT "60s"
#define STATUS_INTERVAL_MS 5000
/* An idle server sends nothing, so it is asked to, well before its silence would count as a lost connection. */
#define ASK_AFTER_US 10000000
#define CLOSE_TIMEOUT_MS 2000
/* While messages keep coming, the clock and the latch are looked at after this many. */
#define MESSAGES_PER_LOOK 512

struct source_stream {
    struct pg pg;
    struct pgoutput *output;
    struct source *side;   /* reads the catalog and prints values */
    unsigned early_rounds; /* how often the open question has come too early */
    bool healthy;          /* streaming, and no call has failed */
    uint64_t durable;
    int64_t status_due_ms;
    bool awaits_answer;       /* to a status */
    uint64_t last_request_us; /* when the server last asked for a status, by its clock */
};

/* ---- Proving that the log continues ---- */

/* Gives the server's timeline and the end of its log. */
static bool check_history(struct pg *pg, struct position from, struct position *end, struct error *err)
{
    if (!pg_run(pg, err, "IDENTIFY_SYSTEM"))
        return false;
    *end = (struct position){(uint32_t)pg_number(pg->result, 0, 1), lsn_parse(pg_text(pg->result, 0, 2))};
    bool continues = from.timeline && from.timeline <= end->timeline && from.lsn <= end->lsn;
    if (continues && from.timeline < end->timeline) {
        if (!pg_run(pg, err, "TIMELINE_HISTORY %u", end->timeline))
            return false;
        continues = position_in_history(from, pg_text(pg->result, 0, 1));
    }
    return continues || error_set(err, ERROR_LOG_LOST,
                                  "the server's log does not include our position " LSN_FORMAT
                                  " of timeline %u: it was restored, or failed over to a standby that was behind",
                                  LSN_PARTS(from.lsn), from.timeline);
}

/* The server would start a slot that is ahead of us at the slot's position, without a word. */
static bool check_slot(const struct slot *slot, const char *name, struct position from, struct error *err)
{
    if (!slot->here)
        return error_set(err, ERROR_LOG_LOST, "the replication slot %s is gone", name);
    if (slot->invalidated)
        return error_set(err, ERROR_LOG_LOST,
                         "the server has invalidated the replication slot %s, as max_slot_wal_keep_size lets it", name);
    if (!slot->confirmed || slot->confirmed > from.lsn)
        return error_set(err, ERROR_LOG_LOST,
                         "the replication slot %s is past our position " LSN_FORMAT
                         ": it was made again, or something else has read from it",
                         name, LSN_PARTS(from.lsn));
    return true;
}

static bool check_publication(struct pg *pg, const char *name, struct error *err)
{
    return pg_run(pg, err, "SELECT FROM pg_publication WHERE pubname = '%s'", name) &&
           (PQntuples(pg->result) || error_set(err, ERROR_LOG_LOST, "the publication %s is gone", name));
}

/*
 * Some errors would come again at the same place in the log for ever: a publication that did not exist there, a removed
 * log file, an invalidated slot, a value that cannot be sent. Only a new slot gets past them.
 */
static bool failed(struct source_stream *stream, struct error *err)
{
    stream->healthy = false;
    if (err->kind == ERROR_FAILED && pg_state_in(stream->pg.sqlstate, "22 42704 42883 55000 58P01")) {
        err->kind = ERROR_LOG_LOST;
        error_prefix(err, "the server cannot decode its log past our position");
    }
    return false;
}

static bool start(struct source_stream *stream, const char *name, struct position from, struct error *err)
{
    struct pg *pg = &stream->pg;
    struct position end;
    struct slot slot;
    if (!check_history(pg, from, &end, err) || !check_publication(pg, name, err) || !slot_read(pg, name, &slot, err) ||
        !check_slot(&slot, name, from, err) || !slot_evict(pg, name, &slot, err) ||
        !check_slot(&slot, name, from, err) || !pg_run(pg, err, "SET wal_sender_timeout = '" SENDER_TIMEOUT "'"))
        return false;
    if (!pg_run(pg, err,
                "START_REPLICATION SLOT %s LOGICAL " LSN_FORMAT
                " (proto_version '1', publication_names '%s', binary 'true', messages 'true')",
                name, LSN_PARTS(from.lsn), name))
        return failed(stream, err);
    stream->output = pgoutput_create((struct position){end.timeline, from.lsn}, end.lsn);
    stream->durable = from.lsn;
    stream->healthy = true;
    return true;
}

bool stream_open(const struct source_config *config, const char *from, const struct latch *cancel,
                 struct source_stream **stream, struct error *err)
{
    struct source_stream *opened = memory_zeroed(1, sizeof *opened);
    bool ok = session_open(config, cancel, &opened->side, err) &&
              session_connect(config, true, cancel, &opened->pg, err) &&
              start(opened, opened->side->name, position_parse(from), err);
    if (ok)
        *stream = opened;
    else
        stream_close(opened);
    return ok;
}

void stream_close(struct source_stream *stream)
{
    if (!stream)
        return;
    if (stream->healthy)
        pg_end_stream(&stream->pg, CLOSE_TIMEOUT_MS);
    pg_close(&stream->pg);
    session_close(stream->side);
    pgoutput_destroy(stream->output);
    free(stream);
}

void stream_follow(struct source_stream *stream, const struct schema *table, const struct follow *how)
{
    pgoutput_follow(stream->output, table, how);
}

void stream_unfollow(struct source_stream *stream, uint64_t tag)
{
    pgoutput_unfollow(stream->output, tag);
}

void stream_expect(struct source_stream *stream, uint64_t tag, const struct schema *known, const struct schema *now,
                   const char *by)
{
    pgoutput_expect(stream->output, tag, known, now, by);
}

bool stream_holds_rows(struct source_stream *stream)
{
    return pgoutput_holds_rows(stream->output);
}

void stream_cut(struct source_stream *stream, const char *at_least)
{
    pgoutput_cut(stream->output, at_least);
}

/* ---- Messages ---- */

/* Written, flushed and applied are all the durable position. */
static bool send_status(struct source_stream *stream, struct error *err)
{
    uint64_t lsn = __builtin_bswap64(stream->durable);
    const uint64_t fields[] = {lsn, lsn, lsn, __builtin_bswap64((uint64_t)(clock_wall_us() - PG_EPOCH_US))};
    uint8_t message[1 + sizeof fields + 1] = {'r'};
    memcpy(message + 1, fields, sizeof fields);
    if (stream->pg.silent_us >= ASK_AFTER_US)
        message[sizeof message - 1] = stream->awaits_answer = true;
    stream->status_due_ms = clock_steady_ms() + STATUS_INTERVAL_MS;
    return pg_send(&stream->pg, bytes_of(message, sizeof message), err);
}

bool stream_confirm(struct source_stream *stream, const char *durable, struct error *err)
{
    uint64_t lsn = position_parse(durable).lsn;
    if (lsn <= stream->durable && clock_steady_ms() < stream->status_due_ms)
        return true;
    stream->durable = MAX(stream->durable, lsn);
    return send_status(stream, err) || failed(stream, err);
}

/*
 * The server sends a keep-alive of its own accord when it runs out of log. It asks for an answer twice a minute at
 * most, except while it shuts down: then it asks without pause, and stays up until we have confirmed everything or
 * gone.
 */
static bool take_keepalive(struct source_stream *stream, struct cursor *in, struct error *err)
{
    uint64_t sent_lsn = cursor_be64(in);
    uint64_t time_us = cursor_be64(in);
    bool wants_status = cursor_u8(in);
    pgoutput_advance(stream->output, sent_lsn, !wants_status && !stream->awaits_answer);
    if (!wants_status) {
        stream->awaits_answer = false;
        return true;
    }
    if (time_us - stream->last_request_us < 1000000)
        return error_set(err, ERROR_TRANSIENT, "PostgreSQL is shutting down");
    stream->last_request_us = time_us;
    return send_status(stream, err);
}

static bool take_message(struct source_stream *stream, struct bytes message, struct error *err)
{
    struct cursor in = cursor_over(message);
    uint8_t kind = cursor_u8(&in);
    if (kind == 'k')
        return take_keepalive(stream, &in, err);
    if (kind != 'w')
        return error_set(err, ERROR_FAILED, "PostgreSQL sent a replication message of the unknown type 0x%02X", kind);
    cursor_bytes(&in, 3 * sizeof(uint64_t)); /* two positions and a time */
    return pgoutput_read(stream->output, cursor_bytes(&in, cursor_left(&in)), err);
}

/* Leaves `event` idle if its values cannot be printed, and the table is then stale. */
static bool give_event(struct source_stream *stream, struct step *step, struct event *event, struct error *err)
{
    struct batch *batch = step->event.batch;
    if (step->event.kind == EVENT_BOUNDARY && !history_note_drops(stream->side, step->following, err)) {
        event_free(&step->event);
        return false;
    }
    if (!batch || printer_print(&stream->side->pg, &step->table->definition.state, batch, err)) {
        *event = step->event;
        return true;
    }
    event_free(&step->event);
    if (err->kind == ERROR_STALE)
        following_end(step->following, step->table, EVENT_STALE, err->message);
    return err->kind == ERROR_STALE;
}

static bool answer(struct source_stream *stream, enum step_kind kind, const struct step *step, struct error *err)
{
    bool early;
    if (!history_answer(stream->side, kind, step, &early, err))
        return false;
    if (early)
        return session_pause_for_commit(stream->side, &stream->early_rounds, err);
    stream->early_rounds = 0;
    return true;
}

static bool receive(struct source_stream *stream, bool *dry, struct error *err)
{
    struct bytes message;
    enum pg_received got = pg_receive(&stream->pg, &message, err);
    *dry = got == PG_DRY;
    if (got == PG_ENDED)
        return error_set(err, ERROR_TRANSIENT, "PostgreSQL ended the stream, as it does when it shuts down");
    return *dry || (got == PG_MESSAGE && take_message(stream, message, err));
}

static bool read_event(struct source_stream *stream, const struct latch *wake, int64_t deadline_ms, struct event *event,
                       struct error *err)
{
    for (unsigned messages = 1;; messages++) {
        struct step step;
        bool dry = false;
        enum step_kind kind = pgoutput_step(stream->output, &step, err);
        bool ok = kind == STEP_HUNGRY  ? receive(stream, &dry, err)
                  : kind == STEP_EVENT ? give_event(stream, &step, event, err)
                                       : kind != STEP_FAILED && answer(stream, kind, &step, err);
        if (!ok || event->kind != EVENT_IDLE)
            return ok;
        if (kind == STEP_HUNGRY && !dry && messages % MESSAGES_PER_LOOK)
            continue;

        int64_t now_ms = clock_steady_ms();
        if (now_ms >= stream->status_due_ms && !send_status(stream, err))
            return false;
        if (now_ms >= deadline_ms || latch_is_set(wake))
            return true;
        if (dry && !pg_await_messages(&stream->pg, wake, (int)(deadline_ms - now_ms), err))
            return false;
    }
}

bool stream_read(struct source_stream *stream, const struct latch *wake, int timeout_ms, struct event *event,
                 struct error *err)
{
    if (read_event(stream, wake, clock_steady_ms() + timeout_ms, event, err))
        return true;
    return err->kind != ERROR_CANCELLED && failed(stream, err);
}
