/*
 * The workers that do a copy's slow parts, each on its own source session, while other tables stream. Their run's
 * thread makes all these calls. Results and failures come back through the inbox, under the job's tag.
 */
#pragma once

#include "engine/inbox.h"
#include "engine/record.h"
#include "route/mapping.h"
#include "task/task.h"

struct copier;
struct job;

/* What the copiers of all connections share. Initialise the first two members and zero the rest. */
struct copy_limits {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    unsigned reading;
    int64_t paced_until_us;
};

/* `snapshot`, unless NULL, is one that every table is read in. All arguments outlive the copier. */
bool copier_create(const struct task *task, const struct source_config *config, const char *snapshot,
                   struct inbox *inbox, struct copy_limits *limits, struct copier **copier, struct error *err);
/* End every job first. */
void copier_destroy(struct copier *copier); /* takes NULL */

/* Gets the table logged and finds the position to follow it from. MESSAGE_PREPARED answers. */
struct job *copier_prepare(struct copier *copier, uint64_t tag, const struct schema *table);
/*
 * Reads the table into stages of `target`, and takes over `mapping`. MESSAGE_PLANNED answers, and then a MESSAGE_CHUNK
 * for each chunk. With `resumed`, its unfinished chunks are read instead, and there is no new plan.
 */
struct job *copier_copy(struct copier *copier, uint64_t tag, const struct schema *table, struct target_table *target,
                        struct mapping *mapping, bool in_snapshot, const struct copy_record *resumed);
/* Stops the job if it still runs, waits for its workers to let go of it, and frees it. */
void copier_end(struct copier *copier, struct job *job);

int64_t job_rows_read(const struct job *job);
/* Whether it is waiting for a transaction in the source to end. */
bool job_is_held_up(const struct job *job);
