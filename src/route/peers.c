#include "route/peers.h"

static bool is_fed(const struct slot *slot)
{
    return slot->id && slot_is_from_source(slot);
}

static const struct slot *find_fed(const struct shape *shape, const char *source_name)
{
    for (size_t i = 0; i < shape->slots.count; i++)
        if (is_fed(&shape->slots.items[i]) && text_equal(shape->slots.items[i].source.name, source_name))
            return &shape->slots.items[i];
    return NULL;
}

static bool has_columns_of(const struct shape *shape, const struct shape *other)
{
    for (const struct slot *theirs = other->slots.items; theirs < other->slots.items + other->slots.count; theirs++) {
        const struct slot *ours = is_fed(theirs) ? find_fed(shape, theirs->source.name) : theirs;
        if (!ours || !types_meet(ours->type, theirs->type))
            return false;
    }
    return true;
}

/* Unless the two have the same columns, one that either has under another name may be in the middle of a rename. */
static bool take_bindings(struct shape *shape, const struct shape *other, bool is_twin, bool keeps_columns)
{
    ARRAY(struct slot) left = {0};
    size_t kept = 0;
    for (size_t i = 0; i < shape->slots.count; i++) {
        struct slot slot = shape->slots.items[i];
        const struct slot *theirs = is_fed(&slot) ? find_fed(other, slot.source.name) : shape_find_id(other, slot.id);
        if (is_twin && slot.kept && theirs && is_fed(theirs))
            continue;
        if (is_fed(&slot) && theirs && slot.id != theirs->id &&
            (is_twin || (types_meet(slot.type, theirs->type) && !shape_find_id(shape, theirs->id) &&
                         !shape_find_id(other, slot.id)))) {
            ARRAY_PUSH(left, slot);
            slot.id = theirs->id;
            slot.name = arena_text(&shape->arena, theirs->name);
            slot.renames = theirs->renames;
        }
        shape->slots.items[kept++] = slot;
    }
    shape->slots.count = kept;
    for (size_t i = 0; keeps_columns && i < left.count; i++)
        if (!shape_find_id(shape, left.items[i].id))
            shape_keep(shape, left.items[i]);
    free(left.items);
    return left.count;
}

bool peers_align(struct shape *shape, const struct peer *peers, size_t count, bool keeps_columns)
{
    const struct peer *twin = NULL;
    for (const struct peer *peer = peers; peer < peers + count; peer++)
        if ((!twin || (peer->active && !twin->active)) && has_columns_of(shape, peer->shape) &&
            has_columns_of(peer->shape, shape))
            twin = peer;
    if (twin)
        return take_bindings(shape, twin->shape, true, keeps_columns);
    for (size_t i = 0; i < count; i++)
        if (peers[i].active && take_bindings(shape, peers[i].shape, false, keeps_columns))
            return true;
    return false;
}

static struct bytes partitions_of(const struct shape *shape)
{
    return bytes_of(shape->partitions.items, shape->partitions.count * sizeof *shape->partitions.items);
}

static bool check_peer(const struct shape *shape, const struct peer *peer, const struct rules *rules, struct error *err)
{
    const struct shape *other = peer->shape;
    if (shape->write != other->write || !bytes_equal(partitions_of(shape), partitions_of(other)))
        return error_set(err, ERROR_USAGE,
                         "its write mode or its partitions are not those of the other shards of %s.%s. Give them the "
                         "same rules, and their partition columns one type in `types`",
                         rules->space, rules->name);
    /* History has no copy to catch up with, so there a column of another type is a second column. */
    if (!peer->active || write_keeps_history(shape->write))
        return true;
    for (const struct slot *theirs = other->slots.items; theirs < other->slots.items + other->slots.count; theirs++) {
        const struct slot *ours = is_fed(theirs) ? find_fed(shape, theirs->source.name) : NULL;
        if (ours && !types_meet(ours->type, theirs->type))
            return error_set(err, ERROR_TABLE,
                             "its column %s has the type %s, and %s in other shards of %s.%s. It goes on once they "
                             "agree, or once a rule's `types` gives the column one type",
                             ours->source.name, type_name(ours->type).text, type_name(theirs->type).text, rules->space,
                             rules->name);
    }
    return shape_same_key(shape, other, true) ||
           error_set(err, ERROR_TABLE, "its key is not that of the other shards of %s.%s. It goes on once they agree",
                     rules->space, rules->name);
}

bool peers_check(const struct shape *shape, const struct peer *peers, size_t count, const struct rules *rules,
                 struct error *err)
{
    for (size_t i = 0; i < count; i++)
        if (!check_peer(shape, &peers[i], rules, err))
            return false;
    return true;
}
