/* The inside of a client, which the files of this folder share. */
#pragma once

#include <librdkafka/rdkafka.h>
#include <stdatomic.h>

#include "base/map.h"
#include "db/kafka/client.h"

#define MESSAGES_AT_ONCE 256

struct kafka_client {
    rd_kafka_t *handle;
    const struct kafka_settings *settings;
    const struct latch *cancel;
    struct kafka_tuning tuning;

    /* What librdkafka has reported of its connections. */
    struct error failure;
    bool has_failed, is_hopeless, is_refused;

    unsigned open_commits;
    bool has_warned;

    rd_kafka_queue_t *queue;
    int arrivals; /* an eventfd */
    ARRAY(struct consumed *) topics;
    struct map by_name;
    struct consumed *last; /* of the last message */
    rd_kafka_message_t *messages[MESSAGES_AT_ONCE];
    size_t message_count, next_message;
    size_t taken_bytes; /* since the brokers' threads were last woken */
    atomic_uint large_fetches;
    bool wakes_brokers;
    ARRAY(struct kafka_header) headers;
};

/* What librdkafka keeps beside each message that it has read ahead. */
#define MESSAGE_OVERHEAD 384

void kafka_conf_set_number(rd_kafka_conf_t *conf, const char *name, size_t value);
void kafka_conf_set_all(rd_kafka_conf_t *conf, const struct kafka_property *properties, size_t count);
/* Takes `conf`, and adds what every client has, and then the task's properties. */
bool kafka_handle_open(struct kafka_client *client, rd_kafka_type_t type, rd_kafka_conf_t *conf, struct error *err);
/* As rd_kafka_metadata, but with patience. */
bool kafka_handle_describe(struct kafka_client *client, bool all, rd_kafka_topic_t *only,
                           const struct rd_kafka_metadata **metadata, struct error *err);
void kafka_consume_end(struct kafka_client *client);
