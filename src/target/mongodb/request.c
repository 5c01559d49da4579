#include "target/mongodb/request.h"

#include "target/mongodb/encoder.h"

#define LISTED_IDS 10000
#define LISTED_BYTES (1 * MIB)

struct request request_create(enum request_kind kind, struct place place)
{
    return (struct request){kind, text_copy(place.space), text_copy(place.name)};
}

void request_free(struct request *request)
{
    free(request->space);
    free(request->name);
    buffer_free(&request->operations);
    buffer_free(&request->ids);
    buffer_free(&request->moved);
    *request = (struct request){0};
}

void request_clear(struct request *request)
{
    request->operations.size = request->ids.size = request->moved.size = request->count = 0;
}

size_t request_most_operations(const struct target_config *config)
{
    size_t wanted = (size_t)options_number(config->options, "target.batch_rows");
    return wanted && wanted < REQUEST_OPERATIONS ? wanted : REQUEST_OPERATIONS;
}

bool request_has_room(const struct request *request, size_t size)
{
    return !request->count || request->operations.size + size < LONGEST_DOCUMENT - MIB;
}

/* ---- Operations ---- */

void ids_add(struct buffer *ids, struct element id)
{
    elements_add(ids, bytes_of("", 0), id);
}

void ids_filter(struct buffer *filter, struct cursor *ids)
{
    struct element_index room;
    struct element id;
    elements_begin(filter);
    size_t condition = bson_open_named(filter, BSON_TYPE_DOCUMENT, "_id");
    size_t list = bson_open_named(filter, BSON_TYPE_ARRAY, "$in");
    struct cursor ahead = *ids;
    for (uint32_t i = 0;
         i < LISTED_IDS && elements_next(&ahead, &id) && (!i || filter->size + id.value.size < LISTED_BYTES); i++) {
        elements_add(filter, bson_item_name(i, &room), id);
        *ids = ahead;
    }
    *ids = ahead.failed ? ahead : *ids;
    bson_close(filter, list);
    bson_close(filter, condition);
    elements_end(filter);
}

static void add_document(struct buffer *out, const char *name, struct bytes document)
{
    elements_add(out, bytes_of_text(name), (struct element){BSON_TYPE_DOCUMENT, .value = document});
}

void request_insert(struct request *request, struct bytes document)
{
    buffer_append(&request->operations, document.data, document.size);
    if (request->is_undoable)
        ids_add(&request->ids, element_at(document, "_id"));
    request->count++;
}

void request_upsert(struct request *request, struct bytes document)
{
    struct buffer *out = &request->operations;
    struct element id = element_at(document, "_id");
    size_t operation = bson_open(out);
    size_t filter = bson_open_named(out, BSON_TYPE_DOCUMENT, "q");
    elements_add(out, id.name, id);
    bson_close(out, filter);
    add_document(out, "u", document);
    bson_put_name(out, BSON_TYPE_BOOL, bytes_of_text("upsert"));
    buffer_u8(out, true);
    bson_close(out, operation);
    if (request->is_undoable)
        ids_add(&request->ids, id);
    request->count++;
}

static void add_equality(struct buffer *out, const char *path, struct element value)
{
    size_t condition = bson_open_named(out, BSON_TYPE_DOCUMENT, path);
    elements_add(out, bytes_of_text("$eq"), value.type ? value : (struct element){BSON_TYPE_NULL});
    bson_close(out, condition);
}

void request_replace(struct request *request, struct bytes document, struct bytes shard_key)
{
    struct buffer *out = &request->operations;
    size_t operation = bson_open(out);
    size_t filter = bson_open_named(out, BSON_TYPE_DOCUMENT, "q");
    add_equality(out, "_id", element_at(document, "_id"));
    struct cursor parts = elements_of(shard_key);
    for (struct element part; elements_next(&parts, &part);)
        if (!element_is_named(part, "_id"))
            add_equality(out, (const char *)part.name.data, element_at(document, (const char *)part.name.data));
    bson_close(out, filter);
    size_t pipeline = bson_open_named(out, BSON_TYPE_ARRAY, "u");
    size_t stage = bson_open_named(out, BSON_TYPE_DOCUMENT, "0");
    size_t replacement = bson_open_named(out, BSON_TYPE_DOCUMENT, "$replaceWith");
    add_document(out, "$literal", document);
    bson_close(out, replacement);
    bson_close(out, stage);
    bson_close(out, pipeline);
    bson_close(out, operation);
    request->count++;
}

void request_delete(struct request *request, struct bytes filter, bool just_one)
{
    struct buffer *out = &request->operations;
    size_t operation = bson_open(out);
    add_document(out, "q", filter);
    bson_put_name(out, BSON_TYPE_INT32, bytes_of_text("limit"));
    buffer_le32(out, just_one);
    bson_close(out, operation);
    request->count++;
}

void request_delete_ids(struct request *request, struct cursor *ids)
{
    struct buffer filter = {0};
    const uint8_t *first = ids->at;
    ids_filter(&filter, ids);
    request_delete(request, buffer_bytes(&filter), false);
    if (request->is_undoable)
        buffer_append(&request->ids, first, (size_t)(ids->at - first));
    buffer_free(&filter);
}

