#include "server/telemetry.h"

#include "base/utf8.h"
#include "server/child.h"
#include "server/tasks.h"

#define LOG_LINES_KEPT 5000
#define LONGEST_LOG_LINE 4096
#define LINKS_AT_A_TIME 200
#define LONGEST_SPAN_S 60

static const struct {
    int step_s, kept;
} tiers[] = {{5, 720}, {60, 1440}, {3600, 720}};

const char *const report_counters[] = {"seconds",  "reads",       "inserts",
                                       "updates",  "deletes",     "bytes",
                                       "bad_rows", "checkpoints", "checkpoint_seconds",
                                       "restarts", "cpu_seconds", NULL};

/* `growth` has what a report's counters have grown by, and `levels` its gauges. */
static void add_sample(const struct reporter *reporter, struct scope *scope, const json_t *growth, const json_t *levels)
{
    for (size_t i = 0; i < COUNT_OF(tiers); i++) {
        int64_t step_ms = (int64_t)tiers[i].step_s * 1000;
        int64_t time_ms = now_ms() / step_ms * step_ms;
        store_run(
            scope,
            "INSERT INTO samples SELECT id, ?2, ?3, ?4 ->> 'seconds', ?4 ->> 'reads', ?4 ->> 'inserts', ?4 ->> "
            "'updates', "
            "?4 ->> 'deletes', ?4 ->> 'bytes', ?4 ->> 'bad_rows', ?4 ->> 'checkpoints', ?4 ->> 'checkpoint_seconds', "
            "?4 ->> 'restarts', ?4 ->> 'cpu_seconds', ?5, ?6, ?7 FROM tasks WHERE id = ?1 ON CONFLICT DO UPDATE SET "
            "seconds = seconds + excluded.seconds, reads = reads + excluded.reads, inserts = inserts + "
            "excluded.inserts, "
            "updates = updates + excluded.updates, deletes = deletes + excluded.deletes, bytes = bytes + "
            "excluded.bytes, "
            "bad_rows = bad_rows + excluded.bad_rows, checkpoints = checkpoints + excluded.checkpoints, "
            "checkpoint_seconds = checkpoint_seconds + excluded.checkpoint_seconds, restarts = restarts + "
            "excluded.restarts, cpu_seconds = cpu_seconds + excluded.cpu_seconds, "
            "lag_seconds = coalesce(max(lag_seconds, ?5), lag_seconds, ?5), "
            "memory_bytes = coalesce(max(memory_bytes, ?6), memory_bytes, ?6), "
            "retained_log_bytes = coalesce(?7, retained_log_bytes)",
            "IiIOO?O?O?", reporter->task, tiers[i].step_s, time_ms, growth, json_object_get(levels, "lag_seconds"),
            json_object_get(levels, "memory_bytes"), json_object_get(levels, "retained_log_bytes"));
        store_run(scope, "DELETE FROM samples WHERE task = ? AND step = ? AND time <= ?", "IiI", reporter->task,
                  tiers[i].step_s, time_ms - tiers[i].kept * step_ms);
    }
}

