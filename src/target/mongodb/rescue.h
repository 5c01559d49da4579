/*
 * What other programs have written, and Calve cannot leave in its collection, goes to RESCUED_BOOK. The task does not
 * run while any of that is there, so a crash cannot keep it from the user. All calls use the side connection.
 */
#pragma once

#include "target/mongodb/state.h"

enum rescued {
    RESCUED_DOCUMENT, /* as it was when a piece was taken back */
    RESCUED_CHANGE,   /* the event of a write to a collection that was then replaced */
    RESCUED_DOUBT,    /* the same collection's writes could not be looked for: {cause} */
};

/* It is durable on return. Doing it again adds nothing. */
bool rescue_keep(struct target *target, struct place place, enum rescued kind, struct bytes content, struct error *err);
/* Fails, with what the user is to do, if anything is kept. */
bool rescue_demand_none(struct target *target, struct error *err);
