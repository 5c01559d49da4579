#include "lake.h"

#include "iceberg/schema_json.h"

/* The least that a writer may say, with one member replaced or added. */
static bool parse_with(const char *member, json_t **metadata, struct error *err)
{
    char *text = text_format("{\"format-version\":2,\"location\":\"file:///t\",\"last-sequence-number\":1,"
                             "\"last-updated-ms\":5,\"last-column-id\":0,\"current-schema-id\":0,\"default-spec-id\":0,"
                             "\"schemas\":[{\"schema-id\":0,\"fields\":[]}],\"snapshots\":[{\"timestamp-ms\":5,"
                             "\"snapshot-id\":9223372036854775807,\"manifest-list\":\"x\"}],%s}",
                             member);
    bool ok = metadata_parse(bytes_of_text(text), metadata, err);
    free(text);
    return ok;
}

static void snapshot_ids_are_exact(void **state)
{
    (void)state;
    struct error err;
    json_t *metadata;
    static const char *const none[] = {"\"current-snapshot-id\":-1", "\"current-snapshot-id\":null", "\"refs\":null"};
    for (size_t i = 0; i < COUNT_OF(none); i++) {
        assert_ok(parse_with(none[i], &metadata, &err));
        assert_null(metadata_current_snapshot(metadata));
        json_decref(metadata);
    }
    assert_ok(parse_with("\"current-snapshot-id\":9223372036854775807", &metadata, &err));
    assert_true(json_int_at(metadata_current_snapshot(metadata), "snapshot-id") == INT64_MAX);
    for (int i = 0; i < 200; i++)
        assert_true(metadata_next_snapshot_id(metadata) > 0);
    json_decref(metadata);
}

static void damage_is_named(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"\"current-snapshot-id\":9223372036854775808", "too big integer"},
        {"\"current-snapshot-id\":9223372036854775806", "current-snapshot-id"},
        {"\"format-version\":4", "format version 4"},
        {"\"format-version\":3", "next-row-id"},
        {"\"format-version\":\"2\"", "format-version"},
        {"\"location\":null", "location"},
        {"\"last-sequence-number\":-1", "last-sequence-number"},
        {"\"current-schema-id\":1", "schemas"},
        {"\"properties\":[]", "properties"},
        {"\"snapshots\":[{\"snapshot-id\":1}]", "snapshots"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        json_t *metadata;
        assert_error(parse_with(cases[i][0], &metadata, &err), &err, ERROR_TABLE, cases[i][1]);
    }
}

static void identifier_fields_are_the_whole_key_or_none(void **state)
{
    (void)state;
    static const struct {
        struct type type;
        bool required;
        size_t identifiers;
    } cases[] = {{{TYPE_STRING}, true, 2},
                 {{TYPE_STRING}, false, 0},
                 {{TYPE_FLOAT}, true, 0},
                 {{TYPE_DOUBLE}, true, 0},
                 {{TYPE_LIST, TYPE_INT}, true, 0}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        json_t *json;
        struct schema *schema = schema_create("", "", 2);
        schema->fields[0] = (struct field){.id = 1, .name = "a", .type = {TYPE_INT}, .required = true};
        schema->fields[1] = (struct field){2, 3, "b", .type = cases[i].type, .required = cases[i].required};
        schema->fields[0].identifies = schema->fields[1].identifies = true;
        assert_ok(iceberg_schema_to_json(schema, &json, &err));
        assert_int_equal(json_array_size(json_object_get(json, "identifier-field-ids")), cases[i].identifiers);
        json_decref(json);
        schema_release(schema);
    }
}

static void schemas_that_cannot_be_read_are_refused(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{\"id\":1,\"name\":\"b\",\"type\":\"int\"}", "taken"},
        {"{\"id\":2,\"name\":\"a\",\"type\":\"int\"}", "two columns"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        const struct schema *schema;
        json_t *json = json_pack("{s[{si ss ss} o]}", "fields", "id", 1, "name", "a", "type", "decimal(9, 2)",
                                 json_loads(cases[i][0], 0, NULL));
        assert_error(iceberg_schema_from_json(json, orders, &schema, &(opaque_list){0}, &err), &err, ERROR_TABLE,
                     cases[i][1]);
        json_decref(json);
    }
}

