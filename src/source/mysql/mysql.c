#include "source/mysql/mysql.h"

#include "db/mysql/url.h"
#include "source/mysql/check.h"
#include "source/mysql/copy.h"
#include "source/mysql/describe.h"
#include "source/mysql/poller.h"
#include "source/mysql/queries.h"
#include "source/mysql/references.h"
#include "source/mysql/replica.h"
#include "source/mysql/seek.h"
#include "source/mysql/snapshot.h"
#include "source/mysql/stream.h"
#include "source/queries.h"
#include "source/replica_keys.h"

static bool describe_url(const struct options *options, char **safe_url, char **database, struct error *err)
{
    struct my_settings settings = {0};
    bool ok = my_settings_read(options, "source", &settings, err) && queries_check_task(options, err);
    if (ok) {
        *safe_url = text_copy(settings.safe_url);
        *database = text_copy(settings.database ? settings.database : "all");
    }
    arena_free(&settings.arena);
    return ok;
}

static const struct option mysql_options[] = {
    {"source.server_id", OPTION_COUNT, "auto",
     "The id under which the binary log is read. Automatically, a random one for each connection.", "auto", 1,
     UINT32_MAX},
    {"source.on_other_server", OPTION_CHOICE, "stop",
     "What to do when the URL leads to another server whose GTIDs do not show that it took over: stop, or treat the "
     "log as lost.",
     "stop|resync"},
    {"source.on_log_filter", OPTION_CHOICE, "stop",
     "What to do when the server has binlog_do_db or binlog_ignore_db, which also hide statements on synced tables "
     "that "
     "are run from a database that is not logged.",
     "stop|accept"},
    REPLICA_OPTIONS,
    QUERIES_OPTION,
    {0},
};

const struct source_driver mysql_source = {
    .name = "mysql",
    .schemes = "mysql|mariadb",
    .options = mysql_options,
    .reader_id_key = "source.server_id",
    .leaves_nothing = true,
    .chunks_hold_keys = true,
    .space_is_database = true,
    .poller = &mysql_poller,

    .describe = describe_url,
    .covers = log_position_covers,
    .sees = my_snapshot_sees,
    .compare = my_describe_compare,
    .references = my_references,

    .open = my_session_open,
    .close = my_session_close,
    .identify = my_session_identify,
    .check = my_query_check,
    .tables = my_query_tables,

    .admit = my_check_admit,
    .enlist = my_session_enlist,
    .seek = my_seek,
    .include = my_describe_again,

    .locate = my_session_locate,
    .await_writers = my_session_await_writers,
    .await_visible = my_session_await_visible,
    .has_applied = my_replica_has_applied,

    .freeze = my_snapshot_freeze,
    .thaw = my_snapshot_thaw,
    .plan = my_query_plan,
    .scan = my_query_scan,
    .scan_fields = my_copy_scan_fields,
    .fetch = my_copy_fetch,

    .stream_open = my_stream_open,
    .stream_close = my_stream_close,
    .follow = my_stream_follow,
    .unfollow = my_stream_unfollow,
    .expect = my_stream_expect,
    .cut = my_stream_cut,
    .holds_rows = my_stream_holds_rows,
    .read = my_stream_read,
    .confirm = my_stream_confirm,
};
