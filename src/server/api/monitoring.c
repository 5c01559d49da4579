/* What a task has done: its figures, tables, log, events, bad rows and verifications. */
#include "server/api/probes.h"
#include "server/api/routes.h"
#include "server/api/task_calls.h"
#include "server/api/withholding.h"
#include "server/verifications.h"

static bool follow_workspace(struct call *call)
{
    (void)call;
    return true;
}

static bool list_samples(struct call *call)
{
    json_t *task;
    return tasks_take(call, &task) &&
           call_reply(call,
                      json_pack("{sO}", "items",
                                store_rows(call->scope,
                                           "SELECT time AS 'time:time', reads / seconds AS read, inserts / seconds AS "
                                           "'insert', updates / seconds AS 'update', deletes / seconds AS 'delete', "
                                           "bytes / seconds AS bytes, lag_seconds, bad_rows, checkpoints, "
                                           "checkpoint_seconds / checkpoints AS checkpoint_seconds, restarts, "
                                           "cpu_seconds / seconds AS cpu_cores, memory_bytes, retained_log_bytes "
                                           "FROM samples WHERE task = ? AND step = ? ORDER BY time",
                                           "II", call->id, json_int_at(call->query, "step"))));
}

static bool list_links(struct call *call)
{
    json_t *task;
    if (!tasks_take(call, &task))
        return false;
    call_page(call,
              "SELECT body AS 'item:json' FROM links WHERE task = ? AND state = coalesce(?, state) AND "
              "(?3 = '' OR instr(lower(name || ' ' || coalesce(body ->> 'target', '')), lower(?3))) ORDER BY name",
              "Is?s", call->id, json_text_at(call->query, "state"), json_text_at(call->query, "search"));
    withhold_from_links(call, json_object_get(call->reply, "items"));
    return true;
}

/*
 * Newest first; or with `after` oldest first, which is how one follows them. `harmless` is the condition for a line
 * that cannot quote a row. A search sees only what the caller does, or it would tell the rest letter by letter.
 */
static bool page_lines(struct call *call, const char *table, const char *columns, const char *class,
                       const char *harmless)
{
    json_t *task;
    if (!tasks_take(call, &task))
        return false;
    const char *message = !tasks_may_work_on(call, call->id)
                              ? arena_format(call->arena, "iif(%s, message, '" WITHHELD "')", harmless)
                              : "message";
    const char *sql = arena_format(
        call->arena,
        "SELECT id, time AS 'time:time', %s, %s AS message FROM %s WHERE task = ? AND id > ? "
        "AND %s = coalesce(?, %s) AND instr(lower(%s), lower(?)) ORDER BY id %s",
        columns, message, table, class, class, message, json_object_get(call->query, "after") ? "" : "DESC");
    return call_page(call, sql, "IIs?s", call->id, json_int_at(call->query, "after"), json_text_at(call->query, class),
                     json_text_at(call->query, "search"));
}

static bool list_log(struct call *call)
{
    return page_lines(call, "logs", "level", "level", "false");
}

static bool list_events(struct call *call)
{
    return page_lines(call, "events", "kind, subject, change", "kind",
                      "message = '' OR (kind = 'state' AND change IN ('pending_start', 'paused'))");
}

static bool list_bad_rows(struct call *call)
{
    struct composition composition = call_composition(call);
    struct error err;
    json_t *task;
    json_t *rows = scope_keep(call->scope, json_array());
    if (!tasks_take(call, &task) || !call_composed(call, &composition, task_compose(&composition, task, &err), &err))
        return false;
    if (text_equal(json_text_at(json_object_get(composition.file, "runtime"), "on_bad_row"), "divert") &&
        store_run(call->scope, "SELECT 1 FROM links WHERE task = ? AND body ->> 'rejected' > 0 LIMIT 1", "I",
                  call->id)) {
        json_t *arguments =
            json_pack("[sso]", "show", "--json",
                      json_sprintf(TARGET_OWN_SPACE ".%s__rejects", json_text_at(composition.file, "name")));
        arguments_add(arguments, "--limit", json_object_get(call->query, "limit"));
        if (!call_command(call, composition.launch, arguments, true, &rows))
            return false;
    }
    return call_reply(call, json_pack("{sO}", "rows", rows));
}

#define VERIFICATIONS                                                                                               \
    "SELECT id, task, state, request AS 'request:json', author, created AS 'created:time', ended AS 'ended:time', " \
    "error, summary AS 'summary:json' FROM verifications WHERE task = ? "

