#include "target/mongodb/books.h"

#include "target/mongodb/settle.h"
#include "target/mongodb/transaction.h"

#define FORMAT_VERSION 1

/* ---- Tasks ---- */

struct standing {
    int64_t epoch, version; /* 0 if it has no record */
    struct undo undo;
};

/* `session` may be NULL. */
static bool read_standing(const struct target *target, struct mongo *mongo, struct standing *standing,
                          struct buffer *session, struct error *err)
{
    struct buffer found = {0};
    bool ok = query_collect(mongo, book_place(target, TASKS_BOOK), BCON_NEW("_id", BCON_UTF8(target->config->task)),
                            &found, err);
    struct bytes task = buffer_bytes(&found);
    *standing = (struct standing){
        element_integer(element_at(task, "epoch")),
        element_integer(element_at(task, "version")),
        {element_integer(element_at(task, "undo")), (int32_t)element_integer(element_at(task, "pieces"))}};
    if (session)
        documents_collect(session, element_document(element_at(task, "session")), err);
    if (ok && element_integer(element_at(task, "format")) > FORMAT_VERSION)
        ok = error_set(err, ERROR_FAILED, "the task %s was written by a later version of Calve. Run that version",
                       target->config->task);
    buffer_free(&found);
    return ok;
}

static bool check_epoch(const struct target *target, struct standing standing, struct error *err)
{
    return standing.epoch == target->epoch ||
           error_set(err, target->claimed ? ERROR_FENCED : ERROR_CONFLICT, "another process has taken over the task %s",
                     target->config->task);
}

static bool fail_as_changed(const struct target *target, struct error *err)
{
    return error_set(err, ERROR_CONFLICT, "another process has changed the record of the task %s",
                     target->config->task);
}

bool books_read_undo(const struct target *target, struct mongo *mongo, struct undo *undo, struct error *err)
{
    struct standing standing;
    bool ok = read_standing(target, mongo, &standing, NULL, err) && check_epoch(target, standing, err);
    *undo = standing.undo;
    return ok;
}

/* Destroys `update`. `turns` makes every one a write, which a concurrent one cannot pass. */
static bool update_task(const struct target *target, struct mongo *mongo, bson_t *update, struct error *err)
{
    bson_t *command =
        BCON_NEW("update", TASKS_BOOK, "updates", "[", "{", "q", "{", "_id", BCON_UTF8(target->config->task), "epoch",
                 BCON_INT64(target->epoch), "version", BCON_INT64(target->version), "}", "u", BCON_DOCUMENT(update),
                 "upsert", BCON_BOOL(!target->version), "}", "]");
    bson_destroy(update);
    if (!command_run(mongo, target->own_space, command, err))
        return false;
    struct bytes refusal = element_document(mongo_answer(mongo, "writeErrors.0"));
    if (refusal.size)
        return element_integer(element_at(refusal, "code")) == MONGO_DUPLICATE_KEY
                   ? fail_as_changed(target, err)
                   : mongo_fail_as_told(mongo, refusal, err);
    struct standing standing;
    return element_integer(mongo_answer(mongo, "n")) ||
           (read_standing(target, mongo, &standing, NULL, err) && check_epoch(target, standing, err) &&
            fail_as_changed(target, err));
}

bool books_prove(const struct target *target, struct mongo *mongo, int versions, const struct undo *undo,
                 struct error *err)
{
    bson_t *update = BCON_NEW("$inc", "{", "version", BCON_INT64(versions), "turns", BCON_INT64(1), "}");
    if (undo)
        BCON_APPEND(update, "$set", "{", "undo", BCON_INT64(undo->id), "pieces", BCON_INT32(undo->pieces), "}");
    return update_task(target, mongo, update, err);
}

static bool take_task(void *names, struct bytes task, struct error *err)
{
    (void)err;
    ARRAY_PUSH(*(text_list *)names, text_copy(element_text(element_at(task, "_id"))));
    return true;
}

bool mongodb_tasks(struct target *target, text_list *names, struct error *err)
{
    return query_run(&target->side, target->own_space,
                     BCON_NEW("find", TASKS_BOOK, "sort", "{", "_id", BCON_INT32(1), "}"),
                     (struct document_sink){take_task, names}, err);
}

/* ---- Entries and tables. Their texts are bytes, as they need not be UTF-8. ---- */

#define BCON_TEXT_BYTES(text) BCON_BIN(BSON_SUBTYPE_BINARY, (const uint8_t *)(text), (uint32_t)strlen(text))

static bson_t *entry_filter(const struct target *target, const char *key)
{
    return BCON_NEW("_id", "{", "task", BCON_UTF8(target->config->task), "key", BCON_TEXT_BYTES(key), "}");
}

static bson_t *table_filter(const char *space, const char *name)
{
    return BCON_NEW("_id", "{", "space", BCON_UTF8(space), "name", BCON_UTF8(name), "}");
}

