#include "target/lake/layout.h"

#include "base/map.h"

/* Maps source ids to the fields of `current`, by what the table says about them. */
static void find_kept_fields(const char *description, uint64_t source_table, const struct schema *current,
                             struct map *kept)
{
    json_t *stored = description ? json_loads(description, 0, NULL) : NULL;
    struct map by_id = {0};
    if (current && (uint64_t)json_int_at(stored, "source") == source_table)
        for (uint32_t i = 0; i < current->field_count; i++)
            map_put(&by_id, MAP_KEY(current->fields[i].id), &current->fields[i]);
    const json_t *pairs = json_object_get(stored, "ids");
    for (size_t i = 0; i < json_array_size(pairs); i++) {
        uint32_t source_id = (uint32_t)json_integer_value(json_array_get(json_array_get(pairs, i), 0));
        uint32_t id = (uint32_t)json_integer_value(json_array_get(json_array_get(pairs, i), 1));
        map_put(kept, MAP_KEY(source_id), map_get(&by_id, MAP_KEY(id)));
    }
    map_free(&by_id);
    json_decref(stored);
}

static char *describe(const struct schema *source, const struct schema *schema)
{
    json_t *ids = json_array();
    json_t *key = json_array();
    for (uint32_t i = 0; i < schema->field_count; i++)
        json_array_append_new(ids,
                              json_pack("[II]", (json_int_t)source->fields[i].id, (json_int_t)schema->fields[i].id));
    for (uint32_t i = 0; i < schema->key_count; i++)
        json_array_append_new(key, json_integer(schema->fields[schema->key[i]].id));
    return json_take_text(json_pack("{sI so so}", "source", (json_int_t)source->table, "ids", ids, "key", key));
}

bool layout_choose(struct iceberg_table *table, const struct schema *source, struct layout *layout, struct error *err)
{
    const struct schema *current;
    if (!iceberg_table_schema(table, &current, err))
        return false;
    const char *stored = iceberg_table_property(table, LAYOUT_PROPERTY);
    struct map kept = {0};
    find_kept_fields(stored, source->table, current, &kept);

    struct schema *schema = schema_create(source->space, source->name, source->field_count);
    schema->key_count = source->key_count;
    memcpy(schema->key, source->key, source->key_count * sizeof *source->key);
    uint32_t last_id = iceberg_table_last_field_id(table);
    bool same = true;
    for (uint32_t i = 0; i < source->field_count; i++) {
        const struct field *from = &source->fields[i];
        const struct field *old = map_get(&kept, MAP_KEY(from->id));
        struct field *field = &schema->fields[i];
        *field = (struct field){.name = arena_text(&schema->arena, from->name), .type = from->type};
        if (old && type_equal(old->type, from->type)) {
            field->id = old->id;
            field->element_id = old->element_id;
            field->required = from->required && old->required; /* Iceberg never lets a field become required */
            same = same && text_equal(old->name, field->name) && old->required == field->required;
        } else {
            field->id = ++last_id;
            field->required = from->required;
        }
    }
    for (uint32_t i = 0; i < schema->field_count; i++)
        if (schema->fields[i].type.kind == TYPE_LIST && !schema->fields[i].element_id)
            schema->fields[i].element_id = ++last_id;
    map_free(&kept);

    layout->schema = schema;
    layout->description = describe(source, schema);
    layout->current = same && text_equal(layout->description, stored);
    layout->complete = !layout->current || current->field_count == schema->field_count;
    return true;
}

void layout_free(struct layout *layout)
{
    schema_release(layout->schema);
    free(layout->description);
}
