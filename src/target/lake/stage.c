#include "target/lake/stage.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/folder.h"
#include "base/parallel.h"
#include "iceberg/garbage.h"
#include "model/cast.h"
#include "target/lake/cache.h"
#include "target/lake/strays.h"

#define UNDOUBTED_MS (INT64_C(10) * 60 * 1000)

struct target_stage {
    struct target_table *table;
    const struct layout *layout; /* of `output`; NULL until a row comes */
    int64_t began_ms;
    struct key_cache cache;
    struct output output;
    struct batch *shaped; /* for batches of another schema; or NULL */
    ARRAY(uint32_t) lost; /* fields that those had, and the layout has dropped */
    json_t *parts;        /* the token so far, with one part for each layout */
};

/* ---- Tokens ---- */

struct doubts {
    struct storage *storage;
    ARRAY(const struct data_file *) files;
};

/* No snapshot names a staged file, so someone's orphan clean-up may have taken it. */
static bool check_present(void *self, size_t index, struct error *err)
{
    const struct doubts *doubts = self;
    const struct data_file *file = doubts->files.items[index];
    int64_t size = -1;
    if (!storage_size(doubts->storage, file->path, &size, err) && err->kind != ERROR_NOT_FOUND)
        return false;
    return size == file->size || error_set(err, ERROR_STALE, "the copied file %s was removed or changed", file->path);
}

/* Asking an object store takes long, so it is not asked about what this owner has only just written. */
static bool is_beyond_doubt(const struct target_table *table, const json_t *part, const struct data_file *file)
{
    return !storage_local_path(file->path) && text_starts_with(file->path, table->layout->prefix) &&
           clock_wall_us() / 1000 - json_int_at(part, "began_ms") < UNDOUBTED_MS;
}

/* A restart can bring back a field whose drop was never committed, but not the values that the files left out. */
static bool suits_layout(const json_t *part, struct target_table *table)
{
    const json_t *lost = json_object_get(part, "lost");
    for (size_t i = 0; i < json_array_size(lost); i++)
        if (layout_field(table->layout, (uint32_t)json_integer_value(json_array_get(lost, i))))
            return false;
    return layout_takes_stamp(table->layout, json_object_get(part, "layout"), &table->last_field_id);
}

static bool read_parts(struct chunks *chunks, const json_t *parts, struct target_table *table, struct doubts *doubts,
                       struct error *err)
{
    for (size_t i = 0; i < json_array_size(parts); i++) {
        const json_t *part = json_array_get(parts, i);
        const json_t *files = json_object_get(part, "files");
        const json_t *runs = json_object_get(part, "runs");
        if (table && !suits_layout(part, table))
            return error_set(err, ERROR_STALE, "the target table's schema changed during the copy");
        for (size_t k = 0; k < json_array_size(files); k++) {
            const struct data_file *file;
            if (!data_file_from_json(json_array_get(files, k), &file, err))
                return false;
            ARRAY_PUSH(chunks->files, file);
            if (table && !partition_spec_has(table->spec, file->partition))
                return error_set(err, ERROR_STALE, "the target table's partitioning changed during the copy");
            if (table && !is_beyond_doubt(table, part, file))
                ARRAY_PUSH(doubts->files, file);
        }
        for (size_t k = 0; k < json_array_size(runs); k++)
            if (json_is_string(json_array_get(runs, k)))
                ARRAY_PUSH(chunks->runs, text_copy(json_string_value(json_array_get(runs, k))));
    }
    return true;
}

bool chunks_read(struct chunks *chunks, char *const *tokens, size_t count, struct target_table *table,
                 struct error *err)
{
    struct doubts doubts = {table ? table->lake->storage : NULL};
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        json_t *parts;
        ok = json_parse_stored(tokens[i], "a copied chunk", &parts, err) &&
             read_parts(chunks, parts, table, &doubts, err);
        json_decref(parts);
    }
    if (ok && doubts.files.count)
        ok = parallel_for(storage_concurrency(doubts.storage, 1), doubts.files.count, check_present, &doubts, err);
    free(doubts.files.items);
    return ok;
}

