/*
 * Finds out which of a table's columns the log means. It names them and does not number them, and the catalog may be
 * any number of changes ahead. But columns keep their order, are added at the end, and never come back; so there are
 * few ways to number a description between an earlier one and the catalog's. No I/O.
 *
 * Where several are left, the likeliest is taken and the others become its rivals. A later description often fits none
 * of those, which proves the choice right. While a rival lives, no row since the choice can be trusted.
 */
#pragma once

#include "source/postgres/state.h"

struct numbering {
    id_list numbers; /* one for each column of the description */
    uint32_t last_column;
};

/* Zero it to start. */
struct rivals {
    ARRAY(struct numbering) list;
    bool countless; /* there were too many to keep */
};

#define RIVALS_REASON "columns were dropped and added, and the log does not tell which of them some values belong to"

static inline bool rivals_live(const struct rivals *rivals)
{
    return rivals->list.count || rivals->countless;
}

void rivals_clear(struct rivals *rivals);

/*
 * Numbers the columns of `seen`, of which only names and types count, and which `transaction` wrote under. `old` is the
 * definition before it, with `rivals`, and `now` the catalog's or NULL. Returns false if no history explains it: the
 * numbers are then matched by name, or lie above MAX_COLUMNS. The caller frees them.
 */
bool align_columns(const struct definition *old, const struct definition *seen, const struct definition *now,
                   uint32_t transaction, struct rivals *rivals, id_list *numbers);
