/*
 * What the engine needs from the place that copies go to. A driver is a constant table, and never retries.
 *
 * Arguments are borrowed for the call. One thread at a time makes calls, except where a call says otherwise. After a
 * failed commit, close the target and believe only what a new one loads.
 */
#pragma once

#include "base/options.h"
#include "base/report.h"
#include "model/batch.h"
#include "model/partition.h"

struct target;
struct target_table;  /* one table, which several source tables may feed */
struct target_writer; /* changes to it that are not committed yet, from one connection to the source */
struct target_stage;  /* one chunk of a copy on its way into files that no reader sees */
struct target_view;   /* one committed state of a table, for reading */

/* The space of the task's own tables, such as that of its rejected rows. */
#define TARGET_OWN_SPACE "calve_meta"

/* How the names of the tables begin that a driver makes for its own work. No task syncs those. */
#define TARGET_WORK_PREFIX "_calve_"

/* The mark that `attach` gives for a table that may have only a part of its last commit. */
#define TARGET_MARK_GAP "gap"

/* Where the rows come from, for a target that may be the very same database. */
struct target_sources {
    const char *driver; /* NULL if the task has no source */
    size_t count;
    const struct options *(*options)(const void *self, size_t index);
    bool (*selects)(const void *self, const char *space, const char *name);
    const void *self;
};

/* The first option of every driver. */
#define TARGET_EXISTING_OPTION                                                                                   \
    {                                                                                                            \
        "target.existing", OPTION_CHOICE, "refuse", "What to do with a target table that Calve did not create.", \
            "refuse|adopt|replace"                                                                               \
    }

#define TARGET_BATCH_OPTION                                                                                 \
    {                                                                                                       \
        "target.batch_rows", OPTION_COUNT, "auto", "The most rows in one request to the target.", "auto", 1 \
    }

/* Outlives the target. */
struct target_config {
    const struct options *options; /* target.url and the driver's own */
    const char *task;              /* NULL for a target that is only looked at */
    unsigned threads;
    size_t writer_memory; /* for each stage, and each table while it is flushed */
    bool takes_changes;   /* false if tables will only ever be replaced */
    struct target_sources sources;
    const char *whole; /* if `task` is a share of a task, the name of that; else NULL */
    unsigned share;    /* and its number, from 1 */
};

/* One line of the task's record. In a commit, a NULL value removes it. */
struct entry {
    const char *key, *value;
};

struct entry_list {
    const struct entry *items;
    size_t count;
};

/* What holds a table's name in the target. */
enum occupant {
    OCCUPANT_NONE,
    OCCUPANT_OWN,      /* a table of this task */
    OCCUPANT_ADOPTED,  /* someone else's, which keeps its rows and its layout */
    OCCUPANT_REPLACED, /* someone else's, which the first commit replaces */
    OCCUPANT_SHARED,   /* a table with `company`, in which this share has nothing yet */
};

/*
 * Field ids are the caller's. They mean something only within a lineage, which is `schema->table`: the first commit
 * under a new lineage replaces all rows, all columns and the partitioning, unless it adopts the table. Fields keep
 * their values for as long as they keep their ids. A field that other engines have added is left alone.
 */
struct table_plan {
    const struct schema *schema;             /* with the table's name in the target */
    const struct partition_term *partitions; /* an adopted table keeps its own */
    size_t partition_count;
    bool adopts; /* under a new lineage, the ids that `admit` gave are those columns, and the rows stay */
    /* A string field of the key, which names the source table of each row; or 0, and then every `shard` is NULL. */
    uint32_t shard_id;
    /* Every written row is added, whatever its op. The key serves only absent cells and `replace`. */
    bool appends;
    bool omits_before; /* with `appends`: OP_BEFORE rows are not added, and only give the old key */
    uint32_t order_id; /* with `appends`: a long field that is highest in the latest row of a key; or 0 */
    /*
     * Other shares of the task write to the table too, at any time. Every call then concerns just this share's rows,
     * ids, lineage and mark, and the shares' fields meet by name. Such a table is never renamed, dropped or adopted.
     */
    bool company;
    bool mirrors; /* it has just the rows that its source has, so an insert expects no row and an update one */
};

