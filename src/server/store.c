#include "server/store.h"

#include <sqlite3.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/map.h"
#include "base/parallel.h"
#include "server/migrations.h"

struct store {
    sqlite3 *db;
    struct fair_lock lock;
    struct map statements; /* by their text */
    bool hasty;
};

int64_t now_ms(void)
{
    return clock_wall_us() / 1000;
}

json_t *time_json(int64_t at_ms)
{
    char text[64];
    struct tm parts;
    time_t seconds = at_ms / 1000;
    size_t size = strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &parts));
    snprintf(text + size, sizeof text - size, ".%03dZ", (int)(at_ms % 1000));
    return json_string_nocheck(text);
}

/* ---- Statements ---- */

static void fail(struct scope *scope)
{
    sqlite3 *db = scope->store->db;
    if (scope->failed)
        return;
    scope->failed = true;
    scope->violated = sqlite3_errcode(db) == SQLITE_CONSTRAINT;
    error_format(&scope->failure, ERROR_FAILED, "the server's store: %s", sqlite3_errmsg(db));
}

static void bind_value(sqlite3_stmt *statement, int place, const json_t *value)
{
    if (json_is_integer(value) || json_is_boolean(value))
        sqlite3_bind_int64(statement, place, json_is_true(value) ? 1 : json_integer_value(value));
    else if (json_is_real(value))
        sqlite3_bind_double(statement, place, json_real_value(value));
    else if (json_is_string(value))
        sqlite3_bind_text(statement, place, json_string_value(value), -1, SQLITE_STATIC);
    else if (!json_is_null(value))
        sqlite3_bind_text(statement, place, json_dumps(value, JSON_COMPACT), -1, free);
}

static json_t *column_value(sqlite3_stmt *statement, int index, const char *form)
{
    int type = sqlite3_column_type(statement, index);
    if (type == SQLITE_NULL)
        return json_null();
    if (text_equal(form, ":bool"))
        return json_boolean(sqlite3_column_int64(statement, index));
    if (text_equal(form, ":time"))
        return time_json(sqlite3_column_int64(statement, index));
    if (type == SQLITE_INTEGER)
        return json_integer(sqlite3_column_int64(statement, index));
    if (type == SQLITE_FLOAT)
        return json_real(sqlite3_column_double(statement, index));
    const char *text = (const char *)sqlite3_column_text(statement, index);
    return text_equal(form, ":json") ? json_loads(text, JSON_DECODE_ANY, NULL) : json_string(text);
}

static json_t *read_row(sqlite3_stmt *statement)
{
    json_t *row = json_object();
    for (int i = 0; i < sqlite3_column_count(statement); i++) {
        const char *name = sqlite3_column_name(statement, i);
        size_t size = strcspn(name, ":");
        json_object_setn_new_nocheck(row, name, size, column_value(statement, i, name + size));
    }
    return row;
}

json_t *store_query(struct scope *scope, const char *sql, const json_t *values)
{
    struct store *store = scope->store;
    json_t *rows = scope_keep(scope, json_array());
    sqlite3_stmt *statement = map_get(&store->statements, bytes_of_text(sql));
    if (!statement && sqlite3_prepare_v2(store->db, sql, -1, &statement, NULL) == SQLITE_OK)
        map_put(&store->statements, bytes_of_text(sql), statement);
    if (!statement || !values)
        fail(scope);
    if (scope->failed)
        return rows;
    for (size_t i = 0; i < json_array_size(values); i++)
        bind_value(statement, (int)i + 1, json_array_get(values, i));
    int result;
    while ((result = sqlite3_step(statement)) == SQLITE_ROW)
        json_array_append_new(rows, read_row(statement));
    if (result != SQLITE_DONE)
        fail(scope);
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement);
    return rows;
}

json_t *store_pack(struct scope *scope, const char *format, va_list values)
{
    return scope_keep(scope, json_vpack_ex(NULL, 0, arena_format(&scope->arena, "[%s]", format), values));
}

