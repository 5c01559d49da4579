#include "source/mysql/cascades.h"

static void give_up(struct followed_set *set, struct dependent dependent)
{
    followed_give_up(set, dependent.table, "a change to %s.%s may have cascaded into it", dependent.link->parent.space,
                     dependent.link->parent.name);
}

static bool applies(struct followed_set *set, struct dependent dependent, bool updates)
{
    return (updates ? dependent.link->on_update : dependent.link->on_delete) && followed_is_live(set, dependent.table);
}

bool cascades_begin(struct followed_set *set, struct watched *parent, bool updates)
{
    bool needed = false;
    for (size_t i = 0; i < parent->dependents.count; i++) {
        struct dependent dependent = parent->dependents.items[i];
        if ((dependent.link->on_delete || updates) && (!dependent.link->count || parent->map.unknown_sizes))
            give_up(set, dependent);
        needed = needed || applies(set, dependent, updates);
    }
    return needed && !parent->map.unknown_sizes;
}

static bool changes_reference(const struct link *link, const struct image_cell *old, const struct image_cell *new)
{
    for (uint32_t i = 0; i < link->count; i++) {
        const struct image_cell *was = &old[link->referenced[i]];
        const struct image_cell *is = &new[link->referenced[i]];
        if (is->state != IMAGE_MISSING && (is->state != was->state || !bytes_equal(image_bytes(was), image_bytes(is))))
            return true;
    }
    return false;
}

void cascades_take_row(struct followed_set *set, struct watched *parent, const struct image_cell *old,
                       const struct image_cell *new)
{
    for (size_t i = 0; i < parent->dependents.count; i++) {
        struct dependent dependent = parent->dependents.items[i];
        if (applies(set, dependent, new != NULL) && (!new || changes_reference(dependent.link, old, new)))
            give_up(set, dependent);
    }
}
