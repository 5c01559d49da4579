/* What the lake's files share: the open lake, and an attached table. */
#pragma once

#include "target/lake/key_index.h"
#include "target/lake/layout.h"
#include "target/lake/record_table.h"

/* Table properties and snapshot summaries. */
#define TASK_PROPERTY "calve.task"
#define MARK_PROPERTY "calve.mark"
#define SHARED_PROPERTY "calve.shares-folder"
#define ROWS_SUMMARY "calve.rows"

struct target {
    const struct target_config *config;
    struct storage *storage;
    struct catalog *catalog;
    struct record_table record;
    bool claimed;
    struct target_table *_Atomic buffer_keeper; /* see changes.c */
    int64_t buffer_kept_ms;
};

struct target_table {
    struct target *lake;
    /* These never change, so stages on other threads may read them. */
    char *location, *file_prefix;
    struct layout layout;
    struct key_cache cache;

    struct iceberg_table *iceberg;
    bool shares_folder; /* with a table that was renamed away, whose files would look like strays */
    struct file_set files;
    struct key_index index;
    struct batch *buffer; /* or NULL */
};
