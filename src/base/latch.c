#include "base/latch.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* Keeps each flag and its descriptor in step. Latches change rarely, so they share one lock. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

bool latch_open(struct latch *latch, struct error *err)
{
    atomic_init(&latch->set, false);
    latch->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return latch->fd >= 0 || error_system(err, errno, "creating an event descriptor");
}

void latch_close(struct latch *latch)
{
    if (latch->fd >= 0)
        close(latch->fd);
    latch->fd = -1;
}

void latch_set(struct latch *latch)
{
    pthread_mutex_lock(&lock);
    if (!atomic_exchange(&latch->set, true))
        eventfd_write(latch->fd, 1);
    pthread_mutex_unlock(&lock);
}

void latch_clear(struct latch *latch)
{
    eventfd_t count;
    pthread_mutex_lock(&lock);
    if (atomic_exchange(&latch->set, false))
        eventfd_read(latch->fd, &count);
    pthread_mutex_unlock(&lock);
}

bool latch_wait(const struct latch *latch, int64_t timeout_ms)
{
    struct pollfd watched = {.fd = latch ? latch->fd : -1, .events = POLLIN};
    poll(&watched, 1, (int)MIN(MAX(timeout_ms, 0), INT32_MAX));
    return latch_is_set(latch);
}
