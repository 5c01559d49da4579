/* One stand-in is both a REST catalog that has every table, and the store. Each table's key is named for it. */
#include "stand_in.h"

#include <stdatomic.h>

#include "iceberg/catalog/rest.h"
#include "iceberg/metadata.h"

struct fixture {
    struct stand_in server;
    struct options *options;
    struct storage *storage;
    struct catalog *catalog;
    struct arena arena;
    atomic_bool is_dropped, refuses_keys;
};

static json_t *keys_for(const char *prefix, const char *key)
{
    return json_pack("{ss s{ss ss}}", "prefix", prefix, "config", "s3.access-key-id", key, "s3.secret-access-key", "x");
}

static json_t *describe_table(const char *name)
{
    struct arena arena = {0};
    struct error err;
    const char *location = arena_format(&arena, "s3://b/%s", name);
    json_t *metadata = metadata_create(location);
    struct schema *schema = schema_create("shop", name, 1);
    schema->fields[0] = (struct field){.id = 1, .name = "id", .type = {TYPE_LONG}};
    json_object_set_new(metadata, "last-updated-ms", json_integer(1));
    json_t *result =
        json_pack("{so s[ooo]}", "metadata", metadata, "storage-credentials", keys_for(location, name),
                  keys_for(arena_format(&arena, "s3a://b/%s/data", name), name), keys_for("s3://b/common", "COMMON"));
    if (!metadata_set_schema(metadata, schema, NULL, 0, &err))
        json_object_clear(result);
    schema_release(schema);
    arena_free(&arena);
    return result;
}

static void answer(void *self, struct heard request, struct said *answer)
{
    struct fixture *fixture = self;
    char name[32];
    if (text_starts_with(request.head, "GET /v1/config")) {
        buffer_puts(&answer->body, "{}");
    } else if (sscanf(request.head, "GET /v1/namespaces/shop/tables/%31s", name) == 1) {
        char *text = json_take_text(fixture->is_dropped ? json_pack("{s{}}", "error") : describe_table(name));
        answer->status = fixture->is_dropped ? 404 : 200;
        buffer_puts(&answer->body, text);
        free(text);
    } else if (fixture->refuses_keys) {
        answer->status = 400;
        buffer_puts(&answer->body, "<Error><Code>ExpiredToken</Code></Error>");
    }
}

static int set_up(void **state)
{
    static const struct option table[] = {
        {"target.url", OPTION_TEXT, "s3://b/lake"}, CATALOG_OPTIONS, STORAGE_OPTIONS, {0}};
    struct fixture *fixture = *state = memory_zeroed(1, sizeof *fixture);
    struct error err;
    stand_in_start(&fixture->server, answer, fixture);
    clearenv();
    setenv("AWS_EC2_METADATA_DISABLED", "true", true);
    setenv("AWS_ENDPOINT_URL", fixture->server.url, true);
    setenv("AWS_ACCESS_KEY_ID", "OWN", true);
    setenv("AWS_SECRET_ACCESS_KEY", "x", true);
    options_declare(fixture->options = options_create(), table);
    assert_ok(options_set_expanded(fixture->options, "target.catalog.credentials", "vended", &err) &&
              storage_open_target(fixture->options, MIB, &fixture->storage, &err) &&
              catalog_open_rest(fixture->options, fixture->server.url, fixture->storage, &fixture->catalog, &err));
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    catalog_close(fixture->catalog);
    storage_close(fixture->storage);
    stand_in_stop(&fixture->server);
    options_free(fixture->options);
    arena_free(&fixture->arena);
    free(fixture);
    return 0;
}

static struct iceberg_table *load(struct fixture *fixture, const char *name)
{
    struct error err;
    struct iceberg_table *table;
    assert_ok(iceberg_table_load(fixture->catalog, fixture->storage, (struct table_name){"shop", name}, &table, &err));
    assert_non_null(table);
    return table;
}

static void let_tables_come_and_go(struct fixture *fixture)
{
    for (int i = 0; i < 300; i++)
        iceberg_table_free(load(fixture, arena_format(&fixture->arena, "t%d", i)));
}

static void assert_removed_with(struct fixture *fixture, const char *uri, const char *key)
{
    struct error err;
    const char *credential = arena_format(&fixture->arena, "Credential=%s/", key);
    size_t before = stand_in_count(&fixture->server, credential);
    assert_ok(storage_remove(fixture->storage, uri, &err));
    assert_int_equal(stand_in_count(&fixture->server, credential), before + 1);
}

static void only_the_keys_of_tables_in_use_are_kept(void **state)
{
    struct fixture *fixture = *state;
    struct rest_catalog *rest = (struct rest_catalog *)fixture->catalog;
    rest->unused_ms = 0;
    struct iceberg_table *idle = load(fixture, "idle");
    iceberg_table_free(load(fixture, "idle"));
    let_tables_come_and_go(fixture);
    assert_in_range(rest->grants.count, 3, 70);
    assert_int_equal(rest->grant_by_prefix.count, rest->grants.count);
    assert_removed_with(fixture, "s3://b/idle/metadata/f", "idle");
    assert_removed_with(fixture, "s3://b/idle/data/f", "idle");
    assert_removed_with(fixture, "s3://b/common/f", "COMMON");
    assert_removed_with(fixture, "s3://b/t0/metadata/f", "OWN");
    assert_removed_with(fixture, "s3://b/t0/data/f", "OWN");

    iceberg_table_free(load(fixture, "t0"));
    assert_removed_with(fixture, "s3://b/t0/data/f", "t0");
    iceberg_table_free(idle);
}

static void keys_outlast_their_table_so_that_its_files_can_go(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    let_tables_come_and_go(fixture);
    fixture->is_dropped = true;
    assert_removed_with(fixture, "s3://b/t0/data/f", "t0");

    fixture->refuses_keys = true;
    size_t loads = stand_in_count(&fixture->server, "/tables/t0 ");
    assert_false(storage_remove(fixture->storage, "s3://b/t0/data/f", &err));
    assert_has(err.message, "refused the credentials of the catalog (ExpiredToken)");
    assert_int_equal(stand_in_count(&fixture->server, "/tables/t0 "), loads + 1);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(only_the_keys_of_tables_in_use_are_kept),
        TEST(keys_outlast_their_table_so_that_its_files_can_go),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
