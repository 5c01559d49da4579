/*
 * What takes back the pieces of a transaction. For each piece there are parcels: first its marks (sparing.h), then
 * requests that delete all that the piece touches, and then inserts of the documents as they were.
 */
#pragma once

#include "target/mongodb/state.h"

/* So many pieces count, of those that have this id. */
struct undo {
    int64_t id;
    int32_t pieces;
};

int64_t undo_new_id(const struct target *target);

typedef bool committed_reader(struct target *target, struct place place, struct bytes filter, struct document_sink sink,
                              struct error *err);

/* Stores the last piece, for the requests that the transaction has now. */
bool undo_store(struct target *target, struct undo undo, committed_reader *read, struct error *err);

typedef bool undo_sink(struct target *target, const struct request *request, struct error *err);

/* Gives the requests of the last piece, but for collections that are gone. The server's transaction is open. */
bool undo_read(struct target *target, struct undo undo, undo_sink *take, struct error *err);
/* Of this id, or with 0 all that earlier owners have left. */
bool undo_discard(struct target *target, int64_t id, struct error *err);
