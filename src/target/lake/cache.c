#include "target/lake/cache.h"

#include <inttypes.h>
#include <xxhash.h>

#include "base/folder.h"

static uint64_t hash_text(const char *text, uint64_t seed)
{
    return XXH3_64bits_withSeed(text, strlen(text), seed);
}

/* NULL if the user has no place for caches. */
static char *task_folder(const struct target *lake)
{
    const char *cache = getenv("XDG_CACHE_HOME");
    const char *home = getenv("HOME");
    bool has_cache = cache && *cache;
    if (!has_cache && !(home && *home))
        return NULL;
    return text_format("%s%s/calve/%s-%016" PRIx64, has_cache ? cache : home, has_cache ? "" : "/.cache",
                       lake->config->task, hash_text(lake->record.id, 1));
}

bool lake_choose_cache(struct target_table *table, struct error *err)
{
    char *folder = task_folder(table->lake);
    if (!folder)
        return error_set(err, ERROR_FAILED, "there is no folder for the cache. Set XDG_CACHE_HOME or HOME");
    const struct schema *layout = table->layout.schema;
    uint64_t seed = hash_text(table->lake->record.id, 0);
    for (uint32_t i = 0; i < layout->key_count; i++)
        seed = XXH3_64bits_withSeed(&layout->fields[layout->key[i]].id, sizeof(uint32_t), seed);
    table->cache = (struct key_cache){text_format("%s/%016" PRIx64, folder, hash_text(table->location, 0)), seed,
                                      key_is_narrow(layout)};
    free(folder);
    return true;
}

void lake_drop_cache(struct target *lake)
{
    char *folder = task_folder(lake);
    if (folder)
        folder_remove(folder);
    free(folder);
}
