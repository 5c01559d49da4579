#include "source/mongodb/change_log.h"

#include "source/mongodb/position.h"

#define IDLE_SHARD_S 30 /* one tells of its progress every 10 s */

/* ---- Opening ---- */

static bool has_images(const struct mongo *mongo)
{
    return mongo->version >= MONGO_VERSION(6, 0, 0);
}

static bool splits_events(const struct mongo *mongo)
{
    return mongo->version >= MONGO_VERSION(7, 0, 0) ||
           (mongo->version >= MONGO_VERSION(6, 0, 9) && mongo->version < MONGO_VERSION(6, 1, 0));
}

static void add_stage(bson_t *pipeline, bson_t *stage)
{
    BSON_APPEND_DOCUMENT(pipeline, element_index(bson_count_keys(pipeline)).text, stage);
    bson_destroy(stage);
}

/*
 * Destroys `options`, which say where to start. An event may not exceed 16 MB. With one document it never does, so the
 * description of an update stays out, and an old document is asked for only where the server can split events.
 */
static bool open_cursor(struct change_log *log, bson_t *options, int count, int limit_ms, struct error *err)
{
    struct mongo *mongo = log->mongo;
    const bson_t *unwanted = log->unwanted;
    const char *database = mongo->settings.database;
    if (!database)
        BSON_APPEND_BOOL(options, "allChangesForCluster", true);
    if (has_images(mongo))
        BSON_APPEND_BOOL(options, "showExpandedEvents", true);
    if (has_images(mongo) && !log->keys_only)
        BCON_APPEND(options, "fullDocument", "whenAvailable");
    if (splits_events(mongo) && !log->keys_only)
        BCON_APPEND(options, "fullDocumentBeforeChange", "whenAvailable");
    bson_t pipeline = BSON_INITIALIZER;
    add_stage(&pipeline, BCON_NEW("$changeStream", BCON_DOCUMENT(options)));
    if (unwanted && !bson_empty(unwanted))
        add_stage(&pipeline, BCON_NEW("$match", "{", "$or", "[",                                              /**/
                                      "{", "operationType", "{", "$in", "[", "drop", "rename", "]", "}", "}", /**/
                                      "{", "ns", "{", "$nin", BCON_ARRAY(unwanted), "}", "}", "]", "}"));
    add_stage(&pipeline,
              log->keys_only
                  ? BCON_NEW("$project", "{", "clusterTime", BCON_INT32(1), "documentKey", BCON_INT32(1), "}")
                  : BCON_NEW("$project", "{", "updateDescription", BCON_INT32(0), "lsid", BCON_INT32(0), "}"));
    if (splits_events(mongo))
        add_stage(&pipeline, BCON_NEW("$changeStreamSplitLargeEvent", "{", "}"));
    bson_t *command = BCON_NEW("aggregate", BCON_INT32(1), "pipeline", BCON_ARRAY(&pipeline), "cursor", "{",
                               "batchSize", BCON_INT32(count), "}", "readConcern", "{", "level", "majority", "}");
    if (limit_ms)
        BSON_APPEND_INT32(command, "maxTimeMS", limit_ms);
    bson_destroy(&pipeline);
    bson_destroy(options);
    return mongo_cursor_open(&log->cursor, mongo, database ? database : "admin", command, false, err);
}

bool change_log_try(struct mongo *mongo, struct error *err)
{
    struct change_log log = {.mongo = mongo};
    bool ok = open_cursor(&log, bson_new(), 0, 0, err);
    change_log_close(&log);
    return ok;
}

bool change_log_nearest_time(struct mongo *mongo, uint64_t from, bool backwards, uint64_t *time, struct error *err)
{
    *time = 0;
    if (mongo->topology != MONGO_REPLICA_SET)
        return true;
    bson_t *query = BCON_NEW("find", "oplog.rs", "limit", BCON_INT32(1), "projection", "{", "ts", BCON_INT32(1), "}",
                             "sort", "{", "$natural", BCON_INT32(backwards ? -1 : 1), "}");
    if (from)
        BCON_APPEND(query, "filter", "{", "ts", "{", backwards ? "$lte" : "$gte", BCON_CLUSTER_TIME(from), "}", "}");
    if (!mongo_run(mongo, "local", query, err))
        return err->kind == ERROR_FAILED && mongo->code;
    *time = element_timestamp(mongo_answer(mongo, "cursor.firstBatch.0.ts"));
    return true;
}

