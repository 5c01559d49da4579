/* What a statement, or a description from the catalog, makes of one followed table. It changes nothing itself. */
#pragma once

#include "source/mysql/state.h"
#include "source/source.h"

struct evolution {
    struct event event; /* without a tag; EVENT_IDLE if nothing changes */
    bool displaced;     /* it has another name, and its old one has gone, or is about to go, to another table */
    bool swapped;       /* a shadow has taken its place, and nothing but that one's logged rows is in doubt */
};

/* `parents` gives the tables above a new foreign key, as they were before the statement. */
struct evolution evolution_by_statement(const struct schema *table, const struct statement *statement,
                                        struct table_supply parents);
/* An EVENT_SCHEMA that takes `now` as it is, but with the ids of `table`; or else EVENT_STALE. */
struct event evolution_by_catalog(const struct schema *table, const struct schema *now, bool skips_cascades);
