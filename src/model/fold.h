/* Reduces a batch of changes to their net effect: which stored rows go, and which of the batch's rows stay. */
#pragma once

#include "model/key.h"

#define FOLD_EVERY_ROW UINT32_MAX

struct fold {
    /*
     * The distinct keys, sorted. Each one's `row` is how many stored rows it removes, or FOLD_EVERY_ROW, and its `file`
     * is a row of the batch that has it.
     */
    struct key_entry *keys;
    uint32_t key_count;
    uint32_t *survivors; /* rows of the batch, ascending */
    uint32_t survivor_count;
    uint32_t *previous; /* for fold_origin; NULL if the batch has no absent cell */
};

void fold_batch(const struct batch *batch, uint64_t seed, struct fold *fold);
void fold_free(struct fold *fold);

enum origin_kind {
    ORIGIN_BATCH,  /* `index` is a row of the batch */
    ORIGIN_STORED, /* in the row stored under `keys[index]`, if there is one */
    ORIGIN_NONE,   /* the value is unknown, or the row was removed before it was updated */
};

struct origin {
    enum origin_kind kind;
    uint32_t index;
};

/* Where a survivor's cell has its value, looking back through earlier updates and key changes if it is absent. */
struct origin fold_origin(const struct fold *fold, const struct batch *batch, uint32_t row, uint32_t column);
