/* A lake in a temporary folder with one table of ids, and short ways to change and read it. */
#pragma once

#include "check.h"

#include <unistd.h>

#include "iceberg/handle.h"
#include "iceberg/metadata.h"

#define DAY_MS INT64_C(86400000)
#define LAKE_TEST(test) cmocka_unit_test_setup_teardown(test, lake_create, lake_remove)

static const struct table_name orders = {"shop", "orders"};
static const struct bytes no_partition;

struct lake {
    void *folder;
    struct storage *storage;
    struct catalog *catalog;
    struct iceberg_table *table;
    struct schema *schema;
    data_file_list files; /* keeps every file that a test made */
    struct arena arena;
};

static inline const char *lake_path(struct lake *lake, const char *name)
{
    return arena_format(&lake->arena, "%s/%s", (char *)lake->folder, name);
}

static inline int lake_create(void **state)
{
    struct error err;
    struct lake *lake = *state = memory_zeroed(1, sizeof *lake);
    assert_int_equal(test_folder_create(&lake->folder), 0);
    assert_ok(storage_open(lake->folder, &lake->storage, &err));
    assert_ok(catalog_open_sqlite(lake_path(lake, "catalog.db"), "calve", &lake->catalog, &err));
    lake->table = iceberg_table_draft(lake->storage, orders);
    lake->schema = schema_create(orders.space, orders.name, 1);
    lake->schema->fields[0] = (struct field){.id = 1, .name = "id", .type = {TYPE_LONG}, .required = true};
    return 0;
}

static inline int lake_remove(void **state)
{
    struct lake *lake = *state;
    iceberg_table_free(lake->table);
    catalog_close(lake->catalog);
    storage_close(lake->storage);
    schema_release(lake->schema);
    data_file_list_clear(&lake->files);
    arena_free(&lake->arena);
    int result = test_folder_remove(&lake->folder);
    free(lake);
    return result;
}

static inline void reload(struct lake *lake)
{
    struct error err;
    struct iceberg_table *old = lake->table;
    assert_ok(iceberg_table_load(lake->catalog, lake->storage, old ? old->name : orders, &lake->table, &err));
    iceberg_table_free(old);
    assert_non_null(lake->table);
}

static inline const char *data_prefix(struct lake *lake)
{
    return arena_format(&lake->arena, "%s/data/", lake->table->location);
}

/* Destroys the batch. */
static inline const struct data_file *write_partition(struct lake *lake, struct batch *batch, struct bytes partition)
{
    struct error err;
    struct data_writer *writer;
    const struct data_file *file;
    assert_ok(data_writer_open(lake->storage, data_prefix(lake), batch->schema, MIB, &writer, &err));
    data_writer_set_partition(writer, partition);
    assert_ok(data_writer_write(writer, batch, &err));
    assert_ok(data_writer_finish(writer, &file, &err));
    batch_destroy(batch);
    ARRAY_PUSH(lake->files, file);
    return file;
}

static inline const struct data_file *write_batch(struct lake *lake, struct batch *batch)
{
    return write_partition(lake, batch, no_partition);
}

static inline const struct data_file *write_ids(struct lake *lake, int64_t first, int64_t count)
{
    struct batch *batch = batch_create(lake->schema);
    for (int64_t id = first; id < first + count; id++) {
        batch_add_row(batch, OP_READ, 0);
        column_put_i64(&batch->columns[0], id);
    }
    return write_batch(lake, batch);
}

static inline const struct data_file *write_delete(struct lake *lake, const struct data_file *target, uint32_t row)
{
    struct error err;
    const struct data_file *file;
    roaring_bitmap_t *rows = roaring_bitmap_of(1, row);
    struct file_rows deletes = {target->path, rows};
    assert_ok(delete_file_write(lake->storage, data_prefix(lake), target->partition, &deletes, 1, &file, &err));
    roaring_bitmap_free(rows);
    ARRAY_PUSH(lake->files, file);
    return file;
}

#define FILES(...)                                                                                       \
    {                                                                                                    \
        (const struct data_file *[]){__VA_ARGS__}, COUNT_OF(((const struct data_file *[]){__VA_ARGS__})) \
    }

static inline bool try_commit(struct lake *lake, struct iceberg_change change, struct error *err)
{
    change.table = lake->table;
    change.schema = change.schema ? change.schema : lake->schema;
    return iceberg_commit(lake->catalog, &change, 1, 1, err);
}

static inline void commit_change(struct lake *lake, struct iceberg_change change)
{
    struct error err;
    assert_ok(try_commit(lake, change, &err));
}

#define COMMIT(lake, ...) commit_change(lake, (struct iceberg_change){__VA_ARGS__})

static inline bool collect_ids(void *ids, const struct batch *batch, struct error *err)
{
    (void)err;
    for (uint32_t row = 0; row < batch->rows; row++) {
        assert_false(roaring_bitmap_contains(ids, (uint32_t)column_i64(&batch->columns[0], row)));
        roaring_bitmap_add(ids, (uint32_t)column_i64(&batch->columns[0], row));
    }
    return true;
}

/* The table's ids in order, as "1 2 5". */
static inline const char *scan_ids(struct lake *lake)
{
    struct error err;
    struct buffer text = {0};
    roaring_bitmap_t *ids = roaring_bitmap_create();
    assert_ok(iceberg_table_scan(lake->table, (struct sink){collect_ids, ids}, &err));
    roaring_uint32_iterator_t id;
    for (roaring_init_iterator(ids, &id); id.has_value; roaring_advance_uint32_iterator(&id))
        buffer_printf(&text, "%s%u", text.size ? " " : "", id.current_value);
    const char *result = arena_copy(&lake->arena, buffer_bytes(&text));
    roaring_bitmap_free(ids);
    buffer_free(&text);
    return result;
}

static inline const char *summary(struct lake *lake, const char *key)
{
    bool is_current;
    const char *value = iceberg_table_summary(lake->table, key, &is_current);
    return is_current ? value : "none";
}

static inline bool exists(const char *uri)
{
    return access(storage_local_path(uri), F_OK) == 0;
}

static inline size_t count_files(struct lake *lake, const char *folder)
{
    struct error err;
    text_list names = {0};
    assert_ok(
        storage_list(lake->storage, arena_format(&lake->arena, "%s/%s", lake->table->location, folder), &names, &err));
    size_t count = names.count;
    text_list_clear(&names);
    return count;
}

/* Stands in for another engine's commit: takes `metadata`, puts it in place of the current one, and loads it. */
static inline void overwrite_metadata(struct lake *lake, json_t *metadata)
{
    struct error err;
    char *text = json_take_text(metadata);
    assert_ok(storage_put(lake->storage, lake->table->version->uri, bytes_of_text(text), &err));
    free(text);
    reload(lake);
}

static inline struct manifest_list current_manifests(struct lake *lake)
{
    struct error err;
    struct manifest_list list = {0};
    json_t *metadata = table_metadata(lake->table);
    assert_ok(metadata_read_manifests(metadata, lake->storage, &list, &err));
    json_decref(metadata);
    return list;
}

static inline void assert_error(bool ok, const struct error *err, enum error_kind kind, const char *words)
{
    assert_false(ok);
    if (err->kind != kind || !strstr(err->message, words))
        fail_msg("wanted kind %d with \"%s\", got kind %d: %s", kind, words, err->kind, err->message);
}
