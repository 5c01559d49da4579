#include "source/mongodb/session.h"

#include "base/clock.h"
#include "base/log.h"
#include "db/mongodb/extended_json.h"
#include "model/parse.h"
#include "source/mongodb/change_log.h"
#include "source/mongodb/listing.h"
#include "source/mongodb/position.h"

bool mongo_session_open(const struct source_config *config, const struct latch *cancel, struct source **source,
                        struct error *err)
{
    struct source *opened = memory_zeroed(1, sizeof *opened);
    opened->config = config;
    if (!mongo_connect(&opened->mongo, config->options, "source", cancel, err)) {
        mongo_session_close(opened);
        return false;
    }
    *source = opened;
    return true;
}

void mongo_session_close(struct source *source)
{
    if (!source)
        return;
    schema_list_clear(&source->listed);
    mongo_close(&source->mongo);
    free(source);
}

/* A replica set tells a plain reader just its name; see outset.h. */
bool mongo_session_identify(struct source *source, char **identity, struct error *err)
{
    struct mongo *mongo = &source->mongo;
    struct buffer text = {0};
    bool sharded = mongo->topology == MONGO_SHARDED;
    if (sharded && !mongo_run(mongo, "config", BCON_NEW("find", "version"), err))
        return mongo_listing_config_failed(mongo, err);
    buffer_printf(&text, "mongodb:%s", mongo->set_name);
    if (sharded)
        extended_json_hex(&text, mongo_answer(mongo, "cursor.firstBatch.0.clusterId").value);
    buffer_printf(&text, "/%s", mongo->settings.database ? mongo->settings.database : "");
    *identity = buffer_text(&text);
    return true;
}

bool mongo_session_locate(struct source *source, char **position, struct error *err)
{
    uint64_t now;
    if (!cluster_time_now(&source->mongo, &now, err))
        return false;
    *position = cluster_time_text(now);
    return true;
}

bool mongo_session_has_snapshots(const struct source *source)
{
    return source->mongo.topology != MONGO_STANDALONE && source->mongo.version >= MONGO_VERSION(5, 0, 0) &&
           text_equal(options_text(source->config->options, "source.copy.snapshot"), "on");
}

/* The server keeps every recent state anyway, so a time is all that it takes. */
bool mongo_session_freeze(struct source *source, const struct schema *table, char **snapshot, struct error *err)
{
    if (!mongo_session_has_snapshots(source))
        log_warning("%s is copied without a snapshot, so %s", table ? table->name : "the source",
                    table ? "a change during the copy may show both in the copy and after it"
                          : "documents that change meanwhile are read at different moments");
    return mongo_session_locate(source, snapshot, err);
}

/* ---- Starting in the past ---- */

static bool is_logged(struct mongo *mongo, uint64_t time, bool *logged, struct error *err)
{
    struct change_log log;
    *logged = change_log_open(&log, mongo, time, NULL, err);
    change_log_close(&log);
    return *logged || err->kind == ERROR_LOG_LOST;
}

/* A user who may not read the oplog itself can only try. */
static bool find_earliest(struct mongo *mongo, uint64_t now, uint64_t *time, struct error *err)
{
    uint32_t low = 1;
    for (uint32_t high = CLUSTER_SECONDS(now), middle = low; low < high; middle = low + (high - low) / 2) {
        bool logged;
        if (!is_logged(mongo, CLUSTER_TIME(middle), &logged, err))
            return false;
        if (logged)
            high = middle;
        else
            low = middle + 1;
    }
    *time = CLUSTER_TIME(low);
    return true;
}

static bool seek(struct mongo *mongo, const char *start, uint64_t *time, struct error *err)
{
    uint64_t now, first, entry;
    int64_t time_us;
    bool logged;
    if (!cluster_time_now(mongo, &now, err) || !change_log_first_time(mongo, &first, err))
        return false;
    if (text_equal(start, "earliest"))
        return (*time = first) || find_earliest(mongo, now, time, err);
    if (parse_time(bytes_of_text(start), &time_us))
        *time = CLUSTER_TIME(MIN(MAX(time_us / 1000000, 1), UINT32_MAX));
    else if (!(*time = cluster_time_parse(start)))
        return error_set(err, ERROR_USAGE,
                         "that is no time and no position. Give now, earliest, a time as 2026-01-31T09:00:00Z, or the "
                         "last cluster time to leave out, as 1767225600:7");
    if (CLUSTER_SECONDS(*time) > MAX(CLUSTER_SECONDS(now), clock_wall_us() / 1000000))
        return error_set(err, ERROR_USAGE, "that is in the future. Give a past time, or now");
    *time = MIN(*time, now);
    /* The entry before it means the same, and lets a stream tell that the oplog is still this one. */
    if (!is_logged(mongo, *time, &logged, err) || !change_log_nearest_time(mongo, *time, true, &entry, err))
        return false;
    *time = MAX(entry ? entry : *time, first);
    return logged || error_set(err, ERROR_FAILED, "the oplog begins after that time. To read all of it, give earliest");
}

bool mongo_session_seek(struct source *source, const char *start, char **position, struct error *err)
{
    uint64_t time;
    if (!seek(&source->mongo, start, &time, err))
        return error_wrap(err, "starting from %s", start);
    *position = cluster_time_text(time);
    return true;
}
