#include "source/kafka/cluster.h"

#include "db/kafka/group.h"

bool cluster_open(struct cluster *cluster, const struct source_config *config, bool commits, const struct latch *cancel,
                  struct error *err)
{
    size_t urls;
    options_items(config->options, "source.urls", &urls);
    size_t memory = (size_t)options_number(config->options, "runtime.memory") / MAX(urls / 2, 1);
    *cluster = (struct cluster){config, .budget = MIN(MAX(memory / 16, 2 * MIB), 256 * MIB)};
    const char *group = commits ? arena_format(&cluster->settings.arena, "calve_%s", config->task) : NULL;
    if (!kafka_settings_read(config->options, "source", &cluster->settings, err))
        return false;
    /* The client joins no group, so this only bounds how long an offset that is not taken holds up its closing. */
    if (commits)
        ARRAY_PUSH(cluster->settings.properties, (struct kafka_property){"session.timeout.ms", "6000"});
    return kafka_decoder_init(&cluster->decoder, config->options, err) &&
           kafka_client_open(&cluster->settings, (struct kafka_tuning){2 * MIB, 32 * KIB, 10, group}, cancel,
                             &cluster->client, err);
}

void cluster_close(struct cluster *cluster)
{
    kafka_client_close(cluster->client);
    envelope_free(&cluster->envelope);
    kafka_decoder_free(&cluster->decoder);
    kafka_settings_free(&cluster->settings);
}

bool cluster_selects(const struct cluster *cluster, struct selector selector, const char *topic)
{
    return kafka_settings_reads(&cluster->settings, topic) && selector.selects(selector.self, TOPIC_SPACE, topic);
}

bool cluster_reads_partition(const struct cluster *cluster, const char *topic, int32_t partition)
{
    struct partition_choice choice = cluster->config->partitions;
    return !choice.reads || choice.reads(choice.self, TOPIC_SPACE, topic, partition);
}

bool cluster_list(struct cluster *cluster, struct selector selector, struct kafka_listing *listing, struct error *err)
{
    if (!kafka_client_list(cluster->client, listing, err))
        return false;
    size_t kept = 0;
    for (size_t i = 0; i < listing->topics.count; i++)
        if (cluster_selects(cluster, selector, listing->topics.items[i].name))
            listing->topics.items[kept++] = listing->topics.items[i];
    listing->topics.count = kept;
    return true;
}

/* ---- Probing ---- */

static bool take_marked(void *self, struct span *span, const struct kafka_record *record, struct error *err)
{
    struct cluster *cluster = self;
    struct probe *probe = span->owner;
    struct mark *last = &probe->place.last;
    struct mark found = mark_of(record);
    if (last->print && last->offset == found.offset)
        probe->is_replaced = found.print != last->print;
    else
        *last = found;
    probe->has_record = true;
    if (!format_is_envelope(cluster->decoder.format))
        return true;
    bool ok = envelope_read(&cluster->decoder, record, false, &cluster->envelope, err);
    probe->deleted_key = envelope_deleted_key(&cluster->envelope);
    probe->order = cluster->envelope.order;
    return ok;
}

/* Where retention has taken the marked record, the offset has usually expired too. */
static bool needs_group(const struct probe *probe)
{
    const struct mark *last = &probe->place.last;
    return last->print && last->offset >= probe->first && !probe->has_record && !probe->is_replaced &&
           !probe->is_uncommitted;
}

static bool ask_group(struct cluster *cluster, probe_list *probes, struct error *err)
{
    kafka_offset_list offsets = {0};
    for (size_t i = 0; i < probes->count; i++)
        if (needs_group(&probes->items[i]))
            ARRAY_PUSH(offsets, (struct kafka_offset){probes->items[i].topic, probes->items[i].partition});
    bool is_denied;
    bool ok = kafka_group_find_uncommitted(cluster->client, &offsets, &is_denied, err);
    for (size_t i = 0, k = 0; ok && k < offsets.count; i++) {
        struct probe *probe = &probes->items[i];
        if (!needs_group(probe))
            continue;
        probe->lacks_group = is_denied;
        probe->is_replaced = probe->is_forgotten = offsets.items[k++].offset == KAFKA_NO_OFFSET || is_denied;
    }
    free(offsets.items);
    return ok;
}

bool cluster_probe(struct cluster *cluster, probe_list *probes, struct error *err)
{
    span_list spans = {0};
    for (size_t i = 0; i < probes->count; i++)
        ARRAY_PUSH(spans,
                   (struct span){probes->items[i].topic, probes->items[i].partition, .owner = &probes->items[i]});
    bool ok = spans_measure(cluster->client, &spans, err);
    for (size_t i = 0; ok && i < spans.count; i++) {
        struct span *span = &spans.items[i];
        struct probe *probe = span->owner;
        const struct place *place = &probe->place;
        probe->first = span->from;
        probe->end = span->until;
        probe->is_replaced = place->next > probe->end;
        /* Without a mark it looks two back, as the last offset may be the end of a transaction. */
        span->from = MAX(probe->first, place->last.print ? place->last.offset : place->next - 2);
        span->until = probe->is_replaced ? 0 : place->last.print ? place->last.offset + 1 : place->next;
    }
    ok = ok && spans_scan(cluster->client, &spans, take_marked, cluster, err) && ask_group(cluster, probes, err);
    free(spans.items);
    return ok;
}
