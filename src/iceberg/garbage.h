/* Deletes what a table no longer needs, but only inside the table's `location`. */
#pragma once

#include "iceberg/history.h"
#include "storage/storage.h"

bool garbage_remove(struct storage *storage, const char *location, const text_list *uris, struct error *err);

/*
 * Deletes the manifest lists of expired snapshots, and the manifests and files that no kept snapshot uses. If it cannot
 * read all that it needs to be sure, it deletes nothing.
 */
bool garbage_collect(struct storage *storage, const char *location, const struct expiry *expiry, struct error *err);
