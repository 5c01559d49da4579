#include "db/kafka/producer.h"

#include <pthread.h>

#include "base/clock.h"
#include "db/kafka/handle.h"

#define PATIENCE_MS 30000
#define LAST_ABORT_MS 2000
#define ROOM_POLL_MS 20
#define BATCH_BYTES "1000000"
#define TRANSACTION_MS "900000" /* the most that a broker allows by default */
#define BATCH_MESSAGES "10000"
#define QUEUED_MESSAGES 16384 /* more would only fall out of the caches of the processor */
#define QUEUED_BYTES (64 * MIB)
#define HURRY_MS 2
#define SENT_AT_ONCE 512
#define PILES 256

struct kafka_producer {
    struct kafka_client client; /* first, as that is what librdkafka's callbacks get */
    const char *id;
    size_t batch_bytes, batch_messages;
    int64_t begun_ms; /* of the open transaction; or 0 */
    ARRAY(struct kafka_outlet *) outlets;
    struct map by_topic;
    struct arena arena;

    pthread_mutex_t lock; /* held while callbacks may run */
    rd_kafka_resp_err_t lost;
    const char *lost_topic;
};

struct kafka_outlet {
    struct kafka_producer *producer;
    rd_kafka_topic_t *handle;
    int32_t partitions;
    struct kafka_stretch *stretches;
};

/* ---- Failing ---- */

static int64_t number_in(const struct kafka_settings *settings, const char *name, const char *fallback)
{
    const char *given = kafka_settings_get(settings, name);
    return strtoll(given ? given : fallback, NULL, 0);
}

static bool explain(struct kafka_producer *producer, rd_kafka_resp_err_t code, const char *reason, struct error *err)
{
    const struct kafka_settings *settings = producer->client.settings;
    char fatal[512];
    rd_kafka_resp_err_t fatal_code = rd_kafka_fatal_error(producer->client.handle, fatal, sizeof fatal);
    reason = fatal_code ? fatal : reason;
    code = fatal_code ? fatal_code : code;
    int64_t timeout_ms = number_in(settings, "transaction.timeout.ms", TRANSACTION_MS);
    /* To its producer, a transaction that the broker has given up on looks like a takeover. */
    if (producer->begun_ms && clock_steady_ms() - producer->begun_ms >= timeout_ms)
        return error_set(
            err, ERROR_TRANSIENT,
            "a checkpoint took longer than the %lld ms that Kafka allows a transaction. If it has a large "
            "copy, raise transaction.max.timeout.ms on the brokers, and transaction.timeout.ms in target.options",
            (long long)timeout_ms);
    switch (code) {
    case RD_KAFKA_RESP_ERR__FENCED:
    case RD_KAFKA_RESP_ERR_PRODUCER_FENCED:
        return error_set(err, ERROR_FENCED, "another process has taken over the task");
    case RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED:
        return error_set(err, ERROR_FAILED, "Kafka denies the transactional id %s. Allow Write on it", producer->id);
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
        return error_set(err, ERROR_FAILED, "Kafka denies writing to a topic (%s). Allow Write on it", reason);
    case RD_KAFKA_RESP_ERR_INVALID_TRANSACTION_TIMEOUT:
        return error_set(err, ERROR_FAILED,
                         "Kafka allows no transaction of %lld ms. In target.options, set transaction.timeout.ms to the "
                         "brokers' transaction.max.timeout.ms",
                         (long long)timeout_ms);
    default:
        return error_set(err, ERROR_TRANSIENT, "writing to Kafka at %s: %s", settings->brokers, reason);
    }
}

/* A failed transaction takes all its messages with it. Trying to begin another is harmless, and tells the cause. */
static bool explain_topic(struct kafka_producer *producer, rd_kafka_resp_err_t code, const char *topic,
                          struct error *err)
{
    bool is_victim = code == RD_KAFKA_RESP_ERR__PURGE_QUEUE || code == RD_KAFKA_RESP_ERR__STATE;
    rd_kafka_error_t *cause =
        is_victim && producer->begun_ms ? rd_kafka_begin_transaction(producer->client.handle) : NULL;
    code = cause && rd_kafka_error_txn_requires_abort(cause) ? rd_kafka_error_code(cause) : code;
    rd_kafka_error_destroy(cause);
    char *reason =
        text_format("%s%s: %s", topic, is_victim ? ", or another of the checkpoint" : "", rd_kafka_err2str(code));
    explain(producer, code, reason, err);
    free(reason);
    return false;
}

