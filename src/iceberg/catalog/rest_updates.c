#include "iceberg/catalog/rest_updates.h"

#include "base/map.h"
#include "iceberg/metadata.h"

#define LAST_ADDED (-1)

static json_t *item_at(const json_t *object, const char *list_key, size_t index)
{
    return json_array_get(json_object_get(object, list_key), index);
}

static json_t *find_item(const json_t *metadata, const char *list_key, const char *id_key, const json_t *like)
{
    json_t *item;
    for (size_t i = 0; (item = item_at(metadata, list_key, i)); i++)
        if (json_int_at(item, id_key) == json_int_at(like, id_key))
            return item;
    return NULL;
}

static bool differs(const json_t *a, const json_t *b, const char *key)
{
    const json_t *x = json_object_get(a, key);
    const json_t *y = json_object_get(b, key);
    return (x || y) && !json_equal(x, y);
}

/* ---- Schemas as the server numbers them ---- */

/* Writers disagree on the space in "decimal(9, 2)". The caller frees the result. */
static char *spell_type(const json_t *field)
{
    char *text = json_dumps(json_object_get(field, "type"), JSON_COMPACT | JSON_SORT_KEYS | JSON_ENCODE_ANY);
    for (char *at = text; at && (at = strstr(at, ", "));)
        memmove(at + 1, at + 2, strlen(at + 1));
    return text;
}

