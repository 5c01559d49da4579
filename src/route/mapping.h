/*
 * Turns a source table's rows into those of its target table: columns are matched and cast, system fields filled in,
 * and changes filtered and spelled as the write mode needs. A column that needs none of that is not even copied. A
 * mapping never changes, so any thread may use it.
 */
#pragma once

#include "model/batch.h"
#include "route/shape.h"

/* In a merged table, a sequence number's last six digits are its shard's ordinal. */
#define SHARD_LIMIT 1000000

struct mapping_input {
    const struct shape *shape;
    const struct schema *source, *target;
    const char *connection, *database, *shard;
    uint32_t ordinal;               /* 0 unless the table is merged */
    atomic_int_least64_t *sequence; /* rows numbered so far; outlives the mapping */
};

struct mapping;

struct mapping *mapping_create(const struct mapping_input *input);
void mapping_destroy(struct mapping *self); /* takes NULL */
const struct mapping_input *mapping_input(const struct mapping *self);

/* A row of the input with a value that its column cannot hold. */
struct reject {
    uint32_t row;
    const char *column, *reason;
};

/* Borrows from the input and the mapping. */
struct mapped {
    struct batch rows; /* without the rejected ones */
    ARRAY(struct reject) rejects;
    struct batch *cast, *made;
};

void mapping_apply(const struct mapping *self, const struct batch *batch, unsigned operations, struct mapped *out);
void mapped_free(struct mapped *mapped);

/*
 * One row of the target's fields with these ids, for `fill`. `values`, of one source row, may be NULL for NULLs. The
 * result is NULL if one of them is unknown or bad. System fields are those of `op` at `time_us`.
 */
struct batch *mapping_constants(const struct mapping *self, const struct batch *values, enum op op, int64_t time_us,
                                const uint32_t *ids, uint32_t count);

/*
 * The way back: appends these rows of `from` to `batch`, whose fields are the source's. Fields that `from` lacks, and
 * with `keys_only` those outside the key, are NULL.
 */
void mapping_restore(const struct mapping *self, const struct batch *from, const uint32_t *rows, uint32_t count,
                     bool keys_only, struct batch *batch);

const char *op_name(enum op op);
