#include "iceberg/garbage.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/cursor.h"
#include "base/map.h"
#include "base/random.h"
#include "iceberg/file_cache.h"
#include "iceberg/location.h"
#include "iceberg/metadata.h"
#include "iceberg/snapshot.h"

#define NOTES_FOLDER "%s/metadata/expired"
#define DUE_TIME "%015" PRId64

struct collection {
    struct storage *storage;
    struct manifest_list kept;
    struct map seen;           /* manifest lists and manifests */
    manifest_entries suspects; /* the files of the manifests that only expired snapshots use */
    struct map unused;         /* those of them that no kept manifest has shown yet */
    text_list manifests;       /* unused ones, and their lists */
};

static struct bytes identity(const char *uri)
{
    return bytes_of_text(storage_identity(uri));
}

/* A path with "." or ".." or an empty part could be anywhere, or be another spelling of a file in use. */
static bool is_inside(const char *location, const char *uri)
{
    struct bytes folder = identity(location);
    const char *path = (const char *)identity(uri).data;
    if (!text_starts_with(path, (const char *)folder.data))
        return false;
    const char *rest = path + folder.size;
    return *rest == '/' && !strstr(rest, "/../") && !strstr(rest, "/./") && !strstr(rest, "//");
}

static bool is_inside_any(const text_list *locations, const char *uri)
{
    for (size_t i = 0; i < locations->count; i++)
        if (is_inside(locations->items[i], uri))
            return true;
    return false;
}

bool garbage_remove(struct storage *storage, const text_list *locations, const text_list *uris, struct error *err)
{
    bool ok = true;
    for (size_t i = 0; i < uris->count; i++)
        if (is_inside_any(locations, uris->items[i]) && !storage_discard(storage, uris->items[i], err))
            ok = false;
    return ok;
}

static void prefetch(struct storage *storage, const text_list *uris)
{
    file_cache_prefetch(storage, (const char *const *)uris->items, uris->count);
}

static bool is_new(struct collection *collection, const char *uri)
{
    return !map_put(&collection->seen, identity(uri), collection);
}

/* Adds the manifests that have not been seen yet to `manifests`. */
static bool read_list(struct collection *collection, const char *uri, struct manifest_list *manifests,
                      struct error *err)
{
    struct manifest_list list = {0};
    bool ok = manifest_list_read(collection->storage, uri, &list, err);
    for (size_t i = 0; ok && i < list.manifests.count; i++)
        if (is_new(collection, list.manifests.items[i].path))
            manifest_list_add(manifests, list.manifests.items[i]);
    manifest_list_free(&list);
    return ok;
}

static bool read_kept_lists(struct collection *collection, const text_list *uris, struct error *err)
{
    prefetch(collection->storage, uris);
    for (size_t i = 0; i < uris->count; i++)
        if (is_new(collection, uris->items[i]) && !read_list(collection, uris->items[i], &collection->kept, err))
            return false;
    return true;
}

static void add_paths(const json_t *metadata, const char *list_key, const char *key, text_list *paths)
{
    const json_t *list = json_object_get(metadata, list_key);
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_text_at(json_array_get(list, i), key))
            ARRAY_PUSH(*paths, text_copy(json_text_at(json_array_get(list, i), key)));
}

static void add_statistics(const json_t *metadata, text_list *paths)
{
    add_paths(metadata, "statistics", "statistics-path", paths);
    add_paths(metadata, "partition-statistics", "statistics-path", paths);
}

static bool read_all_lists(struct collection *collection, const json_t *metadata, struct error *err)
{
    text_list uris = {0};
    add_paths(metadata, "snapshots", "manifest-list", &uris);
    bool ok = read_kept_lists(collection, &uris, err);
    text_list_clear(&uris);
    return ok;
}

static bool suspect_files(struct collection *collection, const struct manifest *manifest, struct error *err)
{
    manifest_entries entries = {0};
    bool ok = manifest_read(collection->storage, manifest, &entries, err);
    for (size_t i = 0; ok && i < entries.count; i++) {
        if (!map_put(&collection->unused, identity(entries.items[i].file->path), collection)) {
            data_file_retain(entries.items[i].file);
            ARRAY_PUSH(collection->suspects, entries.items[i]);
        }
    }
    manifest_entries_clear(&entries);
    ARRAY_PUSH(collection->manifests, text_copy(manifest->path));
    return ok;
}

