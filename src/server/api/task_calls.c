#include "server/api/task_calls.h"

#include "base/cron.h"
#include "server/api/alert_calls.h"
#include "server/api/drafts.h"
#include "server/api/life.h"
#include "server/api/probes.h"
#include "server/api/routes.h"
#include "server/api/withholding.h"
#include "server/objects.h"

#define COLUMNS                                                                                                        \
    "t.id, t.name, v.description, v.kind, state, reason, since AS 'since:time', t.created AS 'created:time', "         \
    "start_at AS 'start_at:time', schedule, owner, (SELECT name FROM users WHERE id = owner) AS owner_name, version, " \
    "production, units, parts, resource_group, lake, iif(state = 'running', report ->> 'lag_seconds', NULL) AS "       \
    "lag_seconds, "                                                                                                    \
    "iif(state = 'running', report ->> 'rows_per_second', NULL) AS rows_per_second, "                                  \
    "(SELECT count(*) FROM alerts WHERE task = t.id AND recovered IS NULL) AS open_alerts, has_run AS "                \
    "'has_run:bool', "                                                                                                 \
    "sources AS 'sources:json' "
#define FROM_TASKS "FROM tasks t JOIN versions v ON v.task = t.id AND number = version WHERE workspace = ?1 "

bool tasks_take(struct call *call, json_t **task)
{
    *task = task_row(call->scope, call->id);
    if (json_int_at(*task, "workspace") != call->workspace)
        return call_missing(call, "task");
    call->subject = json_text_at(*task, "name");
    return true;
}

/* The tasks of a page share a few connections and lakes, so each is judged once for a call. */
static bool may_use(struct call *call, const char *id)
{
    if (!call->usable)
        call->usable = scope_keep(call->scope, json_object());
    if (!json_object_get(call->usable, id)) {
        const json_t *row = store_row(call->scope, "SELECT body AS 'body:json' FROM objects WHERE id = ?", "s", id);
        bool is_open = object_is_open_to(call->scope, call->workspace, json_object_get(row, "body"), call->user);
        json_object_set_new(call->usable, id, json_boolean(is_open));
    }
    return json_flag_at(call->usable, id);
}

static bool may_use_all(struct call *call, const json_t *used)
{
    for (size_t i = 0; i < json_array_size(used); i++)
        if (!may_use(call, json_text_at(json_array_get(used, i), "id")))
            return false;
    return true;
}

bool tasks_are_open(struct call *call, int64_t id)
{
    return may_use_all(
        call, store_rows(call->scope, "SELECT CAST(object AS TEXT) AS id FROM guards WHERE task = ?", "I", id));
}

/* That is usual, and spares a query for each task of a page. */
static bool may_work_on_all(struct call *call)
{
    return call->access >= ACCESS_EDITOR &&
           may_use_all(call, store_rows(call->scope,
                                        "SELECT DISTINCT CAST(object AS TEXT) AS id FROM guards JOIN tasks ON "
                                        "tasks.id = task WHERE workspace = ?",
                                        "I", call->workspace));
}

bool tasks_may_work_on(struct call *call, int64_t id)
{
    return call->access >= ACCESS_EDITOR && tasks_are_open(call, id);
}

bool tasks_take_own(struct call *call, json_t **task)
{
    return tasks_take(call, task) &&
           (tasks_are_open(call, call->id) ||
            call_fail(call, STATUS_FORBIDDEN, NULL,
                      "you are not allowed to use this task's target, or a connection that it "
                      "has or had. An admin of the workspace can change that"));
}

static void fit_to_caller(json_t *task, bool may_work_on_it)
{
    life_add_actions(task, may_work_on_it);
    if (!may_work_on_it)
        withhold_from_task(task);
}

static bool list_tasks(struct call *call)
{
    call_page(call,
              "SELECT " COLUMNS FROM_TASKS "AND state = coalesce(?2, state) AND kind = coalesce(?3, kind) AND "
              "(instr(lower(t.name || ' ' || description), lower(?4)) OR CAST(t.id AS TEXT) = ?4) "
              "AND (?5 IS NULL OR t.id IN (SELECT task FROM uses WHERE object = ?5)) ORDER BY t.name",
              "Is?s?sO?", call->workspace, json_text_at(call->query, "state"), json_text_at(call->query, "kind"),
              json_text_at(call->query, "search"), json_object_get(call->query, "uses"));
    const json_t *tasks = json_object_get(call->reply, "items");
    bool are_all_open = may_work_on_all(call);
    for (size_t i = 0; i < json_array_size(tasks); i++) {
        json_t *task = json_array_get(tasks, i);
        fit_to_caller(task, are_all_open || tasks_may_work_on(call, json_int_at(task, "id")));
    }
    return true;
}

