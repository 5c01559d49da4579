#include "iceberg/spec_json.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

#include "iceberg/metadata.h"
#include "iceberg/transform.h"

#define SPECS "partition-specs"
#define FIRST_FIELD_ID 1000
#define AVRO_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

/* Of a schema, a struct, a spec or a sort order. */
static json_t *field_at(const json_t *object, size_t index)
{
    return json_array_get(json_object_get(object, "fields"), index);
}

static json_t *spec_at(const json_t *metadata, size_t index)
{
    return json_array_get(json_object_get(metadata, SPECS), index);
}

/* Another engine may partition by a member of a struct. */
static const json_t *find_column(const json_t *schema, int64_t id)
{
    const json_t *found = NULL;
    const json_t *column;
    for (size_t i = 0; !found && (column = field_at(schema, i)); i++)
        found = json_int_at(column, "id") == id ? column : find_column(json_object_get(column, "type"), id);
    return found;
}

static const json_t *source_of(const json_t *schema, const json_t *field)
{
    return find_column(schema, json_int_at(field, "source-id"));
}

static bool same_level(const json_t *a, const json_t *b)
{
    return json_int_at(a, "source-id") == json_int_at(b, "source-id") &&
           text_equal(json_text_at(a, "transform"), json_text_at(b, "transform"));
}

static bool same_levels(const json_t *a, const json_t *b)
{
    for (size_t i = 0; field_at(a, i) || field_at(b, i); i++)
        if (!same_level(field_at(a, i), field_at(b, i)))
            return false;
    return true;
}

/* ---- Reading ---- */

static char *spell_transform(const struct partition_level *level)
{
    const char *name = level->is_void ? "void" : transform_name(level->term.transform);
    return level->term.parameter ? text_format("%s[%" PRIu32 "]", name, level->term.parameter) : text_copy(name);
}

static bool parse_transform(const char *text, struct partition_level *level)
{
    level->is_void = text_equal(text, "void");
    for (enum transform transform = 0; text && !level->is_void && transform <= TRANSFORM_TRUNCATE; transform++) {
        if (!text_starts_with(text, transform_name(transform)))
            continue;
        char *rest = (char *)text + strlen(transform_name(transform));
        level->term.transform = transform;
        if (transform != TRANSFORM_BUCKET && transform != TRANSFORM_TRUNCATE)
            return !*rest;
        long parameter = *rest == '[' ? strtol(rest + 1, &rest, 10) : 0;
        level->term.parameter = (uint32_t)parameter;
        return parameter >= 1 && parameter <= INT32_MAX && text_equal(rest, "]");
    }
    return level->is_void;
}

static bool read_level(const json_t *schema, const json_t *field, struct partition_level *level, struct error *err)
{
    const char *transform = json_text_at(field, "transform");
    if (!level->name || !transform || !json_is_integer(json_object_get(field, "source-id")))
        return error_set(err, ERROR_TABLE, "the metadata is damaged: a partition field lacks a member");
    if (!parse_transform(transform, level))
        return error_set(err, ERROR_TABLE,
                         "the table is partitioned by %s, which Calve does not know. Rewrite it without that, or "
                         "replace it",
                         transform);
    const json_t *column = source_of(schema, field);
    const char *type_text = json_text_at(column, "type");
    struct type type;
    bool usable = type_text && type_parse(type_text, &type) && transform_takes(level->term.transform, type);
    if (!usable && !level->is_void)
        return error_set(err, ERROR_TABLE,
                         "the column of the partition field \"%s\" %s. Keep or restore it, or replace the table",
                         level->name, column ? "has a type that Calve cannot partition by" : "is gone");
    level->term.field_id = (uint32_t)json_int_at(field, "source-id");
    level->type = usable ? transform_result(level->term.transform, type) : (struct type){.kind = TYPE_INT};
    return true;
}

