/*
 * An absent cell keeps what is stored under the row's old key. That is right while the stored row is as old as the
 * stream. A copied or fetched row can be newer, and may even be another row that took the key later. Left in place
 * this heals, since the changes still to come end where that row is. Carried to another key it would not, so such a
 * key change is treated as having no stored row, and the row is fetched from the source.
 */
#include "engine/orphans.h"

#include "base/fault.h"
#include "engine/outlets.h"
#include "engine/rejects.h"
#include "engine/rows.h"
#include "engine/tables.h"
#include "model/cast.h"
#include "model/key.h"

#define FETCHED_KEYS_LIMIT 100000
#define PATCHED_ROWS 256 /* at a time; their values are large */

typedef ARRAY(uint32_t) row_list;

void orphans_settle(struct table *table)
{
    text_replace(&table->wait_for, NULL);
    map_free(&table->fetched);
    table->distrust_all = false;
}

static bool is_partial(const struct table *table)
{
    return table->record->copy.id ? table->record->copy.empty : table->record->partial;
}

static struct key_entry *keys_of(const struct batch *batch)
{
    struct key_entry *keys = memory_resize(NULL, batch->rows, sizeof *keys);
    key_entries(batch, 0, 0, keys);
    for (uint32_t row = 0; row < batch->rows; row++)
        keys[row].row = 0;
    return keys;
}

void orphans_cut_doubtful_moves(const struct table *table, struct batch *batch)
{
    bool all = table->distrust_all || is_partial(table);
    struct key_entry *keys = NULL;
    for (uint32_t i = 0; (all || table->fetched.count) && i < batch->schema->field_count; i++) {
        const struct column *column = &batch->columns[i];
        for (uint32_t row = 1; column->absent_count && row < batch->rows; row++) {
            if (column->cells[row] != CELL_ABSENT || batch->ops[row - 1] != OP_BEFORE)
                continue;
            keys = keys ? keys : keys_of(batch);
            if (!key_equal(&keys[row - 1], &keys[row]) && (all || map_get(&table->fetched, MAP_KEY(keys[row - 1]))))
                batch->ops[row] = OP_REPLACE;
        }
    }
    free(keys);
}

static void remember_fetched(struct table *table, const struct batch *batch)
{
    table->distrust_all = table->distrust_all || table->fetched.count + batch->rows > FETCHED_KEYS_LIMIT;
    if (table->distrust_all)
        return;
    struct key_entry *keys = keys_of(batch);
    for (uint32_t row = 0; row < batch->rows; row++)
        map_put(&table->fetched, MAP_KEY(keys[row]), table);
    free(keys);
}

/* ---- Fetching whole rows ---- */

struct fetch {
    struct run *run;
    struct table *table;
};

static bool flush_whole_rows(struct run *run, struct table *table, struct error *err)
{
    struct batch *none;
    if (run->target->flush(table->outlet->writer, &none, err)) {
        outlet_count(run, table->outlet);
        return true;
    }
    outlet_absorb(run, table->outlet, table, err);
    return false;
}

static bool take_fetched(void *self, const struct batch *batch, struct error *err)
{
    const struct fetch *fetch = self;
    struct run *run = fetch->run;
    run_return(run, true);
    bool ok =
        rows_write(run, fetch->table, batch, err) &&
        (fetch->table->outlet->buffered < rows_buffer_budget(run) / 2 || flush_whole_rows(run, fetch->table, err));
    run_leave(run);
    return ok;
}

/*
 * The source may show more than the stream has told, so the table waits for the stream to catch up. A table that lacks
 * rows anyway fetches too often for that; taking the position at least makes the source store what it has shown.
 */
bool orphans_fetch(struct run *run, struct table *table, const struct batch *keys, struct error *err)
{
    struct fetch fetch = {run, table};
    struct batch *part = batch_create(keys->schema);
    bool ok = true;
    for (uint32_t first = 0; ok && first < keys->rows; first += BATCH_ROWS) {
        batch_clear(part);
        batch_append(part, keys, first, MIN(keys->rows - first, BATCH_ROWS));
        ok = ASK_SOURCE(run, fetch, part, ((struct sink){take_fetched, &fetch}), err);
    }
    batch_destroy(part);
    char *position = NULL;
    if (!ok || !flush_whole_rows(run, table, err) || !ASK_SOURCE(run, locate, &position, err))
        return false;
    free(table->wait_for);
    table->wait_for = position;
    fault_point("rows.fetched");
    if (is_partial(table))
        orphans_settle(table);
    else
        remember_fetched(table, keys);
    return true;
}

