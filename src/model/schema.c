#include "model/schema.h"

struct schema *schema_create(const char *space, const char *name, uint32_t field_count)
{
    struct schema *schema = memory_zeroed(1, sizeof *schema);
    schema->fields = arena_alloc(&schema->arena, field_count, sizeof *schema->fields);
    schema->key = arena_alloc(&schema->arena, field_count, sizeof *schema->key);
    schema->space = arena_text(&schema->arena, space);
    schema->name = arena_text(&schema->arena, name);
    schema->field_count = field_count;
    atomic_init(&schema->references, 1);
    return schema;
}

struct field field_copy(const struct field *field, struct arena *arena)
{
    struct field copy = *field;
    copy.name = arena_text(arena, field->name);
    copy.native = arena_text(arena, field->native);
    copy.attribute = arena_text(arena, field->attribute);
    copy.initial_default = arena_text(arena, field->initial_default);
    copy.write_default = arena_text(arena, field->write_default);
    copy.wanted_name = arena_text(arena, field->wanted_name);
    return copy;
}

struct schema *schema_project(const struct schema *schema, const uint32_t *indexes, uint32_t count)
{
    struct schema *part = schema_create(schema->space, schema->name, count);
    for (uint32_t i = 0; i < count; i++)
        part->fields[i] = field_copy(&schema->fields[indexes[i]], &part->arena);
    return part;
}

struct schema *schema_copy(const struct schema *schema)
{
    return schema_extend(schema, 0);
}

struct schema *schema_extend(const struct schema *schema, uint32_t extra)
{
    struct schema *copy = schema_create(schema->space, schema->name, schema->field_count + extra);
    copy->field_count = schema->field_count;
    for (uint32_t i = 0; i < schema->field_count; i++)
        copy->fields[i] = field_copy(&schema->fields[i], &copy->arena);
    copy->table = schema->table;
    copy->key_count = schema->key_count;
    copy->repeats = schema->repeats;
    copy->open = schema->open;
    memcpy(copy->key, schema->key, schema->key_count * sizeof *schema->key);
    copy->driver_state = arena_text(&copy->arena, schema->driver_state);
    copy->problem = arena_text(&copy->arena, schema->problem);
    copy->note = arena_text(&copy->arena, schema->note);
    return copy;
}

const struct schema *schema_retain(const struct schema *schema)
{
    ((struct schema *)schema)->references++;
    return schema;
}

void schema_release(const struct schema *schema)
{
    struct schema *owned = (struct schema *)schema;
    if (owned && --owned->references == 0) {
        arena_free(&owned->arena);
        free(owned);
    }
}

void schema_list_clear(schema_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        schema_release(list->items[i]);
    free(list->items);
    *list = (schema_list){0};
}

bool schema_has_name(const char *space, const char *name, const char *typed)
{
    size_t size = strlen(space);
    return text_equal(typed, name) ||
           (text_starts_with(typed, space) && typed[size] == '.' && text_equal(typed + size + 1, name));
}

bool schema_is_key(const struct schema *schema, uint32_t index)
{
    for (uint32_t i = 0; i < schema->key_count; i++)
        if (schema->key[i] == index)
            return true;
    return false;
}

uint32_t schema_find_id(const struct schema *schema, uint32_t id, uint32_t hint)
{
    for (uint32_t i = 0; i < schema->field_count; i++)
        if (schema->fields[(hint + i) % schema->field_count].id == id)
            return (hint + i) % schema->field_count;
    return schema->field_count;
}

uint32_t schema_find_name(const struct schema *schema, const char *name)
{
    uint32_t index = 0;
    while (index < schema->field_count && strcmp(schema->fields[index].name, name) != 0)
        index++;
    return index;
}

bool schema_same_shape(const struct schema *a, const struct schema *b)
{
    if (a->field_count != b->field_count || a->key_count != b->key_count || a->repeats != b->repeats ||
        memcmp(a->key, b->key, a->key_count * sizeof *a->key) != 0)
        return false;
    for (uint32_t i = 0; i < a->field_count; i++) {
        const struct field *x = &a->fields[i];
        const struct field *y = &b->fields[i];
        if (x->id != y->id || x->element_id != y->element_id || x->required != y->required ||
            x->identifies != y->identifies || x->unfed != y->unfed || x->is_cut != y->is_cut ||
            !type_equal(x->type, y->type) || !text_equal(x->name, y->name) || !text_equal(x->native, y->native))
            return false;
    }
    return true;
}

json_t *schema_to_json(const struct schema *schema)
{
    json_t *fields = json_array();
    json_t *key = json_array();
    for (uint32_t i = 0; i < schema->field_count; i++) {
        const struct field *field = &schema->fields[i];
        json_array_append_new(fields, json_pack("{sI ss ss ss* sb ss* so* so*}", "id", (json_int_t)field->id, "name",
                                                field->name, "type", type_name(field->type).text, "native",
                                                field->native, "required", field->required, "attribute",
                                                field->attribute, "document", field->is_document ? json_true() : NULL,
                                                "cut", field->is_cut ? json_true() : NULL));
    }
    for (uint32_t i = 0; i < schema->key_count; i++)
        json_array_append_new(key, json_integer(schema->key[i]));
    return json_pack("{sI ss ss so so ss* ss* so*}", "table", (json_int_t)schema->table, "space", schema->space, "name",
                     schema->name, "fields", fields, "key", key, "driver_state", schema->driver_state, "note",
                     schema->note, "open", schema->open ? json_true() : NULL);
}

bool schema_from_json(const json_t *json, const struct schema **schema, struct error *err)
{
    const json_t *fields = json_object_get(json, "fields");
    const json_t *key = json_object_get(json, "key");
    struct schema *read =
        schema_create(json_text_at(json, "space"), json_text_at(json, "name"), (uint32_t)json_array_size(fields));
    read->table = (uint64_t)json_int_at(json, "table");
    read->driver_state = arena_text(&read->arena, json_text_at(json, "driver_state"));
    read->note = arena_text(&read->arena, json_text_at(json, "note"));
    read->open = json_is_true(json_object_get(json, "open"));
    read->key_count = (uint32_t)json_array_size(key);

    bool ok = read->space && read->name && read->key_count <= read->field_count;
    for (uint32_t i = 0; ok && i < read->field_count; i++) {
        const json_t *item = json_array_get(fields, i);
        struct field *field = &read->fields[i];
        field->id = (uint32_t)json_int_at(item, "id");
        field->name = arena_text(&read->arena, json_text_at(item, "name"));
        field->native = arena_text(&read->arena, json_text_at(item, "native"));
        field->required = json_is_true(json_object_get(item, "required"));
        field->attribute = arena_text(&read->arena, json_text_at(item, "attribute"));
        field->is_cut = json_is_true(json_object_get(item, "cut"));
        field->is_document = json_is_true(json_object_get(item, "document"));
        ok = field->name && json_is_boolean(json_object_get(item, "required")) && json_text_at(item, "type") &&
             type_parse(json_text_at(item, "type"), &field->type);
    }
    for (uint32_t i = 0; ok && i < read->key_count; i++) {
        read->key[i] = (uint32_t)json_integer_value(json_array_get(key, i));
        ok = read->key[i] < read->field_count;
    }
    if (!ok) {
        schema_release(read);
        return error_set(err, ERROR_FAILED, "a stored schema is damaged");
    }
    *schema = read;
    return true;
}
