#include "target/mongodb/undo.h"

#include <xxhash.h>

#include "base/random.h"
#include "target/mongodb/connections.h"
#include "target/mongodb/parcels.h"
#include "target/mongodb/sparing.h"

#define FOLDER "undo/"

struct storing {
    struct target *target;
    struct undo undo;
    unsigned parcels;
    struct request request;
    struct map seen; /* the documents, since several requests can touch one */
    struct buffer marks;
};

static char *start_of(struct undo undo)
{
    return text_format(FOLDER "%016llx-%08d-", (unsigned long long)undo.id, undo.pieces);
}

/* Destroys the head. */
static bool store_parcel(struct storing *self, unsigned number, bson_t *head, const struct buffer *body,
                         struct error *err)
{
    struct buffer content = {0};
    buffer_append(&content, bson_get_data(head), head->len);
    buffer_append(&content, body->data, body->size);
    char *start = start_of(self->undo);
    char *name = text_format("%s%08u", start, number);
    struct mongo *mongo;
    bool ok = connection_borrow(self->target, &mongo, err) &&
              parcels_put(self->target, mongo, name, buffer_bytes(&content), err);
    connection_give_back(self->target, mongo);
    free(name);
    free(start);
    buffer_free(&content);
    bson_destroy(head);
    return ok;
}

static bool store_request(struct storing *self, struct error *err)
{
    struct request *request = &self->request;
    if (!request->count)
        return true;
    bson_t *head = BCON_NEW("kind", BCON_INT32((int32_t)request->kind), "space", BCON_UTF8(request->space), "name",
                            BCON_UTF8(request->name), "uuid", BCON_BIN(BSON_SUBTYPE_UUID, request->uuid, UUID_BYTES),
                            "count", BCON_INT32((int32_t)request->count));
    bool ok = store_parcel(self, ++self->parcels, head, &request->operations, err);
    request_clear(request);
    return ok;
}

static bool take_document(void *storing, struct bytes document, struct error *err)
{
    struct storing *self = storing;
    XXH128_hash_t hash =
        XXH3_128bits_withSeed(document.data, document.size, XXH3_64bits(self->request.uuid, UUID_BYTES));
    if (map_put(&self->seen, MAP_KEY(hash), self))
        return true;
    bool ok = (request_has_room(&self->request, document.size) && !request_is_full(&self->request)) ||
              store_request(self, err);
    request_insert(&self->request, document);
    marks_add_document(&self->marks, self->request.uuid, document);
    return ok;
}

static bool store_for(struct storing *self, const struct request *done, enum request_kind kind, committed_reader *read,
                      struct error *err)
{
    struct place place = {done->space, done->name};
    bool ok = true;
    if (self->request.kind != kind || !self->request.name || memcmp(self->request.uuid, done->uuid, UUID_BYTES) != 0) {
        ok = store_request(self, err);
        request_free(&self->request);
        self->request = request_create(kind, place);
        memcpy(self->request.uuid, done->uuid, UUID_BYTES);
    }
    struct buffer filter = {0};
    for (struct cursor ids = cursor_over(buffer_bytes(&done->ids)); ok && cursor_left(&ids);) {
        if (kind == REQUEST_DELETE) {
            request_delete_ids(&self->request, &ids);
            ok = !request_is_full(&self->request) || store_request(self, err);
        } else {
            ids_filter(&filter, &ids);
            ok = read(self->target, place, buffer_bytes(&filter), (struct document_sink){take_document, self}, err);
        }
    }
    buffer_free(&filter);
    return ok;
}

bool undo_store(struct target *target, struct undo undo, committed_reader *read, struct error *err)
{
    const struct transaction *transaction = &target->transaction;
    struct storing self = {target, undo};
    bool ok = true;
    for (int pass = 0; pass < 2; pass++)
        for (size_t i = 0; ok && i < transaction->requests.count; i++)
            ok = store_for(&self, &transaction->requests.items[i], pass ? REQUEST_INSERT : REQUEST_DELETE, read, err);
    marks_of_transaction(target, &self.marks);
    ok =
        ok && store_request(&self, err) && store_parcel(&self, 0, BCON_NEW("marks", BCON_BOOL(true)), &self.marks, err);
    buffer_free(&self.marks);
    request_free(&self.request);
    map_free(&self.seen);
    return ok;
}

static bool give_request(struct target *target, struct bytes content, struct sparing *sparing, undo_sink *take,
                         struct error *err)
{
    struct cursor in = cursor_over(content);
    struct bytes head = bson_next_document(&in);
    if (element_at(head, "marks").type) {
        sparing_learn(sparing, bytes_of(in.at, cursor_left(&in)));
        return true;
    }
    struct place place = {element_text(element_at(head, "space")), element_text(element_at(head, "name"))};
    bool inserts = element_integer(element_at(head, "kind")) == REQUEST_INSERT;
    struct request request = request_create(inserts ? REQUEST_INSERT : REQUEST_DELETE, place);
    request.count = (uint32_t)element_integer(element_at(head, "count"));
    buffer_append(&request.operations, in.at, cursor_left(&in));
    struct home found = {0};
    bool ok = home_inspect(&target->side, place, &found, err);
    memcpy(request.uuid, found.uuid, UUID_BYTES);
    if (ok && found.exists && bytes_equal(element_binary(element_at(head, "uuid")), bytes_of(found.uuid, UUID_BYTES)))
        ok = sparing_sift(sparing, target, &request, err) && take(target, &request, err);
    home_free(&found);
    request_free(&request);
    return ok;
}

bool undo_read(struct target *target, struct undo undo, undo_sink *take, struct error *err)
{
    char *start = start_of(undo);
    text_list names = {0};
    struct buffer content = {0};
    struct sparing sparing = {0};
    bool ok = parcels_list(target, &target->side, start, &names, err);
    for (size_t i = 0; ok && i < names.count; i++)
        ok = mongodb_parcel_get(target, names.items[i], &content, err) &&
             give_request(target, buffer_bytes(&content), &sparing, take, err);
    sparing_free(&sparing);
    buffer_free(&content);
    text_list_clear(&names);
    free(start);
    return ok;
}

/* It begins with the epoch, so that an owner that wakes up late cannot discard its successor's parcels. */
int64_t undo_new_id(const struct target *target)
{
    return target->epoch << 32 | (int64_t)(random_u64() >> 32);
}

bool undo_discard(struct target *target, int64_t id, struct error *err)
{
    char *start = text_format(FOLDER "%016llx-", (unsigned long long)id);
    char *own = text_format(FOLDER "%08llx", (unsigned long long)target->epoch);
    text_list names = {0};
    bool ok = id ? parcels_remove_all(target, &target->side, start, err)
                 : parcels_list(target, &target->side, FOLDER, &names, err);
    for (size_t i = 0; ok && i < names.count; i++)
        ok = strcmp(names.items[i], own) >= 0 || mongodb_parcel_remove(target, names.items[i], err);
    text_list_clear(&names);
    free(own);
    free(start);
    return ok;
}
