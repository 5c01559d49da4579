#include "engine/ddl.h"

#include "base/clock.h"
#include "base/fault.h"
#include "base/log.h"
#include "engine/cascades.h"
#include "engine/checkpoint.h"
#include "engine/checksums.h"
#include "engine/columns.h"
#include "engine/copies.h"
#include "engine/departures.h"
#include "engine/outlets.h"
#include "engine/rows.h"
#include "engine/tables.h"

#define EVENTS_KEPT 20

/* ---- Policies ---- */

static void record_event(struct table *table, const char *change, enum ddl_policy policy, int64_t time_us,
                         const char *detail)
{
    struct table_record *record = table->record;
    record->events = record->events ? record->events : json_array();
    if (json_array_size(record->events) >= EVENTS_KEPT)
        json_array_remove(record->events, 0);
    json_array_append_new(record->events,
                          json_pack("{sI ss ss ss}", "time_us", (json_int_t)(time_us ? time_us : clock_wall_us()),
                                    "change", change, "policy", ddl_policy_names[policy], "detail", detail));
    metrics_note_event(table->metrics, table->name,
                       json_array_get(record->events, json_array_size(record->events) - 1));
    table->record_changed = true;
    log_info("%s: %s (%s): %s", table->name, change, ddl_policy_names[policy], detail);
}

bool ddl_decide(struct table *table, enum ddl_kind kind, int64_t time_us, const char *detail, struct error *err)
{
    enum ddl_policy policy = table->rules.ddl[kind];
    if (policy == DDL_STOP)
        return error_set(
            err, ERROR_FAILED,
            "the source made a change (%s: %s), and ddl.%s is stop. Nothing is lost. To go on, set that to "
            "apply or ignore, and start the task again",
            ddl_kind_names[kind], detail, ddl_kind_names[kind]);
    bool loses = kind == DDL_DROP_COLUMN || kind >= DDL_TRUNCATE;
    record_event(table, ddl_kind_names[kind], loses && table_keeps_history(table) ? DDL_IGNORE : policy, time_us,
                 detail);
    return true;
}

void ddl_settle_events(struct table *table, bool stand)
{
    json_t *events = table->record->events;
    for (size_t i = 0; !stand && i < json_array_size(table->unsettled_events); i++)
        for (size_t k = json_array_size(events); k-- > 0;)
            if (json_array_get(events, k) == json_array_get(table->unsettled_events, i))
                json_array_remove(events, k);
    json_decref(table->unsettled_events);
    table->unsettled_events = NULL;
}

static bool decide_on_rows(struct table *table, enum ddl_kind kind, int64_t time_us, const char *detail,
                           struct error *err)
{
    table->record->keeps_rows |= table->rules.ddl[kind] == DDL_IGNORE && table->record->placement.shape;
    return ddl_decide(table, kind, time_us, detail, err);
}

bool ddl_take_truncate(struct table *table, const struct event *event, struct error *err)
{
    return decide_on_rows(table, DDL_TRUNCATE, event->time_us, "all its rows were removed", err);
}

bool ddl_take_lost_rows(struct table *table, int64_t time_us, const char *cause, bool *copies, struct error *err)
{
    *copies = table->rules.ddl[DDL_DROP_PARTITION] == DDL_APPLY && !table_keeps_history(table);
    return decide_on_rows(table, DDL_DROP_PARTITION, time_us, cause, err);
}

/* ---- Columns ---- */

/* Set the first members, and zero the rest. */
struct succession {
    const struct schema *schema;
    const json_t *former_names;
    bool same_ids;
    bool discovers; /* the columns are not new in the source, so no policy applies */
    int64_t time_us;

    struct intake *intake;
    struct reshaped next;
};

static void succession_free(struct succession *self)
{
    intake_release(self->intake);
    reshaped_free(&self->next);
}

/* A table that does not fit is ERROR_USAGE here, as it may well fit at the next survey. */
static bool next_shape(struct run *run, struct table *table, struct succession *self, struct error *err)
{
    struct rules rules = table->rules;
    struct table_record *record = table->record;
    if (self->discovers)
        rules.ddl[DDL_ADD_COLUMN] = rules.ddl[DDL_CHANGE_TYPE] = DDL_APPLY;
    if (!intake_create(self->schema, &rules, self->former_names, &self->intake, err))
        return false;
    struct reshaping input = {.source = intake_output(self->intake),
                              .same_ids = self->same_ids,
                              .rules = &rules,
                              .keeps_rows = record->placement.shape && table_keeps_rows(table)};
    enum occupant occupant = OCCUPANT_NONE;
    if (!member_reshape(&run->tenure->destinations, table->member, input, &self->next, &occupant, err)) {
        err->kind = err->kind == ERROR_TABLE ? ERROR_USAGE : err->kind;
        return false;
    }
    record->keeps_rows |= occupant == OCCUPANT_ADOPTED;
    for (size_t i = 0; !self->discovers && i < self->next.changes.count; i++) {
        const struct column_change *change = &self->next.changes.items[i];
        if (!ddl_decide(table, change->kind, self->time_us, change->detail, err))
            return false;
        table->unsettled_events = table->unsettled_events ? table->unsettled_events : json_array();
        json_array_append(table->unsettled_events, json_array_get(record->events, json_array_size(record->events) - 1));
    }
    return true;
}

