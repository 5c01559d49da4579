/* What catalogs have said about reaching their tables' files, by prefix. Any thread. */
#pragma once

#include <pthread.h>

#include "base/arena.h"
#include "base/json.h"
#include "base/map.h"

struct grants {
    pthread_mutex_t lock;
    pthread_cond_t renewed;
    struct map by_name;
    ARRAY(struct grant *) all;
    struct map users; /* by location, their number */
    bool (*renew)(void *self, const char *prefix, struct error *err);
    void *self;
};

#define GRANTS_INITIALIZER                                  \
    {                                                       \
        PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER \
    }

enum term {
    TERM_ACCESS_KEY,
    TERM_SECRET_KEY,
    TERM_SESSION_TOKEN,
    TERM_ENDPOINT,
    TERM_REGION,
    TERM_PATH_STYLE,
    TERM_ENCRYPTION,
    TERM_KMS_KEY,
    TERM_COUNT,
};

/* A grant's properties, each NULL if it does not have it. */
struct terms {
    const char *of[TERM_COUNT];
};

void grants_free(struct grants *grants);
void grants_add(struct grants *grants, const char *prefix, const json_t *config);
/* These two as storage_hold, storage_release and storage_revoke say. */
void grants_count_user(struct grants *grants, const char *location, int step);
bool grants_revoke(struct grants *grants, const char *prefix, const char *location, int64_t unused_ms);
void grants_set_renewal(struct grants *grants, bool (*renew)(void *self, const char *prefix, struct error *err),
                        void *self);
/* Copies the terms for a URI into `arena`, after renewing them if that is due. */
bool grants_find(struct grants *grants, const char *uri, struct arena *arena, struct terms *terms, struct error *err);
/* Makes a renewal due, unless the grant has other keys by now. */
void grants_distrust(struct grants *grants, const char *uri, const struct terms *refused);
bool grants_are_same(struct grants *grants, const char *uri, const char *other_uri);
