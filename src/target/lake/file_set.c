#include "target/lake/file_set.h"

#include "base/log.h"

void discard_file(struct storage *storage, const char *path)
{
    struct error err;
    if (!storage_remove(storage, path, &err))
        log_warning("an unused file stays behind: %s", err.message);
}

static void free_bitmap(roaring_bitmap_t **bitmap)
{
    if (*bitmap)
        roaring_bitmap_free(*bitmap);
    *bitmap = NULL;
}

static void free_file(struct lake_file *file)
{
    data_file_release(file->data);
    free_bitmap(&file->dead);
    free_bitmap(&file->newly_dead);
    free(file);
}

struct lake_file *file_set_add(struct file_set *set, const struct data_file *data)
{
    struct lake_file *file = memory_zeroed(1, sizeof *file);
    file->data = data;
    ARRAY_PUSH(set->files, file);
    return file;
}

static struct lake_deletes *add_deletes(struct file_set *set, const struct data_file *data)
{
    struct lake_deletes *deletes = memory_zeroed(1, sizeof *deletes);
    deletes->data = data;
    ARRAY_PUSH(set->deletes, deletes);
    return deletes;
}

static void free_deletes(struct lake_deletes *deletes)
{
    for (size_t i = 0; i < deletes->parts.count; i++)
        free_bitmap(&deletes->parts.items[i].rows);
    free(deletes->parts.items);
    data_file_release(deletes->data);
    free(deletes);
}

bool lake_deletes_are_shared(const struct lake_deletes *deletes)
{
    return deletes->parts.count != 1 || deletes->parts.items[0].file->own_deletes != deletes;
}

/* The first delete file that names just one data file becomes that file's own. */
static void find_owner(struct lake_deletes *deletes)
{
    struct delete_part *part = deletes->parts.items;
    if (deletes->parts.count == 1 && !part->file->own_deletes &&
        (int64_t)roaring_bitmap_get_cardinality(part->rows) == deletes->data->rows) {
        part->file->own_deletes = deletes;
        free_bitmap(&part->rows);
    }
}

static int larger_deletes_first(const void *a, const void *b)
{
    int64_t x = (*(struct lake_deletes *const *)a)->data->rows;
    int64_t y = (*(struct lake_deletes *const *)b)->data->rows;
    return (x < y) - (x > y);
}

static void take_live_files(struct file_set *set, struct live_files *live)
{
    for (size_t i = 0; i < live->data.count; i++) {
        struct lake_file *file = file_set_add(set, data_file_retain(live->data.items[i].file));
        file->committed = true;
        file->dead = live->data.items[i].deleted;
        live->data.items[i].deleted = NULL;
    }
    for (size_t i = 0; i < live->deletes.count; i++)
        add_deletes(set, data_file_retain(live->deletes.items[i]))->committed = true;
    for (size_t i = 0; i < live->parts.count; i++) {
        struct live_part *part = &live->parts.items[i];
        ARRAY_PUSH(set->deletes.items[part->deletes]->parts,
                   (struct delete_part){set->files.items[part->data], part->rows});
        part->rows = NULL;
    }
    if (set->deletes.count)
        qsort(set->deletes.items, set->deletes.count, sizeof(struct lake_deletes *), larger_deletes_first);
    for (size_t i = 0; i < set->deletes.count; i++)
        find_owner(set->deletes.items[i]);
}

bool file_set_load(struct file_set *set, struct iceberg_table *table, struct error *err)
{
    if (set->loaded)
        return true;
    struct live_files live = {0};
    set->loaded = iceberg_table_live_files(table, &live, err);
    if (set->loaded)
        take_live_files(set, &live);
    live_files_free(&live);
    return set->loaded;
}

static void retire(struct file_set *set, const struct data_file *data, bool committed, bool staged)
{
    data_file_list *fate = committed ? &set->change.removed : &set->garbage;
    if (committed || staged)
        ARRAY_PUSH(*fate, data_file_retain(data));
    else
        discard_file(set->storage, data->path);
}

void file_set_drop_deletes(struct file_set *set, struct lake_deletes *deletes)
{
    size_t at = set->deletes.count - 1;
    while (set->deletes.items[at] != deletes)
        at--;
    set->deletes.items[at] = set->deletes.items[--set->deletes.count];
    if (!lake_deletes_are_shared(deletes))
        deletes->parts.items[0].file->own_deletes = NULL;
    retire(set, deletes->data, deletes->committed, false);
    free_deletes(deletes);
}

void file_set_drop(struct file_set *set, struct lake_file *file)
{
    for (size_t i = set->deletes.count; i-- > 0;) {
        struct lake_deletes *deletes = set->deletes.items[i];
        for (size_t k = deletes->parts.count; k-- > 0;) {
            if (deletes->parts.items[k].file == file) {
                free_bitmap(&deletes->parts.items[k].rows);
                deletes->parts.items[k] = deletes->parts.items[--deletes->parts.count];
            }
        }
        if (deletes->parts.count == 0)
            file_set_drop_deletes(set, deletes);
    }
    size_t at = set->files.count - 1;
    while (set->files.items[at] != file)
        at--;
    set->files.items[at] = set->files.items[--set->files.count];
    retire(set, file->data, file->committed, file->staged);
    free_file(file);
}

