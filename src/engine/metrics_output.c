#include <inttypes.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/small_file.h"
#include "engine/heartbeat.h"
#include "engine/metrics_state.h"
#include "route/mapping.h"

static int64_t resident_bytes(void)
{
    struct buffer pages = {0};
    struct error ignored;
    bool regular;
    small_file_read("/proc/self/statm", 4 * KIB, &pages, &regular, &ignored);
    char *rest = strchrnul(buffer_text(&pages), ' ');
    int64_t resident = strtoll(rest, &rest, 10);
    int64_t of_files = strtoll(rest, NULL, 10);
    buffer_free(&pages);
    return (resident - of_files) * sysconf(_SC_PAGESIZE);
}

static double cpu_seconds(void)
{
    return (double)clock() / CLOCKS_PER_SEC;
}

static double lag_seconds(int64_t since_us, int64_t now_us)
{
    return since_us ? (double)MAX(now_us - since_us, 0) / 1e6 : 0;
}

/* ---- The sum of a process's engines ---- */

struct gauge {
    const struct metrics *metrics;
    const char *label;
    struct connection_metrics now;
};

struct totals {
    ARRAY(const struct table_metrics *) tables; /* copies, in the arena */
    struct table_metrics all;
    struct arena arena;
    ARRAY(struct gauge) connections;
    int64_t in_state[TABLE_IGNORED + 1];
    int64_t checkpoints[COUNT_OF(checkpoint_bounds_ms) + 1], checkpoint_ms, restarts;
};

/* Unless `events` is NULL, those that no report has had move there. */
static struct totals add_up(const struct metrics_set *set, json_t *events)
{
    struct totals totals = {0};
    for (size_t at = 0; at < set->count; at++) {
        struct metrics *metrics = set->items[at];
        pthread_mutex_lock(&metrics->lock);
        for (size_t i = 0; i < metrics->tables.count; i++) {
            struct table_metrics *copy = arena_alloc(&totals.arena, 1, sizeof *copy);
            copy->labels = arena_text(&totals.arena, metrics->tables.items[i]->labels);
            table_metrics_add(copy, metrics->tables.items[i]);
            table_metrics_add(&totals.all, copy);
            ARRAY_PUSH(totals.tables, copy);
        }
        table_metrics_add(&totals.all, &metrics->of_former_names);
        for (size_t i = 0; i < metrics->task->connection_count; i++)
            ARRAY_PUSH(totals.connections,
                       (struct gauge){metrics, metrics->task->connections[i].label, metrics->connections[i]});
        for (size_t i = 0; i < COUNT_OF(totals.in_state); i++)
            totals.in_state[i] += metrics->in_state[i];
        for (size_t i = 0; i < COUNT_OF(totals.checkpoints); i++)
            totals.checkpoints[i] += metrics->checkpoints[i];
        totals.checkpoint_ms += metrics->checkpoint_ms;
        totals.restarts += metrics->restarts;
        if (events) {
            json_array_extend(events, metrics->events);
            json_array_clear(metrics->events);
        }
        pthread_mutex_unlock(&metrics->lock);
    }
    return totals;
}

static void totals_free(struct totals *totals)
{
    arena_free(&totals->arena);
    free(totals->tables.items);
    free(totals->connections.items);
}

/* ---- Prometheus ---- */

