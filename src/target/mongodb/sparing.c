#include "target/mongodb/sparing.h"

#include <xxhash.h>

#include "db/mongodb/id_text.h"
#include "target/mongodb/rescue.h"

enum mark {
    MARK_DOCUMENT, /* as the piece found it or left it */
    MARK_FIELD,    /* the name of one that Calve writes */
    MARK_FRAGILE,  /* the id of a document that would not keep the others' fields if it stayed */
};

static uint64_t mark_of(const uint8_t *uuid, enum mark kind, struct bytes bytes)
{
    return XXH3_64bits_withSeed(bytes.data, bytes.size, load_le64(uuid) + load_le64(uuid + 8) + kind);
}

/* Numbers of different types can be one id. */
static uint64_t mark_of_id(const uint8_t *uuid, struct element id, struct buffer *room)
{
    room->size = 0;
    id_text_write(room, id);
    return mark_of(uuid, MARK_FRAGILE, buffer_bytes(room));
}

/* ---- Marking ---- */

void marks_add_document(struct buffer *marks, const uint8_t *uuid, struct bytes document)
{
    buffer_le64(marks, mark_of(uuid, MARK_DOCUMENT, document));
}

static void mark_request(const struct request *request, struct buffer *marks)
{
    struct buffer room = {0};
    struct cursor in = cursor_over(buffer_bytes(&request->operations));
    for (struct bytes operation; (operation = bson_next_document(&in)).size;)
        marks_add_document(marks, request->uuid,
                           request->kind == REQUEST_UPDATE ? element_document(element_at(operation, "u")) : operation);
    in = cursor_over(buffer_bytes(request->keeps_others ? &request->moved : &request->ids));
    for (struct element id; cursor_left(&in) && elements_next(&in, &id);)
        buffer_le64(marks, mark_of_id(request->uuid, id, &room));
    buffer_free(&room);
}

/* In whole documents of another MongoDB, no name tells who has written a field. */
static void mark_fields(const struct target_table *table, struct buffer *marks)
{
    const struct home *home = &table->stored;
    const struct schema *schema = table->base.schema;
    if (!home->exists || form_document(home->form))
        return;
    buffer_le64(marks, mark_of(home->uuid, MARK_FIELD, bytes_of_text("_id")));
    buffer_le64(marks, mark_of(home->uuid, MARK_FIELD, bytes_of_text(MICROS_FIELD)));
    for (uint32_t i = 0; i < home->form->field_count; i++) {
        uint32_t now = schema_find_id(schema, home->form->fields[i].id, i);
        if (!table->base.adopted || now == schema->field_count || !schema->fields[now].unfed)
            buffer_le64(marks, mark_of(home->uuid, MARK_FIELD, bytes_of_text(home->form->fields[i].name)));
    }
}

void marks_of_transaction(const struct target *target, struct buffer *marks)
{
    const struct transaction *transaction = &target->transaction;
    for (size_t i = 0; i < transaction->requests.count; i++)
        if (transaction->requests.items[i].is_undoable && transaction->requests.items[i].kind != REQUEST_DELETE)
            mark_request(&transaction->requests.items[i], marks);
    for (size_t i = 0; i < target->base.touched.count; i++)
        mark_fields(table_of(target->base.touched.items[i]), marks);
}

void sparing_learn(struct sparing *self, struct bytes marks)
{
    for (size_t at = 0; at + sizeof(uint64_t) <= marks.size; at += sizeof(uint64_t))
        map_put(&self->marks, bytes_of(marks.data + at, sizeof(uint64_t)), self);
}

void sparing_free(struct sparing *self)
{
    map_free(&self->marks);
    map_free(&self->spared);
}

/* ---- Sifting ---- */

struct sifting {
    struct sparing *sparing;
    struct target *target;
    struct request *request;
    struct buffer ids; /* of the documents to be deleted */
    struct buffer room;
    struct map present; /* spared documents, by the marks of their ids */
    struct arena arena;
};

static bool is_marked(const struct sifting *self, uint64_t mark)
{
    return map_get(&self->sparing->marks, MAP_KEY(mark));
}

static bool is_own(const struct sifting *self, struct bytes name)
{
    return is_marked(self, mark_of(self->request->uuid, MARK_FIELD, name));
}

static bool has_others(const struct sifting *self, struct bytes document)
{
    struct cursor in = elements_of(document);
    for (struct element member; elements_next(&in, &member);)
        if (!is_own(self, member.name))
            return true;
    return false;
}

static uint64_t id_mark(struct sifting *self, struct bytes document)
{
    return mark_of_id(self->request->uuid, element_at(document, "_id"), &self->room);
}

