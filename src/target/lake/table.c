#include "target/lake/table.h"

#include "iceberg/lineage.h"
#include "target/lake/admit.h"
#include "target/lake/cache.h"
#include "target/lake/changes.h"
#include "target/lake/company.h"
#include "target/lake/shards.h"
#include "target/lake/strays.h"

/*
 * The property outlives snapshots that other engines expire, but a rollback leaves it ahead of the rows. So it counts
 * only while no snapshot contradicts it.
 */
static const char *trusted_mark(const struct iceberg_table *table)
{
    const char *mark = iceberg_table_property(table, MARK_PROPERTY);
    const char *in_history = iceberg_table_summary(table, MARK_PROPERTY, NULL);
    if (!mark || in_history)
        return text_equal(mark, in_history) ? mark : NULL;
    return iceberg_table_abandoned(table, MARK_PROPERTY, mark) ? NULL : mark;
}

static bool place_layout(const struct target_table *table, struct layout *layout, uint64_t home, struct error *err)
{
    char *prefix =
        strays_file_prefix(table->iceberg, table->company ? table->lake->config->share : 0, table->lake->record.epoch);
    layout->prefix = arena_text(&layout->arena, prefix);
    layout->copy_prefix = arena_format(&layout->arena, "%s" COPY_TAG, prefix);
    layout->home = home;
    free(prefix);
    return cache_choose(table->lake, layout, err);
}

/* Takes over the reference. */
static void use_layout(struct target_table *table, const struct layout *layout)
{
    const struct layout *old = table->layout;
    pthread_mutex_lock(&table->layout_lock);
    table->layout = layout;
    pthread_mutex_unlock(&table->layout_lock);
    table->files.prefix = layout->prefix;
    layout_release(old);
}

bool table_use_layout(struct target_table *table, struct layout *layout, uint64_t home, struct error *err)
{
    bool placed = place_layout(table, layout, home, err);
    use_layout(table, layout);
    return placed;
}

static bool check_partitions_stay(const struct target_table *table, const struct schema *old,
                                  const struct schema *stored, struct error *err)
{
    for (uint32_t i = 0; i < old->field_count; i++)
        if (partition_spec_uses(table->spec, old->fields[i].id) &&
            schema_find_id(stored, old->fields[i].id, i) == stored->field_count)
            return error_set(err, ERROR_TABLE,
                             "the column \"%s\" cannot go, as the target table is partitioned by it. Change "
                             "partition_by and run sync --resync, or set ddl.drop_column to ignore",
                             old->fields[i].name);
    return true;
}

bool table_create_spec(const struct layout *layout, const struct table_plan *plan, const struct partition_spec **spec,
                       struct error *err)
{
    struct partition_term *terms = memory_zeroed(plan->partition_count, sizeof *terms);
    for (size_t i = 0; i < plan->partition_count; i++) {
        const struct field *field = layout_field(layout, plan->partitions[i].field_id);
        terms[i] = plan->partitions[i];
        terms[i].field_id = field ? field->id : 0;
    }
    bool ok = partition_spec_create(terms, plan->partition_count, layout->stored, spec, err);
    free(terms);
    return ok;
}

static bool start_lineage(struct target_table *table, const struct table_plan *plan, uint64_t old_home,
                          struct error *err)
{
    table->files.loaded = table->files.change.remove_all = true;
    if (old_home && old_home != table->layout->home)
        cache_drop_home(table->lake, old_home);
    return table_create_spec(table->layout, plan, &table->spec, err);
}

static bool open_table(struct target_table *table, const struct table_plan *plan, struct error *err)
{
    bool owned = iceberg_table_property(table->iceberg, TASK_PROPERTY) != NULL;
    struct layout *layout;
    struct layout_past past;
    table->last_field_id = iceberg_table_last_field_id(table->iceberg);
    if ((owned && !iceberg_table_mend_hint(table->iceberg, err)) ||
        !layout_from_table(table->iceberg, owned, plan, &table->last_field_id, &layout, &past, err))
        return false;
    uint64_t home = past.schema && past.home
                        ? past.home
                        : cache_new_home(iceberg_table_location(table->iceberg), plan->schema->table);
    bool placed = table_use_layout(table, layout, home, err) && admit_names(layout->stored, err);
    if (!placed || !past.schema)
        return placed && start_lineage(table, plan, past.home, err);

    table->published = schema_retain(past.schema);
    table->mark = past.intact ? text_copy(trusted_mark(table->iceberg)) : NULL;
    return iceberg_table_spec(table->iceberg, &table->spec, err) &&
           check_partitions_stay(table, past.schema, layout->stored, err);
}

bool lake_attach(struct target *lake, const struct table_plan *plan, struct target_table **attached, char **mark,
                 struct error *err)
{
    struct target_table *table = memory_alloc(sizeof *table);
    *table = (struct target_table){.lake = lake,
                                   .shard_id = plan->shard_id,
                                   .order_id = plan->order_id,
                                   .appends = plan->appends,
                                   .omits_before = plan->omits_before,
                                   .layout_lock = PTHREAD_MUTEX_INITIALIZER,
                                   .altered = true,
                                   .files.storage = lake->storage};
    if (!admit_plan(lake, plan, &table->iceberg, err) ||
        !(plan->company ? company_join : open_table)(table, plan, err)) {
        lake_detach(table);
        return false;
    }
    table->files.is_v3 = iceberg_table_is_v3(table->iceberg, format_of_new_tables(lake));
    *mark = text_copy(table->mark);
    *attached = table;
    return true;
}