bool tasks_get(struct call *call)
{
    json_t *task =
        store_row(call->scope,
                  "SELECT " COLUMNS ", coalesce(body -> 'layout', '{}') AS 'layout:json', body -> 'definition' AS "
                  "'definition:json', body -> 'default_ddl' AS 'default_ddl:json', body -> 'secrets' AS "
                  "'secrets:json', alerts AS 'alerts:json', verify AS "
                  "'verify:json', report AS 'report:json', links_at AS 'links_at:time' " FROM_TASKS "AND t.id = ?2",
                  "II", call->workspace, call->id);
    json_object_set(
        task, "shared_rules",
        store_rows(call->scope,
                   "SELECT id, name, paused AS 'paused:bool' FROM task_rules JOIN objects ON id = rule WHERE task = ?",
                   "I", call->id));
    fit_to_caller(task, tasks_may_work_on(call, call->id));
    return call_found(call, task, "task");
}

/* ---- Saving ---- */

/* Owner, alerts and the plan for verifying belong to no version. */
static bool save_care(struct call *call, const json_t *change)
{
    json_t *alerts = json_object_get(change, "alerts");
    json_t *plan = json_object_get(change, "verify");
    int64_t verify_at = 0;
    struct error err;
    for (size_t i = 0; i < json_array_size(alerts); i++)
        if (!alerts_check_rule(call, json_array_get(alerts, i), arena_format(call->arena, "alerts[%zu]", i)))
            return false;
    if (json_text_at(plan, "schedule") && !cron_next(json_text_at(plan, "schedule"), now_ms(), &verify_at, &err))
        return call_invalid(call, "verify.schedule", "the schedule is wrong: %s", err.message);
    store_run(
        call->scope,
        "UPDATE tasks SET owner = coalesce(?2, owner), alerts = coalesce(?3, alerts), verify = coalesce(?4, verify), "
        "verify_at = iif(?4 IS NULL, verify_at, nullif(?5, 0)) WHERE id = ?1",
        "IO?O?O?I", call->id, json_object_get(change, "owner"), alerts, plan, verify_at);
    return !call->scope->violated || call_invalid(call, "owner", "there is no such user");
}

/* A task is its name in its lake. Under another, it would leave a slot behind that nobody reads. */
static bool check_place(struct call *call, const json_t *task, const json_t *content)
{
    const char *name = json_text_at(json_object_get(content, "definition"), "name");
    const json_t *other =
        store_row(call->scope,
                  "SELECT name FROM versions JOIN tasks ON id = task AND number IN (version, production) "
                  "WHERE lake = ? AND target_name = ? AND id != ?",
                  "IsI", json_int_at(content, "lake"), name, call->id);
    if (other)
        return call_fail(call, STATUS_CONFLICT, "definition.name", "the task %s has that name in this target",
                         json_text_at(other, "name"));
    return !json_int_at(task, "has_run") ||
           store_run(call->scope,
                     "SELECT 1 FROM versions WHERE task = ? AND number = ? AND lake = ? AND target_name = ?", "IIIs",
                     call->id, json_int_at(task, "production"), json_int_at(content, "lake"), name) ||
           call_fail(call, STATUS_CONFLICT, "lake",
                     "a task that has run keeps its target, and its name there. Make a new task, and delete this one");
}

bool tasks_publish(struct call *call, const json_t *task, int64_t number, bool resync)
{
    struct composition composition = call_composition(call);
    struct error err;
    json_t *secrets;
    const json_t *content = task_version(call->server, call->scope, call->id, number, &secrets);
    if (!content)
        return call_invalid(call, "version", "the task has no such version");
    composition.users[1] = json_int_at(task, "owner");
    if (!call_composed(call, &composition, compose_task(&composition, content, secrets, &err), &err) ||
        !check_place(call, task, content) || !draft_check_room(call, content))
        return false;
    const json_t *last = task_version(call->server, call->scope, call->id, json_int_at(task, "production"), NULL);
    json_t *dropped = json_object_get(task, "dropped");
    json_t *sources = json_object_get(content, "sources");
    if (json_int_at(task, "has_run"))
        json_object_update(dropped, json_object_get(last, "sources"));
    for (void *at = json_object_iter(sources); at; at = json_object_iter_next(sources, at))
        json_object_del(dropped, json_object_iter_key(at));
    store_run(call->scope, "UPDATE tasks SET production = ?, resync = ?, dropped = ? WHERE id = ?", "IbOI", number,
              resync, dropped, call->id);
    task_note_uses(call->scope, call->id);
    if (task_is(task, "starting|running") &&
        (content_units(content) > content_units(last) ||
         json_int_at(content, "resource_group") != json_int_at(last, "resource_group"))) {
        store_run(call->scope, "UPDATE tasks SET start_at = 1 WHERE id = ?", "I",
                  call->id); /* first in the queue for room */
        task_set_state(call->server, call->scope, call->id, "pending_start", NULL);
    }
    if (task_is(task, "unpublished"))
        task_set_state(call->server, call->scope, call->id, "pending_start", NULL);
    return true;
}

static json_t *names_of(json_t *object)
{
    json_t *names = json_array();
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        json_array_append_new(names, json_string(json_object_iter_key(at)));
    return names;
}

