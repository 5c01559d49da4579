#include "target/lake/company.h"

#include <stdio.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/fault.h"
#include "base/latch.h"
#include "base/random.h"
#include "target/lake/admit.h"
#include "target/lake/cache.h"
#include "target/lake/changes.h"
#include "target/lake/rewrite.h"
#include "target/lake/roster.h"
#include "target/lake/strays.h"
#include "target/lake/upkeep.h"

#define MOST_ATTEMPTS 200
#define LONGEST_PAUSE_MS 500
#define VERSIONS_PROPERTY "write.metadata.previous-versions-max"
#define VERSIONS_PER_SHARE 10
#define MOST_VERSIONS 100
#define CHECKPOINTS_PER_LOOK 3

/*
 * Every snapshot of ours says how each share stands in it, so that a rollback shows. This is {outside, shares}. The
 * first counts the times that another engine has committed. The second has, by share, a hash of its mark, its rows, and
 * a number that is new with each of its commits.
 */
#define STANDINGS_SUMMARY "calve.shares"
enum {
    STANDING_MARK,
    STANDING_ROWS,
    STANDING_NONCE
};

/* What stays the same unless someone else touches the share's rows, or takes the share over. */
struct footing {
    struct uuid table, fence;
    int64_t outside, nonce;
};

struct company {
    struct footing footing;
    json_t *spoilt;    /* ids of columns that the share has given up, in which its files may have values */
    json_t *reserved;  /* the binding that the roster surely has for it, as pending or committed */
    bool replaces;     /* its committed files are of another lineage, and go with the next commit */
    bool changes_rows; /* whatever the files of the next commit seem to say */
    bool is_astray;    /* see roster_align */
    int64_t looked_ms; /* when the footing was last found to hold */

    /* Of the change that was last prepared. */
    int64_t next_nonce;
    const struct schema *schema;
    struct property properties[4], summary[2];
    struct arena arena;
};

/* The table as it is now. */
struct look {
    json_t *roster, *standings;
    json_t *own; /* the share's entry in the roster */
    bool is_ours;
    struct footing footing;
    const struct schema *columns; /* these are the handle's */
    const struct opaque_column *opaque;
    size_t opaque_count;
};

bool company_has_table(const struct target *lake, const struct iceberg_table *table)
{
    return lake->config->whole && iceberg_table_property(table, ROSTER_PROPERTY) &&
           text_equal(iceberg_table_property(table, TASK_PROPERTY), lake->config->whole);
}

bool company_has_joined(const struct target *lake, const struct iceberg_table *table)
{
    json_t *roster;
    struct error damaged;
    bool joined = roster_read(table, &roster, &damaged) &&
                  json_object_get(roster_entry(roster, lake->config->share), "committed");
    json_decref(roster);
    return joined;
}

void company_free(struct company *company)
{
    if (!company)
        return;
    json_decref(company->spoilt);
    json_decref(company->reserved);
    schema_release(company->schema);
    arena_free(&company->arena);
    free(company);
}

bool company_may_retry(unsigned attempts, const struct error *err)
{
    if (err->kind != ERROR_CONFLICT || attempts >= MOST_ATTEMPTS)
        return false;
    latch_wait(NULL, (int64_t)(random_u64() % MIN(attempts * attempts * 5, LONGEST_PAUSE_MS)));
    return true;
}

bool company_refuse_outside_files(struct error *err)
{
    return error_set(err, ERROR_TABLE,
                     "another engine has written files into its target, so the parts that share that table cannot tell "
                     "whose rows they hold. Roll that change back, or drop the table to have it copied again");
}

/* ---- Looking ---- */

static json_int_t hash_of_mark(const char *mark)
{
    return mark ? (json_int_t)(XXH3_64bits(mark, strlen(mark)) >> 1) : 0;
}

static const char *key_of(unsigned share, struct arena *arena)
{
    return arena_format(arena, "%u", share);
}

static int64_t standing_of(const json_t *standings, const char *key, size_t item)
{
    return json_integer_value(json_array_get(json_object_get(json_object_get(standings, "shares"), key), item));
}

