/* What the files of the SQL target share. Locks are as target.h's threads need them. */
#pragma once

#include <pthread.h>

#include "base/map.h"
#include "target/sql/rows.h"

/* A table that holds chunks of one copy, beside the table that they are for. Only its maker adds rows to it. */
struct shadow {
    struct relation relation;
    char *purpose;   /* equal for chunks that can share it; NULL once it takes no more */
    unsigned users;  /* open stages, and sealed chunks that are not discarded */
    unsigned chunks; /* that may have left rows in it */
};

struct target {
    const struct dialect *dialect;
    const struct target_config *config;
    const char *own_space; /* that has the bookkeeping */
    struct arena arena;

    /* The record, as loaded or last committed. */
    int64_t epoch, version;
    bool claimed;

    bool has_met_sources, knows_sources; /* the latter if all have answered */
    text_list source_spaces;             /* of this database that the task reads; "" stands for all */
    bool has_leftovers;
    struct texts leftovers; /* the task's work tables, when it first looked */

    /* All that changes live rows is in one transaction on `main`. `side` is for the rest, and commits at once. */
    pthread_mutex_t lock;
    struct link main, side;
    bool in_transaction, has_read_shadows;
    bool has_main; /* if it is lost, its session may still hold locks, and only a new claim ends that */
    ARRAY(struct target_table *) touched; /* by the transaction */
    struct spool journal;                 /* the rows of all writers' steps */
    size_t step_count;

    pthread_mutex_t pool_lock; /* for the rest */
    ARRAY(struct link *) idle;
    ARRAY(struct shadow *) shadows;
    int32_t last_chunk;
};

struct target_table {
    struct target *target;
    const struct schema *schema;
    uint32_t shard_id, order_id;
    bool appends, omits_before, adopted;

    /* Where its rows are. A new table is under a work name until its first commit, and nowhere until it is needed. */
    struct relation home;
    bool is_new;
    bool displaces;                   /* then its name is another table's, which goes */
    bool home_is_shadow;              /* and so belongs to the chunks */
    bool lacks_index;                 /* and an attempt to make it has failed */
    const struct schema *conformed;   /* the last that `home` was made fit for */
    char *listed_space, *listed_name; /* of its row in the bookkeeping; or NULL */
    char *mark;
    char *fingerprint; /* of `home`, when a transaction last used it */

    ARRAY(struct target_writer *) writers;
    bool is_touched;
};

enum step_kind {
    STEP_CHANGES,
    STEP_REPLACE,
    STEP_FILL,
};

/* Something that a writer has been told, kept until its commit so that it can be done again after a rollback. */
struct step {
    enum step_kind kind;
    const struct schema *schema;
    struct spooled changes;
    text_list reverted; /* shards whose rows in `changes` do not count */
    char *shard;        /* of the other kinds; or NULL */
    text_list tokens;
    enum keeping keeping;
    struct batch *values;
    uint32_t unless_id;
    bool is_reported; /* its orphans and refused rows, of which there were `left_out` */
    uint32_t left_out;
};

struct target_writer {
    struct target_table *table;
    struct batch *buffer;
    ARRAY(struct step) steps;
    size_t applied; /* of them, in the open transaction */
    struct batch *orphans, *refused;
    bool may_have_orphans; /* in steps that are not reported */
    text_list spent;       /* the tokens of a shadow that has become the table */
};

/* One step at work, in the transaction. */
struct applying {
    struct target_table *table;
    struct link *link;
    struct batch *orphans, *refused; /* in the step's schema */
};