static double number_at(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static json_t *growth_of(struct scope *scope, const json_t *report, const json_t *last)
{
    json_t *growth = scope_keep(scope, json_object());
    for (const char *const *counter = report_counters; *counter; counter++)
        json_object_set_new(growth, *counter, json_real(number_at(report, *counter) - number_at(last, *counter)));
    return growth;
}

/* Each copy gets the time that it has left, at a rate in which the latest report counts for a third. */
static void foresee_copies(const json_t *copies, const json_t *earlier, double seconds)
{
    for (size_t i = 0; i < json_array_size(copies); i++) {
        json_t *copy = json_array_get(copies, i);
        double rate = 0;
        for (size_t k = 0; k < json_array_size(earlier); k++) {
            const json_t *last = json_array_get(earlier, k);
            double gain = number_at(copy, "rows") - number_at(last, "rows");
            double last_rate = number_at(last, "rows_per_second");
            if (gain >= 0 && text_equal(json_text_at(copy, "table"), json_text_at(last, "table")))
                rate = last_rate > 0 ? (2 * last_rate + gain / seconds) / 3 : gain / seconds;
        }
        double left = number_at(copy, "estimated_rows") - number_at(copy, "rows");
        json_object_set_new(copy, "rows_per_second", json_real(rate));
        json_object_set_new(copy, "seconds_left", rate >= 1 && left > 0 ? json_real(left / rate) : json_null());
    }
}

/* A change that was not committed before a restart is told again. */
static void add_ddl_event(const struct reporter *reporter, struct scope *scope, const json_t *event)
{
    const char *table = json_text_at(event, "table");
    const char *message =
        arena_format(&scope->arena, "%s (%s)", json_text_at(event, "detail"), json_text_at(event, "policy"));
    if (!store_run(scope,
                   "SELECT message = ? AND change = ? AND time > ? FROM events WHERE task = ? AND kind = 'ddl' AND "
                   "subject = ? "
                   "AND change != 'truncate' ORDER BY id DESC LIMIT 1",
                   "ssIIs", message, json_text_at(event, "change"), now_ms() - 600000, reporter->task, table))
        task_add_event(scope, reporter->task, now_ms(), "ddl", table, json_text_at(event, "change"), message);
}

/* A source that is not busy hands on its rows only for a checkpoint, so they count for the time since the last ones. */
static double rate_of(struct reporter *reporter, double rows, double seconds)
{
    reporter->quiet_s += seconds;
    if (rows <= 0)
        return reporter->quiet_s <= 2 * reporter->span_s + seconds ? number_at(reporter->last, "rows_per_second") : 0;
    reporter->span_s = MIN(reporter->quiet_s, LONGEST_SPAN_S);
    reporter->quiet_s = 0;
    return rows / reporter->span_s;
}

bool telemetry_take_report(struct reporter *reporter, struct scope *scope, json_t *report)
{
    const json_t *growth = growth_of(scope, report, reporter->last);
    const json_t *events = scope_keep(scope, json_incref(json_object_get(report, "events")));
    double seconds = MAX(number_at(growth, "seconds"), 0.1);
    double rows = number_at(growth, "reads") + number_at(growth, "inserts") + number_at(growth, "updates") +
                  number_at(growth, "deletes");
    json_object_del(report, "events");
    json_object_set_new(report, "rows_per_second", json_real(rate_of(reporter, rows, seconds)));
    json_object_set_new(report, "cpu_cores", json_real(number_at(growth, "cpu_seconds") / seconds));
    foresee_copies(json_object_get(report, "copies"), json_object_get(reporter->last, "copies"), seconds);
    add_sample(reporter, scope, growth, report);
    for (size_t i = 0; i < json_array_size(events); i++)
        add_ddl_event(reporter, scope, json_array_get(events, i));
    if (number_at(growth, "restarts") > 0)
        task_add_event(scope, reporter->task, now_ms(), "restart", NULL, NULL,
                       "it went back to its last checkpoint after a failure; the log has the cause");
    store_run(scope, "UPDATE tasks SET report = ?1, has_run = has_run OR ?1 ->> 'claimed' WHERE id = ?", "OI", report,
              reporter->task);
    news_post(&reporter->server->news, reporter->workspace, "report", json_pack("{sI}", "task", reporter->task));

    bool changed = json_array_size(events) || number_at(growth, "bad_rows") > 0 ||
                   !json_equal(json_object_get(report, "tables"), json_object_get(reporter->last, "tables"));
    json_decref(reporter->last);
    reporter->last = json_incref(report);
    return changed;
}

void telemetry_count_restart(const struct reporter *reporter, struct scope *scope, const char *cause)
{
    add_sample(reporter, scope, growth_of(scope, scope_keep(scope, json_pack("{si}", "restarts", 1)), NULL), NULL);
    task_add_event(scope, reporter->task, now_ms(), "restart", NULL, NULL, cause);
}

const char *telemetry_take_log(const struct reporter *reporter, struct scope *scope, struct bytes line)
{
    const json_t *parsed = scope_keep(scope, json_loadb((const char *)line.data, line.size, 0, NULL));
    const char *level = json_text_at(parsed, "level") ? json_text_at(parsed, "level") : "warning";
    char *text = json_text_at(parsed, "message")
                     ? arena_text(&scope->arena, json_text_at(parsed, "message"))
                     : arena_copy(&scope->arena, bytes_of(line.data, MIN(line.size, LONGEST_LOG_LINE)));
    const char *message = child_complaint(&scope->arena, text);
    int64_t id =
        store_run(scope,
                  "INSERT INTO logs SELECT id, (SELECT coalesce(max(id), 0) + 1 FROM logs WHERE task = ?1), ?, ?, ? "
                  "FROM tasks WHERE id = ?1 RETURNING id",
                  "IIss", reporter->task, now_ms(), level, message);
    store_run(scope, "DELETE FROM logs WHERE task = ? AND id <= ?", "II", reporter->task, id - LOG_LINES_KEPT);
    news_post(&reporter->server->news, reporter->workspace, "log",
              json_pack("{sI sI ss}", "task", reporter->task, "id", id, "level", level));
    return text_equal(level, "error") ? message : NULL;
}

void telemetry_take_links(const struct reporter *reporter, struct scope *scope, const char *status)
{
    scope_pause(scope);
    json_t *parsed = json_loads(status, 0, NULL);
    const json_t *tables = json_object_get(json_array_get(json_object_get(parsed, "tasks"), 0), "tables");
    scope_resume(scope);
    for (size_t i = 0; i < json_array_size(tables); i++) {
        const json_t *table = json_array_get(tables, i);
        store_run(scope,
                  "INSERT INTO links SELECT id, ?2, ?3, ?4 FROM tasks WHERE id = ?1 "
                  "ON CONFLICT DO UPDATE SET state = ?3, body = ?4 WHERE body != ?4",
                  "IssO", reporter->task, json_text_at(table, "name"), json_text_at(table, "state"), table);
        if (i % LINKS_AT_A_TIME == LINKS_AT_A_TIME - 1) {
            scope_pause(scope);
            scope_resume(scope);
        }
    }
    json_t *names = scope_keep(scope, json_array());
    for (size_t i = 0; i < json_array_size(tables); i++)
        json_array_append(names, json_object_get(json_array_get(tables, i), "name"));
    if (tables) {
        store_run(scope, "DELETE FROM links WHERE task = ? AND name NOT IN (SELECT value FROM json_each(?))", "IO",
                  reporter->task, names);
        store_run(scope, "UPDATE tasks SET links_at = ? WHERE id = ?", "II", now_ms(), reporter->task);
        news_post(&reporter->server->news, reporter->workspace, "links", json_pack("{sI}", "task", reporter->task));
    }
    scope_pause(scope);
    json_decref(parsed);
    scope_resume(scope);
}
