/* Batches of one column, for testing casts. */
#pragma once

#include "model/cast.h"

static inline struct batch *one_column(struct type type)
{
    struct schema *schema = schema_create("s", "t", 1);
    schema->fields[0] = (struct field){.id = 1, .name = "c", .type = type};
    struct batch *batch = batch_create(schema);
    schema_release(schema);
    return batch;
}

static inline struct batch *one_text(struct bytes text)
{
    struct batch *batch = one_column((struct type){.kind = TYPE_STRING});
    batch_add_row(batch, OP_READ, 0);
    column_put_bytes(batch->columns, text);
    return batch;
}

static inline struct batch *cast_to(const struct batch *from, struct type type)
{
    struct batch *batch = one_column(type);
    cast_batch(batch, from);
    return batch;
}
