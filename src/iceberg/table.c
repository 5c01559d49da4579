#include "iceberg/table.h"

#include <zstd.h>

#include "iceberg/catalog/driver.h"
#include "iceberg/handle.h"
#include "iceberg/history.h"
#include "iceberg/location.h"
#include "iceberg/metadata.h"
#include "iceberg/schema_json.h"
#include "iceberg/spec_json.h"

static const struct property *copy_texts(struct arena *arena, json_t *object)
{
    struct property *texts = arena_alloc(arena, json_object_size(object) + 1, sizeof *texts);
    size_t count = 0;
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        texts[count++] = (struct property){arena_text(arena, key), arena_text(arena, json_string_value(value))};
    }
    return texts;
}

static const char *find_text(const struct property *texts, const char *key)
{
    for (; texts && texts->key; texts++)
        if (text_equal(texts->key, key))
            return texts->value;
    return NULL;
}

struct table_version *table_version_create(const char *uri, struct bytes text, const json_t *metadata)
{
    struct table_version *version = memory_zeroed(1, sizeof *version);
    struct arena *arena = &version->arena;
    version->uri = arena_text(arena, uri);
    version->properties = copy_texts(arena, json_object_get(metadata, "properties"));
    version->summary = copy_texts(arena, json_object_get(metadata_current_snapshot(metadata), "summary"));
    version->uuid = arena_text(arena, json_text_at(metadata, "table-uuid"));
    version->blank = metadata_property(metadata, BLANK_PROPERTY) && !metadata_current_snapshot(metadata);
    version->last_field_id = version->blank ? 0 : (uint32_t)json_int_at(metadata, "last-column-id");
    version->text_size = text.size;

    size_t room = ZSTD_compressBound(text.size);
    void *packed = memory_alloc(room);
    size_t size = ZSTD_compress(packed, room, text.data, text.size, 1);
    if (ZSTD_isError(size))
        abort(); /* only for lack of memory */
    version->packed = bytes_of(arena_copy(arena, bytes_of(packed, size)), size);
    free(packed);
    return version;
}

struct table_version *table_version_of(const char *uri, const json_t *metadata)
{
    char *text = json_dumps(metadata, JSON_COMPACT);
    struct table_version *version = table_version_create(uri, bytes_of_text(text), metadata);
    free(text);
    return version;
}

void table_version_free(struct table_version *version)
{
    if (!version)
        return;
    schema_release(version->schema);
    free(version->opaque.items);
    text_list_clear(&version->lent);
    arena_free(&version->arena);
    free(version);
}

/* What a catalog has granted for a location is kept while a handle is there. `location` may be NULL. */
static void move_to(struct iceberg_table *table, const char *location)
{
    if (location)
        storage_hold(table->storage, location);
    if (table->location)
        storage_release(table->storage, table->location);
    table->location = location;
}

void table_advance(struct iceberg_table *table, struct table_version *version, const char *location)
{
    struct bytes folder = bytes_of_text(location);
    while (folder.size && folder.data[folder.size - 1] == '/')
        folder.size--;
    if (!table->location || !bytes_equal(folder, bytes_of_text(table->location)))
        move_to(table, arena_copy(&table->arena, folder));
    table_version_free(table->version);
    table->version = version;
}

json_t *table_metadata(const struct iceberg_table *table)
{
    const struct table_version *version = table->version;
    if (!version->uri)
        return metadata_create(table->location);
    char *text = memory_alloc(version->text_size);
    size_t size = ZSTD_decompress(text, version->text_size, version->packed.data, version->packed.size);
    json_t *metadata;
    struct error err;
    if (ZSTD_isError(size) || !metadata_parse(bytes_of(text, size), &metadata, &err))
        abort(); /* only for lack of memory: this text has been parsed or written here before */
    free(text);
    return metadata;
}

static struct iceberg_table *create_handle(struct storage *storage, struct table_name name,
                                           struct table_version *version)
{
    struct iceberg_table *table = memory_zeroed(1, sizeof *table);
    table->storage = storage;
    table->name = (struct table_name){arena_text(&table->arena, name.space), arena_text(&table->arena, name.name)};
    table->version = version;
    return table;
}

static bool load_from(struct storage *storage, struct table_name name, struct catalog_entry *entry,
                      struct iceberg_table **table, struct error *err)
{
    struct buffer text = {0};
    bool sent = entry->metadata != NULL;
    bool ok = sent ? metadata_check(entry->metadata, err)
                   : storage_get(storage, entry->uri, &text, err) &&
                         (metadata_parse(buffer_bytes(&text), &entry->metadata, err) ||
                          error_wrap(err, "reading %s", entry->uri));
    if (ok) {
        *table = create_handle(storage, name, NULL);
        table_advance(*table,
                      sent ? table_version_of(entry->uri, entry->metadata)
                           : table_version_create(entry->uri, buffer_bytes(&text), entry->metadata),
                      json_text_at(entry->metadata, "location"));
    }
    buffer_free(&text);
    return ok;
}

