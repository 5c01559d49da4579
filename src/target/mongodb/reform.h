/*
 * Renames and drops fields within the collection itself, so that what others write to it meanwhile stays. Each page of
 * documents is one transaction with the layout that says how far that has come, so no document is changed twice.
 */
#pragma once

#include "target/mongodb/layout.h"

/* Whether the documents keep their database, their `_id` and their shard key. */
bool reform_is_possible(const struct layout *layout);
/* Gives the home, which has been inspected, the fields that are wanted. After a failure it goes on where it was. */
bool reform_collection(struct target *target, struct listed listed, struct layout *layout, struct error *err);
