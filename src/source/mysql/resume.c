#include "source/mysql/resume.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/random.h"
#include "source/mysql/log_event.h"

#define HEARTBEAT_NS "1000000000"
/* A replica that was just promoted may still be applying what it had received. */
#define CATCH_UP_MS 3000
#define LEAST_RANDOM_ID (1U << 30)

enum {
    COMMAND_DUMP = 0x12,
    COMMAND_DUMP_BY_GTID = 0x1E,
    WITH_ANNOTATIONS = 0x02, /* MariaDB's */
    THROUGH_GTIDS = 0x04,
};

/* The server drops a reader when another comes with its id. A random one keeps tasks apart, wherever they run. */
static uint32_t choose_server_id(const struct source_config *config)
{
    uint32_t chosen = (uint32_t)options_number(config->options, "source.server_id");
    return chosen ? chosen : LEAST_RANDOM_ID + (uint32_t)(random_u64() % (UINT32_MAX - LEAST_RANDOM_ID));
}

/* Under a minimal image, only its statement tells an update in MariaDB from a replacement. */
static bool request_by_file(struct source_stream *stream, uint32_t id, const char *file, uint64_t offset,
                            struct error *err)
{
    struct my *my = &stream->my;
    struct buffer request = {0};
    buffer_le32(&request, (uint32_t)offset);
    buffer_append(&request, &(uint16_t){my->mariadb ? WITH_ANNOTATIONS : 0}, 2);
    buffer_le32(&request, id);
    buffer_puts(&request, file);
    bool ok = my_send(my, COMMAND_DUMP, buffer_bytes(&request), err);
    buffer_free(&request);
    return ok;
}

static bool request_by_gtids(struct source_stream *stream, uint32_t id, const struct gtid_set *gtids, struct error *err)
{
    struct my *my = &stream->my;
    struct buffer set = {0};
    struct buffer request = {0};
    bool ok;
    if (my->mariadb) {
        gtid_set_print(gtids, &set);
        ok = my_run(my, err, "SET @slave_connect_state = '%s', @slave_gtid_strict_mode = 0", buffer_text(&set)) &&
             request_by_file(stream, id, "", LOG_FIRST_OFFSET, err);
    } else {
        gtid_set_encode(gtids, &set);
        buffer_append(&request, &(uint16_t){THROUGH_GTIDS}, 2);
        buffer_le32(&request, id);
        buffer_le32(&request, 0); /* no file */
        buffer_le64(&request, LOG_FIRST_OFFSET);
        buffer_le32(&request, (uint32_t)set.size);
        buffer_append(&request, set.data, set.size);
        ok = my_send(my, COMMAND_DUMP_BY_GTID, buffer_bytes(&request), err);
    }
    buffer_free(&set);
    buffer_free(&request);
    return ok;
}

/* ---- Another server ---- */

bool resume_refuse_stranger(const struct source_config *config, struct error *err)
{
    static const char cause[] =
        "this is not the server that the task has read so far, and no GTID shows that it took over";
    if (text_equal(options_text(config->options, "source.on_other_server"), "resync"))
        return error_set(err, ERROR_LOG_LOST, "%s", cause);
    return error_set(err, ERROR_FAILED,
                     "%s. Check the source URL. If it does replace that server, run once with --set "
                     "source.on_other_server=resync",
                     cause);
}

static bool adopt(const struct server *server, struct log_point *point)
{
    const char *sign = strchr(server->id, '@');
    bool moved = sign && point->server && !text_equal(point->server, server->id) &&
                 strncmp(point->server, server->id, (size_t)(sign + 1 - server->id)) == 0;
    if (moved)
        text_replace(&point->server, server->id);
    return moved;
}

bool resume_adopt(const struct server *server, struct log_position *position)
{
    adopt(server, &position->rewind);
    adopt(server, &position->hold);
    return adopt(server, &position->end);
}

/* MariaDB remembers the last GTID of every server that has written to a domain. */
static bool shares_a_writer(struct my *my, const struct gtid_set *ours, bool *shared, struct error *err)
{
    if (!my_run(my, err, "SELECT CONCAT(',', @@gtid_binlog_state, ',', @@gtid_slave_pos)"))
        return false;
    *shared = false;
    for (size_t i = 0; i < ours->runs.count; i++) {
        char *writer = text_format(",%u-%u-", ours->runs.items[i].origin.domain, ours->runs.items[i].server);
        *shared = *shared || strstr(my_text(&my->result, 0, 0), writer);
        free(writer);
    }
    return true;
}

