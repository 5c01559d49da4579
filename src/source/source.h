/*
 * What the engine needs from a database. A driver is a constant table; it has never heard of a file format, and it
 * never retries: the error's kind decides.
 *
 * Arguments are borrowed for the call. Texts that come back through `char **` are the caller's to free. A session or
 * stream serves one thread at a time. Positions, snapshots and chunks are printable texts that only the driver reads.
 *
 * Batches are in their table's schema, unless that is open (model/attributes.h). Then the engine learns the attributes:
 * a driver lists those of a few rows as a start, and ignores them in any schema that it is given or compares.
 */
#pragma once

#include "base/latch.h"
#include "base/options.h"
#include "base/report.h"
#include "model/batch.h"
#include "model/checksum.h"
#include "model/reference.h"

struct source;        /* a session for catalog queries and copies */
struct source_stream; /* a connection that follows the log */
struct poller;        /* see poll/poller.h */

/* Which tables a task selects, by name alone. */
struct selector {
    bool (*selects)(const void *self, const char *space, const char *name);
    const void *self;
};

/* Which partitions of a selected table's log are read. Other shares of the task read the rest. */
struct partition_choice {
    bool (*reads)(const void *self, const char *space, const char *name, int32_t partition); /* NULL for all */
    const void *self;
    struct selector whole; /* of all shares together; set with `reads` */
};

/* Outlives every session and stream. */
struct source_config {
    const char *task;              /* lower-case letters, digits and '_'; names what the driver creates in the source */
    const struct options *options; /* source.url, source.password, source.options, source.copy.* and the driver's own */
    struct selector selector;      /* of the task */
    bool uses_log;                 /* false for a copy alone, which needs no log and leaves nothing in the source */
    unsigned copy_sessions;        /* how many scan at once */
    struct partition_choice partitions;
    const struct source_driver *driver;
};

enum schema_change {
    SCHEMA_SAME,
    SCHEMA_REFRESHED, /* only `driver_state` or `note` moved on, and the log still tells of every changed row */
    SCHEMA_AHEAD,     /* the stream has yet to reach a change that it can follow; all that it has given is right */
    SCHEMA_SHRUNK,    /* the same, but partitions have also left with their rows, of which the log says nothing */
    SCHEMA_CHANGED,   /* rows may have changed in a way that the log does not tell */
};

/* What a change of definition did to the rows that were there, beyond adding and dropping columns. */
enum row_effect {
    ROWS_KEPT,      /* every value is equal to what it was, even where its type has changed */
    ROWS_DROPPED,   /* so are those of the rows that are left, but partitions were dropped, detached or truncated */
    ROWS_REWRITTEN, /* anything may have happened to them */
};

struct follow {
    const char *after; /* NULL only where the driver `replays` */
    uint64_t tag;
    /*
     * Every update that the log has old values for, beyond an unchanged key, comes with its OP_BEFORE. Old rows have
     * those values, and their other cells are absent.
     */
    bool old_rows;
    /* Only where the driver `replays`: the stream goes back to `after`, or to the oldest change that is left. */
    bool rewinds;
    /* With that, or NULL: the table has the changes up to here. It is stale if the log has lost any that follow. */
    const char *whole_to;
    bool skips_cascades;     /* only logged changes are wanted: no foreign key reaches the table, or makes it stale */
    bool wants_every_change; /* also one that arrives after a later change of its row */
};

struct chunking {
    unsigned sessions;    /* that should end at about the same time */
    uint64_t chunk_bytes; /* at most, as far as can be told */
};

/* Chunks cover every row, can be stored, and can be read again in any order by any session. */
struct plan {
    text_list chunks;
    int64_t estimated_rows; /* 0 if unknown */
};

enum event_kind {
    EVENT_IDLE,     /* nothing yet */
    EVENT_ROWS,     /* `batch`, which the caller then owns */
    EVENT_TRUNCATE, /* in order with the table's rows; `transaction` did it */
    EVENT_SCHEMA,   /* `schema` and `effect`, in order with the table's rows; see below */
    EVENT_DROP,     /* the table was dropped and is no longer followed; `text` is why changes may be missing, or NULL */
    EVENT_TABLE,    /* only where `replays`: `schema` is a table that the stream has met; it has no tag */
    EVENT_CASCADE,  /* `reaches`, in order with the rows of each of those tables; it has no tag of its own */
    EVENT_STALE,    /* the log no longer describes the table, for the reason in `text`; it is no longer followed */
    EVENT_COMPARE,  /* only where `polls`: the table is due to be compared; whole, if `effect` is ROWS_REWRITTEN */
    EVENT_BOUNDARY, /* every transaction up to the position in `text` is delivered whole, and nothing of a later one */
};

