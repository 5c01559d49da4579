/* Deletes what a table no longer needs, but only inside the table's `locations`, of which the first is current. */
#pragma once

#include "iceberg/history.h"
#include "iceberg/table.h"

bool garbage_remove(struct storage *storage, const text_list *locations, const text_list *uris, struct error *err);

/* In place of a grace period: also delete what is waiting for one to pass. */
#define GARBAGE_PURGE (-1)

/*
 * Deletes the manifest lists of expired snapshots, and the manifests and files that no kept snapshot uses. If it cannot
 * read all that it needs to be sure, it deletes nothing.
 *
 * A query may still be reading them, so with a grace period they are only noted under metadata/expired/, and deleted by
 * the first call that finds more garbage after it has passed.
 */
bool garbage_collect(struct storage *storage, const text_list *locations, const struct expiry *expiry, int64_t grace_ms,
                     struct error *err);

/*
 * Finds what a crash leaves in the metadata folder: the files of a commit that was cut short, and those that one which
 * landed had yet to delete. They go as those of garbage_collect do. A commit that is under way, whoever's, is ahead of
 * the table's sequence number and version, so its files are never among them. Nor are other engines' manifests.
 */
bool garbage_sweep_metadata(const struct iceberg_table *table, int64_t grace_ms, struct error *err);

/* Tells the table's next metadata if iceberg_table_has_unnamed has been seen to. */
void garbage_record_sweep(const struct iceberg_table *table, json_t *metadata);

/* Deletes every file that a dropped table names, and the file that `metadata` is from. */
bool garbage_remove_table(struct storage *storage, const json_t *metadata, const char *metadata_uri, struct error *err);

/*
 * Appends the table's former locations, other than `next`, in which nothing is left for it to use or to delete. If it
 * cannot read all that it needs to be sure, there are none.
 */
void garbage_find_vacant(const struct iceberg_table *table, const char *next, text_list *vacant);
