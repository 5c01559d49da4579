#include "source/mongodb/witness.h"

#include <inttypes.h>
#include <xxhash.h>

#include "base/clock.h"
#include "source/mongodb/listing.h"
#include "source/mongodb/position.h"

#define SEARCH_MS 1000
#define SHARDED_SEARCH_MS 15000 /* an idle shard tells how far it is only every 10 s */
#define SEARCH_GROWTH 8
#define WAIT_MS 20
#define MISSING "none"

/* Resume tokens, and the rest of a key, differ between versions of the server. */
static uint32_t digest_of(const struct change *change)
{
    struct bytes id = element_at(change->key, "_id").value;
    return id.size ? (uint32_t)XXH3_64bits(id.data, id.size) : 0;
}

/* The first event of a transaction is the quickest to find again. */
void witness_take(struct witness *self, const struct change *change)
{
    if (change->time > self->time)
        *self = (struct witness){change->time, digest_of(change), .sees_oplog = self->sees_oplog};
}

void witness_want(struct witness *self, uint64_t from)
{
    self->is_sought |= self->time <= from;
}

bool witness_is_in(const char *position)
{
    return strchr(position, POSITION_END);
}

/* ---- Examining ---- */

/* A restored oplog reaches back at least as far as it did, so one that no longer reaches the event has had it. */
static bool find_again(const struct witness *self, struct mongo *mongo, struct error *err)
{
    struct change_log log;
    bool is_found = false, is_passed = false;
    bool ok = change_log_skim(&log, mongo, self->time, 1, 0, err);
    while (ok) {
        for (const struct change *at = log.changes.items; at < log.changes.items + log.changes.count; at++) {
            is_found |= at->time == self->time && digest_of(at) == self->digest;
            is_passed |= at->time > self->time;
        }
        if (is_found || is_passed || log.whole_to >= self->time || (!log.changes.count && log.is_at_end))
            break;
        ok = change_log_advance(&log, WAIT_MS, err);
    }
    change_log_close(&log);
    if (!ok)
        return err->kind == ERROR_LOG_LOST;
    return is_found || error_set(err, ERROR_LOG_LOST,
                                 "the oplog lacks a change that the task has read, as after a restore from a backup");
}

/* A restore starts every member anew, and the id of a process begins with the second in which it started. */
static bool rule_out_restart(struct mongo *mongo, uint64_t from, struct error *err)
{
    if (!mongo_run(mongo, "admin", BCON_NEW("isMaster", BCON_INT32(1)), err))
        return false;
    struct element process = mongo_answer(mongo, "topologyVersion.processId");
    return (process.type == BSON_TYPE_OID && load_be32(process.value.data) <= CLUSTER_SECONDS(from)) ||
           error_set(err, ERROR_LOG_LOST,
                     "the database has had no change since its copy, so this user cannot tell a restart of the server "
                     "from a restore. To allow that: %s",
                     mongo_listing_grant(mongo, "read", "local", &mongo->settings.arena));
}

bool witness_examine(struct witness *self, struct mongo *mongo, const char *position, bool sees_oplog,
                     struct error *err)
{
    const char *text = witness_is_in(position) ? strchr(position, POSITION_END) + 1 : "";
    const char *digest = strchr(text, POSITION_END);
    *self = (struct witness){cluster_time_parse(text), digest ? (uint32_t)strtoul(digest + 1, NULL, 16) : 0,
                             .is_missing = text_equal(text, MISSING), .sees_oplog = sees_oplog};
    if (self->time)
        return find_again(self, mongo, err);
    return !self->is_missing || sees_oplog || mongo->topology != MONGO_REPLICA_SET ||
           rule_out_restart(mongo, cluster_time_parse(position), err);
}

/* ---- Searching ---- */

/* Takes the events from `start` to `end`, unless the oplog or the time is too short for all. */
static bool search_span(struct witness *found, struct mongo *mongo, uint64_t start, uint64_t end, int64_t deadline_ms,
                        bool *is_whole, struct error *err)
{
    struct change_log log;
    bool ok = change_log_skim(&log, mongo, start, CHANGE_LOG_BATCH, (int)MAX(deadline_ms - clock_steady_ms(), 1), err);
    bool is_late = !ok && mongo->code == MONGO_OUT_OF_TIME;
    *is_whole = false;
    while (ok) {
        for (size_t i = 0; i < log.changes.count && log.changes.items[i].time <= end; i++)
            witness_take(found, &log.changes.items[i]);
        *is_whole = log.whole_to >= end || log.is_at_end || found->time == end;
        if (*is_whole || clock_steady_ms() >= deadline_ms)
            break;
        ok = change_log_advance(&log, 1, err);
    }
    change_log_close(&log);
    return ok || is_late || err->kind == ERROR_LOG_LOST;
}

/* A stream only goes forward, so each try starts further back. */
static bool search(struct witness *self, struct mongo *mongo, uint64_t end, struct error *err)
{
    struct witness found = {0};
    int64_t deadline_ms = clock_steady_ms() + (mongo->topology == MONGO_REPLICA_SET ? SEARCH_MS : SHARDED_SEARCH_MS);
    bool is_whole = !self->sees_oplog;
    for (uint64_t span = 1; is_whole && !found.time && span < CLUSTER_SECONDS(end); span *= SEARCH_GROWTH)
        if (!search_span(&found, mongo, CLUSTER_TIME(CLUSTER_SECONDS(end) - span), end, deadline_ms, &is_whole, err))
            return false;
    if (is_whole && found.time)
        *self = found;
    else
        *self = (struct witness){.is_missing = true, .sees_oplog = self->sees_oplog};
    return true;
}

bool witness_position(struct witness *self, struct mongo *mongo, uint64_t time, char **position, struct error *err)
{
    if (self->is_sought && !search(self, mongo, time, err))
        return false;
    char *own = cluster_time_text(time), *event = cluster_time_text(self->time);
    *position = self->time ? text_format("%s%c%s%c%08" PRIx32, own, POSITION_END, event, POSITION_END, self->digest)
                : self->is_missing ? text_format("%s%c" MISSING, own, POSITION_END)
                                   : text_copy(own);
    free(own);
    free(event);
    return true;
}
