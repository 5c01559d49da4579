#include "source/mysql/binlog.h"

#include <inttypes.h>
#include <zlib.h>

#include "base/utf8.h"
#include "source/mysql/payload.h"
#include "source/mysql/transactions.h"

#define CHECKSUM_SIZE 4
#define CHECKSUM_CRC32 1
#define LOGICAL_CLOCK_SIZE 17
#define SECOND_US INT64_C(1000000)

/* In MariaDB's GTID event. */
enum {
    STANDALONE = 0x01,
    PREPARES_XA = 0x40,
};

struct binlog {
    struct followed_set tables;
    struct expectations expectations;
    struct transactions transactions;
    struct payload payload;

    struct log_point point; /* moves only between transactions */
    uint64_t offset;        /* of the next event */
    uint64_t skips_until;
    bool uses_gtids, has_checksums, started;
    struct gtid_set purged;
    uint32_t time_s; /* of the last event, or 0 after a heartbeat */

    /* Each is unset once the stream is past it. */
    struct log_point resumed, hold, wanted;
    bool cut_next;
};

struct binlog *binlog_create(const struct binlog_origin *origin, const struct log_position *from)
{
    struct binlog *binlog = memory_zeroed(1, sizeof *binlog);
    bool rewinds = log_point_is_set(&from->rewind);
    binlog->tables =
        (struct followed_set){origin->dialect, origin->database, origin->loader, &binlog->point, &binlog->hold};
    binlog->transactions.changes.set = &binlog->tables;
    binlog->point = log_point_copy(rewinds ? &from->rewind : &from->end);
    text_replace(&binlog->point.server, origin->server);
    if (origin->skips_until) {
        text_replace(&binlog->point.file, NULL);
        binlog->point.created = 0;
    }
    binlog->offset = binlog->point.offset;
    binlog->skips_until = origin->skips_until;
    binlog->uses_gtids = origin->uses_gtids;
    if (origin->purged)
        gtid_set_merge(&binlog->purged, origin->purged);
    if (rewinds)
        binlog->resumed = log_point_copy(&from->end);
    binlog->hold = log_point_copy(&from->hold);
    return binlog;
}

void binlog_destroy(struct binlog *binlog)
{
    if (!binlog)
        return;
    followed_set_free(&binlog->tables);
    expectations_free(&binlog->expectations);
    transactions_free(&binlog->transactions);
    payload_free(&binlog->payload);
    gtid_set_free(&binlog->purged);
    log_point_free(&binlog->point);
    log_point_free(&binlog->resumed);
    log_point_free(&binlog->hold);
    log_point_free(&binlog->wanted);
    free(binlog);
}

struct followed_set *binlog_tables(struct binlog *binlog)
{
    return &binlog->tables;
}

struct expectations *binlog_expectations(struct binlog *binlog)
{
    return &binlog->expectations;
}

bool binlog_has_started(const struct binlog *binlog)
{
    return binlog->started;
}

static bool is_between(const struct binlog *binlog)
{
    return binlog->transactions.progress == PROGRESS_BETWEEN;
}

const struct log_point *binlog_point(const struct binlog *binlog)
{
    return is_between(binlog) ? &binlog->point : NULL;
}

/* A borrowed copy. While the server still skips, the offset is behind the GTIDs and must not be resumed from. */
static struct log_point settled_point(const struct binlog *binlog)
{
    struct log_point point = binlog->point;
    if (binlog->skips_until && log_point_place(&point) < binlog->skips_until)
        point.file = NULL;
    return point;
}

char *binlog_position(const struct binlog *binlog, const struct log_point *hold)
{
    struct log_point point = settled_point(binlog);
    const struct transactions *transactions = &binlog->transactions;
    return log_position_text(&point, transactions->prepared.count ? &transactions->prepared.items[0].start : NULL,
                             hold);
}

void binlog_cut(struct binlog *binlog, const char *at_least)
{
    struct log_position position;
    if (!at_least) {
        binlog->cut_next = true;
        return;
    }
    log_point_free(&binlog->wanted);
    if (log_position_parse(at_least, &position))
        binlog->wanted = log_point_copy(&position.end);
    log_position_free(&position);
}

/* ---- Events that tell where we are ---- */

static bool take_rotation(struct binlog *binlog, struct log_event *event, struct error *err)
{
    uint64_t offset = cursor_le64(&event->body);
    struct bytes name = my_read_rest(&event->body);
    if (!is_between(binlog) || !name.size || utf8_valid_prefix(name) != name.size)
        return log_event_malformed(event, err);
    char *file = text_format("%.*s", (int)name.size, name.data);
    if (!text_equal(file, binlog->point.file))
        binlog->point.created = 0;
    free(binlog->point.file);
    binlog->point.file = file;
    binlog->offset = offset;
    return true;
}

