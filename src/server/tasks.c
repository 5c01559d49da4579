#include "server/tasks.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/words.h"
#include "server/objects.h"

#define EVENTS_KEPT 2000

json_t *task_row(struct scope *scope, int64_t id)
{
    return store_row(scope,
                     "SELECT id, workspace, name, owner, alerts AS 'alerts:json', verify AS 'verify:json', version, "
                     "production, state, reason, start_at, schedule, resync, has_run, dropped AS 'dropped:json', "
                     "report AS 'report:json', pods AS 'pods:json' "
                     "FROM tasks WHERE id = ?",
                     "I", id);
}

bool task_is(const json_t *task, const char *states)
{
    return task && words_find(states, bytes_of_text(json_text_at(task, "state"))).size;
}

json_t *task_version(const struct server *server, struct scope *scope, int64_t id, int64_t number, json_t **secrets)
{
    const json_t *row = store_row(
        scope, "SELECT body AS 'body:json', secrets FROM versions WHERE task = ? AND number = ?", "II", id, number);
    if (secrets)
        *secrets = vault_unseal(&server->vault, scope, json_text_at(row, "secrets"));
    return json_object_get(row, "body");
}

static bool compose(struct composition *composition, const json_t *task, json_t *sources, struct error *err)
{
    json_t *secrets;
    int64_t number = json_int_at(task, json_int_at(task, "production") ? "production" : "version");
    json_t *content = task_version(composition->server, composition->scope, json_int_at(task, "id"), number, &secrets);
    json_object_set(content, "sources", sources);
    composition->workspace = json_int_at(task, "workspace");
    composition->users[1] = json_int_at(task, "owner");
    return (content || error_set(err, ERROR_FAILED, "the task cannot be read from the store")) &&
           compose_task(composition, content, secrets, err);
}

bool task_compose(struct composition *composition, const json_t *task, struct error *err)
{
    return compose(composition, task, NULL, err);
}

bool task_compose_dropped(struct composition *composition, const json_t *task, struct error *err)
{
    return compose(composition, task, json_object_get(task, "dropped"), err);
}

int64_t content_units(const json_t *content)
{
    return json_int_at(content, "units") * json_int_at(content, "parts");
}

json_t *content_group(struct scope *scope, const json_t *content)
{
    return store_row(
        scope, "SELECT capacity, runs_on, node_selector AS 'node_selector:json' FROM resource_groups WHERE id = ?", "I",
        json_int_at(content, "resource_group"));
}

bool group_is_on_kubernetes(const json_t *group)
{
    return text_equal(json_text_at(group, "runs_on"), "kubernetes");
}

json_t *content_lake(const struct server *server, struct scope *scope, int64_t workspace, const json_t *content)
{
    return object_load(server, scope, workspace, "lake", json_int_at(content, "lake"));
}

/* A folder, or a catalog in a SQLite file, is on one machine. */
bool pods_can_reach(const json_t *lake)
{
    const char *catalog = json_text_at(json_object_get(lake, "settings"), "catalog.uri");
    bool is_sqlite = catalog && (!strstr(catalog, "://") || text_starts_with(catalog, "sqlite:"));
    return !lake || (json_text_at(lake, "url")[0] != '/' && !is_sqlite);
}

void task_note_uses(struct scope *scope, int64_t id)
{
    store_run(scope,
              "INSERT OR IGNORE INTO past_uses SELECT task, object FROM uses JOIN tasks ON id = task "
              "WHERE task = ? AND in_production AND has_run",
              "I", id);
    store_run(scope, "DELETE FROM uses WHERE task = ?", "I", id);
    store_run(
        scope,
        "WITH kept AS (SELECT lake, body, dropped, number IS production AS runs FROM versions JOIN tasks ON id = task "
        "AND number IN (version, production) WHERE task = ?1) INSERT INTO uses SELECT ?1, object, max(runs) FROM "
        "(SELECT lake AS object, runs FROM kept UNION SELECT value, runs FROM kept, json_each(body, '$.sources') "
        "UNION SELECT value, 0 FROM kept, json_each(dropped)) GROUP BY object",
        "I", id);
}

void task_add_event(struct scope *scope, int64_t id, int64_t at_ms, const char *kind, const char *subject,
                    const char *change, const char *message)
{
    int64_t number =
        store_run(scope,
                  "INSERT INTO events SELECT id, (SELECT coalesce(max(id), 0) + 1 FROM events WHERE task = ?1), "
                  "?, ?, ?, ?, ? FROM tasks WHERE id = ?1 RETURNING id",
                  "IIss?s?s", id, at_ms, kind, subject, change, message);
    store_run(scope, "DELETE FROM events WHERE task = ? AND id <= ?", "II", id, number - EVENTS_KEPT);
}

void task_set_state(struct server *server, struct scope *scope, int64_t id, const char *state, const char *reason)
{
    int64_t workspace =
        store_run(scope,
                  "UPDATE tasks SET since = iif(state = ?2, since, ?4), state = ?2, reason = ?3 WHERE id = ?1 "
                  "AND (state != ?2 OR reason IS NOT ?3) RETURNING workspace",
                  "Iss?I", id, state, reason, now_ms());
    if (!workspace)
        return;
    task_add_event(scope, id, now_ms(), "state", NULL, state, reason ? reason : "");
    news_post(&server->news, workspace, "state", json_pack("{sI ss}", "task", id, "state", state));
}

int task_lock(const struct server *server, int64_t id)
{
    char *path = text_format("%s/locks/%lld", server->data, (long long)id);
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    free(path);
    if (fd > 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
        return fd;
    if (fd > 0)
        close(fd);
    return 0;
}

/* A server that has lost its cluster can never learn that the pods are gone, so it waits for none. */
int task_lock_stopped(const struct server *server, struct scope *scope, int64_t id)
{
    bool has_pods = server->kube && store_run(scope, "SELECT pods IS NOT NULL FROM tasks WHERE id = ?", "I", id);
    return has_pods ? 0 : task_lock(server, id);
}
