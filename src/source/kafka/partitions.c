/* Which partitions a stream reads, from where, and whether their logs are still the same. */
#include "source/kafka/state.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"

#define LIST_EVERY_MS 2000

struct topic *topic_named(struct source_stream *stream, const char *name)
{
    struct topic *topic = map_get(&stream->topics_by_name, bytes_of_text(name));
    if (topic)
        return topic;
    topic = memory_alloc(sizeof *topic);
    *topic = (struct topic){text_copy(name), kafka_table_identity(bytes_of_text(TOPIC_SPACE), bytes_of_text(name))};
    map_put(&stream->topics_by_name, bytes_of_text(name), topic);
    ARRAY_PUSH(stream->topics, topic);
    return topic;
}

struct partition *topic_partition(struct source_stream *stream, struct topic *topic, size_t number)
{
    while (topic->partitions.count <= number) {
        struct partition *partition = memory_alloc(sizeof *partition);
        *partition = (struct partition){topic, (int32_t)topic->partitions.count, .is_lenient = !topic->is_placed};
        partition->is_skipped = !cluster_reads_partition(&stream->cluster, topic->name, partition->number);
        ARRAY_PUSH(topic->partitions, partition);
        ARRAY_PUSH(stream->partitions, partition);
    }
    return topic->partitions.items[number];
}

struct tenant *topic_add_tenant(struct topic *topic, uint64_t identity)
{
    struct tenant *tenant = memory_alloc(sizeof *tenant);
    *tenant = (struct tenant){identity};
    map_put(&topic->tenants_by_identity, MAP_KEY(identity), tenant);
    ARRAY_PUSH(topic->tenants, tenant);
    return tenant;
}

bool topic_is_read(const struct source_stream *stream, const struct topic *topic)
{
    return topic->listed && (stream->has_envelopes || topic->follower);
}

/* A topic that is gone or deselected keeps its place, so that nothing is read twice if it comes back. */
void partitions_load(struct source_stream *stream, const struct position *position)
{
    for (size_t i = 0; i < position->topics.count; i++) {
        const struct topic_places *stored = position->topics.items[i];
        struct topic *topic = topic_named(stream, stored->name);
        topic->is_placed = true;
        for (size_t k = 0; k < stored->tables.count; k++)
            topic_add_tenant(topic, stored->tables.items[k]);
        for (size_t k = 0; k < stored->places.count; k++) {
            struct partition *partition = topic_partition(stream, topic, k);
            partition->at = stored->places.items[k];
            partition->reached = partition->earlier_end = partition->at.next;
            partition->is_committed = partition->at.last.print;
        }
    }
}

char *partitions_position(const struct source_stream *stream)
{
    struct position position = {0};
    for (size_t i = 0; i < stream->topics.count; i++) {
        const struct topic *topic = stream->topics.items[i];
        if (!topic->is_placed)
            continue;
        struct topic_places *places = kafka_position_add(&position, topic->name);
        for (size_t k = 0; k < topic->tenants.count; k++)
            ARRAY_PUSH(places->tables, topic->tenants.items[k]->identity);
        for (size_t k = 0; k < topic->partitions.count; k++)
            ARRAY_PUSH(places->places, topic->partitions.items[k]->at);
    }
    char *text = kafka_position_text(&position);
    kafka_position_free(&position);
    return text;
}

void partitions_free(struct source_stream *stream)
{
    for (size_t i = 0; i < stream->partitions.count; i++) {
        merge_drop(stream, stream->partitions.items[i]);
        free(stream->partitions.items[i]);
    }
    for (size_t i = 0; i < stream->topics.count; i++) {
        struct topic *topic = stream->topics.items[i];
        for (size_t k = 0; k < topic->tenants.count; k++) {
            free(topic->tenants.items[k]->since.items);
            free(topic->tenants.items[k]);
        }
        free(topic->tenants.items);
        map_free(&topic->tenants_by_identity);
        free(topic->partitions.items);
        free(topic->name);
        free(topic);
    }
    free(stream->partitions.items);
    free(stream->topics.items);
    map_free(&stream->topics_by_name);
}

/* ---- Starting and stopping ---- */

void partition_stop(struct source_stream *stream, struct partition *partition)
{
    kafka_client_stop(stream->fetcher, partition->topic->name, partition->number);
    merge_drop(stream, partition);
    partition->state = PARTITION_STOPPED;
    stream->has_stopped_partitions = true;
}

void partition_run(struct source_stream *stream, struct partition *partition)
{
    kafka_client_start(stream->fetcher,
                       (struct kafka_offset){partition->topic->name, partition->number, partition->at.next}, partition);
    partition->state = PARTITION_RUNNING;
}

void partition_advance(struct partition *partition, int64_t next)
{
    partition->at.next = MAX(partition->at.next, next);
    partition->reached = MAX(partition->reached, next);
}

static void set_listed(struct source_stream *stream, struct topic *topic, size_t count)
{
    if (count == topic->listed)
        return;
    if (!count && topic_is_read(stream, topic))
        log_warning("the topic %s is gone; what was read from it stays in the target", topic->name);
    for (size_t i = count; i < topic->partitions.count; i++)
        partition_stop(stream, topic->partitions.items[i]);
    if (count)
        topic_partition(stream, topic, count - 1);
    topic->listed = count;
    stream->has_stopped_partitions = true;
}