/* What becomes of a shard's rows when it is given a copy. Where keys repeat, rows pair off one to one. */
enum keeping {
    KEEP_NOTHING,
    KEEP_UNMATCHED, /* stored rows stay, unless the copy has their key */
    KEEP_STORED,    /* all stay, and copied rows whose key is stored are left out */
    KEEP_BOTH,
};

struct publish {
    struct target_table *table;
    struct target_writer *writer; /* or NULL, for a table that was only tidied or altered */
    const char *mark;             /* the engine's text for the state of the rows; NULL keeps the last */
    bool drops;                   /* the table leaves the target, with its files; detach it next */
    /* The entries that describe just its rows: those with one of these keys, alone or followed by '/'. */
    text_list subjects;
};

enum tidiness {
    TIDY_BUSY,  /* what a table needs so as not to get slower as it keeps changing */
    TIDY_QUIET, /* what is worth doing once it has stopped changing */
    TIDY_FULL,  /* no deletes, and no two small files */
    TIDY_PURGE, /* and nothing left of earlier states */
};

struct table_info {
    const char *space, *name;
    const char *task; /* its owner, or NULL */
    int64_t rows;     /* -1 if unknown */
};

struct target_driver {
    const char *name;
    const char *schemes; /* of its URLs; the driver that lists "file" also takes plain paths */
    const struct option *options;
    const char *caveat;      /* what users should know before they rely on it, or NULL. `check` can note others */
    bool flushes_early;      /* a flush is slow and its size matters little, so the stream had better go on meanwhile */
    bool keeps_native_types; /* so fields have `native`, in the source's words, where that type holds all values */
    bool shares_tables;      /* it takes plans with `company` */
    bool has_partitions;     /* it lays tables out as a plan's `partitions` say */
    /* Optional. How the native type starts of documents that it stores whole, as one field that `is_document`. */
    const char *documents;
    size_t checkpoint_bytes; /* of changes, past which it had better commit soon; or 0 */

    /* Optional. Checks target.url (ERROR_USAGE). `*space` is one that it names in place of the source's, or NULL. */
    bool (*read_url)(const struct options *options, struct arena *arena, const char **space, struct error *err);
    /* Optional. Whether it passes on the old values of changed rows, so that the stream had better give them. */
    bool (*shows_old_rows)(const struct options *options);
    /* Changes nothing. */
    bool (*open)(const struct target_config *config, struct target **target, struct error *err);
    void (*close)(struct target *target);
    /* Reports whether the task could write here. Leaves nothing behind. */
    bool (*check)(struct target *target, struct report *report, struct error *err);
    /*
     * Fails with ERROR_TABLE if a source table could not go to this name, or not with these field names; `wanted` may
     * have no fields. For OCCUPANT_ADOPTED the caller releases `*existing`, which has the columns; else it is NULL.
     */
    bool (*admit)(struct target *target, const struct schema *wanted, enum occupant *occupant,
                  const struct schema **existing, struct error *err);
    /* Optional. Deletes what this machine has cached for the task whose record is loaded. */
    void (*drop_cache)(struct target *target);

    /* ---- Looking, which needs no claim. Results live in `arena`. ---- */

