/*
 * Chores are an object. `space` and `name` say where the table is. `columns` lists Calve's columns in order, each
 * with its next name or null. `displaces` drops what holds its name first, and `drops` drops it too. With
 * `signed`, a table there that lacks Calve's signature is someone else's.
 */
#include "target/sql/settle.h"

#include "base/fault.h"
#include "target/sql/layout.h"
#include "target/sql/session.h"

static const char *next_name(const struct schema *schema, const struct sql_column *column)
{
    uint32_t index = schema_find_id(schema, column->id, 0);
    if (column->id)
        return index < schema->field_count ? schema->fields[index].name : NULL;
    bool is_leftover = text_starts_with(column->name, NEW_COLUMN_PREFIX) || text_equal(column->name, CHUNK_COLUMN);
    return is_leftover ? NULL : column->name;
}

char *settle_plan(const struct target_table *table, bool drops)
{
    const struct relation *home = &table->home;
    struct arena arena = {0};
    struct place place = layout_place(table->target, table->base.schema->space, table->base.schema->name, &arena);
    bool any = drops || !text_equal(place.space, home->space) || !text_equal(place.name, home->name);
    json_t *columns = json_array();
    for (const struct sql_column *column = home->columns.items; column < home->columns.items + home->columns.count;
         column++) {
        const char *name = next_name(table->base.schema, column);
        any = any || !text_equal(name, column->name);
        if (column->id || !name)
            json_array_append_new(columns, json_pack("[ss?]", column->name, name));
    }
    json_t *chores = json_pack("{ss ss so sb sb sb}", "space", home->space, "name", home->name, "columns", columns,
                               "displaces", table->displaces, "drops", drops, "signed", layout_is_signed(table));
    char *text = any ? json_dumps(chores, JSON_COMPACT) : NULL;
    json_decref(chores);
    arena_free(&arena);
    return text;
}

/* After any change the old names are no longer all there in their order, since new columns come under work names. */
static bool rename_columns(struct link *link, const struct relation *home, const json_t *columns, struct arena *arena,
                           struct error *err)
{
    const char **names = arena_alloc(arena, home->columns.count, sizeof *names);
    size_t met = 0;
    bool any = false;
    for (size_t i = 0; i < home->columns.count; i++) {
        const json_t *pair = json_array_get(columns, met);
        const char *name = home->columns.items[i].name;
        bool is_listed = text_equal(json_string_value(json_array_get(pair, 0)), name);
        names[i] = is_listed ? json_string_value(json_array_get(pair, 1)) : name;
        met += is_listed;
        any = any || !text_equal(names[i], name);
    }
    bool is_due = met == json_array_size(columns);
    return !is_due || !any || link_run(link, err, "%s", link->dialect->rename_columns(arena, home, names));
}

/* The table that was to be displaced may itself have been replaced by now. */
static bool may_displace(const struct target *target, bool displaces, const struct relation *holder)
{
    return displaces && (holder->is_signed || occupant_may_replace(target->config));
}

static bool check_name(struct target *target, struct place place, bool displaces, struct error *err)
{
    struct relation holder;
    bool ok = relation_inspect(&holder, &target->side, place.space, place.name, err) &&
              (!holder.exists || may_displace(target, displaces, &holder) || occupant_refuse_newcomer(err));
    relation_free(&holder);
    return ok;
}

bool settle_check_name(struct target_table *table, struct error *err)
{
    struct target *target = table->target;
    const struct schema *schema = table->base.schema;
    struct arena arena = {0};
    bool ok = session_side(target, err) &&
              check_name(target, layout_place(target, schema->space, schema->name, &arena), table->displaces, err);
    arena_free(&arena);
    return ok;
}

static bool displace(struct target *target, struct place place, struct error *err)
{
    struct relation holder;
    bool ok = relation_inspect(&holder, &target->side, place.space, place.name, err) &&
              (!holder.exists || !may_displace(target, true, &holder) ||
               link_run(&target->side, err, "DROP TABLE IF EXISTS %s", holder.quoted));
    relation_free(&holder);
    return ok;
}

/*
 * Moving comes last, so nothing is left to do for a table that is no longer at its home. Sets `*moves` if it has come
 * to that.
 */
static bool do_chores(struct target *target, const json_t *chores, struct place place, bool *moves, struct arena *arena,
                      struct error *err)
{
    struct link *link = &target->side;
    struct relation home, final;
    relation_init(&final, link->dialect, place.space, place.name);
    bool ok = relation_inspect(&home, link, json_text_at(chores, "space"), json_text_at(chores, "name"), err);
    bool drops = json_is_true(json_object_get(chores, "drops"));
    if (ok && home.exists && (home.is_signed || !json_is_true(json_object_get(chores, "signed")))) {
        ok = (drops || rename_columns(link, &home, json_object_get(chores, "columns"), arena, err)) &&
             (!json_is_true(json_object_get(chores, "displaces")) || displace(target, place, err));
        fault_point("target.half_settled");
        *moves = ok && !drops && !text_equal(home.quoted, final.quoted);
        if (ok && drops)
            ok = link_run(link, err, "DROP TABLE %s", home.quoted);
        else if (*moves)
            ok = link_make_space(link, place.space, err) &&
                 link_run(link, err, "%s", link->dialect->move(arena, &home, place.space, place.name));
    }
    relation_free(&home);
    relation_free(&final);
    return ok;
}

bool settle_table(struct target *target, const struct listed *listed, struct error *err)
{
    struct link *side = &target->side;
    struct arena arena = {0};
    struct listed done = *listed;
    done.chores = "";
    json_t *chores = NULL;
    struct place place = layout_place(target, listed->space, listed->name, &arena);
    bool moves = false;
    bool together = target->dialect->has_ddl_transactions;
    bool ok = json_parse_stored(listed->chores, "the list of a table's chores", &chores, err) &&
              ((json_text_at(chores, "space") && json_text_at(chores, "name")) ||
               error_set(err, ERROR_FAILED, "the list of its chores is damaged")) &&
              session_side(target, err) && (!together || link_run(side, err, "BEGIN")) &&
              do_chores(target, chores, place, &moves, &arena, err);
    bool failed_to_move = !ok && moves;
    fault_point("target.settled");
    ok = ok && (together || link_run(side, err, "BEGIN")) &&
         record_put_tables(target, side, (listed_list){&done, 1},
                           (listed_list){&done, !json_is_true(json_object_get(chores, "drops"))}, err);
    ok = link_end(side, ok, err);
    struct error taken;
    if (failed_to_move && side->is_open && !check_name(target, place, false, &taken) && taken.kind == ERROR_TABLE)
        *err = taken;
    json_decref(chores);
    arena_free(&arena);
    if (!ok && err->kind == ERROR_FAILED)
        return error_wrap(err,
                          "the rows of %s.%s are committed, but its name or columns cannot be changed to match. "
                          "Remove the cause in the target, and start the task again",
                          listed->space, listed->name);
    return ok;
}

bool settle_all(struct target *target, struct error *err)
{
    struct arena arena = {0};
    listed_list all = {0};
    bool ok = record_find_tables(target, NULL, NULL, &arena, &all, err);
    for (size_t i = 0; ok && i < all.count; i++)
        if (*all.items[i].chores && text_equal(all.items[i].task, target->config->task))
            ok = settle_table(target, &all.items[i], err) || err->kind == ERROR_TABLE;
    free(all.items);
    arena_free(&arena);
    return ok;
}
