/*
 * What the engine needs from the place that copies go to. A driver is a constant table, and never retries.
 *
 * Arguments are borrowed for the call. One thread makes all calls, except where a call says otherwise. After a
 * failed commit, close the target and believe only what a new one loads.
 */
#pragma once

#include "base/options.h"
#include "base/report.h"
#include "model/batch.h"

struct target;
struct target_table; /* one table with one schema, and the changes to it that are not committed yet */
struct target_stage; /* one chunk of a copy on its way into files that no reader sees */

/* Outlives the target. */
struct target_config {
    const struct options *options; /* target.url and the driver's own */
    const char *task;              /* NULL for a target that is only looked at */
    unsigned threads;
    size_t writer_memory; /* for each stage, and each table while it is flushed */
    bool takes_changes;   /* false if tables will only ever be replaced */
};

/* One line of the task's record. In a commit, a NULL value removes it. */
struct entry {
    const char *key, *value;
};

struct entry_list {
    const struct entry *items;
    size_t count;
};

/* `mark` is the engine's text for the source position that the table's rows reflect; NULL if it was only tidied. */
struct publish {
    struct target_table *table;
    const char *mark;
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

    /* Changes nothing. */
    bool (*open)(const struct target_config *config, struct target **target, struct error *err);
    void (*close)(struct target *target);
    /* Reports whether the task could write here. Leaves nothing behind. */
    bool (*check)(struct target *target, struct report *report, struct error *err);
    /* Fails with ERROR_TABLE if a table of this name could not be the task's. */
    bool (*admit)(struct target *target, const char *space, const char *name, struct error *err);
    /* Optional. Deletes what this machine has cached for the task whose record is loaded. */
    void (*drop_cache)(struct target *target);

    /* ---- Looking, which needs no claim. Results live in `arena`. ---- */

    /* The names of the tasks that have a record here. */
    bool (*tasks)(struct target *target, text_list *names, struct error *err);
    /* Every table but the bookkeeping ones; with `only`, just those that a user who typed it could mean. */
    bool (*list)(struct target *target, const char *only, struct arena *arena, const struct table_info **tables,
                 size_t *count, struct error *err);
    /* Gives `sink` one empty batch, for its schema, and then the committed rows in any order. */
    bool (*scan)(struct target *target, const char *space, const char *name, struct sink sink, struct error *err);
    /* The task's record as it is now, sorted by key; empty if there is none. */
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
     * Opens the table for rows of `schema`; it need not exist before its first commit. `*mark`, which the caller frees,
     * is NULL unless the committed rows have this schema and are as that commit left them. Without a mark, `replace`
     * must come before any write. ERROR_TABLE if the table is not this task's.
     */
    bool (*attach)(struct target *target, const char *space, const char *name, const struct schema *schema,
                   struct target_table **table, char **mark, struct error *err);
    /* Drops uncommitted changes. Sealed chunks stay. */
    void (*detach)(struct target_table *table);

    /* Any thread may stage rows for an attached table, several at once. */
    struct target_stage *(*stage_open)(struct target_table *table);
    bool (*stage_write)(struct target_stage *stage, const struct batch *batch, struct error *err);
    /* Both end the stage. The caller frees `*token`, which holds across restarts once a later commit has succeeded. */
    bool (*stage_seal)(struct target_stage *stage, char **token, struct error *err);
    void (*stage_abandon)(struct target_stage *stage);
    /* Deletes a sealed chunk that was never given to `replace` in a commit, and that no record names any more. */
    void (*stage_discard)(struct target *target, const char *token);
    /*
     * Optional. Deletes what earlier owners wrote for the table, or for the record if it is NULL, and never committed;
     * but not the sealed chunks in `tokens`.
     */
    bool (*sweep)(struct target *target, struct target_table *table, const text_list *tokens, struct error *err);

    /* From here on the table holds just these sealed chunks; with none, it is empty. ERROR_STALE if one is unusable. */
    bool (*replace)(struct target_table *table, char *const *tokens, size_t count, struct error *err);
    /*
     * Buffers changes, to be applied in order. With a key, a row replaces every stored row that has its key, and absent
     * cells keep what is stored under the old key. Without one, a delete removes one equal row.
     */
    void (*write)(struct target_table *table, const struct batch *batch);
    size_t (*buffered)(const struct target_table *table);
    /*
     * Applies the buffer and frees it; publishes nothing. Distinct tables may be flushed at once. Where a row has
     * absent cells and no stored row, its key is left without a row, and it comes back in `*orphans` (else NULL).
     */
    bool (*flush)(struct target_table *table, struct batch **orphans, struct error *err);
    /* Optional. Gives `sink` these fields of the rows that a flushed table has now, committed or not, in any order. */
    bool (*read)(struct target_table *table, const uint32_t *fields, uint32_t count, struct sink sink,
                 struct error *err);
    /*
     * Optional. Rearranges the storage of a table that has no uncommitted changes, so that it stays fast to read.
     * `tidy` takes at least one step, then stops at `deadline_ms` on the steady clock unless it is far behind; if
     * `*changed`, commit next. Distinct tables may be tidied at once.
     */
    bool (*is_untidy)(const struct target_table *table, enum tidiness wanted);
    bool (*tidy)(struct target_table *table, enum tidiness wanted, int64_t deadline_ms, bool *changed,
                 struct error *err);
    /*
     * Publishes flushed tables with their marks, and then or with them the entries. ERROR_FENCED under a higher epoch,
     * and ERROR_CONFLICT if someone else changed a table.
     */
    bool (*commit)(struct target *target, const struct publish *tables, size_t count, struct entry_list entries,
                   struct error *err);
};
