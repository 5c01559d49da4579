#include "target/lake/strays.h"

#include <inttypes.h>

#include "base/map.h"

#define DATA_FOLDER "%s/data"
#define NAME_START "calve-"

char *strays_file_prefix(const struct iceberg_table *table, int64_t epoch)
{
    return text_format(DATA_FOLDER "/" NAME_START "%" PRId64 "-", iceberg_table_location(table), epoch);
}

bool strays_is_our_name(const char *uri)
{
    const char *name = strrchr(uri, '/');
    return name && text_starts_with(name + 1, NAME_START);
}

bool strays_remove(struct storage *storage, const struct iceberg_table *table, int64_t epoch,
                   const data_file_list *staged, struct error *err)
{
    struct map kept = {0};
    for (size_t i = 0; i < staged->count; i++)
        map_put(&kept, bytes_of_text(staged->items[i]->path), &kept);
    char *folder = text_format(DATA_FOLDER, iceberg_table_location(table));
    text_list names = {0};
    text_list suspects = {0};
    bool ok = storage_list(storage, folder, &names, err);
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        char *uri = text_format("%s/%s", folder, name);
        if (text_starts_with(name, NAME_START) && strtoll(name + strlen(NAME_START), NULL, 10) < epoch &&
            !map_get(&kept, bytes_of_text(uri)))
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