/* ---- Completing rows of a history ---- */

static bool collect(void *found, const struct batch *batch, struct error *err)
{
    (void)err;
    cast_batch(found, batch);
    return true;
}

/* The table may have changed since, and a history cannot be copied again for that. If it is gone, so are its rows. */
static bool fetch_as_it_is(struct run *run, const struct batch *keys, struct batch *found, struct error *err)
{
    const struct schema *now = NULL;
    if (ASK_SOURCE(run, fetch, keys, ((struct sink){collect, found}), err))
        return true;
    if (err->kind != ERROR_STALE)
        return false;
    batch_clear(found);
    if (!ASK_SOURCE(run, include, keys->schema, &now, err))
        return err->kind == ERROR_STALE;
    bool ok = true;
    if (run->source->lasting_field_ids && now->key_count && !now->problem) {
        struct batch *same_keys = batch_create(now);
        cast_batch(same_keys, keys);
        ok = ASK_SOURCE(run, fetch, same_keys, ((struct sink){collect, found}), err);
        err->kind = ok || err->kind != ERROR_STALE ? err->kind : ERROR_TRANSIENT;
        batch_destroy(same_keys);
    }
    for (uint32_t i = 0; i < keys->schema->field_count; i++)
        if (keys->columns[i].absent_count && schema_find_id(now, keys->schema->fields[i].id, i) == now->field_count)
            batch_clear(found);
    schema_release(now);
    return ok;
}

static void patch_row(struct batch *whole, const struct batch *orphans, uint32_t row, const struct batch *donor,
                      uint32_t donor_row)
{
    batch_add_row(whole, OP_UPDATE, orphans->transactions[row]);
    for (uint32_t i = 0; i < whole->schema->field_count; i++) {
        if (orphans->columns[i].cells[row] != CELL_ABSENT)
            column_append(&whole->columns[i], &orphans->columns[i], row, 1);
        else if (donor)
            column_append(&whole->columns[i], &donor->columns[i], donor_row, 1);
        else
            column_put_empty(&whole->columns[i], CELL_NULL);
    }
}

static const char *first_absent_name(const struct batch *batch, uint32_t row)
{
    uint32_t i = 0;
    while (batch->columns[i].cells[row] != CELL_ABSENT)
        i++;
    return batch->schema->fields[i].name;
}

/* `changed` has the orphans as source rows, and `found` what the source has under their keys now. */
static bool patch_rows(struct run *run, struct table *table, const struct batch *orphans, const uint32_t *rows,
                       const struct batch *changed, const struct batch *found, struct error *err)
{
    atomic_int_least64_t unused_numbers = 0;
    struct mapping_input input = *mapping_input(table_mapping(run, table));
    input.target = orphans->schema;
    input.sequence = &unused_numbers;
    struct mapping *mapping = mapping_create(&input);
    struct mapped donors;
    mapping_apply(mapping, found, OPERATION_ALL, &donors);
    struct batch *wanted = batch_create(orphans->schema);
    batch_gather(wanted, orphans, rows, changed->rows);
    struct key_entry *wanted_keys = keys_of(wanted);
    struct key_entry *donor_keys = keys_of(&donors.rows);

    struct batch *whole = batch_create(orphans->schema);
    ARRAY(struct reject) lost = {0};
    for (uint32_t row = 0; row < wanted->rows; row++) {
        uint32_t donor = 0;
        while (donor < donors.rows.rows && !key_equal(&donor_keys[donor], &wanted_keys[row]))
            donor++;
        if (donor < donors.rows.rows)
            patch_row(whole, wanted, row, &donors.rows, donor);
        else
            ARRAY_PUSH(lost, (struct reject){row, first_absent_name(wanted, row),
                                             "the log leaves its value out, and the source no longer has the row. The "
                                             "system field sequence, or a log with whole rows, prevents this"});
    }
    bool ok = rejects_handle(run, table, changed, lost.items, lost.count, err);
    if (ok && whole->rows)
        run->target->write(table->outlet->writer, whole);
    free(lost.items);
    free(donor_keys);
    free(wanted_keys);
    batch_destroy(whole);
    batch_destroy(wanted);
    mapped_free(&donors);
    mapping_destroy(mapping);
    return ok;
}