static bool take_format(struct binlog *binlog, struct log_event *event, struct error *err)
{
    struct log_point *point = &binlog->point;
    if (my_read_fixed(&event->body, 2) != 4 || cursor_left(&event->body) <= CHECKSUM_SIZE || !point->file)
        return log_event_malformed(event, err);
    if (point->created && point->created != event->time_s)
        return error_set(err, ERROR_LOG_LOST,
                         "this is another file of that name: the log was reset, or the server restored");
    point->created = event->time_s;
    binlog->has_checksums = event->body.end[-1 - CHECKSUM_SIZE] == CHECKSUM_CRC32;
    binlog->started = true;
    if (binlog->offset == LOG_FIRST_OFFSET)
        binlog->offset = event->end ? event->end : LOG_FIRST_OFFSET + event->whole.size;
    return true;
}

/* Each file starts with the GTIDs before it, from which a position that has none can learn them. */
static bool take_earlier_gtids(struct binlog *binlog, struct log_event *event, struct error *err)
{
    struct log_point *point = &binlog->point;
    struct cursor *in = &event->body;
    if (point->has_gtids || !binlog->uses_gtids || event->flags & LOG_ARTIFICIAL)
        return true;
    point->has_gtids = true;
    gtid_set_merge(&point->gtids, &binlog->purged);
    if (event->type == LOG_PREVIOUS_GTIDS)
        return gtid_set_decode(&point->gtids, in) || log_event_malformed(event, err);
    for (uint32_t count = cursor_le32(in) & 0x0FFFFFFF; count && !in->failed; count--) {
        struct gtid gtid = {.origin = {.is_domain = true, .domain = cursor_le32(in)}};
        gtid.server = cursor_le32(in);
        gtid.number = cursor_le64(in);
        gtid_set_add(&point->gtids, &gtid);
    }
    return !in->failed || log_event_malformed(event, err);
}

/*
 * Events tell only the low 32 bits of their end, and within a transaction MariaDB 11.4 leaves even those out. So
 * offsets are counted, and corrected forwards for what the server did not send.
 */
static void advance(struct binlog *binlog, const struct log_event *event, size_t size)
{
    bool made_up = event->type == LOG_HEARTBEAT || event->flags & LOG_ARTIFICIAL;
    if (!made_up && (event->end || !is_between(binlog)))
        binlog->offset += size;
    int32_t gap = (int32_t)(event->end - (uint32_t)binlog->offset);
    if (event->end && (gap > 0 || !made_up))
        binlog->offset += (uint64_t)(int64_t)gap;
}

/* ---- Transactions ---- */

static void open_transaction(struct binlog *binlog, const struct gtid *gtid, int64_t time_us)
{
    struct followed_set *tables = &binlog->tables;
    struct transaction *transaction = &tables->transaction;
    *transaction =
        (struct transaction){transaction->serial + 1, log_point_place(&binlog->point), time_us, .has_gtid = gtid};
    if (gtid)
        transaction->gtid = *gtid;
    /* A position that a query gave can have GTIDs from just past its offset. */
    transaction->known = (log_point_is_set(&binlog->resumed) && followed_point_covers(tables, &binlog->resumed)) ||
                         (gtid && !gtid->origin.is_domain && gtid_set_has(&binlog->point.gtids, gtid));
}

/* From MySQL 8 on, a logical clock and then the time of the commit follow. Otherwise the event's own is close to it. */
static int64_t read_commit_time_us(struct log_event *event)
{
    static const uint64_t first_server_follows = UINT64_C(1) << 55;
    uint64_t time_us = 0;
    if (event->type == LOG_GTID || event->type == LOG_ANONYMOUS_GTID) {
        cursor_bytes(&event->body, LOGICAL_CLOCK_SIZE);
        time_us = my_read_fixed(&event->body, 7);
        if (time_us & first_server_follows)
            time_us = my_read_fixed(&event->body, 7);
    }
    return time_us ? (int64_t)time_us : event->time_s * SECOND_US;
}

