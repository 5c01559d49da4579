#include "route/destination.h"

#include "base/random.h"
#include "route/mapping.h"
#include "route/union.h"

void placement_clear(struct placement *placement)
{
    free(placement->space);
    free(placement->name);
    free(placement->source);
    free(placement->form);
    shape_release(placement->shape);
    *placement = (struct placement){0};
}

/* ---- The set ---- */

struct destination *destinations_find(const struct destinations *set, const char *space, const char *name)
{
    return map_get_pair(&set->by_name, space, name);
}

void destinations_rename(struct destinations *set, struct destination *destination, const char *space, const char *name)
{
    if (destination->name)
        map_put_pair(&set->by_name, destination->space, destination->name, NULL);
    text_replace(&destination->space, space);
    text_replace(&destination->name, name);
    map_put_pair(&set->by_name, space, name, destination);
    destination->outdated = true;
}

static void free_member(struct member *member)
{
    shape_release(member->published);
    shape_release(member->current);
    free(member->connection);
    free(member->source);
    free(member);
}

static void free_destination(struct destination *destination)
{
    for (size_t i = 0; i < destination->members.count; i++)
        free_member(destination->members.items[i]);
    schema_release(destination->schema);
    json_decref(destination->positions);
    text_list_clear(&destination->inherited_chunks);
    free(destination->members.items);
    free(destination->space);
    free(destination->name);
    free(destination);
}

void destinations_remove_vacant(struct destinations *set)
{
    size_t kept = 0;
    for (size_t i = 0; i < set->all.count; i++) {
        struct destination *destination = set->all.items[i];
        bool has_name = destinations_find(set, destination->space, destination->name) == destination;
        if (destination->members.count || destination->users || (has_name && destination->commits)) {
            set->all.items[kept++] = destination;
            continue;
        }
        if (has_name)
            map_put_pair(&set->by_name, destination->space, destination->name, NULL);
        free_destination(destination);
    }
    set->all.count = kept;
}

void destinations_free(struct destinations *set)
{
    for (size_t i = 0; i < set->all.count; i++)
        free_destination(set->all.items[i]);
    free(set->all.items);
    map_free(&set->by_name);
    *set = (struct destinations){set->driver, set->target, set->share, set->shares};
}

/* ---- Coming and going ---- */

static const struct member *find_rival(const struct destination *destination, bool merged, const char *source)
{
    for (size_t i = 0; destination && i < destination->members.count; i++)
        if (!merged || !destination->merged ||
            (!destination->members.items[i]->out && text_equal(destination->members.items[i]->source, source)))
            return destination->members.items[i];
    return NULL;
}

bool destinations_place(const struct destinations *set, const struct rules *rules, const char *connection,
                        const char *space, const char *name, struct placement *placement, struct error *err)
{
    const struct destination *destination = destinations_find(set, rules->space, rules->name);
    char *source = text_format("%s.%s.%s", connection, space, name);
    const struct member *rival = find_rival(destination, rules->merged, source);
    uint32_t ordinal =
        destination && destination->last_ordinal ? destination->last_ordinal + MAX(set->shares, 1) : MAX(set->share, 1);
    if (rival || ordinal >= SHARD_LIMIT) {
        free(source);
        return rival ? error_set(
                           err, ERROR_USAGE,
                           "its target %s.%s holds the rows of %s. Give one of them another name with `into`, or "
                           "merge them with `merge_into`. If that table is gone, `calve sync --resync` frees the name",
                           rules->space, rules->name, rival->source)
                     : error_set(err, ERROR_TABLE, "%s.%s has had %d shards, which is the limit. Merge into several",
                                 rules->space, rules->name, (SHARD_LIMIT - 1) / (int)MAX(set->shares, 1));
    }
    *placement = (struct placement){text_copy(rules->space), text_copy(rules->name), source, rules_form(rules),
                                    rules->merged,           rules->company,         ordinal};
    return true;
}