bool change_log_first_time(struct mongo *mongo, uint64_t *time, struct error *err)
{
    return change_log_nearest_time(mongo, 0, false, time, err);
}

/* ---- Events ---- */

static enum change_kind kind_of(const char *operation)
{
    static const struct {
        const char *operation;
        enum change_kind kind;
    } kinds[] = {{"insert", CHANGE_INSERT}, {"update", CHANGE_UPDATE}, {"replace", CHANGE_UPDATE},
                 {"delete", CHANGE_DELETE}, {"drop", CHANGE_DROP},     {"rename", CHANGE_RENAME}};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (text_equal(kinds[i].operation, operation))
            return kinds[i].kind;
    return CHANGE_OTHER;
}

/* Gives its `splitEvent`, which is empty unless it is a fragment. */
static struct bytes parse_event(struct bytes event, struct change *change)
{
    struct bytes split = {0};
    *change = (struct change){.space = "", .name = "", .event = event};
    struct cursor in = elements_of(event);
    for (struct element field; elements_next(&in, &field);) {
        struct bytes document = element_document(field);
        if (element_is_named(field, "operationType")) {
            change->kind = kind_of(element_text(field));
        } else if (element_is_named(field, "clusterTime")) {
            change->time = element_timestamp(field);
        } else if (element_is_named(field, "wallTime")) {
            change->wall_us = (int64_t)((uint64_t)element_integer(field) * 1000);
        } else if (element_is_named(field, "collectionUUID")) {
            change->uuid = element_binary(field);
        } else if (element_is_named(field, "ns")) {
            change->space = element_text(element_at(document, "db"));
            change->name = element_text(element_at(document, "coll"));
        } else if (element_is_named(field, "documentKey")) {
            change->key = document;
        } else if (element_is_named(field, "fullDocument")) {
            change->document = document;
        } else if (element_is_named(field, "fullDocumentBeforeChange")) {
            change->old_document = document;
        } else if (element_is_named(field, "splitEvent")) {
            split = document;
        }
    }
    if (!change->wall_us)
        change->wall_us = (int64_t)CLUSTER_SECONDS(change->time) * 1000000;
    return split;
}

/* Each fragment has some of the event's fields. Gives the event after its last one. */
static struct bytes join(struct change_log *log, struct bytes fragment, struct bytes split)
{
    int64_t number = element_integer(element_at(split, "fragment"));
    if (!log->fragments.size)
        elements_begin(&log->fragments);
    struct cursor in = elements_of(fragment);
    for (struct element field; elements_next(&in, &field);)
        if (!element_is_named(field, "splitEvent"))
            elements_add(&log->fragments, field.name, field);
    if (number < element_integer(element_at(split, "of")))
        return bytes_of("", 0);
    elements_end(&log->fragments);
    struct bytes event = bytes_of(arena_copy(&log->joined, buffer_bytes(&log->fragments)), log->fragments.size);
    buffer_free(&log->fragments);
    log->fragments = (struct buffer){0};
    return event;
}

static struct bytes batch_token(const struct change_log *log)
{
    return element_document(element_at(mongo_bytes(log->cursor.reply), "cursor.postBatchResumeToken"));
}

/* A token is hex digits: 82, which marks a timestamp, and the time that the server has read up to. 0 if it is not. */
static uint64_t token_time(struct bytes token)
{
    const char *digits = element_text(element_at(token, "_data"));
    char time[17] = "";
    if (text_starts_with(digits, "82") && strspn(digits, "0123456789ABCDEFabcdef") >= 18)
        memcpy(time, digits + 2, 16);
    return strtoull(time, NULL, 16);
}

/*
 * More events may share the token's time. Only on a replica set does an empty batch rule that out: the server has then
 * come to the end of its oplog. A router may still be waiting for a shard.
 */