static bool succeeds(struct kafka_producer *producer, rd_kafka_error_t *error, struct error *err)
{
    bool ok = !error || explain(producer, rd_kafka_error_code(error), rd_kafka_error_string(error), err);
    rd_kafka_error_destroy(error);
    return ok;
}

/* ---- Opening ---- */

int32_t kafka_partition_of(struct bytes key, int32_t partitions)
{
    return rd_kafka_msg_partitioner_murmur2(NULL, key.data ? (const void *)key.data : "", key.size, partitions, NULL,
                                            NULL);
}

static void note_delivery(rd_kafka_t *handle, const rd_kafka_message_t *message, void *self)
{
    (void)handle;
    struct kafka_producer *producer = self;
    const struct kafka_outlet *outlet = message->_private;
    if (!message->err) {
        struct kafka_stretch *stretch = &outlet->stretches[message->partition];
        stretch->from = stretch->until ? stretch->from : message->offset;
        stretch->until = MAX(stretch->until, message->offset + 1);
    } else if (!producer->lost) {
        producer->lost = message->err;
        producer->lost_topic = rd_kafka_topic_name(outlet->handle);
    }
}

/*
 * librdkafka has one batch of a partition under way at a time, and spins for as long as a message that has lingered
 * waits behind that. So messages linger long, and leave in full batches or by a flush.
 */
static rd_kafka_conf_t *configure(const char *id)
{
    static const struct kafka_property ours[] = {
        {"enable.idempotence", "true"},
        {"compression.type", "lz4"},
        {"batch.size", BATCH_BYTES},
        {"batch.num.messages", BATCH_MESSAGES},
        {"linger.ms", "500"},
        {"message.max.bytes", "1000000000"},
        {"isolation.level", "read_uncommitted"}, /* for kafka_producer_find_ends */
        {"retry.backoff.ms", "20"},
        {"topic.metadata.refresh.fast.interval.ms", "20"},
        {"transaction.timeout.ms", TRANSACTION_MS},
    };
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    kafka_conf_set_number(conf, "queue.buffering.max.kbytes", QUEUED_BYTES / KIB);
    kafka_conf_set_number(conf, "queue.buffering.max.messages", QUEUED_MESSAGES);
    kafka_conf_set_all(conf, ours, COUNT_OF(ours));
    kafka_conf_set_all(conf, &(struct kafka_property){"transactional.id", id}, id != NULL);
    rd_kafka_conf_set_dr_msg_cb(conf, note_delivery);
    return conf;
}

/* Without a connection, librdkafka would look for the coordinator only half a second later. */
static bool connect_first(struct kafka_producer *producer, struct error *err)
{
    const struct rd_kafka_metadata *metadata;
    if (!kafka_handle_describe(&producer->client, false, NULL, &metadata, err))
        return false;
    rd_kafka_metadata_destroy(metadata);
    return true;
}

bool kafka_producer_open(const struct kafka_settings *settings, const char *id, struct kafka_producer **opened,
                         struct error *err)
{
    struct kafka_producer *producer = memory_alloc(sizeof *producer);
    *producer = (struct kafka_producer){{.settings = settings}, .lock = PTHREAD_MUTEX_INITIALIZER};
    producer->id = arena_text(&producer->arena, id);
    producer->batch_bytes = kafka_producer_batch_bytes(settings);
    producer->batch_messages = (size_t)number_in(settings, "batch.num.messages", BATCH_MESSAGES);
    if (!kafka_handle_open(&producer->client, RD_KAFKA_PRODUCER, configure(id), err) || !connect_first(producer, err) ||
        (id && !succeeds(producer, rd_kafka_init_transactions(producer->client.handle, PATIENCE_MS), err))) {
        kafka_producer_close(producer);
        return false;
    }
    *opened = producer;
    return true;
}

