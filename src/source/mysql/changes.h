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
    char *updated;                  /* the table that it names, if it is known to be an UPDATE; or NULL */
    struct image_cell *cells;       /* room for three images */
    size_t room;
    struct buffer inflated;
};

/* MariaDB can send each statement's text before its table maps. */
void changes_take_annotation(struct changes *changes, struct log_event *event);
void changes_end_statement(struct changes *changes);
bool changes_take_map(struct changes *changes, struct log_event *event, struct error *err);
bool changes_take_rows(struct changes *changes, struct log_event *event, struct error *err);
void changes_free(struct changes *changes);
