/*
 * The state of one connection's thread. A run is one attempt at a connection, from the stored state to the first
 * failure, and nothing of it outlives that: a restart after a failure and a start after a crash are the same code.
 */
#pragma once

#include "base/map.h"
#include "engine/reader.h"
#include "engine/tenure.h"
#include "model/cascade.h"
#include "route/intake.h"

/* A copy goes through these in order. From FOLLOWING to READ, the table's changes are held. */
enum phase {
    PHASE_IDLE,      /* not followed: blocked, removed, or waiting for the next survey */
    PHASE_WATCHING,  /* it needs a copy, and until that can begin only changes to its definition count */
    PHASE_PREPARING, /* a worker gets it logged */
    PHASE_FOLLOWING, /* until the stream confirms that it follows the table */
    PHASE_READING,   /* workers read its chunks */
    PHASE_READ,      /* until the stream has passed the end of the reading */
    PHASE_REPLAYED,  /* chunks and held changes are in the target's hands, and go out with the next commit */
    PHASE_LIVE,
    PHASE_COUNT,
};

/* What the next commit does about a table that is gone. Its last changes are part of that commit. */
enum departure {
    DEPARTURE_NONE,
    DEPARTURE_LEAVES_ROWS,
    DEPARTURE_TAKES_ROWS, /* and its target table, unless that is merged */
};

struct table {
    struct table_record *record;
    char *name;
    struct rules rules;
    struct arena rules_arena;
    struct member *member;   /* once it has a placement */
    struct outlet *outlet;   /* while it is attached */
    struct intake *intake;   /* while it is followed or copied */
    struct mapping *mapping; /* the last one used */
    const struct source_driver *driver;
    struct table_metrics *metrics;

    enum phase phase;
    uint64_t tag;                  /* changes with each attempt, so that what an earlier one still sends is dropped */
    const struct schema *followed; /* as the driver knows it; an open one grows in the intake and the record */
    char *wait_for;                /* a position that the stream must pass before the table is published */
    bool rows_changed, record_changed;
    bool may_resume;  /* as the record describes it; only until the first survey */
    char *watch_from; /* likewise: where its stored schema holds, if it may have to be watched; or NULL */
    bool may_retry;   /* although it is blocked */
    char *misfit;     /* the last ERROR_USAGE that ended an attempt, since it was last copied; or NULL */
    bool block_told;  /* in this run's log */
    bool excluded;
    bool forgotten;           /* see forgetting.h */
    bool expecting;           /* the stream owes word of a change that the catalog shows */
    json_t *unsettled_events; /* see ddl_settle_events; or NULL */
    bool up_to_date;          /* the last survey found it as the stream has it */
    bool retries_rejects;
    json_t *repairs;                /* see repairs.h; or NULL */
    bool compares, compares_values; /* at the next boundary; see comparisons.h */
    int64_t rested_ms;              /* no sooner than this */
    struct comparing *comparison;   /* while that is under way */
    enum departure departure;
    uint32_t cascading;  /* its place among the tables that waiting cascades may reach, from 1; or 0 */
    bool needs_snapshot; /* a cascade spoiled a copy that was read without one */

    /* While it is copied. */
    struct job *job;
    char *snapshot;
    size_t chunks_left;
    int64_t estimated_rows;
    struct buffer held; /* changes that are in no parcel yet */

    /* Keys whose stored rows may be newer than the stream; see orphans.c. */
    struct map fetched;
    bool distrust_all;
};

typedef ARRAY(struct table *) table_list;

/* This run's way into one destination. See outlets.h. */
struct outlet {
    struct destination *destination;
    struct target_writer *writer;
    table_list users;
    size_t place;          /* in the run's list */
    size_t buffered;       /* bytes that the target holds for it */
    struct batch *orphans; /* between a flush and their fetch */
    bool changed, drops;   /* for the next commit */
};

typedef ARRAY(struct outlet *) outlet_list;

/* See cascades.h. */
struct cascades {
    ARRAY(uint64_t) tags;
    ARRAY(size_t) first_changes; /* for each tag */
    cascade_changes changes;
    reach_list passages; /* through other tables */
    size_t bytes;
};

/* A table that the source should no longer log. */
struct release {
    struct table *table;
    const struct schema *schema;
};

struct run {
    struct engine *engine;
    struct tenure *tenure;
    struct feed *feed;
    const struct task *task;
    const struct source_driver *source;
    const struct target_driver *target;
    struct record record;
    struct connection_record *connection; /* in that */
    struct reader *reader;                /* NULL for a task that reads no log */
    struct copier *copier;
    struct lender *lender; /* NULL unless other parts can read its chunks */
    char *snapshot;        /* that such a task reads all tables in */