void kafka_producer_close(struct kafka_producer *producer)
{
    if (!producer)
        return;
    rd_kafka_t *handle = producer->client.handle;
    if (producer->begun_ms)
        rd_kafka_error_destroy(rd_kafka_abort_transaction(handle, LAST_ABORT_MS));
    if (handle) {
        rd_kafka_purge(handle, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT);
        rd_kafka_poll(handle, 0);
        for (size_t i = 0; i < producer->outlets.count; i++)
            rd_kafka_topic_destroy(producer->outlets.items[i]->handle);
        rd_kafka_destroy(handle);
    }
    free(producer->outlets.items);
    map_free(&producer->by_topic);
    arena_free(&producer->arena);
    free(producer);
}

size_t kafka_producer_batch_bytes(const struct kafka_settings *settings)
{
    return (size_t)number_in(settings, "batch.size", BATCH_BYTES);
}

bool kafka_producer_find_ends(struct kafka_producer *producer, kafka_offset_list *ends, struct error *err)
{
    return kafka_client_find(&producer->client, ends, KAFKA_END, err);
}

/* ---- Sending ---- */

struct kafka_outlet *kafka_producer_outlet(struct kafka_producer *producer, const char *topic, int32_t partitions)
{
    struct kafka_outlet *outlet = map_get(&producer->by_topic, bytes_of_text(topic));
    if (!outlet) {
        outlet = arena_alloc(&producer->arena, 1, sizeof *outlet);
        *outlet = (struct kafka_outlet){producer, rd_kafka_topic_new(producer->client.handle, topic, NULL)};
        map_put(&producer->by_topic, bytes_of_text(topic), outlet);
        ARRAY_PUSH(producer->outlets, outlet);
    }
    if (outlet->partitions != partitions)
        outlet->stretches = arena_alloc(&producer->arena, (size_t)partitions, sizeof *outlet->stretches);
    outlet->partitions = partitions;
    memset(outlet->stretches, 0, (size_t)partitions * sizeof *outlet->stretches);
    return outlet;
}

/* How to take the brokers' answers. */
enum patience {
    GLANCE,
    WAIT,  /* for the next */
    HURRY, /* and send what lingers meanwhile */
};

static bool hear(rd_kafka_t *handle, enum patience patience)
{
    if (rd_kafka_poll(handle, patience == WAIT ? ROOM_POLL_MS : 0) > 0 || patience == GLANCE)
        return patience != GLANCE;
    int left = rd_kafka_outq_len(handle);
    rd_kafka_flush(handle, HURRY_MS);
    return rd_kafka_outq_len(handle) < left;
}

/* librdkafka keeps trying for as long as a transaction may last, so `*heard_ms` bounds a silence. */
static bool take_answers(struct kafka_producer *producer, enum patience patience, int64_t *heard_ms, struct error *err)
{
    pthread_mutex_lock(&producer->lock);
    bool has_heard = hear(producer->client.handle, patience) && !producer->client.has_failed;
    producer->client.has_failed = false;
    bool ok = !producer->lost || explain_topic(producer, producer->lost, producer->lost_topic, err);
    pthread_mutex_unlock(&producer->lock);
    *heard_ms = has_heard || !*heard_ms ? clock_steady_ms() : *heard_ms;
    return ok && (clock_steady_ms() - *heard_ms < PATIENCE_MS ||
                  explain(producer, RD_KAFKA_RESP_ERR__TIMED_OUT, "the brokers do not answer", err));
}

/* Whether a queue that is full of such messages has a full batch, which leaves by itself. */
static bool fills_batch(const struct kafka_outlet *outlet, const rd_kafka_message_t *message)
{
    const struct kafka_producer *producer = outlet->producer;
    size_t size = MAX(message->len + message->key_len, 1);
    size_t share = MIN(QUEUED_MESSAGES, QUEUED_BYTES / size) / (size_t)outlet->partitions;
    return share >= producer->batch_messages || share * size >= producer->batch_bytes;
}