json_t *store_rows(struct scope *scope, const char *sql, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    json_t *rows = store_query(scope, sql, store_pack(scope, format, values));
    va_end(values);
    return rows;
}

json_t *store_row(struct scope *scope, const char *sql, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    json_t *rows = store_query(scope, sql, store_pack(scope, format, values));
    va_end(values);
    return json_array_get(rows, 0);
}

int64_t store_run(struct scope *scope, const char *sql, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    json_t *rows = store_query(scope, sql, store_pack(scope, format, values));
    va_end(values);
    return json_integer_value(json_object_iter_value(json_object_iter(json_array_get(rows, 0))));
}

/* ---- Scopes ---- */

json_t *scope_keep(struct scope *scope, json_t *value)
{
    json_array_append_new(scope->kept, value);
    return value;
}

static void roll_back(struct scope *scope)
{
    if (!sqlite3_get_autocommit(scope->store->db))
        sqlite3_exec(scope->store->db, "ROLLBACK", NULL, NULL, NULL);
}

void scope_begin(struct scope *scope, struct store *store)
{
    *scope = (struct scope){store, .kept = json_array()};
    scope_resume(scope);
}

void scope_begin_hasty(struct scope *scope, struct store *store)
{
    *scope = (struct scope){store, .kept = json_array(), .hasty = true};
    scope_resume(scope);
}

void scope_resume(struct scope *scope)
{
    struct store *store = scope->store;
    fair_lock(&store->lock);
    if (store->hasty != scope->hasty)
        sqlite3_exec(store->db, scope->hasty ? "PRAGMA synchronous = NORMAL" : "PRAGMA synchronous = FULL", NULL, NULL,
                     NULL);
    store->hasty = scope->hasty;
    store_run(scope, "BEGIN", "");
}

void scope_undo(struct scope *scope)
{
    roll_back(scope);
    scope->failed = scope->violated = false;
    store_run(scope, "BEGIN", "");
}

bool scope_pause(struct scope *scope)
{
    store_run(scope, "COMMIT", "");
    roll_back(scope);
    fair_unlock(&scope->store->lock);
    return !scope->failed;
}

void scope_free(struct scope *scope)
{
    if (scope->failed)
        log_warning("%s", scope->failure.message);
    json_decref(scope->kept);
    arena_free(&scope->arena);
}

bool scope_end(struct scope *scope)
{
    bool ok = scope_pause(scope);
    scope_free(scope);
    return ok;
}

/* ---- The file ---- */

static bool migrate(struct store *store, struct error *err)
{
    struct scope scope;
    scope_begin(&scope, store);
    int64_t version = store_run(&scope, "PRAGMA user_version", "");
    for (int64_t next = version; !scope.failed && next < migration_count; next++) {
        const char *sql = arena_format(&scope.arena, "%s; PRAGMA user_version = %d", migrations[next], (int)next + 1);
        if (sqlite3_exec(store->db, sql, NULL, NULL, NULL) != SQLITE_OK)
            fail(&scope);
    }
    *err = scope.failure;
    return scope_end(&scope) &&
           (version <= migration_count ||
            error_set(err, ERROR_FAILED, "the server's store is from a later version of Calve. Run that version"));
}

bool store_open(const char *path, struct store **opened, struct error *err)
{
    struct store *store = *opened = memory_alloc(sizeof *store);
    *store = (struct store){.lock = FAIR_LOCK_INITIALIZER};
    if (sqlite3_open(path, &store->db) != SQLITE_OK || sqlite3_busy_timeout(store->db, 5000) != SQLITE_OK ||
        sqlite3_exec(store->db, "PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = FAST",
                     NULL, NULL, NULL) != SQLITE_OK)
        return error_set(err, ERROR_FAILED, "opening %s: %s", path, sqlite3_errmsg(store->db));
    return migrate(store, err);
}

void store_close(struct store *store)
{
    if (!store)
        return;
    for (sqlite3_stmt *statement; store->db && (statement = sqlite3_next_stmt(store->db, NULL));)
        sqlite3_finalize(statement);
    sqlite3_close(store->db);
    map_free(&store->statements);
    free(store);
}