static bool take_gtid(struct binlog *binlog, struct log_event *event, struct error *err)
{
    struct cursor *in = &event->body;
    struct gtid gtid = {0};
    uint8_t flags = STANDALONE;
    if (event->type == LOG_DOMAIN_GTID) {
        gtid.number = cursor_le64(in);
        gtid.origin.is_domain = true;
        gtid.origin.domain = cursor_le32(in);
        gtid.server = event->server;
        flags = cursor_u8(in);
    } else if (event->type == LOG_GTID || (event->type == LOG_ANONYMOUS_GTID && cursor_left(in))) {
        cursor_u8(in);
        memcpy(gtid.origin.uuid, cursor_fixed(in, sizeof gtid.origin.uuid), sizeof gtid.origin.uuid);
        gtid.number = cursor_le64(in) & INT64_MAX;
    } else if (event->type == LOG_TAGGED_GTID && !gtid_decode_tagged(&gtid, in)) {
        cursor_fail(in);
    }
    if (in->failed)
        return log_event_malformed(event, err);
    if (!is_between(binlog))
        return error_set(err, ERROR_LOG_LOST, "a transaction begins before the last one has ended");
    /* The server may have skipped up to here. */
    uint32_t size = load_le32(event->whole.data + LOG_SIZE_OFFSET);
    if (!event->end)
        binlog->offset += size;
    binlog->point.offset = MAX(binlog->point.offset + size, binlog->offset) - size;
    open_transaction(binlog, event->type == LOG_ANONYMOUS_GTID ? NULL : &gtid, read_commit_time_us(event));
    transactions_begin(&binlog->transactions, !(flags & STANDALONE), flags & PREPARES_XA);
    return true;
}

static void close_transaction(struct binlog *binlog)
{
    const struct transaction *transaction = &binlog->tables.transaction;
    struct log_point *point = &binlog->point;
    transactions_finish(&binlog->transactions);
    point->offset = binlog->offset;
    if (point->has_gtids && transaction->has_gtid) {
        gtid_set_add(&point->gtids, &transaction->gtid);
    } else if (point->has_gtids) { /* no other server can resume after a transaction without a name */
        point->has_gtids = false;
        gtid_set_free(&point->gtids);
        binlog->skips_until = 0;
    }
}

/* It tells of changes that the server failed to log. */
static void take_incident(struct binlog *binlog)
{
    if (is_between(binlog))
        open_transaction(binlog, NULL, 0);
    followed_give_up_all(&binlog->tables, "the server reports that changes are missing from its log");
    if (binlog->transactions.progress == PROGRESS_BEGUN)
        binlog->transactions.progress = PROGRESS_ENDED;
}

static bool take_within(struct binlog *binlog, struct log_event *event, struct error *err)
{
    if (is_between(binlog) && log_type_is_query(event->type)) {
        open_transaction(binlog, NULL, event->time_s * SECOND_US);
        transactions_begin(&binlog->transactions, false, false);
    }
    if (is_between(binlog))
        return error_set(err, ERROR_LOG_LOST, "an event of type %u is outside any transaction", event->type);
    if (event->type == LOG_PAYLOAD)
        return (!binlog->payload.open && payload_open(&binlog->payload, event->body)) ||
               log_event_malformed(event, err);
    struct log_point start = event->type == LOG_XA_PREPARE ? settled_point(binlog) : binlog->point;
    return transactions_take(&binlog->transactions, event, &start, err);
}

static bool dispatch(struct binlog *binlog, struct log_event *event, struct error *err)
{
    uint8_t type = event->type;
    if (log_type_is_rows(type) || log_type_is_query(type) || type == LOG_TABLE_MAP || type == LOG_XID ||
        type == LOG_XA_PREPARE || type == LOG_PAYLOAD)
        return take_within(binlog, event, err);
    if (log_type_begins(type))
        return take_gtid(binlog, event, err);
    switch (type) {
    case LOG_ROTATE:
        return take_rotation(binlog, event, err);
    case LOG_PREVIOUS_GTIDS:
    case LOG_GTID_LIST:
        return take_earlier_gtids(binlog, event, err);
    case LOG_ANNOTATION:
        return is_between(binlog) || take_within(binlog, event, err);
    case LOG_INCIDENT:
        take_incident(binlog);
        return true;
    /* These change no rows. Some prepare a statement, which is judged when it comes. */
    case LOG_STOP:
    case LOG_HEARTBEAT:
    case LOG_HEARTBEAT_V2:
    case LOG_IGNORABLE:
    case LOG_ROWS_QUERY:
    case LOG_CHECKPOINT:
    case LOG_ENCRYPTION:
    case LOG_TRANSACTION_CONTEXT:
    case LOG_VIEW_CHANGE:
    case LOG_INTVAR:
    case LOG_RAND:
    case LOG_USER_VAR:
    case LOG_BEGIN_LOAD:
    case LOG_APPEND_BLOCK:
    case LOG_DELETE_FILE:
        return true;
    default:
        return event->flags & LOG_MAY_BE_IGNORED ||
               error_set(err, ERROR_LOG_LOST, "an event has the type %u, which Calve does not know and will not skip",
                         type);
    }
}