    /* The names of the tasks that have a record here. */
    bool (*tasks)(struct target *target, text_list *names, struct error *err);
    /* Every table but the bookkeeping ones; with `only`, just those that a user who typed it could mean. */
    bool (*list)(struct target *target, const char *only, struct arena *arena, const struct table_info **tables,
                 size_t *count, struct error *err);
    /*
     * Optional. The caller releases an object with the table's `format` and `location`; the `entry` that a reader
     * opens; `columns` (name, type, required); `key`; `partition_by` (column, transform); and `snapshots`, newest first
     * (id, time, operation, rows, added_rows, data_files, delete_files, bytes). What is unknown of a snapshot is null.
     */
    bool (*describe)(struct target *target, const char *space, const char *name, json_t **description,
                     struct error *err);
    /*
     * Optional, where it beats a view. Gives `sink` an empty batch, for its schema, and then the committed rows. Unless
     * `enough` is 0, any that many of them will do.
     */
    bool (*scan)(struct target *target, const char *space, const char *name, size_t enough, struct sink sink,
                 struct error *err);
    /* The same rows in `*parts` pieces. The schema lives as long as the view, which is closed before the target. */
    bool (*view_open)(struct target *target, const char *space, const char *name, struct target_view **view,
                      const struct schema **schema, size_t *parts, struct error *err);
    /* Any thread, also during other calls. Batches are in `fields`, which has some of the view's. */
    bool (*view_read)(const struct target_view *view, size_t part, const struct schema *fields, struct sink sink,
                      struct error *err);
    void (*view_close)(struct target_view *view);
    /* The task's record, sorted by key; empty if there is none. After a claim it is as this handle last committed it.
     */
    bool (*load)(struct target *target, struct arena *arena, struct entry_list *record, struct error *err);

    /* ---- Parcels: named bytes beside the record, for held changes and for requests to the owner ---- */

    /* Names are a folder, '/', and letters, digits and '-'. A parcel is durable once a later commit has succeeded. */
    bool (*parcel_put)(struct target *target, const char *name, struct bytes content, struct error *err);
    bool (*parcel_get)(struct target *target, const char *name, struct buffer *content, struct error *err);
    bool (*parcel_list)(struct target *target, const char *folder, text_list *names, struct error *err);
    bool (*parcel_remove)(struct target *target, const char *name, struct error *err);

    /* ---- Writing ---- */

    /*
     * Raises the epoch, which fences the previous owner, and stores `entries`. ERROR_CONFLICT if the record has changed
     * since `load`.
     */
    bool (*claim)(struct target *target, struct entry_list entries, struct error *err);
    /*
     * Opens a table, which need not exist before its first commit. `*mark`, which the caller frees, is NULL unless the
     * table has this lineage and its rows and columns are as that commit left them; the schema may differ from the
     * committed one as for `alter`. ERROR_TABLE if the table cannot be this task's.
     */
    bool (*attach)(struct target *target, const struct table_plan *plan, struct target_table **table, char **mark,
                   struct error *err);
    /* Close its writers and end its stages first. Sealed chunks stay. */
    void (*detach)(struct target_table *table);
    /*
     * Gives the table the schema that its next commit publishes, whichever writer that is of. Fields may come, go, move
     * and be renamed, types may widen, and the key may change. A field that comes is NULL in existing rows, and one
     * that goes never returns. A type that the table has wider stays so. A new name, which `admit` found free, renames
     * the table. Buffered and staged rows stay good.
     */
    bool (*alter)(struct target_table *table, const struct schema *schema, struct error *err);

    /*
     * Batches that are staged or written may be in any schema that the table has had since it was attached: fields are
     * matched by id. Any thread may stage rows for an attached table, several at once.
     */
    struct target_stage *(*stage_open)(struct target_table *table);
    bool (*stage_write)(struct target_stage *stage, const struct batch *batch, struct error *err);
    /* Optional. As `refused`, for the last stage_write. */
    struct batch *(*stage_refused)(struct target_stage *stage);
    /* Both end the stage. The caller frees `*token`, which holds across restarts once a later commit has succeeded. */
    bool (*stage_seal)(struct target_stage *stage, char **token, struct error *err);
    void (*stage_abandon)(struct target_stage *stage);
    /*
     * Optional, as a pair. The first gives what another process needs to stage chunks for the table as it is now, which
     * the caller frees; or NULL if none can. With that and the table's plan, the second gives a table that serves only
     * stages and `detach`, and needs no claim. Its chunks are durable once sealed, and as good as the owner's own.
     */
    char *(*stage_describe)(struct target_table *table);
    bool (*stage_attach)(struct target *target, const struct table_plan *plan, const char *description,
                         struct target_table **table, struct error *err);
    /* Deletes a sealed chunk that was never given to `replace` in a commit, and that no record names any more. */
    void (*stage_discard)(struct target *target, const char *token);
    /*
     * Optional. Deletes what earlier owners wrote for the table, or for the record if it is NULL, and never committed;
     * but not the sealed chunks in `tokens`.
     */
    bool (*sweep)(struct target *target, struct target_table *table, const text_list *tokens, struct error *err);
    /* Optional. Whether `sweep` has work in a table that has just been attached, even if no owner has crashed. */
    bool (*needs_sweep)(const struct target_table *table);

