#include "target/sql/replace.h"

#include "target/inplace/copies.h"
#include "target/sql/fit.h"
#include "target/sql/session.h"
#include "target/sql/settle.h"
#include "target/sql/stage.h"

const char *shard_condition(const struct target_table *table, const char *shard, struct arena *arena)
{
    const struct dialect *dialect = table->target->dialect;
    return shard ? arena_format(arena, "%s = %s",
                                dialect->quote(arena, relation_by_id(&table->home, table->base.shard_id)->name),
                                dialect->quote_text(arena, shard))
                 : "true";
}

bool fill_apply(const struct applying *work, const struct step *step, struct error *err)
{
    const struct target_table *table = table_of(work->table);
    const struct dialect *dialect = table->target->dialect;
    const struct relation *home = &table->home;
    struct arena arena = {0};
    struct buffer statement = {0};
    pick_list picks = pick_written(home, step->values->schema, true);
    buffer_printf(&statement, "UPDATE %s SET", home->quoted);
    for (size_t i = 0; i < picks.count; i++) {
        buffer_printf(&statement, "%s %s = ", i ? "," : "", dialect->quote(&arena, picks.items[i].column->name));
        dialect->put_literal(&statement, step->values, picks.items[i], 0);
    }
    buffer_printf(&statement, " WHERE %s", shard_condition(table, step->shard, &arena));
    if (step->unless_id)
        buffer_printf(&statement, " AND %s IS NOT TRUE",
                      dialect->quote(&arena, relation_by_id(home, step->unless_id)->name));
    struct row_set set = {&table->target->main, home, picks, step->values, {&(uint32_t){0}, 1}};
    bool ok = !picks.count || (fit_check(set, err) && link_read(set.link, buffer_text(&statement), NULL, NULL, err));
    free(picks.items);
    buffer_free(&statement);
    arena_free(&arena);
    return ok;
}

/* ---- A shadow that becomes the table ---- */

/* Its key fails if a row has moved during the copy, and was read twice. */
bool replace_by_shadow(struct inplace_table *base, char *const *tokens, size_t count, bool *taken, struct error *err)
{
    struct target_table *table = table_of(base);
    struct target *target = table->target;
    struct shares shares = {0};
    /* After its commit, a name that is taken would cost all tables a restart. */
    bool ok = (!table->is_new || settle_check_name(table, err)) && shares_add(&shares, tokens, count, err);
    *taken = ok && shares.all.count == 1 && !table->home.exists && !table->base.shard_id;
    for (size_t i = 0; i < shares.all.count; i++)
        *taken = stage_close_shadow(target, &shares.all.items[i], table) && *taken;
    if (*taken) {
        relation_free(&table->home);
        ok = session_side(target, err) && relation_inspect(&table->home, &target->side, shares.all.items->place.space,
                                                           shares.all.items->place.name, err);
        layout_bind_work(table, table->base.schema, &table->home);
        table->home_is_shadow = true;
        *taken = ok && table->home.exists && layout_add_index(table, table->base.schema, err);
        ok = ok && (*taken || !table->home.exists || target->side.refusal == REFUSAL_VALUE ||
                    session_blame_table(&target->side, err));
        if (!*taken) {
            relation_free(&table->home);
            table->home_is_shadow = false;
        }
    }
    shares_free(&shares);
    return ok;
}

/* ---- Reading shadows ---- */

static const char *share_condition(const struct share *share, struct arena *arena)
{
    struct buffer numbers = {0};
    for (size_t i = 0; i < share->chunks.count; i++)
        buffer_printf(&numbers, "%s%d", i ? "," : "", share->chunks.items[i]);
    const char *condition = arena_format(arena, CHUNK_COLUMN " IN (%s)", buffer_text(&numbers));
    buffer_free(&numbers);
    return condition;
}

static bool open_shadow(const struct target_table *table, const struct schema *schema, const struct share *share,
                        struct link *link, struct relation *shadow, struct error *err)
{
    bool ok = relation_inspect(shadow, link, share->place.space, share->place.name, err) &&
              (shadow->exists ||
               error_set(err, ERROR_STALE, "the table %s, which had copied rows, has gone", shadow->quoted));
    layout_bind_work(table, schema, shadow);
    return ok;
}

struct some_shares {
    const struct target_table *table;
    const struct share *items;
    size_t count;
};

