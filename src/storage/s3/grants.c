#include "storage/s3/grants.h"

#include "base/clock.h"
#include "base/log.h"
#include "storage/aws.h"
#include "storage/s3/address.h"

#define RETRY_RENEWAL_MS 10000

static const char *const properties[TERM_COUNT] = {
    [TERM_ACCESS_KEY] = "s3.access-key-id",    [TERM_SECRET_KEY] = "s3.secret-access-key",
    [TERM_SESSION_TOKEN] = "s3.session-token", [TERM_ENDPOINT] = "s3.endpoint",
    [TERM_REGION] = "client.region",           [TERM_PATH_STYLE] = "s3.path-style-access",
    [TERM_ENCRYPTION] = "s3.sse.type",         [TERM_KMS_KEY] = "s3.sse.key",
};

/* It stays at its address until it is revoked. */
struct grant {
    char *prefix; /* as the catalog gave it */
    char *values[TERM_COUNT];
    int64_t expires_ms, renew_at_ms;
    int64_t used_ms; /* on the steady clock */
    size_t place;    /* in `all` */
    bool is_renewing;
};

static void free_grant(struct grant *grant)
{
    for (size_t i = 0; i < TERM_COUNT; i++)
        free(grant->values[i]);
    free(grant->prefix);
    free(grant);
}

void grants_free(struct grants *grants)
{
    for (size_t i = 0; i < grants->all.count; i++)
        free_grant(grants->all.items[i]);
    free(grants->all.items);
    map_free(&grants->by_name);
    map_free(&grants->users);
}

/* The same for all its spellings, and empty unless it is S3's. */
static struct bytes name_of(const char *prefix)
{
    const char *text = !*prefix || text_equal(prefix, "s3") ? ":" : s3_name(prefix);
    struct bytes name = bytes_of_text(text ? text : "");
    while (name.size && name.data[name.size - 1] == '/')
        name.size--;
    return name;
}

static const char *property(const json_t *config, const char *key)
{
    const char *text = json_text_at(config, key);
    if (!text && text_equal(key, "client.region")) /* PyIceberg's name for it, which some catalogs send alone */
        text = json_text_at(config, "s3.region");
    return text && *text ? text : NULL;
}

void grants_add(struct grants *grants, const char *prefix, const json_t *config)
{
    struct bytes name = name_of(prefix);
    if (!name.size)
        return;
    pthread_mutex_lock(&grants->lock);
    struct grant *grant = map_get(&grants->by_name, name);
    if (!grant) {
        grant = memory_zeroed(1, sizeof *grant);
        grant->place = grants->all.count;
        map_put(&grants->by_name, name, grant);
        ARRAY_PUSH(grants->all, grant);
    }
    grant->used_ms = clock_steady_ms();
    text_replace(&grant->prefix, prefix);
    for (size_t i = 0; i < TERM_COUNT; i++)
        text_replace(&grant->values[i], property(config, properties[i]));
    const char *expiry = property(config, "s3.session-token-expires-at-ms");
    grant->expires_ms = expiry ? strtoll(expiry, NULL, 10) : INT64_MAX;
    grant->renew_at_ms = aws_renewal_time_ms(grant->expires_ms);
    pthread_mutex_unlock(&grants->lock);
}

void grants_count_user(struct grants *grants, const char *location, int step)
{
    struct bytes name = name_of(location);
    if (!name.size)
        return;
    pthread_mutex_lock(&grants->lock);
    int *count = map_get(&grants->users, name);
    if (!count)
        map_put(&grants->users, name, count = memory_zeroed(1, sizeof *count));
    if (!(*count += step))
        free(map_put(&grants->users, name, NULL));
    struct grant *grant = map_get(&grants->by_name, name);
    if (grant)
        grant->used_ms = clock_steady_ms();
    pthread_mutex_unlock(&grants->lock);
}

static bool is_in_use(const struct grant *grant, int64_t unused_ms)
{
    return grant && (grant->is_renewing || clock_steady_ms() - grant->used_ms < unused_ms);
}

