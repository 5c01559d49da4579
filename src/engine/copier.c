#include "engine/copier.h"

#include "base/clock.h"
#include "base/fault.h"
#include "base/parallel.h"
#include "engine/rejects.h"
#include "engine/replica.h"

#define IDLE_SESSION_MS 2000
#define HELD_UP_AFTER_MS 1000
#define CANCEL_POLL_MS 50
#define PARTITIONED_CHUNK_FACTOR 8
#define MOST_REFUSALS 8 /* of a job's chunks by helpers, each of which is read twice */

/* The way of a job's rows. Its users are counted under the copier's lock. */
struct lane {
    struct intake *intake;
    struct mapping *mapping;
    unsigned users;
};

struct job {
    uint64_t tag;
    const struct schema *table;
    struct target_table *target; /* NULL for a job that only prepares */
    struct table_metrics *metrics;
    bool in_snapshot, partitioned;
    atomic_int_least64_t rows;
    atomic_int_least64_t waiting_since_ms;

    /* Under the copier's lock. Chunks and snapshot do not change once `planned`. */
    struct job *next;
    struct lane *lane;
    bool queued, begun, planned, ended;
    unsigned workers;
    text_list chunks; /* NULL where an earlier run finished one */
    size_t next_chunk;
    char *snapshot;

    /* Likewise. A chunk is also NULL while it is lent, and the job stays in the queue for that long. */
    uint64_t number;
    json_t *errand;
    size_t lent;
    unsigned refusals;
    ARRAY(size_t) returned; /* chunks before the next one */
};

struct worker {
    struct copier *copier;
    pthread_t thread;
    struct latch cancel;
    struct source *session;
    struct replica replica;
    struct job *job; /* under the copier's lock */
};

struct copier {
    const struct task *task;
    const struct connection *connection;
    const struct source_config *config;
    const char *snapshot;
    struct inbox *inbox;
    struct copy_limits *limits;
    struct worker *workers;
    unsigned worker_count;
    unsigned reading; /* under the lock of `limits` */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct job *first, **tail; /* jobs that have work to hand out, or will have once planned */
    uint64_t jobs_made;
    bool closing;
};

/* ---- The queue, under the lock ---- */

static void dequeue(struct copier *copier, struct job *job)
{
    if (!job->queued)
        return;
    struct job **link = &copier->first;
    while (*link != job)
        link = &(*link)->next;
    *link = job->next;
    if (!job->next)
        copier->tail = link;
    job->queued = false;
}

/* Moves past finished chunks, and returns whether one is left. */
static bool has_chunk(struct copier *copier, struct job *job)
{
    while (job->next_chunk < job->chunks.count && !job->chunks.items[job->next_chunk])
        job->next_chunk++;
    bool has_one = job->next_chunk < job->chunks.count || job->returned.count;
    if (!has_one && !job->lent)
        dequeue(copier, job);
    return job->queued && has_one;
}

static size_t take_chunk(struct job *job)
{
    return job->returned.count ? job->returned.items[--job->returned.count] : job->next_chunk++;
}

/* The oldest job with work, so that tables finish one after another instead of all at the end. */
static struct job *find_work(struct copier *copier)
{
    for (struct job *job = copier->first, *next; job; job = next) {
        next = job->next;
        if (!job->begun || (job->planned && has_chunk(copier, job)))
            return job;
    }
    return NULL;
}

/* ---- Lanes, under the lock ---- */

static struct lane *lane_create(struct intake *intake, struct mapping *mapping)
{
    struct lane *lane = memory_alloc(sizeof *lane);
    *lane = (struct lane){intake_retain(intake), mapping, 1};
    return lane;
}

static void lane_leave(struct lane *lane)
{
    if (--lane->users)
        return;
    intake_release(lane->intake);
    mapping_destroy(lane->mapping);
    free(lane);
}

/* ---- Reading chunks ---- */

struct chunk_sink {
    struct worker *worker;
    struct job *job;
    struct target_stage *stage;
    struct lane *lane;
    int64_t stand_ins;
};

