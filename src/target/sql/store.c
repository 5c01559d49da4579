#include "target/sql/store.h"

#include "model/key.h"
#include "target/sql/layout.h"
#include "target/sql/record.h"
#include "target/sql/replace.h"
#include "target/sql/session.h"
#include "target/sql/table.h"

/* ---- The transaction ---- */

static bool conform(struct inplace_table *table, const struct schema *schema, struct error *err)
{
    return layout_conform(table_of(table), schema, err);
}

static bool enter(struct inplace_table *table, struct error *err)
{
    return table_enter(table_of(table), err);
}

static void roll_back(struct inplace_target *target)
{
    session_end((struct target *)target, false, NULL);
}

static void blame(struct inplace_target *target, struct error *err)
{
    session_blame_table(&((struct target *)target)->main, err);
}

/* ---- Keys that the server blurs ---- */

static bool key_blurs(const struct relation *home, const struct schema *schema)
{
    pick_list key = pick_key(home, schema);
    bool blurs = false;
    for (size_t i = 0; i < key.count; i++)
        blurs = blurs || key.items[i].column->blurs;
    free(key.items);
    return blurs;
}

struct spelling {
    struct map wanted; /* by key, its place in a list of rows */
    row_list found;
};

static bool take_exact_keys(void *self, const struct batch *stored, struct error *err)
{
    (void)err;
    struct spelling *spelling = self;
    struct key_entry *keys = memory_resize(NULL, stored->rows, sizeof *keys);
    key_entries(stored, 0, 0, keys);
    for (uint32_t row = 0; row < stored->rows; row++) {
        keys[row].row = 0;
        const uint32_t *wanted = map_put(&spelling->wanted, MAP_KEY(keys[row]), NULL);
        if (wanted)
            ARRAY_PUSH(spelling->found, *wanted);
    }
    free(keys);
    return true;
}

/* Where the server takes "a" for "A", the other's row stays, and the row that comes is refused as a duplicate. */
static bool delete_exact_keys(struct row_set set, struct error *err)
{
    struct spelling spelling = {0};
    struct key_entry *keys = memory_resize(NULL, set.batch->rows, sizeof *keys);
    key_entries(set.batch, 0, 0, keys);
    for (uint32_t *row = set.rows.items; row < set.rows.items + set.rows.count; row++) {
        keys[*row].row = 0;
        map_put(&spelling.wanted, MAP_KEY(keys[*row]), row);
    }
    bool ok =
        rows_read_matching(set, (struct reading){set.batch->schema, set.picks, {take_exact_keys, &spelling}}, err);
    set.rows = spelling.found;
    ok = ok && rows_delete(set, err);
    free(spelling.found.items);
    map_free(&spelling.wanted);
    free(keys);
    return ok;
}

/* ---- Tables ---- */

static struct traits traits(const struct inplace_table *base, const struct schema *schema)
{
    const struct target_table *table = table_of(base);
    return (struct traits){.finds_keys = true,
                           .is_plain = layout_is_keyed_by(table, schema) && !table->home.index.is_lax &&
                                       !table->home.has_other_unique_index && !key_blurs(&table->home, schema),
                           .upserts = table->target->dialect->upserts,
                           .locator = table->home.locator.type};
}

static bool is_searchable(const struct inplace_table *table, const struct field *field)
{
    const struct sql_column *column = relation_by_id(&table_of(table)->home, field->id);
    return column && (field->type.kind != TYPE_STRING || column->is_text);
}

static void list_foreign(const struct inplace_table *table, field_list *fields)
{
    const struct relation *home = &table_of(table)->home;
    for (uint32_t i = 0; i < home->columns.count; i++) {
        const struct sql_column *column = &home->columns.items[i];
        if (!column->id && !column->generated && !text_starts_with(column->name, NEW_COLUMN_PREFIX) &&
            !text_equal(column->name, CHUNK_COLUMN))
            ARRAY_PUSH(*fields, (struct field){FOREIGN_ID + i, .name = column->name, .type = column->type});
    }
}

