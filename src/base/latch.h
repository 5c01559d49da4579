/* A flag that any thread can set, and that another can wait for beside a socket: `fd` is readable while it is set. */
#pragma once

#include <stdatomic.h>

#include "base/error.h"

struct latch {
    atomic_bool set;
    int fd;
};

bool latch_open(struct latch *latch, struct error *err);
void latch_close(struct latch *latch);
void latch_set(struct latch *latch);
/* Only the waiting thread clears it, and looks for its work afterwards, so that no wake-up is lost. */
void latch_clear(struct latch *latch);
/* Returns whether the latch is set. A NULL latch only sleeps. */
bool latch_wait(const struct latch *latch, int64_t timeout_ms);

static inline bool latch_is_set(const struct latch *latch)
{
    return latch && atomic_load(&latch->set);
}
