/* The driver's `tables`, which is called at every checkpoint. It reads the catalog only when that may have changed. */
#pragma once

#include "source/source.h"

struct listed_name {
    const char *space, *name;
    bool selected;
};

/* The last answer, and all that it depends on. Zero it to start. */
struct listing {
    schema_list tables;
    char *snapshot, *digest; /* NULL if there is no answer */
    ARRAY(struct listed_name) names;
    struct arena arena;
};

void listing_clear(struct listing *listing);

bool listing_tables(struct source *source, struct selector selector, schema_list *tables, struct error *err);
