/*
 * The task's record: all that a restart needs, as entries that the target stores.
 *
 *   task                    the header
 *   table/<n>               a table's state, schema and running copy
 *   table/<n>/position      where the table was last committed
 *   table/<n>/chunk/<i>     a finished chunk of that copy
 *   table/<n>/held/<i>      the name of a parcel of its held changes
 */
#pragma once

#include "engine/owner.h"
#include "target/target.h"

enum table_state {
    TABLE_COPYING, /* for the first time */
    TABLE_STREAMING,
    TABLE_STALE, /* readers keep the last good state while it is copied again */
    TABLE_BLOCKED,
    TABLE_REMOVED,
    TABLE_COPIED, /* by a task that reads no log */
};

const char *table_state_name(enum table_state state);

/* When the oldest commit that is not in the target happened: 0 if there is none, and -1 if that is unknown. */
struct lag {
    int64_t task_us;
    int64_t stream_us; /* leaving out tables that are being copied */
};

#define UNKNOWN_LAG ((struct lag){-1, -1})

struct record_header {
    char *task_id;
    char *source_url, *source_identity;
    char *position; /* where the stream resumes; NULL until the source retains its log */
    bool enlisted;  /* the task may have created something in the source */
    bool retired;
    struct owner owner;
    bool running;
    int64_t heartbeat_us;
    struct lag lag;
    char *waiting_on, *failure;
};

struct chunk_record {
    char *range;
    char *token; /* NULL until it is finished */
    /* Not stored: see tables_record_chunks. */
    char *seen_by;
    bool recorded;
};

struct copy_record {
    char *id;    /* NULL when no copy is under way */
    char *after; /* changes past this position are held */
    bool resumable;
    bool empty; /* by the user's choice no rows are read */
    ARRAY(struct chunk_record) chunks;
    text_list parcels;
    int64_t stand_ins;
};

struct table_record {
    uint32_t number;
    const struct schema *schema; /* as the source last described it */
    enum table_state state;
    char *reason;
    char *position;
    int64_t since_us;
    bool partial; /* it began empty, and has only the rows that changed since */
    int64_t stand_ins, copies;
    struct copy_record copy;
};

struct record {
    bool exists;
    struct record_header header;
    ARRAY(struct table_record *) tables; /* by number */
};

/* Loads into a zeroed record, which the caller frees in any case. */
bool record_load(const struct target_driver *driver, struct target *target, struct record *record, struct error *err);
void record_free(struct record *record);

typedef ARRAY(const struct table_record *) table_record_list;

/* Appends the tables that a user named, as "schema.table" or an unambiguous "table"; with no names, all. */
bool record_find_tables(const struct record *record, const text_list *names, table_record_list *tables,
                        struct error *err);

void copy_record_clear(struct copy_record *copy);

/* Entries for the next commit, where later ones override earlier ones. Zero the struct to start. */
struct record_changes {
    ARRAY(struct entry) entries;
    struct arena arena;
};

void record_put_header(struct record_changes *changes, const struct record_header *header);
void record_put_table(struct record_changes *changes, const struct table_record *table);
void record_put_position(struct record_changes *changes, const struct table_record *table);
void record_put_chunk(struct record_changes *changes, const struct table_record *table, size_t index);
void record_put_parcel(struct record_changes *changes, const struct table_record *table, size_t index);
/* Removes the chunks and parcels of the table's copy. */
void record_drop_copy(struct record_changes *changes, const struct table_record *table);
void record_changes_clear(struct record_changes *changes);

static inline struct entry_list record_entries(const struct record_changes *changes)
{
    return (struct entry_list){changes->entries.items, changes->entries.count};
}
