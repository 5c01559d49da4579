/* A task's definition, from a file, the command line or both. Read-only once loaded, so any thread may use it. */
#pragma once

#include <stdio.h>

#include "source/source.h"
#include "target/target.h"
#include "task/rules.h"

/* Both lists end with NULL. */
struct drivers {
    const struct source_driver *const *sources;
    const struct target_driver *const *targets;
    /* Gives the driver for source.method: poll, of one that has a `poller`. */
    const struct source_driver *(*polling)(const struct source_driver *source, struct arena *arena);
};

struct task_input {
    const char *file;            /* YAML or JSON; or NULL */
    const char *source, *target; /* URLs from the command line, taken literally; or NULL */
    text_list include, exclude;  /* each replaces the file's list unless it is empty */
    text_list settings;          /* "key=value", applied last and in order */
    bool source_optional;        /* for commands that can work from a target alone */
};

enum read_mode {
    READ_BOTH,
    READ_FULL,
    READ_INCREMENTAL,
};

enum bad_row_policy {
    BAD_ROW_BLOCK,
    BAD_ROW_STOP,
    BAD_ROW_DIVERT,
    BAD_ROW_SKIP,
};

/* The label of source.url. */
#define SOLE_CONNECTION "default"

/* One of source.urls, or source.url. */
struct connection {
    const char *label;    /* letters, digits, '_' and '-' */
    const char *url;      /* with no password, so it may be printed and stored */
    const char *database; /* that the URL names */
    /* What the driver names things in the source after: the task's name, joined to any label but SOLE_CONNECTION. */
    const char *name;
    const struct options *options; /* the task's, with this source.url */
    struct selector selector;      /* the task's; in a share, just its tables of this connection */
    struct partition_choice partitions;
    /* The same as `options` and `url`, for the replica that copies read from; NULL without one. */
    const struct options *replica_options;
    const char *replica_url;
};

struct task {
    const char *name;                   /* NULL only when there is no source and no name was given */
    const struct source_driver *source; /* NULL only with `source_optional` */
    const struct target_driver *target;
    const struct connection *connections; /* in the file's order; none without a source */
    size_t connection_count;
    const char *target_url;
    const struct options *options;

    enum read_mode read;
    const char *start;       /* NULL for now */
    bool resync_on_log_lost; /* by default, not if any rule keeps history or deleted rows */
    enum bad_row_policy on_bad_row;
    unsigned copy_connections; /* "auto" is resolved here, and in `threads` */
    int64_t copy_rate;         /* rows a second; 0 for no limit */
    unsigned threads;
    size_t memory;
    int64_t checkpoint_interval_ms;
    unsigned max_restarts;
    unsigned shares; /* that it is to be divided into; 0 for as many as it has parts */

    const struct share *share; /* NULL unless it is one; see share.h */
    bool has_several;          /* connections, so their labels are part of names; in a share, the whole has */

    struct task_details *details;
};

/* Every failure is ERROR_USAGE, and names the line or flag, the cause and the fix. */
bool task_load(const struct drivers *drivers, const struct task_input *input, struct task **task, struct error *err);
void task_free(struct task *task); /* takes NULL */

/* Applies source.include and source.exclude. */
struct selector task_selector(const struct task *task);
/* Applies source.keys. */
bool task_takes_key(const struct task *task, bool has_key);
/* A text that changes just when source.include, source.exclude or source.keys does. It lives as long as the task. */
const char *task_selection(const struct task *task);
/* What the rules say about one source table, with texts and lists from `arena` or the task. It looks at no column. */
struct rules task_rules(const struct task *task, const struct connection *connection, const char *space,
                        const char *name, struct arena *arena);
/*
 * Fails with ERROR_USAGE if source.include or a rule's `match` gives a plain name, no pattern, that none of `tables`
 * has. They are those of all connections.
 */
bool task_check_names(const struct task *task, const schema_list *tables, struct error *err);
/* Whether one of those plain names is this table's. */
bool task_names_table(const struct task *task, const char *space, const char *name);
/*
 * Looks for a pattern of source.exclude or of a rule that matches nothing, but would match one of `tables` if it were
 * not for a slip such as its case. The first `listed` of them were just listed through the task's selector, and the
 * rest are those that the task has. Fails with ERROR_USAGE for a table that it does not have yet, and warns of any
 * other.
 */
bool task_check_patterns(const struct task *task, const schema_list *tables, size_t listed, struct error *err);
/* Whether that would fail or warn. It logs nothing. */
bool task_doubts_patterns(const struct task *task, const schema_list *tables, size_t listed);
/* Logs the names in a type_map that take no column of these tables. Such columns may come later, so it is no error. */
void task_warn_of_idle_types(const struct task *task, const schema_list *tables);

/* Prints every key with its default and help: as plain text, or as the Markdown of the reference page. */
void task_print_keys(const struct drivers *drivers, bool markdown, FILE *out);
