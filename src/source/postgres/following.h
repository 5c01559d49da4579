/* The tables that a stream follows, the relations that their changes come from, and the events that wait. No I/O. */
#pragma once

#include "base/map.h"
#include "source/postgres/align.h"
#include "source/postgres/compare.h"
#include "source/postgres/decode.h"
#include "source/postgres/description.h"

struct expectation {
    bool pending;
    uint64_t by;
    const struct schema *now; /* or NULL */
};

struct followed {
    struct definition definition;
    struct rivals rivals;
    struct expectation expected;
    struct decoder decoder;
    uint64_t tag;
    bool old_rows;
    bool partial_rows;     /* a leaf has been seen to log less than whole old rows */
    uint64_t after;        /* the LSN before which commits are skipped */
    uint64_t begun;        /* how many transactions had begun when following started */
    size_t slot;           /* where it is in the list of followed tables */
    unsigned examinations; /* since its last change */
    size_t truncated;      /* its leaves in the TRUNCATE being read */
};

/* A relation has two for a while after it is attached or detached, as the log does not tell when that happened. */
struct claim {
    struct followed *table;
    bool leaf;
    bool examined;    /* the relation's description has been held against the catalog */
    uint16_t *fields; /* the field of each column; NULL until the description is bound to the table's definition */
};

/* A table or partition. The server describes it once, perhaps before we follow it, so every description is kept until
 * the relation is gone. */
struct relation {
    uint32_t oid;
    struct description description;
    ARRAY(struct claim) claims;
    uint32_t described_by; /* the transaction */
    uint64_t gone_by;      /* an LSN that its drop lies before, or 0 */
    bool root_known;
    uint32_t root; /* of one without claims: the table that the catalog had it as a partition of, or 0 */
};

struct queued {
    struct event event;
    struct followed *table; /* NULL for boundaries, and once the table is no longer followed */
};

/* Zero it to start. */
struct following {
    ARRAY(struct followed *) tables;
    ARRAY(struct relation *) relations;
    struct map table_by_oid, table_by_tag, relation_by_oid;
    size_t bystanders;    /* relations without claims that the catalog still had when it was last asked */
    size_t partitioned;   /* of `tables` */
    size_t pending_bytes; /* in their decoders */
    int64_t time_us;      /* of the events that are made now */
    ARRAY(struct queued) queue;
    size_t delivered; /* of `queue` */
};

void following_free(struct following *following);

/* The table is NULL if its stored description cannot be read, which makes it stale at once. */
struct followed *following_add(struct following *following, const struct schema *table, uint64_t tag);
/* Drops the table with its undelivered events. */
void following_remove(struct following *following, struct followed *table);
/* The same, and puts an EVENT_STALE or an EVENT_DROP in their place. */
void following_end(struct following *following, struct followed *table, enum event_kind kind, const char *reason);

/* Frees the relations that no table claims, and that were dropped before `lsn`. */
void following_forget_gone(struct following *following, uint64_t lsn);
/* Makes the relation if it is new. */
struct relation *following_relation(struct following *following, uint32_t oid);
struct claim *relation_claim(const struct relation *relation, const struct followed *table); /* or NULL */
/* Returns whether the relation's description fits the table's definition. */
bool claim_bind(struct claim *claim, const struct relation *relation);

/* Ends the examination of a relation's description. The table is stale unless that now fits it. */
void following_conclude(struct following *following, struct followed *table, const struct relation *relation);

/* Queues the rows that the table's decoder holds. */
void following_flush(struct following *following, struct followed *table);
/*
 * Follows a flushed table under a new definition, and queues the EVENT_SCHEMA. Takes over `definition` and `fill`.
 * Unless the columns stay as they are, no batch of the table may be waiting.
 */
void following_change(struct following *following, struct followed *table, struct definition *definition,
                      struct verdict verdict, struct batch *fill);
/* Queues an EVENT_SCHEMA that changes nothing but the rows. */
void following_restate(struct following *following, struct followed *table, enum row_effect effect, const char *reason);

static inline bool following_has_events(const struct following *following)
{
    return following->delivered < following->queue.count;
}

/* Gives the next event, if there is one. Its table is valid until the next call of any kind. */
bool following_next(struct following *following, struct queued *next);