/* A change of the layout alone makes no version, so that publishing it restarts nothing. */
static bool needs_version(struct call *call, const json_t *task, const json_t *change, const struct draft *draft)
{
    json_t *secrets;
    json_t *latest = task_version(call->server, call->scope, call->id, json_int_at(task, "version"), &secrets);
    bool is_same = json_equal(latest, draft->content);
    json_object_set(latest, "layout", json_object_get(draft->content, "layout"));
    return !json_equal(latest, draft->content) || !json_equal(secrets, draft->secrets) ||
           (is_same && !json_flag_at(change, "if_changed"));
}

bool tasks_save(struct call *call, const json_t *task, json_t *change)
{
    struct draft draft = {0};
    int64_t number = json_int_at(task, "version") + 1;
    if (task && json_int_at(change, "version") != number - 1)
        return call_fail(call, json_object_get(change, "version") ? STATUS_CONFLICT : STATUS_INVALID, "version",
                         "the task's latest version is %lld. Edit that one, and send its number",
                         (long long)number - 1);
    if (!draft_make(call, task, change, &draft) || !check_place(call, task, draft.content))
        return false;
    const json_t *template =
        object_load(call->server, call->scope, call->workspace, "template", json_int_at(change, "template"));
    if (template && !json_object_get(change, "alerts"))
        json_object_set(change, "alerts", json_object_get(json_object_get(template, "content"), "alerts"));

    json_object_set_new(draft.content, "secrets", names_of(draft.secrets));
    bool is_new = !task || needs_version(call, task, change, &draft);
    number -= !is_new;
    call->subject = json_text_at(draft.content, "name");
    call->id = store_run(
        call->scope,
        "INSERT INTO tasks (id, workspace, name, owner, alerts, verify, version, state, since, created) VALUES "
        "(nullif(?, 0), ?, ?, ?, '[]', '{}', ?, 'unpublished', ?6, ?6) ON CONFLICT (id) DO UPDATE SET "
        "name = ?3, version = ?5 RETURNING id",
        "IIsIII", call->id, call->workspace, call->subject, draft.owner, number, now_ms());
    if (!call_name_is_free(call, "task") || !save_care(call, change))
        return false;
    if (is_new)
        store_run(call->scope,
                  "INSERT INTO versions VALUES (?, ?, ?, ?, ?5 ->> 'kind', ?5 ->> 'description', ?5 ->> 'units', ?5 "
                  "->> 'parts', "
                  "?5 ->> 'resource_group', ?5 ->> 'lake', ?5 ->> '$.definition.name', ?5 -> 'sources', ?5, ?)",
                  "IIIsOs", call->id, number, now_ms(), call->user_name, draft.content,
                  vault_seal(&call->server->vault, call->scope, draft.secrets));
    else
        store_run(call->scope, "UPDATE versions SET body = ? WHERE task = ? AND number = ?", "OII", draft.content,
                  call->id, number);
    task_note_uses(call->scope, call->id);
    return (!json_flag_at(change, "publish") ||
            tasks_publish(call, task_row(call->scope, call->id), number, json_flag_at(change, "resync"))) &&
           tasks_get(call);
}

static bool create_task(struct call *call)
{
    return tasks_save(call, NULL, call->body);
}

static bool save_task(struct call *call)
{
    json_t *task;
    return tasks_take_own(call, &task) && tasks_save(call, task, call->body);
}

static bool change_care(struct call *call)
{
    struct composition composition = call_composition(call);
    struct error err;
    json_t *task;
    if (!tasks_take_own(call, &task) || !save_care(call, call->body))
        return false;
    bool allowed = task_compose(&composition, task_row(call->scope, call->id), &err) || !composition.forbidden;
    composition.field = "owner";
    return call_composed(call, &composition, allowed, &err) && tasks_get(call);
}

const struct route task_routes[] = {
    {"GET", IN_WORKSPACE "/tasks", "listTasks", ACCESS_VIEWER, list_tasks, "Tasks, with their state, lag and rate",
     NULL, "Task", "search|state|kind|uses", ROUTE_PAGED},
    {"POST", IN_WORKSPACE "/tasks", "createTask", ACCESS_EDITOR, create_task, "Save a new task", "TaskChange", "Task",
     NULL, ROUTE_CREATES},
    {"GET", IN_WORKSPACE "/tasks/{id}", "getTask", ACCESS_VIEWER, tasks_get, "A task, as its latest version has it",
     NULL, "Task"},
    {"PUT", IN_WORKSPACE "/tasks/{id}", "saveTask", ACCESS_EDITOR, save_task, "Save a new version", "TaskChange",
     "Task"},
    {"PATCH", IN_WORKSPACE "/tasks/{id}", "changeTaskCare", ACCESS_EDITOR, change_care,
     "Change the owner, the alerts or the plan for verifying, which makes no version", "TaskCare", "Task"},
    {0},
};