/* Destroys the document. */
static bool add_operation(struct mongo *mongo, struct request *request, bson_t *document, struct error *err)
{
    bool ok = true;
    if (request_is_full(request) || !request_has_room(request, document->len)) {
        ok = request_run_whole(mongo, request, err);
        request_clear(request);
    }
    if (request->kind == REQUEST_DELETE)
        request_delete(request, mongo_bytes(document), true);
    else
        (request->kind == REQUEST_INSERT ? request_insert : request_upsert)(request, mongo_bytes(document));
    bson_destroy(document);
    return ok;
}

static bool finish(struct mongo *mongo, struct request *request, bool ok, struct error *err)
{
    ok = ok && request_run_whole(mongo, request, err);
    request_free(request);
    return ok;
}

static bool put_entries(const struct target *target, struct mongo *mongo, struct entry_list entries, struct error *err)
{
    struct request puts = request_create(REQUEST_UPDATE, book_place(target, ENTRIES_BOOK));
    struct request removals = request_create(REQUEST_DELETE, book_place(target, ENTRIES_BOOK));
    struct map seen = {0};
    bool ok = true;
    for (size_t i = entries.count; ok && i-- > 0;) {
        const struct entry *entry = &entries.items[i];
        if (map_put(&seen, bytes_of_text(entry->key), &seen))
            continue;
        bson_t *document = entry_filter(target, entry->key);
        if (entry->value)
            BCON_APPEND(document, "value", BCON_TEXT_BYTES(entry->value));
        ok = add_operation(mongo, entry->value ? &puts : &removals, document, err);
    }
    map_free(&seen);
    return finish(mongo, &puts, finish(mongo, &removals, ok, err), err);
}

bool books_change(void *self, struct target *target, struct mongo *mongo, struct error *err)
{
    const struct book_changes *changes = self;
    struct request removals = request_create(REQUEST_DELETE, book_place(target, TABLES_BOOK));
    struct request additions = request_create(REQUEST_INSERT, book_place(target, TABLES_BOOK));
    bool ok = put_entries(target, mongo, changes->entries, err);
    for (const struct listed *at = changes->gone.items; ok && at < changes->gone.items + changes->gone.count; at++) {
        bson_t *filter = table_filter(at->space, at->name);
        BSON_APPEND_UTF8(filter, "task", at->task);
        ok = add_operation(mongo, &removals, filter, err);
    }
    ok = finish(mongo, &removals, ok, err);
    for (const struct listed *at = changes->added.items; ok && at < changes->added.items + changes->added.count; at++) {
        bson_t *document = table_filter(at->space, at->name);
        BCON_APPEND(document, "task", BCON_UTF8(at->task), "mark", BCON_UTF8(at->mark), "layout",
                    BCON_UTF8(at->layout));
        ok = add_operation(mongo, &additions, document, err);
    }
    return finish(mongo, &additions, ok, err) ||
           (mongo->code == MONGO_DUPLICATE_KEY &&
            error_set(err, ERROR_CONFLICT, "another task has just taken the name of a table"));
}

struct finding_tables {
    struct arena *arena;
    listed_list *found;
};

static bool take_table(void *self, struct bytes table, struct error *err)
{
    (void)err;
    const struct finding_tables *finding = self;
    static const char *const paths[] = {"_id.space", "_id.name", "task", "mark", "layout"};
    const char *texts[COUNT_OF(paths)];
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        texts[i] = arena_copy(finding->arena, element_string(element_at(table, paths[i])));
    ARRAY_PUSH(*finding->found, (struct listed){texts[0], texts[1], texts[2], texts[3], texts[4]});
    return true;
}

bool books_find_tables_on(const struct target *target, struct mongo *mongo, const char *space, const char *name,
                          struct arena *arena, listed_list *found, struct error *err)
{
    bson_t *filter = space ? table_filter(space, name) : NULL;
    bson_t *query = query_create(TABLES_BOOK, mongo_bytes(filter));
    BCON_APPEND(query, "sort", "{", "_id", BCON_INT32(1), "}");
    bson_destroy(filter);
    return query_run(mongo, target->own_space, query,
                     (struct document_sink){take_table, &(struct finding_tables){arena, found}}, err);
}

bool books_find_tables(struct target *target, const char *space, const char *name, struct arena *arena,
                       listed_list *found, struct error *err)
{
    return books_find_tables_on(target, &target->side, space, name, arena, found, err);
}

/* ---- Loading and claiming ---- */

struct loading {
    struct standing standing;
    struct arena *arena;
    ARRAY(struct entry) entries;
};

