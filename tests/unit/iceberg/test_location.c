/* Renames and drops. */
#include "lake.h"

#include "iceberg/location.h"

static const struct table_name sales = {"books", "sales"};

static bool has_hint(struct lake *lake, struct table_name name)
{
    return exists(
        lake_path(lake, arena_format(&lake->arena, "%s/%s/metadata/version-hint.text", name.space, name.name)));
}

static bool is_listed(struct lake *lake, struct table_name name)
{
    struct error err;
    struct iceberg_table *table;
    assert_ok(iceberg_table_load(lake->catalog, lake->storage, name, &table, &err));
    bool listed = table != NULL;
    iceberg_table_free(table);
    return listed;
}

/* Returns the handle that the lake had. */
static struct iceberg_table *use_table(struct lake *lake, struct iceberg_table *table)
{
    struct iceberg_table *old = lake->table;
    lake->table = table;
    return old;
}

static void sweep(struct lake *lake, const struct data_file *file)
{
    struct error err;
    assert_ok(iceberg_table_remove_unnamed(lake->table, &(text_list){(char *[]){(char *)file->path}, 1}, &err));
}

static void a_renamed_table_moves_and_its_old_files_still_expire(void **state)
{
    struct lake *lake = *state;
    const struct data_file *old = write_ids(lake, 1, 1);
    const struct data_file *staged = write_ids(lake, 2, 1);
    COMMIT(lake, .added = FILES(old));
    COMMIT(lake, .rename = sales, .added = FILES(staged));
    assert_true(has_hint(lake, sales) && !has_hint(lake, orders) && is_listed(lake, sales) && !is_listed(lake, orders));
    reload(lake);
    assert_string_equal(storage_local_path(iceberg_table_location(lake->table)), lake_path(lake, "books/sales"));
    assert_string_equal(scan_ids(lake), "1 2");
    COMMIT(lake, .removed = FILES(old), .purge = true);
    assert_true(!exists(old->path) && exists(staged->path));

    COMMIT(lake, .rename = orders);
    const struct data_file *stray = write_ids(lake, 3, 1);
    sweep(lake, stray);
    assert_true(has_hint(lake, orders) && !has_hint(lake, sales) && !exists(stray->path));
}

static void a_new_table_under_the_old_name_harms_nothing(void **state)
{
    struct lake *lake = *state;
    struct error err;
    const struct data_file *theirs = write_ids(lake, 1, 1);
    COMMIT(lake, .added = FILES(theirs));
    COMMIT(lake, .rename = sales);
    struct iceberg_table *renamed = use_table(lake, iceberg_table_draft(lake->storage, orders));
    sweep(lake, theirs);
    const struct data_file *own = write_ids(lake, 2, 1);
    COMMIT(lake, .added = FILES(own), .purge = true);
    sweep(lake, theirs);
    assert_ok(iceberg_table_mend_hint(renamed, &err));
    assert_true(has_hint(lake, orders));

    assert_error(try_commit(lake, (struct iceberg_change){.rename = sales}, &err), &err, ERROR_CONFLICT, "books.sales");
    reload(lake);
    COMMIT(lake, .drops = true);
    assert_true(!exists(own->path) && !has_hint(lake, orders) && !is_listed(lake, orders));
    iceberg_table_free(use_table(lake, renamed));
    assert_string_equal(scan_ids(lake), "1");
}

static void hints_that_a_crash_left_wrong_are_mended(void **state)
{
    struct lake *lake = *state;
    struct error err;
    struct buffer hint = {0};
    const char *old = lake_path(lake, "shop/orders/metadata/version-hint.text");
    COMMIT(lake, .added = FILES(write_ids(lake, 1, 1)));
    assert_ok(storage_get(lake->storage, old, &hint, &err));
    COMMIT(lake, .rename = sales);
    assert_ok(storage_put(lake->storage, old, buffer_bytes(&hint), &err));
    assert_int_equal(unlink(lake_path(lake, "books/sales/metadata/version-hint.text")), 0);
    reload(lake);
    assert_ok(iceberg_table_mend_hint(lake->table, &err));
    assert_true(has_hint(lake, sales) && !has_hint(lake, orders));
    buffer_free(&hint);
}

