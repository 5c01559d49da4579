#include "source/postgres/revise.h"

#include "base/utf8.h"
#include "source/postgres/labels.h"

/* ---- Names and types ---- */

/* The index of a column with the logged one's type, or the number of fields. */
static uint32_t find_type(const struct definition *table, const struct logged_column *logged, uint32_t hint)
{
    uint32_t count = table->schema->field_count;
    for (uint32_t i = 0; i < count; i++) {
        const struct column_state *column = &table->state.columns.items[(hint + i) % count];
        if (column->declared == logged->type && column->modifier == logged->modifier)
            return (hint + i) % count;
    }
    return count;
}

static const struct definition *find_example(const struct revision *self, uint32_t column, uint32_t *index)
{
    const struct definition *tables[] = {self->old, self->now};
    for (size_t i = 0; i < COUNT_OF(tables) && tables[i]; i++) {
        *index = find_type(tables[i], &self->relation->description.columns[column], column);
        if (*index < tables[i]->schema->field_count)
            return tables[i];
    }
    return NULL;
}

bool revise_knows_type(const struct revision *revision, uint32_t column)
{
    uint32_t index;
    return find_example(revision, column, &index);
}

static void add_column(const struct revision *self, uint32_t column, struct schema *schema, struct table_state *state)
{
    const struct logged_column *logged = &self->relation->description.columns[column];
    struct field *field = &schema->fields[state->columns.count];
    field->name = arena_text(&schema->arena, logged->name);
    uint32_t index;
    const struct definition *example = find_example(self, column, &index);
    if (example) {
        field->type = example->schema->fields[index].type;
        field->native = arena_text(&schema->arena, example->schema->fields[index].native);
        ARRAY_PUSH(state->columns, example->state.columns.items[index]);
    } else {
        struct column_type type = type_catalog_resolve(self->types, logged->type, (int32_t)logged->modifier);
        field->type = type.type;
        char *native = arena_text(&schema->arena, self->type_names ? self->type_names[column] : "");
        utf8_scrub(native);
        field->native = native;
        ARRAY_PUSH(state->columns, type.state);
    }
}

/* The columns of a shuffled partition are put in the table's order, with those of a new name last. */
static void add_columns(const struct revision *self, bool shuffled, struct schema *schema, struct table_state *state)
{
    const struct description *description = &self->relation->description;
    const struct schema *old = self->old->schema;
    uint32_t *places = memory_zeroed(description->count, sizeof *places);
    for (uint32_t i = 0; shuffled && i < description->count; i++)
        places[i] = schema_find_name(old, description->columns[i].name);
    for (uint32_t place = 0; place <= (shuffled ? old->field_count : 0); place++)
        for (uint32_t i = 0; i < description->count; i++)
            if (places[i] == place)
                add_column(self, i, schema, state);
    free(places);
}

/* ---- Numbers and witnesses ---- */

static void take_witnesses(struct column_state *column, const struct column_state *from, bool early)
{
    column->version = from->version;
    column->default_id = from->default_id;
    column->early = early;
}

static void number_column(const struct revision *self, struct definition *next, uint32_t index, struct verdict *verdict)
{
    const struct definition *old = self->old;
    const struct definition *now = self->now;
    struct column_state *column = &next->state.columns.items[index];
    uint32_t number = next->schema->fields[index].id;
    if (number <= MAX_COLUMNS)
        next->state.facts.last_column = MAX(next->state.facts.last_column, number);

    uint32_t at = schema_find_id(old->schema, number, index);
    if (at < old->schema->field_count) {
        take_witnesses(column, &old->state.columns.items[at], old->state.columns.items[at].early);
        if (!compare_same_type(old, at, next, index) &&
            ((now && compare_files_differ(&old->state, &now->state)) || !compare_keeps_values(old, at, next, index)))
            verdict_add(verdict, ROWS_REWRITTEN, "the type of a column changed");
    } else if (now && (at = schema_find_id(now->schema, number, index)) < now->schema->field_count) {
        take_witnesses(column, &now->state.columns.items[at], true);
    } else {
        take_witnesses(column, &(struct column_state){0}, true);
    }
}

static void number_columns(const struct revision *self, struct rivals *rivals, struct schema *schema,
                           struct definition *next, struct verdict *verdict)
{
    id_list numbers;
    if (!align_columns(self->old, next, self->now, self->transaction, rivals, &numbers) && self->now)
        verdict_add(verdict, ROWS_REWRITTEN, "its columns changed in a way that cannot be retraced");
    for (uint32_t i = 0; i < schema->field_count; i++) {
        schema->fields[i].id = numbers.items[i];
        number_column(self, next, i, verdict);
    }
    free(numbers.items);
}

