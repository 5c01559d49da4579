#pragma once

#include <pthread.h>

#include "base/error.h"

bool thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *self, struct error *err);

/* Waits once, for a signal or the timeout. */
void condition_wait(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t timeout_ms);

/* A lock that threads get in the order of their asking, so that a busy one starves no other. */
struct fair_lock {
    pthread_mutex_t mutex;
    pthread_cond_t passed;
    uint64_t next, serving;
};

#define FAIR_LOCK_INITIALIZER                               \
    {                                                       \
        PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER \
    }

void fair_lock(struct fair_lock *lock);
void fair_unlock(struct fair_lock *lock);

/* The processors that this process may run on. */
unsigned processor_count(void);

/*
 * Calls `work` for each index below `count`, on up to `threads` threads including the caller's, and returns when all
 * calls have ended. After a failure no further call starts, and `err` is the first one.
 */
bool parallel_for(unsigned threads, size_t count, bool (*work)(void *self, size_t index, struct error *err), void *self,
                  struct error *err);
