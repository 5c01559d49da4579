/*
 * Snapshots. The server cannot share one between connections, so a snapshot here is a set of connections that see the
 * same rows, and a session borrows one of them to scan. Any thread.
 */
#pragma once

#include "source/mysql/session.h"

/* Waits for a free connection of the snapshot with this text. Follow success with snapshot_return. */
bool snapshot_borrow(const char *text, const struct latch *cancel, struct snapshot **snapshot, struct my **my,
                     struct error *err);
/* Unless `usable`, the connection is not lent again. */
void snapshot_return(struct snapshot *snapshot, struct my *my, bool usable);
/* Whether other tables are read in it too. */
bool snapshot_is_shared(const struct snapshot *snapshot);
/* Call once a table without transactions is read. Unlocks it, or fails with ERROR_STALE if it has changed meanwhile. */
bool snapshot_end_reading(struct source *source, const struct snapshot *snapshot, const struct schema *table,
                          struct error *err);
void snapshot_release(struct snapshot *snapshot); /* takes NULL */

/* These are the source driver's calls. */
bool my_snapshot_freeze(struct source *source, const struct schema *table, char **text, struct error *err);
bool my_snapshot_thaw(struct source *source, struct error *err);
bool my_snapshot_sees(const char *text, uint64_t transaction);