    table_list tables; /* as in the connection's record */
    struct map by_name;
    bool has_namesakes;
    size_t in_phase[PHASE_COUNT];
    uint32_t attempts;
    outlet_list outlets;
    struct map outlet_by_destination;
    size_t buffered; /* its part of the tenure's */
    struct cascades cascades;
    struct watch *watches; /* see watches.h */

    struct record_changes changes;
    text_list spent_parcels, spent_chunks; /* deleted once the record no longer names them */
    ARRAY(struct release) unreleased;
    bool begin_empty;        /* tables found by the first survey are not read */
    bool recalls;            /* until the first boundary, the stream goes back for tables that an edit selects */
    uint64_t surveyed_turns; /* the tenure's, at the last survey */
    struct map newcomers;    /* by identity: new tables that the catalog had by the next position */
    char *newcomers_by;
    bool unsettled;     /* some table must wait for another checkpoint */
    bool unlocated;     /* rows have been read that have no position to wait for yet */
    char *awaited;      /* the position that the checkpoint is deferred to, or NULL */
    unsigned deferrals; /* how often in a row reaching it was not enough */
    bool cut_put_off;   /* for such a position, which happens only once a checkpoint */
    int64_t cut_due_ms, committed_ms;
    int64_t cut_asked_ms;     /* when a boundary was asked for that has not come, or 0 */
    int64_t stream_behind_us; /* as of the last boundary; -1 before the first */
    int64_t uncommitted_since_us;
    bool done;
};

/* Lets other connections work until run_return. Meanwhile, touch nothing but the source and the inbox. */
static inline struct source *run_leave(struct run *run)
{
    fair_unlock(&run->tenure->lock);
    return run->feed->end.source;
}

/* Passes on the result of the wait. */
static inline bool run_return(struct run *run, bool ok)
{
    fair_lock(&run->tenure->lock);
    return ok;
}

/* Makes a call of the source's driver on the run's session, while other connections work. */
#define ASK_SOURCE(run, call, ...) run_return(run, (run)->source->call(run_leave(run), __VA_ARGS__))
/* The same for a call that the driver may lack. */
#define TELL_SOURCE(run, call, ...) (!(run)->source->call || ASK_SOURCE(run, call, __VA_ARGS__))

static inline void run_count_buffered(struct run *run, size_t before, size_t after)
{
    run->buffered += after - before;
    run->tenure->buffered += after - before;
}

static inline void run_expect_wait(const struct run *run, const char *waiting_on)
{
    heartbeat_expect_wait(run->engine->heartbeat, run->feed->connection, waiting_on);
}

static inline size_t run_busy_copies(const struct run *run)
{
    return run->in_phase[PHASE_PREPARING] + run->in_phase[PHASE_FOLLOWING] + run->in_phase[PHASE_READING];
}

static inline bool table_awaits_copy(const struct table *table)
{
    return table->record->state == TABLE_COPYING || table->record->state == TABLE_STALE;
}

static inline bool table_keeps_history(const struct table *table)
{
    return write_keeps_history(table->rules.write);
}

/* Whether it keeps rows that the source has deleted, so that a copy cannot stand in for its changes. */
static inline bool table_keeps_rows(const struct table *table)
{
    return table->record->keeps_rows || table->driver->replays || table->rules.write == WRITE_SOFT_DELETE ||
           !(table->rules.operations & OPERATION_DELETE);
}

/* Whether it must see every change in the log, even where a copy is to follow. */
static inline bool table_needs_every_change(const struct table *table)
{
    return table_keeps_history(table) || table_keeps_rows(table) || table->rules.ddl[DDL_TRUNCATE] != DDL_APPLY;
}

static inline bool table_is_filtered(const struct table *table)
{
    return intake_program(table->intake) && program_filters(intake_program(table->intake));
}

static inline bool table_can_fetch(const struct table *table)
{
    return table->driver->fetch && intake_keeps_key(table->intake);
}

/*
 * Replaying held changes is idempotent only by key. A snapshot tells instead which changes a copy already has. Polls
 * need not tell of a row that moved from one chunk to another.
 */
static inline bool table_copies_in_snapshot(const struct table *table)
{
    return table->record->schema->key_count == 0 || table_keeps_history(table) || table->needs_snapshot ||
           (table->driver->polls && !table->driver->chunks_hold_keys);
}

/* What marks the table's rows in its target, or NULL if they are alone there. */
static inline const char *table_shard(const struct table *table)
{
    return table->record->placement.merged ? table->record->placement.source : NULL;
}