void copy_keep_pace(struct copy_limits *limits, int64_t rate, uint32_t rows, const struct latch *cancel)
{
    if (!rate)
        return;
    int64_t now_us = clock_steady_ms() * 1000;
    pthread_mutex_lock(&limits->lock);
    limits->paced_until_us = MAX(limits->paced_until_us, now_us) + (int64_t)rows * 1000000 / rate;
    int64_t pause_us = limits->paced_until_us - now_us;
    pthread_mutex_unlock(&limits->lock);
    latch_wait(cancel, pause_us / 1000);
}

/* A worker whose source has gone silent holds its turn, so one of each connection never waits. */
static void take_turn(struct worker *worker)
{
    struct copier *copier = worker->copier;
    struct copy_limits *limits = copier->limits;
    pthread_mutex_lock(&limits->lock);
    while (copier->reading && limits->reading >= copier->task->copy_connections && !latch_is_set(&worker->cancel))
        condition_wait(&limits->changed, &limits->lock, CANCEL_POLL_MS);
    limits->reading++;
    copier->reading++;
    pthread_mutex_unlock(&limits->lock);
}

static void end_turn(struct copier *copier)
{
    pthread_mutex_lock(&copier->limits->lock);
    copier->limits->reading--;
    copier->reading--;
    pthread_cond_broadcast(&copier->limits->changed);
    pthread_mutex_unlock(&copier->limits->lock);
}

static void post_rejects(const struct chunk_sink *sink, struct batch *rejects)
{
    struct copier *copier = sink->worker->copier;
    struct message *message = message_create(MESSAGE_REJECTED, sink->job->tag);
    message->event.batch = rejects;
    inbox_post(copier->inbox, message);
    while (!inbox_await_room(copier->inbox, CANCEL_POLL_MS) && !latch_is_set(&sink->worker->cancel))
        continue;
}

static bool pass_on_rejects(const struct chunk_sink *sink, const struct batch *batch, const struct mapped *mapped,
                            struct error *err)
{
    struct batch *rejects;
    if (!rejects_describe(sink->worker->copier->task, sink->lane->mapping, batch, mapped->rejects.items,
                          mapped->rejects.count, &rejects, err))
        return false;
    post_rejects(sink, rejects);
    return true;
}

static bool pass_on_refused(const struct chunk_sink *sink, struct error *err)
{
    const struct task *task = sink->worker->copier->task;
    struct batch *refused = task->target->stage_refused ? task->target->stage_refused(sink->stage) : NULL;
    if (!refused)
        return true;
    uint32_t *rows = memory_zeroed(refused->rows, sizeof *rows);
    for (uint32_t row = 0; row < refused->rows; row++)
        rows[row] = row;
    struct batch *rejects;
    bool ok = rejects_describe_refused(task, sink->lane->mapping, refused, rows, refused->rows, &rejects, err);
    if (ok)
        post_rejects(sink, rejects);
    free(rows);
    batch_destroy(refused);
    return ok;
}

/* Moves to the job's latest lane. With `waits`, that must be a new one. Returns false if the job has ended. */
static bool change_lane(struct chunk_sink *sink, bool waits)
{
    struct copier *copier = sink->worker->copier;
    pthread_mutex_lock(&copier->lock);
    while (waits && sink->job->lane == sink->lane && !sink->job->ended)
        pthread_cond_wait(&copier->changed, &copier->lock);
    sink->job->lane->users++;
    if (sink->lane)
        lane_leave(sink->lane);
    sink->lane = sink->job->lane;
    bool goes_on = !sink->job->ended;
    pthread_mutex_unlock(&copier->lock);
    return goes_on;
}

/* Only the run's thread may give the table new columns. */
static bool make_room(struct chunk_sink *sink, const struct batch *batch, struct error *err)
{
    for (const struct schema *grown = NULL; change_lane(sink, grown);) {
        const struct schema *known = intake_source(sink->lane->intake);
        if (!(grown = attributes_grow(known, batch)))
            return true;
        struct message *message = message_create(MESSAGE_GROWN, sink->job->tag);
        message->event.schema = schema_retain(known);
        message->schema = grown;
        inbox_post(sink->worker->copier->inbox, message);
    }
    return error_set(err, ERROR_CANCELLED, "the copy was cancelled");
}

