/* The selected tables. A session keeps them for as long as the stream meets no statement that may change them. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "source/mysql/statement.h"
#include "source/source.h"

struct listed {
    struct table_name name;
    const struct schema *schema; /* NULL if it was not selected */
};

/* Zero it to start. */
struct listing {
    ARRAY(struct listed) tables;
    uint64_t edition; /* of the news before it was read, or 0 */
    int64_t expires_ms;
    struct arena arena;
    struct map work_tables; /* that were reported as left out */
};

void my_listing_free(struct listing *listing);

/* The source driver's call. */
bool my_listing_tables(struct source *source, struct selector selector, schema_list *tables, struct error *err);
