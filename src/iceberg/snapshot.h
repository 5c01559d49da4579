/* Turns a change into manifests, a manifest list and the snapshot that names them. */
#pragma once

#include "iceberg/table.h"

/*
 * Writes the files under `location`, on top of the current snapshot and in the current schema of `metadata`. Appends
 * each file that it writes to `written`, also when it fails. In `metadata` it may set LOST_BEFORE_PROPERTY.
 */
bool snapshot_write(struct storage *storage, const char *location, json_t *metadata,
                    const struct iceberg_change *change, text_list *written, json_t **snapshot, struct error *err);

/* The sequence number of the commit that Calve wrote a manifest or a manifest list for; UNKNOWN for any other file. */
int64_t snapshot_sequence_of_file(const char *uri);
