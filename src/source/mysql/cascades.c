#include "source/mysql/cascades.h"

#include "source/mysql/log_value.h"
#include "source/mysql/references.h"

/* The most columns that an index can have. */
#define MOST_COLUMNS 32

static void give_up(struct followed_set *set, const struct dependent *dependent, const char *why)
{
    followed_give_up(set, dependent->table, "a change to %s.%s may have cascaded into it, %s",
                     dependent->link->parent.space, dependent->link->parent.name, why);
}

static enum reference_action action_of(const struct link *link, bool updates)
{
    return updates ? link->on_update : link->on_delete;
}

static bool applies(struct followed_set *set, const struct dependent *dependent, bool updates)
{
    return action_of(dependent->link, updates) && followed_is_live(set, dependent->table);
}

bool cascades_begin(struct followed_set *set, struct watched *parent, bool updates)
{
    bool needed = false;
    for (size_t i = 0; i < parent->dependents.count; i++) {
        struct dependent *dependent = &parent->dependents.items[i];
        const struct link *link = dependent->link;
        if ((action_of(link, updates) || link->parent_versioned) &&
            (!link->count || link->count > MOST_COLUMNS || parent->map.unknown_sizes))
            give_up(set, dependent, "and that table's rows cannot be read");
        needed = needed || applies(set, dependent, updates);
    }
    return needed;
}

/* ---- The parent's rows ---- */

static bool changes_reference(const struct link *link, const struct image_cell *old, const struct image_cell *new)
{
    bool changes = !new;
    for (uint32_t i = 0; i < link->count; i++) {
        const struct image_cell *was = &old[link->referenced[i]];
        const struct image_cell *is = new ? &new[link->referenced[i]] : was;
        if (was->state == IMAGE_NULL)
            return false;
        changes |=
            is->state != IMAGE_MISSING && (is->state != was->state || !bytes_equal(image_bytes(was), image_bytes(is)));
    }
    return changes;
}

/* Returns false unless every value is there and can be held. */
static bool put_values(struct followed_set *set, const struct table_map *map, struct dependent *dependent, enum op op,
                       const struct image_cell *image, const struct image_cell *fallback)
{
    const struct link *link = dependent->link;
    struct logged_column layout[MOST_COLUMNS];
    struct image_cell cells[MOST_COLUMNS];
    for (uint32_t i = 0; i < link->count; i++) {
        uint32_t place = link->referenced[i];
        layout[i] = map->columns.items[place];
        cells[i] = image[place].state == IMAGE_MISSING ? fallback[place] : image[place];
        if (cells[i].state != IMAGE_VALUE && cells[i].state != IMAGE_NULL)
            return false;
    }
    dependent->parents->time_us = set->transaction.time_us;
    batch_add_row(dependent->parents, op, set->transaction.place);
    log_value_put_row(dependent->parents, link->natives, layout, cells, NULL, set->server.version);
    return !dependent->parents->bad.count && !dependent->parents->stand_ins;
}

static void add_parent(struct followed_set *set, const struct table_map *map, struct dependent *dependent,
                       const struct image_cell *old, const struct image_cell *new)
{
    const struct followed *table = dependent->table;
    const struct link *link = dependent->link;
    if (!dependent->parents) {
        if (!references_can_match(&table->state, link, NULL)) {
            give_up(set, dependent, "and only the server can compare that key's values");
            return;
        }
        const struct schema *part = schema_project(table->schema, link->columns, link->count);
        dependent->parents = batch_create(part);
        schema_release(part);
    }
    if (!put_values(set, map, dependent, new ? OP_BEFORE : OP_DELETE, old, old) ||
        (new && !put_values(set, map, dependent, OP_UPDATE, new, old)))
        give_up(set, dependent, "and the log does not tell the referenced values");
}

void cascades_take_row(struct followed_set *set, struct watched *parent, const struct image_cell *old,
                       const struct image_cell *new)
{
    for (size_t i = 0; i < parent->dependents.count; i++) {
        struct dependent *dependent = &parent->dependents.items[i];
        if (!applies(set, dependent, new != NULL) || !changes_reference(dependent->link, old, new))
            continue;
        dependent->reached = true;
        if (link_is_from(dependent->link, dependent->table->schema))
            add_parent(set, &parent->map, dependent, old, new);
    }
}

/* ---- The way down ---- */

struct descent {
    struct followed_set *set;
    const struct dependent *dependent;
    uint8_t *passed; /* for each of the table's links, bits for a delete and an update */
    reach_list *reaches;
};

/* Notes each table below `link` whose rows decide how the cascade goes on towards the dependent one. */
static void descend(struct descent *self, const struct link *link, bool updates)
{
    struct followed *table = self->dependent->table;
    const struct link *links = table->state.links;
    if (self->passed[link - links] & (1 + updates))
        return;
    self->passed[link - links] |= 1 + updates;
    updates = updates || link->on_delete == REFERENCE_SET_NULL;
    for (const struct link *next = links; next < links + table->state.link_count; next++) {
        if (!table_name_equal(next->parent, link->child) || !action_of(next, updates) ||
            (updates && !link_feeds(link, next)))
            continue;
        const struct watched *middle =
            followed_find(self->set, bytes_of_text(link->child.space), bytes_of_text(link->child.name));
        if (!middle || !followed_is_live(self->set, middle->followed) || middle->followed->skips_cascades)
            give_up(self->set, self->dependent, "through a table that is not followed");
        else
            ARRAY_PUSH(*self->reaches, (struct reach){table->tag, .through = middle->followed->tag});
        descend(self, next, updates);
    }
}

static uint32_t reference_number(const struct dependent *dependent)
{
    uint32_t number = 0;
    for (const struct link *link = dependent->table->state.links; link < dependent->link; link++)
        number += link_is_from(link, dependent->table->schema);
    return number;
}

void cascades_end(struct followed_set *set, struct watched *parent, bool updates)
{
    struct event event = {EVENT_CASCADE};
    for (size_t i = 0; i < parent->dependents.count; i++) {
        struct dependent *dependent = &parent->dependents.items[i];
        struct followed *table = dependent->table;
        if (dependent->reached && !table->dropped) {
            struct descent descent = {set, dependent, memory_zeroed(table->state.link_count, 1), &event.reaches};
            descend(&descent, dependent->link, updates);
            free(descent.passed);
            followed_flush(set, table);
            table->last_serial = set->transaction.serial;
        }
        if (dependent->parents && !table->dropped)
            ARRAY_PUSH(event.reaches, (struct reach){table->tag, reference_number(dependent), dependent->parents});
        else
            batch_destroy(dependent->parents);
        dependent->parents = NULL;
        dependent->reached = false;
    }
    if (event.reaches.count)
        ARRAY_PUSH(set->events, event);
}

/* Deletes by key end the same in any order. */
bool cascades_interleave(const struct watched *parent, bool updates)
{
    for (size_t i = 0; i < parent->dependents.count; i++)
        if (parent->dependents.items[i].table == parent->followed)
            return updates || !parent->followed->schema->key_count;
    return false;
}
