#include "source/postgres/compare.h"

#include "source/postgres/labels.h"

void verdict_add(struct verdict *verdict, enum row_effect effect, const char *reason)
{
    if (effect > verdict->effect)
        *verdict = (struct verdict){.effect = effect, .reason = reason};
}

void verdict_add_gap(struct verdict *verdict, const char *reason)
{
    if (!verdict->gap)
        *verdict = (struct verdict){ROWS_REWRITTEN, true, reason};
}

/* ---- Columns ---- */

bool compare_files_differ(const struct table_state *old, const struct table_state *now)
{
    for (size_t i = 0; i < old->relations.count; i++) {
        const struct relation_state *relation = table_state_relation(now, old->relations.items[i].oid);
        if (relation && relation->file != old->relations.items[i].file)
            return true;
    }
    return false;
}

bool compare_same_type(const struct definition *a, uint32_t in_a, const struct definition *b, uint32_t in_b)
{
    const struct column_state *one = &a->state.columns.items[in_a];
    const struct column_state *other = &b->state.columns.items[in_b];
    return one->declared == other->declared && one->modifier == other->modifier;
}

/* Some types share their stored form and print differently, as cidr and inet do. */
bool compare_keeps_values(const struct definition *old, uint32_t in_old, const struct definition *now, uint32_t in_now)
{
    const struct column_state *from = &old->state.columns.items[in_old];
    const struct column_state *to = &now->state.columns.items[in_now];
    return from->codec == to->codec &&
           type_widens(old->schema->fields[in_old].type, now->schema->fields[in_now].type) &&
           (from->base == to->base || (from->codec == PG_TEXT && from->base != PG_XML_OID));
}

static bool has_shuffled(const struct table_state *state)
{
    for (size_t i = 0; i < state->relations.count; i++)
        if (state->relations.items[i].shuffled)
            return true;
    return false;
}

/*
 * ALTER COLUMN TYPE with new values changes both the files and the column's row, and nothing else must. Where there is
 * a default, that is the better witness: the first VACUUM FULL after ADD COLUMN ... DEFAULT also replaces the row.
 */
static void compare_columns(const struct definition *old, const struct definition *now, struct verdict *verdict)
{
    bool new_files = compare_files_differ(&old->state, &now->state);
    bool touched = old->schema->field_count != now->schema->field_count ||
                   old->state.facts.last_column != now->state.facts.last_column;
    for (uint32_t i = 0; i < now->schema->field_count; i++) {
        uint32_t number = now->schema->fields[i].id;
        uint32_t at = schema_find_id(old->schema, number, i);
        if (at == old->schema->field_count) {
            if (number <= old->state.facts.last_column)
                verdict_add(verdict, ROWS_REWRITTEN, "a column that the log lacked is part of it now");
            continue;
        }
        const struct column_state *before = &old->state.columns.items[at];
        const struct column_state *after = &now->state.columns.items[i];
        bool replaced = before->version != after->version;
        touched |= replaced || before->early;
        if (!compare_keeps_values(old, at, now, i))
            verdict_add(verdict, ROWS_REWRITTEN, "the type of a column changed");
        else if (before->parts != after->parts)
            verdict_add(verdict, ROWS_REWRITTEN, "a composite type, or an enum inside another type, changed");
        else if (new_files && replaced && (!before->default_id || before->default_id != after->default_id))
            verdict_add(verdict, ROWS_REWRITTEN, "ALTER TABLE may have rewritten its values");
    }
    /* Such a partition is matched to the table by column name, so names that were swapped for a while go unseen. */
    if (touched && has_shuffled(&old->state))
        verdict_add(verdict, ROWS_REWRITTEN, "its columns changed, and a partition has them in another order");
    if (!labels_hold(&old->state, &now->state))
        verdict_add(verdict, ROWS_REWRITTEN, "an enum label was renamed, or may have been");
}

static bool same_key(const struct definition *old, const struct definition *now)
{
    const struct table_facts *before = &old->state.facts;
    const struct table_facts *after = &now->state.facts;
    bool same = old->schema->key_count == now->schema->key_count;
    for (uint32_t i = 0; same && i < now->schema->key_count; i++)
        same = old->schema->fields[old->schema->key[i]].id == now->schema->fields[now->schema->key[i]].id;
    return same && (before->key_constraint == after->key_constraint ||
                    (before->key_file && before->key_file == after->key_file));
}