void lake_detach(struct target_table *table)
{
    shard_cache_clear(&table->shards);
    key_index_close(&table->index);
    file_set_free(&table->files);
    bool is_draft = table->iceberg && !iceberg_table_uuid(table->iceberg);
    if (is_draft && table->files.prefix)
        strays_prune(table->lake->storage, table->files.prefix);
    if (is_draft && !table->company)
        shelf_vacate(&table->lake->shelf, iceberg_table_name(table->iceberg));
    company_free(table->company);
    iceberg_table_free(table->iceberg);
    schema_release(table->published);
    partition_spec_free(table->spec);
    layout_release(table->layout);
    pthread_mutex_destroy(&table->layout_lock);
    free(table->writers.items);
    free(table->mark);
    free(table);
}

static bool same_key_fields(const struct schema *a, const struct schema *b)
{
    bool same = a->key_count == b->key_count && a->repeats == b->repeats;
    for (uint32_t i = 0; same && i < a->key_count; i++)
        same = a->fields[a->key[i]].id == b->fields[b->key[i]].id;
    return same;
}

bool lake_alter(struct target_table *table, const struct schema *schema, struct error *err)
{
    const struct layout *old = table->layout;
    struct layout *layout;
    if (!(table->company ? company_lay_out(table, schema, &layout, err)
                         : layout_alter(old, schema, &table->last_field_id, &layout, err)))
        return false;
    bool ok = admit_names(layout->stored, err) && place_layout(table, layout, old->home, err) &&
              check_partitions_stay(table, old->stored, layout->stored, err);
    /* A buffered change finds its row only by the key that it was made under. */
    for (size_t i = 0; ok && i < table->writers.count && !same_key_fields(old->stored, layout->stored); i++)
        ok = writer_apply_buffer(table->writers.items[i], err);
    if (!ok) {
        layout_release(layout);
        return false;
    }
    if (layout->cache.seed != old->cache.seed)
        key_index_close(&table->index);
    use_layout(table, layout);
    table->altered = true;
    for (size_t i = 0; i < table->writers.count; i++)
        writer_reshape(table->writers.items[i]);
    return true;
}

void table_follow_rename(struct target_table *table)
{
    struct layout *layout;
    struct error impossible; /* each step has succeeded for this schema before */
    if (!layout_alter(table->layout, table->layout->given, &table->last_field_id, &layout, &impossible))
        return;
    if (place_layout(table, layout, table->layout->home, &impossible))
        use_layout(table, layout);
    else
        layout_release(layout);
}

/* ---- For the lake's other files ---- */

struct output_plan layout_output_plan(const struct target_table *table, const struct layout *layout)
{
    const struct target_config *config = table->lake->config;
    return (struct output_plan){
        .storage = table->lake->storage,
        .prefix = layout->prefix,
        .schema = layout->stored,
        .spec = table->spec,
        .cache = config->takes_changes && !table->appends ? &layout->cache : NULL,
        .memory = config->writer_memory,
        .whole_bounds_id = table->shard_id ? layout_field(layout, table->shard_id)->id : 0,
    };
}

struct output_plan table_output_plan(const struct target_table *table)
{
    struct output_plan plan = layout_output_plan(table, table->layout);
    if (table->appends && table->index.runs.count)
        plan.cache = &table->layout->cache;
    return plan;
}

bool table_join_output(struct target_table *table, const struct target_writer *writer, struct output *output,
                       struct error *err)
{
    if (!output_finish(output, err))
        return false;
    size_t first = table->files.files.count;
    for (size_t i = 0; i < output->files.count; i++)
        file_set_add(&table->files, output->files.items[i], writer);
    for (size_t i = 0; i < output->runs.count; i++) {
        struct output_run made = output->runs.items[i];
        if (key_index_trusts(output->plan.schema, output->files.items + made.first_file, made.run->path_count))
            key_index_add(&table->index, made.run, table->files.files.items + first + made.first_file);
        else
            key_run_remove(made.run);
    }
    output->files.count = output->runs.count = 0;
    return true;
}

void table_drop_leaving(struct target_table *table)
{
    key_index_forget_leaving(&table->index);
    file_set_drop_leaving(&table->files);
}

bool table_load_files(struct target_table *table, const struct target_writer *writer, struct error *err)
{
    if (table->files.is_incomplete)
        return company_refuse_outside_files(err);
    return (writer && table->files.replacer == writer) || file_set_load(&table->files, table->iceberg, err);
}

bool table_load_index(struct target_table *table, const struct target_writer *writer, struct error *err)
{
    return table_load_files(table, writer, err) &&
           key_index_prepare(&table->index, &table->layout->cache, &table->files, writer, table->layout->stored, err);
}