/* All are for one partition. Once the queue is full it takes none of the rest, so their order holds. */
static bool send_run(struct kafka_outlet *outlet, rd_kafka_message_t *messages, int count, struct error *err)
{
    for (int64_t heard_ms = 0;;) {
        int taken = rd_kafka_produce_batch(outlet->handle, messages->partition, RD_KAFKA_MSG_F_COPY, messages, count);
        if (taken == count)
            return true;
        const rd_kafka_message_t *failed = messages;
        while (!failed->err)
            failed++;
        heard_ms = taken ? 0 : heard_ms;
        if (!take_answers(outlet->producer, fills_batch(outlet, failed) ? WAIT : HURRY, &heard_ms, err))
            return false;
        if (failed->err != RD_KAFKA_RESP_ERR__QUEUE_FULL)
            return explain_topic(outlet->producer, failed->err, rd_kafka_topic_name(outlet->handle), err);
        messages += taken;
        count -= taken;
    }
}

static rd_kafka_message_t address(struct kafka_outlet *outlet, int32_t partition, struct kafka_message message)
{
    return (rd_kafka_message_t){.partition = partition,
                                .payload = (void *)message.value.data,
                                .len = message.value.size,
                                .key = (void *)message.key.data,
                                .key_len = message.key.size,
                                ._private = outlet};
}

/* A run for one partition costs librdkafka far less than its messages one by one. Sorting keeps the order in each. */
static bool send_some(struct kafka_outlet *outlet, const struct kafka_message *messages, int count, struct error *err)
{
    int32_t partitions[SENT_AT_ONCE];
    int places[PILES + 1] = {0};
    for (int i = 0; i < count; i++) {
        partitions[i] = outlet->partitions > 1 ? kafka_partition_of(messages[i].key, outlet->partitions) : 0;
        places[partitions[i] % PILES + 1]++;
    }
    for (int pile = 1; pile < PILES; pile++)
        places[pile] += places[pile - 1];
    rd_kafka_message_t sorted[SENT_AT_ONCE];
    for (int i = 0; i < count; i++)
        sorted[places[partitions[i] % PILES]++] = address(outlet, partitions[i], messages[i]);
    for (int first = 0, end = 1; first < count; end++) {
        if (end < count && sorted[end].partition == sorted[first].partition)
            continue;
        if (!send_run(outlet, sorted + first, end - first, err))
            return false;
        first = end;
    }
    return true;
}

bool kafka_outlet_send(struct kafka_outlet *outlet, const struct kafka_message *messages, size_t count,
                       struct error *err)
{
    for (size_t first = 0; first < count; first += SENT_AT_ONCE)
        if (!send_some(outlet, messages + first, (int)MIN(count - first, SENT_AT_ONCE), err))
            return false;
    return take_answers(outlet->producer, GLANCE, &(int64_t){0}, err);
}

bool kafka_outlet_send_to(struct kafka_outlet *outlet, int32_t partition, struct kafka_message message,
                          struct error *err)
{
    rd_kafka_message_t addressed = address(outlet, partition, message);
    return send_run(outlet, &addressed, 1, err);
}

struct kafka_stretch kafka_outlet_stretch(const struct kafka_outlet *outlet, int32_t partition)
{
    return outlet->stretches[partition];
}

/* ---- Transactions ---- */

bool kafka_producer_begin(struct kafka_producer *producer, struct error *err)
{
    if (!succeeds(producer, rd_kafka_begin_transaction(producer->client.handle), err))
        return false;
    producer->begun_ms = clock_steady_ms();
    return true;
}

bool kafka_producer_flush(struct kafka_producer *producer, struct error *err)
{
    rd_kafka_t *handle = producer->client.handle;
    int64_t heard_ms = 0;
    for (int left = rd_kafka_outq_len(handle);; left = rd_kafka_outq_len(handle)) {
        bool is_done = !rd_kafka_flush(handle, 10 * ROOM_POLL_MS);
        heard_ms = rd_kafka_outq_len(handle) < left ? 0 : heard_ms;
        if (!take_answers(producer, GLANCE, &heard_ms, err))
            return false;
        if (is_done)
            return true;
    }
}

bool kafka_producer_commit(struct kafka_producer *producer, struct error *err)
{
    if (!kafka_producer_flush(producer, err) ||
        !succeeds(producer, rd_kafka_commit_transaction(producer->client.handle, PATIENCE_MS), err))
        return false;
    producer->begun_ms = 0;
    return true;
}
