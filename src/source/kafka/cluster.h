/* What a session and a stream each have for asking the cluster, and for reading a few records. One thread at a time. */
#pragma once

#include "db/kafka/spans.h"
#include "source/kafka/envelope.h"
#include "source/kafka/position.h"
#include "source/source.h"

struct cluster {
    const struct source_config *config;
    struct kafka_settings settings;
    struct kafka_client *client;
    struct decoder decoder;
    struct envelope envelope; /* for whoever has the decoder read one */
    size_t budget;            /* bytes, for each of what is read ahead, what waits for its turn, and open batches */
};

/* With `commits`, the client belongs to the task's consumer group. Close the cluster even after a failure. */
bool cluster_open(struct cluster *cluster, const struct source_config *config, bool commits, const struct latch *cancel,
                  struct error *err);
void cluster_close(struct cluster *cluster);

bool cluster_selects(const struct cluster *cluster, struct selector selector, const char *topic);
bool cluster_reads_partition(const struct cluster *cluster, const char *topic, int32_t partition);
/* The topics that the selector, and any list in the URL, choose. */
bool cluster_list(struct cluster *cluster, struct selector selector, struct kafka_listing *listing, struct error *err);

/* ---- Whether a log is still the one that a place is in ---- */

struct probe {
    const char *topic;
    int32_t partition;
    struct place place; /* gets a mark if it lacks one */
    void *owner;
    bool is_uncommitted; /* the consumer group may never have had an offset for it */

    int64_t first, end;
    bool has_record;           /* at the mark */
    bool is_forgotten;         /* it counts as replaced, because both that record and the group's offset are gone */
    bool lacks_group;          /* or rather, the user may not ask for the latter */
    bool is_replaced;          /* it ends before the place, or has another record at the mark */
    uint64_t deleted_key;      /* as envelope_deleted_key says of the marked record */
    struct source_order order; /* of that record */
};

typedef ARRAY(struct probe) probe_list;

/*
 * A mark whose record is gone, through retention or compaction, proves nothing by itself. But Kafka deletes a group's
 * offsets with their topic, so the log is still the same while the task's group has one.
 */
bool cluster_probe(struct cluster *cluster, probe_list *probes, struct error *err);