/* ---- Partitions and the publication ---- */

/*
 * A relation that is published only as part of something larger can be unlogged for a while. That replaces its TOAST
 * table, if it has one, which TRUNCATE and VACUUM FULL keep.
 */
static void compare_leaf(const struct table_facts *facts, const struct relation_state *old,
                         const struct relation_state *now, struct verdict *verdict)
{
    bool listed = old->listing && old->listing == now->listing;
    if (facts->publication && !listed && (!old->cover || old->cover != now->cover))
        verdict_add_gap(verdict, "it, or a partition, left the publication");
    if (old->file == now->file)
        return;
    if (facts->publication && !listed && (!old->toast || old->toast != now->toast))
        verdict_add(verdict, ROWS_REWRITTEN, "it was rewritten, and may have been unlogged for a while");
    if (facts->via_root && old->attachment)
        verdict_add(verdict, ROWS_DROPPED, "a partition was truncated or rewritten, which the publication leaves out");
}

static void compare_relations(const struct table_state *old, const struct table_state *now, struct verdict *verdict)
{
    if (old->facts.publication != now->facts.publication)
        verdict_add_gap(verdict, "the publication's options changed");
    for (size_t i = 0; i < old->relations.count; i++) {
        const struct relation_state *before = &old->relations.items[i];
        const struct relation_state *after = table_state_relation(now, before->oid);
        if (after && after->attachment != before->attachment)
            verdict_add(verdict, ROWS_REWRITTEN, "a partition was detached and attached again");
        if (before->partitioned)
            continue;
        if (after)
            compare_leaf(&old->facts, before, after, verdict);
        else
            verdict_add(verdict, ROWS_DROPPED, "a partition was dropped or detached");
    }
}

struct verdict compare_new_leaf(const struct table_state *old, const struct table_state *now,
                                const struct relation_state *leaf)
{
    struct verdict verdict = {0};
    const struct relation_state *root = old->relations.items;
    if (!leaf->cover || (leaf->cover != root->listing && leaf->cover != root->cover))
        verdict_add_gap(&verdict, "a new partition had rows before it was published");
    bool born = leaf->born;
    for (size_t i = 0; i < now->relations.count; i++) {
        const struct relation_state *branch = &now->relations.items[i];
        born &= !branch->partitioned || branch->born || table_state_relation(old, branch->oid);
    }
    if (!born)
        verdict_add(&verdict, ROWS_REWRITTEN, "a partition was attached, and may have had rows");
    /* A relation's first file is named after it. */
    if (leaf->file != leaf->oid)
        verdict_add(&verdict, ROWS_REWRITTEN, "a new partition was rewritten or truncated");
    return verdict;
}

struct verdict compare_definitions(const struct definition *old, const struct definition *now)
{
    struct verdict verdict = {0};
    compare_columns(old, now, &verdict);
    if (!same_key(old, now))
        verdict_add(&verdict, ROWS_REWRITTEN, "its key changed, or was dropped and added again");
    compare_relations(&old->state, &now->state, &verdict);
    return verdict;
}

/* The stream judges by the state too, so even a harmless change of that has to reach it, in order. */
enum schema_change compare_tables(const struct schema *old, const struct schema *now, const char **reason)
{
    if (old == now)
        return SCHEMA_SAME;
    if (old->table == now->table && text_equal(old->driver_state, now->driver_state) && schema_same_shape(old, now) &&
        text_equal(old->space, now->space) && text_equal(old->name, now->name))
        return text_equal(old->note, now->note) ? SCHEMA_SAME : SCHEMA_REFRESHED;

    struct error unreadable;
    struct definition before = {0};
    struct definition after = {0};
    struct verdict verdict = {ROWS_REWRITTEN, true, "its stored description cannot be read"};
    if (old->table != now->table)
        verdict.reason = "another table took its name";
    else if (definition_open(&before, old, &unreadable) && definition_open(&after, now, &unreadable))
        verdict = compare_definitions(&before, &after);
    definition_free(&before);
    definition_free(&after);
    if (verdict.effect == ROWS_KEPT)
        return SCHEMA_AHEAD;
    *reason = verdict.reason;
    return verdict.effect == ROWS_DROPPED ? SCHEMA_SHRUNK : SCHEMA_CHANGED;
}
