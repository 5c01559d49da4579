/*
 * The task's record: all that a restart needs, as entries that the target stores.
 *
 *   task                        the header; in a task that is divided into shares, nothing else
 *   connection/<c>              a connection's source and position
 *   table/<c>/<n>               a table's state, schema, placement, events and running copy
 *   table/<c>/<n>/position      where the table was last committed
 *   table/<c>/<n>/chunk/<i>     a finished chunk of that copy
 *   table/<c>/<n>/held/<i>      the name of a parcel of its held changes
 *
 * Tables are numbered in the order in which they came. Those that were forgotten leave gaps.
 */
#pragma once

#include "engine/owner.h"
#include "route/destination.h"

enum table_state {
    TABLE_COPYING, /* for the first time */
    TABLE_STREAMING,
    TABLE_STALE, /* readers keep the last good state while it is copied again */
    TABLE_BLOCKED,
    TABLE_REMOVED,
    TABLE_COPIED,  /* by a task that reads no log */
    TABLE_IGNORED, /* it was created later, and the policy leaves it out */
};

const char *table_state_name(enum table_state state);

/* When the oldest commit that is not in the target happened: 0 if there is none, and -1 if that is unknown. */
struct lag {
    int64_t task_us;
    int64_t stream_us; /* leaving out tables that are being copied */
};

#define UNKNOWN_LAG ((struct lag){-1, -1})

static inline int64_t lag_worse_us(int64_t a, int64_t b)
{
    return a && b ? MIN(a, b) : a + b;
}

struct record_header {
    char *task_id;
    bool retired;
    struct owner owner;
    bool running;
    int64_t heartbeat_us;
    char *failure;
    struct part_number part; /* that its owner is */
    int64_t started_us;      /* when that began */
    json_t *division;        /* of a task whose shares have all the rest, in records of their own; or NULL */
    char *whole;             /* in a share's record, the name of its task; or NULL */
};

struct chunk_record {
    char *range;
    char *token; /* NULL until it is finished */
    /* Not stored: see copy_record_chunks. */
    char *seen_by;
    bool recorded;
};

struct copy_record {
    char *id;    /* NULL when no copy is under way */
    char *after; /* changes past this position are held */
    const struct shape *shape;
    bool resumable;
    bool empty; /* by the user's choice no rows are read */
    ARRAY(struct chunk_record) chunks;
    text_list parcels;
    int64_t stand_ins;
};

/* What an edit of the task has done to a table. */
enum edit {
    EDIT_NONE,
    EDIT_MOVED,    /* it has no rows where it now goes */
    EDIT_REFORMED, /* its rows must be replaced */
    EDIT_REMOVED,  /* with its connection */
};

struct table_record {
    const char *connection;
    uint32_t number;
    char *space, *name;             /* which lag behind the schema's until a rename is carried out */
    char *rule_space, *rule_name;   /* that rules know it by, which an ignored rename leaves as they were */
    char *first_space, *first_name; /* once rules know it by another name; else NULL */
    const struct schema *schema;    /* as the source last described it */
    json_t *former_names;           /* of its columns, as steps/steps.h wants them; or NULL */
    struct placement placement;
    enum table_state state;
    char *reason;
    char *position;
    int64_t since_us;
    bool partial;     /* it began empty, and has only the rows that changed since */
    bool keeps_rows;  /* it has rows that the source does not, by the user's choice */
    bool dropped;     /* its rows are those of an earlier table of this name */
    bool accepts_gap; /* the user wants the copy that it awaits, even if the log has dropped changes that it lacks */
    char *owes_copy;  /* why it needs a copy, which waits until the stream has caught up with its definition; or NULL */
    uint32_t whole_to; /* if not 0: columns with higher ids lack values in stored rows, until that copy */
    int64_t stand_ins, copies, rejected;
    atomic_int_least64_t sequence;
    json_t *events; /* the latest changes of its definition, oldest first; or NULL */
    struct copy_record copy;
    enum edit edit; /* not stored */
};

/* Whether the task no longer does anything about the table. */
static inline bool table_is_out(const struct table_record *table)
{
    return table->state == TABLE_REMOVED || table->state == TABLE_IGNORED;
}

/*
 * Renames can leave several records with one name. It goes to the one that is in; or else to the one that has left rows
 * under it, which a new table of that name must replace.
 */
bool table_outranks(const struct table_record *table, const struct table_record *namesake); /* takes NULL */

static inline enum standing table_standing(const struct table_record *table)
{
    return table_is_out(table) ? STANDING_OUT : table->state == TABLE_STREAMING ? STANDING_STREAMING : STANDING_WAITING;
}

struct connection_record {
    char *label;
    char *url, *identity;
    char *position;  /* where the stream resumes; NULL until the source retains its log */
    char *selection; /* task_selection, as of the last complete survey */
    bool enlisted;   /* the task may have created something in the source */
    bool removed;    /* from the task */
    struct lag lag;
    char *waiting_on, *failure;
    ARRAY(struct table_record *) tables; /* in the order of their numbers */
    uint32_t next_number;                /* not stored */
};

struct record {
    bool exists;
    struct record_header header;
    ARRAY(struct connection_record *) connections;
};

/*
 * Loads into a zeroed record, which the caller frees in any case. Unless `only` is NULL, just the connection with that
 * label gets its tables.
 */
bool record_load(const struct target_driver *driver, struct target *target, const char *only, struct record *record,
                 struct error *err);
void record_free(struct record *record);
struct connection_record *record_find_connection(const struct record *record, const char *label); /* or NULL */
/* Adds it if need be. */
struct connection_record *record_connection(struct record *record, const char *label);
struct table_record *record_add_table(struct connection_record *connection, const struct schema *schema);
void table_record_free(struct table_record *table); /* once its connection no longer lists it */
void record_free_tables(struct connection_record *connection);
void copy_record_clear(struct copy_record *copy);

/* Entries for the next commit, where later ones override earlier ones. Zero the struct to start. */
struct record_changes {
    ARRAY(struct entry) entries;
    struct arena arena;
};

/* The key of the table's entry, and the start of its others. The caller frees it. */
char *record_table_key(const struct table_record *table);
void record_put_header(struct record_changes *changes, const struct record_header *header);
void record_put_connection(struct record_changes *changes, const struct connection_record *connection);
void record_put_table(struct record_changes *changes, const struct table_record *table);
void record_put_position(struct record_changes *changes, const struct table_record *table);
void record_put_chunk(struct record_changes *changes, const struct table_record *table, size_t index);
void record_put_parcel(struct record_changes *changes, const struct table_record *table, size_t index);
/* Removes the chunks and parcels of the table's copy. */
void record_drop_copy(struct record_changes *changes, const struct table_record *table);
/* Removes all entries of the table. */
void record_drop_table(struct record_changes *changes, const struct table_record *table);
void record_changes_clear(struct record_changes *changes);

static inline struct entry_list record_entries(const struct record_changes *changes)
{
    return (struct entry_list){changes->entries.items, changes->entries.count};
}
