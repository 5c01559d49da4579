#include "target/mongodb/transaction.h"

#include <xxhash.h>

#include "base/clock.h"
#include "base/fault.h"
#include "target/mongodb/books.h"
#include "target/mongodb/rescue.h"
#include "target/mongodb/undo.h"

/* Well within the smallest cache, and the server's limit of 60 s. */
#define PIECE_BYTES (24 * MIB)
#define PIECE_OPERATIONS 100000
#define PIECE_MS 10000
#define OLDEST_MS 40000
/* Past both, a piece is cheaper than sending its requests yet again. */
#define MOST_REPLAYS 3
#define CHEAP_REPLAY 500
#define LONGEST_SCAN_BYTES (128 * MIB)

static bool connect_once(struct target *target, struct error *err)
{
    struct transaction *self = &target->transaction;
    if (!self->is_connected &&
        !(self->is_connected = mongo_connect(&self->mongo, target->config->options, "target", NULL, err)))
        mongo_close(&self->mongo);
    return self->is_connected;
}

bool transaction_session(struct target *target, struct bytes *id, struct error *err)
{
    if (!connect_once(target, err))
        return false;
    *id = mongo_bytes(mongoc_client_session_get_lsid(target->transaction.mongo.session));
    return true;
}

/* ---- The server's transaction ---- */

static void suspend(struct transaction *self)
{
    if (self->is_open)
        mongo_abort(&self->mongo);
    self->is_open = false;
}

static bool begin(struct target *target, struct error *err)
{
    struct transaction *self = &target->transaction;
    suspend(self);
    self->began_ms = clock_steady_ms();
    return self->is_open = connect_once(target, err) && mongo_begin(&self->mongo, err);
}

static bool end(struct transaction *self, bool ok, struct error *err)
{
    ok = ok && mongo_commit(&self->mongo, err);
    suspend(self);
    return ok;
}

struct digesting {
    uint64_t digest;
    struct document_sink sink; /* or zeroed */
};

static bool take_digest(void *self, struct bytes document, struct error *err)
{
    struct digesting *digesting = self;
    digesting->digest += XXH3_64bits(document.data, document.size);
    return !digesting->sink.take || digesting->sink.take(digesting->sink.self, document, err);
}

static bool read_premise(struct transaction *self, const struct premise *premise, struct digesting *digesting,
                         struct error *err)
{
    return query_run(&self->mongo, premise->space, query_create(premise->name, buffer_bytes(&premise->filter)),
                     (struct document_sink){take_digest, digesting}, err);
}

/* The server finds only changes that come after its own transaction began. */
static bool replay(struct transaction *self, struct error *err)
{
    size_t proven = 0;
    for (size_t i = 0; i <= self->requests.count; i++) {
        for (; proven < self->premises.count && self->premises.items[proven].after == i; proven++) {
            const struct premise *premise = &self->premises.items[proven];
            struct digesting now = {0};
            if (!read_premise(self, premise, &now, err))
                return false;
            if (now.digest != premise->digest)
                return error_set(err, ERROR_TRANSIENT,
                                 "another program has changed documents of %s.%s during a checkpoint", premise->space,
                                 premise->name);
        }
        if (i < self->requests.count && !request_run_whole(&self->mongo, &self->requests.items[i], err))
            return false;
    }
    return true;
}

/* Leaves one open that has all the requests, and time for more. */
static bool resume(struct target *target, struct error *err)
{
    struct transaction *self = &target->transaction;
    if (self->is_open && clock_steady_ms() - self->began_ms < OLDEST_MS)
        return true;
    self->replays += self->requests.count > 0;
    bool ok = begin(target, err) && replay(self, err);
    if (!ok && err->kind == ERROR_FAILED && self->requests.count) {
        err->kind = ERROR_TRANSIENT;
        error_prefix(err, "the target has changed during a checkpoint");
    }
    return ok || end(self, false, err);
}

/* But for so many of the last premises. */
static void forget_requests(struct transaction *self, size_t kept)
{
    size_t spent = self->premises.count - kept;
    for (size_t i = 0; i < self->requests.count; i++)
        request_free(&self->requests.items[i]);
    for (size_t i = 0; i < spent; i++) {
        free(self->premises.items[i].space);
        free(self->premises.items[i].name);
        buffer_free(&self->premises.items[i].filter);
    }
    for (size_t i = 0; i < kept; i++) {
        self->premises.items[i] = self->premises.items[spent + i];
        self->premises.items[i].after = 0;
    }
    self->premises.count = kept;
    self->requests.count = self->bytes = self->operations = self->replays = 0;
    self->work_ms = 0;
}

