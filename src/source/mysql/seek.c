#include "source/mysql/seek.h"

#include <time.h>

#include "source/mysql/log_event.h"
#include "source/mysql/stream.h"

#define FORMS                                                                                                       \
    "Give now, earliest, a time as 2026-01-31T09:00:00Z, a file and offset as binlog.000007:1534, or the GTIDs of " \
    "the transactions to leave out"

/* Reading stops before the first transaction at or past either. */
struct goal {
    int64_t time_s;
    uint64_t place;
};

/* In UTC, unless it has an offset. */
static bool parse_time(const char *text, int64_t *time_s)
{
    static const char *const forms[] = {"%Y-%m-%dT%T%z", "%Y-%m-%d %T%z", "%Y-%m-%dT%T", "%Y-%m-%d %T", "%Y-%m-%d"};
    for (size_t i = 0; strspn(text, "0123456789") == 4 && i < COUNT_OF(forms); i++) {
        struct tm parts = {0};
        const char *end = strptime(text, forms[i], &parts);
        long offset_s = parts.tm_gmtoff;
        if (end && !*end) {
            *time_s = timegm(&parts) - offset_s;
            return true;
        }
    }
    return false;
}

static bool open_at(struct source *source, const struct log_point *point, struct source_stream **stream,
                    struct error *err)
{
    char *position = log_position_text(point, NULL, NULL);
    bool ok = my_stream_open(source->config, position, source->my.cancel, stream, err);
    free(position);
    return ok;
}

static bool open_file(struct source *source, const char *file, struct source_stream **stream, struct error *err)
{
    return open_at(source, &(struct log_point){(char *)file, (char *)source->server.id, LOG_FIRST_OFFSET}, stream, err);
}

/* Reading a file from its start also gives the GTIDs, and the XA transactions that are undecided at the goal. */
static bool read_up_to(struct source *source, const char *file, struct goal goal, const struct log_point *now,
                       char **position, struct error *err)
{
    struct source_stream *stream = NULL;
    bool ok = open_file(source, file, &stream, err);
    while (ok) {
        const struct log_point *point = binlog_point(stream->binlog);
        struct bytes bytes;
        struct event none;
        if (point && (log_point_covers(point, now) || log_point_place(point) >= goal.place))
            break;
        ok = my_stream_receive(stream, &bytes, err);
        if (ok && point && bytes.size >= LOG_HEADER_SIZE && log_type_begins(log_event_of(bytes).type) &&
            log_event_of(bytes).time_s >= goal.time_s)
            break;
        ok = ok && binlog_take(stream->binlog, bytes, err) && binlog_next(stream->binlog, &none, err);
    }
    if (ok && goal.place != UINT64_MAX && log_point_place(binlog_point(stream->binlog)) != goal.place)
        ok = error_set(err, ERROR_FAILED, "no transaction begins there. SHOW BINLOG EVENTS lists the offsets");
    if (ok)
        *position = binlog_position(stream->binlog, now);
    my_stream_close(stream);
    return ok;
}

/* The last file that was begun before that second. */
static bool find_file(struct source *source, const struct my_result *files, int64_t time_s, size_t *row,
                      struct error *err)
{
    size_t low = 0;
    for (size_t high = files->rows; low < high;) {
        size_t middle = (low + high) / 2;
        struct source_stream *stream;
        if (!open_file(source, my_text(files, middle, 0), &stream, err))
            return false;
        if (binlog_point(stream->binlog)->created < time_s)
            low = middle + 1;
        else
            high = middle;
        my_stream_close(stream);
    }
    *row = low ? low - 1 : 0;
    return low ||
           error_set(err, ERROR_FAILED, "the binary log begins after that time. To read all of it, give earliest");
}

static bool seek_time(struct source *source, int64_t time_s, const struct log_point *now, char **position,
                      struct error *err)
{
    if (!my_run(&source->my, err, "SHOW BINARY LOGS"))
        return false;
    struct my_result files = my_take_result(&source->my);
    size_t row = 0;
    bool ok = (time_s == INT64_MIN || find_file(source, &files, time_s, &row, err)) &&
              read_up_to(source, my_text(&files, row, 0), (struct goal){time_s, UINT64_MAX}, now, position, err);
    my_result_free(&files);
    return ok;
}

static bool seek_point(struct source *source, const struct log_point *point, const struct log_point *now,
                       char **position, struct error *err)
{
    if (point->file && (!point->server || text_equal(point->server, source->server.id))) {
        struct goal goal = {INT64_MAX, log_point_place(point)};
        return read_up_to(source, point->file, point->offset <= LOG_FIRST_OFFSET ? (struct goal){0, UINT64_MAX} : goal,
                          now, position, err);
    }
    struct source_stream *stream = NULL;
    bool ok = open_at(source, point, &stream, err);
    my_stream_close(stream);
    if (ok)
        *position = log_position_text(point, NULL, now);
    return ok;
}

/* Tables are described as they are now, so the position holds back every boundary until the stream is here. */
bool my_seek(struct source *source, const char *start, char **position, struct error *err)
{
    struct log_point now = {0};
    struct log_point bare = {0};
    struct log_position given = {0};
    int64_t time_s = INT64_MIN;
    bool ok = server_locate(&source->my, &source->server, false, &now, err);
    if (ok && (text_equal(start, "earliest") || parse_time(start, &time_s)))
        ok = seek_time(source, time_s, &now, position, err);
    else if (ok && (bare.has_gtids = *start && gtid_set_parse(&bare.gtids, start)))
        ok = seek_point(source, &bare, &now, position, err);
    else if (ok)
        ok = log_position_parse(start, &given) ? seek_point(source, &given.end, &now, position, err)
                                               : error_set(err, ERROR_USAGE, "that is no time and no position. " FORMS);
    log_point_free(&now);
    log_point_free(&bare);
    log_position_free(&given);
    if (!ok && err->kind == ERROR_LOG_LOST)
        err->kind = ERROR_FAILED;
    return ok || error_wrap(err, "starting from %s", start);
}
