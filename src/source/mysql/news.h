/* How a stream tells the sessions with its config that the catalog may have changed. Any thread. */
#pragma once

#include "source/source.h"

struct news {
    const struct source_config *config;
    uint64_t edition;
    struct news *next;
};

/* A stream keeps its `news` open, and in one place, for as long as it reads the log. */
void news_open(struct news *news, const struct source_config *config);
void news_close(struct news *news); /* takes a zeroed one */
void news_announce(const struct source_config *config);
/* A number that stays the same only while nothing is announced; 0 if no stream watches the log. */
uint64_t news_edition(const struct source_config *config);
