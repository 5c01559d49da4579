/*
 * One request to the API, as its handler sees it. The caller is known and allowed, and the body and the query fit their
 * schemas. A handler runs in a scope, and what it has changed is undone if it fails.
 */
#pragma once

#include "server/state.h"

enum access {
    ACCESS_OPEN,
    ACCESS_USER,
    ACCESS_VIEWER, /* these three are roles in the path's workspace */
    ACCESS_EDITOR,
    ACCESS_ADMIN,
    ACCESS_ADMINISTRATOR, /* of the server, and so an admin of every workspace */
};

enum status {
    STATUS_OK = 200,
    STATUS_CREATED = 201,
    STATUS_EMPTY = 204,
    STATUS_MALFORMED = 400,
    STATUS_UNKNOWN_CALLER = 401,
    STATUS_FORBIDDEN = 403,
    STATUS_NOT_FOUND = 404,
    STATUS_WRONG_METHOD = 405,
    STATUS_CONFLICT = 409,
    STATUS_TOO_LARGE = 413,
    STATUS_WRONG_TYPE = 415,
    STATUS_INVALID = 422,
    STATUS_END_FAILED = 424, /* a source or a target did */
    STATUS_TOO_MANY = 429,
    STATUS_UNAVAILABLE = 503,
};

struct call {
    struct server *server;
    struct scope *scope;
    struct arena *arena; /* the scope's */
    const struct route *route;
    const char *address, *path;

    int64_t user, credential;
    const char *user_name, *csrf; /* the last only with a cookie */
    enum access access;
    json_t *usable; /* by id, whether the user may use a connection or lake; the scope's */

    int64_t workspace, id, number; /* from the path */
    json_t *body, *query;

    enum status status;
    json_t *reply;       /* the scope's */
    const char *subject; /* for the audit log */
    const char *session; /* a token to set as the cookie; "" removes that */
};

enum route_flag {
    ROUTE_PAGED = 1,    /* it replies with `items` of its schema, and their `total` */
    ROUTE_CREATES = 2,  /* 201 */
    ROUTE_STREAM = 4,   /* server-sent events */
    ROUTE_ASKS_WHO = 8, /* it is open, but is told whose cookie was sent */
    ROUTE_READS = 16,   /* it takes a body, but changes nothing */
};

/* A table of these ends with a NULL method. */
struct route {
    const char *method, *path, *name;
    enum access access;
    bool (*handle)(struct call *call);
    const char *summary;
    const char *takes, *gives; /* schemas; or NULL */
    const char *query;         /* parameters, as "search|state" */
    unsigned flags;
    const void *detail; /* for the handler */
};

#define API_ROOT "/api/v1"
#define IN_WORKSPACE "/workspaces/{workspace}"

extern const struct route *const all_routes[]; /* ends with NULL */

/* Sets the reply to the one shape of errors. `field` may be NULL. */
void call_refuse(struct call *call, enum status status, const char *field, const char *format, ...) PRINTF_LIKE(4, 5);
#define call_fail(call, ...) (call_refuse(call, __VA_ARGS__), error_false())
#define call_invalid(call, ...) call_fail(call, STATUS_INVALID, __VA_ARGS__)
bool call_missing(struct call *call, const char *what);
/* Takes over the reference. */
bool call_reply(struct call *call, json_t *reply);
/* Replies with a row, or that there is no such thing. */
bool call_found(struct call *call, json_t *row, const char *what);
/* Replies with the wanted page of a query's rows, or of an array. With a column named `item`, those are the items. */
bool call_page(struct call *call, const char *sql, const char *format, ...);
bool call_page_of(struct call *call, const json_t *all);
/* After a statement that gave something its name. */
bool call_name_is_free(struct call *call, const char *what);

/* Logs a change, or an attempt that was not allowed. Strangers' attempts are limited, so they cannot flood the log. */
void call_audit(struct call *call, bool ok);

static inline bool route_changes(const struct route *route)
{
    return !text_equal(route->method, "GET");
}

static inline const char *body_text(const struct call *call, const char *key)
{
    return json_text_at(call->body, key);
}

static inline bool json_flag_at(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}
