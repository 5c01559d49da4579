#include "db/kafka/handle.h"

#include <errno.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"

#define PATIENCE_MS 30000
#define FIRST_TRY_MS 500
#define LONGEST_TRY_MS 4000
#define LAST_COMMIT_MS 3000
/* A larger reply gets fresh pages from the kernel each time (base/memory.c), which costs more than reading it. */
#define LARGEST_FETCH (3 * MIB)
#define LARGE_FETCH (64 * KIB) /* more than a reply without messages has */
#define FETCH_REQUEST 1

/* ---- Opening ---- */

static void note_failure(rd_kafka_t *handle, int code, const char *reason, void *self)
{
    (void)handle;
    struct kafka_client *client = self;
    bool is_refusal = code == RD_KAFKA_RESP_ERR__AUTHENTICATION
                          ? !strstr(reason, "Broker transport failure") && !strstr(reason, "Timed out")
                          : code == RD_KAFKA_RESP_ERR__SSL && strstr(reason, "certificate");
    client->is_hopeless = client->is_hopeless || is_refusal || code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN;
    client->has_failed = true;
    if (client->is_refused || (code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN && client->failure.message[0]))
        return;
    client->is_refused = is_refusal;
    error_format(&client->failure, is_refusal ? ERROR_FAILED : ERROR_TRANSIENT, "%s", reason);
    kafka_settings_scrub(client->settings, client->failure.message);
}

static void ignore_log(const rd_kafka_t *handle, int level, const char *facility, const char *text)
{
    (void)handle, (void)level, (void)facility, (void)text;
}

static bool set(rd_kafka_conf_t *conf, const char *name, const char *value)
{
    return rd_kafka_conf_set(conf, name, value, NULL, 0) == RD_KAFKA_CONF_OK;
}

void kafka_conf_set_number(rd_kafka_conf_t *conf, const char *name, size_t value)
{
    char text[24];
    snprintf(text, sizeof text, "%zu", value);
    set(conf, name, text);
}

