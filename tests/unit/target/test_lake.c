/* A long stream of changes to one table stays right, and in few files and runs. */
#include "lake_support.h"

#include "iceberg/lineage.h"
#include "target/lake/state.h"

#define KEYS 6000
#define MISSING (-1)

struct world {
    uint64_t seed;
    const char *folder;
    struct test_lake lake;
    struct target_table *table;
    struct target_writer *writer;
    const struct schema *schema;
    /* With a key, each key's value or MISSING. Without, how many rows have it. */
    int64_t rows[KEYS], committed[KEYS];
};

static uint32_t below(struct world *world, uint32_t limit)
{
    return (uint32_t)(test_random(&world->seed) % limit);
}

static void open_table(struct world *world)
{
    struct error err;
    char *mark;
    test_lake_open(&world->lake, world->folder, "task", "refuse");
    assert_ok(driver->attach(world->lake.target, &(struct table_plan){world->schema}, &world->table, &mark, &err));
    world->writer = driver->writer_open(world->table);
    memcpy(world->rows, world->committed, sizeof world->rows);
    free(mark);
}

static void close_table(struct world *world)
{
    driver->writer_close(world->writer);
    driver->detach(world->table);
    test_lake_close(&world->lake);
}

static void add_row(struct batch *batch, enum op op, uint32_t key, enum cell cell, int64_t value)
{
    batch_add_row(batch, op, 0);
    if (batch->columns[0].width) {
        column_put_i64(&batch->columns[0], key);
    } else {
        buffer_printf(&batch->columns[0].heap, "%u", key);
        column_end_value(&batch->columns[0]);
    }
    if (cell == CELL_VALUE)
        column_put_i64(&batch->columns[1], value);
    else
        column_put_empty(&batch->columns[1], cell);
}

static void add_change(struct world *world, struct batch *batch, uint32_t range)
{
    uint32_t key = below(world, range);
    uint32_t other = below(world, range);
    uint32_t dice = below(world, 10);
    int64_t *rows = world->rows;
    if (!world->schema->key_count) {
        bool removes = rows[key] && dice < 5;
        add_row(batch, removes ? OP_DELETE : OP_INSERT, key, CELL_NULL, 0);
        rows[key] += removes ? -1 : 1;
    } else if (rows[key] == MISSING || dice < 4) {
        add_row(batch, rows[key] == MISSING ? OP_INSERT : OP_UPDATE, key, CELL_VALUE, other);
        rows[key] = other;
    } else if (dice < 6) {
        add_row(batch, OP_DELETE, key, CELL_NULL, 0);
        rows[key] = MISSING;
    } else if (rows[other] == MISSING) {
        add_row(batch, OP_BEFORE, key, CELL_NULL, 0);
        add_row(batch, OP_UPDATE, other, CELL_ABSENT, 0);
        rows[other] = rows[key];
        rows[key] = MISSING;
    } else {
        add_row(batch, OP_UPDATE, key, CELL_ABSENT, 0);
    }
}

static void clear_rows(const struct world *world, int64_t *rows)
{
    for (size_t key = 0; key < KEYS; key++)
        rows[key] = world->schema->key_count ? MISSING : 0;
}

static void change(struct world *world)
{
    struct error err;
    if (below(world, 150) == 0) {
        assert_ok(driver->replace(world->writer, NULL, NULL, 0, KEEP_NOTHING, &err));
        clear_rows(world, world->rows);
    }
    struct batch *batch = batch_create(world->schema);
    struct batch *orphans;
    uint32_t range = below(world, 4) ? KEYS : 10;
    for (uint32_t count = 1 + below(world, below(world, 12) ? 40 : 3000); count; count--)
        add_change(world, batch, range);
    driver->write(world->writer, batch);
    assert_ok(driver->flush(world->writer, &orphans, &err));
    assert_null(orphans);
    batch_destroy(batch);
}

struct reading {
    const struct world *world;
    int64_t rows[KEYS];
};

static bool read_rows(void *self, const struct batch *batch, struct error *err)
{
    (void)err;
    struct reading *reading = self;
    const struct column *keys = &batch->columns[0];
    for (uint32_t row = 0; row < batch->rows; row++) {
        char text[8] = "";
        if (!keys->width)
            memcpy(text, column_bytes(keys, row).data, column_bytes(keys, row).size);
        int64_t *found = &reading->rows[keys->width ? column_i64(keys, row) : strtol(text, NULL, 10)];
        assert_true(!reading->world->schema->key_count || *found == MISSING);
        *found = reading->world->schema->key_count ? column_i64(&batch->columns[1], row) : *found + 1;
    }
    return true;
}

