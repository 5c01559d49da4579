/* A task's versions: viewing, comparing and returning to one. */
#include "server/api/drafts.h"
#include "server/api/routes.h"
#include "server/api/task_calls.h"

#define VERSION_COLUMNS "number, time AS 'time:time', author, number IS production AS 'production:bool' "
#define OF_THE_TASK "FROM versions JOIN tasks ON id = task WHERE workspace = ? AND task = ? "

static bool list_versions(struct call *call)
{
    json_t *task;
    return tasks_take(call, &task) && call_page(call, "SELECT " VERSION_COLUMNS OF_THE_TASK "ORDER BY number DESC",
                                                "II", call->workspace, call->id);
}

static bool get_version(struct call *call)
{
    return call_found(call,
                      store_row(call->scope,
                                "SELECT " VERSION_COLUMNS ", body AS 'content:json' " OF_THE_TASK "AND number = ?",
                                "III", call->workspace, call->id, call->number),
                      "version");
}

static bool take_version(struct call *call, int64_t number, json_t **task, json_t **content, json_t **secrets)
{
    return tasks_take(call, task) && ((*content = task_version(call->server, call->scope, call->id, number, secrets)) ||
                                      call_missing(call, "version"));
}

static void list_changes(struct arena *arena, const char *path, json_t *before, json_t *after, json_t *changes)
{
    const char *key;
    json_t *member;
    if (json_is_object(before) && json_is_object(after)) {
        json_t *both = json_copy(before);
        json_object_update(both, after);
        json_object_foreach (both, key, member) {
            list_changes(arena, arena_format(arena, "%s%s%s", path, *path ? "." : "", key),
                         json_object_get(before, key), json_object_get(after, key), changes);
        }
        json_decref(both);
    } else if (json_is_object(json_array_get(before, 0)) && json_is_array(after)) {
        for (size_t i = 0; i < MAX(json_array_size(before), json_array_size(after)); i++)
            list_changes(arena, arena_format(arena, "%s[%zu]", path, i), json_array_get(before, i),
                         json_array_get(after, i), changes);
    } else if (!json_equal(before, after)) {
        json_array_append_new(changes, json_pack("{ss sO? sO?}", "path", path, "before", before, "after", after));
    }
}

static bool compare_versions(struct call *call)
{
    json_t *task;
    json_t *contents[2];
    json_t *secrets[2];
    int64_t against =
        json_object_get(call->query, "against") ? json_int_at(call->query, "against") : MAX(call->number - 1, 1);
    if (!take_version(call, against, &task, &contents[0], &secrets[0]) ||
        !take_version(call, call->number, &task, &contents[1], &secrets[1]))
        return false;
    json_t *changes = json_array();
    json_object_del(contents[0], "layout");
    json_object_del(contents[1], "layout");
    list_changes(call->arena, "", contents[0], contents[1], changes);
    const char *name;
    json_t *secret;
    json_object_foreach (secrets[1], name, secret) {
        if (json_object_get(secrets[0], name) && !json_equal(secret, json_object_get(secrets[0], name)))
            json_array_append_new(changes, json_pack("{so ss ss}", "path", json_sprintf("secrets.%s", name), "before",
                                                     "a secret", "after", "another"));
    }
    return call_reply(call, json_pack("{so}", "changes", changes));
}

static bool restore_version(struct call *call)
{
    json_t *task;
    json_t *content;
    json_t *secrets;
    if (!tasks_take_own(call, &task) || !take_version(call, call->number, &task, &content, &secrets))
        return false;
    json_object_del(content, "name"); /* which would apply at once, unpublished */
    json_object_set(content, "secrets", secrets);
    json_object_set(content, "version", json_object_get(task, "version"));
    return tasks_save(call, task, content);
}

static bool get_yaml(struct call *call)
{
    json_t *reply = scope_keep(call->scope, json_object());
    json_t *task;
    json_t *content;
    json_t *secrets;
    return take_version(call, call->number, &task, &content, &secrets) &&
           draft_write_yaml(call, content, secrets, task, reply) && call_reply(call, json_incref(reply));
}

#define VERSIONS IN_WORKSPACE "/tasks/{id}/versions"

const struct route version_routes[] = {
    {"GET", VERSIONS, "listVersions", ACCESS_VIEWER, list_versions, "A task's versions, newest first", NULL, "Version",
     NULL, ROUTE_PAGED},
    {"GET", VERSIONS "/{number}", "getVersion", ACCESS_VIEWER, get_version, "One version", NULL, "Version"},
    {"GET", VERSIONS "/{number}/changes", "compareVersions", ACCESS_VIEWER, compare_versions,
     "How it differs from another, by default the one before", NULL, "Comparison", "against"},
    {"GET", VERSIONS "/{number}/yaml", "getVersionYaml", ACCESS_VIEWER, get_yaml,
     "It as a file for `calve sync -f`, with variables for its secrets", NULL, "Yaml"},
    {"POST", VERSIONS "/{number}/restore", "restoreVersion", ACCESS_EDITOR, restore_version,
     "Save it again, as the latest version. The task keeps its name", NULL, "Task"},
    {0},
};
