/*
 * What targets share that change rows in place, within one transaction. A driver gives a `row_store`, and begins its
 * target and its tables with the structs here. See "Targets that change rows in place" in docs/architecture.md.
 */
#pragma once

#include <pthread.h>

#include "model/batch_spool.h"
#include "target/target.h"

#define MOST_REFUSED 10000
/* From this on, an id stands for a column that no field feeds. */
#define FOREIGN_ID 0x80000000U

#define INPLACE_OPTIONS                                                                                               \
    TARGET_EXISTING_OPTION, {"target.password", OPTION_SECRET, NULL, "The password, as for source.password."},        \
        {"target.options", OPTION_MAP, NULL, "Connection settings, as for source.options."}, TARGET_BATCH_OPTION,     \
        {"target.on_duplicate", OPTION_CHOICE, "replace",                                                             \
         "When an insert finds a row with its key in a mirror: replace that, keep it, or take the new one for a bad " \
         "row.",                                                                                                      \
         "replace|keep|reject"},                                                                                      \
    {                                                                                                                 \
        "target.on_missing", OPTION_CHOICE, "insert",                                                                 \
            "When an update finds no row in a mirror: insert it, skip it, or take it for a bad row.",                 \
            "insert|skip|reject"                                                                                      \
    }

typedef ARRAY(uint32_t) row_list;
typedef ARRAY(struct field) field_list;

/* What the bookkeeping has on a table. All are texts, and any but the first three may be "". */
struct listed {
    const char *space, *name, *task;
    const char *mark;
    const char *layout; /* the driver's JSON */
    const char *chores; /* likewise, of what is left to do after its last commit; NULL if the layout has that */
};

typedef ARRAY(struct listed) listed_list;

struct inplace_target {
    const struct row_store *store;
    const struct target_config *config;
    pthread_mutex_t lock;                  /* for the transaction, where target.h lets threads meet */
    ARRAY(struct inplace_table *) touched; /* by the transaction */
    struct spool journal;                  /* the rows of all writers' steps */
    size_t step_count;
};

struct inplace_table {
    struct inplace_target *target;
    const struct schema *schema;
    uint32_t shard_id, order_id;
    bool appends, omits_before, mirrors, adopted;
    ARRAY(struct target_writer *) writers;
    bool is_touched;
    bool has_collided; /* an insert has found its key */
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
    bool follows_copy;  /* which may have seen some of the changes */
    text_list reverted; /* shards whose rows in `changes` do not count */
    char *shard;        /* of the other kinds; or NULL */
    text_list tokens;
    enum keeping keeping;
    struct batch *values;
    uint32_t unless_id;
    bool is_reported; /* its orphans and refused rows, of which there were `left_out` */
    uint32_t left_out;
};

/* One step at work, in the transaction. */
struct applying {
    struct inplace_table *table;
    struct batch *orphans, *refused; /* in the step's schema */
};

/* How a table can take rows of some schema. */
struct traits {
    bool finds_keys;     /* `remove` works; else rows are read, and removed by their locators */
    bool is_plain;       /* it keeps rows apart by just that key, exactly */
    bool upserts;        /* if it is plain: faster than it deletes and inserts */
    struct type locator; /* of what tells equal rows apart */
};

enum insertion {
    INSERT_ADDING,    /* rows that the target will not take go to `refused`, each with a bad cell */
    INSERT_CARRYING,  /* the same, with the unfed fields too */
    INSERT_REPLACING, /* the same, in place of rows with their keys */
};

/* Stored rows: those that equal one of `rows` in `fields`, and perhaps others. With no `probes`, all of the shard. */
struct selection {
    const char *shard;
    const struct batch *probes;
    row_list rows; /* distinct in those fields */
    const uint32_t *fields;
    uint32_t field_count;
    int64_t least_order; /* with `probes`: unless it is 0, rows of a lower order, or of none, may be left out */
    bool locks;          /* with `probes`: they are to be written back, so no change by others may come between */
};