struct member *destinations_join(struct destinations *set, const char *connection, const struct placement *placement,
                                 const struct shape *current, enum standing standing)
{
    struct destination *destination = destinations_find(set, placement->space, placement->name);
    if (!destination) {
        destination = memory_zeroed(1, sizeof *destination);
        destination->with_natives = set->driver->keeps_native_types;
        ARRAY_PUSH(set->all, destination);
        destinations_rename(set, destination, placement->space, placement->name);
    }
    struct member *member = memory_alloc(sizeof *member);
    *member = (struct member){destination, text_copy(connection), text_copy(placement->source),
                              shape_retain(placement->shape)};
    ARRAY_PUSH(destination->members, member);
    destination->merged = placement->merged;
    destination->company = placement->company;
    destination->last_ordinal = MAX(destination->last_ordinal, placement->ordinal);
    destination->commits = MAX(destination->commits, placement->commit);
    member_set_current(member, current, standing == STANDING_STREAMING);
    member_set_standing(member, standing);
    return member;
}

static void remove_at(struct destination *destination, size_t index)
{
    struct member **members = destination->members.items;
    free_member(members[index]);
    memmove(members + index, members + index + 1, (--destination->members.count - index) * sizeof(struct member *));
    destination->outdated = true;
}

void member_leave(struct member *member)
{
    size_t index = 0;
    while (member->destination->members.items[index] != member)
        index++;
    remove_at(member->destination, index);
}

void destinations_leave_all(struct destinations *set, const char *connection)
{
    for (size_t i = 0; i < set->all.count; i++)
        for (size_t k = set->all.items[i]->members.count; k-- > 0;)
            if (text_equal(set->all.items[i]->members.items[k]->connection, connection))
                remove_at(set->all.items[i], k);
}

/* ---- Shapes ---- */

void member_set_current(struct member *member, const struct shape *shape, bool active)
{
    struct destination *destination = member->destination;
    shape_assign(&member->current, shape);
    member->active = active;
    if (member_shape(member))
        destination->last_id = MAX(destination->last_id, member_shape(member)->last_id);
    destination->outdated = true;
}

void member_set_standing(struct member *member, enum standing standing)
{
    member->destination->outdated |= member->out != (standing == STANDING_OUT);
    member->out = standing == STANDING_OUT;
}

bool member_has_namesake(const struct member *member)
{
    for (size_t i = 0; i < member->destination->members.count; i++) {
        const struct member *other = member->destination->members.items[i];
        if (other->out && other->published && text_equal(other->source, member->source))
            return true;
    }
    return false;
}

void member_publish(struct member *member)
{
    member->destination->outdated |= member->published != member->current;
    shape_assign(&member->published, member->current);
}

bool member_shares(const struct member *member, uint32_t id)
{
    const struct destination *destination = member->destination;
    for (size_t i = 0; i < destination->members.count; i++) {
        const struct member *other = destination->members.items[i];
        if (other != member && (shape_find_id(other->current, id) || shape_find_id(other->published, id)))
            return true;
    }
    return false;
}

const struct shape *destination_lead(const struct destination *destination)
{
    const struct shape *lead = NULL;
    for (size_t i = 0; i < destination->members.count; i++) {
        const struct member *member = destination->members.items[i];
        if (member->active)
            return member_shape(member);
        lead = member_shape(member) && (!lead || !member->out) ? member_shape(member) : lead;
    }
    return lead;
}

