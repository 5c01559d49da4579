/* What metrics.c counts, and metrics_output.c prints. */
#pragma once

#include <pthread.h>

#include "base/map.h"
#include "engine/metrics.h"

static const enum op counted_ops[] = {OP_READ, OP_INSERT, OP_UPDATE, OP_DELETE};
static const int64_t checkpoint_bounds_ms[] = {10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10000, 30000, 60000};

struct table_metrics {
    struct metrics *metrics;
    char *labels;
    atomic_int_least64_t rows[OP_REPLACE + 1], bytes[OP_REPLACE + 1], bad_rows;
    size_t references;  /* these two under the lock */
    int64_t retirement; /* which one it was, from 1; or 0 */
};

static inline void table_metrics_add(struct table_metrics *sum, const struct table_metrics *table)
{
    for (size_t op = 0; op < COUNT_OF(sum->rows); op++) {
        sum->rows[op] += table->rows[op];
        sum->bytes[op] += table->bytes[op];
    }
    sum->bad_rows += table->bad_rows;
}

struct connection_metrics {
    struct lag lag;
    const char *waiting_on;
    int64_t reported_us;
    int64_t retained_bytes; /* -1 if unknown */
};

struct metrics {
    const struct task *task;
    struct latch stop;
    pthread_t thread;
    bool watches;
    char share_label[24]; /* with a comma before it; or empty */

    pthread_mutex_t lock; /* guards all below, but not the tables' counters */
    ARRAY(struct table_metrics *) tables;
    struct map by_labels;
    int64_t retirements;
    struct table_metrics of_former_names;
    int64_t in_state[TABLE_IGNORED + 1];
    struct map states; /* by connection and number, as names can pass from one table to another: its place in that */
    struct connection_metrics *connections;
    int64_t checkpoints[COUNT_OF(checkpoint_bounds_ms) + 1], checkpoint_ms, restarts;
    json_t *events; /* that no report has had */
};