static bool stage_rows(void *self, const struct batch *batch, struct error *err)
{
    struct chunk_sink *sink = self;
    const struct task *task = sink->worker->copier->task;
    struct taken taken;
    struct mapped mapped;
    if (!make_room(sink, batch, err))
        return false;
    intake_apply(sink->lane->intake, batch, &taken);
    mapping_apply(sink->lane->mapping, taken.rows, OPERATION_ALL, &mapped);
    bool ok = (!mapped.rejects.count || pass_on_rejects(sink, taken.rows, &mapped, err)) &&
              task->target->stage_write(sink->stage, &mapped.rows, err) && pass_on_refused(sink, err);
    mapped_free(&mapped);
    taken_free(&taken);
    if (!ok)
        return false;
    sink->stand_ins += batch->stand_ins;
    sink->job->rows += batch->rows;
    metrics_count_rows(sink->job->metrics, batch);
    fault_point("copy.rows_staged");
    copy_keep_pace(sink->worker->copier->limits, task->copy_rate, batch->rows, &sink->worker->cancel);
    return !latch_is_set(&sink->worker->cancel) || error_set(err, ERROR_CANCELLED, "the copy was cancelled");
}

static bool stage_chunk(struct worker *worker, struct job *job, size_t index, struct error *err)
{
    struct copier *copier = worker->copier;
    const struct task *task = copier->task;
    struct chunk_sink sink = {worker, job, task->target->stage_open(job->target)};
    struct origin origin = {copier->connection, copier->config, worker->session, &worker->cancel};
    bool ok = replica_scan(&worker->replica, &origin, job->number, job->table, job->chunks.items[index],
                           copier->snapshot ? copier->snapshot : job->snapshot, (struct sink){stage_rows, &sink}, err);
    pthread_mutex_lock(&copier->lock);
    if (sink.lane)
        lane_leave(sink.lane);
    pthread_mutex_unlock(&copier->lock);
    if (!ok) {
        task->target->stage_abandon(sink.stage);
        return false;
    }
    char *token;
    if (!task->target->stage_seal(sink.stage, &token, err))
        return false;
    fault_point("copy.chunk_sealed");
    struct message *message = message_create(MESSAGE_CHUNK, job->tag);
    message->event.text = token;
    message->index = index;
    message->stand_ins = sink.stand_ins;
    inbox_post(copier->inbox, message);
    return true;
}

static bool read_chunk(struct worker *worker, struct job *job, size_t index, struct error *err)
{
    take_turn(worker);
    bool ok = stage_chunk(worker, job, index, err);
    end_turn(worker->copier);
    return ok;
}

/* ---- Preparing and planning ---- */

static bool await_writers(struct worker *worker, struct job *job, const struct schema *table, struct error *err)
{
    const struct source_driver *source = worker->copier->task->source;
    job->waiting_since_ms = clock_steady_ms();
    bool ok = !source->await_writers || source->await_writers(worker->session, table, err);
    job->waiting_since_ms = 0;
    return ok;
}

/*
 * The position comes after the description and after every transaction that began before it, so each change past the
 * position was logged whole, and under that description or a later one.
 */
static bool prepare(struct worker *worker, struct job *job, struct error *err)
{
    const struct source_driver *source = worker->copier->task->source;
    struct message *message = message_create(MESSAGE_PREPARED, job->tag);
    if (!source->include(worker->session, job->table, &message->schema, err) ||
        !await_writers(worker, job, message->schema, err) ||
        !source->locate(worker->session, &message->event.text, err)) {
        message_destroy(message);
        return false;
    }
    inbox_post(worker->copier->inbox, message);
    return true;
}

