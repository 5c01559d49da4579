/* Tables and messages as PostgreSQL would give them, for tests and fuzz targets. */
#pragma once

#include "source/postgres/state.h"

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

/* The first `key_count` columns are the key. With partitions, their oids follow the table's. */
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
        ARRAY_PUSH(state.columns, (struct column_state){mapping.codec});
        state.logged_types += digest_logged_column(columns[i].name, columns[i].type, columns[i].modifier);
    }
    for (uint32_t i = 0; i <= partitions; i++) {
        id_list *list = i == 0 && partitions ? &state.branches : &state.leaves;
        ARRAY_PUSH(*list, oid + i);
    }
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
