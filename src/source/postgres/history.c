#include "source/postgres/history.h"

#include "source/postgres/describe.h"
#include "source/postgres/fill.h"
#include "source/postgres/labels.h"
#include "source/postgres/revise.h"

/* The whole stream waits for it, and a partition that stays locked is taken to have rows. */
#define SIZE_LOCK_TIMEOUT "1s"
#define RELATIONS_PER_LOOK 16

/* Leaves `now` empty if the table is gone. */
static bool read_definition(struct source *source, const struct followed *table, struct definition *now,
                            struct error *err)
{
    const struct schema *schema;
    if (!describe_one(source, (uint32_t)table->definition.schema->table, &schema, err))
        return false;
    bool ok = !schema || definition_open(now, schema, err);
    schema_release(schema);
    return ok;
}

/* ---- A description in the log ---- */

/* Reads what neither definition tells of the description's types, and gives `names` an entry for each column. */
static bool load_types(struct source *source, const struct revision *revision, struct type_catalog *types,
                       text_list *names, struct error *err)
{
    const struct description *description = &revision->relation->description;
    id_list unknown = {0};
    bool ok = true;
    for (uint32_t i = 0; ok && i < description->count; i++) {
        const struct logged_column *column = &description->columns[i];
        ARRAY_PUSH(*names, NULL);
        if (revise_knows_type(revision, i))
            continue;
        ARRAY_PUSH(unknown, column->type);
        ok = pg_run(&source->pg, err, "SELECT format_type('%u', %d)", column->type, (int32_t)column->modifier);
        names->items[i] = ok ? text_copy(pg_text(source->pg.result, 0, 0)) : NULL;
    }
    if (ok && unknown.count) {
        ok = session_begin_read(source, VIEW_STEADY, NULL, err) && type_catalog_load(&source->pg, &unknown, types, err);
        ok = session_end_read(source, ok, err);
    }
    free(unknown.items);
    return ok;
}

static bool give_revision(struct source *source, const struct step *step, const struct revision *revision,
                          struct definition *next, struct verdict verdict, struct error *err)
{
    struct batch *fill;
    if (!fill_read(&source->pg, revision->old, next, revision->now, &fill, err))
        return false;
    if (fill)
        labels_note(&next->state, fill);
    definition_seal(next);
    following_change(step->following, step->table, next, verdict, fill);
    return true;
}

/* Sets `*gap` to why the log may lack changes, if it may. */
static bool retrace(struct source *source, const struct step *step, const char **gap, struct error *err)
{
    struct definition now = {0};
    struct definition next = {0};
    struct type_catalog types = {0};
    text_list type_names = {0};
    struct verdict verdict;
    bool ok = read_definition(source, step->table, &now, err);
    struct revision revision = {&step->table->definition, now.schema ? &now : NULL, step->relation, &types,
                                step->transaction};
    ok = ok && load_types(source, &revision, &types, &type_names, err);
    revision.type_names = type_names.items;
    if (ok && revise_definition(&revision, &step->table->rivals, &next, &verdict)) {
        *gap = verdict.gap ? verdict.reason : NULL;
        ok = *gap || give_revision(source, step, &revision, &next, verdict, err);
    }
    type_catalog_free(&types);
    text_list_clear(&type_names);
    definition_free(&next);
    definition_free(&now);
    return ok;
}

static bool has_same_name(const struct followed *table, const struct relation *relation)
{
    const struct schema *schema = table->definition.schema;
    return relation->oid != schema->table || (text_equal(schema->space, relation->description.space) &&
                                              text_equal(schema->name, relation->description.name));
}

