#include "source/postgres/align.h"

#include "source/postgres/compare.h"

#define MOST_NUMBERINGS 512
#define MOST_STEPS 2000000
#define NOWHERE UINT32_MAX

/* A column that the description may hold. */
struct candidate {
    uint32_t number;
    uint32_t in_old, in_now; /* its index in the description before, and in the catalog's; or NOWHERE */
    bool untouched;          /* so it has had the catalog's name and type all along */
};

struct search {
    const struct definition *old, *seen, *now;
    uint32_t transaction;
    bool new_files;
    size_t steps;

    ARRAY(struct candidate) candidates;
    size_t certain; /* how many candidates lead up to the last that was there before and is there still */
    uint32_t last_column;
    uint32_t *path;

    struct rivals found;
    size_t best;
    unsigned best_cost;
};

void rivals_clear(struct rivals *rivals)
{
    for (size_t i = 0; i < rivals->list.count; i++)
        free(rivals->list.items[i].numbers.items);
    free(rivals->list.items);
    *rivals = (struct rivals){0};
}

static uint32_t index_of(const struct schema *schema, uint32_t number, uint32_t hint)
{
    uint32_t index = schema_find_id(schema, number, hint);
    return index < schema->field_count ? index : NOWHERE;
}

/* ---- What is possible ---- */

static uint32_t stored_form(uint32_t codec)
{
    return codec == PG_OID ? PG_INT4 : codec == PG_NUMERIC ? PG_DECIMAL : codec;
}

/* Whether one type can become the other without a rewrite. Of a type that only the server reads, anything goes. */
static bool may_become(const struct definition *a, uint32_t in_a, const struct definition *b, uint32_t in_b)
{
    uint32_t from = a->state.columns.items[in_a].codec;
    uint32_t to = b->state.columns.items[in_b].codec;
    bool lists = a->schema->fields[in_a].type.kind == TYPE_LIST;
    return from == PG_PRINTED || from == PG_TEXT_ONLY || to == PG_PRINTED || to == PG_TEXT_ONLY ||
           (stored_form(from) == stored_form(to) && lists == (b->schema->fields[in_b].type.kind == TYPE_LIST));
}

static bool same_name(const struct search *self, uint32_t column, const struct definition *other, uint32_t index)
{
    return index != NOWHERE && text_equal(self->seen->schema->fields[column].name, other->schema->fields[index].name);
}

static bool fits(const struct search *self, const struct candidate *candidate, uint32_t column)
{
    if (candidate->untouched)
        return same_name(self, column, self->now, candidate->in_now) &&
               compare_same_type(self->seen, column, self->now, candidate->in_now);
    return self->new_files ||
           ((candidate->in_old == NOWHERE || may_become(self->old, candidate->in_old, self->seen, column)) &&
            (candidate->in_now == NOWHERE || may_become(self->seen, column, self->now, candidate->in_now)));
}

/* ---- What is likely: few renames, and transactions that commit in the order of their ids ---- */

static bool seems_settled(const struct search *self, const struct candidate *candidate)
{
    return (int32_t)(self->now->state.columns.items[candidate->in_now].version - self->transaction) <= 0;
}

static unsigned cost_of_taking(const struct search *self, const struct candidate *candidate, uint32_t column)
{
    if (same_name(self, column, self->old, candidate->in_old))
        return !compare_same_type(self->old, candidate->in_old, self->seen, column);
    if (same_name(self, column, self->now, candidate->in_now))
        return !seems_settled(self, candidate) + !compare_same_type(self->seen, column, self->now, candidate->in_now);
    return candidate->in_old == NOWHERE ? 3 : 4;
}

static unsigned cost_of_leaving(const struct search *self, size_t first)
{
    unsigned cost = 0;
    for (const struct candidate *left = self->candidates.items + first; first < self->candidates.count; first++, left++)
        cost += left->in_now != NOWHERE && seems_settled(self, left);
    return cost;
}

/* ---- The search ---- */

static void keep_path(struct search *self, unsigned cost)
{
    uint32_t count = self->seen->schema->field_count;
    struct numbering numbering = {.last_column = self->last_column};
    for (uint32_t i = 0; i < count; i++) {
        ARRAY_PUSH(numbering.numbers, self->path[i]);
        if (self->path[i] <= MAX_COLUMNS)
            numbering.last_column = MAX(numbering.last_column, self->path[i]);
    }
    if (cost < self->best_cost) {
        self->best_cost = cost;
        self->best = self->found.list.count;
    }
    ARRAY_PUSH(self->found.list, numbering);
}

/* Numbers the columns from `column` on, with the candidates from `next` on. Only one that is gone can be passed over.
 */
static void extend(struct search *self, uint32_t column, size_t next, unsigned cost)
{
    uint32_t missing = self->seen->schema->field_count - column;
    if (!missing && next >= self->certain)
        keep_path(self, cost + cost_of_leaving(self, next));
    for (; missing && next + missing <= self->candidates.count; next++) {
        self->found.countless |= ++self->steps > MOST_STEPS || self->found.list.count >= MOST_NUMBERINGS;
        if (self->found.countless)
            return;
        const struct candidate *candidate = &self->candidates.items[next];
        if (fits(self, candidate, column)) {
            self->path[column] = candidate->number;
            extend(self, column + 1, next + 1, cost + cost_of_taking(self, candidate, column));
        }
        if (candidate->in_now != NOWHERE)
            return;
    }
}