bool spec_json_read(const json_t *metadata, int64_t id, const struct partition_spec **spec, struct error *err)
{
    size_t index = 0;
    while (spec_at(metadata, index) && json_int_at(spec_at(metadata, index), "spec-id") != id)
        index++;
    const json_t *json = spec_at(metadata, index);
    const json_t *fields = json_object_get(json, "fields");
    if (!json_is_array(fields))
        return error_set(err, ERROR_TABLE, "the metadata is damaged: it has no partition spec %" PRId64, id);

    struct partition_spec *read = partition_spec_allocate(json_array_size(fields));
    for (size_t i = 0; i < read->count; i++) {
        const json_t *field = field_at(json, i);
        const json_t *field_id = json_object_get(field, "field-id"); /* format version 1 counted them instead */
        read->levels[i].id = field_id ? json_integer_value(field_id) : FIRST_FIELD_ID + (int64_t)i;
        read->levels[i].name = arena_text(&read->arena, json_text_at(field, "name"));
        if (!read_level(metadata_current_schema(metadata), field, &read->levels[i], err)) {
            partition_spec_free(read);
            return false;
        }
    }
    size_t twins = 0;
    for (size_t i = 0; i < index; i++)
        twins += same_levels(spec_at(metadata, i), json);
    partition_spec_sign(read, twins);
    char *text = json_dumps(fields, JSON_COMPACT);
    read->fields_json = arena_text(&read->arena, text);
    free(text);
    read->id = id;
    *spec = read;
    return true;
}

/* ---- Names ---- */

char *spec_json_safe_name(const char *name, int64_t id)
{
    bool starts_well = *name && !isdigit((unsigned char)*name);
    if (starts_well && !name[strspn(name, AVRO_CHARACTERS)])
        return text_copy(name);
    char *safe = text_format("%s%s_%" PRId64, starts_well ? "" : "_", name, id);
    for (char *at = safe; *(at += strspn(at, AVRO_CHARACTERS));)
        *at = '_';
    return safe;
}

/* Only an identity may share its column's name. Some engines ignore case. */
static bool column_has_name(const json_t *schema, const json_t *field, const char *name)
{
    const char *transform = json_text_at(field, "transform");
    bool may_share = text_equal(transform, "identity") || text_equal(transform, "void");
    const json_t *column;
    for (size_t i = 0; (column = field_at(schema, i)); i++)
        if (json_text_at(column, "name") && strcasecmp(json_text_at(column, "name"), name) == 0 &&
            !(may_share && json_int_at(column, "id") == json_int_at(field, "source-id")))
            return true;
    return false;
}

/* Engines put the fields of all specs into one struct. */
static bool other_field_has_name(const json_t *metadata, const json_t *field, const char *name)
{
    const json_t *other;
    for (size_t i = 0; spec_at(metadata, i); i++)
        for (size_t k = 0; (other = field_at(spec_at(metadata, i), k)); k++)
            if (json_text_at(other, "name") && strcasecmp(json_text_at(other, "name"), name) == 0 &&
                json_int_at(other, "field-id") != json_int_at(field, "field-id"))
                return true;
    return false;
}

static void give_free_name(const json_t *metadata, json_t *field, const char *wish)
{
    int64_t id = json_int_at(field, "field-id");
    char *name = spec_json_safe_name(wish, id);
    while (column_has_name(metadata_current_schema(metadata), field, name) ||
           other_field_has_name(metadata, field, name)) {
        char *longer = text_format("%s_%" PRId64, name, id);
        free(name);
        name = longer;
    }
    json_object_set_new(field, "name", json_string(name));
    free(name);
}

/* ---- Writing ---- */

static const json_t *find_same_field(const json_t *metadata, const json_t *field)
{
    const json_t *other;
    for (size_t i = 0; spec_at(metadata, i); i++)
        for (size_t k = 0; (other = field_at(spec_at(metadata, i), k)); k++)
            if (same_level(other, field) && json_object_get(other, "field-id"))
                return other;
    return NULL;
}

/* A level that an earlier spec had keeps its id and its name. */
static bool add_field(json_t *metadata, json_t *fields, const struct partition_level *level, struct error *err)
{
    const json_t *column = find_column(metadata_current_schema(metadata), level->term.field_id);
    if (!json_text_at(column, "name"))
        return error_set(err, ERROR_TABLE, "the table is to be partitioned by a column that it does not have");
    char *transform = spell_transform(level);
    json_t *field = json_pack("{ss sI}", "transform", transform, "source-id", (json_int_t)level->term.field_id);
    const json_t *earlier = find_same_field(metadata, field);
    if (earlier) {
        json_object_update(field, (json_t *)earlier);
    } else {
        int64_t id = MAX(MIN(json_int_at(metadata, "last-partition-id"), INT32_MAX) + 1, FIRST_FIELD_ID);
        json_object_set_new(metadata, "last-partition-id", json_integer(id));
        json_object_set_new(field, "field-id", json_integer(id));
        const char *column_name = json_text_at(column, "name");
        char *wish = text_equal(transform, "identity")
                         ? text_copy(column_name)
                         : text_format("%s_%.*s", column_name, (int)strcspn(transform, "["), transform);
        give_free_name(metadata, field, wish);
        free(wish);
    }
    free(transform);
    json_array_append_new(fields, field);
    return true;
}

