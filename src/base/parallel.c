#include "base/parallel.h"

#include <sched.h>
#include <stdatomic.h>

#include "base/clock.h"

bool thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *self, struct error *err)
{
    int failure = pthread_create(thread, NULL, run, self);
    if (failure)
        return error_system(err, failure, "starting a thread");
    pthread_setname_np(*thread, name);
    return true;
}

void condition_wait(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t timeout_ms)
{
    int64_t deadline_ms = clock_steady_ms() + timeout_ms;
    struct timespec deadline = {deadline_ms / 1000, deadline_ms % 1000 * 1000000};
    pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &deadline);
}

void fair_lock(struct fair_lock *lock)
{
    pthread_mutex_lock(&lock->mutex);
    for (uint64_t ticket = lock->next++; ticket != lock->serving;)
        pthread_cond_wait(&lock->passed, &lock->mutex);
    pthread_mutex_unlock(&lock->mutex);
}

void fair_unlock(struct fair_lock *lock)
{
    pthread_mutex_lock(&lock->mutex);
    lock->serving++;
    pthread_cond_broadcast(&lock->passed);
    pthread_mutex_unlock(&lock->mutex);
}

unsigned processor_count(void)
{
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? (unsigned)CPU_COUNT(&allowed) : 1;
}

struct loop {
    bool (*work)(void *self, size_t index, struct error *err);
    void *self;
    size_t count;
    atomic_size_t next;
    atomic_bool failed;
    struct error *err;
};

static void *run_loop(void *self)
{
    struct loop *loop = self;
    struct error err;
    for (size_t index; !loop->failed && (index = loop->next++) < loop->count;)
        if (!loop->work(loop->self, index, &err) && !atomic_exchange(&loop->failed, true))
            *loop->err = err;
    return NULL;
}

bool parallel_for(unsigned threads, size_t count, bool (*work)(void *self, size_t index, struct error *err), void *self,
                  struct error *err)
{
    struct loop loop = {.work = work, .self = self, .count = count, .err = err};
    pthread_t *others = memory_zeroed(threads, sizeof *others);
    size_t started = 0;
    struct error refused; /* with fewer threads the work still gets done */
    while (started + 1 < MIN(threads, count) && thread_start(&others[started], "work", run_loop, &loop, &refused))
        started++;
    run_loop(&loop);
    while (started)
        pthread_join(others[--started], NULL);
    free(others);
    return !loop.failed;
}
