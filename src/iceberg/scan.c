/* Finds the files of the current snapshot, applies position deletes to them, and reads their rows. */
#include "base/map.h"
#include "iceberg/handle.h"
#include "iceberg/metadata.h"
#include "iceberg/metrics.h"
#include "iceberg/position_deletes.h"

static bool read_file(struct storage *storage, const struct data_file *file, const struct schema *schema,
                      struct sink sink, struct error *err)
{
    struct data_reader *reader;
    if (!data_reader_open(storage, file, schema, &reader, err))
        return false;
    struct batch *batch = batch_create(schema);
    bool ok;
    do {
        batch_clear(batch);
        ok = data_reader_read(reader, BATCH_ROWS, batch, err) && (!batch->rows || sink.put(sink.self, batch, err));
    } while (ok && batch->rows);
    batch_destroy(batch);
    data_reader_close(reader);
    return ok;
}

/* ---- Planning ---- */

struct plan {
    struct live_files *live;
    manifest_entries data, deletes; /* `data` is in the order of live->data */
    struct map data_by_path;
    const struct manifest_entry *applying;
};

static bool check_supported(const struct data_file *file, struct error *err)
{
    if (file->content == CONTENT_EQUALITY_DELETES)
        return error_set(err, ERROR_TABLE,
                         "another engine wrote equality deletes, which Calve does not read. Compact "
                         "the table with that engine, or copy it again");
    if (!text_equal(file->metrics->format, FORMAT_PARQUET))
        return error_set(err, ERROR_TABLE, "%s is %s, and Calve reads only Parquet. Copy the table again", file->path,
                         file->metrics->format);
    return file->content != CONTENT_DATA || file->rows <= UINT32_MAX ||
           error_set(err, ERROR_TABLE, "%s has more than 2^32 rows. Copy the table again", file->path);
}

static bool read_entries(struct iceberg_table *table, struct plan *plan, struct error *err)
{
    json_t *metadata = table_metadata(table);
    struct manifest_list list = {0};
    bool ok = metadata_read_manifests(metadata, table->storage, &list, err);
    for (size_t i = list.manifests.count; ok && i--;) { /* oldest first */
        const struct manifest *manifest = &list.manifests.items[i];
        manifest_entries *entries = manifest->holds_deletes ? &plan->deletes : &plan->data;
        size_t before = entries->count;
        ok = manifest_read(table->storage, manifest, entries, err) &&
             (manifest->spec || entries->count == before || metadata_check_spec(metadata, manifest->spec_id, err));
    }
    manifest_list_free(&list);
    json_decref(metadata);
    return ok;
}

static bool list_files(struct plan *plan, struct error *err)
{
    for (size_t i = 0; i < plan->data.count; i++) {
        const struct data_file *file = plan->data.items[i].file;
        ARRAY_PUSH(plan->live->data, (struct live_file){data_file_retain(file)});
        if (!check_supported(file, err))
            return false;
        if (map_put(&plan->data_by_path, bytes_of_text(file->path), &plan->data.items[i]))
            return error_set(err, ERROR_TABLE, "the manifests list %s twice. Copy the table again", file->path);
    }
    for (size_t i = 0; i < plan->deletes.count; i++) {
        ARRAY_PUSH(plan->live->deletes, data_file_retain(plan->deletes.items[i].file));
        if (!check_supported(plan->deletes.items[i].file, err))
            return false;
    }
    return true;
}

/* NULL if the file is no longer live, or is newer than the deletes, or in another partition. */
static struct live_file *find_target(const struct plan *plan, struct bytes path)
{
    const struct manifest_entry *entry = map_get(&plan->data_by_path, path);
    if (!entry || entry->data_sequence > plan->applying->data_sequence ||
        !bytes_equal(entry->file->partition, plan->applying->file->partition))
        return NULL;
    return &plan->live->data.items[entry - plan->data.items];
}

/* A sorted file names each data file in one stretch, so only the newest part can be the one. */
static roaring_bitmap_t *part_for(const struct plan *plan, const struct live_file *target)
{
    struct live_files *live = plan->live;
    struct live_part part = {(size_t)(plan->applying - plan->deletes.items), (size_t)(target - live->data.items)};
    size_t last = live->parts.count - 1;
    if (live->parts.count && live->parts.items[last].deletes == part.deletes &&
        live->parts.items[last].data == part.data)
        return live->parts.items[last].rows;
    part.rows = roaring_bitmap_create();
    ARRAY_PUSH(live->parts, part);
    return part.rows;
}