/* Another engine may have expired all our snapshots, and then the roster is the last word. */
static json_t *read_standings(const struct iceberg_table *table, json_t *roster, bool *is_ours)
{
    const char *text = iceberg_table_summary(table, STANDINGS_SUMMARY, is_ours);
    json_t *standings = text ? json_loads(text, 0, NULL) : NULL;
    if (json_is_object(json_object_get(standings, "shares")))
        return standings;
    json_decref(standings);
    *is_ours = false;
    json_t *shares = json_object();
    const char *key;
    json_t *entry;
    json_object_foreach (json_object_get(roster, "shares"), key, entry)
        json_object_set_new(shares, key, json_pack("[Iii]", hash_of_mark(json_text_at(entry, "mark")), 0, 0));
    return json_pack("{sI so}", "outside", (json_int_t)(random_u64() >> 33), "shares", shares);
}

static void copy_uuid(struct uuid *uuid, const char *text)
{
    snprintf(uuid->text, sizeof uuid->text, "%s", text ? text : "");
}

static void look_free(struct look *look)
{
    json_decref(look->roster);
    json_decref(look->standings);
}

/* The caller frees the look in any case. */
static bool look_at(struct target_table *table, struct look *look, struct error *err)
{
    const struct target *lake = table->lake;
    struct iceberg_table *iceberg = table->iceberg;
    *look = (struct look){0};
    if (!iceberg_table_reload(lake->catalog, iceberg, NULL, err) || !roster_read(iceberg, &look->roster, err))
        return false;
    bool exists = iceberg_table_uuid(iceberg) && !iceberg_table_is_blank(iceberg);
    if (exists && !company_has_table(lake, iceberg))
        return error_set(err, ERROR_TABLE,
                         "several parts are to write its target, but a table of that name was made in another way. "
                         "Drop or rename it there, or choose another name");
    struct arena arena = {0};
    look->own = roster_entry(look->roster, lake->config->share);
    look->standings = read_standings(iceberg, look->roster, &look->is_ours);
    look->footing.outside = json_int_at(look->standings, "outside") + !look->is_ours;
    look->footing.nonce = standing_of(look->standings, key_of(lake->config->share, &arena), STANDING_NONCE);
    copy_uuid(&look->footing.table, iceberg_table_uuid(iceberg));
    copy_uuid(&look->footing.fence,
              iceberg_table_property(iceberg, arena_format(&arena, SHARE_FENCE_PROPERTY, lake->config->share)));
    arena_free(&arena);
    return (!exists || iceberg_table_columns(iceberg, &look->columns, &look->opaque, &look->opaque_count, err)) &&
           (json_int_at(look->own, "epoch") <= lake->record.epoch ||
            error_set(err, ERROR_FENCED, "another process has taken over the task %s", lake->config->task));
}

static bool has_column(const struct schema *columns, uint32_t id)
{
    return columns && schema_find_id(columns, id, 0) < columns->field_count;
}

/* The same for an attached table, which must still be as the share left it. */
static bool look_again(struct target_table *table, struct look *look, struct error *err)
{
    const struct footing *known = &table->company->footing;
    bool ok = look_at(table, look, err);
    if (!ok && err->kind != ERROR_TABLE && err->kind != ERROR_NOT_FOUND)
        return false;
    ok = ok && look->is_ours && look->footing.outside == known->outside && look->footing.nonce == known->nonce &&
         text_equal(look->footing.table.text, known->table.text) &&
         text_equal(look->footing.fence.text, known->fence.text);
    for (uint32_t i = 0; ok && i < table->layout->stored->field_count; i++)
        ok = has_column(look->columns, table->layout->stored->fields[i].id);
    if (ok)
        table->company->looked_ms = clock_steady_ms();
    struct table_name name = iceberg_table_name(table->iceberg);
    return ok || error_set(err, ERROR_CONFLICT, "someone else has changed %s.%s", name.space, name.name);
}