bool partitions_list(struct source_stream *stream, struct error *err)
{
    struct kafka_listing listing = {0};
    struct map present = {0};
    int64_t start_ms = clock_steady_ms();
    bool ok = cluster_list(&stream->cluster, stream->cluster.config->selector, &listing, err);
    for (size_t i = 0; ok && i < listing.topics.count; i++) {
        struct topic *topic = topic_named(stream, listing.topics.items[i].name);
        map_put(&present, MAP_KEY(topic->identity), topic);
        set_listed(stream, topic, (size_t)listing.topics.items[i].partitions);
    }
    for (size_t i = 0; ok && i < stream->topics.count; i++)
        if (!map_get(&present, MAP_KEY(stream->topics.items[i]->identity)))
            set_listed(stream, stream->topics.items[i], 0);
    int64_t now_ms = clock_steady_ms();
    stream->list_due_ms = now_ms + MIN(MAX(LIST_EVERY_MS, 20 * (now_ms - start_ms)), 5 * LIST_EVERY_MS);
    map_free(&present);
    kafka_listing_free(&listing);
    return ok;
}

/* ---- Proving ---- */

static bool report_replaced(const struct partition *partition, struct error *err)
{
    return error_set(err, ERROR_LOG_LOST,
                     "partition %d of the topic %s no longer has the messages that were read up to offset %" PRId64
                     ": the topic was created anew, or its log was cut back",
                     partition->number, partition->topic->name, partition->reached);
}

static bool report_probe(const struct probe *probe, struct error *err)
{
    if (probe->lacks_group)
        return error_set(
            err, ERROR_LOG_LOST,
            "partition %d of the topic %s no longer has the last message that was read, and the user may not "
            "use the task's consumer group, so nothing shows that the topic was not created anew. Allow Read on the "
            "group, and if the topic is the same, give the group any offset there, with "
            "kafka-consumer-groups --reset-offsets",
            probe->partition, probe->topic);
    if (!probe->is_forgotten)
        return report_replaced(probe->owner, err);
    return error_set(
        err, ERROR_LOG_LOST,
        "partition %d of the topic %s has neither the last message that was read nor an offset of the "
        "task's consumer group, so it seems that the topic was created anew. If it was not, give the group "
        "any offset there, with kafka-consumer-groups --reset-offsets",
        probe->partition, probe->topic);
}

static void begin_at_first(struct partition *partition, const struct probe *probe)
{
    if (probe->is_replaced)
        log_warning("partition %d of the topic %s has another log now, which is read from its start", partition->number,
                    partition->topic->name);
    else if (partition->at.last.print)
        log_warning("partition %d of the topic %s no longer has the offsets from %" PRId64 " to %" PRId64,
                    partition->number, partition->topic->name, partition->at.next, probe->first - 1);
    partition->at = (struct place){probe->first, .begin = probe->is_replaced ? 0 : partition->at.begin};
    partition->reached = probe->first;
    partition->earlier_end = 0;
    partition->is_committed = false;
}

static bool take_probe(struct source_stream *stream, const struct probe *probe, struct error *err)
{
    struct partition *partition = probe->owner;
    if (partition->is_lenient && (probe->is_replaced || probe->first > partition->at.next))
        begin_at_first(partition, probe);
    else if (probe->is_replaced || probe->end < partition->reached)
        return report_probe(probe, err);
    else if (probe->first > partition->reached)
        return error_set(err, ERROR_LOG_LOST,
                         "partition %d of the topic %s no longer has the offsets from %" PRId64 " to %" PRId64
                         ", which Kafka deleted before they were read",
                         partition->number, partition->topic->name, partition->reached, probe->first - 1);
    else
        partition->at.last = probe->place.last;
    partition_advance(partition, probe->first);
    if (partition->is_lenient || !partition->witness.print)
        partition->witness = partition->at.last;
    partition->is_lenient = false;
    partition->topic->is_placed = true;
    partition->goal = MIN(partition->goal, probe->end);
    partition->end = probe->end;
    partition->is_at_end = partition->at.next == probe->end;
    partition->deleted_key = probe->deleted_key;
    if (partition->at.next == partition->earlier_end)
        partition->earlier_order = probe->order;
    partition_run(stream, partition);
    return true;
}

bool partitions_settle(struct source_stream *stream, struct error *err)
{
    probe_list probes = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < stream->partitions.count; i++) {
        struct partition *partition = stream->partitions.items[i];
        if (partition->state != PARTITION_STOPPED || partition->is_skipped || !topic_is_read(stream, partition->topic))
            continue;
        if ((size_t)partition->number < partition->topic->listed)
            ARRAY_PUSH(probes, (struct probe){partition->topic->name, partition->number, partition->at, partition,
                                              !partition->is_committed && !partition->is_lenient});
        else if (partition->is_lenient)
            *partition = (struct partition){partition->topic, partition->number, .is_lenient = true};
        else if (partition->reached)
            ok = report_replaced(partition, err);
    }
    ok = ok && cluster_probe(&stream->cluster, &probes, err);
    for (size_t i = 0; ok && i < probes.count; i++)
        ok = take_probe(stream, &probes.items[i], err);
    stream->has_stopped_partitions = false;
    free(probes.items);
    return ok;
}

/* librdkafka would read on, without a word, in a topic that was created anew and has grown past our offset. */
bool partitions_audit(struct source_stream *stream, struct error *err)
{
    probe_list probes = {0};
    for (size_t i = 0; i < stream->partitions.count; i++) {
        struct partition *partition = stream->partitions.items[i];
        if (partition->has_moved && topic_is_read(stream, partition->topic))
            ARRAY_PUSH(probes, (struct probe){partition->topic->name,
                                              partition->number,
                                              {partition->witness.offset + 1, partition->witness},
                                              partition,
                                              !partition->is_committed});
        partition->has_moved = false;
        partition->witness = partition->at.last;
    }
    bool ok = cluster_probe(&stream->cluster, &probes, err);
    for (size_t i = 0; ok && i < probes.count; i++)
        ok = !probes.items[i].is_replaced || report_probe(&probes.items[i], err);
    free(probes.items);
    return ok;
}
