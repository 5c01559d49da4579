/* Credentials that a catalog hands out with each table. New ones come from loading the table again. */
#include "iceberg/catalog/rest.h"

/* The files of a dropped table are deleted in the background, and no keys are to be had for them by then. */
#define UNUSED_MS (60 * 60 * 1000)
#define FEW_GRANTS 64

/* The table whose credentials serve a prefix. */
struct grant {
    char *prefix, *space, *name;
    char *folder; /* the table's; NULL if the prefix is outside it, where other tables may need it too */
};

static void free_grant(struct grant *grant)
{
    free(grant->prefix);
    free(grant->space);
    free(grant->name);
    free(grant->folder);
    free(grant);
}

static void name_grant(struct grant *grant, struct table_name name)
{
    text_replace(&grant->space, name.space);
    text_replace(&grant->name, name.name);
}

/* Under the lock. `credentials` may be NULL. */
static void give(struct rest_catalog *self, struct table_name name, const char *folder, const char *prefix,
                 const json_t *result, const json_t *credentials)
{
    struct grant *grant = map_get(&self->grant_by_prefix, bytes_of_text(prefix));
    if (!grant) {
        grant = memory_alloc(sizeof *grant);
        *grant = (struct grant){text_copy(prefix)};
        map_put(&self->grant_by_prefix, bytes_of_text(prefix), grant);
        ARRAY_PUSH(self->grants, grant);
    }
    name_grant(grant, name);
    text_replace(&grant->folder, text_starts_with(storage_identity(prefix), storage_identity(folder)) ? folder : NULL);
    json_t *config = json_deep_copy(self->settings);
    json_object_update(config, json_object_get(result, "config"));
    json_object_update(config, json_object_get(credentials, "config"));
    storage_grant(self->storage, prefix, config);
    json_decref(config);
}

/* Under the lock. It looks only when their number has doubled, so that loading a table costs the same however many. */
static void forget_unused(struct rest_catalog *self)
{
    if (self->grants.count < MAX(2 * self->grants_kept, FEW_GRANTS))
        return;
    size_t kept = 0;
    for (size_t i = 0; i < self->grants.count; i++) {
        struct grant *grant = self->grants.items[i];
        if (grant->folder && storage_revoke(self->storage, grant->prefix, grant->folder, self->unused_ms))
            free_grant(map_put(&self->grant_by_prefix, bytes_of_text(grant->prefix), NULL));
        else
            self->grants.items[kept++] = grant;
    }
    self->grants.count = self->grants_kept = kept;
}

/* Some servers give all their tables one wide prefix, with keys for just one. So those count for its location alone. */
void grants_take(struct rest_catalog *self, struct table_name name, const json_t *result)
{
    const char *location = json_text_at(json_object_get(result, "metadata"), "location");
    if (!self->catalog.traits.vends || !location || !*location)
        return;
    char *folder = text_format("%s%s", location, location[strlen(location) - 1] == '/' ? "" : "/");
    const json_t *list = json_object_get(result, "storage-credentials");
    const json_t *closest = NULL;
    pthread_mutex_lock(&self->grants_lock);
    forget_unused(self);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *credentials = json_array_get(list, i);
        const char *prefix = json_text_at(credentials, "prefix");
        if (prefix && !text_starts_with(folder, prefix))
            give(self, name, folder, prefix, result, credentials);
        else if (prefix && (!closest || strlen(prefix) > strlen(json_text_at(closest, "prefix"))))
            closest = credentials;
    }
    give(self, name, folder, folder, result, closest);
    pthread_mutex_unlock(&self->grants_lock);
    free(folder);
}

void grants_follow_rename(struct rest_catalog *self, struct table_name from, struct table_name to)
{
    pthread_mutex_lock(&self->grants_lock);
    for (size_t i = 0; i < self->grants.count; i++)
        if (text_equal(self->grants.items[i]->space, from.space) && text_equal(self->grants.items[i]->name, from.name))
            name_grant(self->grants.items[i], to);
    pthread_mutex_unlock(&self->grants_lock);
}

static bool renew(void *catalog, const char *prefix, struct error *err)
{
    struct rest_catalog *self = catalog;
    struct arena arena = {0};
    pthread_mutex_lock(&self->grants_lock);
    const struct grant *grant = map_get(&self->grant_by_prefix, bytes_of_text(prefix));
    struct table_name name = {arena_text(&arena, grant->space), arena_text(&arena, grant->name)};
    pthread_mutex_unlock(&self->grants_lock);
    struct catalog_entry entry = {0};
    bool ok = self->catalog.driver->locate(catalog, name, &entry, err) &&
              (entry.metadata ||
               error_set(err, ERROR_TRANSIENT, "%s.%s has left the catalog, so its credentials cannot be renewed",
                         name.space, name.name));
    catalog_entry_clear(&entry);
    arena_free(&arena);
    return ok;
}

void grants_start(struct rest_catalog *self)
{
    self->unused_ms = UNUSED_MS;
    if (self->catalog.traits.vends)
        storage_set_renewal(self->storage, renew, self);
}

void grants_stop(struct rest_catalog *self)
{
    if (self->catalog.traits.vends)
        storage_set_renewal(self->storage, NULL, NULL);
    for (size_t i = 0; i < self->grants.count; i++)
        free_grant(self->grants.items[i]);
    free(self->grants.items);
    map_free(&self->grant_by_prefix);
}
