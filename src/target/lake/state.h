/* What the lake's files share: the open lake, an attached table, and a writer of it. */
#pragma once

#include <pthread.h>

#include "target/lake/key_index.h"
#include "target/lake/layout.h"
#include "target/lake/output.h"
#include "target/lake/record_table.h"
#include "target/lake/shelf.h"

/* Table properties and snapshot summaries. */
#define TASK_PROPERTY "calve.task"
#define MARK_PROPERTY "calve.mark"
#define ROWS_SUMMARY "calve.rows"

struct postponed_sweep {
    struct iceberg_table *table;
    data_file_list staged;
};

struct target {
    const struct target_config *config;
    struct storage *storage;
    struct catalog *catalog;
    bool is_remote;       /* one of those two is, so requests cost mostly waiting */
    unsigned concurrency; /* for work on many tables that mostly waits for them */
    struct record_table record;
    struct intent *intent; /* or NULL; see intent.h */
    struct shelf shelf;
    ARRAY(struct postponed_sweep) sweeps; /* see strays.c */
    bool claimed;
    struct target_writer *_Atomic buffer_keeper; /* see changes.c */
    _Atomic int64_t buffer_kept_ms;
    atomic_bool has_head_start; /* one of its writers; see head_start.h */
    atomic_uint filling_threads;
};

/* Which rows of files with several shards are whose. See shards.c. */
struct shard_cache {
    struct map by_path;
    ARRAY(struct file_shards *) files;
    size_t bytes;
};

struct target_table {
    /* These never change, so stages on other threads may read them. */
    struct target *lake;
    const struct partition_spec *spec;
    uint32_t shard_id, order_id; /* the caller's */
    bool appends, omits_before;

    pthread_mutex_t layout_lock; /* held to change `layout`, and by stages to retain it */
    const struct layout *layout;
    uint32_t last_field_id; /* the highest that any file or layout may have */

    struct iceberg_table *iceberg;
    struct company *company;        /* or NULL; see company.h */
    const struct schema *published; /* the committed schema; NULL under a new lineage */
    bool altered;                   /* the layout may differ from the committed one */
    char *mark;                     /* the committed one, if it can be trusted */
    struct file_set files;
    struct key_index index;
    struct shard_cache shards;
    ARRAY(struct target_writer *) writers;
};

struct target_writer {
    struct target_table *table;
    struct batch *buffer, *orphans; /* in the layout's shape; or NULL */
    struct head_start *head_start;  /* or NULL */
    struct map cutoffs;             /* see changes.c */
    struct arena arena;             /* of the cutoffs */
};

/* ---- In table.c ---- */

/* Says where its files and its cache go, and makes it the table's. Takes over the reference, also on failure. */
bool table_use_layout(struct target_table *table, struct layout *layout, uint64_t home, struct error *err);
bool table_create_spec(const struct layout *layout, const struct table_plan *plan, const struct partition_spec **spec,
                       struct error *err);
/* For rows in `layout->stored`. */
struct output_plan table_output_plan(const struct target_table *table);
/* The same for a layout that the table has had. Any thread. */
struct output_plan layout_output_plan(const struct target_table *table, const struct layout *layout);
/* From now on new files go to the location that a commit has given the table. */
void table_follow_rename(struct target_table *table);
/* Finishes the output, and moves its files into the table: as the writer's, or for the next commit if that is NULL. */
bool table_join_output(struct target_table *table, const struct target_writer *writer, struct output *output,
                       struct error *err);
/* Drops and frees the data files and delete files that are marked `leaving`, in one pass. */
void table_drop_leaving(struct target_table *table);
/* Reads the committed files, unless the writer has replaced them all. */
bool table_load_files(struct target_table *table, const struct target_writer *writer, struct error *err);
/* Also makes the key index cover every row that the writer has. */
bool table_load_index(struct target_table *table, const struct target_writer *writer, struct error *err);