/* The session that froze a snapshot must keep it until the last chunk is read, so it does nothing else meanwhile. */
static bool host_snapshot(struct worker *worker, struct job *job, struct error *err)
{
    struct copier *copier = worker->copier;
    bool ok = true;
    pthread_mutex_lock(&copier->lock);
    while (ok && !job->ended && (has_chunk(copier, job) || job->queued || job->workers > 1)) {
        if (!has_chunk(copier, job)) {
            pthread_cond_wait(&copier->changed, &copier->lock);
            continue;
        }
        size_t index = take_chunk(job);
        pthread_mutex_unlock(&copier->lock);
        ok = read_chunk(worker, job, index, err);
        pthread_mutex_lock(&copier->lock);
    }
    if (ok) {
        /* The last chunk ends the job. If that cancelled the thaw, each such table would cost a session. */
        worker->job = NULL;
        latch_clear(&worker->cancel);
    }
    pthread_mutex_unlock(&copier->lock);
    return ok && (!copier->task->source->thaw || copier->task->source->thaw(worker->session, err));
}

/* Each chunk makes a file in every partition that it has rows of. */
static struct chunking choose_chunking(const struct copier *copier, const struct job *job)
{
    uint64_t bytes = (uint64_t)options_number(copier->task->options, "source.copy.chunk_size");
    return (struct chunking){copier->worker_count, bytes * (job->partitioned ? PARTITIONED_CHUNK_FACTOR : 1)};
}

/* A commit can be in the log, and so not held, before queries see it; hence the wait. */
static bool plan(struct worker *worker, struct job *job, struct error *err)
{
    struct copier *copier = worker->copier;
    const struct source_driver *source = copier->task->source;
    bool exact = !copier->snapshot && job->in_snapshot;
    struct message *message = message_create(MESSAGE_PLANNED, job->tag);
    if ((!copier->snapshot && !await_writers(worker, job, job->table, err)) ||
        (exact && !source->freeze(worker->session, job->table, &message->event.text, err)) ||
        !source->plan(worker->session, job->table, choose_chunking(copier, job), &message->plan, err)) {
        message_destroy(message);
        return false;
    }

    pthread_mutex_lock(&copier->lock);
    for (size_t i = 0; i < message->plan.chunks.count; i++)
        ARRAY_PUSH(job->chunks, text_copy(message->plan.chunks.items[i]));
    job->snapshot = text_copy(message->event.text);
    job->planned = true;
    inbox_post(copier->inbox, message);
    pthread_cond_broadcast(&copier->changed);
    pthread_mutex_unlock(&copier->lock);
    return !exact || host_snapshot(worker, job, err);
}

/* ---- Workers ---- */

static void close_session(struct worker *worker)
{
    if (worker->session)
        worker->copier->task->source->close(worker->session);
    worker->session = NULL;
    replica_close(&worker->replica);
}

/* Called with the lock, which it lets go of meanwhile. */
static void work_on(struct worker *worker, struct job *job)
{
    struct copier *copier = worker->copier;
    bool reads = job->planned;
    size_t index = reads ? take_chunk(job) : 0;
    job->begun = true;
    job->workers++;
    worker->job = job;
    if (!job->target)
        dequeue(copier, job);
    pthread_mutex_unlock(&copier->lock);

    struct error err;
    bool ok =
        (worker->session || copier->task->source->open(copier->config, &worker->cancel, &worker->session, &err)) &&
        (reads ? read_chunk(worker, job, index, &err) : (job->target ? plan : prepare)(worker, job, &err));
    if (!ok) {
        /* Before the session closes, or those who share its snapshot could report that instead of the cause. */
        if (!latch_is_set(&worker->cancel))
            inbox_post(copier->inbox, message_of_failure(job->tag, &err));
        close_session(worker);
    }

    pthread_mutex_lock(&copier->lock);
    if (!ok)
        dequeue(copier, job);
    job->workers--;
    worker->job = NULL;
    latch_clear(&worker->cancel);
    pthread_cond_broadcast(&copier->changed);
}