    /*
     * A table with shards can have several writers, and each shard has one. Each writer is committed or closed on its
     * own, whatever the others have flushed. Closing drops what is uncommitted; sealed chunks stay.
     */
    struct target_writer *(*writer_open)(struct target_table *table);
    void (*writer_close)(struct target_writer *writer);
    /* Drops the uncommitted changes of one shard, whether buffered, flushed, filled or replaced. */
    bool (*revert)(struct target_writer *writer, const char *shard, struct error *err);

    /*
     * Buffers changes, to be applied in order. With a key, a row replaces every stored row that has its key, and the
     * absent cells of an OP_UPDATE keep what is stored under the old key. Where keys repeat, a delete removes one row.
     */
    void (*write)(struct target_writer *writer, const struct batch *batch);
    /* In bytes. Not 0 for as long as another flush has work to do. */
    size_t (*buffered)(const struct target_writer *writer);
    /*
     * Applies the buffer and frees it; publishes nothing. Distinct tables may be flushed at once. A row whose absent
     * cells cannot be found is not written, and unless the table appends, its key is left without a row. It comes back
     * in `*orphans` (else NULL), in the table's schema and with the ids that the caller gave.
     */
    bool (*flush)(struct target_writer *writer, struct batch **orphans, struct error *err);
    /*
     * Optional. Hands over the rows that the target would not take, or NULL. They are as orphans are, and each has one
     * bad cell with the reason, in the order of the rows.
     */
    struct batch *(*refused)(struct target_writer *writer);
    /*
     * Gives the shard these sealed chunks; with none and KEEP_NOTHING, it is emptied. That drops its buffered changes,
     * and any other `keeping` needs a flushed writer. ERROR_STALE if a chunk is unusable.
     */
    bool (*replace)(struct target_writer *writer, const char *shard, char *const *tokens, size_t count,
                    enum keeping keeping, struct error *err);
    /*
     * In a flushed writer, sets the fields of the one row of `values` in every row of the shard, except where the
     * boolean field `unless_id` is true (0 for none). Distinct tables may be filled at once.
     */
    bool (*fill)(struct target_writer *writer, const char *shard, const struct batch *values, uint32_t unless_id,
                 struct error *err);
    /*
     * Optional. Gives `sink` the rows that the shard has in a flushed writer, committed or not, in any order. Batches
     * have just the fields with these ids, in this order.
     */
    bool (*read)(struct target_writer *writer, const char *shard, const uint32_t *ids, uint32_t count, struct sink sink,
                 struct error *err);
    /*
     * Optional. If the table is so small that flushing or tidying it is all waiting, how many such tables are worth
     * working on at once; else 0.
     */
    unsigned (*overlap)(const struct target_table *table);
    /*
     * Optional. Rearranges the storage of a table, so that it stays fast to read; it may do nothing while a writer has
     * flushed changes. `tidy` takes at least one step, then stops at `deadline_ms` on the steady clock unless it is far
     * behind; if `*changed`, commit next. Distinct tables may be tidied at once.
     */
    bool (*is_untidy)(const struct target_table *table, enum tidiness wanted);
    bool (*tidy)(struct target_table *table, enum tidiness wanted, int64_t deadline_ms, bool *changed,
                 struct error *err);
    /*
     * Publishes distinct tables, their writers flushed, together with the entries: after a crash, either all of it
     * counts or none. A target that cannot promise that lets some of the tables count, each with the entries of its
     * `subjects`, and `load` then gives no other entry of the commit. ERROR_FENCED under a higher epoch, and
     * ERROR_CONFLICT if someone else changed a table. An owner may commit entries on a new handle, after just `load`.
     */
    bool (*commit)(struct target *target, const struct publish *tables, size_t count, struct entry_list entries,
                   struct error *err);
};
