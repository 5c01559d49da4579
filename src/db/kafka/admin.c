#include "db/kafka/admin.h"

#include "base/clock.h"
#include "db/kafka/handle.h"

#define PATIENCE_MS 30000
#define LOOK_PAUSE_MS 10

static bool refuse(const struct kafka_client *client, rd_kafka_resp_err_t code, const char *reason, const char *doing,
                   const char *topic, struct error *err)
{
    enum error_kind kind = ERROR_TRANSIENT;
    const char *fix = "";
    switch (code) {
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED:
        kind = ERROR_TABLE;
        fix = ". Allow Create, Delete, DescribeConfigs, Read and Write on it";
        break;
    case RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION:
    case RD_KAFKA_RESP_ERR_POLICY_VIOLATION:
    case RD_KAFKA_RESP_ERR_TOPIC_DELETION_DISABLED:
        kind = ERROR_TABLE;
        fix = ". Fix that in Kafka, or give the table another name with `into`";
        break;
    case RD_KAFKA_RESP_ERR_INVALID_CONFIG:
    case RD_KAFKA_RESP_ERR_INVALID_PARTITIONS:
    case RD_KAFKA_RESP_ERR_INVALID_REPLICATION_FACTOR:
        kind = ERROR_FAILED;
        fix = ". Check target.partitions, target.replicas and target.topic_options";
        break;
    default:
        break;
    }
    reason = reason && *reason ? reason : rd_kafka_err2str(code);
    int size = (int)strlen(reason);
    return error_set(err, kind, "%s the topic %s at %s: %.*s%s", doing, topic, client->settings->brokers,
                     size - (reason[size - 1] == '.'), reason, fix);
}

static bool look(struct kafka_client *client, const char *topic, int32_t *count, bool *is_led, struct error *err)
{
    const struct rd_kafka_metadata *metadata;
    rd_kafka_topic_t *handle = rd_kafka_topic_new(client->handle, topic, NULL);
    bool ok = kafka_handle_describe(client, false, handle, &metadata, err);
    rd_kafka_topic_destroy(handle);
    if (!ok)
        return false;
    const rd_kafka_metadata_topic_t *found = metadata->topic_cnt ? metadata->topics : NULL;
    rd_kafka_resp_err_t code = found ? found->err : RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
    *count = code ? 0 : found->partition_cnt;
    *is_led = *count > 0;
    for (int32_t i = 0; i < *count; i++)
        *is_led = *is_led && found->partitions[i].leader >= 0;
    rd_kafka_metadata_destroy(metadata);
    return !code || code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART ||
           refuse(client, code, NULL, "looking for", topic, err);
}

bool kafka_admin_count_partitions(struct kafka_client *client, const char *topic, int32_t *count, struct error *err)
{
    bool is_led;
    return look(client, topic, count, &is_led, err);
}

/* Brokers hear of a change a moment after the controller has made it. */
static bool await_topic(struct kafka_client *client, const char *topic, bool exists, struct error *err)
{
    for (int64_t deadline_ms = clock_steady_ms() + PATIENCE_MS; clock_steady_ms() < deadline_ms;) {
        int32_t count;
        bool is_led;
        if (!look(client, topic, &count, &is_led, err))
            return false;
        if (exists ? is_led : !count)
            return true;
        latch_wait(NULL, LOOK_PAUSE_MS);
    }
    return refuse(client, RD_KAFKA_RESP_ERR__TIMED_OUT, NULL, "waiting for", topic, err);
}

struct request {
    rd_kafka_AdminOptions_t *options;
    rd_kafka_queue_t *replies;
    rd_kafka_event_t *reply;
    rd_kafka_resp_err_t code;
    const char *reason;
};

static struct request begin(struct kafka_client *client)
{
    struct request request = {rd_kafka_AdminOptions_new(client->handle, RD_KAFKA_ADMIN_OP_ANY),
                              rd_kafka_queue_new(client->handle)};
    rd_kafka_AdminOptions_set_request_timeout(request.options, PATIENCE_MS, NULL, 0);
    rd_kafka_AdminOptions_set_operation_timeout(request.options, PATIENCE_MS / 2, NULL, 0);
    return request;
}