static bool list_verifications(struct call *call)
{
    json_t *task;
    if (!tasks_take(call, &task))
        return false;
    call_page(call, VERIFICATIONS "ORDER BY id DESC", "I", call->id);
    const json_t *verifications = json_object_get(call->reply, "items");
    for (size_t i = 0; i < json_array_size(verifications); i++)
        withhold_from_verification(call, json_array_get(verifications, i));
    return true;
}

static bool get_verification(struct call *call)
{
    json_t *task;
    if (!tasks_take(call, &task))
        return false;
    json_t *verification = store_row(call->scope, VERIFICATIONS "AND id = ?", "II", call->id, call->number);
    withhold_from_verification(call, verification);
    return call_found(call, verification, "verification");
}

static bool ask_verification(struct call *call)
{
    struct composition composition = call_composition(call);
    struct error err;
    json_t *task;
    if (!tasks_take(call, &task) || !call_composed(call, &composition, task_compose(&composition, task, &err), &err))
        return false;
    if (!json_int_at(task, "has_run"))
        return call_fail(call, STATUS_CONFLICT, NULL, "the task has not run yet, so there is nothing to compare");
    call->number = verifications_ask(call->scope, call->id, call->body, call->user_name);
    return call->number
               ? get_verification(call)
               : call_fail(call, STATUS_CONFLICT, NULL, "the task is being verified already. Wait for that to end");
}

static bool cancel_verification(struct call *call)
{
    json_t *task;
    if (!tasks_take_own(call, &task) || !get_verification(call))
        return false;
    return (!json_text_at(call->reply, "ended") && verifications_cancel(call->scope, call->id)) ||
           call_fail(call, STATUS_CONFLICT, NULL, "the verification has ended already");
}

static bool list_verified_tables(struct call *call)
{
    if (!get_verification(call))
        return false;
    call_page(call,
              "SELECT body AS 'item:json' FROM verified_tables WHERE verification = ? AND result = coalesce(?, result) "
              "AND instr(lower(name), lower(?)) ORDER BY result = 'equal', name",
              "Is?s", call->number, json_text_at(call->query, "state"), json_text_at(call->query, "search"));
    withhold_from_verified_tables(call, json_object_get(call->reply, "items"));
    json_keep_digits(json_object_get(call->reply, "items"));
    return true;
}

#define OF_TASK IN_WORKSPACE "/tasks/{id}"

const struct route monitoring_routes[] = {
    {"GET", IN_WORKSPACE "/events", "followWorkspace", ACCESS_VIEWER, follow_workspace,
     "Live events: change, state, report, links, log, verification, alert and missed", NULL, "Text", NULL,
     ROUTE_STREAM},
    {"GET", OF_TASK "/samples", "listSamples", ACCESS_VIEWER, list_samples, "A task's figures over time", NULL,
     "Samples", "step"},
    {"GET", OF_TASK "/links", "listLinks", ACCESS_VIEWER, list_links, "Its source tables, as `calve status` has them",
     NULL, "Link", "search|state", ROUTE_PAGED},
    {"GET", OF_TASK "/log", "listLog", ACCESS_VIEWER, list_log,
     "Its latest log lines. Their text is for those who may see its rows", NULL, "LogLine", "search|level|after",
     ROUTE_PAGED},
    {"GET", OF_TASK "/events", "listEvents", ACCESS_VIEWER, list_events, "Its events: state, ddl, restart and reset",
     NULL, "Event", "search|kind|after", ROUTE_PAGED},
    {"GET", OF_TASK "/bad-rows", "listBadRows", ACCESS_EDITOR, list_bad_rows, "Rows that it has diverted", NULL,
     "BadRows", "limit"},
    {"GET", OF_TASK "/verifications", "listVerifications", ACCESS_VIEWER, list_verifications,
     "Its latest verifications", NULL, "Verification", NULL, ROUTE_PAGED},
    {"POST", OF_TASK "/verifications", "askVerification", ACCESS_EDITOR, ask_verification,
     "Have `calve verify` run, and perhaps repair", "NewVerification", "Verification", NULL, ROUTE_CREATES},
    {"GET", OF_TASK "/verifications/{number}", "getVerification", ACCESS_VIEWER, get_verification, "One verification",
     NULL, "Verification"},
    {"DELETE", OF_TASK "/verifications/{number}", "cancelVerification", ACCESS_EDITOR, cancel_verification,
     "Cancel one that is waiting or running"},
    {"GET", OF_TASK "/verifications/{number}/tables", "listVerifiedTables", ACCESS_VIEWER, list_verified_tables,
     "Its tables, unequal ones first. Differing keys are for those who may use the task's connections", NULL,
     "VerifiedTable", "search|state", ROUTE_PAGED},
    {0},
};