bool spec_json_set_default(json_t *metadata, const struct partition_spec *spec, struct error *err)
{
    int64_t id = 0;
    bool found = false;
    for (size_t i = 0; !found && spec_at(metadata, i); i++) {
        int64_t stored_id = json_int_at(spec_at(metadata, i), "spec-id");
        const struct partition_spec *stored = NULL;
        struct error unusable;
        found = spec_json_read(metadata, stored_id, &stored, &unusable) && partition_spec_equal(stored, spec);
        id = found ? stored_id : MAX(id, MIN(stored_id, INT32_MAX) + 1);
        partition_spec_free(stored);
    }
    json_object_set_new(metadata, "default-spec-id", json_integer(id));
    if (found)
        return true;
    json_t *fields = json_array();
    if (json_array_append_new(json_object_get(metadata, SPECS),
                              json_pack("{sI so}", "spec-id", (json_int_t)id, "fields", fields)) != 0)
        return error_set(err, ERROR_TABLE, "the metadata is damaged: \"" SPECS "\" is missing or wrong");
    for (size_t i = 0; i < spec->count; i++)
        if (!add_field(metadata, fields, &spec->levels[i], err))
            return false;
    return true;
}

/* ---- After a change of schema ---- */

/* Takes a spec or a sort order. */
static bool lacks_column(const json_t *schema, const json_t *spec)
{
    for (size_t i = 0; field_at(spec, i); i++)
        if (!source_of(schema, field_at(spec, i)))
            return true;
    return false;
}

static void leave_broken_sort_order(json_t *metadata)
{
    json_t *orders = json_object_get(metadata, "sort-orders");
    bool broken = false;
    bool has_unsorted = false;
    for (size_t i = 0; i < json_array_size(orders); i++) {
        const json_t *order = json_array_get(orders, i);
        has_unsorted = has_unsorted || json_int_at(order, "order-id") == 0;
        if (json_int_at(order, "order-id") == json_int_at(metadata, "default-sort-order-id"))
            broken = lacks_column(metadata_current_schema(metadata), order);
    }
    if (broken && !has_unsorted)
        json_array_append_new(orders, json_pack("{si s[]}", "order-id", 0, "fields"));
    if (broken)
        json_object_set_new(metadata, "default-sort-order-id", json_integer(0));
}

bool spec_json_follow_schema(json_t *metadata, const json_t *previous)
{
    const json_t *schema = metadata_current_schema(metadata);
    bool lost = false;
    const json_t *spec;
    for (size_t i = 0; (spec = spec_at(metadata, i)); i++) {
        lost = lost || (lacks_column(schema, spec) && !lacks_column(previous, spec));
        json_t *field;
        for (size_t k = 0; (field = field_at(spec, k)); k++)
            if (json_text_at(field, "name") && column_has_name(schema, field, json_text_at(field, "name")))
                give_free_name(metadata, field, json_text_at(field, "name"));
    }
    leave_broken_sort_order(metadata);
    return lost;
}

void spec_json_remove_orphans(json_t *metadata)
{
    json_t *specs = json_object_get(metadata, SPECS);
    for (size_t i = json_array_size(specs); i-- > 0;)
        if (lacks_column(metadata_current_schema(metadata), spec_at(metadata, i)) &&
            json_int_at(spec_at(metadata, i), "spec-id") != json_int_at(metadata, "default-spec-id"))
            json_array_remove(specs, i);
}

static bool is_last_with_column(const json_t *metadata, const json_t *schema, const json_t *field)
{
    const json_t *schemas = json_object_get(metadata, "schemas");
    for (size_t i = json_array_size(schemas); i-- > 0;)
        if (source_of(json_array_get(schemas, i), field))
            return json_array_get(schemas, i) == schema;
    return false;
}

bool spec_json_needs_schema(const json_t *metadata, const json_t *schema)
{
    static const char *const lists[] = {SPECS, "sort-orders"};
    const json_t *spec, *field;
    for (size_t list = 0; list < COUNT_OF(lists); list++)
        for (size_t i = 0; (spec = json_array_get(json_object_get(metadata, lists[list]), i)); i++)
            for (size_t k = 0; (field = field_at(spec, k)); k++)
                if (!source_of(metadata_current_schema(metadata), field) &&
                    is_last_with_column(metadata, schema, field))
                    return true;
    return false;
}
