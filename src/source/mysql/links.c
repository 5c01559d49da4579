#include "source/mysql/links.h"

#include "source/mysql/collation.h"

/* A foreign key, with those of its actions that matter so far. */
struct found {
    const struct catalog_table *child, *parent;
    const struct foreign_key *key;
    enum reference_action on_delete, on_update;
};

struct search {
    struct my *my;
    struct catalog *catalog;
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
static bool climb(struct search *self, struct catalog_table *table, const struct found *below, struct error *err)
{
    if (!my_catalog_read_foreign_keys(self->my, self->catalog, table, err))
        return false;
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
        struct catalog_table *parent;
        if (!my_catalog_need(self->my, key->parent, self->catalog, &parent, err))
            return false;
        link.parent = parent;
        if (note(self, link) && parent && !climb(self, parent, &link, err))
            return false;
    }
    return true;
}

static bool add_columns(struct my *my, const struct found *link, json_t *pairs, struct error *err)
{
    const struct foreign_key *key = link->key;
    const struct catalog_table *parent = link->parent;
    for (size_t i = 0; parent && !parent->hides_columns && i < MIN(key->columns.count, key->referenced.count); i++) {
        uint32_t own = my_catalog_column(link->child, key->columns.items[i]);
        uint32_t referenced = my_catalog_column(parent, key->referenced.items[i]);
        if (own == link->child->columns.count || referenced == parent->columns.count)
            return json_array_clear(pairs) == 0;
        const struct catalog_column *column = &parent->columns.items[referenced];
        if (!charset_load(my, column->charset, err) || !collation_load(my, column->charset, column->collation, err))
            return false;
        json_array_append_new(pairs, json_pack("[iio]", (int)own, (int)referenced,
                                               native_to_json(column->name, column->declared, column->charset,
                                                              column->collation, *column->expression)));
    }
    return true;
}

static bool derives_columns(const struct found *link)
{
    const struct catalog_table *child = link->child;
    for (size_t i = 0; i < child->columns.count; i++)
        for (size_t k = 0; k < link->key->columns.count; k++)
            if (strcasestr(child->columns.items[i].expression, link->key->columns.items[k]))
                return true;
    return child->versioned;
}

static json_t *link_to_json(const struct found *link, json_t *pairs)
{
    struct table_name child = link->child->name;
    struct table_name parent = link->parent ? link->parent->name : link->key->parent;
    return json_pack("{ss ss ss ss si si sb sb so}", "child_space", child.space, "child", child.name, "parent_space",
                     parent.space, "parent", parent.name, "on_delete", (int)link->on_delete, "on_update",
                     (int)link->on_update, "derives", derives_columns(link), "parent_versioned",
                     link->parent && link->parent->versioned, "columns", pairs);
}

bool links_find(struct my *my, struct catalog *catalog, struct catalog_table *table, json_t *links, struct error *err)
{
    struct search search = {my, catalog};
    bool ok = climb(&search, table, NULL, err);
    for (size_t i = 0; ok && i < search.found.count; i++) {
        const struct found *link = &search.found.items[i];
        json_t *pairs = json_array();
        /* Deleting from a table that keeps its history is logged as an update, so its columns tell too little. */
        ok = (link->parent && link->parent->versioned) || add_columns(my, link, pairs, err);
        json_array_append_new(links, link_to_json(link, pairs));
    }
    free(search.found.items);
    return ok;
}