static bool complete_history(struct run *run, struct table *table, const struct batch *orphans, const row_list *rows,
                             struct error *err)
{
    bool ok = true;
    for (size_t first = 0; ok && first < rows->count; first += PATCHED_ROWS) {
        struct batch *changed = batch_create(table->followed);
        struct batch *found = batch_create(table->followed);
        mapping_restore(table_mapping(run, table), orphans, rows->items + first,
                        (uint32_t)MIN(rows->count - first, PATCHED_ROWS), false, changed);
        ok = ASK_SOURCE(run, await_visible, changed->transactions, changed->rows, err) &&
             fetch_as_it_is(run, changed, found, err) &&
             patch_rows(run, table, orphans, rows->items + first, changed, found, err) &&
             (run->target->buffered(table->outlet->writer) < rows_buffer_budget(run) / 2 ||
              flush_whole_rows(run, table, err));
        batch_destroy(found);
        batch_destroy(changed);
    }
    return ok && flush_whole_rows(run, table, err);
}

/* ---- Sorting them out ---- */

/* A deleted row that was never stored is marked with what the log gave of it. Takes those out of `rows`. */
static void write_bare_marks(struct run *run, struct table *table, const struct batch *orphans, row_list *rows)
{
    uint32_t mark_id = shape_system_id(table->member->current, SYSTEM_DELETED);
    const struct column *marks = &orphans->columns[schema_find_id(orphans->schema, mark_id, 0)];
    struct batch *whole = batch_create(orphans->schema);
    size_t kept = 0;
    for (size_t i = 0; i < rows->count; i++) {
        if (marks->slots[rows->items[i]])
            patch_row(whole, orphans, rows->items[i], NULL, 0);
        else
            rows->items[kept++] = rows->items[i];
    }
    rows->count = kept;
    if (whole->rows)
        run->target->write(table->outlet->writer, whole);
    batch_destroy(whole);
}

/* The source must show at least what the stream has told, or an old row would replace a newer one for good. */
static bool complete_mirror(struct run *run, struct table *table, const struct batch *orphans, row_list *rows,
                            struct error *err)
{
    if (table->rules.write == WRITE_SOFT_DELETE)
        write_bare_marks(run, table, orphans, rows);
    if (!rows->count)
        return flush_whole_rows(run, table, err);
    struct batch *keys = batch_create(table->followed);
    mapping_restore(table_mapping(run, table), orphans, rows->items, (uint32_t)rows->count, true, keys);
    bool ok =
        ASK_SOURCE(run, await_visible, keys->transactions, keys->rows, err) && orphans_fetch(run, table, keys, err);
    batch_destroy(keys);
    return ok;
}

struct share {
    struct table *table;
    uint64_t tag;
    row_list rows;
};

static struct share *share_out(const struct outlet *outlet, const struct batch *orphans)
{
    struct share *shares = memory_zeroed(outlet->users.count, sizeof *shares);
    struct map by_shard = {0};
    for (size_t i = 0; i < outlet->users.count; i++) {
        struct table *table = outlet->users.items[i];
        shares[i] = (struct share){table, table->tag};
        map_put(&by_shard, bytes_of_text(table->record->placement.source), &shares[i]);
    }
    uint32_t shard_id = shape_system_id(member_shape(shares->table->member), SYSTEM_SHARD);
    const struct column *shards = shard_id ? &orphans->columns[schema_find_id(orphans->schema, shard_id, 0)] : NULL;
    for (uint32_t row = 0; row < orphans->rows; row++) {
        struct share *share = shards ? map_get(&by_shard, column_bytes(shards, row)) : shares;
        if (share)
            ARRAY_PUSH(share->rows, row);
    }
    map_free(&by_shard);
    return shares;
}

bool orphans_resolve(struct run *run, struct outlet *outlet, struct table *own, struct error *err)
{
    struct batch *orphans = outlet->orphans;
    if (!orphans)
        return true;
    outlet->orphans = NULL;
    size_t count = outlet->users.count;
    struct share *shares = share_out(outlet, orphans);
    struct error own_failure;
    bool ok = true;
    bool own_ok = true;
    run_expect_wait(run, "source");
    for (struct share *share = shares; share < shares + count; share++) {
        struct table *table = share->table;
        if (ok && share->rows.count && table->tag == share->tag && table->outlet &&
            !(table_keeps_history(table) ? complete_history(run, table, orphans, &share->rows, err)
                                         : complete_mirror(run, table, orphans, &share->rows, err))) {
            own_ok = own_ok && table != own;
            own_failure = table == own ? *err : own_failure;
            ok = table == own || table_absorb(run, table, err);
        }
        free(share->rows.items);
    }
    free(shares);
    batch_destroy(orphans);
    if (ok && !own_ok)
        *err = own_failure;
    return ok && own_ok && (!own || own->outlet || error_set(err, ERROR_STALE, "its changes could not be written"));
}
