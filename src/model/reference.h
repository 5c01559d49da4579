/* A foreign key through which a source changes a table's rows without logging them. */
#pragma once

#include "base/buffer.h"
#include "model/schema.h"

enum reference_action {
    REFERENCE_NOTHING,
    REFERENCE_CASCADE,
    REFERENCE_SET_NULL,
};

/* How the source compares the values of a column; by their bytes if `spell` is NULL. */
struct comparison {
    /* Appends bytes that are the same just for equal values. Returns false if only the source can tell. */
    bool (*spell)(const void *rules, struct bytes value, struct buffer *out);
    const void *rules;
};

struct reference {
    uint64_t parent; /* the identity of that table */
    enum reference_action on_delete, on_update;
    uint32_t count;             /* of columns; 0 if only the source can tell which rows match */
    const uint32_t *columns;    /* indexes into the table's fields */
    const uint32_t *referenced; /* and into the parent's */
    const struct comparison *comparisons;
    bool derives; /* other columns of a row change with these */
};

struct references {
    const struct reference *items;
    size_t count;
};
