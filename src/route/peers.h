/* Keeps a shard's shape in agreement with those of the other shards of its target table. */
#pragma once

#include "route/shape.h"

struct peer {
    const struct shape *shape;
    bool active; /* it is being written, so what it disagrees with must wait */
};

static inline bool types_meet(struct type a, struct type b)
{
    return type_widens(a, b) || type_widens(b, a);
}

/*
 * Shards that are several changes apart can bind a name to different columns. So an unsealed shape takes a peer's
 * bindings where it can tell that they are for the same columns. With `keeps_columns`, those that it leaves stay as
 * kept ones. Returns whether any changed.
 */
bool peers_align(struct shape *shape, const struct peer *peers, size_t count, bool keeps_columns);

/* Fails with ERROR_USAGE where rules disagree, and with ERROR_TABLE where the shards themselves do. */
bool peers_check(const struct shape *shape, const struct peer *peers, size_t count, const struct rules *rules,
                 struct error *err);
