#include "source/mysql/news.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct news *open_news;
static uint64_t editions;

void news_open(struct news *news, const struct source_config *config)
{
    pthread_mutex_lock(&lock);
    *news = (struct news){config, ++editions, open_news};
    open_news = news;
    pthread_mutex_unlock(&lock);
}

void news_close(struct news *news)
{
    pthread_mutex_lock(&lock);
    struct news **link = &open_news;
    while (*link && *link != news)
        link = &(*link)->next;
    if (*link)
        *link = news->next;
    pthread_mutex_unlock(&lock);
}

void news_announce(const struct source_config *config)
{
    pthread_mutex_lock(&lock);
    for (struct news *news = open_news; news; news = news->next)
        if (news->config == config)
            news->edition = ++editions;
    pthread_mutex_unlock(&lock);
}

uint64_t news_edition(const struct source_config *config)
{
    uint64_t edition = 0;
    pthread_mutex_lock(&lock);
    for (const struct news *news = open_news; news; news = news->next)
        if (news->config == config)
            edition = MAX(edition, news->edition);
    pthread_mutex_unlock(&lock);
    return edition;
}
