#include "server/alerts.h"

#include "base/clock.h"
#include "base/quantity.h"
#include "server/tasks.h"

#define SECOND_MS INT64_C(1000)
#define MINUTE_MS (60 * SECOND_MS)
#define ALERTS_KEPT 200 /* of each task */
#define EVENTS_NAMED 5

struct subject {
    struct scope *scope;
    const json_t *task;
    const json_t *report; /* NULL unless it has a process */
    int64_t id;
};

/* `*measure` is NULL for a member that a kind does not take. */
struct limit {
    const struct quantity *measure;
    int64_t fallback, least, most;
    int64_t bare;      /* what a number without a unit counts */
    const char *units; /* that a form offers, as "s|m"; or NULL */
};

struct alert_kind {
    const char *name;
    /* What is wrong now, or NULL. */
    const char *(*observe)(const struct subject *subject, const struct alert_rule *rule);
    struct limit above, lasting, within;
    bool is_passing; /* it holds at once, and for `for` after the last occurrence */
};

/* ---- Conditions ---- */

/* Viewers and channels get these messages, so none has text from a task's process, which can quote rows. */

#define SAY(subject, ...) arena_format(&(subject)->scope->arena, __VA_ARGS__)

static const char *observe_failure(const struct subject *subject, const struct alert_rule *rule)
{
    (void)rule;
    return task_is(subject->task, "failed") ? "it has failed. The task's page has the cause" : NULL;
}

/* A task that hears nothing may be any distance behind. */
static const char *observe_lag(const struct subject *subject, const struct alert_rule *rule)
{
    const json_t *lag = json_object_get(subject->report, "lag_seconds");
    if (!task_is(subject->task, "starting|running") ||
        (json_is_number(lag) && json_number_value(lag) * 1000 <= (double)rule->above))
        return NULL;
    return json_is_number(lag) ? SAY(subject, "it is %.0f s behind", json_number_value(lag))
                               : "its lag is unknown, as it hears nothing from its source";
}

static int64_t sum_samples(const struct subject *subject, const char *column, int64_t window_ms)
{
    return store_run(subject->scope,
                     SAY(subject, "SELECT sum(%s) FROM samples WHERE task = ? AND step = 5 AND time > ?", column), "II",
                     subject->id, now_ms() - window_ms - 5 * SECOND_MS);
}

static const char *observe_restarts(const struct subject *subject, const struct alert_rule *rule)
{
    int64_t count = sum_samples(subject, "restarts", rule->within_ms);
    return count > rule->above ? SAY(subject, "it has restarted %lld times within %lld minutes", (long long)count,
                                     (long long)(rule->within_ms / MINUTE_MS))
                               : NULL;
}

static const char *observe_bad_rows(const struct subject *subject, const struct alert_rule *rule)
{
    int64_t count = sum_samples(subject, "bad_rows", rule->for_ms);
    return count > rule->above ? SAY(subject, "it has left out %lld bad rows", (long long)count) : NULL;
}

static const char *observe_ddl(const struct subject *subject, const struct alert_rule *rule)
{
    const json_t *events = store_rows(
        subject->scope,
        "SELECT printf('%s: %s', subject, change) AS line, count(*) OVER () AS total FROM events WHERE "
        "task = ? AND kind = 'ddl' AND time > ? AND (?3 IS NULL OR change IN (SELECT value FROM json_each(?3))) "
        "ORDER BY id LIMIT ?",
        "IIO?i", subject->id, now_ms() - rule->for_ms, json_array_size(rule->changes) ? rule->changes : NULL,
        EVENTS_NAMED);
    const char *told = NULL;
    for (size_t i = 0; i < json_array_size(events); i++)
        told = SAY(subject, "%s%s%s", told ? told : "the source has changed", told ? "; " : " ",
                   json_text_at(json_array_get(events, i), "line"));
    int64_t more = json_int_at(json_array_get(events, 0), "total") - EVENTS_NAMED;
    return more > 0 ? SAY(subject, "%s; and %lld more", told, (long long)more) : told;
}

static const char *observe_blocked(const struct subject *subject, const struct alert_rule *rule)
{
    (void)rule;
    return json_text_at(store_row(subject->scope,
                                  "SELECT printf('%s is blocked%s. The task''s page has the cause', name, "
                                  "iif(count(*) OVER () > 1, ', with others', '')) AS line FROM links WHERE task = ? "
                                  "AND state = 'blocked' LIMIT 1",
                                  "I", subject->id),
                        "line");
}