static bool check_gtids(const struct source_config *config, struct source_stream *stream, const struct log_point *ours,
                        struct error *err)
{
    struct my *my = &stream->my;
    struct log_point now = {0};
    int64_t deadline_ms = clock_steady_ms() + CATCH_UP_MS;
    bool ok = server_locate(my, &stream->server, false, &now, err);
    bool related = gtid_set_overlaps(&now.gtids, &ours->gtids);
    ok = ok && (!my->mariadb || shares_a_writer(my, &ours->gtids, &related, err)) &&
         (related || !ours->server || text_equal(ours->server, stream->server.id) ||
          resume_refuse_stranger(config, err));
    for (unsigned round = 0; ok && !gtid_set_covers(&now.gtids, &ours->gtids);) {
        ok = (clock_steady_ms() < deadline_ms ||
              error_set(err, ERROR_LOG_LOST,
                        "the server lacks transactions that the task has read: it was restored, or took over while it "
                        "was behind")) &&
             my_pause(my, &round, err) && server_locate(my, &stream->server, false, &now, err);
    }
    ok = ok && (now.has_gtids || error_set(err, ERROR_LOG_LOST, "the position needs GTIDs, and gtid_mode is not ON")) &&
         server_log_end(my, &stream->server, &stream->end, err);
    log_point_free(&now);
    return ok;
}

/* ---- Choosing how ---- */

/* On its own server a position is resumed by its offset, which saves the server a pass over the file. */
static bool find_file(struct source_stream *stream, const struct log_point *start, bool *found, struct error *err)
{
    const struct my_result *files = &stream->my.result;
    *found = false;
    if (!log_points_share_files(start, &stream->end))
        return true;
    if (!my_run(&stream->my, err, "SHOW BINARY LOGS"))
        return false;
    for (size_t row = 0; row < files->rows; row++)
        *found |=
            text_equal(my_text(files, row, 0), start->file) && start->offset <= (uint64_t)my_number(files, row, 1);
    if (*found)
        return true;
    if (log_point_place(start) >= log_place(my_text(files, 0, 0), 0))
        return error_set(err, ERROR_LOG_LOST,
                         "the binary log does not have our position %s:%" PRIu64
                         ": it was reset, or lost its end in a crash or a restore",
                         start->file, start->offset);
    return start->has_gtids ||
           error_set(err, ERROR_LOG_LOST,
                     "the server has purged %s from its binary log, and the task had not read all of it", start->file);
}

static bool create_binlog(struct source_stream *stream, const struct log_position *position, bool by_file,
                          struct error *err)
{
    struct my *my = &stream->my;
    struct gtid_set purged = {0};
    if (!my->mariadb && !my_run(my, err, "SELECT @@global.gtid_mode, @@global.gtid_purged"))
        return false;
    bool uses_gtids = my->mariadb || (text_equal(my_text(&my->result, 0, 0), "ON") &&
                                      gtid_set_parse(&purged, my_text(&my->result, 0, 1)));
    struct binlog_origin origin = {
        server_dialect(my, &stream->server),        stream->server.id, stream->server.database,
        {my_stream_load_charsets, stream},          uses_gtids,        &purged,
        by_file ? 0 : log_point_place(&stream->end)};
    stream->binlog = binlog_create(&origin, position);
    gtid_set_free(&purged);
    /* Whatever the checksum is called here, the server sends its files' own. Only its first words then have none. */
    return my_run(
        my, err,
        "SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE', @mariadb_slave_capability = 4,"
        " @master_heartbeat_period = " HEARTBEAT_NS ", @source_heartbeat_period = " HEARTBEAT_NS);
}

bool resume_log(const struct source_config *config, struct source_stream *stream, const struct log_position *position,
                struct error *err)
{
    struct log_position from = *position;
    struct log_point *start = log_point_is_set(&from.rewind) ? &from.rewind : &from.end;
    bool by_file;
    if (!find_file(stream, start, &by_file, err))
        return false;
    if (!by_file && (!start->has_gtids || !from.end.has_gtids))
        return resume_refuse_stranger(config, err);
    if (!by_file && !check_gtids(config, stream, &from.end, err))
        return false;
    /* A request holds only 32 bits of an offset. Past that, the file is read again from its start. */
    if (by_file && start->offset > UINT32_MAX)
        from.rewind = (struct log_point){start->file, start->server, LOG_FIRST_OFFSET, start->created};
    start = log_point_is_set(&from.rewind) ? &from.rewind : &from.end;
    return create_binlog(stream, &from, by_file, err) &&
           (by_file ? request_by_file(stream, choose_server_id(config), start->file, start->offset, err)
                    : request_by_gtids(stream, choose_server_id(config), &start->gtids, err));
}