static void two_tables_swap_names_in_one_commit(void **state)
{
    struct lake *lake = *state;
    struct error err;
    COMMIT(lake, .added = FILES(write_ids(lake, 1, 1)));
    struct iceberg_table *first = use_table(lake, iceberg_table_draft(lake->storage, sales));
    COMMIT(lake, .added = FILES(write_ids(lake, 2, 1)));
    const struct iceberg_change changes[] = {{first, .rename = sales}, {lake->table, .rename = orders}};
    assert_ok(iceberg_commit(lake->catalog, changes, 2, 2, &err));
    assert_true(has_hint(lake, sales) && has_hint(lake, orders));
    iceberg_table_free(first);
    reload(lake);
    assert_string_equal(iceberg_table_name(lake->table).name, orders.name);
    assert_string_equal(scan_ids(lake), "2");
}

static void a_drop_leaves_nothing_in_any_location(void **state)
{
    struct lake *lake = *state;
    COMMIT(lake, .drops = true); /* of a draft */
    for (int i = 0; i < 30; i++)
        COMMIT(lake, .remove_all = true, .added = FILES(write_ids(lake, i, 1)), .rename = i < 25 ? orders : sales,
               .reader_grace_ms = DAY_MS);
    COMMIT(lake, .drops = true);
    assert_false(is_listed(lake, sales));
    assert_false(exists(lake_path(lake, "shop/orders")) || exists(lake_path(lake, "books/sales")));
}

static struct table_name numbered(struct lake *lake, int number)
{
    return (struct table_name){"shop", arena_format(&lake->arena, "t%d", number)};
}

static size_t count_locations(struct lake *lake)
{
    text_list locations = {0};
    json_t *metadata = table_metadata(lake->table);
    location_list(metadata, &locations);
    size_t count = locations.count;
    text_list_clear(&locations);
    json_decref(metadata);
    return count;
}

static void a_table_forgets_the_locations_that_it_has_emptied(void **state)
{
    struct lake *lake = *state;
    for (int i = 0; i < 40; i++) {
        COMMIT(lake, .remove_all = true, .added = FILES(write_ids(lake, i, 1)), .rename = numbered(lake, i));
        assert_in_range(count_locations(lake), 1, 13);
    }
    assert_false(exists(lake_path(lake, "shop/orders")) || exists(lake_path(lake, "shop/t20")));
    assert_string_equal(scan_ids(lake), "39");
    COMMIT(lake, .drops = true);
    for (int i = 0; i < 40; i++)
        assert_false(exists(lake_path(lake, arena_format(&lake->arena, "shop/t%d", i))));
}

static void a_location_is_remembered_for_each_kind_of_file_in_it(void **state)
{
    struct lake *lake = *state;
    struct error err;
    COMMIT(lake, .rename = numbered(lake, 0));
    const struct data_file *staged = write_ids(lake, 1, 1);

    COMMIT(lake, .rename = numbered(lake, 1));
    const char *home = lake->table->location;
    lake->table->location = arena_format(&lake->arena, "%s/data/day=1", home);
    const struct data_file *nested = write_ids(lake, 2, 1);
    lake->table->location = home;

    COMMIT(lake, .rename = numbered(lake, 2));
    COMMIT(lake, .rename = numbered(lake, 3), .added = FILES(nested));
    for (int i = 4; i < 30; i++) /* the manifest lists of t4 wait for their readers */
        COMMIT(lake, .rename = numbered(lake, i), .reader_grace_ms = i == 14 ? DAY_MS : 0);
    assert_false(exists(lake_path(lake, "shop/t2")));
    assert_true(exists(lake_path(lake, "shop/t4")));

    COMMIT(lake, .added = FILES(staged));
    assert_string_equal(scan_ids(lake), "1 2");
    COMMIT(lake, .drops = true);
    assert_false(exists(staged->path) || exists(nested->path));
    text_list left = {0};
    for (int i = 0; i < 30; i++)
        assert_ok(storage_list(lake->storage, lake_path(lake, arena_format(&lake->arena, "shop/t%d/metadata", i)),
                               &left, &err));
    assert_int_equal(left.count, 0);
    assert_false(exists(lake_path(lake, "shop/t14")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LAKE_TEST(a_renamed_table_moves_and_its_old_files_still_expire),
        LAKE_TEST(a_new_table_under_the_old_name_harms_nothing),
        LAKE_TEST(hints_that_a_crash_left_wrong_are_mended),
        LAKE_TEST(two_tables_swap_names_in_one_commit),
        LAKE_TEST(a_drop_leaves_nothing_in_any_location),
        LAKE_TEST(a_table_forgets_the_locations_that_it_has_emptied),
        LAKE_TEST(a_location_is_remembered_for_each_kind_of_file_in_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