/* librdkafka itself replies once the request's time is up. */
static bool await_reply(struct request *request)
{
    while (!request->reply)
        request->reply = rd_kafka_queue_poll(request->replies, PATIENCE_MS);
    request->code = rd_kafka_event_error(request->reply);
    request->reason = rd_kafka_event_error_string(request->reply);
    return !request->code;
}

static void take_result(struct request *request, const rd_kafka_topic_result_t **results, const size_t *count)
{
    request->code = *count ? rd_kafka_topic_result_error(*results) : RD_KAFKA_RESP_ERR__BAD_MSG;
    request->reason = *count ? rd_kafka_topic_result_error_string(*results) : NULL;
}

static bool end(struct kafka_client *client, struct request *request, rd_kafka_resp_err_t harmless, const char *doing,
                const char *topic, struct error *err)
{
    bool ok = !request->code || request->code == harmless ||
              refuse(client, request->code, request->reason, doing, topic, err);
    rd_kafka_event_destroy(request->reply);
    rd_kafka_queue_destroy(request->replies);
    rd_kafka_AdminOptions_destroy(request->options);
    return ok;
}

static bool is_own(const rd_kafka_ConfigEntry_t *entry)
{
    return rd_kafka_ConfigEntry_source(entry) == RD_KAFKA_CONFIG_SOURCE_DYNAMIC_TOPIC_CONFIG;
}

static void take_rules(const rd_kafka_ConfigResource_t *resource, struct kafka_topic_rules *rules)
{
    size_t count;
    const rd_kafka_ConfigEntry_t **entries = rd_kafka_ConfigResource_configs(resource, &count);
    bool deletes = false;
    bool is_bounded = false;
    *rules = (struct kafka_topic_rules){MIB};
    for (size_t i = 0; i < count; i++) {
        const char *name = rd_kafka_ConfigEntry_name(entries[i]);
        const char *value = rd_kafka_ConfigEntry_value(entries[i]);
        if (value && text_equal(name, "max.message.bytes")) {
            rules->largest_batch = strtoull(value, NULL, 10);
        } else if (value && text_equal(name, "cleanup.policy")) {
            rules->compacts = strstr(value, "compact");
            deletes = strstr(value, "delete");
        } else if (value && (text_equal(name, "retention.ms") || text_equal(name, "retention.bytes"))) {
            is_bounded = is_bounded || *value != '-';
            rules->has_own_bound = rules->has_own_bound || (*value != '-' && is_own(entries[i]));
        }
    }
    rules->expires = deletes && is_bounded;
}

/* What it returns lives as long as the request, and is NULL if that has failed. */
static const rd_kafka_ConfigResource_t *take_resource(struct request *request, const rd_kafka_ConfigResource_t **found,
                                                      const size_t *count)
{
    request->code = *count ? rd_kafka_ConfigResource_error(*found) : RD_KAFKA_RESP_ERR__BAD_MSG;
    request->reason = NULL;
    return request->code ? NULL : *found;
}

static const rd_kafka_ConfigResource_t *describe(struct kafka_client *client, const char *topic,
                                                 struct request *request)
{
    rd_kafka_ConfigResource_t *asked = rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic);
    rd_kafka_DescribeConfigs(client->handle, &asked, 1, request->options, request->replies);
    rd_kafka_ConfigResource_destroy(asked);
    if (!await_reply(request))
        return NULL;
    size_t count;
    return take_resource(request, rd_kafka_DescribeConfigs_result_resources(request->reply, &count), &count);
}

bool kafka_admin_read_rules(struct kafka_client *client, const char *topic, struct kafka_topic_rules *rules,
                            struct error *err)
{
    struct request request = begin(client);
    const rd_kafka_ConfigResource_t *found = describe(client, topic, &request);
    if (found)
        take_rules(found, rules);
    return end(client, &request, RD_KAFKA_RESP_ERR_NO_ERROR, "reading the settings of", topic, err);
}

