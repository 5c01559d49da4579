/*
 * Where the absent cells of changes have their values, in a table that keeps every change: in an earlier row of the
 * batch, or in the latest stored row of the key. Link the rows, offer the stored rows of `keys`, and then trace.
 */
#pragma once

#include "model/fold.h"

struct latest {
    int64_t order;
    bool found;
    bool tied; /* several stored rows are equally late, so none counts */
};

struct history {
    const struct batch *changes;
    const struct column *orders; /* highest in the latest row of a key; or NULL, and then no stored row counts */
    /* Those whose stored rows may be needed, sorted. Each one's `file` is a row of the batch that has it. */
    ARRAY(struct key_entry) keys;
    struct latest *latest; /* for each key */

    uint32_t *previous;      /* for each row, the latest of those before it that have its key */
    uint32_t *key_of;        /* for each row that is asked about, its index in `keys` */
    struct origin **origins; /* for each column that has absent cells, those of its rows */
};

void history_link(struct history *history, const struct batch *changes, const struct column *orders, uint64_t seed);
/* Tells of a stored row of `keys[key]`, whose order is this cell. Returns whether it is the latest so far. */
bool history_offer(struct history *history, size_t key, const struct column *orders, uint32_t row);
void history_trace(struct history *history);
/* `self` is the history. The index of ORIGIN_STORED is into `keys`. */
struct origin history_origin(const void *self, uint32_t row, uint32_t column);
void history_free(struct history *history);