/* Fields that are not read are NULL, and a value that its field cannot hold is a bad cell. */
struct wanted {
    const struct schema *schema;
    struct sink sink; /* makes no call on the store */
    bool keys_only;   /* all fields, where there is no key */
    bool locates;     /* the last field is for the locator */
};

struct row_store {
    bool carries_texts; /* the values of unfed columns can be read and written as text, whatever their type */
    /* With no `space`, all that the bookkeeping has. The caller frees `items`. */
    bool (*find_tables)(struct target *target, const char *space, const char *name, struct arena *arena,
                        listed_list *found, struct error *err);
    /* Makes the table fit for rows in this schema. It may roll the transaction back. */
    bool (*conform)(struct inplace_table *table, const struct schema *schema, struct error *err);
    /* Makes sure that the transaction is open, and calls inplace_touch. */
    bool (*enter)(struct inplace_table *table, struct error *err);
    /* Calls inplace_forget. */
    void (*roll_back)(struct inplace_target *target);
    /* Optional. Turns the last failure into one that leaves the other tables running, if it is about one. */
    void (*blame)(struct inplace_target *target, struct error *err);
    /* Optional. Makes the chunks the table, with no step, if they can be. */
    bool (*take_chunks)(struct inplace_table *table, char *const *tokens, size_t count, bool *taken, struct error *err);

    /* ---- Of a table that was entered ---- */

    struct traits (*traits)(const struct inplace_table *table, const struct schema *schema);
    /* Whether a selection can name any value of the field. */
    bool (*is_searchable)(const struct inplace_table *table, const struct field *field);
    /* Adds the columns that no field feeds, and whose values must outlive a change of their row. */
    void (*list_foreign)(const struct inplace_table *table, field_list *fields);

    bool (*insert)(const struct applying *work, const struct batch *batch, row_list rows, enum insertion how,
                   struct error *err);
    /* Gives up if the target refuses a row, and may have added others by then. */
    bool (*try_insert)(const struct applying *work, const struct batch *batch, row_list rows, bool *added,
                       struct error *err);
    /* Removes the rows that have these keys. */
    bool (*remove)(const struct applying *work, const struct batch *batch, row_list rows, struct error *err);
    bool (*remove_located)(const struct applying *work, const struct batch *locators, struct error *err);
    bool (*read)(struct inplace_table *table, struct selection selection, struct wanted wanted, struct error *err);
    /* At least about as many rows as the shard has. */
    bool (*count)(struct inplace_table *table, const char *shard, uint64_t *count, struct error *err);
    bool (*replace)(const struct applying *work, const struct step *step, struct error *err);
    bool (*fill)(const struct applying *work, const struct step *step, struct error *err);
};

struct inplace_target inplace_target(const struct row_store *store, const struct target_config *config);
void inplace_target_free(struct inplace_target *target);
struct inplace_table inplace_table(struct inplace_target *target, const struct table_plan *plan);
void inplace_table_free(struct inplace_table *table);

/* As in target.h. */
bool inplace_list(struct target *target, const char *only, struct arena *arena, const struct table_info **tables,
                  size_t *count, struct error *err);

/* Notes that the transaction uses the table. */
void inplace_touch(struct inplace_table *table);
/* Notes that the transaction has ended: writers then have nothing applied. */
void inplace_forget(struct inplace_target *target);
/* Rolls back if the transaction has used the table. */
void inplace_release(struct inplace_table *table);

/* The caller frees `items`. */
row_list all_rows(const struct batch *batch);
/* Adds a row to the orphans or the refused. It may have further fields, and unfed ones that are carried as text. */
void leave_out_row(struct batch *to, const struct batch *batch, uint32_t row);
/* Adds a row to `refused`, and blames a column. ERROR_TABLE past MOST_REFUSED. `err` has the cause. */
bool refuse_row(struct batch *refused, const struct batch *batch, uint32_t row, uint32_t column, struct error *err);