void chunks_clear(struct chunks *chunks)
{
    data_file_list_clear(&chunks->files);
    text_list_clear(&chunks->runs);
}

static void discard_parts(struct storage *storage, const json_t *parts)
{
    struct chunks chunks = {0};
    struct error damaged; /* then what it names stays behind, until the next sweep */
    read_parts(&chunks, parts, NULL, NULL, &damaged);
    for (size_t i = 0; i < chunks.files.count; i++)
        discard_file(storage, chunks.files.items[i]->path);
    if (chunks.files.count)
        strays_prune(storage, chunks.files.items[0]->path);
    for (size_t i = 0; i < chunks.runs.count; i++)
        unlink(chunks.runs.items[i]);
    chunks_clear(&chunks);
}

void lake_stage_discard(struct target *lake, const char *token)
{
    json_t *parts = json_loads(token, 0, NULL);
    discard_parts(lake->storage, parts);
    json_decref(parts);
}

static void sweep_staged_runs(const struct layout *layout, const text_list *kept_runs)
{
    struct map kept = {0};
    for (size_t i = 0; i < kept_runs->count; i++)
        map_put(&kept, bytes_of_text(kept_runs->items[i]), &kept);
    char *folder = cache_staging_folder(layout);
    text_list names = {0};
    struct error unreadable; /* which only wastes space */
    folder_list(folder, &names, &unreadable);
    for (size_t i = 0; i < names.count; i++) {
        char *path = text_format("%s/%s", folder, names.items[i]);
        if (!map_get(&kept, bytes_of_text(path)))
            unlink(path);
        free(path);
    }
    text_list_clear(&names);
    free(folder);
    map_free(&kept);
}

bool lake_sweep(struct target *lake, struct target_table *table, const text_list *tokens, struct error *err)
{
    struct chunks kept = {0};
    bool ok = chunks_read(&kept, tokens->items, tokens->count, NULL, err) &&
              strays_sweep(lake, table ? table->iceberg : lake->record.iceberg, &kept.files, err);
    if (ok && table) {
        sweep_staged_runs(table->layout, &kept.runs);
        table->files.sweep = SWEEP_AFTER_COMMIT;
    }
    ok = ok && (table || garbage_sweep_metadata(lake->record.iceberg, 0, err)); /* the claim was its next commit */
    chunks_clear(&kept);
    return ok;
}

/* ---- Stages ---- */

struct target_stage *lake_stage_open(struct target_table *table)
{
    struct target_stage *stage = memory_zeroed(1, sizeof *stage);
    stage->table = table;
    stage->parts = json_array();
    return stage;
}

/* Takes over the reference. */
static void begin_part(struct target_stage *stage, const struct layout *layout)
{
    stage->layout = layout;
    stage->began_ms = clock_wall_us() / 1000;
    stage->cache = layout->cache;
    stage->cache.folder = cache_staging_folder(layout);
    stage->output = (struct output){.plan = layout_output_plan(stage->table, layout)};
    stage->output.plan.prefix = layout->copy_prefix;
    if (stage->output.plan.cache)
        stage->output.plan.cache = &stage->cache;
}

static void free_part(struct target_stage *stage)
{
    if (!stage->layout)
        return;
    output_free(&stage->output);
    batch_destroy(stage->shaped);
    free(stage->cache.folder);
    layout_release(stage->layout);
    stage->layout = NULL;
    stage->shaped = NULL;
    stage->lost.count = 0;
}

/* A large run waits in the cache for the table's first change. */
static json_t *take_runs(struct output *output)
{
    json_t *paths = json_array();
    for (size_t i = 0; i < output->runs.count; i++) {
        struct output_run made = output->runs.items[i];
        if (made.run->cache_path &&
            key_index_trusts(output->plan.schema, output->files.items + made.first_file, made.run->path_count) &&
            json_array_append_new(paths, json_string(made.run->cache_path)) == 0)
            key_run_close(made.run);
        else
            key_run_remove(made.run);
    }
    output->runs.count = 0;
    return paths;
}