/*
 * How changes to a parent's rows may reach a followed table through foreign keys: at once, or by way of another
 * followed table, which is then reached too. A driver reports a table as stale if there is any other way.
 */
struct reach {
    uint64_t tag;
    uint32_t reference;    /* of that table */
    struct batch *parents; /* as for CASCADE_PARENTS in model/cascade.h; or NULL, and then `through` is a tag */
    uint64_t through;
};

typedef ARRAY(struct reach) reach_list;

/*
 * Zero it before a read. The caller owns what it holds.
 *
 * After an EVENT_SCHEMA the table is followed, under the same tag, as `schema`. Its name, identity, columns, key or
 * just its driver state may be new. A column keeps its id, and a new one has an id that the last schema did not.
 * `batch`, of one row in that schema, has the value that the existing rows got in each new column; a cell is absent if
 * that is unknown or differs from row to row, and a NULL batch means NULL in all. `text` is the cause of an effect
 * other than ROWS_KEPT. A driver that can still decode the table's changes gives this event, not EVENT_STALE: a table
 * that keeps its history loses nothing by it.
 */
struct event {
    enum event_kind kind;
    uint64_t tag; /* the one given to `follow` */
    struct batch *batch;
    uint64_t transaction;
    int64_t time_us; /* of a truncate, a drop or a change of schema; 0 if unknown */
    const struct schema *schema;
    enum row_effect effect;
    char *text;
    /* At a boundary: when the last delivered commit happened, or 0 if the source has nothing newer to send. */
    int64_t behind_us;
    /* At a boundary: transactions since the last one that may have changed a followed table's definition. */
    ARRAY(uint64_t) altering;
    reach_list reaches;
    /* Optional, with ROWS_REWRITTEN: of all the rows that the table now has. A target that has them needs no copy. */
    struct checksum checksum;
};

static inline void event_free(struct event *event)
{
    for (size_t i = 0; i < event->reaches.count; i++)
        batch_destroy(event->reaches.items[i].parents);
    batch_destroy(event->batch);
    schema_release(event->schema);
    free(event->text);
    free(event->altering.items);
    free(event->reaches.items);
}

struct source_driver {
    const char *name;
    const char *schemes;          /* of its URLs, as "postgres|postgresql" */
    const struct option *options; /* beyond those that every source has */
    const char *caveat;           /* what users should know before they rely on it, or NULL */
    const char *reader_id_key;    /* of a number that, unless 0, no two streams from one server may have; or NULL */
    bool leaves_nothing;          /* in the source, so it has no `exclude`, `retained` or `retire` */
    bool shares_snapshots;        /* a session of any process can scan in one that is frozen */
    bool chunks_hold_keys;        /* their texts have values of the table's key */
    bool space_is_database;       /* its tables have no schemas between them and their database */
    bool lasting_field_ids; /* any two descriptions give a table one identity, and a column one id, under any names */
    /*
     * It has nothing but a log, which it can read again. So it needs no `include`, `exclude`, `await_*`, `freeze`,
     * `plan`, `scan`, `fetch` or `expect`: a table is copied by following it after NULL, which means from where the
     * task began, or from its first change if it came later. The stream goes back for that, and gives no boundary until
     * it is where it was. Nor need `tables` know all tables. The stream gives an EVENT_TABLE for any change of one that
     * it has not been told to follow, once, and ahead of any boundary past that change. A table that `tables` omits is
     * not gone.
     */
    bool replays;
    /* Optional. What source.method: poll needs. A driver that has no stream needs no calls for positions either. */
    const struct poller *poller;
    /*
     * Its stream is of polls, so it tells of no transactions and no deletes, and gives each row that it finds changed
     * as OP_REPLACE, perhaps again after a restart. The engine finds the rest by comparing.
     */
    bool polls;

    /* ---- Without a connection ---- */

