/* A tiny database that cascades row by row is the oracle. Its tables are (id, up, peer), and hang one below another. */
#include "check.h"

#include "model/cascade.h"

#define TABLES 3
#define IDS 24

enum {
    ID,
    UP,   /* an id in the table above; deleting that deletes the row, and changing it changes this */
    PEER, /* an id in the same table; deleting that sets this to NULL, or in the last table deletes the row */
    FIELDS
};

#define ABSENT (-1)
#define TIME_US 77

/* 0 stands for NULL, and as an id for no row. */
struct database {
    int32_t rows[TABLES][IDS][FIELDS];
};

struct world {
    struct database source, copy;
    struct schema *schemas[TABLES];
    struct reference references[TABLES][2];
    struct cascade_table tables[TABLES];
    cascade_changes log;
};

static void put(struct batch *batch, enum op op, const int32_t *values)
{
    batch->time_us = TIME_US;
    batch_add_row(batch, op, 0);
    for (uint32_t i = 0; i < MIN(batch->schema->field_count, FIELDS); i++) {
        if (values[i] > 0)
            column_put_i32(&batch->columns[i], values[i]);
        else
            column_put_empty(&batch->columns[i], values[i] ? CELL_ABSENT : CELL_NULL);
    }
}

static struct batch *batch_of(const struct schema *schema, const uint32_t *fields, uint32_t count)
{
    const struct schema *part = schema_project(schema, fields, count);
    struct batch *batch = batch_create(part);
    schema_release(part);
    return batch;
}

static void log_change(struct world *world, struct cascade_change change, const int32_t *old, const int32_t *new)
{
    change.batch =
        change.kind == CASCADE_ROWS ? batch_create(world->schemas[0]) : batch_of(world->schemas[0], &(uint32_t){ID}, 1);
    if (old)
        put(change.batch, new ? OP_BEFORE : OP_DELETE, old);
    if (new)
        put(change.batch, old ? OP_UPDATE : OP_INSERT, new);
    ARRAY_PUSH(world->log, change);
}

static void delete_row(struct database *database, uint32_t table, int32_t id)
{
    memset(database->rows[table][id], 0, sizeof database->rows[table][id]);
    for (int32_t other = 1; other < IDS; other++) {
        if (table + 1 < TABLES && database->rows[table + 1][other][UP] == id)
            delete_row(database, table + 1, other);
        if (database->rows[table][other][PEER] == id && table + 1 == TABLES)
            delete_row(database, table, other);
        else if (database->rows[table][other][PEER] == id)
            database->rows[table][other][PEER] = 0;
    }
}

static void change_source(struct world *world, uint64_t *seed)
{
    uint32_t table = (uint32_t)(test_random(seed) % TABLES);
    int32_t(*rows)[FIELDS] = world->source.rows[table];
    int32_t new[FIELDS];
    for (size_t i = 0; i < FIELDS; i++)
        new[i] = 1 + (int32_t)(test_random(seed) % (IDS - 1));
    new[UP] = table ? world->source.rows[table - 1][new[UP]][ID] : 0;
    new[PEER] = rows[new[PEER]][ID];
    int32_t id = 1 + (int32_t)(test_random(seed) % (IDS - 1));
    int32_t old[FIELDS] = {rows[id][ID], rows[id][UP], rows[id][PEER]};
    bool has_peers = false;
    for (int32_t other = 1; other < IDS; other++)
        has_peers |= rows[other][PEER] == id;

    uint64_t choice = old[ID] ? test_random(seed) % 4 : 0;
    bool deletes = choice == 1;
    bool moves = choice == 2 && !rows[new[ID]][ID] && !has_peers && new[PEER] != id;
    new[ID] = moves ? new[ID] : id;
    bool minimal = old[ID] && test_random(seed) % 2;
    if (minimal)
        memcpy(&new[UP], &old[UP], 2 * sizeof *new);
    const int32_t *logged = minimal ? (int32_t[FIELDS]){new[ID], ABSENT, ABSENT} : new;
    log_change(world, (struct cascade_change){CASCADE_ROWS, table}, old[ID] ? old : NULL, deletes ? NULL : logged);
    if ((deletes || moves) && table + 1 < TABLES)
        log_change(world, (struct cascade_change){CASCADE_PARENTS, table + 1, 0}, old, moves ? new : NULL);
    if (deletes) {
        log_change(world, (struct cascade_change){CASCADE_PARENTS, table, 1}, old, NULL);
        delete_row(&world->source, table, id);
        return;
    }
    memset(rows[id], 0, sizeof old);
    memcpy(rows[new[ID]], new, sizeof new);
    for (int32_t other = 1; moves && table + 1 < TABLES && other < IDS; other++)
        if (world->source.rows[table + 1][other][UP] == id)
            world->source.rows[table + 1][other][UP] = new[ID];
}

static void load(struct world *world, struct cascade *cascade, uint32_t table)
{
    uint32_t count;
    const uint32_t *fields = cascade_lacks(cascade, table, &count);
    struct batch *batch = batch_of(world->schemas[table], fields, count);
    for (int32_t id = 1; count && id < IDS; id++) {
        int32_t values[FIELDS] = {0};
        for (uint32_t i = 0; i < count; i++)
            values[i] = world->copy.rows[table][id][fields[i]];
        if (world->copy.rows[table][id][ID])
            put(batch, OP_READ, values);
    }
    cascade_load(cascade, table, batch);
    batch_destroy(batch);
}

