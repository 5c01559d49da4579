/* The tables that a stream follows, the tables above them that it must watch, and the events that wait for the engine.
 */
#pragma once

#include "base/map.h"
#include "source/mysql/position.h"
#include "source/mysql/state.h"
#include "source/mysql/table_map.h"
#include "source/source.h"

struct transaction {
    uint64_t serial; /* counts the stream's transactions */
    uint64_t place;  /* of its start, which names it */
    int64_t time_us; /* of its commit */
    struct gtid gtid;
    bool has_gtid;
    bool known;  /* the position that the stream resumes from covers it */
    bool undone; /* it rolled back, which leaves only its changes to tables without transactions */
};

struct followed {
    const struct schema *schema;
    struct table_state state;
    uint64_t tag;
    bool old_rows, skips_cascades;
    struct log_point after;             /* unset once the stream is past it */
    uint64_t first_serial, last_serial; /* the first transaction that may change it, and the last that did */
    bool transactional, has_doubtful_labels;
    bool dropped;
    bool concerned;     /* within one statement */
    bool named_in_vain; /* by a statement that changed nothing, but may have hidden it from the catalog for a moment */

    struct batch *batch; /* NULL if no row waits */
    size_t batch_bytes;
    bool busy; /* its last batch was full */
};

struct dependent {
    struct followed *table;
    const struct link *link;
    /* Within one rows event. */
    bool reached;
    struct batch *parents;
};

/* What is known under one table name. It lasts as long as the set. */
struct watched {
    char *space, *name;
    struct followed *followed; /* or NULL */
    ARRAY(struct dependent) dependents;
    struct tally *tally;       /* or NULL; see tally.h */
    struct buffer description; /* the last table map that `map` was made of and matched against */
    struct table_map map;
};

/* Makes the character sets and collations of a table known. One that fails must end the stream. */
struct charset_loader {
    void (*load)(void *self, const struct table_state *state);
    void *self;
};

/* Set the first five members and zero the rest to start. */
struct followed_set {
    struct dialect server;
    const char *database; /* the only one that is listed, or NULL */
    struct charset_loader loader;
    const struct log_point *point;     /* where the stream is: before the transaction, if there is one */
    const struct log_point *described; /* unless unset, tables are described as they will be there */

    struct transaction transaction;
    bool catalog_changed; /* may have, since whoever reads this last cleared it */
    ARRAY(struct followed *) tables;
    ARRAY(struct watched *) watched;
    struct map by_name, by_tag;
    struct buffer key;
    size_t dropped, waiting_bytes;
    ARRAY(struct event) events;
    size_t next_event;
};

void followed_set_free(struct followed_set *set);
void followed_add(struct followed_set *set, const struct schema *schema, const struct follow *how);
void followed_remove(struct followed_set *set, uint64_t tag);
/* NULL unless it is still followed. */
struct followed *followed_with_tag(const struct followed_set *set, uint64_t tag);
/* NULL if nothing was ever watched under that name. */
struct watched *followed_find(struct followed_set *set, struct bytes space, struct bytes name);
/* Finds or adds it. Whoever joins it is matched against the next table map. */
struct watched *followed_watch(struct followed_set *set, const char *space, const char *name);
/* As my_state_parse, but loads the character sets, and fails without them. */
bool followed_read_state(const struct followed_set *set, const struct schema *schema, struct table_state *state);

/* Whether a point covers the present transaction. */
bool followed_point_covers(const struct followed_set *set, const struct log_point *point);
/* Whether the present transaction's changes to the table are to be delivered. Takes NULL. */
bool followed_is_live(struct followed_set *set, struct followed *table);
/* Reports a live table as stale. It stays valid, but not live, until followed_sweep. */
void followed_give_up(struct followed_set *set, struct followed *table, const char *format, ...) PRINTF_LIKE(3, 4);
/* Gives a table its last event, live or not: EVENT_DROP, or EVENT_STALE with a reason that it takes over. */
void followed_end(struct followed_set *set, struct followed *table, enum event_kind kind, char *reason);
/* Takes over an EVENT_SCHEMA, EVENT_DROP or EVENT_STALE for the table, which another replaces under its tag or none. */
void followed_evolve(struct followed_set *set, struct followed *table, struct event event);
void followed_give_up_all(struct followed_set *set, const char *reason);
void followed_sweep(struct followed_set *set);

/* Queues an event for the table, after its waiting rows. */
void followed_post(struct followed_set *set, struct followed *table, struct event event);
void followed_flush(struct followed_set *set, struct followed *table);
void followed_flush_all(struct followed_set *set);
/* Takes the oldest queued event, if there is one. */
bool followed_next(struct followed_set *set, struct event *event);