static bool is_overridden(struct kafka_topic_plan plan, size_t index)
{
    for (size_t i = index + 1; i < plan.config_count; i++)
        if (text_equal(plan.configs[i].name, plan.configs[index].name))
            return true;
    return false;
}

bool kafka_admin_create(struct kafka_client *client, struct kafka_topic_plan plan, bool rehearses, struct error *err)
{
    char reason[256];
    rd_kafka_NewTopic_t *topic = rd_kafka_NewTopic_new(plan.name, plan.partitions ? plan.partitions : -1,
                                                       plan.replicas ? plan.replicas : -1, reason, sizeof reason);
    if (!topic)
        return refuse(client, RD_KAFKA_RESP_ERR_INVALID_CONFIG, reason, "creating", plan.name, err);
    for (size_t i = 0; i < plan.config_count; i++)
        if (!is_overridden(plan, i))
            rd_kafka_NewTopic_set_config(topic, plan.configs[i].name, plan.configs[i].value);
    struct request request = begin(client);
    rd_kafka_AdminOptions_set_validate_only(request.options, rehearses, NULL, 0);
    rd_kafka_CreateTopics(client->handle, &topic, 1, request.options, request.replies);
    rd_kafka_NewTopic_destroy(topic);
    size_t count;
    if (await_reply(&request))
        take_result(&request,
                    rd_kafka_CreateTopics_result_topics(rd_kafka_event_CreateTopics_result(request.reply), &count),
                    &count);
    return end(client, &request, RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS, "creating", plan.name, err) &&
           (rehearses || await_topic(client, plan.name, true, err));
}

/* The request replaces all of the topic's own settings, so it repeats them. */
bool kafka_admin_add_settings(struct kafka_client *client, struct kafka_topic_plan plan, struct error *err)
{
    struct request request = begin(client);
    const rd_kafka_ConfigResource_t *found = describe(client, plan.name, &request);
    size_t count = 0;
    const rd_kafka_ConfigEntry_t **entries = found ? rd_kafka_ConfigResource_configs(found, &count) : NULL;
    struct kafka_property *all = memory_zeroed(plan.config_count + count, sizeof *all);
    plan.configs = memcpy(all, plan.configs, plan.config_count * sizeof *all);
    for (size_t i = 0; i < count; i++)
        if (is_own(entries[i]))
            all[plan.config_count++] =
                (struct kafka_property){rd_kafka_ConfigEntry_name(entries[i]), rd_kafka_ConfigEntry_value(entries[i])};
    rd_kafka_ConfigResource_t *wanted = rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, plan.name);
    for (size_t i = 0; i < plan.config_count; i++)
        if (!is_overridden(plan, i))
            rd_kafka_ConfigResource_set_config(wanted, all[i].name, all[i].value);
    free(all);
    bool ok = end(client, &request, RD_KAFKA_RESP_ERR_NO_ERROR, "reading the settings of", plan.name, err);
    if (ok) {
        request = begin(client);
        rd_kafka_AlterConfigs(client->handle, &wanted, 1, request.options, request.replies);
        if (await_reply(&request))
            take_resource(&request, rd_kafka_AlterConfigs_result_resources(request.reply, &count), &count);
        ok = end(client, &request, RD_KAFKA_RESP_ERR_NO_ERROR, "changing the settings of", plan.name, err);
    }
    rd_kafka_ConfigResource_destroy(wanted);
    return ok;
}

bool kafka_admin_delete(struct kafka_client *client, const char *name, struct error *err)
{
    struct request request = begin(client);
    rd_kafka_DeleteTopic_t *topic = rd_kafka_DeleteTopic_new(name);
    rd_kafka_DeleteTopics(client->handle, &topic, 1, request.options, request.replies);
    rd_kafka_DeleteTopic_destroy(topic);
    size_t count;
    if (await_reply(&request))
        take_result(&request,
                    rd_kafka_DeleteTopics_result_topics(rd_kafka_event_DeleteTopics_result(request.reply), &count),
                    &count);
    return end(client, &request, RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART, "deleting", name, err) &&
           await_topic(client, name, false, err);
}
