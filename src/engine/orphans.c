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
    bool all = table->distrust_all || is_partial(table) || intake_program(table->intake);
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
 * rows anyway fetches too often for that, and one with steps may, so that one defers a checkpoint only once. Taking the
 * position at least makes the source store what it has shown.
 */
static bool await_stream(struct run *run, struct table *table, struct error *err)
{
    char *position = NULL;
    if (!ASK_SOURCE(run, locate, &position, err))
        return false;
    bool is_held = table->phase < PHASE_REPLAYED;
    if (is_held ? table->wait_for != NULL : !is_partial(table) && !(intake_program(table->intake) && run->awaited))
        text_replace(&table->wait_for, position);
    free(position);
    fault_point("rows.fetched");
    return true;
}

/* Rows of the intake's output, with the key where the driver has it. */
static struct batch *source_keys(const struct table *table, const struct batch *keys, uint32_t first, uint32_t count)
{
    const struct schema *source = intake_source(table->intake);
    struct batch *part = batch_create(source);
    for (uint32_t i = 0; i < source->field_count; i++) {
        if (schema_is_key(source, i))
            column_append(&part->columns[i], &keys->columns[schema_find_id(keys->schema, source->fields[i].id, i)],
                          first, count);
        else
            column_repeat_null(&part->columns[i], count);
    }
    batch_add_read_rows(part, count);
    return part;
}

static bool fetch_all(struct run *run, const struct table *table, const struct batch *keys, struct sink sink,
                      struct error *err)
{
    bool ok = true;
    for (uint32_t first = 0; ok && first < keys->rows; first += BATCH_ROWS) {
        struct batch *part = source_keys(table, keys, first, MIN(keys->rows - first, BATCH_ROWS));
        ok = ASK_SOURCE(run, fetch, part, sink, err);
        batch_destroy(part);
    }
    return ok;
}

static bool discard(void *self, const struct batch *batch, struct error *err)
{
    (void)self;
    (void)batch;
    (void)err;
    return true;
}

bool orphans_try_fetch(struct run *run, const struct table *table, const struct batch *keys, struct error *err)
{
    return fetch_all(run, table, keys, (struct sink){discard}, err);
}

bool orphans_fetch(struct run *run, struct table *table, const struct batch *keys, struct error *err)
{
    struct fetch fetch = {run, table};
    if (!fetch_all(run, table, keys, (struct sink){take_fetched, &fetch}, err) || !flush_whole_rows(run, table, err) ||
        !await_stream(run, table, err))
        return false;
    if (table->wait_for)
        remember_fetched(table, keys);
    return true;
}

/* ---- Completing rows ---- */