bool ddl_shape_copy(struct run *run, struct table *table, struct error *err)
{
    const struct table_record *record = table->record;
    const struct shape *old = member_shape(table->member);
    struct succession change = {record->schema, record->former_names,
                                run->source->lasting_field_ids && old && old->source_table == record->schema->table,
                                record->schema->open && !record->placement.shape};
    bool ok = next_shape(run, table, &change, err);
    if (ok) {
        member_set_current(table->member, change.next.shape, true);
        table_set_intake(table, change.intake);
    }
    succession_free(&change);
    return ok;
}

/* No row that is stored or staged has a value in the new columns, so even a copy goes on. */
bool ddl_grow(struct run *run, struct table *table, const struct schema *grown, struct error *err)
{
    struct table_record *record = table->record;
    struct succession change = {grown, NULL, true, !record->placement.shape};
    uint32_t last_id = table->member->current->last_id;
    bool ok = next_shape(run, table, &change, err);
    /* One that does not fit is kept too, or each survey would find the table fit, and meet the same row again. */
    if (ok || err->kind == ERROR_USAGE)
        table_store_schema(table, grown, NULL);
    if (ok) {
        member_set_current(table->member, change.next.shape, true);
        table_set_intake(table, change.intake);
        if (record->copy.id)
            shape_assign(&record->copy.shape, change.next.shape);
        table->rows_changed |= table->phase >= PHASE_REPLAYED;
        if (change.next.needs_copy && !run->source->replays)
            table_needs_copy(run, table, change.next.needs_copy, last_id);
    }
    ok = ok && (!table->outlet || outlet_align(run, table->outlet, err));
    if (ok && table->job)
        copier_remap(run->copier, table->job, table->intake, table_new_mapping(run, table),
                     table->phase == PHASE_READING ? copy_describe_errand(run, table) : NULL);
    succession_free(&change);
    return ok;
}

static bool feeds(const struct shape *shape, uint32_t id)
{
    const struct slot *slot = shape_find_id(shape, id);
    return slot && !slot->kept;
}

/* What the rows that are there got in a source column. */
static enum cell initial_cell(const struct schema *source, const struct batch *values, const struct slot *slot)
{
    uint32_t index = schema_find_id(source, slot->source.id, 0);
    for (size_t i = 0; values && i < values->bad.count; i++)
        if (values->bad.items[i].column == index)
            return CELL_ABSENT;
    return values ? values->columns[index].cells[0] : CELL_NULL;
}

/* Gives the stored rows what the table's new shape has beyond `old`, or says why only a copy can. */
static bool fill_stored_rows(struct run *run, struct table *table, const struct shape *old, const struct batch *values,
                             const char **needs_copy, struct error *err)
{
    const struct shape *shape = table->member->current;
    bool history = table_keeps_history(table);
    ARRAY(uint32_t) ids = {0};
    for (const struct slot *slot = shape->slots.items; slot < shape->slots.items + shape->slots.count; slot++) {
        bool has_values = feeds(old, slot->id); /* those of a column that went, if this one is new */
        if (!slot->id || slot->kept ||
            (has_values && (history || shape_find_id(old, slot->id)->source.id == slot->source.id)))
            continue;
        enum cell cell = slot->system == SYSTEM_NONE      ? initial_cell(intake_output(table->intake), values, slot)
                         : slot->system < SYSTEM_SEQUENCE ? CELL_VALUE
                                                          : CELL_NULL;
        if (has_values || cell == CELL_VALUE || (cell == CELL_ABSENT && !history))
            ARRAY_PUSH(ids, slot->id);
    }
    /* A column that other shards go on with must not show this one's old values. */
    for (const struct slot *slot = old->slots.items; !history && slot < old->slots.items + old->slots.count; slot++)
        if (slot->id && slot_is_from_source(slot) && !feeds(shape, slot->id) &&
            member_shares(table->member, slot->id) && (!shape->keyed || !shape_find_id(shape, slot->id)))
            ARRAY_PUSH(ids, slot->id);

    struct batch *row =
        ids.count ? mapping_constants(table_mapping(run, table), values, OP_READ, 0, ids.items, (uint32_t)ids.count)
                  : NULL;
    if (ids.count && !row && !history)
        *needs_copy = "its rows got values in a new column that the log does not tell";
    free(ids.items);
    bool ok = row ? rows_fill(run, table, row, err) : outlet_align(run, table->outlet, err);
    if (row)
        fault_point("schema.filled");
    return ok;
}

