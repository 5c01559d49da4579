#include "target/lake/strays.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/parallel.h"
#include "target/lake/state.h"

#define DATA_FOLDER "%s/data"
#define NAME_START "calve-"
#define SHARE_START NAME_START "share"

char *strays_file_prefix(const struct iceberg_table *table, unsigned share, int64_t epoch)
{
    const char *location = iceberg_table_location(table);
    return share ? text_format(DATA_FOLDER "/" SHARE_START "%u-%" PRId64 "-", location, share, epoch)
                 : text_format(DATA_FOLDER "/" NAME_START "%" PRId64 "-", location, epoch);
}

void strays_prune(struct storage *storage, const char *uri)
{
    char *folder = text_copy(uri);
    for (int level = 0; level < 2 && strrchr(folder, '/'); level++) {
        *strrchr(folder, '/') = 0;
        storage_prune(storage, folder);
    }
    free(folder);
}

static unsigned share_of_name(const char *name)
{
    return text_starts_with(name, SHARE_START) ? (unsigned)strtoul(name + strlen(SHARE_START), NULL, 10) : 0;
}

unsigned strays_share_of(const char *uri)
{
    const char *name = strrchr(uri, '/');
    return name ? share_of_name(name + 1) : 0;
}

bool strays_is_our_name(const char *uri)
{
    const char *name = strrchr(uri, '/');
    return name && text_starts_with(name + 1, NAME_START);
}

static bool is_of_earlier_owner(void *self, const char *name)
{
    const struct target *lake = self;
    if (!text_starts_with(name, NAME_START))
        return false;
    unsigned share = share_of_name(name);
    const char *dash = strchr(share ? name + strlen(NAME_START) : name, '-');
    return dash && (!share || share == lake->config->share) && strtoll(dash + 1, NULL, 10) < lake->record.epoch;
}

static bool remove_now(struct target *lake, struct iceberg_table *table, const data_file_list *staged,
                       struct error *err)
{
    struct map kept = {0};
    for (size_t i = 0; i < staged->count; i++)
        map_put(&kept, bytes_of_text(staged->items[i]->path), &kept);
    char *folder = text_format(DATA_FOLDER, iceberg_table_location(table));
    text_list names = {0};
    text_list suspects = {0};
    bool ok = storage_list(lake->storage, folder, &names, err);
    storage_sweep(lake->storage, folder, is_of_earlier_owner, lake);
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        char *uri = text_format("%s/%s", folder, name);
        if (is_of_earlier_owner(lake, name) && !map_get(&kept, bytes_of_text(uri)))
            ARRAY_PUSH(suspects, text_copy(uri));
        free(uri);
    }
    ok = ok && iceberg_table_remove_unnamed(table, &suspects, err);
    text_list_clear(&suspects);
    text_list_clear(&names);
    free(folder);
    map_free(&kept);
    return ok;
}

bool strays_sweep(struct target *lake, struct iceberg_table *table, const data_file_list *staged, struct error *err)
{
    if (catalog_traits(lake->catalog)->custody == CUSTODY_NONE)
        return true;
    if (!lake->is_remote || table == lake->record.iceberg)
        return remove_now(lake, table, staged, err);
    struct postponed_sweep sweep = {table};
    for (size_t i = 0; i < staged->count; i++)
        ARRAY_PUSH(sweep.staged, data_file_retain(staged->items[i]));
    ARRAY_PUSH(lake->sweeps, sweep);
    return true;
}

static bool remove_postponed(void *self, size_t index, struct error *err)
{
    struct target *lake = self;
    struct postponed_sweep *sweep = &lake->sweeps.items[index];
    if (!remove_now(lake, sweep->table, &sweep->staged, err))
        log_warning("files from an interrupted run stay behind: %s", err->message);
    data_file_list_clear(&sweep->staged);
    return true;
}

void strays_remove_postponed(struct target *lake)
{
    struct error unused;
    parallel_for(lake->concurrency, lake->sweeps.count, remove_postponed, lake, &unused);
    lake->sweeps.count = 0;
}

void strays_forget(struct target *lake, const struct iceberg_table *table)
{
    for (size_t i = lake->sweeps.count; i-- > 0;) {
        if (lake->sweeps.items[i].table == table) {
            data_file_list_clear(&lake->sweeps.items[i].staged);
            lake->sweeps.items[i] = lake->sweeps.items[--lake->sweeps.count];
        }
    }
}
