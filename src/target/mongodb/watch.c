#include "target/mongodb/watch.h"

#include "base/words.h"

#define WAIT_MS 20

static bool open_stream(struct target *target, const struct watch *watch, const char *after,
                        struct mongo_cursor *cursor, struct error *err)
{
    bson_t *options = after ? BCON_NEW("startAfter", "{", "_data", BCON_UTF8(after), "}") : bson_new();
    bson_t *command = BCON_NEW("aggregate", BCON_UTF8(watch->name), "pipeline", "[",                /**/
                               "{", "$changeStream", BCON_DOCUMENT(options), "}",                   /**/
                               "{", "$project", "{", "operationType", BCON_INT32(1), "}", "}", "]", /**/
                               "cursor", "{", "batchSize", BCON_INT32(0), "}");
    bson_destroy(options);
    return mongo_cursor_open(cursor, &target->side, watch->space, command, false, err);
}

static bool take_token(const struct mongo_cursor *cursor, char **token, struct error *err)
{
    text_replace(token, element_text(element_at(mongo_bytes(cursor->reply), "cursor.postBatchResumeToken._data")));
    return **token || error_set(err, ERROR_FAILED, "the server's change stream does not tell how far it has got");
}

static bool note_present(struct target *target, const struct watch *watch, char **token, struct error *err)
{
    struct mongo_cursor cursor;
    bool ok = open_stream(target, watch, NULL, &cursor, err) && take_token(&cursor, token, err);
    mongo_cursor_close(&cursor);
    return ok;
}

bool watch_begin(struct target *target, struct watch *watch, struct place place, struct error *err)
{
    *watch = (struct watch){text_copy(place.space), text_copy(place.name)};
    return note_present(target, watch, &watch->seen, err);
}

bool watch_aim(struct target *target, struct watch *watch, struct error *err)
{
    return note_present(target, watch, &watch->goal, err);
}

bool watch_look(struct target *target, struct watch *watch, bool *was_written, struct error *err)
{
    struct mongo_cursor cursor;
    struct element event = {0};
    bool ok = open_stream(target, watch, watch->seen, &cursor, err);
    for (bool goes_on = true; ok && goes_on && cursor.id;) {
        ok = mongo_cursor_advance(&cursor, 1, WAIT_MS, err);
        goes_on = ok && !elements_next(&cursor.batch, &event) && (ok = take_token(&cursor, &watch->seen, err)) &&
                  strcmp(watch->seen, watch->goal) < 0;
    }
    *was_written =
        words_find("insert|update|replace|delete", element_string(element_at(element_document(event), "operationType")))
            .size;
    mongo_cursor_close(&cursor);
    return ok;
}

void watch_free(struct watch *watch)
{
    free(watch->space);
    free(watch->name);
    free(watch->seen);
    free(watch->goal);
}