static bool same_field(const json_t *a, const json_t *b)
{
    static const char *const keys[] = {"id", "name", "required", "doc", "initial-default", "write-default"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (differs(a, b, keys[i]))
            return false;
    char *x = spell_type(a);
    char *y = spell_type(b);
    bool same = text_equal(x, y);
    free(x);
    free(y);
    return same;
}

static bool identifies_with_all(const json_t *schema, const json_t *other)
{
    const json_t *id;
    for (size_t i = 0; (id = item_at(other, "identifier-field-ids", i)); i++) {
        const json_t *own;
        for (size_t k = 0; (own = item_at(schema, "identifier-field-ids", k)) && !json_equal(own, id);)
            k++;
        if (!own)
            return false;
    }
    return true;
}

static bool same_schema(const json_t *a, const json_t *b)
{
    size_t count = json_array_size(json_object_get(a, "fields"));
    bool same = count == json_array_size(json_object_get(b, "fields"));
    for (size_t i = 0; same && i < count; i++)
        same = same_field(item_at(a, "fields", i), item_at(b, "fields", i));
    return same && identifies_with_all(a, b) && identifies_with_all(b, a);
}

/* Those of nested fields belong to other engines, and so are counted in the base. */
static int64_t highest_field_id(const json_t *schema)
{
    int64_t highest = 0;
    const json_t *field;
    for (size_t i = 0; (field = item_at(schema, "fields", i)); i++) {
        highest = MAX(highest, json_int_at(field, "id"));
        highest = MAX(highest, json_int_at(json_object_get(field, "type"), "element-id"));
    }
    return highest;
}

/*
 * A server that is given a schema it has had before returns to that one. And it raises the last column id only for a
 * schema that has the id, so one is added that nothing uses.
 */
void rest_conform(const json_t *base, json_t *next)
{
    json_t *schemas = json_object_get(next, "schemas");
    size_t known = json_array_size(json_object_get(base, "schemas"));
    for (size_t i = 0; i < known && json_array_size(schemas) > known; i++) {
        if (same_schema(json_array_get(schemas, i), json_array_get(schemas, known))) {
            json_object_set(next, "current-schema-id", json_object_get(json_array_get(schemas, i), "schema-id"));
            json_array_remove(schemas, known);
        }
    }
    int64_t last_id = json_int_at(next, "last-column-id");
    if (last_id <= json_int_at(base, "last-column-id") || last_id <= highest_field_id(json_array_get(schemas, known)))
        return;
    int64_t schema_id = 0;
    for (size_t i = 0; i < json_array_size(schemas); i++)
        schema_id = MAX(schema_id, json_int_at(json_array_get(schemas, i), "schema-id") + 1);
    json_array_append_new(schemas, json_pack("{ss sI s[{sI ss sb ss}]}", "type", "struct", "schema-id",
                                             (json_int_t)schema_id, "fields", "id", (json_int_t)last_id, "name",
                                             "unused", "required", false, "type", "boolean"));
}

/* ---- Requirements ---- */

/* Whatever the commit was built on. Others' properties, tags and expiry can come between, and are kept. */
static json_t *describe_requirements(const json_t *base)
{
    static const char *const assertions[][3] = {
        {"assert-table-uuid", "uuid", "table-uuid"},
        {"assert-current-schema-id", "current-schema-id", "current-schema-id"},
        {"assert-last-assigned-field-id", "last-assigned-field-id", "last-column-id"},
        {"assert-default-spec-id", "default-spec-id", "default-spec-id"},
        {"assert-last-assigned-partition-id", "last-assigned-partition-id", "last-partition-id"},
    };
    json_t *requirements = json_array();
    for (size_t i = 0; i < COUNT_OF(assertions); i++)
        if (json_object_get(base, assertions[i][2]))
            json_array_append_new(requirements, json_pack("{ss sO}", "type", assertions[i][0], assertions[i][1],
                                                          json_object_get(base, assertions[i][2])));
    json_array_append_new(requirements,
                          json_pack("{ss ss sO?}", "type", "assert-ref-snapshot-id", "ref", "main", "snapshot-id",
                                    json_object_get(metadata_current_snapshot(base), "snapshot-id")));
    return requirements;
}

/* ---- Updates ---- */

/* Takes `value`. */
static json_t *add_update(json_t *updates, const char *action, const char *key, json_t *value)
{
    json_t *update = json_pack("{ss so}", "action", action, key, value);
    json_array_append_new(updates, update);
    return update;
}

/* Takes a list or an object, and leaves out an empty one. */
static void add_update_of_many(json_t *updates, const char *action, const char *key, json_t *values)
{
    if (json_array_size(values) || json_object_size(values))
        add_update(updates, action, key, values);
    else
        json_decref(values);
}

/* Schemas, partition specs and sort orders: a list, of which one is in use. */
static const struct family {
    const char *list_key, *id_key, *chosen_key;
    const char *add, *add_key, *choose, *choose_key;
} families[] = {
    {"schemas", "schema-id", "current-schema-id", "add-schema", "schema", "set-current-schema", "schema-id"},
    {"partition-specs", "spec-id", "default-spec-id", "add-spec", "spec", "set-default-spec", "spec-id"},
    {"sort-orders", "order-id", "default-sort-order-id", "add-sort-order", "sort-order", "set-default-sort-order",
     "sort-order-id"},
};

static bool describe_family(const json_t *base, const json_t *next, const struct family *family, json_t *updates,
                            struct error *err)
{
    int64_t chosen = json_int_at(next, family->chosen_key);
    bool chooses = chosen != json_int_at(base, family->chosen_key);
    json_t *item;
    for (size_t i = 0; (item = item_at(next, family->list_key, i)); i++) {
        const json_t *old = find_item(base, family->list_key, family->id_key, item);
        if (old && !json_equal(old, item))
            return error_set(err, ERROR_TABLE,
                             "a column has taken the name of a partition field, which a REST catalog cannot rename. "
                             "Give the column another name with a `rename` step");
        if (old)
            continue;
        add_update(updates, family->add, family->add_key, json_deep_copy(item));
        if (chooses && json_int_at(item, family->id_key) == chosen) {
            add_update(updates, family->choose, family->choose_key, json_integer(LAST_ADDED));
            chooses = false;
        }
    }
    if (chooses)
        add_update(updates, family->choose, family->choose_key, json_integer(chosen));
    return true;
}

/* The items of a list in `metadata` whose ids that of `other` lacks, in an array that the caller releases. */
static json_t *items_not_in(const json_t *metadata, const json_t *other, const char *list_key, const char *id_key)
{
    struct map ids = {0};
    json_t *missing = json_array();
    json_t *item;
    for (size_t i = 0; (item = item_at(other, list_key, i)); i++) {
        int64_t id = json_int_at(item, id_key);
        map_put(&ids, MAP_KEY(id), item);
    }
    for (size_t i = 0; (item = item_at(metadata, list_key, i)); i++) {
        int64_t id = json_int_at(item, id_key);
        if (!map_get(&ids, MAP_KEY(id)))
            json_array_append(missing, item);
    }
    map_free(&ids);
    return missing;
}

static json_t *removed_ids(const json_t *base, const json_t *next, const char *list_key, const char *id_key)
{
    json_t *removed = items_not_in(base, next, list_key, id_key);
    for (size_t i = 0; i < json_array_size(removed); i++)
        json_array_set_new(removed, i, json_integer(json_int_at(json_array_get(removed, i), id_key)));
    return removed;
}

static void describe_history(const json_t *base, const json_t *next, json_t *updates)
{
    json_t *added = items_not_in(next, base, "snapshots", "snapshot-id");
    for (size_t i = 0; i < json_array_size(added); i++)
        add_update(updates, "add-snapshot", "snapshot", json_incref(json_array_get(added, i)));
    json_decref(added);

    json_t *old_refs = json_object_get(base, "refs");
    json_t *refs = json_object_get(next, "refs");
    const char *name;
    json_t *ref;
    json_object_foreach (refs, name, ref) {
        if (differs(old_refs, refs, name))
            json_object_update(add_update(updates, "set-snapshot-ref", "ref-name", json_string(name)), ref);
    }
    json_object_foreach (old_refs, name, ref) {
        if (!json_object_get(refs, name))
            add_update(updates, "remove-snapshot-ref", "ref-name", json_string(name));
    }
    /* Java's server long took only one snapshot in each update. */
    json_t *expired = removed_ids(base, next, "snapshots", "snapshot-id");
    for (size_t i = 0; i < json_array_size(expired); i++)
        add_update(updates, "remove-snapshots", "snapshot-ids", json_pack("[O]", json_array_get(expired, i)));
    json_decref(expired);
}

static void describe_properties(json_t *old, json_t *properties, json_t *updates)
{
    json_t *changed = json_object();
    json_t *removed = json_array();
    const char *key;
    json_t *value;
    json_object_foreach (properties, key, value) {
        if (differs(old, properties, key))
            json_object_set(changed, key, value);
    }
    json_object_foreach (old, key, value) {
        if (!json_object_get(properties, key))
            json_array_append_new(removed, json_string(key));
    }
    add_update_of_many(updates, "set-properties", "updates", changed);
    add_update_of_many(updates, "remove-properties", "removals", removed);
}

bool rest_describe(const json_t *base, const json_t *next, json_t **description, struct error *err)
{
    json_t *updates = json_array();
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        if (!describe_family(base, next, &families[i], updates, err)) {
            json_decref(updates);
            return false;
        }
    }
    if (differs(base, next, "location"))
        add_update(updates, "set-location", "location", json_incref(json_object_get(next, "location")));
    describe_history(base, next, updates);
    add_update_of_many(updates, "remove-partition-specs", "spec-ids",
                       removed_ids(base, next, "partition-specs", "spec-id"));
    add_update_of_many(updates, "remove-schemas", "schema-ids", removed_ids(base, next, "schemas", "schema-id"));
    describe_properties(json_object_get(base, "properties"), json_object_get(next, "properties"), updates);
    *description = json_pack("{so so}", "requirements", describe_requirements(base), "updates", updates);
    return true;
}
