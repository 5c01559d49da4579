/* The one queue into a run's thread, from the stream's reader and the copy workers. */
#pragma once

#include <pthread.h>

#include "source/source.h"

enum message_kind {
    MESSAGE_EVENT,    /* from the stream */
    MESSAGE_HOLDING,  /* the stream has the first rows since a boundary, which the lag must count */
    MESSAGE_FOLLOWED, /* the stream has begun to follow the table */
    MESSAGE_PREPARED, /* `schema` is the table afresh, and `event.text` the position to follow it from */
    MESSAGE_PLANNED,  /* `plan`, and in `event.text` its snapshot if it has one */
    MESSAGE_CHUNK,    /* chunk `index` is sealed, with the token in `event.text` */
    MESSAGE_GROWN,    /* a worker waits for `event.schema` to give way to `schema`, or to any other */
    MESSAGE_REJECTED, /* `event.batch`, as rejects.h makes them, has rows that a chunk left out */
    MESSAGE_FAILED,   /* `error`, from the stream if the tag is 0 */
};

/* Owns what it points to. `event.tag` names the table and the attempt at it, so a late message is recognised. */
struct message {
    enum message_kind kind;
    struct event event;
    const struct schema *schema;
    struct plan plan;
    size_t index;
    int64_t stand_ins;
    struct error *error;
    size_t size;
    struct message *next;
};

static inline bool message_is_boundary(const struct message *message)
{
    return message->kind == MESSAGE_EVENT && message->event.kind == EVENT_BOUNDARY;
}

struct message *message_create(enum message_kind kind, uint64_t tag);
struct message *message_of_failure(uint64_t tag, const struct error *err);
void message_destroy(struct message *message);

struct inbox {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct message *first, *last;
    size_t size, limit;
    size_t boundaries;
    bool woken;
};

void inbox_init(struct inbox *inbox, size_t limit);
void inbox_destroy(struct inbox *inbox);

/* Takes the message, and never waits. */
void inbox_post(struct inbox *inbox, struct message *message);
/* Returns whether the inbox is below its limit. */
bool inbox_await_room(struct inbox *inbox, int64_t timeout_ms);
/* NULL after the timeout, or after inbox_wake. */
struct message *inbox_take(struct inbox *inbox, int64_t timeout_ms);
bool inbox_has_boundary(struct inbox *inbox);
void inbox_wake(struct inbox *inbox);