/* A task without a process has it measured by the supervisor. */
static const json_t *retained_log_of(const struct subject *subject)
{
    const json_t *holder =
        task_is(subject->task, "starting|running")
            ? subject->report
            : store_row(subject->scope, "SELECT retained_log_bytes FROM tasks WHERE id = ? AND retained_at >= since",
                        "I", subject->id);
    return json_object_get(holder, "retained_log_bytes");
}

static const char *observe_retained(const struct subject *subject, const struct alert_rule *rule)
{
    int64_t bytes = json_integer_value(retained_log_of(subject));
    return bytes > rule->above ? SAY(subject, "the source keeps %.1f MiB of log for it", (double)bytes / MIB) : NULL;
}

static const char *observe_share(const struct subject *subject, const struct alert_rule *rule, const char *used,
                                 const char *allowed, const char *what)
{
    double percent = 100 * json_number_value(json_object_get(subject->report, used)) /
                     MAX(json_number_value(json_object_get(subject->report, allowed)), 1);
    return percent > (double)rule->above ? SAY(subject, "it uses %.0f%% of its %s", percent, what) : NULL;
}

static const char *observe_cpu(const struct subject *subject, const struct alert_rule *rule)
{
    return observe_share(subject, rule, "cpu_cores", "threads", "processors");
}

static const char *observe_memory(const struct subject *subject, const struct alert_rule *rule)
{
    return observe_share(subject, rule, "memory_bytes", "memory_budget_bytes", "memory");
}

static const char *observe_verification(const struct subject *subject, const struct alert_rule *rule)
{
    (void)rule;
    return json_text_at(
        store_row(subject->scope,
                  "SELECT CASE state WHEN 'differs' THEN 'it does not equal its source. Tables: ' || (SELECT "
                  "group_concat(value || ' ' || key, ', ') FROM json_each(summary) WHERE value) WHEN 'failed' THEN "
                  "'it could not be verified. The task''s page has the cause' END AS line FROM verifications WHERE "
                  "task = ? AND ended "
                  "IS NOT NULL AND state != 'cancelled' ORDER BY id DESC LIMIT 1",
                  "I", subject->id),
        "line");
}

#define LASTING(fallback, least)                                                                          \
    {                                                                                                     \
        &quantity_duration, fallback, least, 60 * MINUTE_MS, MINUTE_MS, (least) < MINUTE_MS ? "s|m" : "m" \
    }
#define PERCENT                              \
    {                                        \
        &quantity_count, 90, 0, 1000, 1, "%" \
    }

static const struct alert_kind kinds[] = {
    {"failed", observe_failure},
    {"lag",
     observe_lag,
     {&quantity_duration, 120 * SECOND_MS, SECOND_MS, 86400 * SECOND_MS, SECOND_MS, "s|m|h"},
     LASTING(5 * MINUTE_MS, MINUTE_MS)},
    {"restarts", observe_restarts, {&quantity_count, 3, 1, 20, 1}, .within = LASTING(10 * MINUTE_MS, 5 * MINUTE_MS)},
    {"ddl", observe_ddl, .lasting = LASTING(MINUTE_MS, 5 * SECOND_MS), .is_passing = true},
    {"bad_rows",
     observe_bad_rows,
     {&quantity_count, 0, 0, INT32_MAX, 1},
     LASTING(5 * MINUTE_MS, 5 * SECOND_MS),
     .is_passing = true},
    {"blocked", observe_blocked},
    {"retained_log",
     observe_retained,
     {&quantity_size, INT64_C(10) << 30, 1, INT64_C(1) << 50, 1, "MiB|GiB|TiB"},
     LASTING(5 * MINUTE_MS, 0)},
    {"cpu", observe_cpu, PERCENT, LASTING(5 * MINUTE_MS, 0)},
    {"memory", observe_memory, PERCENT, LASTING(5 * MINUTE_MS, 0)},
    {"verify", observe_verification},
};

/* ---- Rules ---- */

static const char *print_limit(const struct limit *limit, int64_t value, struct arena *arena)
{
    return value ? quantity_print(limit->measure, value, arena) : "0";
}