static bool read_shares(void *self, struct wanted wanted, struct error *err)
{
    const struct some_shares *shares = self;
    struct target *target = shares->table->target;
    bool ok = true;
    for (size_t i = 0; ok && i < shares->count; i++) {
        const struct share *share = &shares->items[i];
        struct link *link;
        struct relation shadow = {0};
        ok = session_borrow(target, &link, err) && open_shadow(shares->table, wanted.schema, share, link, &shadow, err);
        struct reading reading = reading_of(&shadow, wanted);
        ok = ok && rows_read(link, &shadow, share_condition(share, &shadow.arena), reading, err);
        free(reading.picks.items);
        relation_free(&shadow);
        session_give_back(target, link);
    }
    return ok;
}

/* ---- Copying within the server ---- */

static const char *copy_statement(const struct target_table *table, const struct step *step,
                                  const struct relation *shadow, const struct share *share, struct arena *arena)
{
    const struct dialect *dialect = table->target->dialect;
    const struct relation *home = &table->home;
    pick_list from = {0};
    pick_list to = pick_written(home, step->schema, false);
    for (size_t i = 0; i < to.count; i++) {
        const struct sql_column *column = relation_by_id(shadow, to.items[i].column->id);
        if (column) {
            to.items[from.count] = to.items[i];
            ARRAY_PUSH(from, (struct pick){0, column});
        }
    }
    to.count = from.count;
    pick_list key = pick_key(home, step->schema);
    const char *first = arena_format(arena, "%s.%s", home->quoted, dialect->quote(arena, key.items->column->name));
    const char *statement = arena_format(arena, "INSERT INTO %s (%s) SELECT %s FROM %s WHERE %s%s", home->quoted,
                                         pick_names(dialect, to, arena), pick_names(dialect, from, arena),
                                         shadow->quoted, share_condition(share, arena),
                                         layout_is_keyed_by(table, step->schema)
                                             ? dialect->skip_duplicates(arena, pick_names(dialect, key, arena), first)
                                             : "");
    free(key.items);
    free(from.items);
    free(to.items);
    return statement;
}

/* The server's casts are not ours: one of char(n) to text drops the padding. */
static bool has_same_types(const struct relation *shadow, const struct relation *home)
{
    for (const struct sql_column *from = shadow->columns.items; from < shadow->columns.items + shadow->columns.count;
         from++) {
        const struct sql_column *to = from->id ? relation_by_id(home, from->id) : NULL;
        if (to && !text_equal(from->stored_as, to->stored_as))
            return false;
    }
    return true;
}

/* If the server cannot do it alone, the rows come through here, where those at fault are found. */
static bool copy_share(const struct applying *work, const struct step *step, const struct share *share,
                       struct error *err)
{
    struct target_table *table = table_of(work->table);
    struct link *link = &table->target->main;
    struct copied copied = {read_shares, &(struct some_shares){table, share, 1}};
    if (table->base.adopted || table->home.index.is_lax || table->home.has_other_unique_index)
        return copies_pour(work, step, copied, err);
    struct relation shadow;
    table->target->has_read_shadows = true;
    bool ok = open_shadow(table, step->schema, share, link, &shadow, err) && link_run(link, err, "SAVEPOINT copying");
    if (ok && !(has_same_types(&shadow, &table->home) &&
                link_run(link, err, "%s", copy_statement(table, step, &shadow, share, &shadow.arena))))
        ok = link->is_open && link_run(link, err, "ROLLBACK TO SAVEPOINT copying") &&
             copies_pour(work, step, copied, err);
    relation_free(&shadow);
    return ok && link_run(link, err, "RELEASE SAVEPOINT copying");
}

bool replace_apply(const struct applying *work, const struct step *step, struct error *err)
{
    struct target_table *table = table_of(work->table);
    struct shares shares = {0};
    bool ok = shares_add(&shares, step->tokens.items, step->tokens.count, err);
    if (copies_need_matching(work->table, step)) {
        struct some_shares all = {table, shares.all.items, shares.all.count};
        ok = ok && copies_match(work, step, (struct copied){read_shares, &all}, err);
    } else {
        ok = ok && (step->keeping == KEEP_BOTH ||
                    link_run(&table->target->main, err, "DELETE FROM %s WHERE %s", table->home.quoted,
                             shard_condition(table, step->shard, &shares.arena)));
        for (size_t i = 0; ok && i < shares.all.count; i++)
            ok = copy_share(work, step, &shares.all.items[i], err);
    }
    shares_free(&shares);
    return ok;
}
