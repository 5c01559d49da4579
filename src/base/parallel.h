#pragma once

#include <pthread.h>

#include "base/error.h"

bool thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *self, struct error *err);

/* Waits once, for a signal or the timeout. */
void condition_wait(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t timeout_ms);

/* The processors that this process may run on. */
unsigned processor_count(void);

/*
 * Calls `work` for each index below `count`, on up to `threads` threads including the caller's, and returns when all
 * calls have ended. After a failure no further call starts, and `err` is the first one.
 */
bool parallel_for(unsigned threads, size_t count, bool (*work)(void *self, size_t index, struct error *err), void *self,
                  struct error *err);
