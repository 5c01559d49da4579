/* What the bookkeeping says of a table's collection: how it is, and how it is to be. For the target's own thread. */
#pragma once

#include "target/mongodb/books.h"

/* Zero it to start. */
struct layout {
    struct home home;            /* its form and UUID */
    const struct schema *wanted; /* the form and place that it is to have; NULL once it has them */
    bool adopted, drops;
    json_t *litter;    /* collections that go, each as [database, name, UUID]; or NULL */
    uint32_t order_id; /* as in its plan */

    /* While its fields get other names; see reform.h. */
    struct buffer reached;  /* {$literal: the last `_id` that is done}, or empty */
    struct buffer outdated; /* indexes, as a home has them */

    char *before;  /* while the home is a copy that is to replace one that others may write to: the layout of that */
    char *watched; /* with it: the resume token from which on the copy may lack their writes */
};

bool mongo_layout_parse(const char *text, struct layout *layout, struct error *err);
const char *mongo_layout_print(const struct layout *layout, struct arena *arena);
void mongo_layout_add_litter(struct layout *layout, struct place place, const uint8_t *uuid);
void mongo_layout_free(struct layout *layout);

/* Replaces the table's, in the transaction on `mongo`; and in one of its own. */
bool mongo_layout_book(struct target *target, struct mongo *mongo, struct listed listed, const struct layout *layout,
                       struct error *err);
bool mongo_layout_store(struct target *target, struct listed listed, const struct layout *layout, struct error *err);