/* A description that fits can mean other columns only if some have been added. */
static bool examine(struct source *source, const struct step *step, uint32_t last_column, struct error *err)
{
    struct followed *table = step->table;
    struct claim *claim = relation_claim(step->relation, table);
    const char *gap = NULL;
    bool plain = claim && claim_bind(claim, step->relation) && has_same_name(table, step->relation) &&
                 last_column <= table->definition.state.facts.last_column && !rivals_live(&table->rivals);
    if (!plain && !retrace(source, step, &gap, err))
        return false;
    if (gap)
        following_end(step->following, table, EVENT_STALE, gap);
    else
        following_conclude(step->following, table, step->relation);
    return true;
}

/* The transaction may have altered the table itself. Any other that did was visible before this one could write. */
static bool answer_description(struct source *source, enum step_kind kind, const struct step *step, bool *early,
                               struct error *err)
{
    struct pg *pg = &source->pg;
    struct relation *relation = step->relation;
    if (!pg_run(pg, err,
                "SELECT pg_current_snapshot(), pg_partition_root('%u')::oid,"
                " (SELECT relnatts FROM pg_class WHERE oid = '%u')",
                relation->oid, kind == STEP_EXAMINE ? (uint32_t)step->table->definition.schema->table : 0))
        return false;
    *early = !snapshot_sees(pg_text(pg->result, 0, 0), step->transaction);
    if (*early)
        return true;
    if (kind == STEP_EXAMINE)
        return examine(source, step, (uint32_t)pg_number(pg->result, 0, 2), err);
    relation->root = (uint32_t)pg_number(pg->result, 0, 1);
    relation->root_known = true;
    return true;
}

/* ---- A definition that the stream has reached ---- */

static bool is_lasting(const struct source *source, const struct error *err)
{
    return !*source->pg.sqlstate || (err->kind == ERROR_TRANSIENT && !text_equal(source->pg.sqlstate, "55P03"));
}

/* A partition that is published and still has no page has had no row that the log could lack. */
static bool admit_empty_leaf(struct source *source, struct relation_state *leaf, bool *empty, struct error *err)
{
    struct pg *pg = &source->pg;
    struct publication publication;
    *empty = false;
    if (!publication_read(source, &publication, err))
        return false;
    if (publication.managed && leaf->listable && !leaf->listing &&
        !publication_add(source, &(id_list){&leaf->oid, 1}, err))
        return !is_lasting(source, err);
    if (!pg_run(pg, err,
                "SET LOCAL lock_timeout = '" SIZE_LOCK_TIMEOUT "'; SELECT pg_relation_size('%u') = 0,"
                " (SELECT oid FROM pg_publication_rel WHERE prrelid = '%u' AND prpubid = '%u')",
                leaf->oid, leaf->oid, publication.oid))
        return !is_lasting(source, err);
    leaf->listing = (uint32_t)pg_number(pg->result, 0, 1);
    *empty = pg_flag(pg->result, 0, 0) && (leaf->listing || leaf->cover);
    return true;
}

static bool admit_new_leaves(struct source *source, const struct definition *old, struct definition *next,
                             struct verdict *verdict, struct error *err)
{
    for (size_t i = 0; !verdict->gap && i < next->state.relations.count; i++) {
        struct relation_state *leaf = &next->state.relations.items[i];
        if (leaf->partitioned || table_state_relation(&old->state, leaf->oid))
            continue;
        struct verdict doubt = compare_new_leaf(&old->state, &next->state, leaf);
        bool empty = true;
        if (doubt.effect != ROWS_KEPT && !admit_empty_leaf(source, leaf, &empty, err))
            return false;
        if (!empty && doubt.gap)
            verdict_add_gap(verdict, doubt.reason);
        else if (!empty)
            verdict_add(verdict, doubt.effect, doubt.reason);
    }
    return true;
}

