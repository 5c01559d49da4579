/*
 * How a source table's fields become an Iceberg schema. A field keeps its Iceberg id while it is the same source
 * column with the same type; any other gets a new id, so that old files never show through it.
 */
#pragma once

#include "iceberg/table.h"

#define LAYOUT_PROPERTY "calve.fields"

struct layout {
    const struct schema *schema; /* the source's fields and key, with Iceberg's ids */
    char *description;           /* the value of LAYOUT_PROPERTY for it */
    bool current;                /* the table has this layout already */
    bool complete;               /* no other engine has added a field, whose values a rewrite would lose */
};

bool layout_choose(struct iceberg_table *table, const struct schema *source, struct layout *layout, struct error *err);
void layout_free(struct layout *layout);
