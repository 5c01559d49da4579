#include "target/mongodb/home.h"

#include "db/mongodb/extended_json.h"
#include "model/parse.h"

#define KEY_INDEX TARGET_WORK_PREFIX "key"
#define SHARD_INDEX TARGET_WORK_PREFIX "shard"
#define KEY_INDEX_FIELDS 4
#define NO_INDEX 27
#define INDEX_EXISTS 85

void home_free(struct home *home)
{
    schema_release(home->form);
    buffer_free(&home->options);
    buffer_free(&home->shard_key);
    buffer_free(&home->indexes);
    *home = (struct home){0};
}

void home_set_form(struct home *home, const struct schema *form)
{
    schema_release(home->form);
    home->form = form;
}

void home_fit(struct home *home, const struct schema *rows, const struct schema *current)
{
    const struct schema *fitted = form_fitted(home->form, rows, current);
    if (fitted)
        home_set_form(home, fitted);
}

struct request home_request(const struct home *home, enum request_kind kind)
{
    struct request request = request_create(kind, home_place(home));
    request.is_undoable = !home->is_scratch;
    memcpy(request.uuid, home->uuid, UUID_BYTES);
    return request;
}

json_t *bytes_to_json(struct bytes bytes)
{
    struct buffer text = {0};
    buffer_puts(&text, "0x");
    extended_json_hex(&text, bytes);
    json_t *json = json_string(buffer_text(&text));
    buffer_free(&text);
    return json;
}

json_t *uuid_to_json(const uint8_t *uuid)
{
    return bytes_to_json(bytes_of(uuid, UUID_BYTES));
}

bool uuid_from_json(const json_t *json, uint8_t *uuid)
{
    struct buffer bytes = {0};
    bool ok =
        json_is_string(json) && parse_hex(bytes_of_text(json_string_value(json)), &bytes) && bytes.size == UUID_BYTES;
    if (ok)
        memcpy(uuid, bytes.data, UUID_BYTES);
    buffer_free(&bytes);
    return ok;
}

/* ---- Looking ---- */

static bool take_entry(void *self, struct bytes entry, struct error *err)
{
    (void)err;
    struct home *home = self;
    struct bytes options = element_document(element_at(entry, "options"));
    struct bytes uuid = element_binary(element_at(entry, "info.uuid"));
    home->exists = true;
    memcpy(home->uuid, uuid.data, MIN(uuid.size, UUID_BYTES));
    if (options.size > 5)
        buffer_append(&home->options, options.data, options.size);
    home->unfit = !text_equal(element_text(element_at(entry, "type")), "collection") ? "it is a view or a time series"
                  : element_integer(element_at(options, "capped"))                   ? "it is capped"
                  : element_at(options, "collation").type ? "its collation would take different keys for the same"
                                                          : NULL;
    return true;
}

static bool take_index(void *self, struct bytes index, struct error *err)
{
    struct home *home = self;
    const char *name = element_text(element_at(index, "name"));
    if (text_equal(name, "_id_") || text_equal(name, KEY_INDEX) || element_at(index, "clustered").type)
        return true;
    home->has_unique_index |= element_integer(element_at(index, "unique")) != 0;
    return documents_collect(&home->indexes, index, err);
}

static bool take_sharding(void *self, struct bytes entry, struct error *err)
{
    return element_integer(element_at(entry, "unsplittable")) || element_integer(element_at(entry, "dropped")) ||
           documents_collect(self, element_document(element_at(entry, "key")), err);
}

static bool read_entry(struct mongo *mongo, struct place place, struct home *home, struct error *err)
{
    home->exists = home->has_unique_index = false;
    home->unfit = NULL;
    home->options.size = home->shard_key.size = home->indexes.size = 0;
    return query_run(mongo, place.space,
                     BCON_NEW("listCollections", BCON_INT32(1), "filter", "{", "name", BCON_UTF8(place.name), "}"),
                     (struct document_sink){take_entry, home}, err);
}

bool home_inspect(struct mongo *mongo, struct place place, struct home *home, struct error *err)
{
    if (!read_entry(mongo, place, home, err))
        return false;
    if (!home->exists || home->unfit)
        return true;
    char *whole = text_format("%s.%s", place.space, place.name);
    bool ok = query_run(mongo, place.space, BCON_NEW("listIndexes", BCON_UTF8(place.name)),
                        (struct document_sink){take_index, home}, err) &&
              (mongo->topology != MONGO_SHARDED ||
               query_run(mongo, "config", BCON_NEW("find", "collections", "filter", "{", "_id", BCON_UTF8(whole), "}"),
                         (struct document_sink){take_sharding, &home->shard_key}, err) ||
               error_wrap(err, "reading shard keys, which needs the role read on config"));
    free(whole);
    return ok;
}