void file_set_drop_all(struct file_set *set)
{
    while (set->deletes.count)
        file_set_drop_deletes(set, set->deletes.items[set->deletes.count - 1]);
    while (set->files.count)
        file_set_drop(set, set->files.items[set->files.count - 1]);
    data_file_list_clear(&set->change.removed);
    set->change.remove_all = set->loaded = true;
}

bool lake_file_kill_row(struct lake_file *file, uint32_t row)
{
    if (file->dead && roaring_bitmap_contains(file->dead, row))
        return false;
    if (!file->newly_dead)
        file->newly_dead = roaring_bitmap_create();
    return roaring_bitmap_add_checked(file->newly_dead, row);
}

bool lake_file_scan(struct storage *storage, const struct lake_file *file, const struct schema *schema,
                    struct sink sink, struct error *err)
{
    roaring_bitmap_t *both = file->dead && file->newly_dead ? roaring_bitmap_or(file->dead, file->newly_dead) : NULL;
    roaring_bitmap_t *either = file->dead ? file->dead : file->newly_dead;
    bool ok = live_file_scan(storage, &(struct live_file){file->data, both ? both : either}, schema, sink, err);
    free_bitmap(&both);
    return ok;
}

static int64_t rows_in(const roaring_bitmap_t *bitmap)
{
    return bitmap ? (int64_t)roaring_bitmap_get_cardinality(bitmap) : 0;
}

int64_t lake_file_live_rows(const struct lake_file *file)
{
    return file->data->rows - rows_in(file->dead) - rows_in(file->newly_dead);
}

int64_t file_set_live_rows(const struct file_set *set)
{
    int64_t rows = 0;
    for (size_t i = 0; i < set->files.count; i++)
        rows += lake_file_live_rows(set->files.items[i]);
    return rows;
}

bool file_set_write_deletes(struct file_set *set, const struct delete_part *parts, size_t count, struct error *err)
{
    struct lake_deletes *deletes = add_deletes(set, NULL);
    struct file_rows *rows = memory_zeroed(count, sizeof *rows);
    for (size_t i = 0; i < count; i++) {
        ARRAY_PUSH(deletes->parts, parts[i]);
        rows[i] = (struct file_rows){parts[i].file->data->path, parts[i].rows};
    }
    bool ok = delete_file_write(set->storage, set->prefix, rows, count, &deletes->data, err);
    if (ok)
        find_owner(deletes);
    else
        free_deletes(set->deletes.items[--set->deletes.count]);
    free(rows);
    return ok;
}

bool file_set_seal(struct file_set *set, struct error *err)
{
    ARRAY(struct delete_part) parts = {0};
    for (size_t i = 0; i < set->files.count; i++) {
        struct lake_file *file = set->files.items[i];
        if (!file->committed)
            ARRAY_PUSH(set->change.added, data_file_retain(file->data));
        if (!file->newly_dead)
            continue;
        if (!file->dead)
            file->dead = roaring_bitmap_create();
        roaring_bitmap_or_inplace(file->dead, file->newly_dead);
        ARRAY_PUSH(parts, (struct delete_part){file, file->newly_dead});
        file->newly_dead = NULL;
    }
    set->sealed = !parts.count || file_set_write_deletes(set, parts.items, parts.count, err);
    free(parts.items);
    for (size_t i = 0; i < set->deletes.count; i++)
        if (!set->deletes.items[i]->committed)
            ARRAY_PUSH(set->change.added, data_file_retain(set->deletes.items[i]->data));
    return set->sealed;
}

static void clear_change(struct file_set *set)
{
    data_file_list_clear(&set->change.added);
    data_file_list_clear(&set->change.removed);
    data_file_list_clear(&set->garbage);
    set->change = (struct iceberg_change){0};
    set->sealed = false;
}

void file_set_committed(struct file_set *set)
{
    for (size_t i = 0; i < set->files.count; i++)
        set->files.items[i]->committed = true;
    for (size_t i = 0; i < set->deletes.count; i++)
        set->deletes.items[i]->committed = true;
    for (size_t i = 0; i < set->garbage.count; i++)
        discard_file(set->storage, set->garbage.items[i]->path);
    clear_change(set);
}

void file_set_free(struct file_set *set)
{
    for (size_t i = 0; i < set->deletes.count; i++) {
        if (!set->deletes.items[i]->committed && !set->sealed)
            discard_file(set->storage, set->deletes.items[i]->data->path);
        free_deletes(set->deletes.items[i]);
    }
    for (size_t i = 0; i < set->files.count; i++) {
        struct lake_file *file = set->files.items[i];
        if (!file->committed && !file->staged && !set->sealed)
            discard_file(set->storage, file->data->path);
        free_file(file);
    }
    free(set->files.items);
    free(set->deletes.items);
    clear_change(set);
}
