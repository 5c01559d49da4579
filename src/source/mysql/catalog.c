#include "source/mysql/catalog.h"

#include <strings.h>

#include "base/words.h"

#define TIME_DIGITS 14

/* ---- Tables by name ---- */

static char *key_of(struct table_name name)
{
    return text_format("%zu %s%s", strlen(name.space), name.space, name.name);
}

static void set_name(struct catalog *catalog, struct table_name name, struct catalog_table *table)
{
    char *key = key_of(name);
    map_put(&catalog->by_name, bytes_of_text(key), table);
    free(key);
}

struct catalog_table *my_catalog_find(const struct catalog *catalog, struct table_name name)
{
    char *key = key_of(name);
    struct catalog_table *table = map_get(&catalog->by_name, bytes_of_text(key));
    free(key);
    return table;
}

void my_catalog_remove(struct catalog *catalog, struct catalog_table *table)
{
    if (!table)
        return;
    set_name(catalog, table->name, NULL);
    size_t kept = 0;
    for (size_t i = 0; i < catalog->tables.count; i++)
        if (catalog->tables.items[i] != table)
            catalog->tables.items[kept++] = catalog->tables.items[i];
    catalog->tables.count = kept;
}

struct catalog_table *my_catalog_put(struct catalog *catalog, const struct catalog_table *table)
{
    struct catalog_table *copy = arena_alloc(&catalog->arena, 1, sizeof *copy);
    *copy = *table;
    my_catalog_remove(catalog, my_catalog_find(catalog, table->name));
    set_name(catalog, table->name, copy);
    ARENA_PUSH(&catalog->arena, catalog->tables, copy);
    return copy;
}

/* The names that the server made up for its foreign keys go with it. */
void my_catalog_rename(struct catalog *catalog, struct table_name old, struct table_name name)
{
    struct catalog_table *table = my_catalog_find(catalog, old);
    my_catalog_remove(catalog, my_catalog_find(catalog, name));
    const char *made_up = arena_format(&catalog->arena, "%s_ibfk_", old.name);
    for (size_t i = 0; i < catalog->tables.count; i++) {
        const struct catalog_table *child = catalog->tables.items[i];
        for (size_t k = 0; k < child->foreign_keys.count; k++) {
            struct foreign_key *key = &child->foreign_keys.items[k];
            if (table_name_equal(key->parent, old))
                key->parent = name;
            if (child == table && text_starts_with(key->name, made_up))
                key->name = arena_format(&catalog->arena, "%s_ibfk_%s", name.name, key->name + strlen(made_up));
        }
    }
    if (!table)
        return;
    set_name(catalog, old, NULL);
    table->name = name;
    set_name(catalog, name, table);
}

void my_catalog_free(struct catalog *catalog)
{
    map_free(&catalog->by_name);
    arena_free(&catalog->arena);
}

const char *my_catalog_work_stem(const char *name, const char *suffixes, struct arena *arena)
{
    const char *suffix = strrchr(name, '_');
    if (*name != '_' || !words_find(suffixes, bytes_of_text(suffix)).size)
        return "";
    char *stem = arena_copy(arena, bytes_of(name, (size_t)(suffix - name)));
    char *time = strrchr(stem, '_');
    if (time && strlen(time + 1) == TIME_DIGITS && strspn(time + 1, "0123456789") == TIME_DIGITS)
        *time = 0;
    return stem;
}

/* ---- One table ---- */

uint32_t my_catalog_column(const struct catalog_table *table, const char *name)
{
    uint32_t place = 0;
    while (place < table->columns.count && strcasecmp(table->columns.items[place].name, name) != 0)
        place++;
    return place;
}

bool my_catalog_identifies(const struct catalog_table *table, const struct catalog_index *index)
{
    for (size_t i = 0; i < index->parts.count; i++) {
        uint32_t place = my_catalog_column(table, index->parts.items[i].column);
        if (place == table->columns.count || table->columns.items[place].nullable)
            return false;
    }
    return index->parts.count && index->parts.count <= table->columns.count;
}

static int rank_index(const struct catalog_index *index)
{
    return text_equal(index->name, "PRIMARY") ? 2 : index->promoted;
}

/* The index that the server names rows by is the one that a minimal row image has. */
const struct catalog_index *my_catalog_key(const struct catalog_table *table)
{
    const struct catalog_index *best = NULL;
    for (size_t i = 0; i < table->indexes.count; i++) {
        const struct catalog_index *index = &table->indexes.items[i];
        int order = best ? rank_index(index) - rank_index(best) : 1;
        if (my_catalog_identifies(table, index) && (order > 0 || (order == 0 && strcmp(index->name, best->name) < 0)))
            best = index;
    }
    return best;
}

/* ---- The stored form: arrays, since a task can have thousands of these ---- */

static json_t *constant_to_json(struct constant constant)
{
    return !constant.known ? json_false() : constant.text ? json_string(constant.text) : json_null();
}

static json_t *column_to_json(const struct catalog_column *column, unsigned parts)
{
    json_t *json = json_pack("[sssssii]", column->name, column->declared, column->charset, column->collation,
                             column->expression, column->nullable, column->auto_increment);
    if (parts)
        json_array_append_new(json, constant_to_json(column->fallback));
    if (parts & STORED_ORIGINS) {
        json_array_append_new(json, json_integer(column->id));
        json_array_append_new(json, constant_to_json(column->filling));
    }
    return json;
}

