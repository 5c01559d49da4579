#include "engine/inbox.h"

#include "base/parallel.h"

struct message *message_create(enum message_kind kind, uint64_t tag)
{
    struct message *message = memory_zeroed(1, sizeof *message);
    message->kind = kind;
    message->event.tag = tag;
    return message;
}

struct message *message_of_failure(uint64_t tag, const struct error *err)
{
    struct message *message = message_create(MESSAGE_FAILED, tag);
    message->error = memory_alloc(sizeof *err);
    *message->error = *err;
    return message;
}

void message_destroy(struct message *message)
{
    event_free(&message->event);
    schema_release(message->schema);
    text_list_clear(&message->plan.chunks);
    free(message->error);
    free(message);
}

void inbox_init(struct inbox *inbox, size_t limit)
{
    *inbox = (struct inbox){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER, .limit = limit};
}

void inbox_destroy(struct inbox *inbox)
{
    while (inbox->first)
        message_destroy(inbox_take(inbox, 0));
    pthread_cond_destroy(&inbox->changed);
    pthread_mutex_destroy(&inbox->lock);
}

void inbox_post(struct inbox *inbox, struct message *message)
{
    message->size = sizeof *message + (message->event.batch ? batch_memory(message->event.batch) : 0);
    for (size_t i = 0; i < message->event.reaches.count; i++)
        if (message->event.reaches.items[i].parents)
            message->size += batch_memory(message->event.reaches.items[i].parents);
    pthread_mutex_lock(&inbox->lock);
    *(inbox->first ? &inbox->last->next : &inbox->first) = message;
    inbox->last = message;
    inbox->size += message->size;
    inbox->boundaries += message_is_boundary(message);
    pthread_cond_broadcast(&inbox->changed);
    pthread_mutex_unlock(&inbox->lock);
}

bool inbox_await_room(struct inbox *inbox, int64_t timeout_ms)
{
    pthread_mutex_lock(&inbox->lock);
    if (inbox->size >= inbox->limit)
        condition_wait(&inbox->changed, &inbox->lock, timeout_ms);
    bool room = inbox->size < inbox->limit;
    pthread_mutex_unlock(&inbox->lock);
    return room;
}

struct message *inbox_take(struct inbox *inbox, int64_t timeout_ms)
{
    pthread_mutex_lock(&inbox->lock);
    if (!inbox->first && !inbox->woken && timeout_ms > 0)
        condition_wait(&inbox->changed, &inbox->lock, timeout_ms);
    struct message *message = inbox->first;
    inbox->woken = false;
    if (message) {
        inbox->first = message->next;
        inbox->size -= message->size;
        inbox->boundaries -= message_is_boundary(message);
        pthread_cond_broadcast(&inbox->changed);
    }
    pthread_mutex_unlock(&inbox->lock);
    return message;
}

bool inbox_has_boundary(struct inbox *inbox)
{
    pthread_mutex_lock(&inbox->lock);
    bool has = inbox->boundaries;
    pthread_mutex_unlock(&inbox->lock);
    return has;
}

void inbox_wake(struct inbox *inbox)
{
    pthread_mutex_lock(&inbox->lock);
    inbox->woken = true;
    pthread_cond_broadcast(&inbox->changed);
    pthread_mutex_unlock(&inbox->lock);
}
