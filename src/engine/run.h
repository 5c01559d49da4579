/*
 * The state of the engine's thread. A run is one attempt at a task, from the stored state to the first failure, and
 * nothing of it outlives that: a restart after a failure and a start after a crash are the same code.
 */
#pragma once

#include "base/map.h"
#include "engine/copier.h"
#include "engine/ends.h"
#include "engine/engine.h"
#include "engine/heartbeat.h"
#include "engine/reader.h"
#include "model/cascade.h"

struct engine {
    const struct task *task;
    struct engine_options options;
    struct owner self;
    struct inbox inbox;
    struct latch stop;   /* end after a checkpoint */
    struct latch abort;  /* end now */
    atomic_bool flowing; /* a run is far enough to make that checkpoint */

    bool claimed;      /* this process has owned the task */
    unsigned failures; /* in a row, with no checkpoint between */
    int64_t changes;
    struct heartbeat *heartbeat; /* once it is claimed */
    char *once_position;
    char *log_gap; /* why the last run's stream could not go on, where only reading that far shows it */
};

/* A copy goes through these in order. From FOLLOWING to READ, the table's changes are held. */
enum phase {
    PHASE_IDLE,      /* not followed: blocked, removed, or waiting for the next survey */
    PHASE_PREPARING, /* a worker gets it logged */
    PHASE_FOLLOWING, /* until the stream confirms that it follows the table */
    PHASE_READING,   /* workers read its chunks */
    PHASE_READ,      /* until the stream has passed the end of the reading */
    PHASE_REPLAYED,  /* chunks and held changes are in the target's hands, and go out with the next commit */
    PHASE_LIVE,
    PHASE_COUNT,
};

struct table {
    struct table_record *record;
    char *name;
    enum phase phase;
    uint64_t tag; /* changes with each attempt, so that what an earlier one still sends is dropped */
    const struct schema *followed;
    struct target_table *target;
    char *published_copy; /* the id of the copy that its committed rows began with */
    char *wait_for;       /* a position that the stream must pass before the table is published */
    size_t buffered;      /* bytes that the target holds for it */
    enum tidiness asked_tidiness;
    bool tidied;
    int64_t published_ms; /* when its rows last changed in the target, or 0 */
    bool rows_changed, record_changed;
    bool may_resume; /* as the record describes it; only until the first survey */
    bool may_retry;  /* although it is blocked */
    bool excluded;
    uint32_t cascading;  /* its place among the tables that waiting cascades may reach, from 1; or 0 */
    bool needs_snapshot; /* a cascade spoiled a copy that was read without one */
    bool swept;
    text_list inherited_chunks; /* the tokens that the record had at the claim */

    /* While it is copied. */
    struct job *job;
    char *snapshot;
    size_t chunks_left;
    int64_t estimated_rows;
    struct buffer held; /* changes that are in no parcel yet */

    /* Keys whose stored rows may be newer than the stream; see rows.c. */
    struct map fetched;
    struct batch *orphans; /* between a flush and their fetch */
    bool distrust_all;
};

typedef ARRAY(struct table *) table_list;

/* See cascades.h. */
struct cascades {
    ARRAY(uint64_t) tags;
    ARRAY(size_t) first_changes; /* for each tag */
    cascade_changes changes;
    reach_list passages; /* through other tables */
    size_t bytes;
};

struct run {
    struct engine *engine;
    const struct task *task;
    const struct source_driver *source;
    const struct target_driver *target;
    struct ends ends;
    struct record_header *header;
    struct reader *reader; /* NULL for a task that reads no log */
    struct copier *copier;
    char *snapshot; /* that such a task reads all tables in */

    table_list tables; /* by number */
    struct map by_name;
    size_t in_phase[PHASE_COUNT];
    uint32_t attempts;
    size_t buffered; /* bytes, in the target's buffers and held */
    struct cascades cascades;

    struct record_changes changes;
    text_list spent_parcels, spent_chunks; /* deleted once the record no longer names them */
    schema_list unreleased;                /* tables that the source should no longer log */
    bool follows_crash;                    /* or any other end without a last checkpoint */
    bool begin_empty;                      /* tables found by the first survey are not read */
    bool unlocated;                        /* rows have been read that have no position to wait for yet */
    char *awaited;                         /* the position that the checkpoint is deferred to, or NULL */
    unsigned deferrals;                    /* how often in a row reaching it was not enough */
    bool cut_put_off;                      /* for such a position, which happens only once a checkpoint */
    int64_t cut_due_ms, committed_ms;
    int64_t cut_asked_ms;     /* when a boundary was asked for that has not come, or 0 */
    int64_t stream_behind_us; /* as of the last boundary; -1 before the first */
    int64_t uncommitted_since_us;
    bool done;
};

static inline size_t run_busy_copies(const struct run *run)
{
    return run->in_phase[PHASE_PREPARING] + run->in_phase[PHASE_FOLLOWING] + run->in_phase[PHASE_READING];
}

static inline bool table_awaits_copy(const struct table *table)
{
    return table->record->state == TABLE_COPYING || table->record->state == TABLE_STALE;
}

/* Replaying held changes is idempotent only by key. A snapshot tells instead which changes a copy already has. */
static inline bool table_copies_in_snapshot(const struct table *table)
{
    return table->record->schema->key_count == 0 || table->needs_snapshot;
}
