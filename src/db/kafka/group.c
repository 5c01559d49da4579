#include "db/kafka/group.h"

#include "base/clock.h"
#include "db/kafka/handle.h"

#define PATIENCE_MS 30000
#define FIRST_TRY_MS 250
#define LONGEST_TRY_MS 4000
#define PAUSE_MS 20

/* A user without Describe is not told the group's coordinator. librdkafka says so only here, and requests just wait. */
static bool has_heard_denial(struct kafka_client *client)
{
    bool is_denied = false;
    rd_kafka_queue_t *queue = rd_kafka_queue_get_consumer(client->handle);
    for (rd_kafka_event_t *event; queue && (event = rd_kafka_queue_poll(queue, 0)); rd_kafka_event_destroy(event))
        is_denied = is_denied || rd_kafka_event_error(event) == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED;
    if (queue)
        rd_kafka_queue_destroy(queue);
    return is_denied;
}

/* No answer for one partition is no answer at all. */
static rd_kafka_resp_err_t ask(struct kafka_client *client, kafka_offset_list *offsets, int timeout_ms)
{
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new((int)offsets->count);
    for (size_t i = 0; i < offsets->count; i++)
        rd_kafka_topic_partition_list_add(list, offsets->items[i].topic, offsets->items[i].partition);
    rd_kafka_resp_err_t code = rd_kafka_committed(client->handle, list, timeout_ms);
    for (struct kafka_offset *at = offsets->items; !code && at < offsets->items + offsets->count; at++) {
        const rd_kafka_topic_partition_t *found = rd_kafka_topic_partition_list_find(list, at->topic, at->partition);
        code = found ? found->err : RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION;
        if (!code && found->offset < 0)
            at->offset = KAFKA_NO_OFFSET;
    }
    rd_kafka_topic_partition_list_destroy(list);
    return code;
}

bool kafka_group_find_uncommitted(struct kafka_client *client, kafka_offset_list *offsets, bool *is_denied,
                                  struct error *err)
{
    int64_t deadline_ms = clock_steady_ms() + PATIENCE_MS;
    *is_denied = false;
    for (int timeout_ms = FIRST_TRY_MS; offsets->count; timeout_ms = MIN(2 * timeout_ms, LONGEST_TRY_MS)) {
        rd_kafka_poll(client->handle, 0);
        rd_kafka_resp_err_t code =
            client->open_commits ? RD_KAFKA_RESP_ERR__WAIT_COORD : ask(client, offsets, timeout_ms);
        *is_denied = code == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED || (code && has_heard_denial(client));
        if (!code || *is_denied)
            break;
        if (latch_wait(client->cancel, PAUSE_MS))
            return error_set(err, ERROR_CANCELLED, "stopped while waiting for Kafka");
        if (clock_steady_ms() >= deadline_ms)
            return error_set(err, ERROR_TRANSIENT, "asking the task's consumer group at %s: %s",
                             client->settings->brokers, rd_kafka_err2str(code));
    }
    return true;
}
