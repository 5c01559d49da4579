/* The rows of pgoutput's Insert, Update and Delete messages. */
#pragma once

#include "source/postgres/following.h"

/* Room for one message's tuples. */
struct tuples {
    struct wire_value old_row[MAX_COLUMNS], new_row[MAX_COLUMNS];
};

enum change_outcome {
    CHANGE_ADDED,      /* or malformed, which fails the cursor */
    CHANGE_NULL_KEY,   /* all of the row is logged, and its key holds a NULL */
    CHANGE_INCOMPLETE, /* the key, or the values, of the row are missing */
    CHANGE_OTHER_FORM, /* a type gained or lost its binary form */
};

/* Adds the rows of a message, from after its oid, to the decoder of a bound claim. After a problem, it has added none.
 */
enum change_outcome change_add(struct tuples *tuples, uint8_t action, uint32_t transaction,
                               const struct relation *relation, const struct claim *claim, struct cursor *in);
