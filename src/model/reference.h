/* A foreign key through which a source changes a table's rows without logging them. */
#pragma once

#include "model/schema.h"

enum reference_action {
    REFERENCE_NOTHING,
    REFERENCE_CASCADE,
    REFERENCE_SET_NULL,
};

/* How the source's equality of two texts differs from that of their bytes. */
enum comparison {
    COMPARE_WITHOUT_TRAILING_SPACES = 1,
    COMPARE_WITHOUT_CASE = 2,
    COMPARE_PLAIN_ONLY = 4, /* beyond printable ASCII, only the source knows */
};

struct reference {
    uint64_t parent; /* the identity of that table */
    enum reference_action on_delete, on_update;
    uint32_t count;             /* of columns; 0 if only the source can tell which rows match */
    const uint32_t *columns;    /* indexes into the table's fields */
    const uint32_t *referenced; /* and into the parent's */
    const uint8_t *comparisons;
    bool derives; /* other columns of a row change with these */
};

struct references {
    const struct reference *items;
    size_t count;
};