static bool take_entry(void *self, struct bytes entry, struct error *err)
{
    (void)err;
    struct loading *loading = self;
    ARRAY_PUSH(loading->entries,
               (struct entry){arena_copy(loading->arena, element_binary(element_at(entry, "_id.key"))),
                              arena_copy(loading->arena, element_binary(element_at(entry, "value")))});
    return true;
}

static bool read_record(void *self, struct target *target, struct mongo *mongo, struct error *err)
{
    struct loading *loading = self;
    return read_standing(target, mongo, &loading->standing, NULL, err) &&
           (!loading->standing.version ||
            query_run(mongo, target->own_space,
                      BCON_NEW("find", ENTRIES_BOOK, "filter", "{", "_id.task", BCON_UTF8(target->config->task), "}"),
                      (struct document_sink){take_entry, loading}, err));
}

static int by_key(const void *a, const void *b)
{
    return strcmp(((const struct entry *)a)->key, ((const struct entry *)b)->key);
}

bool mongodb_load(struct target *target, struct arena *arena, struct entry_list *record, struct error *err)
{
    struct loading loading = {.arena = arena};
    bool ok = transaction_run_unfenced(target, (struct booking){read_record, &loading}, err) &&
              (!target->claimed || check_epoch(target, loading.standing, err));
    if (ok && !target->claimed) {
        target->epoch = loading.standing.epoch;
        target->version = loading.standing.version;
    }
    struct entry *items = arena_alloc(arena, loading.entries.count, sizeof *items);
    for (size_t i = 0; i < loading.entries.count; i++)
        items[i] = loading.entries.items[i];
    qsort(items, loading.entries.count, sizeof *items, by_key);
    *record = (struct entry_list){items, loading.entries.count};
    free(loading.entries.items);
    return ok;
}

/* A transaction across shards cannot create them. */
static bool create_books(struct target *target, struct error *err)
{
    static const char *const names[] = {ENTRIES_BOOK, PARCELS_BOOK, TABLES_BOOK, TASKS_BOOK};
    for (size_t i = 0; !target->version && i < COUNT_OF(names); i++)
        if (!command_run(&target->side, target->own_space, BCON_NEW("create", BCON_UTF8(names[i])), err) &&
            target->side.code != MONGO_COLLECTION_EXISTS)
            return error_wrap(err, "making the bookkeeping collections in %s", target->own_space);
    return true;
}

/* A transaction outlives its process, and would keep its documents locked for a minute. */
static bool end_session(struct target *target, struct bytes session, struct error *err)
{
    if (!session.size)
        return true;
    bson_t *command = bson_new();
    bson_t list;
    BSON_APPEND_ARRAY_BEGIN(command, "killSessions", &list);
    mongo_append(&list, "0", BSON_TYPE_DOCUMENT, session);
    bson_append_array_end(command, &list);
    return mongo_run(&target->side, "admin", command, err) || err->kind == ERROR_FAILED;
}

static bool raise_epoch(void *entries, struct target *target, struct mongo *mongo, struct error *err)
{
    struct bytes id;
    bson_t session;
    bool ok = transaction_session(target, &id, err) && bson_init_static(&session, id.data, id.size) &&
              update_task(target, mongo,
                          BCON_NEW("$inc", "{", "epoch", BCON_INT64(1), "version", BCON_INT64(1), "}", "$set", "{",
                                   "format", BCON_INT32(FORMAT_VERSION), "session", BCON_DOCUMENT(&session), "}"),
                          err) &&
              put_entries(target, mongo, *(const struct entry_list *)entries, err);
    /* A commit that has begun outlasts its session, and so does the claim of a process that died in it. */
    return ok || (mongo->code == MONGO_WRITE_CONFLICT &&
                  error_set(err, ERROR_CONFLICT, "an earlier process's transaction still holds the task %s",
                            target->config->task));
}

/* An owner that is frozen in its commit would keep the claim waiting, so its session also ends before that. */
bool mongodb_claim(struct target *target, struct entry_list entries, struct error *err)
{
    struct standing standing;
    struct buffer session = {0};
    bool ok = create_books(target, err) && read_standing(target, &target->side, &standing, &session, err) &&
              check_epoch(target, standing, err) &&
              (standing.version == target->version || fail_as_changed(target, err)) &&
              end_session(target, buffer_bytes(&session), err) &&
              transaction_run_unfenced(target, (struct booking){raise_epoch, &entries}, err);
    target->epoch += ok;
    target->version += ok;
    target->claimed |= ok;
    ok = ok && end_session(target, buffer_bytes(&session), err) && transaction_recover(target, err) &&
         settle_all_collections(target, err);
    buffer_free(&session);
    if (ok || (target->side.code != MONGO_UNAUTHORIZED && target->transaction.mongo.code != MONGO_UNAUTHORIZED))
        return ok;
    struct error cause = *err;
    return error_set(err, cause.kind, "%s. " GRANTS_FIX, cause.message, target->own_space);
}
