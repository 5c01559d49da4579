#include "server/api/call.h"

#include "base/utf8.h"

#define AUDIT_ENTRIES_KEPT 1000000

static const char *code_of(enum status status)
{
    static const struct {
        enum status status;
        const char *code;
    } codes[] = {{STATUS_MALFORMED, "malformed"},       {STATUS_UNKNOWN_CALLER, "unauthenticated"},
                 {STATUS_FORBIDDEN, "forbidden"},       {STATUS_NOT_FOUND, "not_found"},
                 {STATUS_WRONG_METHOD, "wrong_method"}, {STATUS_CONFLICT, "conflict"},
                 {STATUS_TOO_LARGE, "too_large"},       {STATUS_WRONG_TYPE, "wrong_content_type"},
                 {STATUS_INVALID, "invalid"},           {STATUS_END_FAILED, "source_or_target_failed"},
                 {STATUS_TOO_MANY, "too_many_attempts"}};
    for (size_t i = 0; i < COUNT_OF(codes); i++)
        if (codes[i].status == status)
            return codes[i].code;
    return "unavailable";
}

void call_refuse(struct call *call, enum status status, const char *field, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *message = text_vformat(format, arguments);
    va_end(arguments);
    char *place = arena_text(call->arena, field && *field ? field : NULL);
    utf8_scrub(message);
    if (place)
        utf8_scrub(place);
    call->status = status;
    call_reply(call, json_pack("{s{ss ss ss?}}", "error", "code", code_of(status), "message", message, "field", place));
    free(message);
}

bool call_missing(struct call *call, const char *what)
{
    return call_fail(call, STATUS_NOT_FOUND, NULL, "there is no such %s", what);
}

bool call_reply(struct call *call, json_t *reply)
{
    call->reply = scope_keep(call->scope, reply);
    return true;
}

bool call_found(struct call *call, json_t *row, const char *what)
{
    call->reply = row;
    return row || call_missing(call, what);
}

bool call_page(struct call *call, const char *sql, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    json_t *values = store_pack(call->scope, format, arguments);
    va_end(arguments);
    json_t *paged = scope_keep(call->scope, json_copy(values));
    json_array_append(paged, json_object_get(call->query, "limit"));
    json_array_append(paged, json_object_get(call->query, "offset"));
    json_t *rows = store_query(call->scope, arena_format(call->arena, "%s LIMIT ? OFFSET ?", sql), paged);
    json_int_t total = (json_int_t)json_array_size(rows);
    /* Counting would repeat a search, whose matches usually fit on the first page. */
    if (json_int_at(call->query, "offset") || total == json_int_at(call->query, "limit")) {
        const char *count = arena_format(call->arena, "SELECT count(*) AS total FROM (%s)", sql);
        total = json_int_at(json_array_get(store_query(call->scope, count, values), 0), "total");
    }
    for (size_t i = 0; i < json_array_size(rows) && json_object_get(json_array_get(rows, i), "item"); i++)
        json_array_set(rows, i, json_object_get(json_array_get(rows, i), "item"));
    return call_reply(call, json_pack("{sO sI}", "items", rows, "total", total));
}

bool call_page_of(struct call *call, const json_t *all)
{
    json_t *items = json_array();
    size_t first = (size_t)json_int_at(call->query, "offset");
    for (size_t i = first; i < MIN(json_array_size(all), first + (size_t)json_int_at(call->query, "limit")); i++)
        json_array_append(items, json_array_get(all, i));
    return call_reply(call, json_pack("{so sI}", "items", items, "total", (json_int_t)json_array_size(all)));
}

bool call_name_is_free(struct call *call, const char *what)
{
    return !call->scope->violated ||
           call_fail(call, STATUS_CONFLICT, "name", "there is a %s of that name already. Choose another", what);
}

void call_audit(struct call *call, bool ok)
{
    bool was_denied = call->status == STATUS_FORBIDDEN || call->status == STATUS_UNKNOWN_CALLER;
    if (!call->route || !route_changes(call->route) ||
        !(ok ? !(call->route->flags & ROUTE_READS) : was_denied && (call->user || call->subject)))
        return;
    int64_t id =
        store_run(call->scope, "INSERT INTO audit VALUES (NULL, ?, nullif(?, 0), ?, ?, ?, ?, ?, ?) RETURNING id",
                  "IIs?ssss?i", now_ms(), call->workspace, call->user_name, call->address, call->route->name,
                  call->path, call->subject, call->status);
    store_run(call->scope, "DELETE FROM audit WHERE id <= ?", "I", id - AUDIT_ENTRIES_KEPT);
    if (ok && call->workspace)
        news_post(&call->server->news, call->workspace, "change",
                  json_pack("{ss ss}", "action", call->route->name, "path", call->path));
}
