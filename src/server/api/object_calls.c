#include "server/api/object_calls.h"

#include "server/api/conform.h"
#include "server/confinement.h"

#define OBJECTS                                                                                                   \
    "SELECT json_set(body, '$.id', id, '$.name', name, '$.revision', revision, '$.author', author, '$.updated', " \
    "strftime('%Y-%m-%dT%H:%M:%fZ', updated / 1000.0, 'unixepoch')) AS 'item:json' FROM objects "                 \
    "WHERE workspace = ?1 AND kind = ?2 "

static const struct object_kind *kind_of(const struct call *call)
{
    return call->route->detail;
}

static json_t *annotated(struct call *call, json_t *object)
{
    if (object && kind_of(call)->annotate)
        kind_of(call)->annotate(call, object);
    return object;
}

bool objects_list(struct call *call)
{
    bool ok = call_page(call,
                        OBJECTS "AND (CAST(id AS TEXT) = ?3 OR instr(lower(name || ' ' || coalesce(body ->> 'url', "
                                "body ->> 'source', '')), lower(?3))) ORDER BY name",
                        "Iss", call->workspace, kind_of(call)->name, json_text_at(call->query, "search"));
    const json_t *items = json_object_get(call->reply, "items");
    for (size_t i = 0; i < json_array_size(items); i++)
        annotated(call, json_array_get(items, i));
    return ok;
}

bool objects_get(struct call *call)
{
    const char *kind = kind_of(call)->name;
    const json_t *row = store_row(call->scope, OBJECTS "AND id = ?3", "IsI", call->workspace, kind, call->id);
    return call_found(call, annotated(call, json_object_get(row, "item")), kind);
}

bool objects_take(struct call *call, json_t **object)
{
    *object = object_load(call->server, call->scope, call->workspace, kind_of(call)->name, call->id);
    call->subject = json_text_at(*object, "name");
    return *object || call_missing(call, kind_of(call)->name);
}

static bool inherit_secrets(struct call *call, json_t *old)
{
    const struct object_kind *kind = kind_of(call);
    const json_t *names = json_object_get(old, "secrets");
    const char *inherited = NULL;
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        const char *key;
        json_t *holder = object_holder(call->body, name, &key);
        if (json_object_get(holder, key))
            continue;
        json_object_set(holder, key, json_object_get(object_holder(old, name, &key), key));
        inherited = name;
    }
    return !inherited || text_equal(kind->address(call->arena, old), kind->address(call->arena, call->body)) ||
           call_invalid(call, inherited, "the %s now goes to another address, so give its %s again, or null for none",
                        kind->name, inherited);
}

static void drop_nulls(json_t *object)
{
    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe (object, next, key, value) {
        if (json_is_null(value) && !text_equal(key, "users"))
            json_object_del(object, key);
    }
}

/* Moves them out of the body, and leaves their names. */
static json_t *take_secrets(struct call *call)
{
    const json_t *properties = json_object_get(schema_named(call->server, call->route->takes), "properties");
    json_t *secrets = scope_keep(call->scope, json_object());
    json_t *names = json_array();
    const char *key;
    json_t *value;
    json_object_foreach (call->body, key, value) {
        if (json_flag_at(schema_resolve(call->server, json_object_get(properties, key)), "writeOnly"))
            json_object_set(secrets, key, value);
    }
    json_object_foreach (json_object_get(call->body, "settings"), key, value) {
        if (setting_is_secret(key, json_string_value(value)))
            json_object_set(secrets, arena_format(call->arena, "settings.%s", key), value);
    }
    json_object_foreach (secrets, key, value) {
        const char *member;
        json_t *holder = object_holder(call->body, key, &member);
        json_object_del(holder, member);
        json_array_append_new(names, json_string(key));
    }
    json_object_set_new(call->body, "secrets", names);
    return secrets;
}

static bool may_change(struct call *call, const json_t *old, const json_t *successor)
{
    return !old || !kind_of(call)->may_change || kind_of(call)->may_change(call, old, successor);
}

/* A new revision would restart the tasks that use it. */
static bool is_unchanged(json_t *old, json_t *body)
{
    static const char *const bookkeeping[] = {"id", "revision", "secrets"};
    for (size_t i = 0; i < COUNT_OF(bookkeeping); i++) {
        json_object_del(old, bookkeeping[i]);
        json_object_del(body, bookkeeping[i]);
    }
    return json_equal(old, body);
}

bool objects_prepare(struct call *call, json_t **old)
{
    const struct object_kind *kind = kind_of(call);
    *old = NULL;
    if (strstr(call->route->path, "{id}") && !objects_take(call, old))
        return false;
    if (*old && json_object_get(call->body, "revision") &&
        json_int_at(call->body, "revision") != json_int_at(*old, "revision"))
        return call_fail(call, STATUS_CONFLICT, "revision", "someone else has changed the %s. Load it again",
                         kind->name);
    if (!may_change(call, *old, call->body) || (kind->tidy && !kind->tidy(call, *old)) || !inherit_secrets(call, *old))
        return false;
    drop_nulls(call->body);
    drop_nulls(json_object_get(call->body, "settings"));
    if (kind->check && !kind->check(call, *old))
        return false;
    call->subject = body_text(call, "name");
    return true;
}

bool objects_save(struct call *call)
{
    const struct object_kind *kind = kind_of(call);
    json_t *old;
    if (!objects_prepare(call, &old))
        return false;
    if (old && is_unchanged(old, call->body))
        return objects_get(call);
    const char *sealed = vault_seal(&call->server->vault, call->scope, take_secrets(call));
    call->id =
        store_run(call->scope,
                  "INSERT INTO objects VALUES (nullif(?, 0), ?, ?, ?, ?, ?, 1, ?, ?) ON CONFLICT (id) DO UPDATE SET "
                  "name = ?4, body = ?5, secrets = ?6, revision = revision + 1, updated = ?7, author = ?8 RETURNING id",
                  "IIssOsIs", call->id, call->workspace, kind->name, call->subject, call->body, sealed, now_ms(),
                  call->user_name);
    return call_name_is_free(call, kind->name) && objects_get(call);
}

bool objects_delete(struct call *call)
{
    json_t *old;
    if (!objects_take(call, &old) || !may_change(call, old, NULL))
        return false;
    const json_t *user =
        store_row(call->scope, "SELECT name FROM uses JOIN tasks ON id = task WHERE object = ?", "I", call->id);
    if (user)
        return call_fail(call, STATUS_CONFLICT, NULL, "the task %s uses it. Change or delete that first",
                         json_text_at(user, "name"));
    const json_t *guarded =
        store_row(call->scope,
                  "SELECT tasks.name FROM past_uses JOIN tasks ON tasks.id = task JOIN objects o ON "
                  "o.id = object WHERE object = ? AND json_type(body, '$.users') = 'array'",
                  "I", call->id);
    if (guarded)
        return call_fail(call, STATUS_CONFLICT, NULL,
                         "its list of users guards what the task %s has read from it. Open it to all editors, or "
                         "delete that task, first",
                         json_text_at(guarded, "name"));
    store_run(call->scope, "DELETE FROM objects WHERE id = ?", "I", call->id);
    return true;
}