static bool read_expired_lists(struct collection *collection, const text_list *uris, struct error *err)
{
    struct manifest_list unused = {0};
    bool ok = true;
    prefetch(collection->storage, uris);
    for (size_t i = 0; ok && i < uris->count; i++) {
        if (!is_new(collection, uris->items[i]))
            continue;
        ok = read_list(collection, uris->items[i], &unused, err);
        ARRAY_PUSH(collection->manifests, text_copy(uris->items[i]));
    }
    if (ok)
        manifest_list_prefetch(collection->storage, &unused);
    for (size_t i = 0; ok && i < unused.manifests.count; i++)
        ok = suspect_files(collection, &unused.manifests.items[i], err);
    manifest_list_free(&unused);
    return ok;
}

static bool acquit_kept_files(struct collection *collection, bool linear, struct error *err)
{
    /* Unless files have come back, a manifest that was written before a file was added cannot hold it. */
    int64_t first_sequence = linear ? INT64_MAX : 0;
    for (size_t i = 0; i < collection->suspects.count; i++)
        first_sequence = MIN(first_sequence, collection->suspects.items[i].data_sequence);

    struct manifest_list *kept = &collection->kept;
    size_t count = 0;
    for (size_t i = 0; collection->unused.count && i < kept->manifests.count; i++)
        if (kept->manifests.items[i].sequence >= first_sequence)
            kept->manifests.items[count++] = kept->manifests.items[i];
    kept->manifests.count = count;
    manifest_list_prefetch(collection->storage, kept);

    bool ok = true;
    for (size_t i = 0; ok && collection->unused.count && i < count; i++) {
        manifest_entries entries = {0};
        ok = manifest_read(collection->storage, &kept->manifests.items[i], &entries, err);
        for (size_t j = 0; j < entries.count; j++)
            map_put(&collection->unused, identity(entries.items[j].file->path), NULL);
        manifest_entries_clear(&entries);
    }
    return ok;
}

/* A note is named for the time when it is due, so that names sort by that, and holds zero-ended URIs. */
static bool note_for_later(struct storage *storage, const char *location, const text_list *uris, int64_t grace_ms,
                           struct error *err)
{
    struct buffer content = {0};
    for (size_t i = 0; i < uris->count; i++)
        buffer_append(&content, uris->items[i], strlen(uris->items[i]) + 1);
    char *note =
        text_format(NOTES_FOLDER "/" DUE_TIME "-%s", location, clock_wall_us() / 1000 + grace_ms, random_uuid().text);
    bool ok = !uris->count || file_cache_put(storage, note, buffer_bytes(&content), err);
    free(note);
    buffer_free(&content);
    return ok;
}

static bool dispose(struct storage *storage, const text_list *locations, const text_list *uris, int64_t grace_ms,
                    struct error *err)
{
    return grace_ms > 0 ? note_for_later(storage, locations->items[0], uris, grace_ms, err)
                        : garbage_remove(storage, locations, uris, err);
}

static bool read_note(struct storage *storage, const char *note, text_list *uris, struct error *err)
{
    struct buffer content = {0};
    /* A table that shares the folder may have dealt with it just now. */
    bool ok = file_cache_get(storage, note, &content, err) || err->kind == ERROR_NOT_FOUND;
    for (struct cursor in = cursor_over(buffer_bytes(&content)); cursor_left(&in);)
        ARRAY_PUSH(*uris, text_copy(cursor_text(&in)));
    buffer_free(&content);
    return ok;
}

/* Appends the notes that are due, and the files that they name. */
static bool read_notes(struct storage *storage, const char *location, int64_t now_ms, text_list *notes, text_list *uris,
                       struct error *err)
{
    char *folder = text_format(NOTES_FOLDER, location);
    text_list names = {0};
    char end_name[24];
    snprintf(end_name, sizeof end_name, DUE_TIME ".", now_ms); /* '.' sorts after the '-' that follows a note's time */
    bool ok = storage_list_until(storage, folder, end_name, &names, err);
    size_t first = notes->count;
    for (size_t i = 0; ok && i < names.count; i++)
        ARRAY_PUSH(*notes, text_format("%s/%s", folder, names.items[i]));
    prefetch(storage, notes);
    for (size_t i = first; ok && i < notes->count; i++)
        ok = read_note(storage, notes->items[i], uris, err);
    text_list_clear(&names);
    free(folder);
    return ok;
}