bool company_owes_look(const struct target_table *table)
{
    return table->company &&
           clock_steady_ms() - table->company->looked_ms >=
               CHECKPOINTS_PER_LOOK * options_number(table->lake->config->options, "runtime.checkpoint_interval");
}

bool company_check_footing(struct target_table *table, struct error *err)
{
    struct look look;
    bool stands = look_again(table, &look, err);
    look_free(&look);
    return stands;
}

/* ---- Changes ---- */

static bool is_spoilt(const struct company *company, uint32_t id)
{
    for (size_t i = 0; i < json_array_size(company->spoilt); i++)
        if (json_integer_value(json_array_get(company->spoilt, i)) == id)
            return true;
    return false;
}

static int64_t total_rows(const json_t *standings)
{
    int64_t rows = 0;
    const char *key;
    json_t *standing;
    json_object_foreach (json_object_get(standings, "shares"), key, standing)
        rows += json_integer_value(json_array_get(standing, STANDING_ROWS));
    return rows;
}

static const char *keep_json(struct arena *arena, const json_t *json)
{
    char *text = json_dumps(json, JSON_COMPACT);
    const char *kept = arena_text(arena, text);
    free(text);
    return kept;
}

/* A reader that has asked the catalog needs as long to fetch the metadata however many shares commit meanwhile. */
static void keep_more_versions(struct target_table *table, const struct look *look, struct iceberg_change *change)
{
    const char *kept = iceberg_table_property(table->iceberg, VERSIONS_PROPERTY);
    size_t wanted = MIN(VERSIONS_PER_SHARE * json_object_size(json_object_get(look->roster, "shares")), MOST_VERSIONS);
    if (kept && strtoul(kept, NULL, 10) < wanted)
        table->company->properties[change->property_count++] =
            (struct property){VERSIONS_PROPERTY, arena_format(&table->company->arena, "%zu", wanted)};
}

/* Fills in all but the files, once the look's roster and standings are as they are to be. */
static bool describe(struct target_table *table, struct look *look, const struct schema *stored,
                     const struct partition_spec *spec, struct iceberg_change *change, struct error *err)
{
    const struct target *lake = table->lake;
    struct company *company = table->company;
    json_t *before;
    schema_release(company->schema);
    company->schema = NULL;
    bool ok = roster_read(table->iceberg, &before, err) &&
              roster_schema(before, look->roster, look->columns, stored, look->opaque, look->opaque_count,
                            &company->schema, err);
    json_decref(before);
    json_object_set_new(look->own, "epoch", json_integer(lake->record.epoch));
    json_object_set_new(look->standings, "outside", json_integer(look->footing.outside));
    arena_free(&company->arena);
    company->properties[0] = (struct property){TASK_PROPERTY, lake->config->whole};
    company->properties[1] = (struct property){ROSTER_PROPERTY, keep_json(&company->arena, look->roster)};
    company->summary[0] = (struct property){STANDINGS_SUMMARY, keep_json(&company->arena, look->standings)};
    company->summary[1] =
        (struct property){ROWS_SUMMARY, arena_format(&company->arena, "%lld", (long long)total_rows(look->standings))};

    change->table = table->iceberg;
    change->schema = company->schema;
    change->opaque = look->opaque;
    change->opaque_count = look->opaque_count;
    change->spec = spec;
    change->format_version = format_of_new_tables(lake);
    change->properties = company->properties;
    change->property_count = 2;
    keep_more_versions(table, look, change);
    change->summary = company->summary;
    change->summary_count = table->files.loaded && !table->files.has_outside_files ? 2 : 1;
    change->keep_snapshots_ms = options_number(lake->config->options, "target.keep_snapshots");
    change->reader_grace_ms = lake_reader_grace_ms(lake);
    return ok;
}

static bool bind(const struct target_table *table, const struct look *look, const struct meeting *meeting,
                 struct layout **layout, struct error *err)
{
    uint32_t last_id = iceberg_table_last_field_id(table->iceberg);
    *layout = NULL;
    return layout_of_columns(look->columns, meeting->ids, meeting->given, &last_id, layout, err) &&
           admit_names((*layout)->stored, err);
}

