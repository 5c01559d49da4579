#include "source/mysql/followed.h"

#include <ctype.h>

#include "source/mysql/collation.h"
#include "source/mysql/tally.h"

static struct bytes key_of(struct followed_set *set, struct bytes space, struct bytes name)
{
    struct buffer *key = &set->key;
    key->size = 0;
    buffer_append(key, space.data, space.size);
    buffer_u8(key, 0);
    buffer_append(key, name.data, name.size);
    for (size_t i = 0; set->server.folds_names && i < key->size; i++)
        key->data[i] = (uint8_t)tolower(key->data[i]);
    return buffer_bytes(key);
}

struct watched *followed_find(struct followed_set *set, struct bytes space, struct bytes name)
{
    return map_get(&set->by_name, key_of(set, space, name));
}

struct watched *followed_watch(struct followed_set *set, const char *space, const char *name)
{
    struct watched *watched = followed_find(set, bytes_of_text(space), bytes_of_text(name));
    if (!watched) {
        watched = memory_zeroed(1, sizeof *watched);
        watched->space = text_copy(space);
        watched->name = text_copy(name);
        map_put(&set->by_name, buffer_bytes(&set->key), watched);
        ARRAY_PUSH(set->watched, watched);
    }
    watched->description.size = 0;
    return watched;
}

static void drop(struct followed_set *set, struct followed *table)
{
    if (followed_with_tag(set, table->tag) == table)
        map_put(&set->by_tag, MAP_KEY(table->tag), NULL);
    set->dropped += !table->dropped;
    table->dropped = true;
}

static void destroy(struct followed_set *set, struct followed *table)
{
    set->waiting_bytes -= table->batch_bytes;
    batch_destroy(table->batch);
    schema_release(table->schema);
    my_state_free(&table->state);
    log_point_free(&table->after);
    free(table);
}

void followed_sweep(struct followed_set *set)
{
    if (!set->dropped)
        return;
    for (size_t i = 0; i < set->watched.count; i++) {
        struct watched *watched = set->watched.items[i];
        size_t kept = 0;
        for (size_t k = 0; k < watched->dependents.count; k++)
            if (!watched->dependents.items[k].table->dropped)
                watched->dependents.items[kept++] = watched->dependents.items[k];
        watched->dependents.count = kept;
        if (watched->followed && watched->followed->dropped)
            watched->followed = NULL;
    }
    size_t kept = 0;
    for (size_t i = 0; i < set->tables.count; i++) {
        if (set->tables.items[i]->dropped)
            destroy(set, set->tables.items[i]);
        else
            set->tables.items[kept++] = set->tables.items[i];
    }
    set->tables.count = kept;
    set->dropped = 0;
}

struct followed *followed_with_tag(const struct followed_set *set, uint64_t tag)
{
    return map_get(&set->by_tag, MAP_KEY(tag));
}

void followed_remove(struct followed_set *set, uint64_t tag)
{
    struct followed *table = followed_with_tag(set, tag);
    if (table)
        drop(set, table);
    size_t kept = set->next_event;
    for (size_t i = kept; i < set->events.count; i++) {
        struct event *event = &set->events.items[i];
        if (event->tag == tag && event->kind != EVENT_CASCADE && event->kind != EVENT_BOUNDARY)
            event_free(event);
        else
            set->events.items[kept++] = *event;
    }
    set->events.count = kept;
}

void followed_end(struct followed_set *set, struct followed *table, enum event_kind kind, char *reason)
{
    if (kind == EVENT_DROP)
        followed_post(set, table, (struct event){kind});
    else
        ARRAY_PUSH(set->events, (struct event){kind, table->tag, .text = reason});
    drop(set, table);
}

static bool lacks_charsets(const struct table_state *state, bool or_collations)
{
    bool lacks = false;
    for (size_t i = 0; i < state->table->columns.count; i++)
        lacks |= !state->columns[i].charset;
    for (size_t i = 0; i < state->link_count; i++) {
        for (uint32_t k = 0; k < state->links[i].count; k++) {
            const struct native *native = &state->links[i].natives[k];
            lacks |= !native->charset || (or_collations && collation_can_load(native->charset_name, native->collation));
        }
    }
    return lacks;
}

bool followed_read_state(const struct followed_set *set, const struct schema *schema, struct table_state *state)
{
    struct error ignored;
    if (!my_state_parse(schema, state, &ignored))
        return false;
    if (!lacks_charsets(state, true) || !set->loader.load)
        return !lacks_charsets(state, false);
    set->loader.load(set->loader.self, state);
    my_state_free(state);
    return my_state_parse(schema, state, &ignored) && !lacks_charsets(state, false);
}

/* Returns NULL, after reporting it as stale, if its description cannot be used. */
static struct followed *add(struct followed_set *set, struct followed start)
{
    struct followed *table = memory_alloc(sizeof *table);
    const struct schema *schema = schema_retain(start.schema);
    *table = start;
    ARRAY_PUSH(set->tables, table);
    map_put(&set->by_tag, MAP_KEY(table->tag), table);
    if (!followed_read_state(set, schema, &table->state)) {
        followed_end(set, table, EVENT_STALE, text_copy("its stored description cannot be used"));
        return NULL;
    }
    if (table->skips_cascades)
        table->state.link_count = 0;
    table->transactional = my_state_is_transactional(&table->state);
    for (uint32_t i = 0; i < schema->field_count; i++)
        table->has_doubtful_labels |= table->state.columns[i].has_doubtful_labels;
    followed_watch(set, schema->space, schema->name)->followed = table;
    for (size_t i = 0; i < table->state.link_count; i++) {
        const struct link *link = &table->state.links[i];
        struct watched *parent = followed_watch(set, link->parent.space, link->parent.name);
        ARRAY_PUSH(parent->dependents, (struct dependent){table, link});
    }
    return table;
}