bool home_measure(struct mongo *mongo, const struct home *home, uint64_t *documents, uint64_t *bytes, struct error *err)
{
    bool ok = mongo_run(mongo, home->form->space, BCON_NEW("collStats", BCON_UTF8(home->form->name)), err);
    *documents = (uint64_t)element_integer(mongo_answer(mongo, "count"));
    *bytes = (uint64_t)element_integer(mongo_answer(mongo, "size"));
    return ok;
}

/* ---- Making ---- */

/* False if a field of the key is gone. */
static bool rename_key(struct bytes key, const struct schema *from, const struct schema *to, struct buffer *out)
{
    struct cursor in = elements_of(key);
    bool is_whole = true;
    elements_begin(out);
    for (struct element part; elements_next(&in, &part);) {
        uint32_t was = from ? schema_find_name(from, (const char *)part.name.data) : 0;
        bool is_ours = from && was < from->field_count && !element_is_named(part, "_id");
        uint32_t now = is_ours ? schema_find_id(to, from->fields[was].id, was) : 0;
        /* A new lineage numbers its fields afresh. */
        is_ours = is_ours && from->table == to->table;
        is_whole = is_whole && (!is_ours || now < to->field_count);
        elements_add(out, is_ours && now < to->field_count ? bytes_of_text(to->fields[now].name) : part.name, part);
    }
    elements_end(out);
    return is_whole;
}

static bool keeps_key(struct bytes key, const struct schema *from, const struct schema *to)
{
    struct buffer renamed = {0};
    bool keeps = rename_key(key, from, to, &renamed) && bytes_equal(key, buffer_bytes(&renamed));
    buffer_free(&renamed);
    return keeps;
}

bool home_keeps_shard_key(const struct home *home, const struct schema *form)
{
    return !home->shard_key.size || keeps_key(buffer_bytes(&home->shard_key), home->form, form);
}

void home_list_outdated_indexes(const struct home *home, const struct schema *form, struct buffer *indexes)
{
    struct cursor all = cursor_over(buffer_bytes(&home->indexes));
    for (struct bytes index; (index = bson_next_document(&all)).size;)
        if (!keeps_key(element_document(element_at(index, "key")), home->form, form))
            buffer_append(indexes, index.data, index.size);
}

static bool drop_index(struct mongo *mongo, const struct home *home, const char *name, struct error *err)
{
    return command_run(mongo, home->form->space,
                       BCON_NEW("dropIndexes", BCON_UTF8(home->form->name), "index", BCON_UTF8(name)), err) ||
           mongo->code == NO_INDEX;
}

bool home_drop_indexes(struct mongo *mongo, const struct home *home, bool unique, struct error *err)
{
    struct cursor all = cursor_over(buffer_bytes(&home->indexes));
    bool ok = true;
    for (struct bytes index; ok && (index = bson_next_document(&all)).size;)
        if ((element_integer(element_at(index, "unique")) != 0) == unique)
            ok = drop_index(mongo, home, element_text(element_at(index, "name")), err);
    return ok;
}

static bool create_index(struct mongo *mongo, const struct home *home, struct bytes index, struct error *err)
{
    bson_t *command = BCON_NEW("createIndexes", BCON_UTF8(home->form->name));
    bson_t list;
    BSON_APPEND_ARRAY_BEGIN(command, "indexes", &list);
    mongo_append(&list, "0", BSON_TYPE_DOCUMENT, index);
    bson_append_array_end(command, &list);
    return command_run(mongo, home->form->space, command, err);
}

bool home_copy_indexes(struct mongo *mongo, const struct home *home, const struct home *like, struct error *err)
{
    struct cursor all = cursor_over(buffer_bytes(&like->indexes));
    struct buffer key = {0}, copy = {0};
    bool ok = true;
    for (struct bytes index; ok && (index = bson_next_document(&all)).size;) {
        if (!rename_key(element_document(element_at(index, "key")), like->form, home->form, &key))
            continue;
        struct cursor in = elements_of(index);
        elements_begin(&copy);
        for (struct element member; elements_next(&in, &member);) {
            member.value = element_is_named(member, "key") ? buffer_bytes(&key) : member.value;
            elements_add(&copy, member.name, member);
        }
        elements_end(&copy);
        ok = create_index(mongo, home, buffer_bytes(&copy), err);
    }
    buffer_free(&key);
    buffer_free(&copy);
    return ok;
}

static bool index_fields(struct mongo *mongo, const struct home *home, const char *name, const uint32_t *fields,
                         uint32_t count, struct error *err)
{
    bson_t *key = bson_new();
    for (uint32_t i = 0; i < count; i++) {
        const struct field *field = &home->form->fields[fields[i]];
        if (form_is_plain_name(field->name) && field->type.kind != TYPE_LIST)
            BSON_APPEND_INT32(key, field->name, 1);
    }
    bson_t *index = BCON_NEW("name", BCON_UTF8(name), "key", BCON_DOCUMENT(key));
    /* It may have such an index under another name. */
    bool ok = bson_empty(key) || create_index(mongo, home, mongo_bytes(index), err) || mongo->code == INDEX_EXISTS;
    bson_destroy(index);
    bson_destroy(key);
    return ok;
}

