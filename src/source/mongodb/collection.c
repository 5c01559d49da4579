#include "source/mongodb/collection.h"

#include <xxhash.h>

#include "db/mongodb/extended_json.h"
#include "db/mongodb/shard_key.h"
#include "model/parse.h"
#include "source/mongodb/position.h"

uint64_t collection_identity(struct bytes uuid, const char *space, const char *name)
{
    uint64_t hash = uuid.size ? XXH3_64bits(uuid.data, uuid.size)
                              : XXH3_64bits_withSeed(name, strlen(name), XXH3_64bits(space, strlen(space)));
    return hash >> 1;
}

static struct bytes uuid_of(struct bytes entry)
{
    return element_binary(element_at(entry, "info.uuid"));
}

static void take_uuid(struct collection *self, struct bytes uuid)
{
    self->uuid = bytes_of(arena_copy(&self->arena, uuid), uuid.size);
}

void collection_from_catalog(struct collection *self, const char *space, struct bytes entry, struct bytes shard_key)
{
    *self = (struct collection){.is_capped = element_integer(element_at(entry, "options.capped")),
                                .is_keyless = text_equal(element_text(element_at(entry, "type")), "timeseries")};
    self->space = arena_text(&self->arena, space);
    self->name = arena_text(&self->arena, element_text(element_at(entry, "name")));
    take_uuid(self, self->is_keyless ? bytes_of("", 0) : uuid_of(entry));
    self->identity = collection_identity(self->uuid, space, self->name);
    struct cursor in = elements_of(shard_key);
    for (struct element part; !self->is_keyless && elements_next(&in, &part);)
        if (!element_is_named(part, "_id"))
            ARRAY_PUSH(self->shard_key, arena_copy(&self->arena, part.name));
    struct buffer pattern = {0};
    if (shard_key.size && !self->is_keyless &&
        !extended_json_write(&pattern, (struct element){BSON_TYPE_DOCUMENT, .value = shard_key}, FORM_KEY))
        self->shard_pattern = arena_text(&self->arena, buffer_text(&pattern));
    buffer_free(&pattern);
}

void collection_from_schema(struct collection *self, const struct schema *table)
{
    json_t *state = json_loads(table->driver_state ? table->driver_state : "", 0, NULL);
    *self = (struct collection){table->table, .is_capped = json_is_true(json_object_get(state, "capped")),
                                .is_keyless = !table->key_count};
    self->space = arena_text(&self->arena, table->space);
    self->name = arena_text(&self->arena, table->name);
    struct buffer uuid = {0};
    if (json_text_at(state, "uuid") && parse_hex(bytes_of_text(json_text_at(state, "uuid")), &uuid))
        take_uuid(self, buffer_bytes(&uuid));
    self->shard_pattern = arena_text(&self->arena, json_text_at(state, "pattern"));
    const json_t *paths = json_object_get(state, "shard_key");
    for (size_t i = 0; json_is_string(json_array_get(paths, i)); i++)
        ARRAY_PUSH(self->shard_key, arena_text(&self->arena, json_string_value(json_array_get(paths, i))));
    buffer_free(&uuid);
    json_decref(state);
}

void collection_free(struct collection *self)
{
    free(self->shard_key.items);
    arena_free(&self->arena);
}

static const char *state_text(const struct collection *self, struct arena *arena)
{
    json_t *paths = json_array();
    for (size_t i = 0; i < self->shard_key.count; i++)
        json_array_append_new(paths, json_string(self->shard_key.items[i]));
    struct buffer uuid = {0};
    buffer_puts(&uuid, "0x");
    extended_json_hex(&uuid, self->uuid);
    char *text = json_take_text(json_pack("{ss sb so ss*}", "uuid", buffer_text(&uuid), "capped", self->is_capped,
                                          "shard_key", paths, "pattern", self->shard_pattern));
    const char *state = arena_text(arena, text);
    free(text);
    buffer_free(&uuid);
    return state;
}

/* A step that hides one of these attributes must know that its values are in the key too. */
static const char *shard_key_sources(const struct collection *self, struct arena *arena)
{
    json_t *names = json_array();
    for (size_t i = 0; i < self->shard_key.count; i++)
        json_array_append_new(names, json_stringn(self->shard_key.items[i], strcspn(self->shard_key.items[i], ".")));
    char *text = json_take_text(names);
    const char *sources = arena_text(arena, text);
    free(text);
    return sources;
}

struct schema *collection_schema(const struct collection *self)
{
    static const char *const names[] = {"_id", "_document", "_shard_key"};
    struct schema *table = schema_create(self->space, self->name, self->shard_key.count ? 3 : 2);
    table->table = self->identity;
    table->open = true;
    table->driver_state = state_text(self, &table->arena);
    for (uint32_t i = 0; i < table->field_count; i++) {
        bool is_key = i != COLUMN_DOCUMENT && !self->is_keyless;
        table->fields[i] = (struct field){i + 1, .name = names[i], .type = {TYPE_STRING}, .required = is_key,
                                          .is_document = i == COLUMN_DOCUMENT};
        if (is_key)
            table->key[table->key_count++] = i;
    }
    table->fields[COLUMN_DOCUMENT].native = shard_key_native(self->shard_pattern, &table->arena);
    if (self->shard_key.count)
        table->fields[COLUMN_SHARD_KEY].native = shard_key_sources(self, &table->arena);
    return table;
}