    /* Checks source.url (ERROR_USAGE), and gives it without any password, and the database that it names. */
    bool (*describe)(const struct options *options, char **safe_url, char **database, struct error *err);
    /*
     * Optional. Whether rows are messages: OP_INSERT rows of tables without a key, which are appended unless a rule
     * gives one. Under such a key, a message whose document is NULL deletes its row.
     */
    bool (*gives_messages)(const struct options *options);
    /* Whether position `a` includes every commit that `b` does. */
    bool (*covers)(const char *a, const char *b);
    /* Optional. A shorter position that means the same for this one table. */
    char *(*narrow)(const char *position, const struct schema *table);
    /* Whether a scan in `snapshot` sees the work of a committed transaction from the stream. */
    bool (*sees)(const char *snapshot, uint64_t transaction);
    /*
     * Compares a table as it is followed with a fresh description that has its identity. `*reason` is a constant text,
     * set for SCHEMA_SHRUNK and SCHEMA_CHANGED.
     */
    enum schema_change (*compare)(const struct schema *old, const struct schema *now, const char **reason);
    /* Where `polls`: those of its fields that a comparison needs, which the caller releases; or NULL for all. */
    const struct schema *(*compared_fields)(const struct source_config *config, const struct schema *table);
    /* Optional. The foreign keys through which an EVENT_CASCADE can reach the table. */
    struct references (*references)(const struct schema *table, struct arena *arena);

    /* ---- Sessions. Every wait ends with ERROR_CANCELLED once `cancel` (which may be NULL) is set. ---- */

    bool (*open)(const struct source_config *config, const struct latch *cancel, struct source **source,
                 struct error *err);
    void (*close)(struct source *source);
    /* What tells this database from every other, and stays the same across restarts and failovers. */
    bool (*identify)(struct source *source, char **identity, struct error *err);
    /* Reports on the server, the role and the given tables. With `fix`, mends what the role is allowed to. */
    bool (*check)(struct source *source, const schema_list *tables, bool fix, struct report *report, struct error *err);
    /* Appends the selected user tables as they are now. One that cannot be synced has a `problem`. */
    bool (*tables)(struct source *source, struct selector selector, schema_list *tables, struct error *err);

    /* ---- What the task keeps in the source so that its log is retained ---- */

    /* Fails, with the fix, unless the server and role can stream. With `fresh`, also if the task's name is in use. */
    bool (*admit)(struct source *source, bool fresh, struct error *err);
    /*
     * Starts retaining the log of `tables`, replacing whatever the task with this `task_id` had there. Every later
     * query sees the commits that `position` covers, and the stream holds all the others.
     */
    bool (*enlist)(struct source *source, const char *task_id, const schema_list *tables, char **position,
                   struct error *err);
    /*
     * Optional. The position that a source.start other than "now" stands for. Tables that are described now are
     * followed from it, so the stream gives no boundary until it has reported any that was different then.
     */
    bool (*seek)(struct source *source, const char *start, char **position, struct error *err);
    /* Adds one table to those logged, if need be, and describes it afresh. ERROR_STALE if it is gone. */
    bool (*include)(struct source *source, const struct schema *table, const struct schema **fresh, struct error *err);
    /* Stops logging a table, where that is the task's to decide. One that is gone is no error; one that is busy is
     * ERROR_STALE. */
    bool (*exclude)(struct source *source, const struct schema *table, struct error *err);
    /* A sentence on what the task keeps in the source and how much log that retains; NULL if nothing. */
    bool (*retained)(struct source *source, char **sentence, struct error *err);
    /* Optional. That log's size, or -1 if there is none. */
    bool (*retained_bytes)(struct source *source, int64_t *bytes, struct error *err);
    /* Removes all that the task created, and says what that was. Refuses while a stream is open on it. */
    bool (*retire)(struct source *source, char **sentence, struct error *err);

    /* A position that covers every commit visible now, and that the stream reaches even if the source stays idle. */
    bool (*locate)(struct source *source, char **position, struct error *err);
    /* Optional. Waits until each transaction that is writing to the table has ended, and is visible if it committed. */
    bool (*await_writers)(struct source *source, const struct schema *table, struct error *err);
    /* Optional. Waits until queries see these committed transactions from the stream. */
    bool (*await_visible)(struct source *source, const uint64_t *transactions, size_t count, struct error *err);
    /*
     * Optional. Whether queries on `replica` see every commit that `position` covers. Fails if it is not a replica of
     * `origin`, has commits that this lacks, or may leave out changes to these tables. Its keys are in replica_keys.h.
     */
    bool (*has_applied)(struct source *replica, struct source *origin, const schema_list *tables, const char *position,
                        bool *applied, struct error *err);