/* ---- The key ---- */

static void add_to_key(struct schema *schema, uint32_t index)
{
    if (!schema->fields[index].required)
        schema->key[schema->key_count++] = index;
    schema->fields[index].required = true;
}

/* The key stays while the log has it. Otherwise the replica identity is the key, or under FULL there is none. */
static void choose_key(const struct revision *self, bool leaf, struct schema *schema, struct verdict *verdict)
{
    const struct schema *old = self->old->schema;
    const struct description *description = &self->relation->description;
    for (uint32_t i = 0; i < old->key_count; i++) {
        uint32_t index = schema_find_id(schema, old->fields[old->key[i]].id, old->key[i]);
        if (index < schema->field_count)
            add_to_key(schema, index);
    }
    if (schema->key_count == old->key_count && (!leaf || description_logs_key(description, schema)))
        return;
    verdict_add(verdict, ROWS_REWRITTEN, "its key or its replica identity changed");
    while (schema->key_count)
        schema->fields[schema->key[--schema->key_count]].required = false;
    for (uint32_t i = 0; leaf && !description->whole_rows && i < description->count; i++)
        if (description->columns[i].in_identity)
            add_to_key(schema, schema_find_name(schema, description->columns[i].name));
}

/* ---- The whole ---- */

static struct relation_state adopt_leaf(const struct revision *self, struct verdict *verdict)
{
    uint32_t oid = self->relation->oid;
    const struct relation_state *leaf = self->now ? table_state_relation(&self->now->state, oid) : NULL;
    if (!leaf) /* it has left again, which the next comparison finds */
        return (struct relation_state){.oid = oid, .shuffled = true};
    *verdict = compare_new_leaf(&self->old->state, &self->now->state, leaf);
    return *leaf;
}

/* A name that the table no longer has is passed over, since a swap of two tables goes through a third. */
static const struct schema *choose_name(const struct revision *self)
{
    const struct description *description = &self->relation->description;
    const struct schema *now = self->now ? self->now->schema : NULL;
    bool reached = now && now->table == self->relation->oid && text_equal(now->space, description->space) &&
                   text_equal(now->name, description->name);
    return reached ? now : self->old->schema;
}

static bool same_columns(const struct definition *a, const struct definition *b)
{
    bool same = schema_same_shape(a->schema, b->schema);
    for (uint32_t i = 0; same && i < a->schema->field_count; i++)
        same = compare_same_type(a, i, b, i);
    return same;
}

/*
 * No copy can mend a table that is gone, and refusing its columns would lose its last changes. So their names are taken
 * at their word, as long as columns were only added at the end, or only dropped.
 */
static bool is_plain_change(const struct schema *old, const struct schema *next)
{
    uint32_t matched = 0;
    for (uint32_t i = 0; i < old->field_count && matched < next->field_count; i++)
        matched += old->fields[i].id == next->fields[matched].id;
    return matched == MIN(old->field_count, next->field_count);
}

bool revise_definition(const struct revision *revision, struct rivals *rivals, struct definition *next,
                       struct verdict *verdict)
{
    const struct definition *old = revision->old;
    const struct schema *named = choose_name(revision);
    struct schema *schema = schema_create(named->space, named->name, revision->relation->description.count);
    schema->table = old->schema->table;
    schema->note = arena_text(&schema->arena, old->schema->note);
    next->schema = schema;
    table_state_copy(&next->state, &old->state);
    next->state.columns.count = 0;

    *verdict = (struct verdict){0};
    bool doubted = rivals_live(rivals);
    const struct relation_state *known = table_state_relation(&old->state, revision->relation->oid);
    struct relation_state relation = known ? *known : adopt_leaf(revision, verdict);
    if (!known)
        table_state_add_partition(&next->state, relation);
    add_columns(revision, relation.shuffled, schema, &next->state);
    number_columns(revision, rivals, schema, next, verdict);
    choose_key(revision, !relation.partitioned, schema, verdict);
    if (!revision->now && (doubted || !is_plain_change(old->schema, schema)))
        verdict_add(verdict, ROWS_REWRITTEN, "its columns changed before it was dropped");
    bool differs = !known || !same_columns(old, next) || !text_equal(named->space, old->schema->space) ||
                   !text_equal(named->name, old->schema->name) || verdict->effect != ROWS_KEPT;
    if (revision->now) {
        labels_adopt(&next->state, &revision->now->state);
        struct verdict ahead = compare_definitions(old, revision->now);
        if (ahead.effect == ROWS_REWRITTEN)
            verdict_add(verdict, ahead.effect, ahead.reason);
    }
    return differs;
}
