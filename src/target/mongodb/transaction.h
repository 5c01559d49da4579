/*
 * One transaction of any size and age, although MongoDB's are limited in both and have no savepoints. It keeps its
 * requests, to send them again after a refusal or a long pause. When they grow too many it commits them as a *piece*,
 * having stored the documents as they were (undo.h). Each commit on the server also proves that the task is still ours.
 */
#pragma once

#include "target/mongodb/state.h"

/* What the engine should put into one checkpoint, so that it needs no pieces. */
#define CHECKPOINT_BYTES (4 * MIB)

/*
 * Takes over the request, and leaves an empty one like it. If an operation is refused, none counts, and `*refusal`
 * has it; without a `refusal` that is a failure.
 */
bool transaction_write(struct target *target, struct request *request, struct refusal *refusal, bool *is_refused,
                       struct error *err);
/* Reads as the transaction sees it. `scans` if no index may serve the filter. */
bool transaction_find(struct target *target, const struct home *home, struct bytes filter, bool scans,
                      struct document_sink sink, struct error *err);
/* The same for documents that are to be written back. If others change one first, the transaction is ERROR_TRANSIENT.
 */
bool transaction_find_to_write(struct target *target, const struct home *home, struct bytes filter,
                               struct document_sink sink, struct error *err);
/* Call it before using a collection that is newer than the transaction. */
bool transaction_renew(struct target *target, struct error *err);
/* Pieces that cannot be undone now are undone before the next use. */
void transaction_roll_back(struct target *target);
/* Undoes the pieces that the task's document names. It also fails while rescue.h has anything for the user. */
bool transaction_recover(struct target *target, struct error *err);
void transaction_close(struct target *target);

/* Changes to the bookkeeping, on this connection. */
struct booking {
    bool (*make)(void *self, struct target *target, struct mongo *mongo, struct error *err);
    void *self;
};

/* Commits, with the booking, and advances the record's version. After a failure, close the target. */
bool transaction_commit(struct target *target, struct booking booking, struct error *err);
/* The same for just the booking. Whatever else is in the transaction stays there. */
bool transaction_commit_aside(struct target *target, struct booking booking, struct error *err);
/* Runs a booking in a transaction of its own that proves nothing, as for reading or for a claim. */
bool transaction_run_unfenced(struct target *target, struct booking booking, struct error *err);
/* The id of the session that transactions are in, by which a later owner can end them. It lives as long as that. */
bool transaction_session(struct target *target, struct bytes *id, struct error *err);