static rd_kafka_resp_err_t note_reply(rd_kafka_t *handle, int socket, const char *broker, int32_t broker_id,
                                      int16_t request, int16_t version, int32_t number, size_t size, int64_t took_us,
                                      rd_kafka_resp_err_t code, void *self)
{
    (void)handle, (void)socket, (void)broker, (void)broker_id, (void)version, (void)number, (void)took_us;
    struct kafka_client *client = self;
    if (!code && request == FETCH_REQUEST && size >= LARGE_FETCH)
        atomic_fetch_add(&client->large_fetches, 1);
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

static rd_kafka_resp_err_t watch_replies(rd_kafka_t *handle, const rd_kafka_conf_t *conf, void *self, char *reason,
                                         size_t size)
{
    (void)conf, (void)reason, (void)size;
    return rd_kafka_interceptor_add_on_response_received(handle, "calve", note_reply, self);
}

bool kafka_client_has_fetched(struct kafka_client *client)
{
    return atomic_exchange(&client->large_fetches, 0);
}

static rd_kafka_conf_t *configure_consumer(struct kafka_client *client)
{
    static const struct kafka_property ours[] = {
        {"isolation.level", "read_committed"},
        {"auto.offset.reset", "error"},
        {"enable.auto.commit", "false"},
        {"enable.auto.offset.store", "false"},
        {"enable.partition.eof", "true"},
        {"receive.message.max.bytes", "2147483647"}, /* a broker sends a whole batch, however large */
        {"fetch.error.backoff.ms", "100"},
    };
    struct kafka_tuning tuning = client->tuning;
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    kafka_conf_set_all(conf, ours, COUNT_OF(ours));
    set(conf, "group.id", tuning.group);
    kafka_conf_set_number(conf, "queued.max.messages.kbytes", tuning.queue_bytes / 2 / KIB);
    kafka_conf_set_number(conf, "queued.min.messages", tuning.queue_bytes / 2 / MESSAGE_OVERHEAD);
    kafka_conf_set_number(conf, "fetch.max.bytes", MIN(MAX(tuning.queue_bytes / 8, MIB), LARGEST_FETCH));
    kafka_conf_set_number(conf, "max.partition.fetch.bytes", tuning.partition_bytes);
    kafka_conf_set_number(conf, "fetch.wait.max.ms", (size_t)tuning.wait_ms);
    rd_kafka_conf_interceptor_add_on_new(conf, "calve", watch_replies, client);
    client->wakes_brokers = !set(conf, "fetch.queue.backoff.ms", "5");
    return conf;
}

void kafka_conf_set_all(rd_kafka_conf_t *conf, const struct kafka_property *properties, size_t count)
{
    for (size_t i = 0; i < count; i++)
        set(conf, properties[i].name, properties[i].value);
}

bool kafka_handle_open(struct kafka_client *client, rd_kafka_type_t type, rd_kafka_conf_t *conf, struct error *err)
{
    static const struct kafka_property ours[] = {
        {"client.id", "calve"},
        {"allow.auto.create.topics", "false"},
        {"reconnect.backoff.max.ms", "1000"},
        {"socket.keepalive.enable", "true"},
        {"socket.nagle.disable", "true"},
        {"sasl.kerberos.min.time.before.relogin", "0"},
    };
    const struct kafka_settings *settings = client->settings;
    kafka_conf_set_all(conf, ours, COUNT_OF(ours));
    set(conf, "bootstrap.servers", settings->brokers);
    for (size_t i = 0; i < settings->properties.count; i++)
        if (client->tuning.group || !text_equal(settings->properties.items[i].name, "group.id"))
            set(conf, settings->properties.items[i].name, settings->properties.items[i].value);
    rd_kafka_conf_set_opaque(conf, client);
    rd_kafka_conf_set_error_cb(conf, note_failure);
    rd_kafka_conf_set_log_cb(conf, ignore_log);
    char reason[512];
    if ((client->handle = rd_kafka_new(type, conf, reason, sizeof reason)))
        return true;
    rd_kafka_conf_destroy(conf);
    kafka_settings_scrub(settings, reason);
    return error_set(err, ERROR_USAGE, "%s.options do not make a Kafka client: %s", settings->side, reason);
}

bool kafka_client_open(const struct kafka_settings *settings, struct kafka_tuning tuning, const struct latch *cancel,
                       struct kafka_client **opened, struct error *err)
{
    int arrivals = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (arrivals < 0)
        return error_system(err, errno, "connecting to Kafka");
    struct kafka_client *client = memory_alloc(sizeof *client);
    *client = (struct kafka_client){.settings = settings, .cancel = cancel, .tuning = tuning, .arrivals = arrivals};
    if (!kafka_handle_open(client, RD_KAFKA_CONSUMER, configure_consumer(client), err)) {
        close(arrivals);
        free(client);
        return false;
    }
    client->queue = rd_kafka_queue_new(client->handle);
    rd_kafka_queue_io_event_enable(client->queue, arrivals, &(uint64_t){1}, sizeof(uint64_t));
    *opened = client;
    return true;
}

void kafka_client_close(struct kafka_client *client)
{
    if (!client)
        return;
    int64_t deadline_ms = clock_steady_ms() + LAST_COMMIT_MS;
    while (client->open_commits && !client->is_hopeless && !latch_is_set(client->cancel) &&
           clock_steady_ms() < deadline_ms)
        rd_kafka_poll(client->handle, 20);
    kafka_consume_end(client);
    rd_kafka_queue_destroy(client->queue);
    rd_kafka_destroy_flags(client->handle, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
    close(client->arrivals);
    free(client);
}

/* ---- Asking ---- */

/* librdkafka's calls cannot be interrupted, so each gets a short time, and is made again with more. */
struct attempt {
    int timeout_ms;
    int64_t deadline_ms;
};

static struct attempt first_attempt(void)
{
    return (struct attempt){FIRST_TRY_MS, clock_steady_ms() + PATIENCE_MS};
}

/* librdkafka says only once that all brokers are down, so that holds until one answers. */
static void note_answer(struct kafka_client *client)
{
    rd_kafka_poll(client->handle, 0);
    client->is_hopeless = client->is_refused = false;
    client->failure.message[0] = 0;
}

static bool may_try_again(struct kafka_client *client, struct attempt *attempt, rd_kafka_resp_err_t code,
                          struct error *err)
{
    const char *brokers = client->settings->brokers;
    rd_kafka_poll(client->handle, 0);
    if (latch_wait(client->cancel, 20))
        return error_set(err, ERROR_CANCELLED, "stopped while waiting for Kafka");
    if (client->is_refused)
        return error_set(err, ERROR_FAILED,
                         "logging in to Kafka at %s: %s. Check the user, the password, and the SASL and TLS properties "
                         "in %s.options",
                         brokers, client->failure.message, client->settings->side);
    if (code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED)
        return error_set(err, ERROR_FAILED, "Kafka at %s denies access to a topic. Allow Describe and Read on it",
                         brokers);
    bool gives_up = client->is_hopeless && attempt->timeout_ms > FIRST_TRY_MS;
    attempt->timeout_ms = MIN(attempt->timeout_ms * 2, LONGEST_TRY_MS);
    bool is_gone = code == RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION || code == RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC;
    return (!gives_up && !is_gone && clock_steady_ms() < attempt->deadline_ms) ||
           error_set(err, ERROR_TRANSIENT, "asking Kafka at %s: %s", brokers,
                     client->failure.message[0] ? client->failure.message : rd_kafka_err2str(code));
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct kafka_topic *)a)->name, ((const struct kafka_topic *)b)->name);
}