void followed_add(struct followed_set *set, const struct schema *schema, const struct follow *how)
{
    const struct watched *namesake = followed_find(set, bytes_of_text(schema->space), bytes_of_text(schema->name));
    if (namesake && namesake->followed && !namesake->followed->dropped)
        followed_end(set, namesake->followed, EVENT_STALE, text_copy("another table has taken its name"));
    struct followed *table =
        add(set, (struct followed){schema, .tag = how->tag, .old_rows = how->old_rows,
                                   .skips_cascades = how->skips_cascades, .first_serial = set->transaction.serial + 1});
    struct log_position position;
    if (!log_position_parse(how->after, &position) && table)
        followed_end(set, table, EVENT_STALE, text_copy("its stored position cannot be used"));
    /* An idle table's mark can be from before two failovers, and its offset mean something else by now. */
    if (table && (!position.end.has_gtids || !set->point->has_gtids ||
                  !gtid_set_covers(&set->point->gtids, &position.end.gtids)))
        table->after = log_point_copy(&position.end);
    log_position_free(&position);
}

void followed_evolve(struct followed_set *set, struct followed *table, struct event event)
{
    if (event.kind != EVENT_SCHEMA) {
        followed_end(set, table, event.kind, event.text);
        return;
    }
    followed_flush(set, table);
    drop(set, table);
    struct followed *next =
        add(set, (struct followed){event.schema, .tag = table->tag, .old_rows = table->old_rows,
                                   .skips_cascades = table->skips_cascades, .after = log_point_copy(&table->after),
                                   .first_serial = table->first_serial});
    if (next)
        followed_post(set, next, event);
    else
        event_free(&event);
}

void followed_set_free(struct followed_set *set)
{
    for (struct event event; followed_next(set, &event);)
        event_free(&event);
    for (size_t i = 0; i < set->tables.count; i++)
        destroy(set, set->tables.items[i]);
    for (size_t i = 0; i < set->watched.count; i++) {
        struct watched *watched = set->watched.items[i];
        tally_end(watched);
        free(watched->space);
        free(watched->name);
        free(watched->dependents.items);
        free(watched->map.columns.items);
        buffer_free(&watched->description);
        free(watched);
    }
    free(set->tables.items);
    free(set->watched.items);
    free(set->events.items);
    map_free(&set->by_name);
    map_free(&set->by_tag);
    buffer_free(&set->key);
}

/* ---- The present transaction ---- */

/* MySQL's GTIDs are exact. MariaDB's numbers need not rise, so there the offset is better where it applies. */
bool followed_point_covers(const struct followed_set *set, const struct log_point *point)
{
    const struct transaction *transaction = &set->transaction;
    bool by_gtid = transaction->has_gtid && point->has_gtids;
    if (log_points_share_files(point, set->point) && (!by_gtid || set->server.mariadb))
        return transaction->place < log_point_place(point);
    return by_gtid && gtid_set_has(&point->gtids, &transaction->gtid);
}

bool followed_is_live(struct followed_set *set, struct followed *table)
{
    const struct transaction *transaction = &set->transaction;
    if (!table || table->dropped || transaction->known || transaction->serial < table->first_serial)
        return false;
    if (!log_point_is_set(&table->after))
        return true;
    if (followed_point_covers(set, &table->after))
        return false;
    if (log_point_covers(set->point, &table->after))
        log_point_free(&table->after);
    return true;
}

void followed_give_up(struct followed_set *set, struct followed *table, const char *format, ...)
{
    if (!followed_is_live(set, table))
        return;
    va_list arguments;
    va_start(arguments, format);
    followed_end(set, table, EVENT_STALE, text_vformat(format, arguments));
    va_end(arguments);
}

void followed_give_up_all(struct followed_set *set, const char *reason)
{
    for (size_t i = 0; i < set->tables.count; i++)
        followed_give_up(set, set->tables.items[i], "%s", reason);
}

/* ---- Events ---- */

void followed_flush(struct followed_set *set, struct followed *table)
{
    if (!table->batch || table->dropped)
        return;
    ARRAY_PUSH(set->events, (struct event){EVENT_ROWS, table->tag, table->batch});
    set->waiting_bytes -= table->batch_bytes;
    table->batch = NULL;
    table->batch_bytes = 0;
    table->busy = false;
}

void followed_flush_all(struct followed_set *set)
{
    for (size_t i = 0; i < set->tables.count; i++)
        followed_flush(set, set->tables.items[i]);
}

void followed_post(struct followed_set *set, struct followed *table, struct event event)
{
    followed_flush(set, table);
    event.tag = table->tag;
    event.transaction = set->transaction.place;
    event.time_us = set->transaction.time_us;
    table->last_serial = set->transaction.serial;
    ARRAY_PUSH(set->events, event);
}

bool followed_next(struct followed_set *set, struct event *event)
{
    if (set->next_event == set->events.count) {
        set->next_event = set->events.count = 0;
        return false;
    }
    *event = set->events.items[set->next_event++];
    return true;
}
