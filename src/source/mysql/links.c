#include "source/mysql/links.h"

/* A foreign key, with those of its actions that matter so far. */
struct found {
    const struct catalog_table *child;
    struct catalog_table *parent;
    const struct foreign_key *key;
    enum reference_action on_delete, on_update;
};

struct search {
    struct catalog *catalog;
    struct table_supply supply;
    ARRAY(struct found) found;
};

static bool share_a_column(const struct catalog_table *table, const name_list *a, const name_list *b)
{
    for (size_t i = 0; i < a->count; i++)
        for (size_t k = 0; k < b->count; k++)
            if (my_catalog_column(table, a->items[i]) == my_catalog_column(table, b->items[k]))
                return true;
    return false;
}

/* Returns whether that is news. */
static bool note(struct search *self, struct found link)
{
    for (size_t i = 0; i < self->found.count; i++) {
        struct found *known = &self->found.items[i];
        if (known->key != link.key)
            continue;
        bool news = link.on_delete > known->on_delete || link.on_update > known->on_update;
        known->on_delete = MAX(known->on_delete, link.on_delete);
        known->on_update = MAX(known->on_update, link.on_update);
        return news;
    }
    ARRAY_PUSH(self->found, link);
    return true;
}

/* `below` is the link that leads from `table` towards the captured one, or NULL if that is `table`. */
static bool climb(struct search *self, const struct catalog_table *table, const struct found *below, struct error *err)
{
    for (size_t i = 0; i < table->foreign_keys.count; i++) {
        const struct foreign_key *key = &table->foreign_keys.items[i];
        bool deletes_matter = !below || below->on_delete;
        bool updates_matter =
            !below || (below->on_update && share_a_column(table, &key->columns, &below->key->referenced));
        struct found link = {table, NULL, key};
        if (key->on_delete == REFERENCE_CASCADE ? deletes_matter : updates_matter)
            link.on_delete = key->on_delete;
        if (updates_matter)
            link.on_update = key->on_update;
        if (!link.on_delete && !link.on_update)
            continue;
        if (self->supply.add && !self->supply.add(self->supply.self, self->catalog, key->parent, err))
            return false;
        struct catalog_table *parent = my_catalog_find(self->catalog, key->parent);
        link.parent = parent && parent->columns.count ? parent : NULL;
        if (note(self, link) && link.parent && !climb(self, parent, &link, err))
            return false;
    }
    return true;
}

static void add_columns(const struct found *found, struct arena *arena, struct link *link)
{
    const struct foreign_key *key = found->key;
    uint32_t count = (uint32_t)MIN(key->columns.count, key->referenced.count);
    link->columns = arena_alloc(arena, count, sizeof *link->columns);
    link->referenced = arena_alloc(arena, count, sizeof *link->referenced);
    link->natives = arena_alloc(arena, count, sizeof *link->natives);
    for (uint32_t i = 0; i < count; i++) {
        link->columns[i] = my_catalog_column(found->child, key->columns.items[i]);
        link->referenced[i] = my_catalog_column(found->parent, key->referenced.items[i]);
        if (link->columns[i] == found->child->columns.count || link->referenced[i] == found->parent->columns.count)
            return;
        link->natives[i] = native_of(&found->parent->columns.items[link->referenced[i]], arena);
    }
    link->count = count;
}

static bool derives_columns(const struct found *link)
{
    const struct catalog_table *child = link->child;
    for (size_t i = 0; i < child->columns.count; i++)
        for (size_t k = 0; *child->columns.items[i].expression && k < link->key->columns.count; k++)
            if (statement_mentions(bytes_of_text(child->columns.items[i].expression), link->key->columns.items[k]))
                return true;
    return child->versioned;
}

bool links_find(struct catalog *catalog, const struct catalog_table *table, struct table_supply supply,
                struct arena *arena, link_list *links, struct error *err)
{
    struct search search = {catalog, supply};
    bool ok = climb(&search, table, NULL, err);
    *links = (link_list){0};
    for (size_t i = 0; ok && i < search.found.count; i++) {
        const struct found *found = &search.found.items[i];
        struct catalog_table *parent = found->parent;
        struct link link = {found->child->name,
                            parent ? parent->name : found->key->parent,
                            parent,
                            found->on_delete,
                            found->on_update,
                            .derives = derives_columns(found),
                            .parent_versioned = parent && parent->versioned};
        /* Deleting from a table that keeps its history is logged as an update, so its columns tell too little. */
        if (parent && !parent->versioned && !parent->hides_columns)
            add_columns(found, arena, &link);
        ARENA_PUSH(arena, *links, link);
    }
    free(search.found.items);
    return ok;
}

bool link_feeds(const struct link *link, const struct link *next)
{
    for (uint32_t i = 0; i < link->count; i++)
        for (uint32_t k = 0; k < next->count; k++)
            if (link->columns[i] == next->referenced[k])
                return true;
    return !link->count || !next->count || link->derives;
}