static bool take_batch(struct change_log *log, struct error *err)
{
    bool is_empty = !cursor_left(&log->cursor.batch);
    for (struct element event; elements_next(&log->cursor.batch, &event);) {
        struct change change;
        struct bytes split = parse_event(element_document(event), &change);
        if (split.size)
            parse_event(join(log, change.event, split), &change);
        if (change.time > log->from)
            ARRAY_PUSH(log->changes, change);
    }
    uint64_t reached = token_time(batch_token(log));
    if (log->cursor.batch.failed || !reached)
        return error_set(err, ERROR_FAILED,
                         "the server's change stream does not tell how far it has got, as MongoDB's does from 4.2 on. "
                         "Set source.read to full");
    log->is_at_end = is_empty && log->mongo->topology == MONGO_REPLICA_SET;
    log->whole_to = MAX(log->whole_to, reached - !log->is_at_end);
    uint64_t newest = element_timestamp(element_at(mongo_bytes(log->cursor.reply), "$clusterTime.clusterTime"));
    log->is_near_end = CLUSTER_SECONDS(reached) + (is_empty ? IDLE_SHARD_S : 1) >= CLUSTER_SECONDS(newest);
    /* A member that is cut off from the others would go on saying that nothing has happened. */
    return !log->is_at_end || mongo_cursor_check_primary(&log->cursor, err);
}

static bool fail(const struct change_log *log, struct error *err)
{
    unsigned code = err->kind == ERROR_CANCELLED ? 0 : log->mongo->code;
    if (code == MONGO_HISTORY_LOST || code == MONGO_CAPPED_POSITION_LOST || code == MONGO_STREAM_FATAL)
        return error_set(err, ERROR_LOG_LOST,
                         "the oplog no longer reaches back to the task's position (code %u). To allow longer pauses, "
                         "enlarge it with replSetResizeOplog",
                         code);
    return error_wrap(err, "following the change stream");
}

static bool start_at(struct change_log *log, uint64_t start, int count, int limit_ms, struct error *err)
{
    if (!open_cursor(log, BCON_NEW("startAtOperationTime", BCON_CLUSTER_TIME(start)), count, limit_ms, err))
        return fail(log, err);
    /* A router's shards begin to read, and to refuse, only with the second batch. */
    return take_batch(log, err) &&
           (log->mongo->topology != MONGO_SHARDED || log->changes.count || change_log_advance(log, 1, err));
}

/*
 * The stream starts at `from` and not just after it, though those events are then dropped. Its first token repeats the
 * start, which must not pass for progress.
 */
bool change_log_open(struct change_log *log, struct mongo *mongo, uint64_t from, const bson_t *unwanted,
                     struct error *err)
{
    *log = (struct change_log){.whole_to = from, .mongo = mongo, .from = from, .unwanted = unwanted};
    return start_at(log, from, 1, 0, err);
}

bool change_log_skim(struct change_log *log, struct mongo *mongo, uint64_t start, int count, int limit_ms,
                     struct error *err)
{
    *log = (struct change_log){.whole_to = start - 1, .mongo = mongo, .from = start - 1, .keys_only = true};
    return start_at(log, start, count, limit_ms, err);
}

void change_log_close(struct change_log *log)
{
    mongo_cursor_close(&log->cursor);
    buffer_free(&log->fragments);
    arena_free(&log->joined);
    free(log->changes.items);
}

/* Dropping the database ends its stream. */
static bool reopen(struct change_log *log, struct error *err)
{
    bson_t *options = bson_new();
    mongo_append(options, "startAfter", BSON_TYPE_DOCUMENT, batch_token(log));
    mongo_cursor_close(&log->cursor);
    return open_cursor(log, options, 1, 0, err);
}

bool change_log_advance(struct change_log *log, int wait_ms, struct error *err)
{
    log->changes.count = 0;
    arena_free(&log->joined);
    bool ok = log->cursor.id ? mongo_cursor_advance(&log->cursor, CHANGE_LOG_BATCH, wait_ms, err) : reopen(log, err);
    return ok ? take_batch(log, err) : fail(log, err);
}
