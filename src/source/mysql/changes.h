/* From table maps and rows events to batches. */
#pragma once

#include "source/mysql/followed.h"
#include "source/mysql/log_event.h"

struct mapping {
    uint64_t id;
    struct watched *watched; /* or NULL */
};

/* Set `set` and zero the rest to start. */
struct changes {
    struct followed_set *set;
    ARRAY(struct mapping) mappings; /* of the present statement */
    struct image_cell *cells;       /* room for three images */
    size_t room;
    struct buffer inflated;
};

bool changes_take_map(struct changes *changes, struct log_event *event, struct error *err);
bool changes_take_rows(struct changes *changes, struct log_event *event, struct error *err);
void changes_free(struct changes *changes);
