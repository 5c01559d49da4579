/* Events or rows that cannot be passed on yet: in memory while they are few, and else in a file with no name. */
#pragma once

#include <stdio.h>

#include "base/buffer.h"
#include "base/error.h"

#define SPOOL_MEMORY (4 * MIB)

/* Zero it to start. Write, then read. One thread at a time. */
struct spool {
    FILE *file; /* has the first `stored` bytes */
    uint64_t stored, read;
    bool placed; /* the file is at `read` */
    struct buffer tail, event;
};

static inline uint64_t spool_size(const struct spool *spool)
{
    return spool->stored + spool->tail.size;
}

bool spool_add(struct spool *spool, struct bytes event, struct error *err);
/* Moves what is in memory to the file. */
bool spool_store(struct spool *spool, struct error *err);
/* Forgets all that was added since spool_size gave `size`. */
void spool_truncate(struct spool *spool, uint64_t size);
/* Gives the next event, valid until the next call; none at the end. */
bool spool_next(struct spool *spool, struct bytes *event, struct error *err);
/* Makes the next event the one that was added when spool_size gave `size`. */
void spool_seek(struct spool *spool, uint64_t size);
/* Empties it, and keeps some memory. */
void spool_clear(struct spool *spool);
void spool_free(struct spool *spool);
