#include "format/avro/schema.h"

#include "base/json.h"
#include "base/map.h"

struct parser {
    struct arena *arena;
    struct map named; /* by full name */
};

static const struct avro_type *primitive(const char *name)
{
    static const struct {
        const char *name;
        struct avro_type type;
    } primitives[] = {
        {"null", {ENCODED_NULL}},   {"boolean", {ENCODED_BOOLEAN}}, {"int", {ENCODED_VARINT}},
        {"long", {ENCODED_VARINT}}, {"float", {ENCODED_FIXED, 4}},  {"double", {ENCODED_FIXED, 8}},
        {"bytes", {ENCODED_BYTES}}, {"string", {ENCODED_BYTES}},
    };
    for (size_t i = 0; i < COUNT_OF(primitives); i++)
        if (text_equal(name, primitives[i].name))
            return &primitives[i].type;
    return NULL;
}

/* Longer names are refused, because each nested type repeats its namespace. */
#define LONGEST_NAME 1024

static const char *full_name(struct parser *parser, const char *space, const char *name)
{
    return *space && !strchr(name, '.') ? arena_format(parser->arena, "%s.%s", space, name) : name;
}

static const struct avro_type *look_up(struct parser *parser, const char *space, const char *name)
{
    const struct avro_type *type = primitive(name);
    return type ? type : map_get(&parser->named, bytes_of_text(full_name(parser, space, name)));
}

/* Registers a named type, and returns the namespace of what it encloses, or NULL. */
static const char *define(struct parser *parser, const char *space, const json_t *json, struct avro_type *type)
{
    const char *name = json_text_at(json, "name");
    if (!name)
        return NULL;
    name = full_name(parser, json_text_at(json, "namespace") ? json_text_at(json, "namespace") : space, name);
    if (strlen(name) > LONGEST_NAME)
        return NULL;
    map_put(&parser->named, bytes_of_text(name), type);
    const char *dot = strrchr(name, '.');
    return dot ? arena_copy(parser->arena, bytes_of(name, (size_t)(dot - name))) : "";
}

static struct avro_type *create(struct parser *parser, enum avro_encoding encoding, size_t member_count)
{
    struct avro_type *type = arena_alloc(parser->arena, 1, sizeof *type);
    *type = (struct avro_type){encoding, member_count, arena_alloc(parser->arena, member_count, sizeof *type->members)};
    return type;
}

static const struct avro_type *parse(struct parser *parser, const char *space, const json_t *json, unsigned depth);

static const struct avro_type *parse_union(struct parser *parser, const char *space, const json_t *json, unsigned depth)
{
    struct avro_type *type = create(parser, ENCODED_UNION, json_array_size(json));
    for (size_t i = 0; i < type->size; i++) {
        type->members[i].type = parse(parser, space, json_array_get(json, i), depth + 1);
        if (!type->members[i].type)
            return NULL;
    }
    return type;
}

static const struct avro_type *parse_record(struct parser *parser, const char *space, const json_t *json,
                                            unsigned depth)
{
    const json_t *fields = json_object_get(json, "fields");
    struct avro_type *type = create(parser, ENCODED_RECORD, json_array_size(fields));
    space = define(parser, space, json, type);
    if (!space || !json_is_array(fields))
        return NULL;
    for (size_t i = 0; i < type->size; i++) {
        const json_t *field = json_array_get(fields, i);
        const json_t *id = json_object_get(field, "field-id");
        bool has_id = json_is_integer(id) && (uint64_t)json_integer_value(id) <= INT32_MAX;
        type->members[i].field_id = has_id ? (int32_t)json_integer_value(id) : -1;
        type->members[i].type = parse(parser, space, json_object_get(field, "type"), depth + 1);
        if (!type->members[i].type)
            return NULL;
    }
    return type;
}

static const struct avro_type *parse_collection(struct parser *parser, const char *space, const json_t *json,
                                                bool is_map, unsigned depth)
{
    struct avro_type *type = create(parser, ENCODED_ARRAY, is_map ? 2 : 1);
    const struct avro_type *item = parse(parser, space, json_object_get(json, is_map ? "values" : "items"), depth + 1);
    type->members[0].type = primitive("string");
    type->members[type->size - 1].type = item;
    return item ? type : NULL;
}

static const struct avro_type *parse(struct parser *parser, const char *space, const json_t *json, unsigned depth)
{
    if (depth > AVRO_MAX_DEPTH)
        return NULL;
    if (json_is_array(json))
        return parse_union(parser, space, json, depth);
    if (json_is_string(json))
        return look_up(parser, space, json_string_value(json));

    const char *kind = json_text_at(json, "type");
    if (text_equal(kind, "record"))
        return parse_record(parser, space, json, depth);
    if (text_equal(kind, "array") || text_equal(kind, "map"))
        return parse_collection(parser, space, json, text_equal(kind, "map"), depth);
    if (text_equal(kind, "enum") || text_equal(kind, "fixed")) {
        struct avro_type *type = create(parser, text_equal(kind, "enum") ? ENCODED_VARINT : ENCODED_FIXED, 0);
        type->size = (size_t)json_int_at(json, "size");
        return define(parser, space, json, type) ? type : NULL;
    }
    return kind ? look_up(parser, space, kind) : NULL;
}

bool avro_schema_parse(struct bytes text, struct arena *arena, const struct avro_type **type, struct error *err)
{
    struct parser parser = {.arena = arena};
    json_t *json = json_loadb((const char *)text.data, text.size, JSON_DECODE_ANY, NULL);
    *type = parse(&parser, "", json, 0);
    json_decref(json);
    map_free(&parser.named);
    return *type || error_set(err, ERROR_FAILED, "the Avro schema is damaged");
}
