#include "source/mysql/state.h"

#include <strings.h>
#include <xxhash.h>

#include "base/words.h"
#include "source/mysql/defaults.h"

uint64_t my_table_identity(struct table_name name)
{
    return XXH3_64bits_withSeed(name.name, strlen(name.name), XXH3_64bits(name.space, strlen(name.space))) >> 1;
}

/* ---- Writing ---- */

static int compare_tables(const void *a, const void *b)
{
    struct table_name first = (*(struct catalog_table *const *)a)->name;
    struct table_name second = (*(struct catalog_table *const *)b)->name;
    int order = strcmp(first.space, second.space);
    return order ? order : strcmp(first.name, second.name);
}

static json_t *parents_to_json(const struct catalog_table *table, const link_list *links)
{
    ARRAY(struct catalog_table *) parents = {0};
    for (size_t i = 0; i < links->count; i++)
        if (links->items[i].definition && links->items[i].definition != table)
            ARRAY_PUSH(parents, links->items[i].definition);
    if (parents.count)
        qsort((void *)parents.items, parents.count, sizeof *parents.items, compare_tables);
    json_t *json = json_array();
    for (size_t i = 0; i < parents.count; i++)
        if (!i || parents.items[i] != parents.items[i - 1])
            json_array_append_new(json, my_catalog_to_json(parents.items[i], 0));
    free((void *)parents.items);
    return json;
}

static char *tracking_line(const struct catalog *catalog, uint32_t next_id)
{
    json_t *shadows = json_array();
    for (size_t i = 0; i < catalog->tables.count; i++)
        if (catalog->tables.items[i]->is_shadow)
            json_array_append_new(shadows, my_catalog_to_json(catalog->tables.items[i], STORED_ORIGINS));
    return json_take_text(json_pack("{sI so}", "next_id", (json_int_t)next_id, "shadows", shadows));
}

static uint32_t describe_fields(const struct catalog_table *table, uint32_t next_id, struct schema *schema)
{
    struct arena scratch = {0};
    for (uint32_t i = 0; i < schema->field_count; i++) {
        const struct catalog_column *column = &table->columns.items[i];
        struct native native = native_of(column, &scratch);
        schema->fields[i] = (struct field){.id = column->id ? column->id : next_id++,
                                           .name = arena_text(&schema->arena, column->name),
                                           .native = arena_text(&schema->arena, column->declared),
                                           .type = native.type};
        if (native.kind == NATIVE_UNKNOWN)
            schema->problem = arena_format(&schema->arena,
                                           "the column %s has the type %s, which Calve cannot read. Change its type, "
                                           "or exclude the table",
                                           column->name, column->declared);
    }
    arena_free(&scratch);
    const struct catalog_index *key = my_catalog_key(table);
    for (size_t i = 0; key && i < key->parts.count; i++) {
        uint32_t place = my_catalog_column(table, key->parts.items[i].column);
        schema->key[schema->key_count++] = place;
        schema->fields[place].required = true;
    }
    return next_id;
}

struct schema *my_state_describe(const struct catalog *catalog, struct catalog_table *table, const link_list *links,
                                 bool keeps_defaults, uint32_t next_id)
{
    struct schema *schema = schema_create(table->name.space, table->name.name, (uint32_t)table->columns.count);
    schema->table = my_table_identity(table->name);
    uint32_t later_id = describe_fields(table, MAX(next_id, 1), schema);
    for (size_t i = 0; i < links->count; i++)
        if (!links->items[i].count)
            schema->note = arena_format(&schema->arena,
                                        "foreign keys cascade into it from %s.%s, which keeps its history or which "
                                        "this user cannot read. Each change there costs a new copy, and cascades from "
                                        "above an unreadable table are missed. Grant SELECT on it",
                                        links->items[i].parent.space, links->items[i].parent.name);
    char *first =
        json_take_text(json_pack("{so so sb}", "table", my_catalog_to_json(table, keeps_defaults ? STORED_DEFAULTS : 0),
                                 "above", parents_to_json(table, links), "defaults", keeps_defaults));
    char *second = next_id ? tracking_line(catalog, later_id) : NULL;
    schema->driver_state = arena_format(&schema->arena, "%s\n%s", first ? first : "", second ? second : "");
    free(first);
    free(second);
    return schema;
}

/* ---- Reading ---- */

static void read_tables(const json_t *json, bool are_shadows, struct catalog *catalog)
{
    for (size_t i = 0; i < json_array_size(json); i++) {
        struct catalog_table *table = my_catalog_from_json(catalog, json_array_get(json, i));
        if (table)
            table->is_shadow = are_shadows;
    }
}

static void read_lines(const char *text, struct table_state *state)
{
    size_t size = strcspn(text, "\n");
    json_t *first = json_loadb(text, size, 0, NULL);
    json_t *second = text[size] && text[size + 1] ? json_loads(text + size + 1, 0, NULL) : NULL;
    read_tables(json_object_get(first, "above"), false, &state->catalog);
    read_tables(json_object_get(second, "shadows"), true, &state->catalog);
    state->table = my_catalog_from_json(&state->catalog, json_object_get(first, "table"));
    state->keeps_defaults = json_is_true(json_object_get(first, "defaults"));
    state->next_id = (uint32_t)json_int_at(second, "next_id");
    json_decref(first);
    json_decref(second);
}

static uint32_t find_row_end(const struct catalog_table *table)
{
    for (uint32_t i = 0; table->versioned && i < table->columns.count; i++)
        if (text_equal(table->columns.items[i].expression, "ROW END"))
            return i;
    return table->versioned ? (uint32_t)table->columns.count + 1 : 0;
}