static bool is_reserved(const json_t *binding, const struct layout *layout)
{
    for (uint32_t i = 0; i < layout->stored->field_count; i++)
        if (!binding_has_column(binding, layout->stored->fields[i].id))
            return false;
    return true;
}

/* Commits the layout as the share's pending binding, and no rows. */
static bool reserve(struct target_table *table, struct look *look, const struct layout *layout,
                    const struct partition_spec *spec, struct error *err)
{
    struct iceberg_change change = {.same_rows = true};
    json_t *binding = binding_describe(layout->given, layout->stored);
    json_object_set_new(look->own, "pending", binding);
    if (!describe(table, look, layout->stored, spec, &change, err) ||
        !iceberg_commit(table->lake->catalog, &change, 1, 1, err))
        return false;
    fault_point("company.reserved");
    json_decref(table->company->reserved);
    table->company->reserved = json_incref(binding);
    return true;
}

static void note_astray(struct target_table *table, const struct look *look, const struct layout *layout)
{
    struct meeting meeting = {look->roster, table->lake->config->share, look->columns, layout->given,
                              memory_zeroed(layout->given->field_count, sizeof(uint32_t))};
    for (uint32_t i = 0; i < layout->given->field_count; i++)
        meeting.ids[i] = layout->stored->fields[i].id;
    table->company->is_astray = roster_align(&meeting);
    free(meeting.ids);
}

/* A column that has left the table never returns. */
static void forget_dropped_columns(struct company *company, const struct schema *columns)
{
    for (size_t i = json_array_size(company->spoilt); i-- > 0;)
        if (!columns || schema_find_id(columns, (uint32_t)json_integer_value(json_array_get(company->spoilt, i)), 0) ==
                            columns->field_count)
            json_array_remove(company->spoilt, i);
}

bool company_prepare(struct target_table *table, const char *mark, const char *intent, struct iceberg_change *change,
                     struct error *err)
{
    struct company *company = table->company;
    unsigned share = table->lake->config->share;
    struct look look;
    bool ok = look_again(table, &look, err);
    if (ok) {
        company->next_nonce = (int64_t)(random_u64() >> 12) + 1;
        forget_dropped_columns(company, look.columns);
        json_object_clear(look.own);
        json_object_update_new(look.own,
                               json_pack("{ss* so so}", "mark", mark, "spoilt", json_copy(company->spoilt), "committed",
                                         binding_describe(table->layout->given, table->layout->stored)));
        json_object_set_new(json_object_get(look.standings, "shares"), key_of(share, &company->arena),
                            json_pack("[III]", hash_of_mark(mark), (json_int_t)file_set_live_rows(&table->files),
                                      (json_int_t)company->next_nonce));
        note_astray(table, &look, table->layout);
        ok = describe(table, &look, table->layout->stored, table->spec, change, err);
        change->same_rows = change->same_rows && !company->changes_rows;
    }
    if (ok && intent)
        company->properties[change->property_count++] =
            (struct property){arena_format(&company->arena, SHARE_COMMIT_PROPERTY, share), intent};
    look_free(&look);
    return ok;
}

void company_committed(struct target_table *table)
{
    struct company *company = table->company;
    company->footing.nonce = company->next_nonce;
    company->replaces = company->changes_rows = false;
    forget_dropped_columns(company, company->schema);
    json_decref(company->reserved);
    company->reserved = binding_describe(table->layout->given, table->layout->stored);
}

/* ---- Joining ---- */

struct sorting {
    unsigned share;
    bool outside_data, outside_deletes;
};

static bool is_own_file(void *self, const struct data_file *file)
{
    struct sorting *sorting = self;
    unsigned share = strays_share_of(file->path);
    *(file->content == CONTENT_DATA ? &sorting->outside_data : &sorting->outside_deletes) |= !share;
    return share == sorting->share;
}

