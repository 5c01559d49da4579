#include "source/postgres/state.h"

#include <inttypes.h>
#include <xxhash.h>

#include "base/buffer.h"

uint64_t digest_text(uint64_t digest, const char *text)
{
    return XXH3_64bits_withSeed(text, strlen(text), digest);
}

uint64_t digest_number(uint64_t digest, uint64_t number)
{
    return XXH3_64bits_withSeed(&number, sizeof number, digest);
}

uint64_t digest_logged_column(const char *name, uint32_t type, int32_t modifier)
{
    return digest_text(digest_number(type, (uint32_t)modifier), name);
}

uint64_t digest_selected_column(uint32_t number, uint32_t base_type, int32_t modifier)
{
    return digest_number(digest_number(base_type, (uint32_t)modifier), number);
}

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

const char *id_list_text(const id_list *list, struct arena *arena)
{
    struct buffer text = {0};
    for (size_t i = 0; i < list->count; i++)
        buffer_printf(&text, "%s%u", i ? "," : "", list->items[i]);
    const char *copy = arena_text(arena, buffer_text(&text));
    buffer_free(&text);
    return copy;
}

/* Returns the text after the last id. */
static const char *read_ids(id_list *list, const char *at)
{
    while (*at >= '0' && *at <= '9') {
        char *end;
        ARRAY_PUSH(*list, (uint32_t)strtoul(at, &end, 10));
        at = end + (*end == ',');
    }
    return at;
}

void id_list_parse(id_list *list, const char *text)
{
    read_ids(list, text + (*text == '{'));
}

/* "five digests in hex;leaves;branches;labels;columns", where a column is a letter and perhaps two type ids. */
const char *table_state_text(const struct table_state *state, struct arena *arena)
{
    struct arena scratch = {0};
    struct buffer text = {0};
    buffer_printf(&text, "%" PRIx64 ";%" PRIx64 ";%" PRIx64 ";%" PRIx64 ";%" PRIx64 ";%s;%s;%s;", state->logged_types,
                  state->selected_types, state->layout, state->definitions, state->storage,
                  id_list_text(&state->leaves, &scratch), id_list_text(&state->branches, &scratch),
                  id_list_text(&state->labels, &scratch));
    for (size_t i = 0; i < state->columns.count; i++) {
        const struct column_state *column = &state->columns.items[i];
        buffer_u8(&text, (uint8_t)('a' + column->codec));
        if (column->type)
            buffer_printf(&text, "%u,%u", column->type, column->array_type);
    }
    const char *copy = arena_text(arena, buffer_text(&text));
    buffer_free(&text);
    arena_free(&scratch);
    return copy;
}

static bool parse(const struct schema *schema, struct table_state *state)
{
    const char *at = schema->driver_state ? schema->driver_state : "";
    char *end;
    uint64_t *digests[] = {&state->logged_types, &state->selected_types, &state->layout, &state->definitions,
                           &state->storage};
    for (size_t i = 0; i < COUNT_OF(digests); i++, at = end + 1) {
        *digests[i] = strtoull(at, &end, 16);
        if (*end != ';')
            return false;
    }
    id_list *lists[] = {&state->leaves, &state->branches, &state->labels};
    for (size_t i = 0; i < COUNT_OF(lists); i++, at++) {
        at = read_ids(lists[i], at);
        if (*at != ';')
            return false;
    }
    for (uint32_t i = 0; i < schema->field_count; i++, at = end) {
        struct type type = schema->fields[i].type;
        struct column_state column = {(enum pg_codec)(*at - 'a')};
        if (*at < 'a' || !pg_codec_fills(column.codec, type.kind == TYPE_LIST ? type.element : type.kind))
            return false;
        column.type = (uint32_t)strtoul(at + 1, &end, 10);
        if (*end == ',')
            column.array_type = (uint32_t)strtoul(end + 1, &end, 10);
        ARRAY_PUSH(state->columns, column);
    }
    return !*at;
}

bool table_state_parse(const struct schema *schema, struct table_state *state, struct error *err)
{
    *state = (struct table_state){0};
    return parse(schema, state) || error_set(err, ERROR_STALE, "the table's stored description cannot be read");
}

void table_state_free(struct table_state *state)
{
    free(state->columns.items);
    free(state->leaves.items);
    free(state->branches.items);
    free(state->labels.items);
    *state = (struct table_state){0};
}

static bool same_ids(const id_list *a, const id_list *b)
{
    return bytes_equal(bytes_of(a->items, a->count * sizeof *a->items),
                       bytes_of(b->items, b->count * sizeof *b->items));
}

static const char *reason_to_copy(const struct table_state *old, const struct table_state *now)
{
    if (old->logged_types != now->logged_types || old->selected_types != now->selected_types)
        return "the type of a column changed";
    if (!same_ids(&old->leaves, &now->leaves))
        return "its partitions changed";
    if (old->layout != now->layout)
        return "its key, a partition, a composite type or its place in the publication changed";
    if (old->definitions != now->definitions && old->storage != now->storage)
        return "ALTER TABLE may have rewritten its values";
    /* Partitions are matched to the table by column name, so names that were swapped for a while would go unseen. */
    if (old->definitions != now->definitions && now->branches.count)
        return "ALTER TABLE touched a column of a partitioned table";
    /* A new label may have been used under another name first, which leaves no trace. */
    if (!same_ids(&old->labels, &now->labels))
        return "an enum label was added or renamed";
    return NULL;
}

enum schema_change table_compare(const struct schema *old, const struct schema *now, const char **reason)
{
    if (old->table != now->table || !schema_same_shape(old, now)) {
        *reason = old->table != now->table ? "another table took its name" : "its columns or key changed";
        return SCHEMA_CHANGED;
    }
    if (text_equal(old->driver_state, now->driver_state))
        return text_equal(old->note, now->note) ? SCHEMA_SAME : SCHEMA_REFRESHED;

    struct table_state before = {0};
    struct table_state after = {0};
    const char *why = parse(old, &before) && parse(now, &after) ? reason_to_copy(&before, &after)
                                                                : "its stored description cannot be read";
    table_state_free(&before);
    table_state_free(&after);
    if (why)
        *reason = why;
    return why ? SCHEMA_CHANGED : SCHEMA_REFRESHED;
}
