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

bool file_set_load(struct file_set *set, struct iceberg_table *table, struct error *err)
{
    if (set->loaded)
        return true;
    struct live_files live = {0};
    set->loaded = iceberg_table_live_files(table, &live, err);
    for (size_t i = 0; set->loaded && i < live.data.count; i++) {
        struct lake_file *file = file_set_add(set, data_file_retain(live.data.items[i].file));
        file->committed = true;
        file->dead = live.data.items[i].deleted;
        live.data.items[i].deleted = NULL;
    }
    for (size_t i = 0; set->loaded && i < live.deletes.count; i++)
        ARRAY_PUSH(set->deletes, data_file_retain(live.deletes.items[i]));
    live_files_free(&live);
    return set->loaded;
}

void file_set_drop(struct file_set *set, size_t index)
{
    struct lake_file *file = set->files.items[index];
    data_file_list *fate = file->committed ? &set->change.removed : &set->garbage;
    ARRAY_PUSH(*fate, data_file_retain(file->data));
    free_file(file);
    set->files.items[index] = set->files.items[--set->files.count];
}

void file_set_drop_all(struct file_set *set)
{
    while (set->files.count)
        file_set_drop(set, set->files.count - 1);
    data_file_list_clear(&set->change.removed);
    data_file_list_clear(&set->deletes);
    set->change.remove_all = set->loaded = true;
}

bool lake_file_kill_row(struct lake_file *file, uint32_t row)
{
    if (!file->dead)
        file->dead = roaring_bitmap_create();
    if (!roaring_bitmap_add_checked(file->dead, row))
        return false;
    if (!file->newly_dead)
        file->newly_dead = roaring_bitmap_create();
    roaring_bitmap_add(file->newly_dead, row);
    return true;
}

int64_t lake_file_live_rows(const struct lake_file *file)
{
    return file->data->rows - (file->dead ? (int64_t)roaring_bitmap_get_cardinality(file->dead) : 0);
}

int64_t file_set_live_rows(const struct file_set *set)
{
    int64_t rows = 0;
    for (size_t i = 0; i < set->files.count; i++)
        rows += lake_file_live_rows(set->files.items[i]);
    return rows;
}

bool file_set_seal(struct file_set *set, struct storage *storage, const char *location, struct error *err)
{
    ARRAY(struct file_rows) deletes = {0};
    for (size_t i = 0; i < set->files.count; i++) {
        const struct lake_file *file = set->files.items[i];
        if (!file->committed)
            ARRAY_PUSH(set->change.added, data_file_retain(file->data));
        if (file->newly_dead)
            ARRAY_PUSH(deletes, (struct file_rows){file->data->path, file->newly_dead});
    }
    const struct data_file *written = NULL;
    bool ok = !deletes.count || delete_file_write(storage, location, deletes.items, deletes.count, &written, err);
    if (ok && written) {
        ARRAY_PUSH(set->change.added, written);
        ARRAY_PUSH(set->deletes, data_file_retain(written));
    }
    free(deletes.items);
    set->sealed = ok;
    return ok;
}

static void clear_change(struct file_set *set)
{
    data_file_list_clear(&set->change.added);
    data_file_list_clear(&set->change.removed);
    data_file_list_clear(&set->garbage);
    set->change = (struct iceberg_change){0};
    set->sealed = false;
}

void file_set_committed(struct file_set *set, struct storage *storage)
{
    for (size_t i = 0; i < set->files.count; i++) {
        set->files.items[i]->committed = true;
        free_bitmap(&set->files.items[i]->newly_dead);
    }
    for (size_t i = 0; i < set->garbage.count; i++)
        discard_file(storage, set->garbage.items[i]->path);
    clear_change(set);
}

void file_set_free(struct file_set *set, struct storage *storage)
{
    for (size_t i = 0; i < set->files.count; i++) {
        struct lake_file *file = set->files.items[i];
        if (!file->committed && !file->staged && !set->sealed)
            discard_file(storage, file->data->path);
        free_file(file);
    }
    free(set->files.items);
    data_file_list_clear(&set->deletes);
    clear_change(set);
}
