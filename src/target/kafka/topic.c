#include "target/kafka/topic.h"

#include <ctype.h>

#include "base/clock.h"
#include "base/log.h"
#include "db/kafka/admin.h"
#include "target/kafka/decoder.h"
#include "target/kafka/rows.h"

#define BATCH_OVERHEAD 256 /* the headers of a batch and of its one message */
#define MARKERS_MS 10000
#define MARKERS_PAUSE_MS 2
#define WHOLE INT64_MAX
#define DEEPENING 8

/* ---- Naming and making ---- */

static bool is_escape_digit(char letter)
{
    return isdigit((uint8_t)letter) || (letter >= 'A' && letter <= 'F');
}

/* No two names come out alike, as a text that looks like an escape is escaped itself. */
static void put_escaped(struct buffer *out, const char *text, bool keeps_dots)
{
    for (const char *at = text; *at; at++) {
        bool is_plain = *at == '.'   ? keeps_dots
                        : *at == '-' ? !is_escape_digit(at[1]) || !is_escape_digit(at[2])
                                     : kafka_topic_name_size((char[]){*at, 0});
        if (is_plain)
            buffer_u8(out, (uint8_t)*at);
        else
            buffer_printf(out, "-%02X", (uint8_t)*at);
    }
}

bool topic_name(const struct target *target, const struct schema *table, char **name, struct error *err)
{
    struct buffer text = {0};
    if (target->prefix)
        buffer_printf(&text, "%s.", target->prefix);
    put_escaped(&text, table->space, false);
    buffer_u8(&text, '.');
    put_escaped(&text, table->name, true);
    *name = buffer_text(&text);
    return text.size <= KAFKA_LONGEST_TOPIC ||
           error_set(
               err, ERROR_TABLE,
               "its topic's name would have %zu characters, and Kafka allows %d. Give it a shorter one with `into`",
               text.size, KAFKA_LONGEST_TOPIC);
}

/* The caller frees its `configs`. */
static struct kafka_topic_plan plan_topic(const struct target *target, const char *name, bool appends)
{
    const struct options *options = target->config->options;
    ARRAY(struct kafka_property) configs = {0};
    ARRAY_PUSH(configs, (struct kafka_property){"cleanup.policy", appends ? "delete" : "compact"});
    ARRAY_PUSH(configs, (struct kafka_property){"retention.ms", "-1"});
    ARRAY_PUSH(configs, (struct kafka_property){"retention.bytes", "-1"});
    size_t count;
    const char *const *pairs = options_items(options, "target.topic_options", &count);
    for (size_t i = 0; i < count; i += 2)
        ARRAY_PUSH(configs, (struct kafka_property){pairs[i], pairs[i + 1]});
    return (struct kafka_topic_plan){name, (int32_t)options_number(options, "target.partitions"),
                                     (int32_t)options_number(options, "target.replicas"), configs.items, configs.count};
}

bool topic_create(struct target *target, const char *name, bool appends, bool rehearses, struct error *err)
{
    struct kafka_topic_plan plan = plan_topic(target, name, appends);
    bool ok = kafka_admin_create(target->client, plan, rehearses, err);
    free((void *)plan.configs);
    return ok;
}

/* By Kafka's defaults, a consumer that comes first creates the topic, which then keeps its messages for a week. */
static bool keep_messages(struct target *target, const struct layout *layout, struct error *err)
{
    struct kafka_topic_plan plan = plan_topic(target, layout->topic, layout->appends);
    bool ok = kafka_admin_add_settings(target->client, plan, err);
    free((void *)plan.configs);
    if (!ok && err->kind == ERROR_TABLE)
        error_format(
            err, ERROR_TABLE,
            "its topic %s would drop old messages, and Kafka does not let Calve change that. Allow AlterConfigs "
            "on it, or set its %s",
            layout->topic, layout->appends ? "retention.ms to -1" : "cleanup.policy to compact");
    return ok;
}

/* What cannot be compressed grows a little. */
static size_t limit_under(size_t largest_batch)
{
    return MIN(largest_batch - MIN(largest_batch, largest_batch / 256 + BATCH_OVERHEAD), KAFKA_LARGEST_MESSAGE);
}

/* Without an option for it, the best guess is that the old topic has the cluster's default. */
bool topic_foresee_limit(struct target *target, const char *name, size_t *limit, struct error *err)
{
    struct kafka_topic_rules rules;
    if (!kafka_admin_read_rules(target->client, name, &rules, err))
        return false;
    size_t count;
    const char *const *pairs = options_items(target->config->options, "target.topic_options", &count);
    for (size_t i = 0; i < count; i += 2)
        if (text_equal(pairs[i], "max.message.bytes"))
            rules.largest_batch = strtoull(pairs[i + 1], NULL, 10);
    *limit = limit_under(rules.largest_batch);
    return true;
}

