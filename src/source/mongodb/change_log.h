/* The change stream of the URL's database, or of all, in batches of whole events. One thread at a time. */
#pragma once

#include "base/arena.h"
#include "db/mongodb/connection.h"

#define CHANGE_LOG_BATCH 4096

enum change_kind {
    CHANGE_OTHER,
    CHANGE_INSERT,
    CHANGE_UPDATE, /* or a replacement */
    CHANGE_DELETE,
    CHANGE_DROP,
    CHANGE_RENAME,
};

/* What an event lacks is empty. */
struct change {
    enum change_kind kind;
    uint64_t time;
    int64_t wall_us;
    const char *space, *name;
    struct bytes uuid; /* from MongoDB 6 on */
    struct bytes key, document, old_document;
    struct bytes event; /* all of it */
};

struct change_log {
    ARRAY(struct change) changes; /* the present batch, with bytes that last as long */
    uint64_t whole_to;            /* no later batch has an event up to this time */
    bool is_near_end;             /* the server had little or nothing newer */
    bool is_at_end;               /* it had nothing, for certain */

    struct mongo *mongo;
    struct mongo_cursor cursor;
    uint64_t from;
    const bson_t *unwanted;
    bool keys_only;
    struct buffer fragments; /* of a large event, so far */
    struct arena joined;
};

/* Whether this user can open a change stream here. */
bool change_log_try(struct mongo *mongo, struct error *err);
/* The time of the oplog's oldest entry, or 0 if this user cannot see that. */
bool change_log_first_time(struct mongo *mongo, uint64_t *time, struct error *err);
/* The same of the first entry from that time on, or of the last up to it; also 0 if there is none. */
bool change_log_nearest_time(struct mongo *mongo, uint64_t from, bool backwards, uint64_t *time, struct error *err);

/*
 * Reads the first batch of events after `from`, or fails with ERROR_LOG_LOST. It leaves out the documents of the
 * collections in `unwanted`, an array of {db, coll} that outlives it, or NULL. Close it also after a failure.
 */
bool change_log_open(struct change_log *log, struct mongo *mongo, uint64_t from, const bson_t *unwanted,
                     struct error *err);
/*
 * The same for the events from `start` on, without their documents. The first batch has at most `count`. Unless
 * `limit_ms` is 0, a server that needs longer for it fails with MONGO_OUT_OF_TIME.
 */
bool change_log_skim(struct change_log *log, struct mongo *mongo, uint64_t start, int count, int limit_ms,
                     struct error *err);
void change_log_close(struct change_log *log);
/* Replaces the batch, waiting about `wait_ms` for an event. */
bool change_log_advance(struct change_log *log, int wait_ms, struct error *err);