/* Others' commits may have expired the snapshot. If there were none, the file is lost, and no new try finds it. */
static void explain_missing_manifest(struct target_table *table, struct error *err)
{
    bool moved;
    struct error unknown;
    if (!iceberg_table_reload(table->lake->catalog, table->iceberg, &moved, &unknown) || moved)
        err->kind = ERROR_CONFLICT;
    else
        error_format(err, ERROR_TABLE,
                     "%s. Restore that file, or drop the table from the lake's catalog to have it copied again",
                     err->message);
}

/* Another engine's data files cannot have rows of a share that has yet to commit any. */
static bool load_files(struct target_table *table, bool has_joined, struct error *err)
{
    struct file_set *set = &table->files;
    struct sorting sorting = {table->lake->config->share};
    struct live_files live = {0};
    bool ok = iceberg_table_some_files(table->iceberg, is_own_file, &sorting, &live, err);
    set->loaded = set->has_company = true;
    set->has_outside_files = sorting.outside_data || sorting.outside_deletes;
    set->is_incomplete = set->has_outside_files && has_joined;
    set->has_outside_deletes = sorting.outside_deletes && has_joined;
    if (ok && !table->company->replaces)
        file_set_take(set, &live);
    for (size_t i = 0; ok && table->company->replaces && i < live.data.count; i++)
        ARRAY_PUSH(set->change.removed, data_file_retain(live.data.items[i].file));
    for (size_t i = 0; ok && table->company->replaces && i < live.deletes.count; i++)
        ARRAY_PUSH(set->change.removed, data_file_retain(live.deletes.items[i]));
    live_files_free(&live);
    if (!ok && err->kind == ERROR_NOT_FOUND)
        explain_missing_manifest(table, err);
    return ok &&
           (!set->is_incomplete || (table->appends && !table->company->replaces) || company_refuse_outside_files(err));
}

static void note_spoilt(struct company *company, const struct meeting *meeting, uint32_t id)
{
    for (uint32_t i = 0; i < meeting->given->field_count; i++)
        if (meeting->ids[i] == id)
            return;
    if (!is_spoilt(company, id))
        json_array_append_new(company->spoilt, json_integer(id));
}

/* Returns whether the table still has all the columns of the committed binding that the share goes on with. */
static bool continue_binding(struct company *company, const struct look *look, const struct meeting *meeting)
{
    const json_t *committed = json_object_get(look->own, "committed");
    bool intact = true;
    for (uint32_t i = 0; i < meeting->given->field_count; i++) {
        uint32_t id = binding_column(committed, meeting->given->fields[i].id);
        meeting->ids[i] = has_column(look->columns, id) ? id : 0;
        intact = intact && meeting->ids[i] == id;
    }
    json_array_extend(company->spoilt, json_object_get(look->own, "spoilt"));
    for (uint32_t i = 0; look->columns && i < look->columns->field_count; i++)
        if (binding_has_column(committed, look->columns->fields[i].id))
            note_spoilt(company, meeting, look->columns->fields[i].id);
    forget_dropped_columns(company, look->columns);
    return intact;
}

/* With `*layout` the table is ready. A failure that is ERROR_CONFLICT is worth another try. */
static bool try_joining(struct target_table *table, const struct table_plan *plan, struct look *look,
                        struct layout **layout, struct error *err)
{
    struct company *company = table->company;
    const json_t *committed = json_object_get(look->own, "committed");
    const char *mark = json_text_at(look->own, "mark");
    struct meeting meeting = {look->roster, table->lake->config->share, look->columns, plan->schema,
                              memory_zeroed(plan->schema->field_count, sizeof(uint32_t))};
    json_array_clear(company->spoilt);
    company->replaces = !committed || (uint64_t)json_int_at(committed, "lineage") != plan->schema->table;
    company->changes_rows = company->replaces;
    bool intact =
        !company->replaces && continue_binding(company, look, &meeting) &&
        standing_of(look->standings, key_of(meeting.share, &company->arena), STANDING_MARK) == hash_of_mark(mark);
    text_replace(&table->mark, intact ? mark : NULL);
    roster_meet(&meeting, company->spoilt);
    partition_spec_free(table->spec);
    table->spec = NULL;
    json_decref(company->reserved);
    company->reserved = json_deep_copy(committed);
    bool ok = bind(table, look, &meeting, layout, err) && table_create_spec(*layout, plan, &table->spec, err) &&
              ((look->is_ours && !company->replaces && is_reserved(committed, *layout)) ||
               reserve(table, look, *layout, table->spec, err));
    free(meeting.ids);
    return ok;
}