bool iceberg_table_load(struct catalog *catalog, struct storage *storage, struct table_name name,
                        struct iceberg_table **table, struct error *err)
{
    struct catalog_entry tried = {0};
    bool ok;
    bool moved;
    *table = NULL;
    do { /* a busy writer may have deleted the file that the catalog has just named */
        struct catalog_entry entry = {0};
        ok = catalog->driver->locate(catalog, name, &entry, err) &&
             (!entry.uri || load_from(storage, name, &entry, table, err));
        moved = !ok && entry.uri && err->kind == ERROR_NOT_FOUND && !text_equal(entry.uri, tried.uri);
        catalog_entry_clear(&tried);
        tried = entry;
    } while (moved);
    catalog_entry_clear(&tried);
    if (*table)
        (*table)->custody = catalog->traits.custody;
    return ok || error_wrap(err, "loading %s.%s", name.space, name.name);
}

struct iceberg_table *iceberg_table_draft(struct storage *storage, struct table_name name)
{
    struct iceberg_table *table = create_handle(storage, name, memory_zeroed(1, sizeof(struct table_version)));
    move_to(table, location_for(storage, name, &table->arena));
    return table;
}

void iceberg_table_free(struct iceberg_table *table)
{
    if (!table)
        return;
    move_to(table, NULL);
    table_version_free(table->version);
    arena_free(&table->arena);
    free(table);
}

struct table_name iceberg_table_name(const struct iceberg_table *table)
{
    return table->name;
}

const char *iceberg_table_location(const struct iceberg_table *table)
{
    return table->location;
}

const char *iceberg_table_uuid(const struct iceberg_table *table)
{
    return table->version->uri && !table->version->uuid ? "" : table->version->uuid;
}

bool iceberg_table_is_blank(const struct iceberg_table *table)
{
    return table->version->blank;
}

const char *iceberg_table_property(const struct iceberg_table *table, const char *key)
{
    return find_text(table->version->properties, key);
}

uint32_t iceberg_table_last_field_id(const struct iceberg_table *table)
{
    return table->version->last_field_id;
}

bool iceberg_table_columns(struct iceberg_table *table, const struct schema **schema,
                           const struct opaque_column **opaque, size_t *opaque_count, struct error *err)
{
    struct table_version *version = table->version;
    bool ok = true;
    if (version->uri && !version->schema) {
        json_t *metadata = table_metadata(table);
        ok = iceberg_schema_from_json(metadata_current_schema(metadata), table->name, &version->schema,
                                      &version->opaque, err);
        json_decref(metadata);
    }
    *schema = version->schema;
    *opaque = version->opaque.items;
    *opaque_count = version->opaque.count;
    return ok || error_wrap(err, "%s.%s", table->name.space, table->name.name);
}

bool iceberg_table_spec(const struct iceberg_table *table, const struct partition_spec **spec, struct error *err)
{
    json_t *metadata = table_metadata(table);
    bool ok = spec_json_read(metadata, json_int_at(metadata, "default-spec-id"), spec, err);
    json_decref(metadata);
    return ok || error_wrap(err, "%s.%s", table->name.space, table->name.name);
}

static const char *summary_at(const json_t *snapshots, size_t index, const char *key)
{
    return json_text_at(json_object_get(json_array_get(snapshots, index), "summary"), key);
}

static const char *lend(struct table_version *version, const char *text)
{
    for (size_t i = 0; i < version->lent.count; i++)
        if (text_equal(version->lent.items[i], text))
            return version->lent.items[i];
    ARRAY_PUSH(version->lent, text_copy(text));
    return version->lent.items[version->lent.count - 1];
}

const char *iceberg_table_summary(const struct iceberg_table *table, const char *key, bool *is_current)
{
    const char *value = find_text(table->version->summary, key);
    if (is_current)
        *is_current = value != NULL;
    if (value || !table->version->uri)
        return value;
    json_t *metadata = table_metadata(table);
    json_t *lineage = history_lineage(metadata);
    for (size_t i = 0; !value && i < json_array_size(lineage); i++)
        if (summary_at(lineage, i, key))
            value = lend(table->version, summary_at(lineage, i, key));
    json_decref(lineage);
    json_decref(metadata);
    return value;
}

bool iceberg_table_abandoned(const struct iceberg_table *table, const char *key, const char *value)
{
    json_t *metadata = table_metadata(table);
    json_t *others = history_side_snapshots(metadata);
    bool found = false;
    for (size_t i = 0; value && i < json_array_size(others); i++)
        found = found || text_equal(summary_at(others, i, key), value);
    json_decref(others);
    json_decref(metadata);
    return found;
}