static void begin_family(struct buffer *out, const char *name, const char *type, const char *help)
{
    buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

/* A task can have thousands of tables, most of which never see most operations. */
static void print_by_operation(const struct totals *totals, const char *name, bool bytes, struct buffer *out)
{
    for (size_t i = 0; i < totals->tables.count; i++) {
        const struct table_metrics *table = totals->tables.items[i];
        for (const enum op *op = counted_ops; op < counted_ops + COUNT_OF(counted_ops); op++)
            if (table->rows[*op])
                buffer_printf(out, "%s{%s,operation=\"%s\"} %" PRId64 "\n", name, table->labels, op_name(*op),
                              (int64_t)(bytes ? table->bytes[*op] : table->rows[*op]));
    }
}

static void print_tables(const struct totals *totals, struct buffer *out)
{
    begin_family(out, "calve_rows_total", "counter", "Rows taken from the source.");
    print_by_operation(totals, "calve_rows_total", false, out);
    begin_family(out, "calve_bytes_total", "counter", "The size of those rows, decoded.");
    print_by_operation(totals, "calve_bytes_total", true, out);
    begin_family(out, "calve_bad_rows_total", "counter", "Rows that were diverted or skipped.");
    for (size_t i = 0; i < totals->tables.count; i++) {
        const struct table_metrics *table = totals->tables.items[i];
        if (table->bad_rows)
            buffer_printf(out, "calve_bad_rows_total{%s} %" PRId64 "\n", table->labels, (int64_t)table->bad_rows);
    }
    begin_family(out, "calve_tables", "gauge", "Tables in each state.");
    for (enum table_state state = 0; state <= TABLE_IGNORED; state++)
        buffer_printf(out, "calve_tables{state=\"%s\"} %" PRId64 "\n", table_state_name(state),
                      totals->in_state[state]);
}

static void print_connections(const struct totals *totals, struct buffer *out)
{
    const struct gauge *end = totals->connections.items + totals->connections.count;
    int64_t now_us = clock_wall_us();
    begin_family(out, "calve_lag_seconds", "gauge", "The age of the oldest commit that is not in the target.");
    for (const struct gauge *own = totals->connections.items; own < end; own++) {
        int64_t since_us = heartbeat_age_lag(own->now.lag, own->now.reported_us, now_us).task_us;
        buffer_printf(out, "calve_lag_seconds{connection=\"%s\"%s} ", own->label, own->metrics->share_label);
        if (since_us < 0)
            buffer_puts(out, "NaN\n");
        else
            buffer_printf(out, "%.3f\n", lag_seconds(since_us, now_us));
    }
    begin_family(out, "calve_retained_log_bytes", "gauge", "The log that the source keeps for this task.");
    for (const struct gauge *own = totals->connections.items; own < end; own++)
        if (own->now.retained_bytes >= 0)
            buffer_printf(out, "calve_retained_log_bytes{connection=\"%s\"%s} %" PRId64 "\n", own->label,
                          own->metrics->share_label, own->now.retained_bytes);
}

static void print_checkpoints(const struct totals *totals, struct buffer *out)
{
    int64_t count = 0;
    begin_family(out, "calve_checkpoint_seconds", "histogram", "How long checkpoints took, with their upkeep.");
    for (size_t i = 0; i < COUNT_OF(checkpoint_bounds_ms); i++)
        buffer_printf(out, "calve_checkpoint_seconds_bucket{le=\"%g\"} %" PRId64 "\n",
                      (double)checkpoint_bounds_ms[i] / 1000, count += totals->checkpoints[i]);
    count += totals->checkpoints[COUNT_OF(checkpoint_bounds_ms)];
    buffer_printf(out,
                  "calve_checkpoint_seconds_bucket{le=\"+Inf\"} %" PRId64 "\ncalve_checkpoint_seconds_sum %.3f\n"
                  "calve_checkpoint_seconds_count %" PRId64 "\n",
                  count, (double)totals->checkpoint_ms / 1000, count);
    begin_family(out, "calve_restarts_total", "counter", "Starts from the last checkpoint after a failure.");
    buffer_printf(out, "calve_restarts_total %" PRId64 "\n", totals->restarts);
}

static void print_process(const struct task *task, struct buffer *out)
{
    begin_family(out, "calve_memory_bytes", "gauge", "Resident memory, without mapped files.");
    buffer_printf(out, "calve_memory_bytes %" PRId64 "\n", resident_bytes());
    begin_family(out, "calve_memory_budget_bytes", "gauge", "The task's runtime.memory.");
    buffer_printf(out, "calve_memory_budget_bytes %zu\n", task->memory);
    begin_family(out, "process_cpu_seconds_total", "counter", "User and system time.");
    buffer_printf(out, "process_cpu_seconds_total %.3f\n", cpu_seconds());
}

void metrics_print(const struct metrics_set *set, struct buffer *out)
{
    struct totals totals = add_up(set, NULL);
    begin_family(out, "calve_info", "gauge", "The task and the version of Calve.");
    buffer_printf(out, "calve_info{task=\"%s\",version=\"" CALVE_VERSION "\"} 1\n", set->task->name);
    print_tables(&totals, out);
    print_connections(&totals, out);
    print_checkpoints(&totals, out);
    print_process(set->task, out);
    totals_free(&totals);
}

/* ---- JSON ---- */

static json_t *report_tables(const struct totals *totals)
{
    int64_t rows[OP_REPLACE + 1] = {0};
    int64_t bytes = 0;
    int64_t bad_rows = totals->all.bad_rows;
    json_t *states = json_object();
    for (const enum op *op = counted_ops; op < counted_ops + COUNT_OF(counted_ops); op++) {
        rows[*op] = totals->all.rows[*op];
        bytes += totals->all.bytes[*op];
    }
    for (enum table_state state = 0; state <= TABLE_IGNORED; state++)
        if (totals->in_state[state])
            json_object_set_new(states, table_state_name(state), json_integer(totals->in_state[state]));
    return json_pack("{sI sI sI sI sI sI so}", "reads", rows[OP_READ], "inserts", rows[OP_INSERT], "updates",
                     rows[OP_UPDATE], "deletes", rows[OP_DELETE], "bytes", bytes, "bad_rows", bad_rows, "tables",
                     states);
}

static json_t *report_connections(const struct totals *totals)
{
    int64_t now_us = clock_wall_us();
    int64_t since_us = totals->connections.count ? 0 : -1;
    int64_t retained_bytes = -1;
    const char *waiting_on = NULL;
    for (size_t i = 0; i < totals->connections.count; i++) {
        const struct connection_metrics *own = &totals->connections.items[i].now;
        since_us = lag_worse_us(since_us, heartbeat_age_lag(own->lag, own->reported_us, now_us).task_us);
        retained_bytes = MAX(retained_bytes, own->retained_bytes);
        waiting_on = waiting_on ? waiting_on : own->waiting_on;
    }
    return json_pack("{so so ss?}", "lag_seconds",
                     since_us < 0 ? json_null() : json_real(lag_seconds(since_us, now_us)), "retained_log_bytes",
                     retained_bytes < 0 ? json_null() : json_integer(retained_bytes), "waiting_on", waiting_on);
}

json_t *metrics_report(const struct metrics_set *set)
{
    int64_t checkpoints = 0;
    json_t *events = json_array();
    struct totals totals = add_up(set, events);
    json_t *report = json_pack("{sf sf si sI sI}", "seconds", (double)(clock_steady_ms() - set->began_ms) / 1000,
                               "cpu_seconds", cpu_seconds(), "threads", set->task->threads, "memory_bytes",
                               resident_bytes(), "memory_budget_bytes", (json_int_t)set->task->memory);
    for (size_t i = 0; i < COUNT_OF(totals.checkpoints); i++)
        checkpoints += totals.checkpoints[i];
    json_object_update_new(report, report_tables(&totals));
    json_object_update_new(report, report_connections(&totals));
    json_object_update_new(report, json_pack("{sI sf sI so}", "checkpoints", checkpoints, "checkpoint_seconds",
                                             (double)totals.checkpoint_ms / 1000, "restarts", totals.restarts, "events",
                                             events));
    totals_free(&totals);
    return report;
}
