/* The latest changes, for those who follow a workspace live. Nothing here is stored. Any thread. */
#pragma once

#include <pthread.h>

#include "base/buffer.h"
#include "base/json.h"

#define NEWS_KEPT 1024

struct news {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct {
        int64_t workspace;
        char *text;
    } items[NEWS_KEPT];
    uint64_t count;
    bool ended;
};

#define NEWS_INITIALIZER                                    \
    {                                                       \
        PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER \
    }

/* Releases `data`. Viewers get it too, so it must have no text from a task's process, which can quote rows. */
void news_post(struct news *news, int64_t workspace, const char *event, json_t *data);
uint64_t news_count(struct news *news);
/* Waits a while for items from `*next` on, and appends the workspace's as server-sent events. False once it has ended.
 */
bool news_read(struct news *news, int64_t workspace, uint64_t *next, int64_t timeout_ms, struct buffer *out);
void news_end(struct news *news);
void news_free(struct news *news);
