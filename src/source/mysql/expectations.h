/* What the catalog has shown ahead of the stream, and what is done about it if the log never explains it. */
#pragma once

#include "source/mysql/followed.h"

struct expectation {
    uint64_t tag;
    const struct schema *known, *now;
    struct log_point by;
};

/* Zero it to start. They fall due in the order of their calls. */
struct expectations {
    ARRAY(struct expectation) queue;
    size_t next;
};

/* As the source driver's `expect`. */
void expectations_add(struct expectations *self, uint64_t tag, const struct schema *known, const struct schema *now,
                      const char *by);
void expectations_free(struct expectations *self);

static inline bool expectations_wait(const struct expectations *self)
{
    return self->next < self->queue.count;
}

/* Between transactions, while one waits. Deals with the oldest, and returns true, if it is due `here`. */
bool expectations_answer(struct expectations *self, struct followed_set *set, const struct log_point *here);