bool topic_prepare(struct target *target, struct layout *layout, size_t *limit, struct error *err)
{
    const char *name = layout->topic;
    int32_t partitions;
    struct kafka_topic_rules rules;
    if (!kafka_admin_count_partitions(target->client, name, &partitions, err) ||
        (!partitions && !(topic_create(target, name, layout->appends, false, err) &&
                          kafka_admin_count_partitions(target->client, name, &partitions, err))) ||
        !kafka_admin_read_rules(target->client, name, &rules, err))
        return false;
    if (!partitions)
        return error_set(err, ERROR_TRANSIENT, "not every broker has heard of the topic %s yet", name);
    if (rules.expires && !rules.has_own_bound && !layout->adopted &&
        !(keep_messages(target, layout, err) && kafka_admin_read_rules(target->client, name, &rules, err)))
        return false;
    layout->partitions = layout->partitions ? layout->partitions : partitions;
    *limit = limit_under(rules.largest_batch);
    if (*limit < kafka_producer_batch_bytes(&target->settings))
        return error_set(err, ERROR_TABLE,
                         "its topic %s takes smaller batches than Calve sends. Raise the topic's max.message.bytes, or "
                         "set batch.size to %zu in target.options",
                         name, *limit);
    if (layout->appends && rules.compacts)
        return error_set(err, ERROR_TABLE,
                         "its topic %s is compacted, and would keep only the last change of each key. Set the topic's "
                         "cleanup.policy to delete",
                         name);
    if (!layout->appends && rules.expires)
        log_warning("the topic %s drops old messages, and with them the rows that do not change. To keep those, set "
                    "its cleanup.policy to compact",
                    name);
    return true;
}

/* ---- Reading ---- */

bool topic_find_short(struct target *target, kafka_offset_list ends, const char **topic, struct error *err)
{
    kafka_offset_list found = {0};
    for (size_t i = 0; i < ends.count; i++)
        ARRAY_PUSH(found, ends.items[i]);
    bool ok = kafka_producer_find_ends(target->producer, &found, err);
    *topic = NULL;
    for (size_t i = 0; ok && i < ends.count; i++)
        *topic = found.items[i].offset < ends.items[i].offset ? ends.items[i].topic : *topic;
    free(found.items);
    return ok;
}

/* A commit is decided before its markers reach the partitions. Someone else's open transaction can hide it for long. */
bool topic_await(struct target *target, kafka_offset_list ends, struct error *err)
{
    kafka_offset_list stable = {memory_zeroed(ends.count, sizeof *stable.items), ends.count};
    bool ok = true;
    size_t reached = 0;
    for (int64_t start_ms = clock_steady_ms();
         ok && reached < ends.count && clock_steady_ms() - start_ms < MARKERS_MS;) {
        memcpy(stable.items, ends.items, ends.count * sizeof *ends.items);
        ok = kafka_client_find(target->client, &stable, KAFKA_END, err);
        while (ok && reached < ends.count && stable.items[reached].offset >= ends.items[reached].offset)
            reached++;
        if (reached < ends.count)
            latch_wait(NULL, MARKERS_PAUSE_MS + (clock_steady_ms() - start_ms) / 8);
    }
    free(stable.items);
    return ok;
}

/* librdkafka 2.0 hangs in closing a client that has seen a topic go which it once read. So each reading has its own. */
static bool scan_spans(struct target *target, span_list *spans, span_step *step, void *self, struct error *err)
{
    bool any = false;
    for (size_t i = 0; i < spans->count; i++)
        any = any || spans->items[i].from < spans->items[i].until;
    struct kafka_client *client = NULL;
    int32_t partitions;
    bool ok =
        !any || (kafka_client_open(&target->settings, (struct kafka_tuning){16 * MIB, MIB, 5}, NULL, &client, err) &&
                 kafka_admin_count_partitions(client, spans->items->topic, &partitions, err) &&
                 spans_scan(client, spans, step, self, err));
    kafka_client_close(client);
    return ok;
}

bool topic_measure(struct target *target, const char *name, span_list *spans, struct error *err)
{
    int32_t partitions;
    if (!kafka_admin_count_partitions(target->client, name, &partitions, err))
        return false;
    spans_add_topic(spans, (struct kafka_topic){name, partitions}, NULL);
    return spans_measure(target->client, spans, err);
}

struct sampling {
    span_step *step;
    void *self;
    bool any;
};

static bool take_first(void *self, struct span *span, const struct kafka_record *record, struct error *err)
{
    struct sampling *sampling = self;
    sampling->any = true;
    span->until = 0;
    return !sampling->step || sampling->step(sampling->self, span, record, err);
}

bool topic_sample(struct target *target, const char *name, span_step *step, void *self, bool *any, struct error *err)
{
    span_list spans = {0};
    struct sampling sampling = {step, self};
    bool ok = topic_measure(target, name, &spans, err) && scan_spans(target, &spans, take_first, &sampling, err);
    *any = sampling.any;
    free(spans.items);
    return ok;
}

/* Gives `step` the messages in the last `*depth` offsets of each partition. If those are all, `*depth` becomes WHOLE.
 */