/* ---- Pieces ---- */

/* A sharded cluster confirms a commit before all of its shards show it. */
static bson_t *query_outside(struct target *target, const char *name, struct bytes filter)
{
    bson_t *query = query_create(name, filter);
    if (target->transaction.is_connected)
        mongo_read_after(&target->side, &target->transaction.mongo, query);
    return query;
}

static bool read_committed(struct target *target, struct place place, struct bytes filter, struct document_sink sink,
                           struct error *err)
{
    return query_run(&target->side, place.space, query_outside(target, place.name, filter), sink, err);
}

/*
 * Documents that are written back are first all deleted. A piece that ends before that is done leaves the rest to the
 * next, which must find them as this one does. Those are the `*kept` last premises.
 */
static bool renew_premises(struct transaction *self, size_t *kept, struct error *err)
{
    size_t deletes = self->requests.count;
    while (deletes && self->requests.items[deletes - 1].kind == REQUEST_DELETE)
        deletes--;
    for (*kept = 0; *kept < self->premises.count; ++*kept) {
        struct premise *premise = &self->premises.items[self->premises.count - 1 - *kept];
        struct digesting now = {0};
        if (premise->after < deletes)
            break;
        if (!read_premise(self, premise, &now, err))
            return false;
        premise->digest = now.digest;
    }
    return true;
}

static bool commit_piece(struct target *target, struct error *err)
{
    struct transaction *self = &target->transaction;
    if (!self->requests.count)
        return true;
    self->undo_id = self->undo_id ? self->undo_id : undo_new_id(target);
    size_t kept = 0;
    bool ok = undo_store(target, (struct undo){self->undo_id, self->pieces + 1}, read_committed, err) &&
              resume(target, err) && renew_premises(self, &kept, err) &&
              books_prove(target, &self->mongo, 0, &(struct undo){self->undo_id, self->pieces + 1}, err);
    if (!end(self, ok, err))
        return false;
    self->pieces++;
    forget_requests(self, kept);
    fault_point("target.piece_committed");
    return true;
}

/* It commits as it goes, and can be begun again. */
static bool restore(struct target *target, const struct request *request, struct error *err)
{
    struct transaction *transaction = &target->transaction;
    transaction->bytes += request->operations.size;
    if (!request_run_whole(&transaction->mongo, request, err))
        return error_wrap(
            err,
            "putting back documents of %s.%s after an unfinished checkpoint. If its validator or an index "
            "refuses them, relax that until the task has started",
            request->space, request->name);
    if (transaction->bytes < PIECE_BYTES && clock_steady_ms() - transaction->began_ms < PIECE_MS)
        return true;
    transaction->bytes = 0;
    return end(transaction, books_prove(target, &transaction->mongo, 0, NULL, err), err) && begin(target, err);
}

/* A commit whose answer was lost may have counted, so only the task's document knows. */
bool transaction_recover(struct target *target, struct error *err)
{
    struct transaction *self = &target->transaction;
    struct undo undo = {0};
    self->must_undo = true;
    bool ok = begin(target, err) && books_read_undo(target, &self->mongo, &undo, err);
    suspend(self);
    while (ok && undo.pieces) {
        self->bytes = 0;
        ok = begin(target, err) && undo_read(target, undo, restore, err);
        undo.pieces--;
        ok = end(self, ok && books_prove(target, &self->mongo, 0, &undo, err), err);
        fault_point("target.piece_undone");
    }
    self->bytes = 0;
    if (!ok || !undo_discard(target, self->undo_id, err) || !rescue_demand_none(target, err))
        return false;
    self->undo_id = self->pieces = 0;
    self->must_undo = false;
    return true;
}

static bool be_ready(struct target *target, struct error *err)
{
    return !target->transaction.must_undo || transaction_recover(target, err);
}

void transaction_roll_back(struct target *target)
{
    struct transaction *self = &target->transaction;
    struct error later;
    suspend(self);
    forget_requests(self, 0);
    if (self->undo_id && !self->must_undo)
        transaction_recover(target, &later);
}

void transaction_close(struct target *target)
{
    struct transaction *self = &target->transaction;
    transaction_roll_back(target);
    if (self->is_connected)
        mongo_close(&self->mongo);
    free(self->requests.items);
    free(self->premises.items);
}

/* ---- Work ---- */

bool transaction_renew(struct target *target, struct error *err)
{
    suspend(&target->transaction);
    return be_ready(target, err);
}