    /* ---- Copies. A table that no longer matches `table` or its plan is ERROR_STALE. ---- */

    /*
     * Freezes a view that any session can scan in, until `thaw` or `close` on this one. It is of the whole database if
     * `table` is NULL, and otherwise need serve, in `scan` and `sees`, only that table.
     */
    bool (*freeze)(struct source *source, const struct schema *table, char **snapshot, struct error *err);
    bool (*thaw)(struct source *source, struct error *err); /* optional */
    bool (*plan)(struct source *source, const struct schema *table, struct chunking chunking, struct plan *plan,
                 struct error *err);
    /* Reads a chunk as it is in `snapshot`, or as it is now if that is NULL. After a failure, close the session. */
    bool (*scan)(struct source *source, const struct schema *table, const char *chunk, const char *snapshot,
                 struct sink sink, struct error *err);
    /* Optional. The same as it is now, with batches in `fields`, which has some of the table's. */
    bool (*scan_fields)(struct source *source, const struct schema *table, const struct schema *fields,
                        const char *chunk, struct sink sink, struct error *err);
    /* Reads the rows that have these keys now. A table that stays locked is ERROR_STALE. The session stays usable after
     * ERROR_STALE and ERROR_TABLE. */
    bool (*fetch)(struct source *source, const struct batch *keys, struct sink sink, struct error *err);

    /* Where `replays`: up to `count` of the table's changes from a source.start on. It leaves no trace. */
    bool (*sample)(struct source *source, const struct schema *table, const char *start, int64_t count,
                   struct sink sink, struct error *err);

    /* ---- The stream: committed changes only, in commit order ---- */

    /* Proves that the log continues from `from`, or fails with ERROR_LOG_LOST. */
    bool (*stream_open)(const struct source_config *config, const char *from, const struct latch *cancel,
                        struct source_stream **stream, struct error *err);
    void (*stream_close)(struct source_stream *stream);
    /*
     * Delivers the table's changes, with the tag, from the next transaction that begins and that `after` does not
     * cover. Keeps a reference to `table`. A table that the stream has under that identity is reported as stale.
     */
    void (*follow)(struct source_stream *stream, const struct schema *table, const struct follow *how);
    /* Takes effect at once; rows not yet delivered are dropped. An unknown tag is no error. */
    void (*unfollow)(struct source_stream *stream, uint64_t tag);
    /*
     * Only where `replays`, before the first read. The selection has changed, so the stream goes back to give an
     * EVENT_TABLE for each table that it passed over in earlier runs, ahead of any boundary.
     */
    void (*recall)(struct source_stream *stream);
    /*
     * The catalog, read before `by`, had the table as `now`; or, if that is NULL, no selected table with its identity.
     * Unless the stream has meanwhile given the table an EVENT_SCHEMA after `known`, or ended it, it does so at the
     * first point between transactions that covers `by`, ahead of any boundary there. `known` is the very schema of the
     * last `follow` or EVENT_SCHEMA that the caller has seen. Keeps references.
     */
    void (*expect)(struct source_stream *stream, uint64_t tag, const struct schema *known, const struct schema *now,
                   const char *by);
    /*
     * Asks for a boundary at the first point between transactions that covers `at_least`, replacing the last such
     * request. NULL asks, independently, for one at the next such point.
     */
    void (*cut)(struct source_stream *stream, const char *at_least);
    /* Whether it has rows that only a boundary or a full batch would bring out. Optional if none wait for long. */
    bool (*holds_rows)(struct source_stream *stream);
    /* Gives the next event, or EVENT_IDLE after about `timeout_ms` or soon after `wake` is set. */
    bool (*read)(struct source_stream *stream, const struct latch *wake, int timeout_ms, struct event *event,
                 struct error *err);
    /*
     * Optional. Lets the source drop its log up to `durable`, and never further. Also the keep-alive: call it at least
     * twice a second while not reading.
     */
    bool (*confirm)(struct source_stream *stream, const char *durable, struct error *err);
};
