/* Which rows of a batch reach the target, and as which ops, given the write mode, `operations` and bad cells. */
#pragma once

#include "model/batch.h"
#include "task/rules.h"

/* For each row. */
enum flaw {
    FLAW_IN_VALUE = 1,
    FLAW_IN_KEY = 2,
    FLAW_REJECTED = 4, /* set by `steer`, where the target misses the row for that */
};

struct course {
    uint32_t *rows;  /* of the batch, in order; one may come twice */
    uint8_t *ops;    /* for the target */
    uint8_t *causes; /* what happened to the row in the source. An old row that is written as a new one is marked */
    uint32_t count;
};

/* `flaws` may be NULL. Returns false if the batch can go as it is. The caller frees the course either way. */
bool steer(const struct batch *batch, enum write_mode write, unsigned operations, uint8_t *flaws,
           struct course *course);
void course_free(struct course *course);