const struct schema *destination_schema(struct destination *destination)
{
    if (!destination->outdated)
        return destination->schema;
    const struct shape *lead = destination_lead(destination);
    contribution_list list = {0};
    contributions_add(&list, (struct contribution){lead, .decides = true});
    for (size_t i = 0; i < destination->members.count; i++) {
        const struct member *member = destination->members.items[i];
        const struct shape *shape = member_shape(member);
        if (member->published && member->published->lineage == lead->lineage)
            contributions_add(&list, (struct contribution){member->published, .published = true, .left = member->out});
        /* Every shard's columns tell rows without a key apart, whether or not its connection is up. */
        if (shape && !member->out && shape->lineage == lead->lineage)
            contributions_add(&list, (struct contribution){shape, .decides = !lead->keyed && !shape->keyed});
    }
    const struct schema *old = destination->schema;
    const struct schema *schema = union_schema(&list, destination->space, destination->name, destination->with_natives);
    bool same = old && old->table == schema->table && text_equal(old->space, schema->space) &&
                text_equal(old->name, schema->name) && schema_same_shape(old, schema);
    schema_release(same ? schema : old);
    destination->schema = same ? old : schema;
    destination->outdated = false;
    free(list.items);
    return destination->schema;
}

struct table_plan destination_plan(struct destination *destination)
{
    const struct shape *lead = destination_lead(destination);
    bool appends = write_keeps_history(lead->write);
    return (struct table_plan){.schema = destination_schema(destination),
                               .partitions = lead->partitions.items,
                               .partition_count = lead->partitions.count,
                               .adopts = lead->adopted,
                               .shard_id = shape_system_id(lead, SYSTEM_SHARD),
                               .appends = appends,
                               .omits_before = lead->write == WRITE_APPEND,
                               .mirrors = lead->write == WRITE_MIRROR,
                               .order_id = appends ? shape_system_id(lead, SYSTEM_SEQUENCE) : 0,
                               .company = destination->company};
}

static struct peer *list_peers(const struct member *member, size_t *count)
{
    const struct destination *destination = member->destination;
    contribution_list list = {0};
    for (size_t i = 0; i < destination->members.count; i++) {
        const struct member *other = destination->members.items[i];
        if (other != member)
            contributions_add(&list, (struct contribution){member_shape(other), .decides = other->active});
    }
    struct peer *peers = memory_zeroed(list.count, sizeof *peers);
    for (size_t i = 0; i < list.count; i++)
        peers[i] = (struct peer){list.items[i].shape, list.items[i].decides};
    *count = list.count;
    free(list.items);
    return peers;
}

/* Asks the target about its table of this name, and about the names in `shape` unless that is NULL. */
static bool admit(const struct destinations *set, const struct destination *destination, const struct shape *shape,
                  enum occupant *occupant, const struct schema **existing, struct error *err)
{
    const struct schema *wanted =
        shape ? union_schema(&(contribution_list){&(struct contribution){shape, .published = true, .decides = true}, 1},
                             destination->space, destination->name, destination->with_natives)
              : schema_create(destination->space, destination->name, 0);
    *existing = NULL;
    bool ok = set->driver->admit(set->target, wanted, occupant, existing, err);
    schema_release(wanted);
    return ok;
}

bool member_reshape(const struct destinations *set, const struct member *member, struct reshaping input,
                    struct reshaped *result, enum occupant *occupant, struct error *err)
{
    const struct destination *destination = member->destination;
    const struct shape *lead = destination_lead(destination);
    if (!lead && !admit(set, destination, NULL, occupant, &input.existing, err))
        return false;
    if (!lead && *occupant == OCCUPANT_OWN && !destination->commits && input.rules->write != WRITE_MIRROR)
        return error_set(err, ERROR_TABLE,
                         "its target %s.%s is left from an earlier rule, and may hold rows that no copy can restore. "
                         "Drop or rename it there, or choose another name with `into`",
                         destination->space, destination->name);
    input.old = member_shape(member);
    input.documents = set->driver->documents;
    input.lineage = lead ? lead->lineage : random_u64() >> 1;
    input.last_id = lead ? destination->last_id : 0;
    struct peer *peers = list_peers(member, &input.peer_count);
    input.peers = peers;
    bool ok = reshape(&input, result, err);
    schema_release(input.existing);
    free(peers);

    const struct schema *existing = NULL;
    enum occupant again;
    ok = ok && ((lead && lead->digest == result->shape->digest) ||
                admit(set, destination, result->shape, &again, &existing, err));
    schema_release(existing);
    return ok;
}