bool kafka_handle_describe(struct kafka_client *client, bool all, rd_kafka_topic_t *only,
                           const struct rd_kafka_metadata **metadata, struct error *err)
{
    struct attempt attempt = first_attempt();
    for (rd_kafka_resp_err_t code; (code = rd_kafka_metadata(client->handle, all, only, metadata, attempt.timeout_ms));)
        if (!may_try_again(client, &attempt, code, err))
            return false;
    note_answer(client);
    return true;
}

bool kafka_client_list(struct kafka_client *client, struct kafka_listing *listing, struct error *err)
{
    const struct rd_kafka_metadata *metadata;
    if (!kafka_handle_describe(client, true, NULL, &metadata, err))
        return false;
    for (const rd_kafka_metadata_topic_t *topic = metadata->topics; topic < metadata->topics + metadata->topic_cnt;
         topic++)
        if (topic->partition_cnt > 0 && kafka_topic_name_size(topic->topic) == strlen(topic->topic))
            ARRAY_PUSH(listing->topics,
                       (struct kafka_topic){arena_text(&listing->arena, topic->topic), topic->partition_cnt});
    if (listing->topics.count)
        qsort(listing->topics.items, listing->topics.count, sizeof *listing->topics.items, by_name);
    listing->brokers = metadata->broker_cnt;
    rd_kafka_metadata_destroy(metadata);
    char *cluster = rd_kafka_clusterid(client->handle, 0);
    listing->cluster = arena_text(&listing->arena, cluster ? cluster : "");
    rd_kafka_mem_free(client->handle, cluster);
    return true;
}

void kafka_listing_free(struct kafka_listing *listing)
{
    free(listing->topics.items);
    arena_free(&listing->arena);
}

static rd_kafka_topic_partition_list_t *list_of(const struct kafka_offset *offsets, size_t count)
{
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new((int)count);
    for (const struct kafka_offset *at = offsets; at < offsets + count; at++)
        rd_kafka_topic_partition_list_add(list, at->topic, at->partition)->offset = at->offset;
    return list;
}

static rd_kafka_resp_err_t try_to_find(struct kafka_client *client, struct kafka_offset *offsets, size_t count,
                                       int64_t when_ms, int timeout_ms)
{
    for (size_t i = 0; i < count; i++)
        offsets[i].offset = when_ms;
    rd_kafka_topic_partition_list_t *list = list_of(offsets, count);
    for (size_t i = 0; i < count; i++) /* stays so for a partition that nobody was asked about */
        list->elems[i].err = RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE;
    rd_kafka_resp_err_t code = rd_kafka_offsets_for_times(client->handle, list, timeout_ms);
    for (size_t i = 0; !code && i < count; i++) {
        offsets[i].offset = list->elems[i].offset;
        code = list->elems[i].err;
        if (!code && when_ms < 0 && offsets[i].offset < 0)
            code = RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE;
    }
    rd_kafka_topic_partition_list_destroy(list);
    return code;
}

bool kafka_client_find(struct kafka_client *client, kafka_offset_list *offsets, int64_t when_ms, struct error *err)
{
    enum {
        AT_ONCE = 1000 /* librdkafka's time grows with the square of a list */
    };
    for (size_t first = 0; first < offsets->count; first += AT_ONCE) {
        struct attempt attempt = first_attempt();
        size_t count = MIN(offsets->count - first, AT_ONCE);
        for (rd_kafka_resp_err_t code;
             (code = try_to_find(client, offsets->items + first, count, when_ms, attempt.timeout_ms));)
            if (!may_try_again(client, &attempt, code, err))
                return false;
        note_answer(client);
    }
    return true;
}

static void note_commit(rd_kafka_t *handle, rd_kafka_resp_err_t code, rd_kafka_topic_partition_list_t *list, void *self)
{
    (void)handle, (void)list;
    struct kafka_client *client = self;
    client->open_commits--;
    if (!code || code == RD_KAFKA_RESP_ERR__DESTROY || client->has_warned)
        return;
    client->has_warned = true;
    log_warning("the task's consumer group does not take its offsets (%s). The task does not need them there, but "
                "Kafka's tools will not show its lag",
                rd_kafka_err2str(code));
}

void kafka_client_commit(struct kafka_client *client, const kafka_offset_list *offsets)
{
    enum {
        MOST_OPEN = 16
    };
    rd_kafka_poll(client->handle, 0);
    if (!offsets->count || client->open_commits >= MOST_OPEN)
        return;
    rd_kafka_topic_partition_list_t *list = list_of(offsets->items, offsets->count);
    rd_kafka_queue_t *replies = rd_kafka_queue_get_main(client->handle);
    client->open_commits += !rd_kafka_commit_queue(client->handle, list, replies, note_commit, client);
    rd_kafka_queue_destroy(replies);
    rd_kafka_topic_partition_list_destroy(list);
}
