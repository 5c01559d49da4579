#include "target/mongodb/watch.h"

#include "base/words.h"
#include "target/mongodb/rescue.h"

#define WAIT_MS 20

static bool open_stream(struct target *target, struct place place, const char *after, struct mongo_cursor *cursor,
                        struct error *err)
{
    bson_t *options = after ? BCON_NEW("startAfter", "{", "_data", BCON_UTF8(after), "}") : bson_new();
    bson_t *command = BCON_NEW("aggregate", BCON_UTF8(place.name), "pipeline", "[",    /**/
                               "{", "$changeStream", BCON_DOCUMENT(options), "}", "]", /**/
                               "cursor", "{", "batchSize", BCON_INT32(0), "}");
    bson_destroy(options);
    return mongo_cursor_open(cursor, &target->side, place.space, command, false, err);
}

static const char *token_of(const struct mongo_cursor *cursor)
{
    return element_text(element_at(mongo_bytes(cursor->reply), "cursor.postBatchResumeToken._data"));
}

static bool check_token(const struct mongo_cursor *cursor, struct error *err)
{
    return *token_of(cursor) ||
           error_set(err, ERROR_FAILED, "the server's change stream does not tell how far it has got");
}

bool watch_present(struct target *target, struct place place, char **token, struct error *err)
{
    struct mongo_cursor cursor;
    bool ok = open_stream(target, place, NULL, &cursor, err) && check_token(&cursor, err);
    if (ok)
        text_replace(token, token_of(&cursor));
    mongo_cursor_close(&cursor);
    return ok;
}

/* Gives an empty event at `to`, and at the end of the collection. */
static bool next_write(struct mongo_cursor *cursor, const char *to, struct bytes *write, struct error *err)
{
    struct element event = {0};
    for (bool goes_on = true; goes_on && cursor->id;) {
        if (!mongo_cursor_advance(cursor, 1, WAIT_MS, err) || !check_token(cursor, err))
            return false;
        goes_on = !elements_next(&cursor->batch, &event) && strcmp(token_of(cursor), to) < 0;
    }
    struct bytes operation = element_string(element_at(element_document(event), "operationType"));
    *write = words_find("insert|update|replace|delete", operation).size ? element_document(event) : bytes_of("", 0);
    return true;
}

bool watch_look(struct target *target, struct place place, const char *from, const char *to, bool *was_written,
                struct error *err)
{
    struct mongo_cursor cursor;
    struct bytes write = {0};
    bool ok = open_stream(target, place, from, &cursor, err) && next_write(&cursor, to, &write, err);
    *was_written = write.size;
    mongo_cursor_close(&cursor);
    return ok;
}

bool watch_rescue(struct target *target, struct place place, const char *from, const char *to, struct error *err)
{
    struct mongo_cursor cursor;
    struct bytes write;
    bool ok = open_stream(target, place, from, &cursor, err);
    while (ok && (ok = next_write(&cursor, to, &write, err)) && write.size)
        ok = rescue_keep(target, place, RESCUED_CHANGE, write, err);
    mongo_cursor_close(&cursor);
    if (ok || err->kind != ERROR_FAILED)
        return ok;
    bson_t *doubt = BCON_NEW("cause", BCON_UTF8(err->message));
    ok = rescue_keep(target, place, RESCUED_DOUBT, mongo_bytes(doubt), err);
    bson_destroy(doubt);
    return ok;
}
