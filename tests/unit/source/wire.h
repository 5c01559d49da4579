/* Tables and messages as PostgreSQL would give them, for tests and fuzz targets. */
#pragma once

#include "source/postgres/pgoutput.h"
#include "source/postgres/revise.h"

#include "base/buffer.h"

static inline void wire_number(struct buffer *out, uint64_t number, unsigned size)
{
    while (size--)
        buffer_u8(out, (uint8_t)(number >> (8 * size)));
}

static inline void wire_text(struct buffer *out, const char *text)
{
    buffer_append(out, text, strlen(text) + 1);
}

struct wire_column {
    const char *name;
    uint32_t type; /* of the values, or of an array's elements */
    int32_t modifier;
    bool array;
};

#define NUMERIC_MODIFIER(precision, scale) (((precision) << 16 | ((scale)&0x7FF)) + 4)

/* The first `key_count` columns are the key. With partitions, their oids follow the table's, and the second is
 * shuffled. */
static inline struct schema *wire_table(uint32_t oid, const struct wire_column *columns, uint32_t count,
                                        uint32_t key_count, uint32_t partitions)
{
    struct schema *schema = schema_create("public", "t", count);
    struct table_state state = {0};
    for (uint32_t i = 0; i < count; i++) {
        struct pg_mapping mapping = pg_map_type(columns[i].type, columns[i].modifier, 18);
        if (columns[i].array) {
            mapping.type.element = mapping.type.kind;
            mapping.type.kind = TYPE_LIST;
        }
        schema->fields[i] =
            (struct field){.id = i + 1, .name = columns[i].name, .type = mapping.type, .required = i < key_count};
        schema->key[i] = i;
        struct column_state column = {mapping.codec, columns[i].type, (uint32_t)columns[i].modifier, columns[i].type};
        ARRAY_PUSH(state.columns, column);
    }
    state.facts.last_column = count;
    for (uint32_t i = 0; i <= partitions; i++)
        ARRAY_PUSH(state.relations,
                   (struct relation_state){oid + i, .partitioned = partitions && !i, .shuffled = i == 2});
    schema->table = oid;
    schema->key_count = key_count;
    schema->driver_state = table_state_text(&state, &schema->arena);
    table_state_free(&state);
    return schema;
}

/* A Relation message whose replica identity is the columns with a bit in `key_mask`. */
static inline void wire_relation(struct buffer *out, uint32_t oid, char identity, const struct wire_column *columns,
                                 uint32_t count, unsigned key_mask)
{
    buffer_u8(out, 'R');
    wire_number(out, oid, 4);
    wire_text(out, "public");
    wire_text(out, "t");
    buffer_u8(out, (uint8_t)identity);
    wire_number(out, count, 2);
    for (uint32_t i = 0; i < count; i++) {
        buffer_u8(out, key_mask >> i & 1);
        wire_text(out, columns[i].name);
        wire_number(out, columns[i].type, 4);
        wire_number(out, (uint32_t)columns[i].modifier, 4);
    }
}

static inline void wire_begin(struct buffer *out, uint32_t transaction, uint64_t commit_lsn)
{
    buffer_u8(out, 'B');
    wire_number(out, commit_lsn, 8);
    wire_number(out, 0, 8);
    wire_number(out, transaction, 4);
}

/* Answers a question as if the catalog had the table as `now`, or not at all, and every new column were NULL. */
static inline void wire_answer(enum step_kind kind, const struct step *step, const struct schema *now, uint32_t root)
{
    struct error err;
    struct followed *table = step->table;
    struct definition catalog = {0};
    struct definition next = {0};
    struct verdict verdict = {0};
    if ((kind != STEP_ROOT && !table) || (now && !definition_open(&catalog, now, &err)))
        abort();
    if (kind == STEP_ROOT) {
        step->relation->root = root;
        step->relation->root_known = true;
    } else if (kind == STEP_EXPECTED && !table->expected.now) {
        following_end(step->following, table, EVENT_DROP, NULL);
    } else if (kind == STEP_EXPECTED) {
        definition_open(&next, table->expected.now, &err);
        following_change(step->following, table, &next, compare_definitions(&table->definition, &next), NULL);
    } else {
        struct revision revision = {&table->definition, now ? &catalog : NULL, step->relation,
                                    &(struct type_catalog){0}};
        if (revise_definition(&revision, &table->rivals, &next, &verdict)) {
            definition_seal(&next);
            following_change(step->following, table, &next, verdict, NULL);
        }
        following_conclude(step->following, table, step->relation);
    }
    definition_free(&next);
    definition_free(&catalog);
}
