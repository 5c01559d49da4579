#include "base/clock.h"
#include "base/parallel.h"
#include "engine/ends.h"
#include "engine/metrics_state.h"
#include "task/share.h"

#define RETAINED_EVERY_MS 5000
#define MOST_UNREPORTED_EVENTS 1000
#define RETIRED_NAMES_KEPT 100 /* so that a scraper gets their last counts */

static void put_label(struct buffer *out, const char *name, const char *value)
{
    buffer_printf(out, "%s%s=\"", out->size ? "," : "", name);
    for (const char *at = value; *at; at++) {
        if (strchr("\\\"\n", *at))
            buffer_u8(out, '\\');
        buffer_u8(out, *at == '\n' ? 'n' : (uint8_t)*at);
    }
    buffer_u8(out, '"');
}

struct table_metrics *metrics_of_table(struct metrics *metrics, const struct table_record *table)
{
    struct buffer labels = {0};
    put_label(&labels, "connection", table->connection);
    put_label(&labels, "schema", table->space);
    put_label(&labels, "table", table->name);
    buffer_puts(&labels, metrics->share_label);
    pthread_mutex_lock(&metrics->lock);
    struct table_metrics *found = map_get(&metrics->by_labels, buffer_bytes(&labels));
    if (!found) {
        found = memory_zeroed(1, sizeof *found);
        found->metrics = metrics;
        found->labels = text_copy(buffer_text(&labels));
        map_put(&metrics->by_labels, buffer_bytes(&labels), found);
        ARRAY_PUSH(metrics->tables, found);
    }
    found->references++;
    found->retirement = 0;
    pthread_mutex_unlock(&metrics->lock);
    buffer_free(&labels);
    return found;
}

struct table_metrics *metrics_retain(struct table_metrics *table)
{
    if (!table)
        return NULL;
    pthread_mutex_lock(&table->metrics->lock);
    table->references++;
    pthread_mutex_unlock(&table->metrics->lock);
    return table;
}

void metrics_release(struct table_metrics *table)
{
    if (!table)
        return;
    struct metrics *metrics = table->metrics;
    pthread_mutex_lock(&metrics->lock);
    table->references--;
    pthread_mutex_unlock(&metrics->lock);
}

static void free_table(struct table_metrics *table)
{
    free(table->labels);
    free(table);
}

void metrics_retire(struct table_metrics *retired)
{
    struct metrics *metrics = retired->metrics;
    pthread_mutex_lock(&metrics->lock);
    retired->references--;
    retired->retirement = ++metrics->retirements;
    size_t kept = 0;
    for (size_t i = 0; i < metrics->tables.count; i++) {
        struct table_metrics *table = metrics->tables.items[i];
        if (table->references || !table->retirement || metrics->retirements - table->retirement < RETIRED_NAMES_KEPT) {
            metrics->tables.items[kept++] = table;
            continue;
        }
        table_metrics_add(&metrics->of_former_names, table);
        map_put(&metrics->by_labels, bytes_of_text(table->labels), NULL);
        free_table(table);
    }
    metrics->tables.count = kept;
    pthread_mutex_unlock(&metrics->lock);
}

/* Columns do not know their rows' sizes, so a batch's bytes are shared out by rows. */
void metrics_count_rows(struct table_metrics *table, const struct batch *batch)
{
    int64_t rows[OP_REPLACE + 1] = {0};
    for (uint32_t row = 0; row < batch->rows; row++)
        rows[batch->ops[row]]++;
    rows[OP_UPDATE] += rows[OP_REPLACE];
    int64_t bytes = 0;
    for (uint32_t i = 0; i < batch->schema->field_count; i++)
        bytes += (int64_t)column_memory(&batch->columns[i]);
    for (const enum op *op = counted_ops; batch->rows && op < counted_ops + COUNT_OF(counted_ops); op++) {
        table->rows[*op] += rows[*op];
        table->bytes[*op] += bytes * (rows[*op] + (*op == OP_UPDATE ? rows[OP_BEFORE] : 0)) / batch->rows;
    }
}

void metrics_count_reads(struct table_metrics *table, int64_t count)
{
    table->rows[OP_READ] += count;
}

void metrics_count_bad_rows(struct table_metrics *table, int64_t count)
{
    table->bad_rows += count;
}

void metrics_note_event(struct table_metrics *table, const char *name, const json_t *event)
{
    json_t *told = json_deep_copy(event);
    json_object_set_new(told, "table", json_string(name));
    pthread_mutex_lock(&table->metrics->lock);
    if (json_array_size(table->metrics->events) < MOST_UNREPORTED_EVENTS)
        json_array_append(table->metrics->events, told);
    json_decref(told);
    pthread_mutex_unlock(&table->metrics->lock);
}