static void another_engines_columns_and_comments_outlast_a_new_schema(void **state)
{
    struct lake *lake = *state;
    struct error err;
    COMMIT(lake, .added = FILES(write_ids(lake, 1, 1)));
    json_t *metadata = table_metadata(lake->table);
    json_t *stored = metadata_current_schema(metadata);
    json_t *fields = json_object_get(stored, "fields");
    json_object_set_new(json_array_get(fields, 0), "doc", json_string("theirs"));
    json_array_append_new(fields, json_pack("{si ss sb ss}", "id", 2, "name", "u", "required", true, "type", "uuid"));
    json_object_set_new(stored, "identifier-field-ids", json_pack("[ii]", 1, 2));
    overwrite_metadata(lake, metadata);

    const struct schema *schema;
    const struct opaque_column *opaque;
    size_t count;
    assert_ok(iceberg_table_columns(lake->table, &schema, &opaque, &count, &err));
    assert_true(schema->field_count == 1 && schema->key_count == 0 && count == 1 && opaque->id == 2);

    for (int again = 0; again < 2; again++)
        COMMIT(lake, .opaque = &(struct opaque_column){2, "v"}, .opaque_count = 1, .last_field_id = 9);
    metadata = table_metadata(lake->table);
    char *text = json_dumps(json_object_get(metadata_current_schema(metadata), "fields"), JSON_COMPACT);
    assert_string_equal(text, "[{\"id\":1,\"name\":\"id\",\"required\":true,\"type\":\"long\",\"doc\":\"theirs\"},"
                              "{\"id\":2,\"name\":\"v\",\"required\":false,\"type\":\"uuid\"}]");
    assert_int_equal(json_array_size(json_object_get(metadata, "schemas")), 2);
    assert_int_equal(iceberg_table_last_field_id(lake->table), 9);
    free(text);
    json_decref(metadata);
}

static void only_idle_schemas_are_removed(void **state)
{
    (void)state;
#define WITH_COLUMN(id) "{'schema-id':" #id ",'fields':[{'id':7}]}"
    static const struct {
        const char *why, *members, *left;
    } cases[] = {
        {"the current one, and the highest id", "'snapshots':[]", "0 4 "},
        {"a snapshot's", "'snapshots':[{'schema-id':1},{'schema-id':3}]", "0 1 3 4 "},
        {"the last with a spec's column", "'partition-specs':[{'fields':[{'source-id':7}]}]", "0 2 4 "},
        {"the last with a sort order's", "'sort-orders':[{'fields':[{'source-id':7}]}]", "0 2 4 "},
        {"the current one has it", "'current-schema-id':1,'sort-orders':[{'fields':[{'source-id':7}]}]", "1 4 "},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *text = text_format("{'current-schema-id':0,'schemas':[{'schema-id':0},%s,%s,{'schema-id':3},"
                                 "{'schema-id':4}],%s}",
                                 WITH_COLUMN(1), WITH_COLUMN(2), cases[i].members);
        for (char *at = text; (at = strchr(at, '\''));)
            *at = '"';
        json_t *metadata = json_loads(text, 0, NULL);
        size_t removed = metadata_remove_idle_schemas(metadata);
        const json_t *schemas = json_object_get(metadata, "schemas");
        struct buffer left = {0};
        for (size_t k = 0; k < json_array_size(schemas); k++)
            buffer_printf(&left, "%d ", (int)json_int_at(json_array_get(schemas, k), "schema-id"));
        if (!text_equal(buffer_text(&left), cases[i].left) || removed + json_array_size(schemas) != 5)
            fail_msg("%s: %zu removed, and left: %s", cases[i].why, removed, buffer_text(&left));
        buffer_free(&left);
        json_decref(metadata);
        free(text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(snapshot_ids_are_exact),
        cmocka_unit_test(damage_is_named),
        cmocka_unit_test(identifier_fields_are_the_whole_key_or_none),
        cmocka_unit_test(schemas_that_cannot_be_read_are_refused),
        cmocka_unit_test(only_idle_schemas_are_removed),
        LAKE_TEST(another_engines_columns_and_comments_outlast_a_new_schema),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
