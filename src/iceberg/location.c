#include "iceberg/location.h"

#include <sodium.h>

#include "iceberg/metadata.h"

#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
#define LONGEST_PLAIN_NAME 128
#define HINT_FILE "%s/metadata/version-hint.text"
/* It has an empty file for each table that has data in the location, and no hint there. */
#define TENANTS_FOLDER "%s/metadata/tenants"
#define FORMER_LOCATIONS "calve.former-locations"

/* A plain name has no '.', so it never meets a replaced one. */
static const char *folder_name(struct arena *arena, const char *name)
{
    size_t size = strlen(name);
    if (size && size <= LONGEST_PLAIN_NAME && strspn(name, PLAIN_CHARACTERS) == size)
        return name;
    char *likeness = arena_format(arena, "%.40s", size ? name : "_");
    for (char *at = likeness; *(at += strspn(at, PLAIN_CHARACTERS));)
        *at = '_';
    uint8_t hash[crypto_hash_sha256_BYTES];
    char hex[25];
    crypto_hash_sha256(hash, (const uint8_t *)name, size);
    return arena_format(arena, "%s.%s", likeness, sodium_bin2hex(hex, sizeof hex, hash, sizeof hex / 2));
}

const char *location_for(struct storage *storage, struct table_name name, struct arena *arena)
{
    return arena_format(arena, "%s/%s/%s", storage_root(storage), folder_name(arena, name.space),
                        folder_name(arena, name.name));
}

void location_list(const json_t *metadata, text_list *locations)
{
    char *current = text_copy(json_text_at(metadata, "location"));
    for (size_t size = strlen(current); size && current[size - 1] == '/';)
        current[--size] = 0;
    ARRAY_PUSH(*locations, current);
    const char *text = metadata_property(metadata, FORMER_LOCATIONS);
    json_t *former = text ? json_loads(text, 0, NULL) : NULL;
    for (size_t i = 0; i < json_array_size(former); i++)
        if (json_string_length(json_array_get(former, i)))
            ARRAY_PUSH(*locations, text_copy(json_string_value(json_array_get(former, i))));
    json_decref(former);
}

/* ---- Hints ---- */

/* The name of the metadata file without its suffix. */
static struct bytes hint_of(const char *metadata_uri)
{
    const char *uri = metadata_uri;
    const char *name = strrchr(uri, '/') ? strrchr(uri, '/') + 1 : uri;
    const char *suffix = strstr(name, METADATA_SUFFIX);
    return bytes_of(name, suffix ? (size_t)(suffix - name) : strlen(name));
}

/* The caller frees `*hint`, which is NULL if there is none. */
static bool read_hint(struct storage *storage, const char *location, char **hint, struct error *err)
{
    char *uri = text_format(HINT_FILE, location);
    struct buffer text = {0};
    bool found = storage_get(storage, uri, &text, err);
    *hint = found ? text_copy(buffer_text(&text)) : NULL;
    buffer_free(&text);
    free(uri);
    return found || err->kind == ERROR_NOT_FOUND;
}

/* Also one that cannot be read. */
static bool has_hint(struct storage *storage, const char *location)
{
    char *hint;
    struct error unreadable;
    bool has = !read_hint(storage, location, &hint, &unreadable) || hint;
    free(hint);
    return has;
}

bool location_write_hint(const struct iceberg_table *table, const char *metadata_uri, struct error *err)
{
    char *uri = text_format(HINT_FILE, table->location);
    bool ok = storage_replace(table->storage, uri, hint_of(metadata_uri), err);
    free(uri);
    return ok;
}

static bool remove_own_hint(struct storage *storage, const json_t *metadata, const char *location, struct error *err)
{
    char *hint;
    if (!read_hint(storage, location, &hint, err))
        return false;
    if (!hint)
        return true;
    char *hint_uri = text_format(HINT_FILE, location);
    char *hinted_uri = text_format("%s/metadata/%s" METADATA_SUFFIX, location, hint);
    struct buffer text = {0};
    bool found = storage_get(storage, hinted_uri, &text, err);
    bool ok = found || err->kind == ERROR_NOT_FOUND;
    json_t *hinted = json_loads(buffer_text(&text), 0, NULL);
    if (ok && (!found || text_equal(json_text_at(hinted, "table-uuid"), json_text_at(metadata, "table-uuid"))))
        ok = storage_remove(storage, hint_uri, err);
    json_decref(hinted);
    buffer_free(&text);
    free(hinted_uri);
    free(hint_uri);
    free(hint);
    return ok;
}

bool location_remove_hint(const struct iceberg_table *table, struct error *err)
{
    json_t *metadata = table_metadata(table);
    bool ok = remove_own_hint(table->storage, metadata, table->location, err);
    json_decref(metadata);
    return ok;
}