static bool failed(const struct binlog *binlog, struct error *err)
{
    return error_wrap(err, "reading the binary log after %s:%" PRIu64,
                      binlog->point.file ? binlog->point.file : "its start", binlog->point.offset);
}

static bool take(struct binlog *binlog, struct bytes bytes, struct error *err)
{
    size_t size = bytes.size;
    if (size < LOG_HEADER_SIZE + (binlog->has_checksums ? CHECKSUM_SIZE : 0) ||
        load_le32(bytes.data + LOG_SIZE_OFFSET) != size)
        return error_set(err, ERROR_LOG_LOST, "an event does not have the size that its header gives");
    struct log_event event = log_event_of(bytes);
    if (event.type == LOG_FORMAT)
        return take_format(binlog, &event, err);
    if (binlog->has_checksums) {
        bytes.size -= CHECKSUM_SIZE;
        if (crc32_z(0, bytes.data, bytes.size) != load_le32(bytes.data + bytes.size))
            return error_set(err, ERROR_LOG_LOST, "an event's checksum is wrong, so the file is damaged");
        event = log_event_of(bytes);
    }
    if (event.type == LOG_HEARTBEAT || event.type == LOG_HEARTBEAT_V2)
        binlog->time_s = 0;
    else if (event.time_s)
        binlog->time_s = event.time_s;
    bool of_this_file = event.type != LOG_HEARTBEAT ||
                        (binlog->point.file && bytes_equal(bytes_of(event.body.at, cursor_left(&event.body)),
                                                           bytes_of_text(binlog->point.file)));
    if (of_this_file && event.type != LOG_HEARTBEAT_V2)
        advance(binlog, &event, size);
    return dispatch(binlog, &event, err);
}

bool binlog_take(struct binlog *binlog, struct bytes event, struct error *err)
{
    if (!take(binlog, event, err))
        return failed(binlog, err);
    if (is_between(binlog))
        binlog->point.offset = binlog->offset;
    return true;
}

/* ---- Boundaries ---- */

/* Whether the stream is past the point now, which is then forgotten. */
static bool passes(const struct binlog *binlog, struct log_point *point)
{
    struct log_point here = settled_point(binlog);
    bool passed = log_point_is_set(point) && log_point_covers(&here, point);
    if (passed)
        log_point_free(point);
    return passed;
}

static bool answer_expectation(struct binlog *binlog)
{
    if (!expectations_wait(&binlog->expectations))
        return false;
    struct log_point here = settled_point(binlog);
    return expectations_answer(&binlog->expectations, &binlog->tables, &here);
}

static bool cut(struct binlog *binlog)
{
    passes(binlog, &binlog->resumed);
    passes(binlog, &binlog->hold);
    if (log_point_is_set(&binlog->resumed) || log_point_is_set(&binlog->hold) ||
        !(passes(binlog, &binlog->wanted) || binlog->cut_next))
        return false;
    binlog->cut_next = false;
    followed_flush_all(&binlog->tables);
    ARRAY_PUSH(binlog->tables.events, (struct event){EVENT_BOUNDARY, .text = binlog_position(binlog, NULL),
                                                     .behind_us = binlog->time_s * SECOND_US});
    return true;
}

static bool unpack_next(struct binlog *binlog, struct error *err)
{
    struct bytes bytes;
    if (!payload_next(&binlog->payload, &bytes) || (bytes.size && binlog->transactions.progress == PROGRESS_ENDED))
        return error_set(err, ERROR_LOG_LOST, "a compressed transaction is malformed");
    if (!bytes.size)
        return true;
    struct log_event event = log_event_of(bytes);
    return dispatch(binlog, &event, err);
}

bool binlog_next(struct binlog *binlog, struct event *event, struct error *err)
{
    struct transactions *transactions = &binlog->transactions;
    while (!followed_next(&binlog->tables, event)) {
        if (transactions->replaying || binlog->payload.open) {
            if (!(transactions->replaying ? transactions_replay(transactions, err) : unpack_next(binlog, err)))
                return failed(binlog, err);
        } else if (transactions->progress == PROGRESS_ENDED) {
            close_transaction(binlog);
        } else if (!is_between(binlog) || !(answer_expectation(binlog) || cut(binlog))) {
            *event = (struct event){0};
            break;
        }
    }
    return true;
}
