#include "source/postgres/state.h"

#include "base/buffer.h"

static int compare_ids(const void *a, const void *b)
{
    return (load_le32(a) > load_le32(b)) - (load_le32(a) < load_le32(b));
}

void id_list_sort(id_list *list)
{
    if (!list->count)
        return;
    qsort(list->items, list->count, sizeof *list->items, compare_ids);
    size_t kept = 1;
    for (size_t i = 1; i < list->count; i++)
        if (list->items[i] != list->items[kept - 1])
            list->items[kept++] = list->items[i];
    list->count = kept;
}

const char *id_list_array(const id_list *list, struct arena *arena)
{
    struct buffer text = {0};
    buffer_u8(&text, '{');
    for (size_t i = 0; i < list->count; i++)
        buffer_printf(&text, "%s%u", i ? "," : "", list->items[i]);
    buffer_u8(&text, '}');
    const char *copy = arena_text(arena, buffer_text(&text));
    buffer_free(&text);
    return copy;
}

void id_list_parse(id_list *list, const char *text)
{
    for (const char *at = text + (*text == '{'); *at >= '0' && *at <= '9';) {
        char *end;
        ARRAY_PUSH(*list, (uint32_t)strtoul(at, &end, 10));
        at = end + (*end == ',');
    }
}

/* ---- The text: commas part a record's numbers, whose last zeros are left out. ' ' ends it, and ';' a list. ---- */

static void write_records(struct buffer *text, const void *records, size_t count, size_t size)
{
    for (const uint8_t *record = records; count--; record += size) {
        size_t used = size;
        while (used > 4 && !load_le32(record + used - 4))
            used -= 4;
        for (size_t at = 0; at < used; at += 4)
            buffer_printf(text, "%d%c", (int32_t)load_le32(record + at), at + 4 < used ? ',' : ' ');
    }
    buffer_u8(text, ';');
}

#define WRITE_LIST(text, list) write_records(text, (list).items, (list).count, sizeof *(list).items)

const char *table_state_text(const struct table_state *state, struct arena *arena)
{
    struct buffer text = {0};
    write_records(&text, &state->facts, 1, sizeof state->facts);
    WRITE_LIST(&text, state->columns);
    WRITE_LIST(&text, state->relations);
    WRITE_LIST(&text, state->labels);
    const char *copy = arena_text(arena, buffer_text(&text));
    buffer_free(&text);
    return copy;
}

/* Returns false, and stays where it is, unless a whole record comes next. */
static bool read_record(const char **text, void *record, size_t size)
{
    memset(record, 0, size);
    const char *next = *text;
    for (size_t at = 0; at < size; at += 4) {
        char *end;
        uint32_t number = (uint32_t)strtol(next, &end, 10);
        if (end == next || (*end != ',' && *end != ' '))
            return false;
        memcpy((uint8_t *)record + at, &number, sizeof number);
        next = end + 1;
        if (*end == ' ') {
            *text = next;
            return true;
        }
    }
    return false;
}

static bool end_list(const char **text)
{
    return **text == ';' && *(*text)++;
}

static bool read_lists(const char *text, struct table_state *state)
{
    if (!read_record(&text, &state->facts, sizeof state->facts) || !end_list(&text))
        return false;
    for (struct column_state column; read_record(&text, &column, sizeof column);)
        ARRAY_PUSH(state->columns, column);
    if (!end_list(&text))
        return false;
    for (struct relation_state relation; read_record(&text, &relation, sizeof relation);)
        ARRAY_PUSH(state->relations, relation);
    if (!end_list(&text))
        return false;
    for (struct label_state label; read_record(&text, &label, sizeof label);)
        ARRAY_PUSH(state->labels, label);
    return end_list(&text) && !*text;
}

bool table_state_parse(const struct schema *schema, struct table_state *state, struct error *err)
{
    *state = (struct table_state){0};
    bool ok = schema->driver_state && read_lists(schema->driver_state, state) && state->relations.count &&
              state->columns.count == schema->field_count && state->facts.last_column <= MAX_COLUMNS;
    for (uint32_t i = 0; ok && i < schema->field_count; i++) {
        struct type type = schema->fields[i].type;
        ok = pg_codec_fills(state->columns.items[i].codec, type.kind == TYPE_LIST ? type.element : type.kind);
    }
    return ok || error_set(err, ERROR_STALE, "the table's stored description cannot be read");
}

void table_state_copy(struct table_state *copy, const struct table_state *from)
{
    *copy = (struct table_state){from->facts};
    for (size_t i = 0; i < from->columns.count; i++)
        ARRAY_PUSH(copy->columns, from->columns.items[i]);
    for (size_t i = 0; i < from->relations.count; i++)
        ARRAY_PUSH(copy->relations, from->relations.items[i]);
    for (size_t i = 0; i < from->labels.count; i++)
        ARRAY_PUSH(copy->labels, from->labels.items[i]);
}

void table_state_free(struct table_state *state)
{
    free(state->columns.items);
    free(state->relations.items);
    free(state->labels.items);
    *state = (struct table_state){0};
}

/* ---- Relations, whose records start with their oids ---- */

const struct relation_state *table_state_relation(const struct table_state *state, uint32_t oid)
{
    const struct relation_state *table = state->relations.items;
    return table->oid == oid ? table : bsearch(&oid, table + 1, state->relations.count - 1, sizeof *table, compare_ids);
}

void table_state_add_partition(struct table_state *state, struct relation_state partition)
{
    ARRAY_PUSH(state->relations, partition);
    qsort(state->relations.items + 1, state->relations.count - 1, sizeof partition, compare_ids);
}

void table_state_leaves(const struct table_state *state, id_list *leaves)
{
    for (size_t i = 0; i < state->relations.count; i++)
        if (!state->relations.items[i].partitioned)
            ARRAY_PUSH(*leaves, state->relations.items[i].oid);
}

bool table_leaves(const struct schema *table, id_list *leaves, struct error *err)
{
    struct table_state state;
    bool ok = table_state_parse(table, &state, err);
    if (ok)
        table_state_leaves(&state, leaves);
    table_state_free(&state);
    return ok;
}

/* ---- Definitions ---- */

bool definition_open(struct definition *definition, const struct schema *schema, struct error *err)
{
    definition->schema = schema_retain(schema);
    return table_state_parse(schema, &definition->state, err);
}

void definition_free(struct definition *definition)
{
    schema_release(definition->schema);
    table_state_free(&definition->state);
    definition->schema = NULL;
}

struct schema *definition_copy(struct definition *copy, const struct definition *from)
{
    const struct schema *old = from->schema;
    uint32_t *indexes = memory_zeroed(old->field_count, sizeof *indexes);
    for (uint32_t i = 0; i < old->field_count; i++)
        indexes[i] = i;
    struct schema *schema = schema_project(old, indexes, old->field_count);
    free(indexes);
    schema->table = old->table;
    schema->note = arena_text(&schema->arena, old->note);
    for (; schema->key_count < old->key_count; schema->key_count++)
        schema->key[schema->key_count] = old->key[schema->key_count];
    copy->schema = schema;
    table_state_copy(&copy->state, &from->state);
    return schema;
}

void definition_seal(struct definition *definition)
{
    struct schema *schema = (struct schema *)definition->schema;
    schema->driver_state = table_state_text(&definition->state, &schema->arena);
}