static void add_candidate(struct search *self, uint32_t number, uint32_t in_old)
{
    uint32_t hint = (uint32_t)self->candidates.count;
    struct candidate candidate = {number, in_old, index_of(self->now->schema, number, hint)};
    if (in_old != NOWHERE && candidate.in_now != NOWHERE) {
        const struct column_state *before = &self->old->state.columns.items[in_old];
        candidate.untouched = self->old->schema->fields[in_old].id == number && !before->early &&
                              before->version == self->now->state.columns.items[candidate.in_now].version;
        self->certain = self->candidates.count + 1;
    }
    ARRAY_PUSH(self->candidates, candidate);
}

/* Finds every numbering that can follow `from`, which numbers the old description. */
static void search_after(struct search *self, const struct numbering *from)
{
    self->candidates.count = self->certain = 0;
    self->last_column = from->last_column;
    for (uint32_t i = 0; i < from->numbers.count; i++)
        add_candidate(self, from->numbers.items[i], i);
    for (uint32_t number = from->last_column + 1; number <= self->now->state.facts.last_column; number++)
        add_candidate(self, number, NOWHERE);
    extend(self, 0, 0, 0);
}

/* Numberings that differ only in columns that have all been dropped since end in the same table. */
static bool comes_to_the_same(const struct search *self, const id_list *a, const id_list *b)
{
    for (uint32_t i = 0; i < a->count; i++)
        if (a->items[i] != b->items[i] && (index_of(self->now->schema, a->items[i], i) != NOWHERE ||
                                           index_of(self->now->schema, b->items[i], i) != NOWHERE))
            return false;
    return true;
}

static bool is_listed(const struct rivals *rivals, const struct numbering *numbering)
{
    for (size_t i = 0; i < rivals->list.count; i++) {
        const struct numbering *other = &rivals->list.items[i];
        bool same = other->last_column <= numbering->last_column;
        for (size_t j = 0; same && j < other->numbers.count; j++)
            same = other->numbers.items[j] == numbering->numbers.items[j];
        if (same)
            return true;
    }
    return false;
}

/* Moves what was found to `rivals`, but for that which is as good as `chosen`, if that is not NULL. */
static void collect(struct search *self, const id_list *chosen, struct rivals *rivals)
{
    rivals->countless |= self->found.countless || rivals->list.count >= MOST_NUMBERINGS;
    for (size_t i = 0; !rivals->countless && i < self->found.list.count; i++) {
        struct numbering *numbering = &self->found.list.items[i];
        if ((!chosen || !comes_to_the_same(self, chosen, &numbering->numbers)) && !is_listed(rivals, numbering)) {
            ARRAY_PUSH(rivals->list, *numbering);
            numbering->numbers.items = NULL;
        }
    }
    rivals_clear(&self->found);
}

static bool choose(struct search *self, struct rivals *rivals, id_list *numbers)
{
    struct numbering taken = {.last_column = self->old->state.facts.last_column};
    for (uint32_t i = 0; i < self->old->schema->field_count; i++)
        ARRAY_PUSH(taken.numbers, self->old->schema->fields[i].id);
    search_after(self, &taken);
    free(taken.numbers.items);
    if (!self->found.list.count)
        return false;
    for (uint32_t i = 0; i < self->seen->schema->field_count; i++)
        ARRAY_PUSH(*numbers, self->found.list.items[self->best].numbers.items[i]);

    struct rivals next = {.countless = rivals->countless};
    collect(self, numbers, &next);
    for (size_t i = 0; !next.countless && i < rivals->list.count; i++) {
        search_after(self, &rivals->list.items[i]);
        collect(self, NULL, &next);
    }
    rivals_clear(rivals);
    *rivals = next;
    return true;
}

/* ---- Without a history ---- */

static uint32_t number_by_name(const struct definition *old, const struct definition *now, const char *name)
{
    uint32_t index = schema_find_name(old->schema, name);
    if (index < old->schema->field_count)
        return old->schema->fields[index].id;
    if (!now || (index = schema_find_name(now->schema, name)) == now->schema->field_count)
        return 0;
    uint32_t number = now->schema->fields[index].id;
    return index_of(old->schema, number, index) == NOWHERE ? number : 0;
}

static void match_names(const struct definition *old, const struct definition *seen, const struct definition *now,
                        id_list *numbers)
{
    uint32_t invented = MAX_COLUMNS;
    for (uint32_t i = 0; i < old->schema->field_count; i++)
        invented = MAX(invented, old->schema->fields[i].id);
    for (uint32_t i = 0; i < seen->schema->field_count; i++) {
        const char *name = seen->schema->fields[i].name;
        uint32_t number = schema_find_name(seen->schema, name) == i ? number_by_name(old, now, name) : 0;
        ARRAY_PUSH(*numbers, number ? number : ++invented);
    }
}

bool align_columns(const struct definition *old, const struct definition *seen, const struct definition *now,
                   uint32_t transaction, struct rivals *rivals, id_list *numbers)
{
    struct search self = {.old = old, .seen = seen, .now = now, .transaction = transaction, .best_cost = UINT32_MAX};
    self.new_files = now && compare_files_differ(&old->state, &now->state);
    self.path = memory_zeroed(seen->schema->field_count, sizeof *self.path);
    *numbers = (id_list){0};
    bool explained = now && choose(&self, rivals, numbers);
    if (!explained) {
        rivals_clear(rivals);
        match_names(old, seen, now, numbers);
    }
    rivals_clear(&self.found);
    free(self.candidates.items);
    free(self.path);
    return explained;
}