static bool end_part(struct target_stage *stage, struct error *err)
{
    struct output *output = &stage->output;
    if (!stage->layout)
        return true;
    if (!output_finish(output, err))
        return false;
    json_t *runs = take_runs(output);
    json_t *files = json_array();
    for (size_t i = 0; i < output->files.count; i++)
        json_array_append_new(files, data_file_to_json(output->files.items[i]));
    data_file_list_clear(&output->files);
    json_t *lost = json_array();
    for (size_t i = 0; i < stage->lost.count; i++)
        json_array_append_new(lost, json_integer(stage->lost.items[i]));
    json_array_append_new(stage->parts,
                          json_pack("{so so so so sI}", "layout", layout_to_stamp(stage->layout), "lost", lost, "files",
                                    files, "runs", runs, "began_ms", (json_int_t)stage->began_ms));
    free_part(stage);
    return true;
}

static bool lacks_required_field(const struct layout *layout, const struct batch *batch)
{
    for (uint32_t i = 0; i < layout->given->field_count; i++) {
        if (!layout->stored->fields[i].required)
            continue;
        uint32_t index = schema_find_id(batch->schema, layout->given->fields[i].id, i);
        if (index == batch->schema->field_count || batch->columns[index].null_count)
            return true;
    }
    return false;
}

/* A stage keeps its layout through an `alter`, until a batch comes that needs the new one. */
static bool choose_layout(struct target_stage *stage, const struct batch *batch, struct error *err)
{
    if (stage->layout && layout_holds(stage->layout, batch->schema) && !lacks_required_field(stage->layout, batch))
        return true;
    struct target_table *table = stage->table;
    pthread_mutex_lock(&table->layout_lock);
    const struct layout *current = layout_retain(table->layout);
    pthread_mutex_unlock(&table->layout_lock);
    bool is_new = current != stage->layout;
    bool ok = !is_new || end_part(stage, err);
    if (ok && is_new)
        begin_part(stage, current);
    else
        layout_release(current);
    return ok;
}

static void note_lost_fields(struct target_stage *stage, const struct schema *schema)
{
    const struct schema *given = stage->layout->given;
    for (uint32_t i = 0; i < schema->field_count; i++) {
        uint32_t id = schema->fields[i].id;
        bool is_known = schema_find_id(given, id, i) < given->field_count;
        for (size_t k = 0; !is_known && k < stage->lost.count; k++)
            is_known = stage->lost.items[k] == id;
        if (!is_known)
            ARRAY_PUSH(stage->lost, id);
    }
}

bool lake_stage_write(struct target_stage *stage, const struct batch *batch, struct error *err)
{
    if (batch->rows == 0)
        return true;
    if (!choose_layout(stage, batch, err))
        return false;
    if (layout_fits(stage->layout, batch->schema))
        return output_write(&stage->output, batch, err);
    if (!stage->shaped)
        stage->shaped = batch_create(stage->layout->shape);
    note_lost_fields(stage, batch->schema);
    batch_clear(stage->shaped);
    cast_batch(stage->shaped, batch);
    return output_write(&stage->output, stage->shaped, err);
}

void lake_stage_abandon(struct target_stage *stage)
{
    free_part(stage);
    discard_parts(stage->table->lake->storage, stage->parts);
    json_decref(stage->parts);
    free(stage->lost.items);
    free(stage);
}

bool lake_stage_seal(struct target_stage *stage, char **token, struct error *err)
{
    /* Only the owner has a commit to do that for it. */
    bool ok = end_part(stage, err) && (stage->table->iceberg || storage_sync(stage->table->lake->storage, err));
    if (ok) {
        *token = json_take_text(stage->parts);
        stage->parts = NULL;
    }
    lake_stage_abandon(stage);
    return ok;
}