static bool scan_topic(struct target *target, const struct posted *posted, int64_t *depth, span_step *step, void *self,
                       struct error *err)
{
    const char *name = posted->layout.topic;
    span_list spans = {0};
    kafka_offset_list ends = {0};
    bool ok = topic_measure(target, name, &spans, err) &&
              (spans.count || error_set(err, ERROR_STALE, "the topic %s has been deleted", name));
    for (int32_t i = 0; ok && i < MIN(posted->layout.partitions, (int32_t)spans.count); i++)
        if (spans.items[i].until < posted->ends[i])
            ARRAY_PUSH(ends, (struct kafka_offset){name, i, posted->ends[i]});
    ok = ok && (!ends.count || (topic_await(target, ends, err) && spans_measure(target->client, &spans, err)));
    for (const struct kafka_offset *end = ends.items; ok && end < ends.items + ends.count; end++)
        ok = spans.items[end->partition].until >= end->offset ||
             error_set(err, ERROR_TRANSIENT,
                       "the topic %s does not show all that was committed. It was made anew, or another producer has a "
                       "transaction open there",
                       name);
    bool is_whole = true;
    for (struct span *span = spans.items; ok && span < spans.items + spans.count; span++) {
        is_whole = is_whole && span->until - span->from <= *depth;
        span->from = MAX(span->from, span->until - *depth);
    }
    *depth = is_whole ? WHOLE : *depth;
    ok = ok && scan_spans(target, &spans, step, self, err);
    free(ends.items);
    free(spans.items);
    return ok;
}

struct compaction {
    struct scratch *scratch;
    struct shelf *latest;
};

static bool take_latest(void *self, struct span *span, const struct kafka_record *record, struct error *err)
{
    (void)span;
    struct compaction *compaction = self;
    return !record->key.data || ((compaction->latest || shelf_open(compaction->scratch, &compaction->latest, err)) &&
                                 shelf_put(compaction->latest, record->key, record->value, err));
}

static bool compact(struct target *target, const struct posted *posted, int64_t *depth, struct shelf **latest,
                    struct error *err)
{
    struct compaction compaction = {&target->scratch};
    bool ok = scan_topic(target, posted, depth, take_latest, &compaction, err);
    if (!ok)
        shelf_close(compaction.latest);
    *latest = ok ? compaction.latest : NULL;
    return ok;
}

bool topic_compact(struct target *target, const struct posted *posted, struct shelf **latest, struct error *err)
{
    return compact(target, posted, &(int64_t){WHOLE}, latest, err);
}

static bool count_rows(void *self, const struct batch *rows, struct error *err)
{
    (void)err;
    *(size_t *)self += rows->rows;
    return true;
}

/* A key stays in its partition, unless others have filled the topic. So a partition's end has its keys' last values. */
bool topic_compact_some(struct target *target, const struct posted *posted, size_t enough, struct shelf **latest,
                        struct error *err)
{
    for (int64_t depth = posted->layout.adopted ? WHOLE : (int64_t)MIN(enough, INT32_MAX) * DEEPENING;;
         depth *= DEEPENING) {
        size_t count = 0;
        if (!compact(target, posted, &depth, latest, err) ||
            (depth != WHOLE && !topic_read_latest(&posted->layout, *latest, (struct sink){count_rows, &count}, err)))
            return false;
        if (depth == WHOLE || count >= enough)
            return true;
        shelf_close(*latest);
    }
}

struct reading {
    struct row_decoder *decoder;
    struct batch *rows;
    struct sink sink;
};

static bool take_message(void *self, struct span *span, const struct kafka_record *record, struct error *err)
{
    (void)span;
    struct reading *reading = self;
    row_decoder_read(reading->decoder, record, reading->rows);
    return rows_hand_on(reading->rows, false, reading->sink, err);
}

static bool take_value(void *self, struct bytes key, struct bytes value, struct error *err)
{
    return take_message(self, NULL, &(struct kafka_record){.key = key, .value = value}, err);
}

static bool end_reading(struct reading *reading, bool ok, struct error *err)
{
    ok = ok && rows_hand_on(reading->rows, true, reading->sink, err);
    row_decoder_free(reading->decoder);
    batch_destroy(reading->rows);
    return ok;
}

bool topic_read_latest(const struct layout *layout, struct shelf *latest, struct sink sink, struct error *err)
{
    struct reading reading = {NULL, batch_create(layout->schema), sink};
    return end_reading(
        &reading,
        !latest || (row_decoder_create(layout, &reading.decoder, err) && shelf_walk(latest, take_value, &reading, err)),
        err);
}

bool topic_read_history(struct target *target, const struct posted *posted, struct sink sink, struct error *err)
{
    struct reading reading = {NULL, batch_create(posted->layout.schema), sink};
    return end_reading(&reading,
                       row_decoder_create(&posted->layout, &reading.decoder, err) &&
                           scan_topic(target, posted, &(int64_t){WHOLE}, take_message, &reading, err),
                       err);
}