static bool remove_overdue(struct storage *storage, const text_list *locations, int64_t now_ms, struct error *err)
{
    text_list notes = {0};
    text_list uris = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < locations->count; i++)
        ok = read_notes(storage, locations->items[i], now_ms, &notes, &uris, err);
    ok = ok && garbage_remove(storage, locations, &uris, err) && garbage_remove(storage, locations, &notes, err);
    text_list_clear(&notes);
    text_list_clear(&uris);
    return ok;
}

static void collection_free(struct collection *collection)
{
    text_list_clear(&collection->manifests);
    manifest_entries_clear(&collection->suspects);
    manifest_list_free(&collection->kept);
    map_free(&collection->unused);
    map_free(&collection->seen);
}

/* 0 if there is none. */
static int64_t lost_before(const struct iceberg_table *table)
{
    const char *sequence = iceberg_table_property(table, LOST_BEFORE_PROPERTY);
    return sequence ? strtoll(sequence, NULL, 10) : 0;
}

bool iceberg_table_has_unnamed(const struct iceberg_table *table)
{
    int64_t sequence = lost_before(table);
    if (sequence <= table->swept_before)
        return false;
    json_t *metadata = table_metadata(table);
    const json_t *snapshots = json_object_get(metadata, "snapshots");
    bool are_gone = true;
    for (size_t i = 0; are_gone && i < json_array_size(snapshots); i++)
        are_gone = json_int_at(json_array_get(snapshots, i), "sequence-number") >= sequence;
    json_decref(metadata);
    return are_gone;
}

void garbage_record_sweep(const struct iceberg_table *table, json_t *metadata)
{
    if (table->swept_before && lost_before(table) == table->swept_before)
        json_object_del(json_object_get(metadata, "properties"), LOST_BEFORE_PROPERTY);
}

static bool remove_unnamed(const struct iceberg_table *table, const text_list *uris, struct error *err)
{
    struct collection collection = {table->storage};
    for (size_t i = 0; i < uris->count; i++)
        map_put(&collection.unused, identity(uris->items[i]), &collection);
    json_t *metadata = table_metadata(table);
    text_list notes = {0};
    text_list files = {0};
    text_list locations = {0};
    location_list(metadata, &locations);
    bool shared;
    bool ok = location_is_shared(table, metadata, &shared, err);
    if (shared)
        map_free(&collection.unused);
    for (size_t i = 0; ok && i < locations.count; i++)
        ok = read_notes(table->storage, locations.items[i], INT64_MAX, &notes, &files, err);
    for (size_t i = 0; i < files.count; i++)
        map_put(&collection.unused, identity(files.items[i]), NULL);
    ok = ok && read_all_lists(&collection, metadata, err) && acquit_kept_files(&collection, false, err);

    text_list_clear(&files);
    for (size_t i = 0; i < uris->count; i++)
        if (map_get(&collection.unused, identity(uris->items[i])))
            ARRAY_PUSH(files, text_copy(uris->items[i]));
    ok = ok && garbage_remove(table->storage, &locations, &files, err);
    text_list_clear(&locations);
    text_list_clear(&files);
    text_list_clear(&notes);
    json_decref(metadata);
    collection_free(&collection);
    return ok;
}

bool iceberg_table_remove_unnamed(struct iceberg_table *table, const text_list *uris, struct error *err)
{
    if (text_equal(iceberg_table_property(table, "gc.enabled"), "false"))
        return true;
    bool ok = !uris->count || remove_unnamed(table, uris, err);
    if (ok && iceberg_table_has_unnamed(table))
        table->swept_before = lost_before(table);
    return ok;
}

bool garbage_collect(struct storage *storage, const text_list *locations, const struct expiry *expiry, int64_t grace_ms,
                     struct error *err)
{
    struct collection collection = {storage};
    bool ok = read_kept_lists(&collection, &expiry->witnesses, err) &&
              read_expired_lists(&collection, &expiry->expired, err) &&
              acquit_kept_files(&collection, expiry->linear, err);

