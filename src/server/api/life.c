/* Publishing, starting, stopping and ending tasks. The supervisor follows what is stored here. */
#include "server/api/life.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/cron.h"
#include "model/parse.h"
#include "server/api/conform.h"
#include "server/api/probes.h"
#include "server/api/routes.h"
#include "server/api/task_calls.h"
#include "server/verifications.h"

#define STOP_PATIENCE_MS 40000
#define LOCK_POLL_MS 50

#define ACTIVE "starting|running"
#define STOPPED "pending_start|paused|finished|failed"
#define INTERRUPTED "paused|failed"

void life_add_actions(json_t *task, bool is_allowed)
{
    bool has_run = json_flag_at(task, "has_run");
    const char *reason = json_text_at(task, "reason");
    const struct {
        const char *name;
        bool applies;
    } actions[] = {
        {"publish", json_int_at(task, "production") != json_int_at(task, "version")},
        {"start", task_is(task, STOPPED)},
        {"start_with_resync", task_is(task, "failed") && reason && strstr(reason, "--resync")},
        {"pause", task_is(task, ACTIVE) || json_text_at(task, "start_at")},
        {"resume", task_is(task, INTERRUPTED)},
        {"reset", has_run && task_is(task, STOPPED)},
        {"resync", has_run},
        {"verify", has_run},
        {"edit", true},
        {"delete", true},
    };
    json_t *names = json_array();
    for (size_t i = 0; is_allowed && i < COUNT_OF(actions); i++)
        if (actions[i].applies)
            json_array_append_new(names, json_string(actions[i].name));
    json_object_set_new(task, "actions", names);
}

static bool take_in_state(struct call *call, const char *states, const char *advice, json_t **task)
{
    return tasks_take_own(call, task) &&
           (task_is(*task, states) ||
            call_fail(call, STATUS_CONFLICT, NULL, "the task is %s. %s", json_text_at(*task, "state"), advice));
}

static bool compose_for_caller(struct call *call, const json_t *task, struct composition *composition)
{
    struct error err;
    *composition = call_composition(call);
    return call_composed(call, composition, task_compose(composition, task, &err), &err);
}

static bool publish(struct call *call)
{
    json_t *task;
    return tasks_take_own(call, &task) &&
           tasks_publish(call, task, json_int_at(json_object_get(call->body, "version") ? call->body : task, "version"),
                         json_flag_at(call->body, "resync")) &&
           tasks_get(call);
}

static bool plan_start(struct call *call, const json_t *task, int64_t at_ms, const char *schedule)
{
    struct composition composition;
    struct error err;
    if (!compose_for_caller(call, task, &composition))
        return false;
    if (schedule && !cron_next(schedule, MAX(at_ms - 1, now_ms()), &at_ms, &err))
        return call_invalid(call, "schedule", "the schedule is wrong: %s", err.message);
    store_run(call->scope, "UPDATE tasks SET start_at = ?, schedule = ?, resync = resync OR ? WHERE id = ?", "Is?bI",
              MAX(at_ms, now_ms()), schedule, json_flag_at(call->body, "resync"), call->id);
    task_set_state(call->server, call->scope, call->id, "pending_start", NULL);
    return tasks_get(call);
}

static bool start(struct call *call)
{
    json_t *task;
    int64_t at_us = 0;
    const char *at = body_text(call, "at");
    if (!tasks_take_own(call, &task))
        return false;
    if (at && !parse_time(bytes_of_text(at), &at_us))
        return call_invalid(call, "at", "write the time as 2030-01-31T12:00:00Z");
    if (task_is(task, ACTIVE) && !at && !body_text(call, "schedule"))
        return tasks_get(call);
    return take_in_state(call, STOPPED, task_is(task, "unpublished") ? "Publish it first" : "Pause it first", &task) &&
           plan_start(call, task, at_us / 1000, body_text(call, "schedule"));
}

static bool resume(struct call *call)
{
    json_t *task;
    return take_in_state(call, INTERRUPTED "|" ACTIVE, "Start it instead", &task) &&
           (task_is(task, ACTIVE) ? tasks_get(call) : plan_start(call, task, 0, json_text_at(task, "schedule")));
}

static void stop(struct call *call, const char *reason)
{
    store_run(call->scope, "UPDATE tasks SET start_at = NULL WHERE id = ?", "I", call->id);
    task_set_state(call->server, call->scope, call->id, "paused", reason);
}

static bool pause_task(struct call *call)
{
    json_t *task;
    if (!take_in_state(call, "pending_start|" ACTIVE "|" INTERRUPTED, "There is nothing to pause", &task))
        return false;
    stop(call, NULL);
    return tasks_get(call);
}

/* Waits for the task's process to end. With the lock, no other can start. */
static bool take_lock(struct call *call, int *lock_fd)
{
    int64_t deadline_ms = clock_steady_ms() + STOP_PATIENCE_MS;
    bool waits = scope_pause(call->scope);
    latch_set(&call->server->tasks_changed);
    scope_resume(call->scope);
    while (!(*lock_fd = task_lock_stopped(call->server, call->scope, call->id)) && waits) {
        scope_pause(call->scope);
        waits = !latch_wait(&call->server->stop, LOCK_POLL_MS) && clock_steady_ms() < deadline_ms;
        scope_resume(call->scope);
    }
    return *lock_fd ||
           call_fail(call, STATUS_CONFLICT, NULL, "the task's process or pods have not ended yet. Try again");
}