static bool collect(void *self, const struct batch *batch, struct error *err)
{
    (void)err;
    struct batch *found = self;
    batch_carry_bad(found, found->rows, batch, 0, batch->rows);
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

/* The source must show at least what the stream has told, or an old row would replace a newer one for good. */
bool orphans_look_up(struct run *run, struct table *table, const struct batch *changes, struct batch *found,
                     struct error *err)
{
    if (!TELL_SOURCE(run, await_visible, changes->transactions, changes->rows, err))
        return false;
    if (table_keeps_history(table))
        return fetch_as_it_is(run, changes, found, err);
    return ASK_SOURCE(run, fetch, changes, ((struct sink){collect, found}), err) && await_stream(run, table, err);
}

uint32_t *orphans_match(const struct batch *wanted, const struct batch *found)
{
    struct key_entry *wanted_keys = keys_of(wanted);
    struct key_entry *found_keys = keys_of(found);
    uint32_t *matches = memory_zeroed(wanted->rows, sizeof *matches);
    for (uint32_t row = 0; row < wanted->rows; row++)
        while (matches[row] < found->rows && !key_equal(&found_keys[matches[row]], &wanted_keys[row]))
            matches[row]++;
    free(found_keys);
    free(wanted_keys);
    return matches;
}

/* `changed` has the orphans as the intake gave them, and `found` what the source has under their keys now. */
static bool patch_rows(struct run *run, struct table *table, const struct batch *orphans, const uint32_t *rows,
                       const struct batch *changed, const struct batch *found, struct error *err)
{
    atomic_int_least64_t unused_numbers = 0;
    struct mapping_input input = *mapping_input(table_mapping(run, table));
    input.target = orphans->schema;
    input.sequence = &unused_numbers;
    struct mapping *mapping = mapping_create(&input);
    const struct program *program = intake_program(table->intake);
    struct batch_view stepped = {0};
    struct mapped donors;
    if (program)
        program_run(program, found, false, &stepped);
    mapping_apply(mapping, program ? &stepped.rows : found, OPERATION_ALL, &donors);
    struct batch *wanted = batch_create(orphans->schema);
    batch_gather(wanted, orphans, rows, changed->rows);
    uint32_t *matches = orphans_match(wanted, &donors.rows);

    const char *reason = table_can_fetch(table)
                             ? "the log leaves its value out, and the source no longer has the row. The system field "
                               "sequence, or a log with whole rows, prevents this"
                             : "the change leaves its value out, and the target has no earlier row with it";
    struct batch *whole = batch_create(orphans->schema);
    ARRAY(struct reject) lost = {0};
    for (uint32_t row = 0; row < wanted->rows; row++) {
        if (matches[row] < donors.rows.rows)
            batch_append_completed(whole, wanted, row, &donors.rows, matches[row]);
        else
            ARRAY_PUSH(lost,
                       (struct reject){row, wanted->schema->fields[batch_first_absent(wanted, row)].name, reason});
    }
    bool ok = rejects_handle(run, table, changed, lost.items, lost.count, err);
    if (ok && whole->rows)
        run->target->write(table->outlet->writer, whole);
    free(lost.items);
    free(matches);
    batch_destroy(whole);
    batch_destroy(wanted);
    mapped_free(&donors);
    batch_view_free(&stepped);
    mapping_destroy(mapping);
    return ok;
}

static bool look_up_changed(struct run *run, struct table *table, const struct batch *changed, struct batch *found,
                            struct error *err)
{
    if (!table_can_fetch(table))
        return true;
    struct batch *changes = batch_create(found->schema);
    cast_batch(changes, changed);
    bool ok = orphans_look_up(run, table, changes, found, err);
    batch_destroy(changes);
    return ok;
}

/* For a history, and for a table that has nowhere to fetch from. What cannot be completed is a bad row. */
static bool complete_each(struct run *run, struct table *table, const struct batch *orphans, const row_list *rows,
                          struct error *err)
{
    bool ok = true;
    for (size_t first = 0; ok && first < rows->count; first += FETCHED_ROWS) {
        struct batch *changed = batch_create(intake_output(table->intake));
        struct batch *found = batch_create(intake_source(table->intake));
        mapping_restore(table_mapping(run, table), orphans, rows->items + first,
                        (uint32_t)MIN(rows->count - first, FETCHED_ROWS), false, changed);
        ok = look_up_changed(run, table, changed, found, err) &&
             patch_rows(run, table, orphans, rows->items + first, changed, found, err) &&
             (run->target->buffered(table->outlet->writer) < rows_buffer_budget(run) / 2 ||
              flush_whole_rows(run, table, err));
        batch_destroy(found);
        batch_destroy(changed);
    }
    return ok && flush_whole_rows(run, table, err);
}

/* ---- Sorting them out ---- */

/*
 * A deleted row that was never stored is marked with what the log gave of it, unless a filter may have kept it out.
 * Takes those out of `rows`.
 */
static void write_bare_marks(struct run *run, struct table *table, const struct batch *orphans, row_list *rows)
{
    uint32_t mark_id = shape_system_id(table->member->current, SYSTEM_DELETED);
    const struct column *marks = &orphans->columns[schema_find_id(orphans->schema, mark_id, 0)];
    struct batch *whole = batch_create(orphans->schema);
    size_t kept = 0;
    for (size_t i = 0; i < rows->count; i++) {
        if (!marks->slots[rows->items[i]])
            rows->items[kept++] = rows->items[i];
        else if (!table_is_filtered(table))
            batch_append_completed(whole, orphans, rows->items[i], NULL, 0);
    }
    rows->count = kept;
    if (whole->rows)
        run->target->write(table->outlet->writer, whole);
    batch_destroy(whole);
}

static bool complete_mirror(struct run *run, struct table *table, const struct batch *orphans, row_list *rows,
                            struct error *err)
{
    if (table->rules.write == WRITE_SOFT_DELETE)
        write_bare_marks(run, table, orphans, rows);
    if (!rows->count || !table_can_fetch(table))
        return complete_each(run, table, orphans, rows, err);
    struct batch *keys = batch_create(intake_output(table->intake));
    mapping_restore(table_mapping(run, table), orphans, rows->items, (uint32_t)rows->count, true, keys);
    bool ok =
        TELL_SOURCE(run, await_visible, keys->transactions, keys->rows, err) && orphans_fetch(run, table, keys, err);
    batch_destroy(keys);
    return ok;
}

static bool complete(struct run *run, struct table *table, const struct batch *orphans, row_list *rows,
                     struct error *err)
{
    return table_keeps_history(table) ? complete_each(run, table, orphans, rows, err)
                                      : complete_mirror(run, table, orphans, rows, err);
}

static bool reject(struct run *run, struct table *table, const struct batch *refused, row_list *rows, struct error *err)
{
    struct batch *described = NULL;
    bool ok = rejects_describe_refused(run->task, table_mapping(run, table), refused, rows->items,
                                       (uint32_t)rows->count, &described, err) &&
              rejects_take(run, table, described, err);
    batch_destroy(described);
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
    /* Either can free the outlet. Refused rows that have to wait keep the writer in need of a flush. */
    bool refused = !outlet->orphans;
    struct batch *orphans = refused && run->target->refused ? run->target->refused(outlet->writer) : outlet->orphans;
    if (!orphans)
        return true;
    outlet->orphans = NULL;
    outlet_count(run, outlet);
    size_t count = outlet->users.count;
    if (!count)
        return rejects_shorten(run, outlet, orphans, err);
    struct share *shares = share_out(outlet, orphans);
    struct error own_failure;
    bool ok = true;
    bool own_ok = true;
    run_expect_wait(run, "source");
    for (struct share *share = shares; share < shares + count; share++) {
        struct table *table = share->table;
        if (ok && share->rows.count && table->tag == share->tag && table->outlet &&
            !(refused ? reject : complete)(run, table, orphans, &share->rows, err)) {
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