    text_list files = {0};
    for (size_t i = 0; i < collection.suspects.count; i++) {
        const char *path = collection.suspects.items[i].file->path;
        if (map_get(&collection.unused, identity(path)))
            ARRAY_PUSH(files, text_copy(path));
    }
    for (size_t i = 0; i < collection.manifests.count; i++)
        ARRAY_PUSH(files, text_copy(collection.manifests.items[i]));
    for (size_t i = 0; i < expiry->statistics.count; i++)
        ARRAY_PUSH(files, text_copy(expiry->statistics.items[i]));
    ok = ok && dispose(storage, locations, &files, grace_ms, err);
    if (ok && grace_ms == GARBAGE_PURGE)
        ok = remove_overdue(storage, locations, INT64_MAX, err);
    else if (ok && grace_ms > 0 && files.count) /* a listing costs a request, so notes are read as often as written */
        ok = remove_overdue(storage, locations, clock_wall_us() / 1000, err);

    text_list_clear(&files);
    collection_free(&collection);
    return ok;
}

/* Metadata files are called <version>-<uuid>. */
static int64_t version_of(const char *uri)
{
    const char *name = strrchr(uri, '/') ? strrchr(uri, '/') + 1 : uri;
    char *end;
    int64_t version = strtoll(name, &end, 10);
    return end > name && *end == '-' && text_equal(strchr(end, '.'), METADATA_SUFFIX) ? version : UNKNOWN;
}

/* Nothing tells whose a metadata file is, so those count only where the table asks that old ones be deleted. */
static bool can_no_longer_land(const struct iceberg_table *table, const json_t *metadata, const char *uri)
{
    int64_t sequence = snapshot_sequence_of_file(uri);
    if (sequence != UNKNOWN)
        return sequence <= json_int_at(metadata, "last-sequence-number");
    return table->custody < CUSTODY_DATA && version_of(uri) != UNKNOWN &&
           version_of(uri) <= version_of(table->version->uri) &&
           text_equal(metadata_property(metadata, DELETE_PREVIOUS_PROPERTY), "true");
}

static bool find_leftovers(const struct iceberg_table *table, const json_t *metadata, text_list *leftovers,
                           struct error *err)
{
    struct collection collection = {table->storage};
    text_list logged = {0};
    text_list names = {0};
    add_paths(metadata, "metadata-log", "metadata-file", &logged);
    ARRAY_PUSH(logged, text_copy(table->version->uri));
    for (size_t i = 0; i < logged.count; i++)
        is_new(&collection, logged.items[i]);
    char *folder = text_format("%s/metadata", table->location);
    bool ok = read_all_lists(&collection, metadata, err) && storage_list(table->storage, folder, &names, err);
    for (size_t i = 0; ok && i < names.count; i++) {
        char *uri = text_format("%s/%s", folder, names.items[i]);
        if (can_no_longer_land(table, metadata, uri) && is_new(&collection, uri))
            ARRAY_PUSH(*leftovers, uri);
        else
            free(uri);
    }
    free(folder);
    text_list_clear(&names);
    text_list_clear(&logged);
    collection_free(&collection);
    return ok;
}

bool garbage_sweep_metadata(const struct iceberg_table *table, int64_t grace_ms, struct error *err)
{
    if (!table->version->uri || table->custody == CUSTODY_NONE ||
        text_equal(iceberg_table_property(table, "gc.enabled"), "false"))
        return true;
    json_t *metadata = table_metadata(table);
    text_list locations = {0};
    text_list leftovers = {0};
    location_list(metadata, &locations);
    bool shared;
    bool ok = location_is_shared(table, metadata, &shared, err) &&
              (shared || (find_leftovers(table, metadata, &leftovers, err) &&
                          dispose(table->storage, &locations, &leftovers, grace_ms, err))) &&
              remove_overdue(table->storage, &locations, clock_wall_us() / 1000, err);
    text_list_clear(&leftovers);
    text_list_clear(&locations);
    json_decref(metadata);
    return ok;
}

