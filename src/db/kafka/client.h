/*
 * A connection to a cluster, through librdkafka. It joins no group, sees only what is committed, and reads from no
 * offset that it was not given. One thread at a time. Every wait ends with ERROR_CANCELLED once `cancel` is set.
 */
#pragma once

#include "base/latch.h"
#include "db/kafka/record.h"
#include "db/kafka/settings.h"

struct kafka_client;

struct kafka_tuning {
    size_t queue_bytes;     /* read ahead */
    size_t partition_bytes; /* asked of each partition at a time */
    int wait_ms;            /* for which a broker holds a fetch that finds nothing */
    const char *group;      /* for kafka_client_commit, unless the settings name one; or NULL */
};

/* `settings` and `cancel`, which may be NULL, outlive the client. It connects when it is first used. */
bool kafka_client_open(const struct kafka_settings *settings, struct kafka_tuning tuning, const struct latch *cancel,
                       struct kafka_client **client, struct error *err);
/* Waits a little for a last commit. Takes NULL. */
void kafka_client_close(struct kafka_client *client);

/* ---- Asking ---- */

struct kafka_topic {
    const char *name;
    int32_t partitions;
};

/* Zero it to start. */
struct kafka_listing {
    ARRAY(struct kafka_topic) topics; /* that we may see, by name */
    const char *cluster;              /* its id */
    int brokers;
    struct arena arena;
};

bool kafka_client_list(struct kafka_client *client, struct kafka_listing *listing, struct error *err);
void kafka_listing_free(struct kafka_listing *listing);

struct kafka_offset {
    const char *topic;
    int32_t partition;
    int64_t offset;
};

typedef ARRAY(struct kafka_offset) kafka_offset_list;

#define KAFKA_FIRST (-2)
#define KAFKA_END (-1) /* where the oldest open transaction begins, if there is one */

/* Sets each offset to one of those two, or to that of the first message at or after `when_ms`, if any, else -1. */
bool kafka_client_find(struct kafka_client *client, kafka_offset_list *offsets, int64_t when_ms, struct error *err);

/* Tells the group, without waiting. A failure is only logged, and just once. */
void kafka_client_commit(struct kafka_client *client, const kafka_offset_list *offsets);

#define KAFKA_NO_OFFSET (-3)

/* ---- Reading ---- */

enum kafka_item_kind {
    KAFKA_NOTHING,
    KAFKA_RECORD,
    KAFKA_AT_END, /* the partition has nothing committed from `record.offset` on */
    KAFKA_DOUBT,  /* its log may not be what it was; with no `owner`, any log. Start it anew before trusting it */
};

struct kafka_item {
    enum kafka_item_kind kind;
    void *owner;
    struct kafka_record record;
};

/* `owner` is not NULL. A partition that is being read starts anew. */
void kafka_client_start(struct kafka_client *client, struct kafka_offset from, void *owner);
/* Takes effect at once. One that is not being read is no error. */
void kafka_client_stop(struct kafka_client *client, const char *topic, int32_t partition);
/* Does not wait. The item is valid until the next of these calls; starting and stopping leave it so. */
bool kafka_client_next(struct kafka_client *client, struct kafka_item *item, struct error *err);
/* After KAFKA_NOTHING: waits until there may be more, or `wake` (which may be NULL) is set. */
bool kafka_client_wait(struct kafka_client *client, const struct latch *wake, int timeout_ms, struct error *err);
/* Whether much has come since the last call. That is all that shows of a long run of aborted messages. */
bool kafka_client_has_fetched(struct kafka_client *client);