static json_t *index_to_json(const struct catalog_index *index)
{
    json_t *parts = json_array();
    for (size_t i = 0; i < index->parts.count; i++)
        json_array_append_new(parts, json_pack("[si]", index->parts.items[i].column, index->parts.items[i].sorted));
    return json_pack("[soi]", index->name, parts, index->promoted);
}

static json_t *names_to_json(const name_list *names)
{
    json_t *json = json_array();
    for (size_t i = 0; i < names->count; i++)
        json_array_append_new(json, json_string(names->items[i]));
    return json;
}

static json_t *foreign_key_to_json(const struct foreign_key *key)
{
    if (!key->on_delete && !key->on_update)
        return json_pack("[s]", key->name);
    return json_pack("[sssooii]", key->name, key->parent.space, key->parent.name, names_to_json(&key->columns),
                     names_to_json(&key->referenced), (int)key->on_delete, (int)key->on_update);
}

/* Indexes and foreign keys both start with their name. */
static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

json_t *my_catalog_to_json(struct catalog_table *table, unsigned parts)
{
    if (table->indexes.count)
        qsort(table->indexes.items, table->indexes.count, sizeof *table->indexes.items, compare_names);
    if (table->foreign_keys.count)
        qsort(table->foreign_keys.items, table->foreign_keys.count, sizeof *table->foreign_keys.items, compare_names);
    json_t *columns = json_array();
    json_t *indexes = json_array();
    json_t *keys = json_array();
    for (size_t i = 0; i < table->columns.count; i++)
        json_array_append_new(columns, column_to_json(&table->columns.items[i], parts));
    for (size_t i = 0; i < table->indexes.count; i++)
        json_array_append_new(indexes, index_to_json(&table->indexes.items[i]));
    for (size_t i = 0; i < table->foreign_keys.count; i++)
        json_array_append_new(keys, foreign_key_to_json(&table->foreign_keys.items[i]));
    return json_pack("[ssssoooii]", table->name.space, table->name.name, table->engine, table->collation, columns,
                     indexes, keys, table->versioned, table->hides_columns);
}

static const char *text_at(const json_t *json, size_t index, struct arena *arena)
{
    const char *text = json_string_value(json_array_get(json, index));
    return text && *text ? arena_text(arena, text) : "";
}

static uint32_t number_at(const json_t *json, size_t index)
{
    return (uint32_t)json_integer_value(json_array_get(json, index));
}

static struct constant constant_at(const json_t *json, size_t index, struct arena *arena)
{
    const json_t *item = json_array_get(json, index);
    return (struct constant){json_is_null(item) || json_is_string(item), arena_text(arena, json_string_value(item))};
}

static name_list names_at(const json_t *json, size_t index, struct arena *arena)
{
    name_list names = {0};
    for (size_t i = 0; i < json_array_size(json_array_get(json, index)); i++)
        ARENA_PUSH(arena, names, text_at(json_array_get(json, index), i, arena));
    return names;
}

static struct catalog_column column_from_json(const json_t *json, struct arena *arena)
{
    return (struct catalog_column){text_at(json, 0, arena),    text_at(json, 1, arena),     text_at(json, 2, arena),
                                   text_at(json, 3, arena),    text_at(json, 4, arena),     number_at(json, 5),
                                   number_at(json, 6),         constant_at(json, 7, arena), number_at(json, 8),
                                   constant_at(json, 9, arena)};
}

static struct catalog_index index_from_json(const json_t *json, struct arena *arena)
{
    struct catalog_index index = {text_at(json, 0, arena), .promoted = number_at(json, 2)};
    for (size_t i = 0; i < json_array_size(json_array_get(json, 1)); i++) {
        const json_t *part = json_array_get(json_array_get(json, 1), i);
        ARENA_PUSH(arena, index.parts, (struct index_part){text_at(part, 0, arena), number_at(part, 1)});
    }
    return index;
}

static struct foreign_key foreign_key_from_json(const json_t *json, struct arena *arena)
{
    return (struct foreign_key){text_at(json, 0, arena),
                                {text_at(json, 1, arena), text_at(json, 2, arena)},
                                names_at(json, 3, arena),
                                names_at(json, 4, arena),
                                (enum reference_action)number_at(json, 5),
                                (enum reference_action)number_at(json, 6)};
}

struct catalog_table *my_catalog_from_json(struct catalog *catalog, const json_t *json)
{
    struct arena *arena = &catalog->arena;
    struct catalog_table table = {{text_at(json, 0, arena), text_at(json, 1, arena)},
                                  text_at(json, 2, arena),
                                  text_at(json, 3, arena),
                                  number_at(json, 7),
                                  number_at(json, 8)};
    const json_t *columns = json_array_get(json, 4);
    const json_t *indexes = json_array_get(json, 5);
    const json_t *keys = json_array_get(json, 6);
    table.columns.count = table.columns.capacity = json_array_size(columns);
    table.columns.items = arena_alloc(arena, table.columns.count, sizeof *table.columns.items);
    for (size_t i = 0; i < table.columns.count; i++)
        table.columns.items[i] = column_from_json(json_array_get(columns, i), arena);
    for (size_t i = 0; i < json_array_size(indexes); i++)
        ARENA_PUSH(arena, table.indexes, index_from_json(json_array_get(indexes, i), arena));
    for (size_t i = 0; i < json_array_size(keys); i++)
        ARENA_PUSH(arena, table.foreign_keys, foreign_key_from_json(json_array_get(keys, i), arena));
    return table.columns.count ? my_catalog_put(catalog, &table) : NULL;
}