/* `count` is that of the table's state, or NULL. */
static void count_table_in(struct metrics *metrics, const struct table_record *record, int64_t *count)
{
    char *key = record_table_key(record);
    pthread_mutex_lock(&metrics->lock);
    int64_t *former = map_put(&metrics->states, bytes_of_text(key), count);
    if (former)
        --*former;
    if (count)
        ++*count;
    pthread_mutex_unlock(&metrics->lock);
    free(key);
}

void metrics_note_state(struct table_metrics *table, const struct table_record *record)
{
    count_table_in(table->metrics, record, &table->metrics->in_state[record->state]);
}

void metrics_forget_state(struct metrics *metrics, const struct table_record *record)
{
    count_table_in(metrics, record, NULL);
}

void metrics_set_lag(struct metrics *metrics, const struct connection *connection, struct lag lag,
                     const char *waiting_on)
{
    pthread_mutex_lock(&metrics->lock);
    struct connection_metrics *own = &metrics->connections[connection - metrics->task->connections];
    own->lag = lag;
    own->waiting_on = waiting_on;
    own->reported_us = clock_wall_us();
    pthread_mutex_unlock(&metrics->lock);
}

void metrics_count_checkpoint(struct metrics *metrics, int64_t took_ms)
{
    size_t bucket = 0;
    while (bucket < COUNT_OF(checkpoint_bounds_ms) && took_ms > checkpoint_bounds_ms[bucket])
        bucket++;
    pthread_mutex_lock(&metrics->lock);
    metrics->checkpoints[bucket]++;
    metrics->checkpoint_ms += took_ms;
    pthread_mutex_unlock(&metrics->lock);
}

void metrics_count_restart(struct metrics *metrics)
{
    pthread_mutex_lock(&metrics->lock);
    metrics->restarts++;
    pthread_mutex_unlock(&metrics->lock);
}

/* The log grows just when the engine is stuck, so this has a thread and sessions of its own. */
static void *watch_sources(void *self)
{
    struct metrics *metrics = self;
    const struct task *task = metrics->task;
    struct source_end *ends = memory_zeroed(task->connection_count, sizeof *ends);
    for (size_t i = 0; i < task->connection_count; i++)
        source_end_init(&ends[i], task, &task->connections[i]);
    do {
        for (size_t i = 0; i < task->connection_count; i++) {
            struct error ignored; /* the engine reports a source that is down */
            int64_t bytes;
            bool known = (ends[i].source || source_end_open(&ends[i], &metrics->stop, &ignored)) &&
                         task->source->retained_bytes(ends[i].source, &bytes, &ignored);
            if (!known)
                source_end_close(&ends[i]);
            pthread_mutex_lock(&metrics->lock);
            metrics->connections[i].retained_bytes = known ? bytes : -1;
            pthread_mutex_unlock(&metrics->lock);
        }
    } while (!latch_wait(&metrics->stop, RETAINED_EVERY_MS));
    for (size_t i = 0; i < task->connection_count; i++)
        source_end_close(&ends[i]);
    free(ends);
    return NULL;
}

bool metrics_create(const struct task *task, bool watches_source, struct metrics **created, struct error *err)
{
    struct metrics *metrics = *created = memory_alloc(sizeof *metrics);
    *metrics = (struct metrics){task, .events = json_array(), .lock = PTHREAD_MUTEX_INITIALIZER,
                                .connections = memory_zeroed(task->connection_count, sizeof *metrics->connections)};
    for (size_t i = 0; i < task->connection_count; i++)
        metrics->connections[i] = (struct connection_metrics){UNKNOWN_LAG, .retained_bytes = -1};
    if (task->share)
        snprintf(metrics->share_label, sizeof metrics->share_label, ",share=\"%u\"", task->share->number);
    if (!latch_open(&metrics->stop, err))
        return false;
    if (!watches_source || !task->source->retained_bytes || task->read == READ_FULL)
        return true;
    metrics->watches = thread_start(&metrics->thread, "metrics", watch_sources, metrics, err);
    return metrics->watches;
}

void metrics_destroy(struct metrics *metrics)
{
    if (!metrics)
        return;
    if (metrics->watches) {
        latch_set(&metrics->stop);
        pthread_join(metrics->thread, NULL);
    }
    latch_close(&metrics->stop);
    for (size_t i = 0; i < metrics->tables.count; i++)
        free_table(metrics->tables.items[i]);
    free(metrics->tables.items);
    map_free(&metrics->by_labels);
    map_free(&metrics->states);
    free(metrics->connections);
    json_decref(metrics->events);
    free(metrics);
}
