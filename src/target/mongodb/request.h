/* Bulk writes and queries on one connection. */
#pragma once

#include "db/mongodb/building.h"
#include "db/mongodb/connection.h"
#include "target/inplace/shadows.h"

/* Whoever fills a request sends it at either size. */
#define REQUEST_OPERATIONS 10000
#define REQUEST_BYTES (2 * MIB)
#define UUID_BYTES 16

enum request_kind {
    REQUEST_INSERT,
    REQUEST_UPDATE,
    REQUEST_DELETE,
};

/* Writes of one kind to one collection. */
struct request {
    enum request_kind kind;
    char *space, *name;
    struct buffer operations; /* documents, one after the other */
    uint32_t count;

    /* Only if it may have to be undone. */
    bool is_undoable;
    uint8_t uuid[UUID_BYTES];
    struct buffer ids;   /* of the documents that it touches, as elements */
    bool keeps_others;   /* made again, it would keep what other programs have added to those documents */
    struct buffer moved; /* but for these, which have the others' fields of a document with another id */
};

struct request request_create(enum request_kind kind, struct place place);
void request_free(struct request *request);
/* Empties it. */
void request_clear(struct request *request);

static inline bool request_is_full(const struct request *request)
{
    return request->count >= REQUEST_OPERATIONS || request->operations.size >= REQUEST_BYTES;
}

/* As target.batch_rows says. */
size_t request_most_operations(const struct target_config *config);
/* Whether the server takes the request with so many more bytes. */
bool request_has_room(const struct request *request, size_t size);

/* Each is for its kind of request. `document` has an `_id`. */
void request_insert(struct request *request, struct bytes document);
void request_upsert(struct request *request, struct bytes document);
/* Changes the stored document in its place, whatever its names. `shard_key` is the collection's, or empty. Not
 * undoable. */
void request_replace(struct request *request, struct bytes document, struct bytes shard_key);
void request_delete(struct request *request, struct bytes filter, bool just_one);
/* Deletes the documents with the next of these ids, which are elements. */
void request_delete_ids(struct request *request, struct cursor *ids);
void ids_add(struct buffer *ids, struct element id);
/* Sets `filter` to one for the next of these ids. */
void ids_filter(struct buffer *filter, struct cursor *ids);

/* An operation that the server would not take. */
struct refusal {
    uint32_t index;
    bool is_duplicate;
    struct error cause;
};

/*
 * In a transaction it stops at the first refusal, and the transaction is lost. Otherwise it goes on, and waits for a
 * majority. Then `*refusals` is for request_next_refusal, until the connection's next command.
 */
bool request_run(struct mongo *mongo, const struct request *request, struct cursor *refusals, struct error *err);
bool request_next_refusal(struct cursor *refusals, struct refusal *refusal);
/* The same, where a refusal is a failure. */
bool request_run_whole(struct mongo *mongo, const struct request *request, struct error *err);
/* Runs and destroys a command that changes something outside a transaction, and waits for a majority. */
bool command_run(struct mongo *mongo, const char *database, bson_t *command, struct error *err);

/* The document is valid for the call. */
struct document_sink {
    bool (*take)(void *self, struct bytes document, struct error *err);
    void *self;
};

/* Appends each document to a `struct buffer`. */
bool documents_collect(void *buffer, struct bytes document, struct error *err);
/* Starts a find command. An empty `filter` is for all documents. */
bson_t *query_create(const char *name, struct bytes filter);
/* Runs and destroys a command that gives a cursor. */
bool query_run(struct mongo *mongo, const char *database, bson_t *command, struct document_sink sink,
               struct error *err);
/* Appends the documents that match to `found`, and destroys the filter. */
bool query_collect(struct mongo *mongo, struct place place, bson_t *filter, struct buffer *found, struct error *err);