static bool read_limit(const json_t *json, const char *key, const struct limit *limit, int64_t *value,
                       struct error *err)
{
    const json_t *given = json_object_get(json, key);
    *value = limit->fallback;
    if (!given)
        return true;
    if (!limit->measure)
        return error_set(err, ERROR_USAGE, "a rule on %s takes no `%s`", json_text_at(json, "when"), key);
    struct arena arena = {0};
    const char *text =
        json_is_integer(given)
            ? arena_format(&arena, "%lld", json_integer_value(given))
            : arena_copy(&arena, bytes_of(json_string_value(given), strcspn(json_string_value(given), "%")));
    bool is_bare = !text[strspn(text, "0123456789")];
    bool ok = quantity_parse(is_bare ? &quantity_count : limit->measure, text, value) &&
              !__builtin_mul_overflow(*value, is_bare ? limit->bare : 1, value) && *value >= limit->least &&
              *value <= limit->most;
    if (!ok)
        error_format(err, ERROR_USAGE, "`%s` must be from %s to %s", key, print_limit(limit, limit->least, &arena),
                     print_limit(limit, limit->most, &arena));
    arena_free(&arena);
    return ok;
}

bool alert_rule_read(const json_t *json, struct alert_rule *rule, const char **member, struct error *err)
{
    const struct alert_kind *kind = kinds;
    while (!text_equal(kind->name, json_text_at(json, "when")))
        kind++;
    *rule = (struct alert_rule){kind, .changes = json_object_get(json, "changes")};
    *member = "changes";
    if (rule->changes && kind->observe != observe_ddl)
        return error_set(err, ERROR_USAGE, "only a rule on ddl takes `changes`");
    return read_limit(json, *member = "above", &kind->above, &rule->above, err) &&
           read_limit(json, *member = "for", &kind->lasting, &rule->for_ms, err) &&
           read_limit(json, *member = "within", &kind->within, &rule->within_ms, err);
}

static void describe_limit(json_t *settings, const char *key, const struct limit *limit, struct arena *arena)
{
    if (!limit->measure)
        return;
    const char *bare =
        limit->measure == &quantity_count ? limit->units : print_limit(limit, limit->bare, arena) + strlen("1");
    json_array_append_new(settings, json_pack("{ss ss ss ss so ss}", "key", key, "default",
                                              print_limit(limit, limit->fallback, arena), "minimum",
                                              print_limit(limit, limit->least, arena), "maximum",
                                              print_limit(limit, limit->most, arena), "units", words_json(limit->units),
                                              "bare", bare ? bare : ""));
}

json_t *alert_kinds_describe(struct arena *arena)
{
    json_t *described = json_array();
    for (const struct alert_kind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++) {
        json_t *settings = json_array();
        describe_limit(settings, "above", &kind->above, arena);
        describe_limit(settings, "for", &kind->lasting, arena);
        describe_limit(settings, "within", &kind->within, arena);
        json_array_append_new(described, json_pack("{ss sb so}", "when", kind->name, "takes_changes",
                                                   kind->observe == observe_ddl, "settings", settings));
    }
    return described;
}

/* ---- Firing and recovering ---- */

static void announce(struct server *server, const struct subject *subject, const json_t *rule, const char *state,
                     const char *message)
{
    int64_t workspace = json_int_at(subject->task, "workspace");
    json_t *notice = json_pack("{ss ss ss sI ss ss so}", "state", state, "when", json_text_at(rule, "when"), "level",
                               json_text_at(rule, "level"), "task_id", subject->id, "task",
                               json_text_at(subject->task, "name"), "message", message, "time", time_json(now_ms()));
    if (text_equal(state, "firing") || json_is_true(json_object_get(rule, "recovery")))
        store_run(subject->scope,
                  "INSERT INTO deliveries (channel, notice, state, created, due) SELECT id, ?1, 'waiting', ?2, ?2 FROM "
                  "objects "
                  "WHERE workspace = ? AND kind = 'channel' AND name IN (SELECT value FROM json_each(?))",
                  "OIIO", notice, now_ms(), workspace, json_object_get(rule, "notify"));
    news_post(&server->news, workspace, "alert", notice);
    latch_set(&server->notices_waiting);
}

struct evaluation {
    struct server *server;
    const json_t *earlier;
    json_t *holding_since;
};

/* Lag and log grow on while a task is stopped, and one that is starting has yet to show whether it is well. */
static bool is_known_well(const struct subject *subject, const struct alert_kind *kind)
{
    if (kind->observe == observe_retained && !json_is_number(retained_log_of(subject)))
        return false;
    if (kind->observe == observe_lag)
        return !task_is(subject->task, "paused|failed");
    return kind->is_passing || !task_is(subject->task, "starting");
}