bool location_remove_old_hints(const struct iceberg_table *table, struct error *err)
{
    if (!iceberg_table_property(table, FORMER_LOCATIONS))
        return true;
    json_t *metadata = table_metadata(table);
    text_list locations = {0};
    location_list(metadata, &locations);
    bool ok = true;
    for (size_t i = 1; ok && i < locations.count; i++)
        ok = remove_own_hint(table->storage, metadata, locations.items[i], err);
    text_list_clear(&locations);
    json_decref(metadata);
    return ok;
}

bool iceberg_table_mend_hint(struct iceberg_table *table, struct error *err)
{
    const char *uri = table->version->uri;
    if (!uri || table->custody != CUSTODY_HINTED)
        return true;
    char *hint;
    bool right = read_hint(table->storage, table->location, &hint, err) && hint &&
                 bytes_equal(bytes_of_text(hint), hint_of(uri));
    free(hint);
    return (right || location_write_hint(table, uri, err)) && location_remove_old_hints(table, err);
}

/* ---- Tenants ---- */

#define UNKNOWN_TENANT "unknown"

static const char *tenant_name(const json_t *metadata)
{
    const char *uuid = json_text_at(metadata, "table-uuid");
    return uuid && *uuid && !uuid[strspn(uuid, PLAIN_CHARACTERS)] ? uuid : "unnamed";
}

static bool note_tenant(struct storage *storage, const char *location, const char *tenant, struct error *err)
{
    char *uri = text_format(TENANTS_FOLDER "/%s", location, tenant);
    bool ok = storage_put(storage, uri, bytes_of("", 0), err);
    free(uri);
    return ok;
}

static void set_location(json_t *metadata, const char *location, const text_list *earlier)
{
    json_t *former = json_array();
    for (size_t i = 0; i < earlier->count; i++)
        if (!text_equal(earlier->items[i], location))
            json_array_append_new(former, json_string(earlier->items[i]));
    char *text = json_take_text(former);
    json_object_set_new(json_object_get(metadata, "properties"), FORMER_LOCATIONS, json_string(text));
    json_object_set_new(metadata, "location", json_string(location));
    free(text);
}

bool location_enter(const struct iceberg_table *table, json_t *metadata, const char *location, struct error *err)
{
    struct storage *storage = table->storage;
    text_list earlier = {0};
    location_list(metadata, &earlier);
    bool ok = true;
    /* Another engine's rename leaves the table where it is, with its hint. */
    if (table->custody == CUSTODY_HINTED && has_hint(storage, location))
        ok = note_tenant(storage, location, UNKNOWN_TENANT, err);
    else if (table->custody == CUSTODY_FILES || table->custody == CUSTODY_DATA)
        ok = note_tenant(storage, location, tenant_name(metadata), err);
    if (ok && !text_equal(earlier.items[0], location)) {
        ok = note_tenant(storage, earlier.items[0], tenant_name(metadata), err);
        set_location(metadata, location, &earlier);
    }
    text_list_clear(&earlier);
    return ok;
}

void location_forget(json_t *metadata, const text_list *vacant)
{
    text_list all = {0};
    text_list kept = {0};
    location_list(metadata, &all);
    for (size_t i = 0; i < all.count; i++) {
        bool stays = true;
        for (size_t k = 0; stays && k < vacant->count; k++)
            stays = !text_equal(all.items[i], vacant->items[k]);
        if (stays)
            ARRAY_PUSH(kept, all.items[i]);
    }
    set_location(metadata, all.items[0], &kept);
    free(kept.items);
    text_list_clear(&all);
}

bool location_is_shared(const struct iceberg_table *table, const json_t *metadata, bool *shared, struct error *err)
{
    char *folder = text_format(TENANTS_FOLDER, table->location);
    text_list tenants = {0};
    *shared = !table->version->uri && has_hint(table->storage, table->location);
    bool ok = storage_list(table->storage, folder, &tenants, err);
    for (size_t i = 0; i < tenants.count; i++)
        *shared = *shared || !text_equal(tenants.items[i], tenant_name(metadata));
    text_list_clear(&tenants);
    free(folder);
    return ok;
}

bool location_leave(struct storage *storage, const json_t *metadata, const char *location, struct error *err)
{
    static const char *const folders[] = {"/metadata/tenants", "/metadata/expired", "/metadata", "/data", ""};
    struct arena uris = {0};
    bool ok = remove_own_hint(storage, metadata, location, err) &&
              storage_remove(storage, arena_format(&uris, TENANTS_FOLDER "/%s", location, tenant_name(metadata)), err);
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        storage_prune(storage, arena_format(&uris, "%s%s", location, folders[i]));
    arena_free(&uris);
    return ok;
}

bool location_vacate(struct storage *storage, const json_t *metadata, struct error *err)
{
    text_list locations = {0};
    location_list(metadata, &locations);
    bool ok = true;
    for (size_t i = 0; ok && i < locations.count; i++)
        ok = location_leave(storage, metadata, locations.items[i], err);
    text_list_clear(&locations);
    return ok;
}