static bool reach(struct source *source, const struct step *step, const struct definition *now, struct error *err)
{
    struct followed *table = step->table;
    struct definition next;
    struct batch *fill = NULL;
    definition_copy(&next, now);
    struct verdict verdict = compare_definitions(&table->definition, now);
    if (rivals_live(&table->rivals))
        verdict_add(&verdict, ROWS_REWRITTEN, RIVALS_REASON);
    /* Publishing such a table's partition could make its application's updates fail. */
    for (size_t i = 0; now->schema->problem && i < next.state.relations.count; i++)
        next.state.relations.items[i].listable = false;
    bool ok = admit_new_leaves(source, &table->definition, &next, &verdict, err) &&
              (verdict.gap || fill_read(&source->pg, &table->definition, &next, &next, &fill, err));
    definition_seal(&next);
    if (ok && verdict.gap)
        following_end(step->following, table, EVENT_STALE, verdict.reason);
    else if (ok)
        following_change(step->following, table, &next, verdict, fill);
    definition_free(&next);
    return ok;
}

/* The catalog may be ahead of the stream again, so only the name is taken from it. */
static void rename_only(const struct step *step, const struct definition *now)
{
    struct verdict verdict = compare_definitions(&step->table->definition, now);
    if (rivals_live(&step->table->rivals))
        verdict_add(&verdict, ROWS_REWRITTEN, RIVALS_REASON);
    struct definition next;
    struct schema *schema = definition_copy(&next, &step->table->definition);
    schema->space = arena_text(&schema->arena, now->schema->space);
    schema->name = arena_text(&schema->arena, now->schema->name);
    definition_seal(&next);
    following_change(step->following, step->table, &next, verdict, NULL);
}

static bool answer_expectation(struct source *source, const struct step *step, struct error *err)
{
    struct followed *table = step->table;
    struct definition now = {0};
    const struct schema *listed = table->expected.now;
    bool ok = listed ? definition_open(&now, listed, err) && reach(source, step, &now, err)
                     : read_definition(source, table, &now, err);
    if (ok && !listed && now.schema)
        rename_only(step, &now);
    else if (ok && !listed && rivals_live(&table->rivals))
        following_restate(step->following, table, ROWS_REWRITTEN, RIVALS_REASON);
    else if (ok && !listed)
        following_end(step->following, table, EVENT_DROP, NULL);
    definition_free(&now);
    return ok;
}

bool history_answer(struct source *source, enum step_kind kind, const struct step *step, bool *early, struct error *err)
{
    *early = false;
    bool ok = kind == STEP_EXPECTED ? answer_expectation(source, step, err)
                                    : answer_description(source, kind, step, early, err);
    return ok || error_wrap(err, "following a change of schema");
}

/* ---- Relations that are gone ---- */

/* One that queries do not see may also be so new that the transaction which described it is not visible yet. */
static bool look_for_drops(struct pg *pg, struct following *following, const id_list *oids, struct error *err)
{
    struct arena arena = {0};
    bool ok = pg_run(pg, err,
                     "SELECT id, pg_current_snapshot(), pg_current_wal_insert_lsn() FROM unnest('%s'::oid[]) id"
                     " WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = id)",
                     id_list_array(oids, &arena));
    arena_free(&arena);
    following->bystanders = oids->count;
    for (int row = 0; ok && row < PQntuples(pg->result); row++) {
        struct relation *relation = following_relation(following, (uint32_t)pg_number(pg->result, row, 0));
        if (relation->description.name && !snapshot_sees(pg_text(pg->result, row, 1), relation->described_by))
            continue;
        relation->gone_by = lsn_parse(pg_text(pg->result, row, 2));
        following->bystanders--;
    }
    return ok;
}

bool history_note_drops(struct source *source, struct following *following, struct error *err)
{
    id_list oids = {0};
    for (size_t i = 0; i < following->relations.count; i++)
        if (!following->relations.items[i]->claims.count && !following->relations.items[i]->gone_by)
            ARRAY_PUSH(oids, following->relations.items[i]->oid);
    bool ok = oids.count < 2 * following->bystanders + RELATIONS_PER_LOOK ||
              look_for_drops(&source->pg, following, &oids, err) || error_wrap(err, "looking for dropped tables");
    free(oids.items);
    return ok;
}