static void catch_up(struct world *world, size_t memory)
{
    struct cascade *cascade = cascade_create(world->tables, TABLES, memory);
    const cascade_changes *changes;
    while (!(changes = cascade_run(cascade, &world->log)))
        for (uint32_t table = 0; table < TABLES; table++)
            load(world, cascade, table);
    for (const struct cascade_change *change = changes->items; change < changes->items + changes->count; change++) {
        const struct batch *batch = change->batch;
        assert_int_equal(change->kind, CASCADE_ROWS);
        int32_t last[FIELDS] = {0};
        for (uint32_t row = 0; row < batch->rows; row++) {
            int32_t *stored = world->copy.rows[change->table][column_i32(batch->columns, row)];
            assert_int_equal(batch->times[row], TIME_US);
            if (op_removes(batch->ops[row])) {
                memcpy(last, stored, sizeof last);
                memset(stored, 0, sizeof last);
            }
            for (size_t i = 0; !op_removes(batch->ops[row]) && i < FIELDS; i++)
                stored[i] = batch->columns[i].cells[row] == CELL_ABSENT ? last[i] : column_i32(&batch->columns[i], row);
        }
    }
    cascade_destroy(cascade);
    while (world->log.count)
        batch_destroy(world->log.items[--world->log.count].batch);
}

static int create_world(void **state)
{
    static const uint32_t fields[] = {ID, UP, PEER};
    static const struct comparison bytewise = {0};
    struct world *world = *state = memory_zeroed(1, sizeof *world);
    for (uint32_t table = 0; table < TABLES; table++) {
        struct schema *schema = world->schemas[table] = schema_create("d", "t", FIELDS);
        for (uint32_t i = 0; i < FIELDS; i++)
            schema->fields[i] = (struct field){i + 1, .name = "c", .type.kind = TYPE_INT};
        schema->table = table + 1;
        schema->key_count = 1;
        struct reference *references = world->references[table];
        references[0] =
            (struct reference){table, REFERENCE_CASCADE, REFERENCE_CASCADE, 1, &fields[UP], fields, &bytewise};
        references[1] =
            (struct reference){table + 1,         table + 1 < TABLES ? REFERENCE_SET_NULL : REFERENCE_CASCADE,
                               REFERENCE_NOTHING, 1,
                               &fields[PEER],     fields,
                               &bytewise};
        world->tables[table] = (struct cascade_table){schema, {references, 2}, .exact = true};
    }
    return 0;
}

static int destroy_world(void **state)
{
    struct world *world = *state;
    for (uint32_t table = 0; table < TABLES; table++)
        schema_release(world->schemas[table]);
    free(world->log.items);
    free(world);
    return 0;
}

static void test_a_copy_stays_equal_to_a_source_that_cascades(void **state)
{
    struct world *world = *state;
    uint64_t seed = 17;
    for (int round = 0; round < 400; round++) {
        for (uint64_t changes = 1 + test_random(&seed) % 60; changes--;)
            change_source(world, &seed);
        catch_up(world, 64 * MIB);
        for (uint32_t table = 0; table < TABLES; table++)
            assert_null(world->tables[table].refusal);
        assert_memory_equal(&world->copy, &world->source, sizeof world->source);
    }
}

static void test_what_cannot_be_exact_is_refused(void **state)
{
    struct world *world = *state;
    world->tables[1].exact = false;
    log_change(world, (struct cascade_change){CASCADE_PARENTS, 1, 0}, (int32_t[FIELDS]){1}, NULL);
    catch_up(world, MIB);
    assert_null(world->tables[1].refusal);
    log_change(world, (struct cascade_change){CASCADE_PARENTS, 1, 0}, (int32_t[FIELDS]){1}, (int32_t[FIELDS]){2});
    catch_up(world, MIB);
    assert_non_null(world->tables[1].refusal);
    assert_true(world->tables[1].needs_exact);

    for (int32_t id = 1; id < IDS; id++)
        memcpy(world->copy.rows[2][id], (int32_t[FIELDS]){id, 1}, sizeof(int32_t[FIELDS]));
    log_change(world, (struct cascade_change){CASCADE_PARENTS, 2, 0}, (int32_t[FIELDS]){1}, NULL);
    catch_up(world, KIB);
    assert_non_null(world->tables[2].refusal);
    assert_false(world->tables[2].needs_exact);
}

static void test_a_row_with_unknown_references_is_refused_only_by_a_cascade(void **state)
{
    struct world *world = *state;
    for (int cascades = 0; cascades < 2; cascades++) {
        log_change(world, (struct cascade_change){CASCADE_ROWS, 1}, NULL, (int32_t[FIELDS]){1, ABSENT});
        world->log.items[0].batch->ops[0] = OP_REPLACE;
        if (cascades)
            log_change(world, (struct cascade_change){CASCADE_PARENTS, 1, 0}, (int32_t[FIELDS]){1}, NULL);
        catch_up(world, MIB);
        assert_int_equal(world->tables[1].refusal != NULL, cascades);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_a_copy_stays_equal_to_a_source_that_cascades, create_world, destroy_world),
        cmocka_unit_test_setup_teardown(test_what_cannot_be_exact_is_refused, create_world, destroy_world),
        cmocka_unit_test_setup_teardown(test_a_row_with_unknown_references_is_refused_only_by_a_cascade, create_world,
                                        destroy_world),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
