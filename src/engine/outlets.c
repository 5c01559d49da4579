#include "engine/outlets.h"

#include "base/log.h"
#include "base/parallel.h"
#include "engine/tables.h"

#define SMALL_BUFFER (256 * KIB)

/* ---- Marks ---- */

/*
 * A mark counts the table's commits, as its members' records do. If it is behind them, someone has dropped, altered or
 * rolled back the table. The mark carries that on, for members that hear of it only much later.
 */
static void read_mark(struct destination *destination, const char *mark)
{
    json_t *json = mark ? json_loads(mark, 0, NULL) : NULL;
    int64_t commits = json_int_at(json, "commit");
    /* A shard that has left can have made the last commit. */
    bool sound = json && (commits == destination->commits || (destination->merged && commits > destination->commits));
    destination->has_gap = text_equal(mark, TARGET_MARK_GAP);
    destination->commits = MAX(destination->commits, commits);
    destination->trusted_from =
        MAX(destination->trusted_from, sound ? json_int_at(json, "trusted_from") : destination->commits + 1);
    json_decref(destination->positions);
    destination->positions = sound ? json_incref(json_object_get(json, "positions")) : NULL;
    json_decref(json);
}

bool outlet_has_rows_of(const struct table *table)
{
    return table->record->placement.commit >= MAX(table->outlet->destination->trusted_from, 1);
}

char *outlet_next_mark(const struct run *run, const struct outlet *outlet, const char *reached)
{
    char *position = outlet->users.count == 1 ? table_position(outlet->users.items[0], reached) : text_copy(reached);
    struct destination *destination = outlet->destination;
    bool several = run->task->has_several;
    if (several && !destination->positions)
        destination->positions = json_object();
    if (several)
        json_object_set_new(destination->positions, run->connection->label,
                            position ? json_string(position) : json_null());
    char *mark = json_take_text(json_pack("{sI sI ss* sO*}", "commit", (json_int_t)++destination->commits,
                                          "trusted_from", (json_int_t)destination->trusted_from, "position", position,
                                          "positions", several ? destination->positions : NULL));
    free(position);
    return mark;
}

/* ---- Opening and closing ---- */

static void sweep(const struct run *run, struct destination *destination)
{
    struct error err;
    bool is_due =
        run->tenure->follows_crash || (run->target->needs_sweep && run->target->needs_sweep(destination->table));
    if (is_due && run->target->sweep && !destination->swept &&
        !run->target->sweep(run->tenure->end.target, destination->table, &destination->inherited_chunks, &err))
        log_warning("files from an interrupted run stay behind: %s", err.message);
    destination->swept = true;
}

bool outlet_open(struct run *run, struct destination *destination, const struct table_plan *plan,
                 struct outlet **opened, struct error *err)
{
    *opened = map_get(&run->outlet_by_destination, MAP_KEY(destination));
    if (*opened)
        return true;
    if (!destination->users) {
        char *mark;
        if (!run->target->attach(run->tenure->end.target, plan, &destination->table, &mark, err))
            return false;
        destination->attached_schema = schema_retain(plan->schema);
        read_mark(destination, mark);
        free(mark);
        sweep(run, destination);
    }
    destination->users++;
    struct outlet *outlet = *opened = memory_alloc(sizeof *outlet);
    *outlet = (struct outlet){destination, run->target->writer_open(destination->table), .place = run->outlets.count};
    ARRAY_PUSH(run->outlets, outlet);
    map_put(&run->outlet_by_destination, MAP_KEY(destination), outlet);
    return true;
}

static void close_outlet(struct run *run, struct outlet *outlet)
{
    struct destination *destination = outlet->destination;
    for (size_t i = 0; i < outlet->users.count; i++)
        outlet->users.items[i]->outlet = NULL;
    run->target->writer_close(outlet->writer);
    run_count_buffered(run, outlet->buffered, 0);
    if (--destination->users == 0) {
        run->target->detach(destination->table);
        schema_release(destination->attached_schema);
        destination->table = NULL;
    }
    struct outlet *last = run->outlets.items[--run->outlets.count];
    run->outlets.items[outlet->place] = last;
    last->place = outlet->place;
    map_put(&run->outlet_by_destination, MAP_KEY(destination), NULL);
    batch_destroy(outlet->orphans);
    free(outlet->users.items);
    free(outlet);
}

void outlets_close_all(struct run *run)
{
    while (run->outlets.count)
        close_outlet(run, run->outlets.items[run->outlets.count - 1]);
    free(run->outlets.items);
    map_free(&run->outlet_by_destination);
}