static bool wants_piece(const struct transaction *self)
{
    return self->bytes >= PIECE_BYTES || self->operations >= PIECE_OPERATIONS || self->work_ms >= PIECE_MS ||
           (!self->is_open && self->replays >= MOST_REPLAYS && self->operations > CHEAP_REPLAY);
}

bool transaction_write(struct target *target, struct request *request, struct refusal *refusal, bool *is_refused,
                       struct error *err)
{
    struct transaction *self = &target->transaction;
    struct cursor refusals = {0};
    bool ok = !request->count ||
              (be_ready(target, err) && (!wants_piece(self) || commit_piece(target, err)) && resume(target, err));
    int64_t sent_ms = clock_steady_ms();
    ok = ok &&
         (refusal ? request_run(&self->mongo, request, &refusals, err) : request_run_whole(&self->mongo, request, err));
    bool was_refused = ok && refusal && request_next_refusal(&refusals, refusal);
    if (refusal)
        *is_refused = was_refused;
    if (!ok || was_refused) {
        suspend(self);
        fault_point("target.refused");
    } else if (request->count) {
        ARRAY_PUSH(self->requests, *request);
        self->work_ms += clock_steady_ms() - sent_ms;
        self->bytes += request->operations.size;
        /* One delete can name thousands of documents. */
        self->operations +=
            request->kind == REQUEST_DELETE ? MAX(request->count, request->operations.size / 16) : request->count;
        request->space = text_copy(request->space);
        request->name = text_copy(request->name);
        request->operations = request->ids = request->moved = (struct buffer){0};
    }
    request_clear(request);
    return ok;
}

bool transaction_find(struct target *target, const struct home *home, struct bytes filter, bool scans,
                      struct document_sink sink, struct error *err)
{
    struct transaction *self = &target->transaction;
    struct place place = home_place(home);
    bool has_changed = false;
    for (size_t i = 0; i < self->requests.count; i++)
        has_changed = has_changed || (text_equal(self->requests.items[i].name, place.name) &&
                                      text_equal(self->requests.items[i].space, place.space));
    uint64_t documents, bytes = 0;
    if (!be_ready(target, err) || (has_changed && scans && !home_measure(&target->side, home, &documents, &bytes, err)))
        return false;
    if (has_changed && bytes < LONGEST_SCAN_BYTES)
        return resume(target, err) && query_run(&self->mongo, place.space, query_create(place.name, filter), sink, err);
    return (!has_changed || commit_piece(target, err)) && read_committed(target, place, filter, sink, err);
}

/* A piece that is due comes first, as it would part the reading from the writing. */
bool transaction_find_to_write(struct target *target, const struct home *home, struct bytes filter,
                               struct document_sink sink, struct error *err)
{
    struct transaction *self = &target->transaction;
    if (!be_ready(target, err) || (wants_piece(self) && !commit_piece(target, err)) || !resume(target, err))
        return false;
    struct premise premise = {text_copy(home->form->space), text_copy(home->form->name), .after = self->requests.count};
    struct digesting digesting = {.sink = sink};
    buffer_append(&premise.filter, filter.data, filter.size);
    bool ok = read_premise(self, &premise, &digesting, err);
    premise.digest = digesting.digest;
    ARRAY_PUSH(self->premises, premise);
    if (!ok)
        suspend(self);
    return ok;
}

/* ---- Committing ---- */

bool transaction_commit(struct target *target, struct booking booking, struct error *err)
{
    struct transaction *self = &target->transaction;
    bool ok = be_ready(target, err) && resume(target, err) && booking.make(booking.self, target, &self->mongo, err) &&
              books_prove(target, &self->mongo, 1, &(struct undo){0}, err);
    fault_point("target.applied");
    if (!end(self, ok, err))
        return false;
    target->version++;
    forget_requests(self, 0);
    int64_t spent = self->undo_id;
    self->undo_id = self->pieces = 0;
    return !spent || undo_discard(target, spent, err);
}

bool transaction_commit_aside(struct target *target, struct booking booking, struct error *err)
{
    struct transaction *self = &target->transaction;
    bool ok = be_ready(target, err) && begin(target, err) && booking.make(booking.self, target, &self->mongo, err) &&
              books_prove(target, &self->mongo, 1, NULL, err);
    ok = end(self, ok, err);
    target->version += ok;
    return ok;
}

bool transaction_run_unfenced(struct target *target, struct booking booking, struct error *err)
{
    struct transaction *self = &target->transaction;
    return end(self, begin(target, err) && booking.make(booking.self, target, &self->mongo, err), err);
}
