/* What the files of the MongoDB target share. Locks are as target.h's threads need them. */
#pragma once

#include "base/map.h"
#include "target/inplace/occupants.h"
#include "target/inplace/store.h"
#include "target/mongodb/home.h"

/* What a query found, on which later requests rest. */
struct premise {
    char *space, *name;
    struct buffer filter;
    uint64_t digest; /* of the documents, in any order */
    size_t after;    /* so many requests */
};

/* See transaction.h. */
struct transaction {
    struct mongo mongo;
    bool is_connected, is_open;
    int64_t began_ms, work_ms;      /* the latter is what its requests took */
    ARRAY(struct request) requests; /* since the last piece was committed */
    ARRAY(struct premise) premises; /* likewise */
    size_t bytes, operations;
    unsigned replays;

    int64_t undo_id; /* names the parcels that undo its pieces; 0 if the task's document is known to name none */
    int32_t pieces;
    bool must_undo;
};

struct target {
    struct inplace_target base;
    const struct target_config *config;
    const char *own_space; /* that has the bookkeeping */
    struct arena arena;

    /* The record, as loaded or last committed. */
    int64_t epoch, version;
    bool claimed;

    struct mongo side; /* never in a transaction */
    struct transaction transaction;
    struct overlap overlap;
    struct shadows shadows;

    pthread_mutex_t pool_lock;
    ARRAY(struct mongo *) idle;
};

struct target_table {
    struct inplace_table base;
    struct target *target;
    struct home stored;        /* as of the last commit. It does not exist before the first */
    ARRAY(struct home *) made; /* in the open transaction; the last has the rows */
    bool displaces;            /* its name is another collection's, which goes */
    uint8_t displaced[UUID_BYTES];
    bool stays_loose; /* rows that it has kept do not fit its new key */
    char *listed_space, *listed_name, *mark;
};

static inline struct target_table *table_of(const struct inplace_table *table)
{
    return (struct target_table *)table;
}

static inline struct home *home_of(const struct inplace_table *base)
{
    struct target_table *table = table_of(base);
    return table->made.count ? table->made.items[table->made.count - 1] : &table->stored;
}

static inline struct place book_place(const struct target *target, const char *name)
{
    return (struct place){target->own_space, name};
}

#define TASKS_BOOK TARGET_WORK_PREFIX "tasks"
#define ENTRIES_BOOK TARGET_WORK_PREFIX "entries"
#define PARCELS_BOOK TARGET_WORK_PREFIX "parcels"
#define RESCUED_BOOK TARGET_WORK_PREFIX "rescued"
#define TABLES_BOOK TARGET_WORK_PREFIX "tables"