/* ---- Rows ---- */

/* With no picks yet. */
static struct row_set set_of(const struct inplace_table *base, const struct batch *batch, row_list rows)
{
    const struct target_table *table = table_of(base);
    return (struct row_set){&table->target->main, &table->home, .batch = batch, .rows = rows};
}

static bool insert(const struct applying *work, const struct batch *batch, row_list rows, enum insertion how,
                   struct error *err)
{
    struct row_set set = set_of(work->table, batch, rows);
    set.picks = pick_written(set.relation, batch->schema, how == INSERT_CARRYING);
    bool ok = rows_insert(set, how == INSERT_REPLACING, work->refused, err);
    free(set.picks.items);
    return ok;
}

static bool try_insert(const struct applying *work, const struct batch *batch, row_list rows, bool *added,
                       struct error *err)
{
    struct row_set set = set_of(work->table, batch, rows);
    set.picks = pick_written(set.relation, batch->schema, false);
    bool ok = rows_try_insert(set, added, err);
    free(set.picks.items);
    return ok;
}

static bool remove_rows(const struct applying *work, const struct batch *batch, row_list rows, struct error *err)
{
    struct row_set set = set_of(work->table, batch, rows);
    set.picks = pick_key(set.relation, batch->schema);
    bool ok = (key_blurs(set.relation, batch->schema) ? delete_exact_keys : rows_delete)(set, err);
    free(set.picks.items);
    return ok;
}

static bool remove_located(const struct applying *work, const struct batch *locators, struct error *err)
{
    struct row_set set = set_of(work->table, locators, all_rows(locators));
    struct pick locator = {0, &set.relation->locator};
    set.picks = (pick_list){&locator, 1};
    bool ok = rows_delete(set, err);
    free(set.rows.items);
    return ok;
}

static bool read_rows(struct inplace_table *table, struct selection selection, struct wanted wanted, struct error *err)
{
    struct row_set set = set_of(table, selection.probes, selection.rows);
    struct reading reading = reading_of(set.relation, wanted);
    reading.locks = selection.locks;
    struct arena arena = {0};
    for (uint32_t i = 0; selection.probes && i < selection.field_count; i++)
        pick_add(&set.picks, set.relation, selection.probes->schema, selection.fields[i]);
    if (selection.least_order)
        set.condition = arena_format(
            &arena, "%s >= %lld", set.link->dialect->quote(&arena, relation_by_id(set.relation, table->order_id)->name),
            (long long)selection.least_order);
    bool ok = selection.probes ? rows_read_matching(set, reading, err)
                               : rows_read(set.link, set.relation,
                                           shard_condition(table_of(table), selection.shard, &arena), reading, err);
    arena_free(&arena);
    free(set.picks.items);
    free(reading.picks.items);
    return ok;
}

static bool count_rows(struct inplace_table *base, const char *shard, uint64_t *count, struct error *err)
{
    const struct target_table *table = table_of(base);
    struct arena arena = {0};
    struct texts counted = {0};
    bool ok = link_query(&table->target->main, &counted, err, "SELECT count(*) FROM %s WHERE %s", table->home.quoted,
                         shard_condition(table, shard, &arena));
    *count = (uint64_t)texts_number(&counted, 0, 0);
    texts_free(&counted);
    arena_free(&arena);
    return ok;
}

const struct row_store sql_store = {
    .carries_texts = true,
    .find_tables = record_find_tables,
    .conform = conform,
    .enter = enter,
    .roll_back = roll_back,
    .blame = blame,
    .take_chunks = replace_by_shadow,
    .traits = traits,
    .is_searchable = is_searchable,
    .list_foreign = list_foreign,
    .insert = insert,
    .try_insert = try_insert,
    .remove = remove_rows,
    .remove_located = remove_located,
    .read = read_rows,
    .count = count_rows,
    .replace = replace_apply,
    .fill = fill_apply,
};
