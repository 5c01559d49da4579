#include "engine/heartbeat.h"

#include "base/clock.h"
#include "base/parallel.h"
#include "engine/ends.h"

#define BEAT_MS 2000
#define REPORT_LATE_US 3000000

struct report_state {
    struct lag lag;
    const char *waiting_on, *expected_wait;
    int64_t at_us;
};

struct heartbeat {
    struct ends ends;
    char *parcel;
    struct latch stop;
    pthread_t thread;
    pthread_mutex_t lock;
    struct report_state state; /* under `lock` */
};

static char *parcel_of(const struct owner *owner)
{
    return text_format(HEARTBEAT_FOLDER "/%s", owner->id.text);
}

void heartbeat_report(struct heartbeat *heartbeat, struct lag lag, const char *waiting_on)
{
    pthread_mutex_lock(&heartbeat->lock);
    heartbeat->state = (struct report_state){lag, waiting_on, "target", clock_wall_us()};
    pthread_mutex_unlock(&heartbeat->lock);
}

void heartbeat_expect_wait(struct heartbeat *heartbeat, const char *waiting_on)
{
    if (!heartbeat)
        return;
    pthread_mutex_lock(&heartbeat->lock);
    heartbeat->state.expected_wait = waiting_on;
    pthread_mutex_unlock(&heartbeat->lock);
}

static char *beat_text(struct heartbeat *heartbeat)
{
    pthread_mutex_lock(&heartbeat->lock);
    struct report_state state = heartbeat->state;
    pthread_mutex_unlock(&heartbeat->lock);
    int64_t now_us = clock_wall_us();
    if (now_us - state.at_us > REPORT_LATE_US) {
        state.lag.task_us = state.lag.task_us ? state.lag.task_us : state.at_us;
        state.lag.stream_us = state.lag.stream_us ? state.lag.stream_us : state.at_us;
        state.waiting_on = state.expected_wait;
    }
    return json_take_text(json_pack("{sI sI sI ss*}", "at_us", (json_int_t)now_us, "task_us",
                                    (json_int_t)state.lag.task_us, "stream_us", (json_int_t)state.lag.stream_us,
                                    "waiting_on", state.waiting_on));
}

/* A target that cannot be written to fails the engine's own commits, which is where that is reported. */
static void *beat(void *self)
{
    struct heartbeat *heartbeat = self;
    struct ends *ends = &heartbeat->ends;
    const struct target_driver *driver = ends->task->target;
    struct error ignored;
    while (!latch_wait(&heartbeat->stop, BEAT_MS)) {
        char *text = beat_text(heartbeat);
        if (ends->target || driver->open(&ends->target_config, &ends->target, &ignored))
            driver->parcel_put(ends->target, heartbeat->parcel, bytes_of_text(text), &ignored);
        free(text);
    }
    if (ends->target)
        driver->parcel_remove(ends->target, heartbeat->parcel, &ignored);
    return NULL;
}

static void heartbeat_free(struct heartbeat *heartbeat)
{
    latch_close(&heartbeat->stop);
    ends_close(&heartbeat->ends);
    free(heartbeat->parcel);
    free(heartbeat);
}

bool heartbeat_start(const struct task *task, const struct owner *owner, struct heartbeat **started, struct error *err)
{
    struct heartbeat *heartbeat = memory_alloc(sizeof *heartbeat);
    *heartbeat = (struct heartbeat){.parcel = parcel_of(owner), .lock = PTHREAD_MUTEX_INITIALIZER};
    ends_init(&heartbeat->ends, task, task->name);
    heartbeat_report(heartbeat, UNKNOWN_LAG, "source");
    if (!latch_open(&heartbeat->stop, err) || !thread_start(&heartbeat->thread, "heartbeat", beat, heartbeat, err)) {
        heartbeat_free(heartbeat);
        return false;
    }
    *started = heartbeat;
    return true;
}

void heartbeat_stop(struct heartbeat *heartbeat)
{
    if (!heartbeat)
        return;
    latch_set(&heartbeat->stop);
    pthread_join(heartbeat->thread, NULL);
    heartbeat_free(heartbeat);
}

bool heartbeat_read(const struct target_driver *driver, struct target *target, struct record_header *header,
                    struct error *err)
{
    struct buffer content = {0};
    char *parcel = parcel_of(&header->owner);
    bool ok = driver->parcel_get(target, parcel, &content, err) || err->kind == ERROR_NOT_FOUND;
    json_t *json = json_loads(buffer_text(&content), 0, NULL);
    if (json_int_at(json, "at_us") > header->heartbeat_us) {
        header->heartbeat_us = json_int_at(json, "at_us");
        header->lag = (struct lag){json_int_at(json, "task_us"), json_int_at(json, "stream_us")};
        text_replace(&header->waiting_on, json_text_at(json, "waiting_on"));
    }
    json_decref(json);
    free(parcel);
    buffer_free(&content);
    return ok;
}