/* Whoever commits writes the hint too, so one that is written late must be checked. */
static bool mend_hint(struct target_table *table, struct error *err)
{
    bool ok = true;
    for (bool moved = !table->lake->is_remote; ok && moved;)
        ok = iceberg_table_mend_hint(table->iceberg, err) &&
             iceberg_table_reload(table->lake->catalog, table->iceberg, &moved, err);
    return ok;
}

bool company_join(struct target_table *table, const struct table_plan *plan, struct error *err)
{
    struct company *company = table->company = memory_zeroed(1, sizeof *company);
    company->spoilt = json_array();
    struct layout *layout = NULL;
    bool ok = false;
    bool has_joined = false;
    for (unsigned attempts = 0; !attempts || (!ok && company_may_retry(attempts, err)); attempts++) {
        struct look look;
        layout_release(layout);
        layout = NULL;
        ok = look_at(table, &look, err) && try_joining(table, plan, &look, &layout, err);
        company->footing = look.footing;
        has_joined = json_object_get(look.own, "committed");
        look_free(&look);
    }
    copy_uuid(&company->footing.table, iceberg_table_uuid(table->iceberg));
    if (!ok) {
        layout_release(layout);
        return false;
    }
    struct look look = {0};
    ok = table_use_layout(table, layout, cache_new_home(iceberg_table_location(table->iceberg), plan->schema->table),
                          err) &&
         mend_hint(table, err) && look_again(table, &look, err) && load_files(table, has_joined, err);
    if (ok)
        note_astray(table, &look, layout);
    look_free(&look);
    return ok;
}

/* ---- Altering ---- */

/* Fields keep their columns; with `aligns`, only as far as roster_align leaves them. */
static bool try_laying_out(struct target_table *table, struct look *look, const struct schema *given, bool aligns,
                           struct layout **layout, struct error *err)
{
    struct company *company = table->company;
    const struct schema *old = table->layout->stored;
    struct meeting meeting = {look->roster, table->lake->config->share, look->columns, given,
                              memory_zeroed(given->field_count, sizeof(uint32_t))};
    for (uint32_t i = 0; i < given->field_count; i++) {
        const struct field *field = layout_field(table->layout, given->fields[i].id);
        meeting.ids[i] = field ? field->id : 0;
    }
    for (uint32_t i = 0; i < old->field_count; i++)
        note_spoilt(company, &meeting, old->fields[i].id);
    roster_meet(&meeting, company->spoilt);
    bool moves = aligns && roster_align(&meeting);
    for (uint32_t i = 0; moves && i < given->field_count; i++)
        if (partition_spec_uses(table->spec, old->fields[i].id) && meeting.ids[i] != old->fields[i].id)
            moves = false;
    for (uint32_t i = 0; aligns && !moves && i < given->field_count; i++)
        meeting.ids[i] = old->fields[i].id;
    bool ok = bind(table, look, &meeting, layout, err) &&
              ((!moves && is_reserved(company->reserved, *layout)) || reserve(table, look, *layout, table->spec, err));
    free(meeting.ids);
    return ok;
}

static bool lay_out(struct target_table *table, const struct schema *given, bool aligns, struct layout **layout,
                    struct error *err)
{
    for (unsigned attempts = 1;; attempts++) {
        struct look look;
        *layout = NULL;
        bool stands = look_again(table, &look, err);
        bool ok = stands && try_laying_out(table, &look, given, aligns, layout, err);
        look_free(&look);
        if (ok)
            return true;
        layout_release(*layout);
        if (!stands || !company_may_retry(attempts, err))
            return false;
    }
}

