/* A target table's schema, from the shapes of the source tables that feed it. */
#pragma once

#include "route/shape.h"

struct contribution {
    const struct shape *shape;
    bool published; /* readers see it, so its names come first */
    bool left;      /* by a table that is out, so its columns are only kept */
    bool decides;   /* the key is made of these */
};

typedef ARRAY(struct contribution) contribution_list;

/* Skips a shape that adds nothing, which keeps the list short however many shards there are. Takes a NULL shape. */
void contributions_add(contribution_list *list, struct contribution contribution);

/*
 * Has every column of every shape, in the widest of its types and under a name of its own. At least one contribution
 * decides.
 */
const struct schema *union_schema(const contribution_list *list, const char *space, const char *name,
                                  bool with_natives);
