/* Each level has a hash table from its parent's number and its own value to the next number. */
#include "iceberg/partitioner.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/random.h"
#include "iceberg/transform.h"

#define STEP_ROWS 256
#define SLOTS_A_NODE 4

struct node {
    uint64_t hash;
    struct bytes value;  /* the end of `prefix` */
    struct bytes prefix; /* of a partition, up to this level */
    uint32_t parent;
};

struct layer {
    ARRAY(struct node) nodes;
    uint32_t *slots; /* a node's number plus one */
    size_t slot_count;
};

struct partitioner {
    const struct partition_spec *spec;
    const struct schema *schema;
    struct layer *layers;
    uint64_t seed;
    struct arena arena;
};

struct partitioner *partitioner_create(const struct partition_spec *spec, const struct schema *schema)
{
    if (partition_spec_equal(spec, NULL))
        return NULL;
    struct partitioner *partitioner = memory_alloc(sizeof *partitioner);
    *partitioner = (struct partitioner){spec, schema, memory_zeroed(spec->count, sizeof(struct layer)), random_u64()};
    return partitioner;
}

void partitioner_free(struct partitioner *partitioner)
{
    if (!partitioner)
        return;
    for (size_t i = 0; i < partitioner->spec->count; i++) {
        free(partitioner->layers[i].nodes.items);
        free(partitioner->layers[i].slots);
    }
    free(partitioner->layers);
    arena_free(&partitioner->arena);
    free(partitioner);
}

static struct bytes prefix_of(const struct partitioner *partitioner, size_t depth, uint32_t number)
{
    return depth ? partitioner->layers[depth - 1].nodes.items[number].prefix : partitioner->spec->signature;
}

uint32_t partitioner_count(const struct partitioner *partitioner)
{
    size_t depth = partitioner->spec->count;
    return depth ? (uint32_t)partitioner->layers[depth - 1].nodes.count : 1;
}

struct bytes partitioner_partition(const struct partitioner *partitioner, uint32_t number)
{
    return prefix_of(partitioner, partitioner->spec->count, number);
}

static inline bool values_equal(struct bytes a, struct bytes b)
{
    if (a.size == sizeof(uint64_t) && b.size == sizeof(uint64_t))
        return load_le64(a.data) == load_le64(b.data);
    return !a.data == !b.data && bytes_equal(a, b);
}

/* The node's slot, or the empty one where it would be. */
static inline uint32_t *find_slot(const struct layer *layer, const struct node *wanted)
{
    for (size_t at = wanted->hash;; at++) {
        uint32_t *slot = &layer->slots[at & (layer->slot_count - 1)];
        if (!*slot)
            return slot;
        const struct node *node = &layer->nodes.items[*slot - 1];
        if (node->hash == wanted->hash && node->parent == wanted->parent && values_equal(node->value, wanted->value))
            return slot;
    }
}

/* For the nodes of one step. */
static void make_room(struct layer *layer)
{
    if (layer->nodes.count * SLOTS_A_NODE + STEP_ROWS < layer->slot_count)
        return;
    layer->slot_count = MAX(layer->slot_count, STEP_ROWS) * SLOTS_A_NODE;
    free(layer->slots);
    layer->slots = memory_zeroed(layer->slot_count, sizeof *layer->slots);
    for (size_t i = 0; i < layer->nodes.count; i++)
        *find_slot(layer, &layer->nodes.items[i]) = (uint32_t)i + 1;
}

static bool add_node(struct partitioner *partitioner, size_t depth, struct node node, const char *column,
                     struct error *err)
{
    struct layer *layer = &partitioner->layers[depth];
    if (node.value.size > LONGEST_PARTITION_VALUE)
        return error_set(err, ERROR_TABLE,
                         "column \"%s\" has a value of more than %d bytes, which is too long to name a partition. "
                         "Partition by bucket or truncate instead",
                         column, LONGEST_PARTITION_VALUE);
    if (layer->nodes.count == MOST_PARTITIONS)
        return error_set(err, ERROR_TABLE,
                         "with column \"%s\" the table has more than %d partitions. Partition it more coarsely", column,
                         MOST_PARTITIONS);
    struct buffer prefix = {0};
    struct bytes before = prefix_of(partitioner, depth, node.parent);
    buffer_append(&prefix, before.data, before.size);
    level_value_put(&prefix, node.value);
    node.prefix = bytes_of(arena_copy(&partitioner->arena, buffer_bytes(&prefix)), prefix.size);
    if (node.value.data)
        node.value.data = node.prefix.data + prefix.size - node.value.size;
    buffer_free(&prefix);
    ARRAY_PUSH(layer->nodes, node);
    return true;
}

/* Takes the rows' numbers at the level above, and leaves those at this one. */
static bool descend(struct partitioner *partitioner, size_t depth, const struct bytes *values, uint32_t count,
                    uint32_t *numbers, const char *column, struct error *err)
{
    struct layer *layer = &partitioner->layers[depth];
    make_room(layer);
    for (uint32_t i = 0; i < count; i++) {
        struct node node = {.value = values[i], .parent = numbers[i]};
        uint64_t seed = partitioner->seed + node.parent;
        node.hash = node.value.size == sizeof(uint64_t) ? XXH3_64bits_withSeed(node.value.data, sizeof(uint64_t), seed)
                                                        : XXH3_64bits_withSeed(node.value.data, node.value.size, seed);
        uint32_t *slot = find_slot(layer, &node);
        if (UNLIKELY(!*slot)) {
            if (!add_node(partitioner, depth, node, column, err))
                return false;
            *slot = (uint32_t)layer->nodes.count;
        }
        numbers[i] = *slot - 1;
    }
    return true;
}

static bool assign_level(struct partitioner *partitioner, size_t depth, const struct batch *batch, uint32_t *numbers,
                         struct error *err)
{
    const struct partition_level *level = &partitioner->spec->levels[depth];
    const struct schema *schema = partitioner->schema;
    uint32_t index = schema_find_id(schema, level->term.field_id, 0);
    if (!level->is_void &&
        (index == schema->field_count || !transform_takes(level->term.transform, schema->fields[index].type)))
        return error_set(err, ERROR_TABLE, "a column that the table is partitioned by is gone, or has another type");
    const char *column = index < schema->field_count ? schema->fields[index].name : "";

    struct level_room rooms[STEP_ROWS];
    struct bytes values[STEP_ROWS] = {0};
    for (uint32_t first = 0; first < batch->rows; first += STEP_ROWS) {
        uint32_t count = MIN(batch->rows - first, STEP_ROWS);
        if (!level->is_void && !transform_apply(level->term, &batch->columns[index], first, count, rooms, values))
            return error_set(err, ERROR_TABLE,
                             "column \"%s\" has a value that truncate(%u) takes below the range of its type. Give the "
                             "column a wider type, or partition by bucket",
                             column, level->term.parameter);
        if (!descend(partitioner, depth, values, count, numbers + first, column, err))
            return false;
    }
    return true;
}

bool partitioner_assign(struct partitioner *partitioner, const struct batch *batch, uint32_t *numbers,
                        struct error *err)
{
    memset(numbers, 0, batch->rows * sizeof *numbers);
    for (size_t depth = 0; depth < partitioner->spec->count; depth++)
        if (!assign_level(partitioner, depth, batch, numbers, err))
            return false;
    return true;
}
