/* A table in a lake, its model, and how to compare them. */
#pragma once

#include "lake_support.h"
#include "model.h"

#define SHARDS COUNT_OF(shard_names)
#define WRITERS 2
#define CHUNKS 8

struct kind {
    bool sharded, appends, partitioned;
    bool repeats; /* at first */
};

struct chunk {
    char *token; /* NULL in a free slot, and while it is staged */
    struct target_stage *stage;
    row_list rows;
    size_t shard;
    bool given;     /* to `replace`, and not committed yet */
    bool restarted; /* so it may be stale */
};

struct shard {
    row_list rows, committed;
    size_t orphans;
};

struct world {
    uint64_t seed;
    struct kind kind;
    const char *folder;
    struct test_lake lake;
    struct target_table *table;
    struct target_writer *writers[WRITERS];
    schema_list history;            /* since the table was attached; the last is its schema */
    const struct schema *committed; /* or NULL */
    uint32_t iceberg_ids[ID_LIMIT];
    uint32_t next_id;
    int64_t next_order, commits;
    struct shard shards[SHARDS];
    struct chunk chunks[CHUNKS];
};

static inline uint32_t below(struct world *world, size_t limit)
{
    return (uint32_t)(test_random(&world->seed) % MAX(limit, 1));
}

static inline const struct schema *current(const struct world *world)
{
    return world->history.items[world->history.count - 1];
}

static inline size_t any_shard(struct world *world)
{
    return world->kind.sharded ? below(world, SHARDS) : 0;
}

static inline const char *name_of(const struct world *world, size_t shard)
{
    return world->kind.sharded ? shard_names[shard] : NULL;
}

static inline struct target_writer *writer_of(const struct world *world, size_t shard)
{
    return world->writers[shard % WRITERS];
}

/* ---- Comparing ---- */

struct reading {
    struct world *world;
    const struct schema *schema;
    bool has_iceberg_ids;
    row_list rows;
};

static inline bool read_rows(void *self, const struct batch *batch, struct error *err)
{
    (void)err;
    struct reading *reading = self;
    assert_int_equal(batch->schema->field_count, reading->schema->field_count);
    size_t first = reading->rows.count;
    for (uint32_t row = 0; row < batch->rows; row++)
        ARRAY_PUSH(reading->rows, empty_row(OP_READ));
    for (uint32_t i = 0; i < batch->schema->field_count; i++) {
        const struct field *field = &batch->schema->fields[i];
        const struct field *wanted = &reading->schema->fields[i];
        uint32_t *iceberg_id = &reading->world->iceberg_ids[wanted->id];
        if (reading->has_iceberg_ids && !*iceberg_id)
            *iceberg_id = field->id;
        assert_int_equal(field->id, reading->has_iceberg_ids ? *iceberg_id : wanted->id);
        assert_string_equal(field->name, wanted->name);
        assert_true(type_equal(field->type, wanted->type));
        assert_false(reading->has_iceberg_ids && field->required && batch->columns[i].null_count);
        for (uint32_t row = 0; row < batch->rows; row++)
            reading->rows.items[first + row].cells[wanted->id] = get_cell(&batch->columns[i], row);
    }
    return true;
}

/* Frees both. */
static inline void expect_rows(struct reading *reading, row_list *expected)
{
    normalise_rows(reading->schema, &reading->rows);
    normalise_rows(reading->schema, expected);
    assert_int_equal(reading->rows.count, expected->count);
    for (size_t i = 0; i < expected->count; i++)
        assert_int_equal(compare_rows(&reading->rows.items[i], &expected->items[i]), 0);
    free(reading->rows.items);
    free(expected->items);
}

static inline void compare_committed(struct world *world)
{
    struct error err;
    struct reading reading = {world, world->committed, true};
    row_list expected = {0};
    for (size_t shard = 0; shard < SHARDS; shard++)
        add_rows(&expected, &world->shards[shard].committed);
    assert_ok(
        driver->scan(world->lake.target, "s", world->committed->name, 0, (struct sink){read_rows, &reading}, &err));
    expect_rows(&reading, &expected);
}