static bool find(struct sifting *self, struct bytes filter, struct document_sink sink, struct error *err)
{
    return query_run(&self->target->transaction.mongo, self->request->space, query_create(self->request->name, filter),
                     sink, err);
}

static bool judge(void *sifting, struct bytes document, struct error *err)
{
    struct sifting *self = sifting;
    const struct request *request = self->request;
    bool has_changed = !is_marked(self, mark_of(request->uuid, MARK_DOCUMENT, document));
    uint64_t id = has_changed ? id_mark(self, document) : 0;
    if (has_changed && !is_marked(self, id) && is_own(self, bytes_of_text("_id"))) {
        map_put(&self->sparing->spared, MAP_KEY(id), self->sparing);
        return true;
    }
    ids_add(&self->ids, element_at(document, "_id"));
    return !has_changed || !has_others(self, document) ||
           rescue_keep(self->target, (struct place){request->space, request->name}, RESCUED_DOCUMENT, document, err);
}

static void delete_ids(struct request *request, const struct buffer *ids)
{
    for (struct cursor in = cursor_over(buffer_bytes(ids)); cursor_left(&in);)
        request_delete_ids(request, &in);
}

static bool sift_deletes(struct sifting *self, struct error *err)
{
    struct cursor in = cursor_over(buffer_bytes(&self->request->operations));
    for (struct bytes operation; (operation = bson_next_document(&in)).size;)
        if (!find(self, element_document(element_at(operation, "q")), (struct document_sink){judge, self}, err))
            return false;
    request_clear(self->request);
    delete_ids(self->request, &self->ids);
    return true;
}

static bool note_present(void *sifting, struct bytes document, struct error *err)
{
    (void)err;
    struct sifting *self = sifting;
    uint64_t id = id_mark(self, document);
    map_put(&self->present, MAP_KEY(id), arena_copy(&self->arena, document));
    return true;
}

/* Reads and deletes those of the request's documents that were spared. */
static bool take_out_spared(struct sifting *self, struct error *err)
{
    struct cursor in = cursor_over(buffer_bytes(&self->request->operations));
    for (struct bytes before; (before = bson_next_document(&in)).size;) {
        uint64_t id = id_mark(self, before);
        if (map_get(&self->sparing->spared, MAP_KEY(id)))
            ids_add(&self->ids, element_at(before, "_id"));
    }
    struct request removal = request_create(REQUEST_DELETE, (struct place){self->request->space, self->request->name});
    delete_ids(&removal, &self->ids);
    in = cursor_over(buffer_bytes(&removal.operations));
    bool ok = true;
    for (struct bytes operation; ok && (operation = bson_next_document(&in)).size;)
        ok = find(self, element_document(element_at(operation, "q")), (struct document_sink){note_present, self}, err);
    ok = ok && request_run_whole(&self->target->transaction.mongo, &removal, err);
    request_free(&removal);
    return ok;
}

static void add_members(const struct sifting *self, struct buffer *out, struct bytes document, bool own)
{
    struct cursor in = elements_of(document);
    for (struct element member; elements_next(&in, &member);)
        if (is_own(self, member.name) == own)
            elements_add(out, member.name, member);
}

static bool sift_inserts(struct sifting *self, struct error *err)
{
    struct request *request = self->request;
    bool ok = take_out_spared(self, err);
    struct buffer stored = request->operations, merged = {0};
    request->operations = (struct buffer){0};
    request_clear(request);
    struct cursor in = cursor_over(buffer_bytes(&stored));
    for (struct bytes document; ok && (document = bson_next_document(&in)).size;) {
        uint64_t id = id_mark(self, document);
        const uint8_t *present = map_get(&self->present, MAP_KEY(id));
        if (present) {
            elements_begin(&merged);
            add_members(self, &merged, document, true);
            add_members(self, &merged, bytes_of(present, load_le32(present)), false);
            elements_end(&merged);
            document = buffer_bytes(&merged);
        }
        if (!request_has_room(request, document.size)) {
            ok = request_run_whole(&self->target->transaction.mongo, request, err);
            request_clear(request);
        }
        request_insert(request, document);
    }
    buffer_free(&stored);
    buffer_free(&merged);
    return ok;
}

bool sparing_sift(struct sparing *self, struct target *target, struct request *request, struct error *err)
{
    struct sifting sifting = {self, target, request};
    bool ok = request->kind == REQUEST_DELETE ? !self->marks.count || sift_deletes(&sifting, err)
                                              : !self->spared.count || sift_inserts(&sifting, err);
    buffer_free(&sifting.ids);
    buffer_free(&sifting.room);
    map_free(&sifting.present);
    arena_free(&sifting.arena);
    return ok;
}