bool collection_same_key(const struct schema *a, const struct schema *b)
{
    if (text_equal(a->driver_state, b->driver_state))
        return true;
    struct collection first, second;
    collection_from_schema(&first, a);
    collection_from_schema(&second, b);
    bool same = first.shard_key.count == second.shard_key.count;
    for (size_t i = 0; same && i < first.shard_key.count; i++)
        same = text_equal(first.shard_key.items[i], second.shard_key.items[i]);
    collection_free(&first);
    collection_free(&second);
    return same;
}

/* ---- Queries ---- */

bool collection_list(struct mongo *mongo, const char *space, const char *name, struct mongo_cursor *cursor,
                     struct error *err)
{
    bson_t *command = BCON_NEW("listCollections", BCON_INT32(1));
    if (name)
        BCON_APPEND(command, "filter", "{", "name", BCON_UTF8(name), "}");
    return mongo_cursor_open(cursor, mongo, space, command, false, err);
}

/* Gives this collection's name from the catalog, or NULL, in the arena. `among` narrows the search to one name. */
static bool find_name(const struct collection *self, struct mongo *mongo, const char *among, struct arena *arena,
                      const char **found, struct error *err)
{
    struct mongo_cursor cursor;
    struct bytes entry;
    bool ok = collection_list(mongo, self->space, among, &cursor, err);
    *found = NULL;
    while (ok && (ok = mongo_cursor_next(&cursor, &entry, err)) && entry.size) {
        const char *name = element_text(element_at(entry, "name"));
        if (collection_identity(self->uuid.size ? uuid_of(entry) : self->uuid, self->space, name) == self->identity)
            *found = arena_text(arena, name);
    }
    mongo_cursor_close(&cursor);
    return ok;
}

bool collection_track(struct collection *self, struct mongo *mongo, struct error *err)
{
    return find_name(self, mongo, NULL, &self->arena, &self->name, err);
}

void collection_read_at(const struct collection *self, struct moment moment, bson_t *query)
{
    bool exact = moment.is_exact && !self->is_capped; /* MongoDB keeps no snapshots of those */
    if (moment.time)
        BCON_APPEND(query, "readConcern", "{", "level", BCON_UTF8(exact ? "snapshot" : "majority"),
                    exact ? "atClusterTime" : "afterClusterTime", BCON_CLUSTER_TIME(moment.time), "}");
}

bson_t *collection_query(const struct collection *self, struct moment moment)
{
    bson_t *query = BCON_NEW("find", BCON_UTF8(self->name));
    collection_read_at(self, moment, query);
    return query;
}

/* A cursor dies if its collection is renamed or dropped, so one look at the catalog after it has opened is enough. */
bool collection_find(const struct collection *self, struct mongo *mongo, bson_t *query, struct mongo_cursor *cursor,
                     struct error *err)
{
    bool server_checks = self->uuid.size && mongo->version >= MONGO_VERSION(6, 0, 0);
    if (server_checks)
        BSON_APPEND_BINARY(query, "collectionUUID", BSON_SUBTYPE_UUID, self->uuid.data, (uint32_t)self->uuid.size);
    struct arena arena = {0};
    const char *name = self->name;
    bool ok = (mongo_cursor_open(cursor, mongo, self->space, query, true, err) &&
               (server_checks || find_name(self, mongo, self->name, &arena, &name, err))) ||
              collection_failed(mongo, err);
    arena_free(&arena);
    return ok && (name || error_set(err, ERROR_STALE, "the collection was dropped or renamed"));
}

bool collection_find_ids(const struct collection *self, struct mongo *mongo, struct bytes ids, uint64_t after,
                         struct mongo_cursor *cursor, struct error *err)
{
    bson_t *query = collection_query(self, (struct moment){after});
    bson_t among = BSON_INITIALIZER;
    mongo_append(&among, "$in", BSON_TYPE_ARRAY, ids);
    BCON_APPEND(query, "filter", "{", "_id", BCON_DOCUMENT(&among), "}", "batchSize", BCON_INT32(INT32_MAX));
    bson_destroy(&among);
    return collection_find(self, mongo, query, cursor, err);
}

bool collection_failed(const struct mongo *mongo, struct error *err)
{
    struct error cause = *err;
    switch (err->kind == ERROR_CANCELLED ? 0 : mongo->code) {
    case 0:
        return false;
    case MONGO_NO_COLLECTION:
    case MONGO_OTHER_COLLECTION:
        return error_set(err, ERROR_STALE, "the collection was dropped or renamed");
    case MONGO_PLAN_KILLED:
    case MONGO_CAPPED_POSITION_LOST:
    case MONGO_SNAPSHOT_UNAVAILABLE:
        return error_set(err, ERROR_STALE, "the collection changed: %s", cause.message);
    case MONGO_SNAPSHOT_TOO_OLD:
        return error_set(err, ERROR_TABLE,
                         "the copy took longer than MongoDB keeps a snapshot, which by default is 300 s. Raise the "
                         "server's parameter minSnapshotHistoryWindowInSeconds, or set source.copy.snapshot to off");
    case MONGO_UNAUTHORIZED:
        return error_set(err, ERROR_TABLE,
                         "this user may not read it. `calve check` gives the command that grants that");
    default:
        return err->kind == ERROR_FAILED &&
               error_set(err, ERROR_TABLE, "%s. Fix that in the source, or exclude the collection", cause.message);
    }
}