static bool derive(const struct schema *schema, struct table_state *state, struct error *err)
{
    struct catalog_table *table = state->table;
    struct arena *arena = &state->catalog.arena;
    state->columns = arena_alloc(arena, schema->field_count, sizeof *state->columns);
    for (uint32_t i = 0; i < schema->field_count; i++) {
        state->columns[i] = native_of(&table->columns.items[i], arena);
        table->columns.items[i].id = schema->fields[i].id;
        state->next_id = MAX(state->next_id, schema->fields[i].id + 1);
        if (state->columns[i].kind == NATIVE_UNKNOWN || !type_equal(state->columns[i].type, schema->fields[i].type))
            return false;
    }
    const struct catalog_index *key = my_catalog_key(table);
    state->key_index = key ? key->name : "";
    while (key && state->ordered < key->parts.count && key->parts.items[state->ordered].sorted)
        state->ordered++;
    state->versioned = table->versioned;
    state->row_end = find_row_end(table);

    link_list links;
    links_find(&state->catalog, table, (struct table_supply){0}, arena, &links, err);
    state->links = links.items;
    state->link_count = links.count;
    if (state->keeps_defaults)
        state->defaults = defaults_row(schema, table, false);
    return state->ordered <= schema->key_count;
}

bool my_state_parse(const struct schema *table, struct table_state *state, struct error *err)
{
    *state = (struct table_state){0};
    read_lines(table->driver_state ? table->driver_state : "", state);
    return (state->table && state->table->columns.count == table->field_count && derive(table, state, err)) ||
           error_set(err, ERROR_STALE, "its stored description cannot be used");
}

void my_state_free(struct table_state *state)
{
    batch_destroy(state->defaults);
    my_catalog_free(&state->catalog);
}

bool my_state_is_transactional(const struct table_state *state)
{
    return !words_find("myisam|aria|memory|csv|archive", bytes_of_text(state->table->engine)).size;
}

/* ---- Comparing ---- */

bool my_state_is_tracked(const struct schema *table)
{
    return table->driver_state && strstr(table->driver_state, "\n{");
}

bool my_state_same(const struct schema *a, const struct schema *b)
{
    const char *first = a->driver_state;
    return a == b || (first && b->driver_state && strncmp(first, b->driver_state, strcspn(first, "\n") + 1) == 0);
}

static const char *shadows_of(const struct schema *schema)
{
    const char *list = strchr(schema->driver_state + strcspn(schema->driver_state, "\n"), '[');
    return list ? list : "[]}";
}

bool my_state_same_shadows(const struct schema *a, const struct schema *b)
{
    return text_equal(shadows_of(a), shadows_of(b));
}

static bool same_link(const struct link *a, const struct link *b)
{
    if (!table_name_equal(a->child, b->child) || !table_name_equal(a->parent, b->parent) ||
        a->on_delete != b->on_delete || a->on_update != b->on_update || a->count != b->count ||
        a->derives != b->derives || a->parent_versioned != b->parent_versioned)
        return false;
    for (uint32_t i = 0; i < a->count; i++)
        if (a->columns[i] != b->columns[i] || a->referenced[i] != b->referenced[i] ||
            !native_alike(&a->natives[i], &b->natives[i]) ||
            !text_equal(a->natives[i].collation, b->natives[i].collation))
            return false;
    return true;
}

/* Their order goes by the names of the foreign keys. */
static bool has_links_of(const struct table_state *state, const struct table_state *other)
{
    for (size_t i = 0; i < other->link_count; i++) {
        size_t k = 0;
        while (k < state->link_count && !same_link(&state->links[k], &other->links[i]))
            k++;
        if (k == state->link_count)
            return false;
    }
    return true;
}

static bool same_default(const struct table_state *old, const struct table_state *now, uint32_t place)
{
    if (!old->defaults || !now->defaults)
        return true;
    const struct column *was = &old->defaults->columns[place];
    const struct column *is = &now->defaults->columns[place];
    return was->absent_count || is->absent_count ||
           (was->cells[0] == is->cells[0] && bytes_equal(column_bytes(was, 0), column_bytes(is, 0)));
}

/* A column that has stopped taking NULL may have had its NULLs replaced. */
static bool columns_alike(const struct table_state *old, const struct table_state *now)
{
    for (uint32_t i = 0; i < old->table->columns.count; i++)
        if (strcasecmp(old->columns[i].name, now->columns[i].name) != 0 ||
            !native_alike(&old->columns[i], &now->columns[i]) || !same_default(old, now, i) ||
            old->table->columns.items[i].nullable > now->table->columns.items[i].nullable)
            return false;
    return true;
}

bool my_state_alike(const struct schema *old, const struct schema *now, bool links)
{
    if (my_state_same(old, now))
        return true;
    struct table_state was;
    struct table_state is = {0};
    struct error ignored;
    bool alike = my_state_parse(old, &was, &ignored) && my_state_parse(now, &is, &ignored) && !now->problem &&
                 old->field_count == now->field_count && old->key_count == now->key_count &&
                 memcmp(old->key, now->key, old->key_count * sizeof *old->key) == 0 && columns_alike(&was, &is) &&
                 strcasecmp(was.table->engine, is.table->engine) == 0 && was.versioned == is.versioned &&
                 (!links || (has_links_of(&was, &is) && has_links_of(&is, &was)));
    my_state_free(&was);
    my_state_free(&is);
    return alike;
}