bool home_index_key(struct mongo *mongo, const struct home *home, uint32_t order_id, struct error *err)
{
    const struct schema *form = home->form;
    uint32_t fields[KEY_INDEX_FIELDS + 1];
    uint32_t count = MIN(form->key_count, KEY_INDEX_FIELDS);
    memcpy(fields, form->key, count * sizeof *fields);
    fields[count] = schema_find_id(form, order_id, 0);
    count += order_id && fields[count] < form->field_count && !schema_is_key(form, fields[count]);
    return index_fields(mongo, home, KEY_INDEX, fields, count, err);
}

bool home_index_key_anew(struct mongo *mongo, const struct home *home, uint32_t order_id, struct error *err)
{
    return drop_index(mongo, home, KEY_INDEX, err) && home_index_key(mongo, home, order_id, err);
}

bool home_index_shard(struct mongo *mongo, const struct home *home, uint32_t shard_id, struct error *err)
{
    uint32_t field = schema_find_id(home->form, shard_id, 0);
    return index_fields(mongo, home, SHARD_INDEX, &field, field < home->form->field_count, err);
}

/* A key that the source has taken since `like` was made counts before that of `like`. */
static bool shard(struct mongo *mongo, const struct home *home, const struct home *like, struct error *err)
{
    const char *pattern = form_shard_key(home->form);
    struct buffer key = {0};
    bool keeps = like && like->shard_key.size &&
                 (!pattern || (like->form && text_equal(pattern, form_shard_key(like->form)))) &&
                 rename_key(buffer_bytes(&like->shard_key), like->form, home->form, &key);
    bson_t *source_key = !keeps && pattern ? bson_new_from_json((const uint8_t *)pattern, -1, NULL) : NULL;
    bool ok = true;
    if (keeps || source_key) {
        char *whole = text_format("%s.%s", home->form->space, home->form->name);
        bson_t *command = BCON_NEW("shardCollection", BCON_UTF8(whole));
        mongo_append(command, "key", BSON_TYPE_DOCUMENT, keeps ? buffer_bytes(&key) : mongo_bytes(source_key));
        ok = (mongo->version >= MONGO_VERSION(6, 0, 0) ||
              mongo_run(mongo, "admin", BCON_NEW("enableSharding", BCON_UTF8(home->form->space)), err));
        if (ok)
            ok = command_run(mongo, "admin", command, err);
        else
            bson_destroy(command);
        free(whole);
    }
    bson_destroy(source_key);
    buffer_free(&key);
    return ok || error_wrap(err, "sharding the collection, which needs the action enableSharding on its database");
}

bool home_create(struct mongo *mongo, struct home *home, const struct home *like, struct error *err)
{
    bson_t *command = BCON_NEW("create", BCON_UTF8(home->form->name));
    bson_t options;
    if (like && like->options.size && bson_init_static(&options, like->options.data, like->options.size))
        bson_concat(command, &options);
    return command_run(mongo, home->form->space, command, err) &&
           (!like || home_copy_indexes(mongo, home, like, err)) &&
           (mongo->topology != MONGO_SHARDED || shard(mongo, home, like, err)) &&
           home_inspect(mongo, home_place(home), home, err);
}

/* ---- Moving and dropping ---- */

/* So that an owner that wakes up late cannot hit its successor's collection. Older servers cannot check that. */
static void pin(const struct mongo *mongo, bson_t *command, const uint8_t *uuid)
{
    if (uuid && mongo->version >= MONGO_VERSION(6, 0, 0))
        BSON_APPEND_BINARY(command, "collectionUUID", BSON_SUBTYPE_UUID, uuid, UUID_BYTES);
}

bool collection_drop(struct mongo *mongo, struct place place, const uint8_t *uuid, struct error *err)
{
    struct home found = {0};
    bool ok = read_entry(mongo, place, &found, err);
    if (ok && found.exists && (!uuid || memcmp(uuid, found.uuid, UUID_BYTES) == 0)) {
        bson_t *command = BCON_NEW("drop", BCON_UTF8(place.name));
        pin(mongo, command, found.unfit ? NULL : uuid);
        ok = command_run(mongo, place.space, command, err) || mongo->code == MONGO_NO_COLLECTION;
    }
    home_free(&found);
    return ok;
}

bool home_rename(struct mongo *mongo, const struct home *home, const char *name, bool displaces, struct error *err)
{
    char *from = text_format("%s.%s", home->form->space, home->form->name);
    char *to = text_format("%s.%s", home->form->space, name);
    bson_t *command =
        BCON_NEW("renameCollection", BCON_UTF8(from), "to", BCON_UTF8(to), "dropTarget", BCON_BOOL(displaces));
    pin(mongo, command, home->uuid);
    free(from);
    free(to);
    return command_run(mongo, "admin", command, err);
}
