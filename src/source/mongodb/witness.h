/*
 * Finds out a source that has gone back to a backup, for a user who cannot read the oplog. A restore that undoes
 * anything which the target has also undoes the last event before the position. So a position names that event, its
 * *witness*, and a stream looks for it as it opens. One thread at a time.
 */
#pragma once

#include "source/mongodb/change_log.h"

/* Zero it to start. */
struct witness {
    uint64_t time; /* of the event, or 0 */
    uint32_t digest;
    bool is_missing; /* tables were copied, and no event is known that is as late as their last change */
    bool is_sought;  /* the same, before any search */
    bool sees_oplog; /* the user can do without a witness */
};

/* Starts from the one in a stored position. ERROR_LOG_LOST if the source was restored since, or may have been. */
bool witness_examine(struct witness *self, struct mongo *mongo, const char *position, bool sees_oplog,
                     struct error *err);
/* Takes each event of the stream. */
void witness_take(struct witness *self, const struct change *change);
/* Notes that a table is copied whose events up to `from`, where the stream opened, may never have been taken. */
void witness_want(struct witness *self, uint64_t from);
/* The position for a boundary at `time`, which the caller frees. It may first search the log for some seconds. */
bool witness_position(struct witness *self, struct mongo *mongo, uint64_t time, char **position, struct error *err);
/* Whether a stream has given this position. */
bool witness_is_in(const char *position);