bool outlet_join(struct run *run, struct table *table, struct error *err)
{
    if (!table->outlet) {
        struct table_plan plan = destination_plan(table->member->destination);
        if (!outlet_open(run, table->member->destination, &plan, &table->outlet, err))
            return false;
        ARRAY_PUSH(table->outlet->users, table);
    }
    return outlet_align(run, table->outlet, err);
}

void outlet_leave(struct run *run, struct table *table)
{
    struct outlet *outlet = table->outlet;
    if (!outlet)
        return;
    if (outlet->users.count == 1) {
        close_outlet(run, outlet);
        return;
    }
    size_t at = outlet->users.count - 1;
    while (outlet->users.items[at] != table)
        at--;
    outlet->users.items[at] = outlet->users.items[--outlet->users.count];
    table->outlet = NULL;
    struct error err;
    if (table->rows_changed && !run->target->revert(outlet->writer, table_shard(table), &err)) {
        error_prefix(&err, "%s", table->name);
        tenure_fail(run->tenure, NULL, &err);
    }
    outlet_count(run, outlet);
}

/* ---- In use ---- */

bool outlet_align(const struct run *run, const struct outlet *outlet, struct error *err)
{
    struct destination *destination = outlet->destination;
    if (destination->outdated && !destination_lead(destination))
        return true;
    const struct schema *schema = destination_schema(destination);
    if (!schema || schema == destination->attached_schema)
        return true;
    if (!run->target->alter(destination->table, schema, err))
        return false;
    schema_release(destination->attached_schema);
    destination->attached_schema = schema_retain(schema);
    return true;
}

void outlet_count(struct run *run, struct outlet *outlet)
{
    size_t buffered = run->target->buffered(outlet->writer);
    run_count_buffered(run, outlet->buffered, buffered);
    outlet->buffered = buffered;
}

bool outlet_absorb(struct run *run, struct outlet *outlet, const struct table *spared, struct error *err)
{
    if (!outlet->users.count)
        return false;
    /* What the writer holds is in doubt, so it goes as a whole. */
    table_list users = outlet->users;
    users.items = memcpy(memory_resize(NULL, users.count, sizeof(struct table *)), users.items,
                         users.count * sizeof(struct table *));
    for (size_t i = 0; i < users.count; i++)
        table_end_job(run, users.items[i]);
    close_outlet(run, outlet);
    struct error cause = *err;
    bool ok = true;
    for (size_t i = 0; ok && i < users.count; i++) {
        ok = users.items[i] == spared || table_absorb(run, users.items[i], err);
        if (ok)
            *err = cause;
    }
    free(users.items);
    return ok;
}

struct parallel_step {
    struct run *run;
    const outlet_list *outlets;
    outlet_step *work;
    struct error **failures;
    unsigned *overlaps; /* for each outlet */
    bool small_ones;
};

static bool take_step(void *self, size_t index, struct error *err)
{
    struct parallel_step *step = self;
    if ((step->overlaps[index] != 0) == step->small_ones && !step->work(step->run, step->outlets->items[index], err))
        step->failures[index] = memcpy(memory_alloc(sizeof *err), err, sizeof *err);
    return true;
}

bool outlets_in_parallel(struct run *run, const outlet_list *outlets, outlet_step *work, outlet_step *then,
                         struct error *err)
{
    struct parallel_step step = {run, outlets, work, memory_zeroed(outlets->count, sizeof(struct error *))};
    step.overlaps = memory_zeroed(outlets->count, sizeof *step.overlaps);
    unsigned widest = 0;
    for (size_t i = 0; run->target->overlap && i < outlets->count; i++) {
        const struct outlet *outlet = outlets->items[i];
        step.overlaps[i] = outlet->buffered < SMALL_BUFFER ? run->target->overlap(outlet->destination->table) : 0;
        widest = MAX(widest, step.overlaps[i]);
    }
    bool ok = parallel_for(run->task->threads, outlets->count, take_step, &step, err);
    step.small_ones = true;
    ok = ok && (!widest || parallel_for(widest, outlets->count, take_step, &step, err));
    free(step.overlaps);
    for (size_t i = 0; i < outlets->count; i++) {
        if (ok && step.failures[i])
            *err = *step.failures[i];
        ok = ok && (step.failures[i] ? outlet_absorb(run, outlets->items[i], NULL, err)
                                     : !then || then(run, outlets->items[i], err));
        free(step.failures[i]);
    }
    free(step.failures);
    return ok;
}
