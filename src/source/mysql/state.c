#include "source/mysql/state.h"

#include <xxhash.h>

#include "base/words.h"
#include "source/mysql/defaults.h"

static const char *text_at(const json_t *json, const char *key, struct arena *arena)
{
    const char *text = json_text_at(json, key);
    return arena_text(arena, text ? text : "");
}

static void parse_link(const json_t *json, struct arena *arena, struct link *link)
{
    const json_t *pairs = json_object_get(json, "columns");
    *link = (struct link){.child = {text_at(json, "child_space", arena), text_at(json, "child", arena)},
                          .parent = {text_at(json, "parent_space", arena), text_at(json, "parent", arena)},
                          .on_delete = (enum reference_action)json_int_at(json, "on_delete"),
                          .on_update = (enum reference_action)json_int_at(json, "on_update"),
                          .count = (uint32_t)json_array_size(pairs),
                          .derives = json_is_true(json_object_get(json, "derives")),
                          .parent_versioned = json_is_true(json_object_get(json, "parent_versioned"))};
    link->columns = arena_alloc(arena, link->count, sizeof *link->columns);
    link->referenced = arena_alloc(arena, link->count, sizeof *link->referenced);
    link->natives = arena_alloc(arena, link->count, sizeof *link->natives);
    for (uint32_t i = 0; i < link->count; i++) {
        const json_t *pair = json_array_get(pairs, i);
        link->columns[i] = (uint32_t)json_integer_value(json_array_get(pair, 0));
        link->referenced[i] = (uint32_t)json_integer_value(json_array_get(pair, 1));
        native_from_json(json_array_get(pair, 2), arena, &link->natives[i]);
    }
}

bool my_state_parse(const struct schema *table, struct table_state *state, struct error *err)
{
    *state = (struct table_state){0};
    struct arena *arena = &state->arena;
    json_t *json = table->driver_state ? json_loads(table->driver_state, 0, NULL) : NULL;
    const json_t *columns = json_object_get(json, "columns");
    const json_t *links = json_object_get(json, "links");
    state->engine = text_at(json, "engine", arena);
    state->key_index = text_at(json, "key_index", arena);
    state->ordered = (uint32_t)json_int_at(json, "ordered");
    state->versioned = json_is_true(json_object_get(json, "versioned"));
    state->row_end = (uint32_t)json_int_at(json, "row_end");

    bool ok = json_array_size(columns) == table->field_count && state->ordered <= table->key_count;
    state->columns = arena_alloc(arena, table->field_count, sizeof *state->columns);
    for (uint32_t i = 0; ok && i < table->field_count; i++) {
        struct native *column = &state->columns[i];
        native_from_json(json_array_get(columns, i), arena, column);
        ok = column->kind != NATIVE_UNKNOWN && column->charset && type_equal(column->type, table->fields[i].type);
    }
    state->link_count = json_array_size(links);
    state->links = arena_alloc(arena, state->link_count, sizeof *state->links);
    for (size_t i = 0; i < state->link_count; i++) {
        struct link *link = &state->links[i];
        parse_link(json_array_get(links, i), arena, link);
        for (uint32_t k = 0; k < link->count; k++)
            ok =
                ok && link->natives[k].charset && (!link_is_from(link, table) || link->columns[k] < table->field_count);
    }
    if (ok && json_object_get(json, "defaults"))
        state->defaults = defaults_from_json(json_object_get(json, "defaults"), table, state->columns);
    json_decref(json);
    return ok || error_set(err, ERROR_STALE, "its stored description cannot be used");
}

void my_state_free(struct table_state *state)
{
    batch_destroy(state->defaults);
    arena_free(&state->arena);
}

bool my_state_is_transactional(const struct table_state *state)
{
    return !words_find("myisam|aria|memory|csv|archive", bytes_of_text(state->engine)).size;
}

uint64_t my_table_identity(struct table_name name)
{
    return XXH3_64bits_withSeed(name.name, strlen(name.name), XXH3_64bits(name.space, strlen(name.space))) >> 1;
}

bool link_feeds(const struct link *link, const struct link *next)
{
    for (uint32_t i = 0; i < link->count; i++)
        for (uint32_t k = 0; k < next->count; k++)
            if (link->columns[i] == next->referenced[k])
                return true;
    return !link->count || !next->count || link->derives;
}
