#include "target/kafka/layout.h"

#include "base/random.h"
#include "model/cast.h"

static const struct field row_name = {ROW_ID, .name = ROW_NAME, .type = {TYPE_STRING}};

const struct schema *layout_schema(const struct schema *table, bool appends, const struct schema *old)
{
    struct schema *schema = schema_extend(table, 1);
    for (uint32_t i = 0; old && i < schema->field_count; i++) {
        uint32_t found = schema_find_id(old, schema->fields[i].id, i);
        if (found < old->field_count && type_widens(schema->fields[i].type, old->fields[found].type))
            schema->fields[i].type = old->fields[found].type;
    }
    if (!appends && !schema_is_keyed(table))
        schema->fields[schema->field_count++] = row_name;
    return schema;
}

bool schema_has_row_names(const struct schema *schema)
{
    return schema->field_count && schema->fields[schema->field_count - 1].id == ROW_ID;
}

uint32_t layout_key(const struct schema *schema, const uint32_t **indexes, uint32_t *room)
{
    *room = schema->field_count - 1;
    *indexes = schema_is_keyed(schema) ? schema->key : room;
    return schema_is_keyed(schema) ? schema->key_count : schema_has_row_names(schema);
}

bool layout_same_key(const struct schema *a, const struct schema *b)
{
    bool same = schema_is_keyed(a) == schema_is_keyed(b) && (!schema_is_keyed(a) || a->key_count == b->key_count);
    for (uint32_t i = 0; same && schema_is_keyed(a) && i < a->key_count; i++)
        same = a->fields[a->key[i]].id == b->fields[b->key[i]].id;
    return same;
}

void layout_name_rows(struct batch *rows, uint32_t first)
{
    if (!schema_has_row_names(rows->schema))
        return;
    struct column *names = &rows->columns[rows->schema->field_count - 1];
    struct uuid stem = random_uuid();
    column_truncate(names, first);
    for (uint32_t row = first; row < rows->rows; row++) {
        buffer_printf(&names->heap, "%s-%x", stem.text, row - first);
        column_end_value(names);
    }
}

void layout_take_rows(struct batch *to, const struct batch *rows)
{
    uint32_t first = to->rows;
    cast_batch(to, rows);
    if (!schema_has_row_names(rows->schema))
        layout_name_rows(to, first);
}

struct layout layout_copy(const struct layout *layout)
{
    struct layout copy = *layout;
    copy.schema = schema_retain(layout->schema);
    copy.topic = text_copy(layout->topic);
    copy.retired = layout->retired ? json_deep_copy(layout->retired) : json_object();
    copy.earlier = layout->earlier ? json_deep_copy(layout->earlier) : json_array();
    copy.fills = layout->fills ? json_deep_copy(layout->fills) : json_array();
    return copy;
}

struct layout layout_for_reading(const struct layout *layout, const struct schema *now)
{
    struct layout copy = layout_copy(layout);
    if (schema_has_row_names(now) && !schema_has_row_names(layout->schema)) {
        struct schema *named = schema_extend(layout->schema, 1);
        named->fields[named->field_count++] = row_name;
        schema_release(copy.schema);
        copy.schema = named;
    }
    return copy;
}

void layout_free(struct layout *layout)
{
    schema_release(layout->schema);
    free(layout->topic);
    json_decref(layout->retired);
    json_decref(layout->earlier);
    json_decref(layout->fills);
    *layout = (struct layout){0};
}

/* ---- Succession ---- */

/* The digits of a float are not those of the double that it becomes. */
static bool is_spelled_alike(struct type old, struct type now)
{
    return type_equal(old, now) || (type_widens(old, now) && old.kind != TYPE_FLOAT && old.element != TYPE_FLOAT);
}

static bool outdates(const struct layout *next, const struct layout *last)
{
    const struct schema *old = last->schema;
    const struct schema *now = next->schema;
    bool differs = !layout_same_key(old, now);
    for (uint32_t i = 0; !differs && i < now->field_count; i++) {
        const struct field *field = &now->fields[i];
        uint32_t found = schema_find_id(old, field->id, i);
        if (found == old->field_count) {
            differs =
                schema_find_name(old, field->name) < old->field_count || json_object_get(last->retired, field->name);
            continue;
        }
        bool key_tells_type = next->form == FORM_DEBEZIUM && schema_is_keyed(now) && schema_is_key(now, i);
        differs = !text_equal(field->name, old->fields[found].name) ||
                  !(key_tells_type ? type_equal : is_spelled_alike)(old->fields[found].type, field->type);
    }
    return differs;
}

bool layout_succeed(struct layout *next, const struct layout *last, const int64_t *ends)
{
    bool moves = !text_equal(next->topic, last->topic);
    if (!moves) {
        json_array_extend(next->earlier, last->earlier);
        json_array_extend(next->fills, last->fills);
    }
    if (!moves && !outdates(next, last)) {
        json_object_update(next->retired, last->retired);
        for (uint32_t i = 0; next->schema != last->schema && i < last->schema->field_count; i++)
            if (schema_find_id(next->schema, last->schema->fields[i].id, i) == next->schema->field_count)
                json_object_set_new(next->retired, last->schema->fields[i].name, json_true());
        return false;
    }
    if (moves || !next->appends)
        return true;
    json_t *until = offsets_to_json(ends, last->partitions);
    json_array_append_new(next->earlier, json_pack("{so so}", "schema", schema_to_json(last->schema), "until", until));
    return false;
}

/* ---- The stored form ---- */

json_t *offsets_to_json(const int64_t *ends, int32_t partitions)
{
    json_t *offsets = json_array();
    for (int32_t i = 0; i < partitions; i++)
        json_array_append_new(offsets, json_integer(ends[i]));
    return offsets;
}

bool offsets_follow(const json_t *offsets, const struct kafka_record *message)
{
    return message->offset < json_integer_value(json_array_get(offsets, (size_t)message->partition));
}

char *layout_to_text(const struct layout *layout)
{
    return json_take_text(json_pack("{so sb ss si sb sb si sO sO sO}", "schema", schema_to_json(layout->schema),
                                    "repeats", layout->schema->repeats, "topic", layout->topic, "form",
                                    (int)layout->form, "appends", layout->appends, "adopted", layout->adopted,
                                    "partitions", layout->partitions, "retired", layout->retired, "earlier",
                                    layout->earlier, "fills", layout->fills));
}

bool layout_from_text(const char *text, struct layout *layout, struct error *err)
{
    json_t *json;
    if (!json_parse_stored(text, "the layout of a topic", &json, err))
        return false;
    struct layout found = {0};
    json_t *stored;
    int repeats, form, appends, adopted;
    const struct schema *read = NULL;
    bool ok = ((json_unpack(json, "{so sb ss si sb sb si so so s?o}", "schema", &stored, "repeats", &repeats, "topic",
                            &found.topic, "form", &form, "appends", &appends, "adopted", &adopted, "partitions",
                            &found.partitions, "retired", &found.retired, "earlier", &found.earlier, "fills",
                            &found.fills) == 0 &&
                found.partitions > 0) ||
               error_set(err, ERROR_FAILED, "the layout of a topic is damaged")) &&
              schema_from_json(stored, &read, err);
    if (ok) {
        struct schema *schema = schema_copy(read);
        schema->repeats = repeats;
        found.schema = schema;
        found.form = (enum form)form;
        found.appends = appends;
        found.adopted = adopted;
        *layout = layout_copy(&found);
        schema_release(schema);
        schema_release(read);
    }
    json_decref(json);
    return ok;
}
