#include "source/sqlserver/sqlserver.h"

#include "source/odbc/fine_times.h"
#include "source/sqlserver/check.h"
#include "source/sqlserver/copy.h"
#include "source/sqlserver/snapshot.h"
#include "source/sqlserver/state.h"
#include "source/sqlserver/stream.h"

static const struct option sqlserver_options[] = {
    {"source.capture_timeout", OPTION_DURATION, "5m",
     "How long the capture job may do nothing before that is logged, and before a copy or `--once` that waits for it "
     "fails.",
     NULL, 100},
    FINE_TIMES_OPTION,
    {0},
};

const struct source_driver sqlserver_source = {
    .name = "sqlserver",
    .schemes = "sqlserver",
    .options = sqlserver_options,
    .caveat = CAVEAT_UNTRIED,
    .leaves_nothing = true,
    .chunks_hold_keys = true,
    .lasting_field_ids = true,
    .poller = &sqlserver_poller,

    .describe = ms_describe_url,
    .covers = ms_position_covers,
    .sees = ms_snapshot_sees,
    .compare = ms_state_compare,

    .open = ms_session_open,
    .close = ms_session_close,
    .identify = ms_session_identify,
    .check = ms_check_source,
    .tables = ms_session_tables,

    .admit = ms_check_admit,
    .enlist = ms_session_enlist,
    .include = ms_session_include,
    .locate = ms_session_locate,

    .freeze = ms_snapshot_freeze,
    .thaw = ms_snapshot_thaw,
    .plan = ms_copy_plan,
    .scan = ms_copy_scan,
    .scan_fields = ms_copy_scan_fields,
    .fetch = ms_copy_fetch,

    .stream_open = ms_stream_open,
    .stream_close = ms_stream_close,
    .follow = ms_stream_follow,
    .unfollow = ms_stream_unfollow,
    .expect = ms_stream_expect,
    .cut = ms_stream_cut,
    .read = ms_stream_read,
};