bool company_lay_out(struct target_table *table, const struct schema *given, struct layout **layout, struct error *err)
{
    return lay_out(table, given, false, layout, err);
}

/* ---- Writing the files again ---- */

bool company_owes_rewrite(const struct target_table *table)
{
    const struct company *company = table->company;
    return company && !table->files.is_incomplete && !company->replaces &&
           (company->is_astray || json_array_size(company->spoilt));
}

static bool write_rows(void *output, const struct batch *batch, struct error *err)
{
    return output_write(output, batch, err);
}

/* The table has the new layout already. Values are read from the columns of the old one. */
static bool rewrite_all(struct target_table *table, const struct layout *old, struct error *err)
{
    struct output output = {.plan = rewrite_plan(table, false)};
    struct schema *source = schema_copy(output.plan.schema);
    for (uint32_t i = 0; i < old->stored->field_count; i++) {
        source->fields[i].id = old->stored->fields[i].id;
        source->fields[i].element_id = old->stored->fields[i].element_id;
    }
    size_t count = table->files.files.count;
    bool ok = rewrite_prepare(table, err);
    for (size_t i = 0; ok && i < count; i++)
        ok = lake_file_scan(table->lake->storage, table->files.files.items[i], source,
                            (struct sink){write_rows, &output}, err);
    ok = ok && table_join_output(table, NULL, &output, err);
    output_free(&output);
    schema_release(output.plan.schema);
    schema_release(source);
    for (size_t i = 0; ok && i < count; i++)
        table->files.files.items[i]->leaving = true;
    if (ok)
        table_drop_leaving(table);
    return ok;
}

static bool have_same_columns(const struct layout *a, const struct layout *b)
{
    for (uint32_t i = 0; i < a->stored->field_count; i++)
        if (a->stored->fields[i].id != b->stored->fields[i].id)
            return false;
    return true;
}

/* A failure leaves files and layout at odds, so it is one that ends the engine's use of the target. */
bool company_tidy(struct target_table *table, bool *changed, struct error *err)
{
    struct company *company = table->company;
    struct layout *layout;
    if (!company_owes_rewrite(table))
        return company_check_footing(table, err);
    if (!lay_out(table, table->layout->given, true, &layout, err))
        return false;
    company->is_astray = false;
    if (have_same_columns(table->layout, layout) && !json_array_size(company->spoilt)) {
        layout_release(layout);
        return true;
    }
    const struct layout *old = layout_retain(table->layout);
    key_index_clear(&table->index, &old->cache);
    bool ok = table_use_layout(table, layout, old->home, err) && rewrite_all(table, old, err);
    layout_release(old);
    for (size_t i = 0; i < table->writers.count; i++)
        writer_reshape(table->writers.items[i]);
    json_array_clear(company->spoilt);
    *changed = company->changes_rows = true;
    fault_point("company.rewritten");
    if (!ok && err->kind != ERROR_FAILED)
        err->kind = ERROR_CONFLICT;
    return ok;
}

/* ---- Reading ---- */

bool company_view(const struct target *lake, struct iceberg_table *table, struct live_files *live,
                  const struct schema **schema, struct error *err)
{
    struct sorting sorting = {lake->config->share};
    const struct schema *columns;
    const struct opaque_column *left_out;
    size_t left_out_count;
    json_t *roster;
    bool ok = roster_read(table, &roster, err) &&
              iceberg_table_columns(table, &columns, &left_out, &left_out_count, err) &&
              iceberg_table_some_files(table, is_own_file, &sorting, live, err) &&
              (!(sorting.outside_data || sorting.outside_deletes) || company_refuse_outside_files(err));
    *schema = ok ? binding_view(json_object_get(roster_entry(roster, sorting.share), "committed"), columns) : NULL;
    json_decref(roster);
    return ok;
}
