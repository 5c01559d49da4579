/*
 * Turns the messages of the pgoutput plug-in (protocol 1, binary values) into events. It does no I/O. One thread at a
 * time.
 */
#pragma once

#include "base/map.h"
#include "source/postgres/decode.h"
#include "source/postgres/position.h"

struct followed {
    const struct schema *schema;
    struct table_state state;
    struct decoder decoder;
    uint64_t tag;
    uint64_t after;   /* the LSN before which commits are skipped */
    uint64_t begun;   /* how many transactions had begun when following started */
    size_t slot;      /* where it is in the list of followed tables */
    size_t truncated; /* its leaves in the TRUNCATE being read */
};

struct pgoutput;

/* `end` is where the server's log ended when the stream started at `from`. */
struct pgoutput *pgoutput_create(struct position from, uint64_t end);
void pgoutput_destroy(struct pgoutput *output); /* takes NULL */

/* These are the source driver's calls of the same names. */
void pgoutput_follow(struct pgoutput *output, const struct schema *table, const struct follow *how);
void pgoutput_unfollow(struct pgoutput *output, uint64_t tag);
void pgoutput_expect(struct pgoutput *output, uint64_t tag, const struct schema *now);
void pgoutput_cut(struct pgoutput *output, const char *at_least);

/* Takes one message. Call pgoutput_next until it has nothing before each. A malformed one is ERROR_FAILED. */
bool pgoutput_read(struct pgoutput *output, struct bytes message, struct error *err);
/* The server has sent every commit before `lsn`, and with `idle` has no more. */
void pgoutput_advance(struct pgoutput *output, uint64_t lsn, bool idle);

/* Gives the next event, if there is one. For EVENT_ROWS, `*table` is valid until the next call of any kind. */
bool pgoutput_next(struct pgoutput *output, struct event *event, struct followed **table);
/* Stops following `table`, and puts an EVENT_STALE in place of its undelivered events. */
void pgoutput_give_up(struct pgoutput *output, struct followed *table, const char *reason);
