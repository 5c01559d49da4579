#include "target/lake/view.h"

#include "target/lake/company.h"

/* Its parts are the data files. */
struct target_view {
    struct storage *storage;
    struct iceberg_table *table;
    struct live_files live;
    const struct schema *own_columns; /* in a table with company; or NULL */
};

/* The caller frees the table in any case. */
static bool load(struct target *lake, struct table_name name, struct iceberg_table **table,
                 const struct schema **schema, struct error *err)
{
    const struct opaque_column *left_out;
    size_t left_out_count;
    if (!iceberg_table_load(lake->catalog, lake->storage, name, table, err))
        return false;
    if (!*table || iceberg_table_is_blank(*table))
        return error_set(err, ERROR_NOT_FOUND, "the lake has no table %s.%s", name.space, name.name);
    return iceberg_table_columns(*table, schema, &left_out, &left_out_count, err);
}

bool lake_scan(struct target *lake, const char *space, const char *name, size_t enough, struct sink sink,
               struct error *err)
{
    (void)enough;
    struct iceberg_table *table = NULL;
    const struct schema *schema;
    bool ok = load(lake, (struct table_name){space, name}, &table, &schema, err);
    if (ok) {
        struct batch *empty = batch_create(schema);
        ok = sink.put(sink.self, empty, err) && iceberg_table_scan(table, sink, err);
        batch_destroy(empty);
    }
    iceberg_table_free(table);
    return ok;
}

bool lake_view_open(struct target *lake, const char *space, const char *name, struct target_view **view,
                    const struct schema **schema, size_t *parts, struct error *err)
{
    struct target_view *opened = memory_alloc(sizeof *opened);
    *opened = (struct target_view){lake->storage};
    if (!load(lake, (struct table_name){space, name}, &opened->table, schema, err) ||
        !(company_has_table(lake, opened->table)
              ? company_view(lake, opened->table, &opened->live, &opened->own_columns, err)
              : iceberg_table_live_files(opened->table, &opened->live, err))) {
        lake_view_close(opened);
        return false;
    }
    *view = opened;
    *schema = opened->own_columns ? opened->own_columns : *schema;
    *parts = opened->live.data.count;
    return true;
}

bool lake_view_read(const struct target_view *view, size_t part, const struct schema *fields, struct sink sink,
                    struct error *err)
{
    return live_file_scan(view->storage, &view->live.data.items[part], fields, sink, err);
}

void lake_view_close(struct target_view *view)
{
    live_files_free(&view->live);
    schema_release(view->own_columns);
    iceberg_table_free(view->table);
    free(view);
}
