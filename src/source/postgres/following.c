#include "source/postgres/following.h"

#include "source/postgres/labels.h"

/* For one change. A root and its partition that disagree would take turns for ever. */
#define MOST_EXAMINATIONS 4

/* ---- Relations ---- */

struct relation *following_relation(struct following *following, uint32_t oid)
{
    struct relation *relation = map_get(&following->relation_by_oid, MAP_KEY(oid));
    if (!relation) {
        relation = memory_zeroed(1, sizeof *relation);
        relation->oid = oid;
        map_put(&following->relation_by_oid, MAP_KEY(oid), relation);
        ARRAY_PUSH(following->relations, relation);
    }
    return relation;
}

static void free_relation(struct relation *relation)
{
    arena_free(&relation->description.arena);
    free(relation->claims.items);
    free(relation);
}

void following_forget_gone(struct following *following, uint64_t lsn)
{
    for (size_t i = following->relations.count; i-- > 0;) {
        struct relation *relation = following->relations.items[i];
        if (!relation->gone_by || relation->gone_by > lsn || relation->claims.count)
            continue;
        map_put(&following->relation_by_oid, MAP_KEY(relation->oid), NULL);
        following->relations.items[i] = following->relations.items[--following->relations.count];
        free_relation(relation);
    }
}

struct claim *relation_claim(const struct relation *relation, const struct followed *table)
{
    for (size_t i = 0; i < relation->claims.count; i++)
        if (relation->claims.items[i].table == table)
            return &relation->claims.items[i];
    return NULL;
}

bool claim_bind(struct claim *claim, const struct relation *relation)
{
    const struct definition *table = &claim->table->definition;
    if (!claim->fields)
        claim->fields =
            description_bind(&relation->description, table, table_state_relation(&table->state, relation->oid));
    claim->table->partial_rows |= claim->fields && claim->leaf && !relation->description.whole_rows;
    return claim->fields;
}

/* Unbinds the table's relations, and lets go of those that `next`, which may be NULL, lacks. */
static void release_relations(struct following *following, const struct followed *table, const struct table_state *next)
{
    const struct table_state *state = &table->definition.state;
    for (size_t i = 0; i < state->relations.count; i++) {
        struct relation *relation = following_relation(following, state->relations.items[i].oid);
        struct claim *claim = relation_claim(relation, table);
        if (!claim)
            continue;
        free(claim->fields);
        claim->fields = NULL;
        if (!next || !table_state_relation(next, relation->oid)) {
            *claim = relation->claims.items[--relation->claims.count];
            relation->root_known = false;
        }
    }
}

/* ---- Tables ---- */

static void take_up(struct following *following, struct followed *table, struct definition *definition)
{
    table->definition = *definition;
    *definition = (struct definition){0};
    const struct table_state *state = &table->definition.state;
    decoder_init(&table->decoder, table->definition.schema, state, false);
    following->partitioned += state->relations.items[0].partitioned;
    for (size_t i = 0; i < state->relations.count; i++) {
        struct relation *relation = following_relation(following, state->relations.items[i].oid);
        if (!relation_claim(relation, table))
            ARRAY_PUSH(relation->claims, (struct claim){table, !state->relations.items[i].partitioned});
    }
}

static void lay_down(struct following *following, struct followed *table, const struct table_state *next)
{
    release_relations(following, table, next);
    following->partitioned -= table->definition.state.relations.items[0].partitioned;
    following->pending_bytes -= table->decoder.size;
    decoder_free(&table->decoder);
    definition_free(&table->definition);
    schema_release(table->expected.now);
    table->expected = (struct expectation){0};
}

/* The event goes first, because a boundary that is already queued would claim the rows that are dropped. */
static void queue_end(struct following *following, uint64_t tag, enum event_kind kind, const char *reason)
{
    struct queued end = {{.kind = kind, .tag = tag, .time_us = following->time_us, .text = text_copy(reason)}};
    ARRAY_PUSH(following->queue, end);
    struct queued *first = following->queue.items + following->delivered;
    memmove(first + 1, first, (following->queue.count - following->delivered - 1) * sizeof *first);
    *first = end;
}

struct followed *following_add(struct following *following, const struct schema *table, uint64_t tag)
{
    struct followed *earlier = map_get(&following->table_by_oid, MAP_KEY(table->table));
    if (earlier && earlier->tag == tag)
        following_remove(following, earlier);
    else if (earlier)
        following_end(following, earlier, EVENT_STALE, "it is followed anew");

