/* A table or partition as the log describes it, in a Relation message. */
#pragma once

#include "base/cursor.h"
#include "source/postgres/state.h"

struct logged_column {
    const char *name;
    uint32_t type, modifier;
    bool in_identity;
};

/* Zero it to start. Names are scrubbed to UTF-8. */
struct description {
    const char *space, *name;
    bool whole_rows; /* REPLICA IDENTITY FULL */
    struct logged_column *columns;
    uint32_t count;
    struct arena arena;
};

/* Replaces the description with the message's, from after the oid. A malformed one fails the cursor. */
void description_read(struct description *description, struct cursor *in);

/* Whether old rows of a leaf with this description can be found by the schema's key. */
bool description_logs_key(const struct description *description, const struct schema *schema);
/*
 * The field of each column, which the caller frees; or NULL if the changes of `relation` cannot be read under the
 * definition.
 */
uint16_t *description_bind(const struct description *description, const struct definition *table,
                           const struct relation_state *relation);
