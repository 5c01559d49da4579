/* What an engine has done since it began, for Prometheus or as JSON. Any thread. */
#pragma once

#include "engine/record.h"
#include "task/task.h"

struct metrics;
struct table_metrics; /* the counters of one name */

/* With `watches_source`, a thread asks each source now and then how much log it retains. */
bool metrics_create(const struct task *task, bool watches_source, struct metrics **metrics, struct error *err);
void metrics_destroy(struct metrics *metrics); /* takes NULL */

/* Those of a process, which has one for each share that it runs. */
struct metrics_set {
    const struct task *task; /* the whole */
    int64_t began_ms;
    struct metrics **items;
    size_t count;
};

void metrics_print(const struct metrics_set *set, struct buffer *out);
/* The task's totals, and the changes of definitions since the last call. The caller releases it. */
json_t *metrics_report(const struct metrics_set *set);

/* Both give a reference. Counters outlast their last one, unless they are retired. */
struct table_metrics *metrics_of_table(struct metrics *metrics, const struct table_record *table);
struct table_metrics *metrics_retain(struct table_metrics *table); /* takes NULL */
void metrics_release(struct table_metrics *table);                 /* takes NULL */
/* Releases a name that its table has left. It is shown until some more are retired, and then counts only in totals. */
void metrics_retire(struct table_metrics *retired);
void metrics_count_rows(struct table_metrics *table, const struct batch *batch);
/* Rows that another part has read for this one. */
void metrics_count_reads(struct table_metrics *table, int64_t count);
void metrics_count_bad_rows(struct table_metrics *table, int64_t count);
/* `event` is as the record has it. */
void metrics_note_event(struct table_metrics *table, const char *name, const json_t *event);
void metrics_note_state(struct table_metrics *table, const struct table_record *record);
void metrics_forget_state(struct metrics *metrics, const struct table_record *record);

/* Report about once a second. When reports stop, lag is counted from the last one. */
void metrics_set_lag(struct metrics *metrics, const struct connection *connection, struct lag lag,
                     const char *waiting_on);
void metrics_count_checkpoint(struct metrics *metrics, int64_t took_ms);
void metrics_count_restart(struct metrics *metrics);