static void *run_worker(void *self)
{
    struct worker *worker = self;
    struct copier *copier = worker->copier;
    int64_t idle_since_ms = 0;
    pthread_mutex_lock(&copier->lock);
    while (!copier->closing) {
        struct job *job = find_work(copier);
        if (job) {
            work_on(worker, job);
            idle_since_ms = clock_steady_ms();
        } else if (!worker->session) {
            pthread_cond_wait(&copier->changed, &copier->lock);
        } else if (clock_steady_ms() - idle_since_ms < IDLE_SESSION_MS) {
            condition_wait(&copier->changed, &copier->lock, IDLE_SESSION_MS);
        } else {
            close_session(worker);
        }
    }
    pthread_mutex_unlock(&copier->lock);
    close_session(worker);
    return NULL;
}

bool copier_create(const struct source_end *end, const char *snapshot, struct inbox *inbox, struct copy_limits *limits,
                   struct copier **created, struct error *err)
{
    const struct task *task = end->task;
    struct copier *copier = *created = memory_alloc(sizeof *copier);
    *copier = (struct copier){.task = task,
                              .connection = end->connection,
                              .config = &end->config,
                              .snapshot = snapshot,
                              .inbox = inbox,
                              .limits = limits,
                              .workers = memory_zeroed(task->copy_connections, sizeof *copier->workers),
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER,
                              .tail = &copier->first};
    for (; copier->worker_count < task->copy_connections; copier->worker_count++) {
        struct worker *worker = &copier->workers[copier->worker_count];
        worker->copier = copier;
        if (!latch_open(&worker->cancel, err) || !thread_start(&worker->thread, "copy", run_worker, worker, err)) {
            latch_close(&worker->cancel);
            copier_destroy(copier);
            *created = NULL;
            return false;
        }
    }
    return true;
}

void copier_destroy(struct copier *copier)
{
    if (!copier)
        return;
    pthread_mutex_lock(&copier->lock);
    copier->closing = true;
    pthread_cond_broadcast(&copier->changed);
    pthread_mutex_unlock(&copier->lock);
    for (unsigned i = 0; i < copier->worker_count; i++) {
        pthread_join(copier->workers[i].thread, NULL);
        latch_close(&copier->workers[i].cancel);
    }
    free(copier->workers);
    free(copier);
}

struct job *copier_copy(struct copier *copier, const struct copy_order *order)
{
    const struct copy_record *resumed = order->resumed;
    struct job *job = memory_alloc(sizeof *job);
    *job = (struct job){.tag = order->tag,
                        .table = schema_retain(order->table),
                        .target = order->target,
                        .metrics = metrics_retain(order->metrics),
                        .in_snapshot = order->in_snapshot,
                        .partitioned = order->mapping && mapping_input(order->mapping)->shape->partitions.count,
                        .lane = lane_create(order->intake, order->mapping),
                        .errand = order->errand,
                        .queued = true};
    job->begun = job->planned = resumed != NULL;
    for (size_t i = 0; resumed && i < resumed->chunks.count; i++)
        ARRAY_PUSH(job->chunks, resumed->chunks.items[i].token ? NULL : text_copy(resumed->chunks.items[i].range));

    pthread_mutex_lock(&copier->lock);
    job->number = ++copier->jobs_made;
    *copier->tail = job;
    copier->tail = &job->next;
    pthread_cond_broadcast(&copier->changed);
    pthread_mutex_unlock(&copier->lock);
    return job;
}

void copier_remap(struct copier *copier, struct job *job, struct intake *intake, struct mapping *mapping,
                  json_t *errand)
{
    pthread_mutex_lock(&copier->lock);
    json_decref(job->errand);
    job->errand = errand;
    lane_leave(job->lane);
    job->lane = lane_create(intake, mapping);
    pthread_cond_broadcast(&copier->changed);
    pthread_mutex_unlock(&copier->lock);
}

struct job *copier_prepare(struct copier *copier, uint64_t tag, const struct schema *table)
{
    return copier_copy(copier, &(struct copy_order){tag, table});
}

