#include "source/postgres/description.h"

#include "base/utf8.h"

#define IDENTITY_FULL 'f'
#define IN_IDENTITY 1

static const char *read_name(struct description *description, struct cursor *in)
{
    char *name = arena_text(&description->arena, cursor_text(in));
    utf8_scrub(name);
    return name;
}

void description_read(struct description *description, struct cursor *in)
{
    arena_free(&description->arena);
    description->space = read_name(description, in);
    description->name = read_name(description, in);
    description->whole_rows = cursor_u8(in) == IDENTITY_FULL;
    description->count = cursor_be16(in);
    if (description->count > MAX_COLUMNS) {
        description->count = 0;
        cursor_fail(in);
    }
    description->columns = arena_alloc(&description->arena, description->count, sizeof *description->columns);
    for (uint32_t i = 0; i < description->count; i++) {
        struct logged_column *column = &description->columns[i];
        column->in_identity = cursor_u8(in) & IN_IDENTITY;
        column->name = read_name(description, in);
        column->type = cursor_be32(in);
        column->modifier = cursor_be32(in);
    }
}

/* A leaf without any replica identity can only be inserted into, which suits a table without a key. */
bool description_logs_key(const struct description *description, const struct schema *schema)
{
    if (description->whole_rows)
        return true;
    uint32_t logged = 0;
    uint32_t in_key = 0;
    for (uint32_t i = 0; i < description->count; i++) {
        if (description->columns[i].in_identity) {
            logged++;
            in_key += schema_is_key(schema, schema_find_name(schema, description->columns[i].name));
        }
    }
    return schema->key_count ? in_key == schema->key_count : !logged;
}

/* What is logged of an old row depends on the leaf alone, even when it is published through its root. */
uint16_t *description_bind(const struct description *description, const struct definition *table,
                           const struct relation_state *relation)
{
    const struct schema *schema = table->schema;
    uint32_t count = description->count;
    if (count != schema->field_count || (!relation->partitioned && !description_logs_key(description, schema)))
        return NULL;
    bool taken[MAX_COLUMNS] = {0};
    uint16_t *fields = memory_zeroed(count, sizeof *fields);
    for (uint32_t i = 0; i < count; i++) {
        const struct logged_column *column = &description->columns[i];
        uint32_t field = relation->shuffled ? schema_find_name(schema, column->name) : i;
        if (field == count || taken[field] || !text_equal(schema->fields[field].name, column->name) ||
            table->state.columns.items[field].declared != column->type ||
            table->state.columns.items[field].modifier != column->modifier) {
            free(fields);
            return NULL;
        }
        taken[field] = true;
        fields[i] = (uint16_t)field;
    }
    return fields;
}