/* ---- Running ---- */

bool command_run(struct mongo *mongo, const char *database, bson_t *command, struct error *err)
{
    if (!mongo_in_transaction(mongo))
        BCON_APPEND(command, "writeConcern", "{", "w", "majority", "}");
    return mongo_run(mongo, database, command, err) &&
           (!mongo_answer(mongo, "writeConcernError").type ||
            error_set(err, ERROR_TRANSIENT, "a majority of MongoDB's members has not confirmed a write: %s",
                      element_text(mongo_answer(mongo, "writeConcernError.errmsg"))));
}

static bool is_of_document(int64_t code)
{
    static const int64_t codes[] = {
        MONGO_DUPLICATE_KEY,
        121, /* a unique index, or a validator */
        15,
        10334,
        17419,
        17420, /* its depth or size */
        2,
        22,
        52,
        53,
        55,
        56,
        57,
        61,
        66, /* its names, its _id or its shard key */
        171,
        201,
        16746,
        16755,
        16756,
        16766,
        17261,
        17262,
        17280, /* a value that an index cannot take */
    };
    for (size_t i = 0; i < COUNT_OF(codes); i++)
        if (codes[i] == code)
            return true;
    return false;
}

bool request_run(struct mongo *mongo, const struct request *request, struct cursor *refusals, struct error *err)
{
    static const char *const words[][2] = {{"insert", "documents"}, {"update", "updates"}, {"delete", "deletes"}};
    *refusals = (struct cursor){0};
    if (!request->count)
        return true;
    bson_t *command = bson_sized_new(request->operations.size + (size_t)request->count * 8 + KIB);
    bson_t list;
    BSON_APPEND_UTF8(command, words[request->kind][0], request->name);
    BSON_APPEND_BOOL(command, "ordered", mongo_in_transaction(mongo));
    BSON_APPEND_ARRAY_BEGIN(command, words[request->kind][1], &list);
    struct cursor in = cursor_over(buffer_bytes(&request->operations));
    struct element_index room;
    for (uint32_t i = 0; i < request->count; i++)
        mongo_append(&list, (const char *)bson_item_name(i, &room).data, BSON_TYPE_DOCUMENT, bson_next_document(&in));
    bson_append_array_end(command, &list);
    if (!command_run(mongo, request->space, command, err))
        return false;

    *refusals = elements_of(element_document(mongo_answer(mongo, "writeErrors")));
    struct cursor all = *refusals;
    for (struct element item; elements_next(&all, &item);)
        if (!is_of_document(element_integer(element_at(element_document(item), "code"))))
            return mongo_fail_as_told(mongo, element_document(item), err);
    return true;
}

/* The server's words on a duplicate show its values, which the reason of a bad row may. */
bool request_next_refusal(struct cursor *refusals, struct refusal *refusal)
{
    struct element item;
    if (!elements_next(refusals, &item))
        return false;
    struct bytes fields = element_document(item);
    refusal->index = (uint32_t)element_integer(element_at(fields, "index"));
    refusal->is_duplicate = element_integer(element_at(fields, "code")) == MONGO_DUPLICATE_KEY;
    error_format(&refusal->cause, ERROR_FAILED, "MongoDB says: %s", element_text(element_at(fields, "errmsg")));
    return true;
}

bool request_run_whole(struct mongo *mongo, const struct request *request, struct error *err)
{
    struct cursor refusals;
    struct refusal refusal;
    if (!request_run(mongo, request, &refusals, err))
        return false;
    if (!request_next_refusal(&refusals, &refusal))
        return true;
    *err = refusal.cause;
    mongo->code = refusal.is_duplicate ? MONGO_DUPLICATE_KEY : 0;
    return false;
}

/* ---- Queries ---- */

bool documents_collect(void *buffer, struct bytes document, struct error *err)
{
    (void)err;
    buffer_append(buffer, document.data, document.size);
    return true;
}

bson_t *query_create(const char *name, struct bytes filter)
{
    bson_t *query = BCON_NEW("find", BCON_UTF8(name), "batchSize", BCON_INT32(LISTED_IDS + 1));
    mongo_append(query, "filter", BSON_TYPE_DOCUMENT, filter);
    return query;
}

bool query_run(struct mongo *mongo, const char *database, bson_t *command, struct document_sink sink, struct error *err)
{
    struct mongo_cursor cursor;
    struct bytes document;
    bool ok = mongo_cursor_open(&cursor, mongo, database, command, false, err);
    while (ok && (ok = mongo_cursor_next(&cursor, &document, err)) && document.size)
        ok = sink.take(sink.self, document, err);
    mongo_cursor_close(&cursor);
    return ok;
}

bool query_collect(struct mongo *mongo, struct place place, bson_t *filter, struct buffer *found, struct error *err)
{
    bson_t *query = query_create(place.name, mongo_bytes(filter));
    bson_destroy(filter);
    return query_run(mongo, place.space, query, (struct document_sink){documents_collect, found}, err);
}
