#include "check.h"

#include "base/buffer.h"
#include "iceberg/catalog/rest_updates.h"

/* With ' for ". */
static json_t *parse(const char *text)
{
    char *copy = text_copy(text);
    for (char *at = copy; (at = strchr(at, '\''));)
        *at = '"';
    json_t *json = json_loads(copy, 0, NULL);
    assert_non_null(json);
    free(copy);
    return json;
}

#define PRICE(type) "{'id': 1, 'name': 'price', 'required': false, 'type': '" type "'}"
#define EXTRA "{'id': 2, 'name': 'extra', 'required': false, 'type': 'int'}"
#define SCHEMAS "{'schema-id': 0, 'fields': [" PRICE("decimal(9, 2)") "]}, {'schema-id': 1, 'fields': [" EXTRA "]}"
#define UNPARTITIONED "{'spec-id': 0, 'fields': []}"

static const char base_text[] =
    "{'table-uuid': 'u', 'location': 'here', 'last-column-id': 2, 'current-schema-id': 1, 'schemas': [" SCHEMAS "],"
    "'default-spec-id': 0, 'partition-specs': [" UNPARTITIONED "], 'properties': {'a': '1', 'b': '2'},"
    "'current-snapshot-id': 8, 'snapshots': [{'snapshot-id': 7}, {'snapshot-id': 8}],"
    "'refs': {'main': {'snapshot-id': 8}, 'gap': {'snapshot-id': 7}}}";

static void updates_follow_from_the_difference(void **state)
{
    (void)state;
    static const struct {
        const char *changed, *actions;
        int64_t schema_id;
    } cases[] = {
        {"{}", "", 1},
        {"{'location': 'there', 'properties': {'a': '3'}}", "set-location set-properties remove-properties ", 1},
        {"{'current-schema-id': 2, 'schemas': [" SCHEMAS ", {'schema-id': 2, 'fields': [" PRICE("decimal(9,2)") "]}]}",
         "set-current-schema ", 0},
        {"{'current-schema-id': 2, 'schemas': [" SCHEMAS ", {'schema-id': 2, 'fields': [" PRICE("decimal(10,2)") "]}]}",
         "add-schema set-current-schema ", 2},
        {"{'current-schema-id': 2, 'schemas': [" SCHEMAS ", {'schema-id': 2, 'identifier-field-ids': [2],"
         "'fields': [" EXTRA "]}]}",
         "add-schema set-current-schema ", 2},
        {"{'schemas': [{'schema-id': 1, 'fields': [" EXTRA "]}]}", "remove-schemas ", 1},
        {"{'last-column-id': 5}", "add-schema ", 1},
        {"{'default-spec-id': 1, 'partition-specs': [{'spec-id': 1, 'fields': []}]}",
         "add-spec set-default-spec remove-partition-specs ", 1},
        {"{'snapshots': [{'snapshot-id': 8}, {'snapshot-id': 9}], 'refs': {'main': {'snapshot-id': 9}}}",
         "add-snapshot set-snapshot-ref remove-snapshot-ref remove-snapshots ", 1},
        {"{'partition-specs': [{'spec-id': 0, 'fields': [{'name': 'renamed'}]}]}", NULL, 1},
    };
    json_t *base = parse(base_text);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_t *next = json_deep_copy(base);
        json_object_update_new(next, parse(cases[i].changed));
        rest_conform(base, next);
        assert_int_equal(json_int_at(next, "current-schema-id"), cases[i].schema_id);

        json_t *description = NULL;
        struct error err;
        assert_int_equal(rest_describe(base, next, &description, &err), cases[i].actions != NULL);
        const json_t *updates = json_object_get(description, "updates");
        struct buffer actions = {0};
        for (size_t k = 0; k < json_array_size(updates); k++)
            buffer_printf(&actions, "%s ", json_text_at(json_array_get(updates, k), "action"));
        assert_string_equal(buffer_text(&actions), cases[i].actions ? cases[i].actions : "");
        buffer_free(&actions);
        json_decref(description);
        json_decref(next);
    }
    json_decref(base);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(updates_follow_from_the_difference)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