bool grants_revoke(struct grants *grants, const char *prefix, const char *location, int64_t unused_ms)
{
    pthread_mutex_lock(&grants->lock);
    struct grant *grant = map_get(&grants->by_name, name_of(prefix));
    bool goes = !map_get(&grants->users, name_of(location)) && !is_in_use(grant, unused_ms) &&
                !is_in_use(map_get(&grants->by_name, name_of(location)), unused_ms);
    if (goes && grant) {
        struct grant *last = grants->all.items[--grants->all.count];
        grants->all.items[last->place = grant->place] = last;
        map_put(&grants->by_name, name_of(prefix), NULL);
        free_grant(grant);
    }
    pthread_mutex_unlock(&grants->lock);
    return goes;
}

void grants_set_renewal(struct grants *grants, bool (*renew)(void *self, const char *prefix, struct error *err),
                        void *self)
{
    pthread_mutex_lock(&grants->lock);
    grants->renew = renew;
    grants->self = self;
    pthread_mutex_unlock(&grants->lock);
}

/* Tries the URI, and then each folder above it. */
static struct grant *grant_of(const struct grants *grants, const char *uri)
{
    const char *name = s3_name(uri);
    for (const char *end = strchr(name, 0); end; end = memrchr(name, '/', (size_t)(end - name))) {
        struct grant *grant = map_get(&grants->by_name, bytes_of(name, (size_t)(end - name)));
        if (grant)
            return grant;
    }
    return NULL;
}

/* Lets go of the lock meanwhile. Keys that have not expired outlast a failure. */
static bool renew(struct grants *grants, struct grant *grant, struct arena *arena, struct error *err)
{
    const char *prefix = arena_text(arena, grant->prefix);
    bool (*ask)(void *, const char *, struct error *) = grants->renew;
    void *self = grants->self;
    grant->is_renewing = true;
    pthread_mutex_unlock(&grants->lock);
    bool ok = ask(self, prefix, err);
    pthread_mutex_lock(&grants->lock);
    grant->is_renewing = false;
    pthread_cond_broadcast(&grants->renewed);

    int64_t now_ms = clock_wall_us() / 1000;
    if (!ok) {
        err->kind = err->kind == ERROR_NOT_FOUND ? ERROR_FAILED : err->kind; /* which is not said of the file */
        error_prefix(err, "renewing the catalog's credentials for %s", prefix);
        if (grant->expires_ms <= now_ms)
            return false;
        log_warning("%s", err->message);
    }
    if (grant->renew_at_ms <= now_ms)
        grant->renew_at_ms = now_ms + RETRY_RENEWAL_MS;
    return true;
}

bool grants_find(struct grants *grants, const char *uri, struct arena *arena, struct terms *terms, struct error *err)
{
    pthread_mutex_lock(&grants->lock);
    struct grant *grant;
    while ((grant = grant_of(grants, uri)) && grant->is_renewing)
        pthread_cond_wait(&grants->renewed, &grants->lock);
    if (grant)
        grant->used_ms = clock_steady_ms();
    bool is_due = grant && grants->renew && grant->renew_at_ms <= clock_wall_us() / 1000;
    bool ok = !is_due || renew(grants, grant, arena, err);
    for (size_t i = 0; i < TERM_COUNT; i++)
        terms->of[i] = grant ? arena_text(arena, grant->values[i]) : NULL;
    pthread_mutex_unlock(&grants->lock);
    return ok;
}

void grants_distrust(struct grants *grants, const char *uri, const struct terms *refused)
{
    pthread_mutex_lock(&grants->lock);
    struct grant *grant = grant_of(grants, uri);
    if (grant && text_equal(grant->values[TERM_ACCESS_KEY], refused->of[TERM_ACCESS_KEY]) &&
        text_equal(grant->values[TERM_SESSION_TOKEN], refused->of[TERM_SESSION_TOKEN]))
        grant->renew_at_ms = 0;
    pthread_mutex_unlock(&grants->lock);
}

bool grants_are_same(struct grants *grants, const char *uri, const char *other_uri)
{
    pthread_mutex_lock(&grants->lock);
    bool same = grant_of(grants, uri) == grant_of(grants, other_uri);
    pthread_mutex_unlock(&grants->lock);
    return same;
}