bool garbage_remove_table(struct storage *storage, const json_t *metadata, const char *metadata_uri, struct error *err)
{
    text_list locations = {0};
    text_list files = {0};
    struct expiry all = {0};
    location_list(metadata, &locations);
    add_paths(metadata, "snapshots", "manifest-list", &all.expired);
    add_statistics(metadata, &files);
    add_paths(metadata, "metadata-log", "metadata-file", &files);
    ARRAY_PUSH(files, text_copy(metadata_uri));
    bool ok = (text_equal(metadata_property(metadata, "gc.enabled"), "false") ||
               garbage_collect(storage, &locations, &all, GARBAGE_PURGE, err)) &&
              garbage_remove(storage, &locations, &files, err) && location_vacate(storage, metadata, err);
    expiry_free(&all);
    text_list_clear(&files);
    text_list_clear(&locations);
    return ok;
}

/* ---- Former locations ---- */

static void strike(text_list *vacant, size_t index)
{
    free(vacant->items[index]);
    vacant->items[index] = vacant->items[--vacant->count];
}

static void strike_around(text_list *vacant, const char *uri)
{
    for (size_t i = vacant->count; i--;)
        if (is_inside(vacant->items[i], uri))
            strike(vacant, i);
}

/* Clears `uris`. */
static void strike_around_all(text_list *vacant, text_list *uris)
{
    for (size_t i = 0; i < uris->count; i++)
        strike_around(vacant, uris->items[i]);
    text_list_clear(uris);
}

/* The files of a copy that is under way are named by nothing yet. */
static bool strike_if_filled(struct storage *storage, text_list *vacant, struct error *err)
{
    bool ok = true;
    for (size_t i = vacant->count; ok && i--;) {
        char *folder = text_format("%s/data", vacant->items[i]);
        text_list names = {0};
        ok = storage_list(storage, folder, &names, err);
        if (names.count)
            strike(vacant, i);
        text_list_clear(&names);
        free(folder);
    }
    return ok;
}

static bool strike_if_noted(struct storage *storage, const text_list *locations, text_list *vacant, struct error *err)
{
    text_list notes = {0};
    text_list uris = {0};
    bool ok = true;
    for (size_t i = 0; ok && vacant->count && i < locations->count; i++) {
        ok = read_notes(storage, locations->items[i], INT64_MAX, &notes, &uris, err);
        strike_around_all(vacant, &notes);
        strike_around_all(vacant, &uris);
    }
    return ok;
}

/* Other engines put their files into folders of any name. */
static bool strike_if_in_snapshots(struct storage *storage, const json_t *metadata, text_list *vacant,
                                   struct error *err)
{
    struct collection collection = {storage};
    bool ok = !vacant->count || read_all_lists(&collection, metadata, err);
    if (ok)
        manifest_list_prefetch(storage, &collection.kept);
    for (size_t i = 0; ok && vacant->count && i < collection.kept.manifests.count; i++) {
        const struct manifest *manifest = &collection.kept.manifests.items[i];
        manifest_entries entries = {0};
        ok = manifest_read(storage, manifest, &entries, err);
        strike_around(vacant, manifest->path);
        for (size_t k = 0; k < entries.count; k++)
            strike_around(vacant, entries.items[k].file->path);
        manifest_entries_clear(&entries);
    }
    collection_free(&collection);
    return ok;
}

void garbage_find_vacant(const struct iceberg_table *table, const char *next, text_list *vacant)
{
    json_t *metadata = table_metadata(table);
    text_list locations = {0};
    location_list(metadata, &locations);
    for (size_t i = 1; i < locations.count; i++)
        if (!text_equal(locations.items[i], next) && !text_equal(locations.items[i], locations.items[0]))
            ARRAY_PUSH(*vacant, text_copy(locations.items[i]));

    text_list named = {0};
    add_paths(metadata, "snapshots", "manifest-list", &named);
    add_statistics(metadata, &named);
    if (table->custody < CUSTODY_DATA)
        add_paths(metadata, "metadata-log", "metadata-file", &named);
    strike_around_all(vacant, &named);
    struct error unsure;
    if (!strike_if_filled(table->storage, vacant, &unsure) ||
        !strike_if_noted(table->storage, &locations, vacant, &unsure) ||
        !strike_if_in_snapshots(table->storage, metadata, vacant, &unsure))
        text_list_clear(vacant);
    text_list_clear(&locations);
    json_decref(metadata);
}