static bool apply_positions(void *self, const struct batch *batch, struct error *err)
{
    const struct plan *plan = self;
    const struct column *paths = &batch->columns[DELETE_PATH];
    const struct column *positions = &batch->columns[DELETE_POSITION];
    if (paths->null_count || positions->null_count)
        return error_set(err, ERROR_TABLE, "%s lacks a path or a position", plan->applying->file->path);
    struct live_file *target = NULL;
    for (uint32_t row = 0; row < batch->rows; row++) {
        if (row == 0 || !bytes_equal(column_bytes(paths, row), column_bytes(paths, row - 1)))
            target = find_target(plan, column_bytes(paths, row));
        int64_t position = column_i64(positions, row);
        if (!target || position < 0 || position >= target->file->rows)
            continue;
        roaring_bitmap_add(part_for(plan, target), (uint32_t)position);
    }
    return true;
}

bool iceberg_table_live_files(struct iceberg_table *table, struct live_files *live, struct error *err)
{
    struct plan plan = {live};
    const struct schema *schema = position_delete_schema();
    bool ok = read_entries(table, &plan, err) && list_files(&plan, err);
    for (size_t i = 0; ok && i < plan.deletes.count; i++) {
        plan.applying = &plan.deletes.items[i];
        ok = read_file(table->storage, plan.applying->file, schema, (struct sink){apply_positions, &plan}, err);
    }
    for (size_t i = 0; i < live->parts.count; i++) {
        struct live_file *target = &live->data.items[live->parts.items[i].data];
        if (!target->deleted)
            target->deleted = roaring_bitmap_create();
        roaring_bitmap_or_inplace(target->deleted, live->parts.items[i].rows);
    }
    schema_release(schema);
    map_free(&plan.data_by_path);
    manifest_entries_clear(&plan.data);
    manifest_entries_clear(&plan.deletes);
    return ok || error_wrap(err, "%s.%s", table->name.space, table->name.name);
}

void live_files_free(struct live_files *live)
{
    for (size_t i = 0; i < live->data.count; i++) {
        data_file_release(live->data.items[i].file);
        if (live->data.items[i].deleted)
            roaring_bitmap_free(live->data.items[i].deleted);
    }
    for (size_t i = 0; i < live->parts.count; i++)
        if (live->parts.items[i].rows)
            roaring_bitmap_free(live->parts.items[i].rows);
    free(live->parts.items);
    free(live->data.items);
    data_file_list_clear(&live->deletes);
    *live = (struct live_files){0};
}

/* ---- Reading ---- */

struct filter {
    const roaring_bitmap_t *deleted;
    uint32_t position; /* in the file, of the next batch */
    struct batch *kept;
    struct sink sink;
};

static bool filter_batch(void *self, const struct batch *batch, struct error *err)
{
    struct filter *filter = self;
    uint32_t rows[BATCH_ROWS];
    uint32_t count = 0;
    for (uint32_t row = 0; row < batch->rows; row++)
        if (!roaring_bitmap_contains(filter->deleted, filter->position++))
            rows[count++] = row;
    if (!count)
        return true;
    batch_clear(filter->kept);
    batch_gather(filter->kept, batch, rows, count);
    return filter->sink.put(filter->sink.self, filter->kept, err);
}

bool live_file_scan(struct storage *storage, const struct live_file *live, const struct schema *schema,
                    struct sink sink, struct error *err)
{
    if (!live->deleted)
        return read_file(storage, live->file, schema, sink, err);
    struct filter filter = {live->deleted, 0, batch_create(schema), sink};
    bool ok = read_file(storage, live->file, schema, (struct sink){filter_batch, &filter}, err);
    batch_destroy(filter.kept);
    return ok;
}

bool iceberg_table_scan(struct iceberg_table *table, struct sink sink, struct error *err)
{
    const struct schema *schema;
    const struct opaque_column *left_out;
    size_t left_out_count;
    struct live_files live = {0};
    bool ok = iceberg_table_columns(table, &schema, &left_out, &left_out_count, err) &&
              iceberg_table_live_files(table, &live, err);
    for (size_t i = 0; ok && i < live.data.count; i++)
        ok = live_file_scan(table->storage, &live.data.items[i], schema, sink, err);
    live_files_free(&live);
    return ok;
}