/* `values` is a row as the driver gives it, or NULL. */
static bool fill_after_steps(struct run *run, struct table *table, const struct shape *old, const struct batch *values,
                             const char **needs_copy, struct error *err)
{
    const struct program *program = intake_program(table->intake);
    struct batch_view stepped = {0};
    values = table->record->schema->open ? NULL : values;
    if (program && values)
        program_run(program, values, false, &stepped);
    bool ok = fill_stored_rows(run, table, old, stepped.own ? &stepped.rows : values, needs_copy, err);
    batch_view_free(&stepped);
    return ok;
}

/* `needs_copy` is a reason that is known already, or NULL. */
static bool change_shape(struct run *run, struct table *table, const struct event *event, const char *needs_copy,
                         struct error *err)
{
    const struct shape *old = shape_retain(table->member->current);
    const struct schema *schema = columns_merge(table->record, event->schema, !table->intake);
    json_t *former_names = columns_former_names(table->record, table->followed, schema);
    struct succession change = {schema, former_names, true, .time_us = event->time_us};
    bool ok = next_shape(run, table, &change, err);
    bool differs = ok && change.next.shape->digest != old->digest;
    needs_copy = needs_copy ? needs_copy : change.next.needs_copy;
    if (!needs_copy && differs && table->phase < PHASE_REPLAYED)
        needs_copy = "its rules changed during its copy";
    if (ok && !needs_copy && table->intake && intake_program(table->intake) && !table_keeps_history(table) &&
        !program_continues(intake_program(table->intake), intake_program(change.intake)))
        needs_copy = "a name in its steps has passed to another column, or a float there has become a double";
    if (ok)
        table_set_intake(table, change.intake);
    if (ok && (differs || event->schema != table->followed)) {
        member_set_current(table->member, change.next.shape, table->phase != PHASE_WATCHING);
        table_store_schema(table, schema, json_incref(former_names));
        schema_retain(event->schema);
        schema_release(table->followed);
        table->followed = event->schema;
    }
    table->rows_changed |= differs && table->phase >= PHASE_REPLAYED;
    if (ok && table->member->current != old && !needs_copy)
        ok = fill_after_steps(run, table, old, event->batch, &needs_copy, err);
    if (ok && !needs_copy && event->checksum.seed && !table_keeps_history(table))
        ok = checksums_compare(run, table, event, &needs_copy, err);
    if (ok && needs_copy)
        table_needs_copy(run, table, needs_copy, old->last_id);
    succession_free(&change);
    json_decref(former_names);
    schema_release(schema);
    shape_release(old);
    return ok;
}

bool ddl_follow_rules(struct run *run, struct table *table, struct error *err)
{
    return change_shape(run, table, &(struct event){.schema = table->followed}, NULL, err);
}

bool ddl_take_schema(struct run *run, struct table *table, const struct event *event, struct error *err)
{
    uint64_t tag = table->tag;
    if (table->cascading && !cascades_settle(run, err))
        return false;
    if (table->tag != tag)
        return true;
    struct selector selector = run->feed->connection->selector;
    if (!selector.selects(selector.self, event->schema->space, event->schema->name))
        return departures_take_hiding(run, table, event->schema, err);
    table->expecting = table->up_to_date = false;
    checkpoint_note_change(run);

    bool copies = event->effect == ROWS_REWRITTEN && !table_keeps_history(table) && !event->checksum.seed;
    if (event->effect == ROWS_REWRITTEN && table_keeps_history(table))
        record_event(table, "rewrite", DDL_IGNORE, event->time_us, event->text);
    if (event->effect == ROWS_DROPPED && !ddl_take_lost_rows(table, event->time_us, event->text, &copies, err))
        return false;
    if (copies && run->source->lasting_field_ids &&
        !table_needs_every_change(table)) { /* its schema may be a guess, which must not stop the task */
        table_set_schema(table, event->schema);
        table_copy_again(run, table, event->text);
        return true;
    }
    return change_shape(run, table, event,
                        copies                          ? event->text
                        : table->phase < PHASE_REPLAYED ? "its definition changed during its copy"
                                                        : NULL,
                        err);
}
