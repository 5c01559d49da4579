#include "target/lake/stage.h"

#include <xxhash.h>

#include "target/lake/changes.h"
#include "target/lake/output.h"
#include "target/lake/strays.h"

struct target_stage {
    struct output output;
};

/* Files are of use only under the field ids that they were written with. */
static json_int_t layout_digest(const struct target_table *table)
{
    return (json_int_t)(XXH3_64bits(table->layout.description, strlen(table->layout.description)) >> 1);
}

struct target_stage *lake_stage_open(struct target_table *table)
{
    struct target_stage *stage = memory_zeroed(1, sizeof *stage);
    stage->output.table = table;
    return stage;
}

bool lake_stage_write(struct target_stage *stage, const struct batch *batch, struct error *err)
{
    return output_write(&stage->output, batch, err);
}

void lake_stage_abandon(struct target_stage *stage)
{
    output_free(&stage->output);
    free(stage);
}

bool lake_stage_seal(struct target_stage *stage, char **token, struct error *err)
{
    struct output *output = &stage->output;
    bool ok = output_finish(output, err);
    if (ok) {
        json_t *files = json_array();
        for (size_t i = 0; i < output->files.count; i++) {
            json_array_append_new(files, data_file_to_json(output->files.items[i].data));
            data_file_release(output->files.items[i].data);
            key_run_close(output->files.items[i].run); /* it waits in the cache for the table's first change */
        }
        output->files.count = 0;
        *token = json_take_text(json_pack("{sI so}", "layout", layout_digest(output->table), "files", files));
    }
    lake_stage_abandon(stage);
    return ok;
}

static bool read_token(const char *token, json_int_t *layout, data_file_list *files, struct error *err)
{
    json_t *parsed;
    if (!json_parse_stored(token, "a copied chunk", &parsed, err))
        return false;
    *layout = json_int_at(parsed, "layout");
    const json_t *listed = json_object_get(parsed, "files");
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(listed); i++) {
        const struct data_file *file;
        if ((ok = data_file_from_json(json_array_get(listed, i), &file, err)))
            ARRAY_PUSH(*files, file);
    }
    json_decref(parsed);
    return ok;
}

void lake_stage_discard(struct target *lake, const char *token)
{
    data_file_list files = {0};
    json_int_t layout;
    struct error damaged;
    if (read_token(token, &layout, &files, &damaged))
        for (size_t i = 0; i < files.count; i++)
            discard_file(lake->storage, files.items[i]->path);
    data_file_list_clear(&files);
}

bool lake_sweep(struct target *lake, struct target_table *table, const text_list *tokens, struct error *err)
{
    if (table && table->shares_folder)
        return true;
    data_file_list staged = {0};
    json_int_t layout;
    bool ok = true;
    for (size_t i = 0; ok && i < tokens->count; i++)
        ok = read_token(tokens->items[i], &layout, &staged, err);
    ok = ok &&
         strays_remove(lake->storage, table ? table->iceberg : lake->record.iceberg, lake->record.epoch, &staged, err);
    data_file_list_clear(&staged);
    return ok;
}

/* No snapshot names a staged file, so someone's orphan clean-up may have taken it. */
static bool check_still_there(struct storage *storage, const struct data_file *file, struct error *err)
{
    struct download *download;
    int64_t size = -1;
    if (download_open(storage, file->path, &download, err)) {
        size = download_size(download);
        download_close(download);
    } else if (err->kind != ERROR_NOT_FOUND) {
        return false;
    }
    return size == file->size || error_set(err, ERROR_STALE, "the copied file %s was removed or changed", file->path);
}

bool lake_replace(struct target_table *table, char *const *tokens, size_t count, struct error *err)
{
    lake_drop_buffer(table);
    key_index_close(&table->index);
    file_set_drop_all(&table->files);

    data_file_list files = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        json_int_t layout;
        ok = read_token(tokens[i], &layout, &files, err) &&
             (layout == layout_digest(table) ||
              error_set(err, ERROR_STALE, "the target table's schema changed during the copy"));
    }
    for (size_t i = 0; ok && i < files.count; i++)
        if ((ok = check_still_there(table->lake->storage, files.items[i], err)))
            file_set_add(&table->files, data_file_retain(files.items[i]))->staged = true;
    data_file_list_clear(&files);
    return ok;
}