static void evaluate_rule(struct evaluation *self, const struct subject *subject, const char *key, const json_t *json)
{
    struct scope *scope = subject->scope;
    struct alert_rule rule;
    struct error ignored; /* it was checked when it was saved */
    const char *member;
    if (!alert_rule_read(json, &rule, &member, &ignored))
        return;
    const char *wrong = rule.kind->observe(subject, &rule);
    const json_t *open =
        store_row(scope, "SELECT id, message FROM alerts WHERE task = ? AND rule_key = ? AND recovered IS NULL", "Is",
                  subject->id, key);
    const char *name = SAY(subject, "%lld %s", (long long)subject->id, key);
    int64_t since_ms = json_object_get(self->earlier, name) ? json_int_at(self->earlier, name) : clock_steady_ms();
    if (wrong)
        json_object_set_new(self->holding_since, name, json_integer(since_ms));
    if (wrong && !open && (rule.kind->is_passing || clock_steady_ms() - since_ms >= rule.for_ms)) {
        store_run(scope,
                  "DELETE FROM alerts WHERE id IN (SELECT id FROM alerts WHERE task = ? AND recovered IS NOT NULL "
                  "ORDER BY id DESC LIMIT -1 OFFSET ?)",
                  "Ii", subject->id, ALERTS_KEPT);
        store_run(scope, "INSERT INTO alerts VALUES (NULL, ?, ?, ?, ?, ?, NULL)", "IsOsI", subject->id, key, json,
                  wrong, now_ms());
        announce(self->server, subject, json, "firing", wrong);
    } else if (!wrong && open && is_known_well(subject, rule.kind)) {
        store_run(scope, "UPDATE alerts SET recovered = ? WHERE id = ?", "II", now_ms(), json_int_at(open, "id"));
        announce(self->server, subject, json, "recovered", json_text_at(open, "message"));
    }
}

static void evaluate_task(struct evaluation *self, struct scope *scope, int64_t id)
{
    struct subject subject = {scope, task_row(scope, id), .id = id};
    subject.report = task_is(subject.task, "starting|running") ? json_object_get(subject.task, "report") : NULL;
    const json_t *rules =
        store_rows(scope,
                   "SELECT value AS key, value AS 'rule:json' FROM tasks, json_each(alerts) WHERE tasks.id = ?1 "
                   "AND value ->> 'paused' IS NOT 1 "
                   "UNION SELECT 'shared ' || id, body -> 'rule' FROM task_rules JOIN objects ON id = rule "
                   "WHERE task = ?1 AND NOT paused AND body ->> '$.rule.paused' IS NOT 1",
                   "I", id);
    for (size_t i = 0; i < json_array_size(rules); i++)
        evaluate_rule(self, &subject, json_text_at(json_array_get(rules, i), "key"),
                      json_object_get(json_array_get(rules, i), "rule"));
    store_run(scope,
              "UPDATE alerts SET recovered = ? WHERE task = ? AND recovered IS NULL AND rule_key NOT IN "
              "(SELECT value ->> 'key' FROM json_each(?))",
              "IIO", now_ms(), id, rules);
}

/* A task that has long been stopped is looked at only while it has an alert, or its retained log is measured. */
void alerts_evaluate(struct alerts *alerts, struct server *server, struct scope *scope)
{
    struct evaluation self = {server, alerts->holding_since, json_object()};
    const json_t *tasks =
        store_rows(scope,
                   "SELECT id FROM tasks WHERE (state IN ('starting', 'running', 'failed') OR links_at > ?1 OR "
                   "retained_at >= since OR id IN "
                   "(SELECT task FROM verifications WHERE ended > ?1)) AND (alerts != '[]' OR id IN "
                   "(SELECT task FROM task_rules)) UNION SELECT task FROM alerts WHERE recovered IS NULL",
                   "I", now_ms() - MINUTE_MS);
    for (size_t i = 0; i < json_array_size(tasks) && !scope->failed; i++) {
        evaluate_task(&self, scope, json_int_at(json_array_get(tasks, i), "id"));
        scope_pause(scope);
        scope_resume(scope);
    }
    json_decref(alerts->holding_since);
    alerts->holding_since = self.holding_since;
}

void alerts_free(struct alerts *alerts)
{
    json_decref(alerts->holding_since);
}