void copier_end(struct copier *copier, struct job *job)
{
    pthread_mutex_lock(&copier->lock);
    job->ended = true;
    dequeue(copier, job);
    for (unsigned i = 0; i < copier->worker_count; i++)
        if (copier->workers[i].job == job)
            latch_set(&copier->workers[i].cancel);
    pthread_cond_broadcast(&copier->changed);
    while (job->workers)
        pthread_cond_wait(&copier->changed, &copier->lock);
    pthread_mutex_unlock(&copier->lock);

    schema_release(job->table);
    lane_leave(job->lane);
    metrics_release(job->metrics);
    text_list_clear(&job->chunks);
    json_decref(job->errand);
    free(job->returned.items);
    free(job->snapshot);
    free(job);
}

/* ---- Loans ---- */

/* Under the lock. Workers take chunks from the front, and helpers from the back. */
static struct job *find_spare(const struct copier *copier, size_t *index)
{
    for (struct job *job = copier->first; job; job = job->next) {
        bool may_lend = job->errand && job->planned && job->refusals < MOST_REFUSALS;
        for (*index = may_lend ? job->chunks.count : 0; (*index)-- > job->next_chunk;)
            if (job->chunks.items[*index])
                return job;
    }
    return NULL;
}

static struct job *find_lender_of(const struct copier *copier, const struct loan *loan)
{
    struct job *job = copier->first;
    while (job && job->number != loan->job)
        job = job->next;
    return job;
}

bool copier_has_spare(struct copier *copier)
{
    size_t index;
    pthread_mutex_lock(&copier->lock);
    bool has_one = find_spare(copier, &index);
    pthread_mutex_unlock(&copier->lock);
    return has_one;
}

json_t *copier_lend(struct copier *copier, struct loan *loan)
{
    size_t index;
    json_t *order = NULL;
    pthread_mutex_lock(&copier->lock);
    struct job *job = find_spare(copier, &index);
    if (job) {
        *loan = (struct loan){job->number, index, job->chunks.items[index]};
        job->chunks.items[index] = NULL;
        job->lent++;
        order = json_pack("{ss ss*}", "chunk", loan->chunk, "snapshot",
                          copier->snapshot ? copier->snapshot : job->snapshot);
        json_object_update_new(order, json_deep_copy(job->errand));
    }
    pthread_mutex_unlock(&copier->lock);
    return order;
}

bool copier_awaits(struct copier *copier, const struct loan *loan)
{
    pthread_mutex_lock(&copier->lock);
    bool awaits = find_lender_of(copier, loan);
    pthread_mutex_unlock(&copier->lock);
    return awaits;
}

bool copier_settle(struct copier *copier, struct loan *loan, const json_t *result)
{
    pthread_mutex_lock(&copier->lock);
    struct job *job = find_lender_of(copier, loan);
    if (job && json_text_at(result, "token")) {
        struct message *message = message_create(MESSAGE_CHUNK, job->tag);
        message->event.text = text_copy(json_text_at(result, "token"));
        message->index = loan->index;
        message->stand_ins = json_int_at(result, "stand_ins");
        job->rows += json_int_at(result, "rows");
        metrics_count_reads(job->metrics, json_int_at(result, "rows"));
        inbox_post(copier->inbox, message);
    } else if (job) {
        job->chunks.items[loan->index] = loan->chunk;
        loan->chunk = NULL;
        job->refusals += result != NULL;
        if (loan->index < job->next_chunk)
            ARRAY_PUSH(job->returned, loan->index);
    }
    if (job)
        job->lent--;
    pthread_cond_broadcast(&copier->changed);
    pthread_mutex_unlock(&copier->lock);
    free(loan->chunk);
    return job;
}

/* ---- Progress ---- */

int64_t job_rows_read(const struct job *job)
{
    return job->rows;
}

bool job_is_held_up(const struct job *job)
{
    int64_t since_ms = job->waiting_since_ms;
    return since_ms && clock_steady_ms() - since_ms > HELD_UP_AFTER_MS;
}
