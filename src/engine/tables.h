/* The life of a table in a run: its copy, step by step, and the ways in which it ends. */
#pragma once

#include "engine/run.h"

/* Makes a table of each in the record. */
void tables_load(struct run *run);
void tables_free(struct run *run);
struct table *table_find(const struct run *run, const char *space, const char *name);
struct table *table_add(struct run *run, const struct schema *schema);
/* NULL if the attempt that had this tag has ended. */
struct table *table_of_tag(const struct run *run, uint64_t tag);

void table_set_schema(struct table *table, const struct schema *schema);
void table_set_phase(struct run *run, struct table *table, enum phase phase);

/* These drop all that is uncommitted, so readers keep the last good state. */
void table_copy_again(struct run *run, struct table *table, const char *reason);
void table_block(struct run *run, struct table *table, const char *reason);
void table_remove(struct run *run, struct table *table, const char *reason);
/* Does the one of those that `err` calls for, and returns true; or returns false if the whole run has failed. */
bool table_absorb(struct run *run, struct table *table, struct error *err);

/*
 * Does `work` on several tables at once, on threads that may use only the target's handle of their table. Then, on this
 * thread, calls `then` (which may be NULL) for each that succeeded, and absorbs the failures.
 */
typedef bool table_step(struct run *run, struct table *table, struct error *err);
bool tables_in_parallel(struct run *run, const table_list *tables, table_step *work, table_step *then,
                        struct error *err);

/* After a crash, deletes the files that it left in an attached table, or with NULL in the record. */
void tables_sweep(struct run *run, struct table *table);

/* Starts a copy of an idle table. */
bool table_begin_copy(struct run *run, struct table *table, struct error *err);
/* Carries on from the record, as far as the target agrees with it. Fails with ERROR_STALE otherwise. */
bool table_resume(struct run *run, struct table *table, struct error *err);
/* Takes the next step of its copy, with what a worker or the stream has sent. */
bool table_advance(struct run *run, struct table *table, struct message *message, struct error *err);

/* `position` covers every commit that the chunks finished so far have seen. */
void tables_note_read_by(struct run *run, const char *position);
/*
 * Puts into the record the chunks whose commits a boundary covers. Any other could show a commit that the source then
 * loses in a crash or a failover, with nothing to tell a resumed copy so.
 */
void tables_record_chunks(struct run *run, const char *position);

/* The mark that commits the table at `position`, which the caller frees. */
char *table_mark(const struct table *table, const char *position);
/* Brings the table's record to what the next commit makes true. */
void table_record_publication(struct run *run, struct table *table, const char *position);
