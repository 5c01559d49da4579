#include "source/postgres/labels.h"

#include <xxhash.h>

/* One unknown text of an enum can be explained, and two never. */
#define MOST_UNKNOWN 2

uint32_t label_digest(struct bytes text)
{
    return (uint32_t)XXH3_64bits(text.data, text.size);
}

static int compare_labels(const void *left, const void *right)
{
    const struct label_state *a = left;
    const struct label_state *b = right;
    return a->type != b->type ? (a->type > b->type) - (a->type < b->type) : (a->text > b->text) - (a->text < b->text);
}

void labels_sort(struct table_state *state)
{
    struct label_state *labels = state->labels.items;
    if (!state->labels.count)
        return;
    qsort(labels, state->labels.count, sizeof *labels, compare_labels);
    size_t kept = 1;
    for (size_t i = 1; i < state->labels.count; i++)
        if (compare_labels(&labels[i], &labels[kept - 1]) != 0)
            labels[kept++] = labels[i];
    state->labels.count = kept;
}

static const struct label_state *find(const struct table_state *state, const struct label_state *label)
{
    size_t count = state->labels.count;
    return count ? bsearch(label, state->labels.items, count, sizeof *label, compare_labels) : NULL;
}

static size_t count_labels(const struct table_state *state, uint32_t type, bool in_catalog)
{
    size_t count = 0;
    for (size_t i = 0; i < state->labels.count; i++)
        count += state->labels.items[i].type == type && (state->labels.items[i].oid != 0) == in_catalog;
    return count;
}

void labels_adopt(struct table_state *state, const struct table_state *from)
{
    for (size_t i = 0; i < state->columns.count; i++) {
        uint32_t type = state->columns.items[i].type;
        if (state->columns.items[i].codec != PG_ENUM || count_labels(state, type, true))
            continue;
        for (size_t j = 0; j < from->labels.count; j++)
            if (from->labels.items[j].type == type && from->labels.items[j].original)
                ARRAY_PUSH(state->labels, from->labels.items[j]);
    }
    labels_sort(state);
}

static void note_column(struct table_state *state, uint32_t type, const struct column *values)
{
    for (uint32_t i = 0; i < values->count; i++) {
        if (values->cells[i] != CELL_VALUE)
            continue;
        struct label_state label = {type, label_digest(column_bytes(values, i))};
        if (find(state, &label))
            continue;
        if (count_labels(state, type, false) >= MOST_UNKNOWN)
            return;
        ARRAY_PUSH(state->labels, label);
        labels_sort(state);
    }
}

bool labels_note(struct table_state *state, const struct batch *batch)
{
    size_t known = state->labels.count;
    for (size_t i = 0; i < state->columns.count; i++) {
        const struct column *column = &batch->columns[i];
        if (state->columns.items[i].codec == PG_ENUM)
            note_column(state, state->columns.items[i].type, column->child ? column->child : column);
    }
    return state->labels.count > known;
}

/* A text that was met in the log alone must be that of the only new label: two could have swapped theirs. */
bool labels_hold(const struct table_state *old, const struct table_state *now)
{
    for (size_t i = 0; i < old->labels.count; i++) {
        const struct label_state *label = &old->labels.items[i];
        const struct label_state *found = find(now, label);
        if (found && found->oid == label->oid && found->version == label->version)
            continue;
        size_t count = count_labels(now, label->type, true);
        bool is_the_new_one = found && !label->oid && count == count_labels(old, label->type, true) + 1;
        if (count && !is_the_new_one)
            return false;
    }
    return true;
}