    struct error problem;
    struct definition definition;
    if (!definition_open(&definition, table, &problem)) {
        definition_free(&definition);
        queue_end(following, tag, EVENT_STALE, problem.message);
        return NULL;
    }
    struct followed *followed = memory_alloc(sizeof *followed);
    *followed = (struct followed){.tag = tag, .slot = following->tables.count};
    ARRAY_PUSH(following->tables, followed);
    map_put(&following->table_by_oid, MAP_KEY(table->table), followed);
    map_put(&following->table_by_tag, MAP_KEY(tag), followed);
    take_up(following, followed, &definition);
    return followed;
}

void following_remove(struct following *following, struct followed *table)
{
    for (size_t i = following->delivered; i < following->queue.count; i++) {
        struct queued *queued = &following->queue.items[i];
        if (queued->table == table) {
            event_free(&queued->event);
            *queued = (struct queued){0};
        }
    }
    map_put(&following->table_by_oid, MAP_KEY(table->definition.schema->table), NULL);
    map_put(&following->table_by_tag, MAP_KEY(table->tag), NULL);
    struct followed *last = following->tables.items[--following->tables.count];
    following->tables.items[table->slot] = last;
    last->slot = table->slot;
    lay_down(following, table, NULL);
    rivals_clear(&table->rivals);
    free(table);
}

void following_end(struct following *following, struct followed *table, enum event_kind kind, const char *reason)
{
    queue_end(following, table->tag, kind, reason);
    following_remove(following, table);
}

void following_conclude(struct following *following, struct followed *table, const struct relation *relation)
{
    struct claim *claim = relation_claim(relation, table);
    if (claim && claim_bind(claim, relation) && ++table->examinations <= MOST_EXAMINATIONS)
        claim->examined = true;
    else
        following_end(following, table, EVENT_STALE, "its columns changed");
}

/* ---- Events ---- */

void following_change(struct following *following, struct followed *table, struct definition *definition,
                      struct verdict verdict, struct batch *fill)
{
    struct event event = {
        .kind = EVENT_SCHEMA,
        .tag = table->tag,
        .batch = fill,
        .time_us = following->time_us,
        .schema = schema_retain(definition->schema),
        .effect = verdict.effect,
        .text = text_copy(verdict.reason),
    };
    ARRAY_PUSH(following->queue, (struct queued){event, table});
    if (verdict.effect == ROWS_REWRITTEN)
        rivals_clear(&table->rivals);
    lay_down(following, table, &definition->state);
    take_up(following, table, definition);
}

static void restate(struct following *following, struct followed *table, struct verdict verdict)
{
    struct definition same;
    definition_copy(&same, &table->definition);
    definition_seal(&same);
    following_change(following, table, &same, verdict, NULL);
}

void following_flush(struct following *following, struct followed *table)
{
    following->pending_bytes -= table->decoder.size;
    struct batch *batch = decoder_take(&table->decoder);
    if (!batch)
        return;
    ARRAY_PUSH(following->queue, (struct queued){{.kind = EVENT_ROWS, .tag = table->tag, .batch = batch}, table});
    if (labels_note(&table->definition.state, batch))
        restate(following, table, (struct verdict){0});
}

void following_restate(struct following *following, struct followed *table, enum row_effect effect, const char *reason)
{
    following_flush(following, table);
    restate(following, table, (struct verdict){.effect = effect, .reason = reason});
}

bool following_next(struct following *following, struct queued *next)
{
    while (following_has_events(following)) {
        *next = following->queue.items[following->delivered++];
        if (next->event.kind != EVENT_IDLE)
            return true;
    }
    following->delivered = following->queue.count = 0;
    return false;
}

void following_free(struct following *following)
{
    for (struct queued next; following_next(following, &next);)
        event_free(&next.event);
    while (following->tables.count)
        following_remove(following, following->tables.items[following->tables.count - 1]);
    for (size_t i = 0; i < following->relations.count; i++)
        free_relation(following->relations.items[i]);
    map_free(&following->table_by_oid);
    map_free(&following->table_by_tag);
    map_free(&following->relation_by_oid);
    free(following->tables.items);
    free(following->relations.items);
    free(following->queue.items);
}