static void commit_and_compare(struct world *world, const char *mark)
{
    struct error err;
    static struct reading reading;
    test_lake_commit(&world->lake, (struct publish){world->table, world->writer, mark});
    memcpy(world->committed, world->rows, sizeof world->rows);
    reading.world = world;
    clear_rows(world, reading.rows);
    assert_ok(driver->scan(world->lake.target, "s", "t", 0, (struct sink){read_rows, &reading}, &err));
    assert_memory_equal(reading.rows, world->rows, sizeof world->rows);
}

/* Sums over the rows, which do not depend on their order. */
struct lineage_digest {
    roaring_bitmap_t *ids;
    uint64_t sum;
};

static bool digest_lineage(void *self, const struct batch *batch, struct error *err)
{
    (void)err;
    struct lineage_digest *digest = self;
    const struct column *ids = &batch->columns[2];
    const struct column *sequences = &batch->columns[3];
    assert_int_equal(ids->null_count + sequences->null_count, 0);
    for (uint32_t row = 0; row < batch->rows; row++) {
        assert_true(roaring_bitmap_add_checked(digest->ids, (uint32_t)column_i64(ids, row)));
        uint64_t mixed = (uint64_t)(column_i64(ids, row) << 32 ^ column_i64(sequences, row) << 16 ^
                                    column_i64(&batch->columns[1], row));
        digest->sum += test_random(&mixed);
    }
    return true;
}

static uint64_t lineage_of(const struct target_table *table)
{
    if (!table->files.is_v3)
        return 0;
    struct error err;
    struct live_files live = {0};
    struct lineage_digest digest = {roaring_bitmap_create()};
    const struct schema *schema = lineage_extend_schema(table->layout->stored, true);
    assert_ok(iceberg_table_live_files(table->iceberg, &live, &err));
    assert_in_range(live.deletes.count, 0, live.data.count);
    for (size_t i = 0; i < live.data.count; i++)
        assert_ok(live_file_scan(table->lake->storage, &live.data.items[i], schema,
                                 (struct sink){digest_lineage, &digest}, &err));
    live_files_free(&live);
    schema_release(schema);
    roaring_bitmap_free(digest.ids);
    return digest.sum;
}

static void live_through(const char *folder, enum type_kind key_kind, uint32_t key_count)
{
    static struct world world;
    struct error err;
    struct schema *schema = schema_create("s", "t", 2);
    schema->fields[0] = (struct field){.id = 1, .name = "k", .type = {key_kind}, .required = key_count};
    schema->fields[1] = (struct field){.id = 2, .name = "v", .type = {TYPE_LONG}};
    schema->key_count = key_count;
    world = (struct world){.seed = key_kind + key_count, .folder = folder, .schema = schema};
    clear_rows(&world, world.committed);

    open_table(&world);
    size_t most_files = 0;
    for (int round = 0; round < 90; round++) {
        do
            change(&world);
        while (below(&world, 3) == 0);
        if (below(&world, 15) == 0) {
            close_table(&world);
            open_table(&world);
            continue;
        }
        commit_and_compare(&world, "mark");
        enum tidiness wanted = below(&world, 40) ? TIDY_BUSY : TIDY_QUIET;
        if (driver->is_untidy(world.table, wanted)) {
            bool changed;
            uint64_t lineage = lineage_of(world.table);
            assert_ok(driver->tidy(world.table, wanted, INT64_MAX, &changed, &err));
            assert_true(changed);
            commit_and_compare(&world, NULL);
            assert_int_equal(lineage_of(world.table), lineage);
            assert_false(driver->is_untidy(world.table, wanted));
        }
        most_files = MAX(most_files, world.table->files.files.count + world.table->files.deletes.count);
        assert_in_range(world.table->index.runs.count, 0, 12);
    }
    assert_in_range(most_files, 10, 60);
    close_table(&world);
    schema_release(schema);
}

static void test_number_keys(void **state)
{
    live_through(*state, TYPE_LONG, 1);
}

static void test_text_keys(void **state)
{
    live_through(*state, TYPE_STRING, 1);
}

static void test_no_key(void **state)
{
    live_through(*state, TYPE_LONG, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_number_keys, test_folder_create, test_folder_remove),
        cmocka_unit_test_setup_teardown(test_text_keys, test_folder_create, test_folder_remove),
        cmocka_unit_test_setup_teardown(test_no_key, test_folder_create, test_folder_remove),
    };
    int failures = cmocka_run_group_tests_name("version 2", tests, NULL, NULL);
    test_format_version = "3";
    return failures + cmocka_run_group_tests_name("version 3", tests, NULL, NULL);
}
