/*
 * What the catalog says as a stream opens. A plain reader is told no id of a replica set, so this is also how another
 * one under the same names is found out: it has none of the task's collections, and its log never drops them.
 */
#pragma once

#include "source/mongodb/watched.h"

struct outset {
    bson_t *unwanted; /* for change_log_open: collections that the task does not select */

    const struct source_config *config;
    size_t unwanted_count;
    struct map present; /* identities */
    uint64_t time;
    ARRAY(uint64_t) missing; /* tags of tables that are not present */
    bool is_proven;
    char *gap;
};

/* Free it also after a failure. */
bool outset_read(struct outset *self, struct mongo *mongo, const struct source_config *config, struct error *err);
void outset_free(struct outset *self);
/* Takes note of a table that is now followed. */
void outset_follow(struct outset *self, const struct schema *table, uint64_t tag);
/* A stranger's log has gaps too. So `outset_prove` fails with ERROR_LOG_LOST, and this cause, only if it is none. */
void outset_note_gap(struct outset *self, const char *cause);
/*
 * Call it between transactions, with the log taken up to `done`. Until `*is_proven`, that may be a stranger's time, and
 * must not become the task's position.
 */
bool outset_prove(struct outset *self, const struct watched_set *tables, uint64_t done, bool *is_proven,
                  struct error *err);
