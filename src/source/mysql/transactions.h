/*
 * Groups events into transactions, and passes on only the work that commits. Most of the log is committed work and goes
 * straight through. What may still be undone waits in a spool: after a savepoint, in an XA transaction, and in MariaDB,
 * which can end any transaction with ROLLBACK, while it is small.
 */
#pragma once

#include "base/spool.h"
#include "source/mysql/changes.h"

struct savepoint {
    char *name;
    uint64_t spooled;
};

struct prepared {
    char *name;
    struct log_point start;
    struct spool spool;
    bool unsure;
};

enum progress {
    PROGRESS_BETWEEN,
    PROGRESS_BEGUN, /* one statement ends it, unless that is BEGIN */
    PROGRESS_OPEN,
    PROGRESS_ENDED, /* but its spool may not be passed on yet */
};

/* Set `changes.set` and zero the rest to start. */
struct transactions {
    struct changes changes;
    enum progress progress;
    bool spooling, is_xa, replaying;
    bool unsure; /* of what a rollback undid */
    struct spool spool;
    ARRAY(struct savepoint) savepoints;
    ARRAY(struct prepared) prepared; /* oldest first */
};

/* After the followed set's `transaction` is filled in. */
void transactions_begin(struct transactions *self, bool has_statements, bool is_xa);
/* Takes a query, an annotation, a table map, rows, an XID or an XA prepare event. `start` is the point before the
 * transaction. */
bool transactions_take(struct transactions *self, struct log_event *event, const struct log_point *start,
                       struct error *err);
/* Passes on one spooled event. Call it, and nothing else, while `replaying`. */
bool transactions_replay(struct transactions *self, struct error *err);
/* Once the transaction has ended and nothing is left to replay. */
void transactions_finish(struct transactions *self);
void transactions_free(struct transactions *self);