static bool reset(struct call *call)
{
    struct composition composition;
    json_t *task;
    if (!take_in_state(call, STOPPED, "Pause it first", &task) || !compose_for_caller(call, task, &composition) ||
        !take_lock(call, &composition.launch.lock_fd))
        return false;
    json_t *arguments = json_pack("[s]", "reset");
    arguments_add(arguments, "--to", json_object_get(call->body, "to"));
    bool ok = call_command(call, composition.launch, arguments, false, NULL);
    close(composition.launch.lock_fd);
    if (ok)
        task_add_event(call->scope, call->id, now_ms(), "reset", call->user_name, NULL, body_text(call, "to"));
    return ok && tasks_get(call);
}

static bool resync(struct call *call)
{
    struct composition composition;
    json_t *task;
    if (!tasks_take_own(call, &task) || !compose_for_caller(call, task, &composition))
        return false;
    bool rejects = json_flag_at(call->body, "rejects");
    if (!rejects && !json_array_size(json_object_get(call->body, "tables")))
        return call_invalid(call, "tables", "say which tables to copy again");
    json_t *arguments = json_pack("[ss*]", "resync", rejects ? "--rejects" : NULL);
    arguments_add(arguments, "--table", json_object_get(call->body, "tables"));
    return call_command(call, composition.launch, arguments, false, NULL) && tasks_get(call);
}

static bool retire(struct call *call, int lock_fd)
{
    struct composition composition;
    json_t *task = task_row(call->scope, call->id);
    json_object_del(task, "owner"); /* who may no longer be allowed to run it */
    if (!json_int_at(task, "has_run"))
        return true;
    if (!compose_for_caller(call, task, &composition))
        return false;
    composition.launch.lock_fd = lock_fd;
    struct error err;
    return (call_command(call, composition.launch, json_pack("[s]", "retire"), false, NULL) &&
            (!json_object_size(json_object_get(task, "dropped")) ||
             (call_composed(call, &composition, task_compose_dropped(&composition, task, &err), &err) &&
              call_command(call, composition.launch, json_pack("[s]", "retire"), false, NULL)))) ||
           call_fail(call, call->status, "force",
                     "the source may still keep its log for this task: %s. Fix that, or delete it with force",
                     json_text_at(json_object_get(call->reply, "error"), "message"));
}

static bool delete_task(struct call *call)
{
    json_t *task;
    int lock_fd;
    if (!tasks_take_own(call, &task))
        return false;
    if (task_is(task, "pending_start|" ACTIVE))
        stop(call, "it is being deleted");
    verifications_cancel(call->scope, call->id);
    if (!take_lock(call, &lock_fd))
        return false;
    bool ok = retire(call, lock_fd) || json_flag_at(call->query, "force");
    if (ok) {
        store_run(call->scope, "DELETE FROM tasks WHERE id = ?", "I", call->id);
        unlink(arena_format(call->arena, "%s/locks/%lld", call->server->data, (long long)call->id));
    }
    close(lock_fd);
    return ok;
}

/* Each task is committed or undone on its own. */
static bool act_in_bulk(struct call *call)
{
    const char *name = arena_format(call->arena, "%sTask", body_text(call, "action"));
    const json_t *ids = json_object_get(call->body, "tasks");
    json_t *items = scope_keep(call->scope, json_array());
    const struct route *route = life_routes;
    while (!text_equal(route->name, name))
        route++;
    struct call each = *call;
    each.route = route;
    each.body = each.query = json_object_get(call->body, "with");
    if (route->takes && !conform(call, each.body, schema_named(call->server, route->takes), "with"))
        return false;
    for (size_t i = 0; i < json_array_size(ids); i++) {
        each.id = json_integer_value(json_array_get(ids, i));
        each.subject = NULL;
        bool ok = route->handle(&each);
        if (ok)
            each.status = STATUS_OK;
        else
            scope_undo(call->scope);
        call_audit(&each, ok);
        json_array_append_new(items, json_pack("{sI sb sO?}", "id", each.id, "ok", ok, "error",
                                               ok ? NULL : json_object_get(each.reply, "error")));
        scope_pause(call->scope);
        scope_resume(call->scope);
    }
    return call_reply(call, json_pack("{sO}", "items", items));
}

#define OF_TASK IN_WORKSPACE "/tasks/{id}"

const struct route life_routes[] = {
    {"POST", OF_TASK "/publish", "publishTask", ACCESS_EDITOR, publish,
     "Make a version the production one, by default the latest. A running task restarts on it", "Publication", "Task"},
    {"POST", OF_TASK "/start", "startTask", ACCESS_EDITOR, start,
     "Start now or at a time; or on a schedule, each time until it has caught up", "Start", "Task"},
    {"POST", OF_TASK "/pause", "pauseTask", ACCESS_EDITOR, pause_task, "Stop after a last checkpoint", NULL, "Task"},
    {"POST", OF_TASK "/resume", "resumeTask", ACCESS_EDITOR, resume, "Go on after a pause or a failure", NULL, "Task"},
    {"POST", OF_TASK "/reset", "resetTask", ACCESS_EDITOR, reset, "Move a stopped task to another place in the log",
     "Reset", "Task"},
    {"POST", OF_TASK "/resync", "resyncTask", ACCESS_EDITOR, resync, "Copy tables again, or read their bad rows again",
     "Resync", "Task"},
    {"DELETE", OF_TASK, "deleteTask", ACCESS_EDITOR, delete_task,
     "Stop a task, release what it keeps in the source, and forget it. The data stays", NULL, NULL, "force"},
    {"POST", IN_WORKSPACE "/bulk", "actInBulk", ACCESS_EDITOR, act_in_bulk, "Do one of those to many tasks", "Bulk",
     "BulkResult"},
    {0},
};
