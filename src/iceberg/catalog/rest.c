/* Iceberg's REST catalog. Tables are created plainly, since not every server stages them. */
#include "iceberg/catalog/rest.h"

#include "iceberg/catalog/rest_updates.h"
#include "iceberg/metadata.h"

#define TRANSACTIONS_ENDPOINT "POST /v1/{prefix}/transactions/commit"
/* A server works through a transaction table by table, within one request's time. */
#define MOST_IN_TRANSACTION 128
#define PAGE_SIZE 1000
#define LEVEL_SEPARATOR '\x1F'

enum {
    BAD_REQUEST = 400,
    UNAUTHORIZED = 401,
    FORBIDDEN = 403,
    NOT_FOUND = 404,
    CONFLICT = 409,
    UNPROCESSABLE = 422,
};

/* ---- Requests ---- */

static const char *fix_for(struct reply reply)
{
    if (reply.fix)
        return reply.fix;
    if (reply.status == UNAUTHORIZED || reply.status == STATUS_TOKEN_EXPIRED)
        return "Check the token, or the client's id and secret, under target.catalog";
    if (reply.status == FORBIDDEN)
        return "Give these credentials the privilege there";
    return reply.status / 100 == 3 ? "Calve follows no redirect, so set target.catalog.uri to where it leads" : NULL;
}

static bool refusal(const struct rest_catalog *self, struct reply reply, struct error *err)
{
    const char *fix = fix_for(reply);
    enum error_kind kind = http_status_may_pass(reply.status) ? ERROR_TRANSIENT : ERROR_FAILED;
    return error_set(err, reply.status == CONFLICT ? ERROR_CONFLICT : kind, "%s answers HTTP %ld%s%.800s%s%s",
                     self->catalog.traits.title, reply.status, reply.reason ? ": " : "",
                     reply.reason ? reply.reason : "", fix ? ". " : "", fix ? fix : "");
}

/* A gateway's own page must pass neither for a success nor for a missing table. */
static bool is_foreign(const struct call *call, struct reply reply)
{
    if (reply.status / 100 == 2 && !text_equal(call->method, "GET"))
        return !reply.json && !reply.is_empty;
    return (reply.status / 100 == 2 || reply.status == NOT_FOUND) && !json_is_object(reply.json);
}

/*
 * Frees the call's URL. Fails unless the status is 2xx; the caller releases the reply's JSON in any case. The status is
 * 0 if the catalog itself has not answered.
 */
static bool ask(struct rest_catalog *self, struct call call, struct reply *reply, struct error *err)
{
    call.headers[0] = call.body ? "Content-Type: application/json" : NULL;
    call.headers[1] = self->catalog.traits.vends ? "X-Iceberg-Access-Delegation: vended-credentials" : NULL;
    bool ok = client_call(&self->client, call, reply, err);
    free((char *)call.url);
    if (ok && is_foreign(&call, *reply)) {
        ok = client_reject_reply(self->catalog.traits.title, *reply, err);
        reply->status = 0;
    }
    return ok && (reply->status / 100 == 2 || refusal(self, *reply, err));
}

/* The same, for a call whose answer is just its status. */
static bool tell(struct rest_catalog *self, struct call call, long *status, struct error *err)
{
    struct reply reply;
    bool ok = ask(self, call, &reply, err);
    *status = reply.status;
    json_decref(reply.json);
    return ok;
}

/* Of the namespaces, of the tables of one, or of a table: as far as `name` goes. The caller frees it. */
static char *url_of(const struct rest_catalog *self, struct table_name name, const char *query)
{
    struct buffer url = {0};
    buffer_printf(&url, "%s/namespaces", self->base);
    if (name.space) {
        buffer_u8(&url, '/');
        http_escape(&url, name.space, "");
        buffer_puts(&url, name.name ? "/tables/" : "/tables");
        http_escape(&url, name.name ? name.name : "", "");
    }
    buffer_puts(&url, query);
    return buffer_text(&url);
}

static json_t *identifier_of(struct table_name name)
{
    return json_pack("{s[s] ss}", "namespace", name.space, "name", name.name);
}

/* Whoever creates it first, it is there afterwards. */
static bool create_space(struct rest_catalog *self, const char *space, struct error *err)
{
    long status;
    struct call call = {"POST", url_of(self, (struct table_name){0}, ""),
                        .body = json_pack("{s[s]}", "namespace", space)};
    return tell(self, call, &status, err) || status == CONFLICT || error_wrap(err, "creating the namespace %s", space);
}

/* ---- Reading ---- */

/* Appends the items of every page to the array `items`. A missing namespace has none. */
static bool list_pages(struct rest_catalog *self, const char *space, const char *list_key, json_t *items, long *status,
                       struct error *err)
{
    char *token = text_copy("");
    bool ok = true;
    for (bool more = true; ok && more;) {
        struct buffer query = {0};
        buffer_printf(&query, "?pageSize=%d", PAGE_SIZE);
        /* An empty token asks for the first page, but AWS takes none. */
        buffer_puts(&query, *token || !self->client.aws ? "&pageToken=" : "");
        http_escape(&query, token, "");
        struct reply reply;
        ok =
            ask(self, (struct call){"GET", url_of(self, (struct table_name){space}, buffer_text(&query))}, &reply, err);
        *status = reply.status;
        json_array_extend(items, json_object_get(reply.json, list_key));
        const char *next = json_text_at(reply.json, "next-page-token");
        more = next && *next && !text_equal(next, token);
        text_replace(&token, next);
        json_decref(reply.json);
        buffer_free(&query);
    }
    free(token);
    return ok || (space && *status == NOT_FOUND);
}

static bool list_space(struct rest_catalog *self, const char *space, struct arena *arena, name_list *names,
                       long *status, struct error *err)
{
    json_t *tables = json_array();
    bool ok = list_pages(self, space, "identifiers", tables, status, err);
    space = arena_text(arena, space);
    for (size_t i = 0; i < json_array_size(tables); i++)
        if (json_text_at(json_array_get(tables, i), "name"))
            ARRAY_PUSH(*names,
                       (struct table_name){space, arena_text(arena, json_text_at(json_array_get(tables, i), "name"))});
    json_decref(tables);
    return ok;
}

/* Calve's namespaces have one level, so it looks no deeper; nor into those that are not for it to see. */
static bool rest_list(struct catalog *catalog, const char *space, struct arena *arena, name_list *names,
                      struct error *err)
{
    struct rest_catalog *self = (struct rest_catalog *)catalog;
    long status;
    if (space)
        return list_space(self, space, arena, names, &status, err);
    json_t *spaces = json_array();
    bool ok = list_pages(self, NULL, "namespaces", spaces, &status, err);
    for (size_t i = 0; ok && i < json_array_size(spaces); i++) {
        const json_t *levels = json_array_get(spaces, i);
        const char *name = json_array_size(levels) == 1 ? json_string_value(json_array_get(levels, 0)) : NULL;
        ok = !name || list_space(self, name, arena, names, &status, err) || status == FORBIDDEN;
    }
    json_decref(spaces);
    return ok;
}

static bool take_table(struct rest_catalog *self, struct table_name name, struct reply reply,
                       struct catalog_entry *entry, struct error *err)
{
    const json_t *result = reply.json;
    json_t *metadata = json_object_get(result, "metadata");
    const char *uri = json_text_at(result, "metadata-location");
    if (!json_is_object(metadata))
        return client_reject_reply(self->catalog.traits.title, reply, err);
    *entry = (struct catalog_entry){text_copy(uri ? uri : ""), json_incref(metadata)};
    grants_take(self, name, result);
    return true;
}

static bool rest_locate(struct catalog *catalog, struct table_name name, struct catalog_entry *entry, struct error *err)
{
    struct rest_catalog *self = (struct rest_catalog *)catalog;
    struct reply reply;
    *entry = (struct catalog_entry){0};
    bool ok = ask(self, (struct call){"GET", url_of(self, name, "")}, &reply, err)
                  ? take_table(self, name, reply, entry, err)
                  : reply.status == NOT_FOUND;
    json_decref(reply.json);
    return ok;
}

/* ---- Writing ---- */

static bool try_create(struct rest_catalog *self, struct table_name name, const json_t *metadata, bool with_location,
                       struct reply *reply, struct error *err)
{
    json_t *properties = json_deep_copy(json_object_get(metadata, "properties"));
    json_object_set_new(properties, "format-version", json_string(metadata_is_v3(metadata) ? "3" : "2"));
    json_t *body = json_pack("{ss ss* sO sb so}", "name", name.name, "location",
                             with_location ? json_text_at(metadata, "location") : NULL, "schema",
                             metadata_current_schema(metadata), "stage-create", false, "properties", properties);
    json_decref(reply->json);
    return ask(self, (struct call){"POST", url_of(self, (struct table_name){name.space}, ""), .body = body}, reply,
               err);
}

static bool create_with_space(struct rest_catalog *self, struct table_name name, const json_t *metadata,
                              bool with_location, struct reply *reply, struct error *err)
{
    return try_create(self, name, metadata, with_location, reply, err) ||
           (reply->status == NOT_FOUND && create_space(self, name.space, err) &&
            try_create(self, name, metadata, with_location, reply, err));
}

static bool rest_create(struct catalog *catalog, struct table_name name, const json_t *metadata,
                        struct catalog_entry *entry, struct error *err)
{
    struct rest_catalog *self = (struct rest_catalog *)catalog;
    struct reply reply = {0};
    bool with_location = !self->chooses_locations;
    bool ok = create_with_space(self, name, metadata, with_location, &reply, err);
    bool refused = reply.status == BAD_REQUEST || reply.status == FORBIDDEN || reply.status == UNPROCESSABLE;
    if (!ok && refused && with_location && create_with_space(self, name, metadata, false, &reply, err)) {
        self->chooses_locations = true;
        ok = true;
    }
    ok = ok && take_table(self, name, reply, entry, err);
    json_decref(reply.json);
    return ok;
}

static json_t *commit_of(const struct catalog_swap *swap)
{
    json_t *commit = json_pack("{so}", "identifier", identifier_of(swap->name));
    json_object_update(commit, swap->description);
    return commit;
}

static bool rest_swap(struct catalog *catalog, const struct catalog_swap *swaps, size_t count, struct error *err)
{
    struct rest_catalog *self = (struct rest_catalog *)catalog;
    struct call call = {"POST", .once = swaps->once};
    if (count == 1) {
        call.url = url_of(self, swaps->name, "");
        call.body = commit_of(swaps);
    } else {
        json_t *commits = json_array();
        for (size_t i = 0; i < count; i++)
            json_array_append_new(commits, commit_of(&swaps[i]));
        call.url = text_format("%s/transactions/commit", self->base);
        call.body = json_pack("{so}", "table-changes", commits);
    }
    struct reply reply;
    bool ok = ask(self, call, &reply, err) &&
              ((count == 1 ? json_is_object(json_object_get(reply.json, "metadata")) : reply.is_empty) ||
               client_reject_reply(catalog->traits.title, reply, err));
    json_decref(reply.json);
    bool is_about_access = fix_for(reply) && reply.status != FORBIDDEN;
    if (!ok && count > 1 && err->kind == ERROR_FAILED && !is_about_access)
        error_prefix(err, "committing %zu tables at once (target.catalog.transactions: never avoids that)", count);
    return ok;
}

static bool rest_rename(struct catalog *catalog, struct table_name from, struct table_name to, struct error *err)
{
    struct rest_catalog *self = (struct rest_catalog *)catalog;
    if (!text_equal(from.space, to.space) && !create_space(self, to.space, err) && err->kind == ERROR_TRANSIENT)
        return false;
    struct call call = {"POST", text_format("%s/tables/rename", self->base), .once = true,
                        .body = json_pack("{so so}", "source", identifier_of(from), "destination", identifier_of(to))};
    long status;
    if (!tell(self, call, &status, err))
        return false;
    grants_follow_rename(self, from, to);
    return true;
}

/* Some servers purge a table's whole location, where the files of a renamed one may lie. S3 Tables insists on it. */
static bool rest_drop(struct catalog *catalog, struct table_name name, struct error *err)
{
    struct rest_catalog *self = (struct rest_catalog *)catalog;
    char *url = url_of(self, name, self->is_s3_tables ? "?purgeRequested=true" : "?purgeRequested=false");
    long status;
    return tell(self, (struct call){"DELETE", url, .once = true}, &status, err) || status == NOT_FOUND;
}

/* ---- Opening ---- */

/* Servers and the proxies before them take a name in a URL's path for something else. */
static const char *rest_find_fault(const struct catalog *catalog, const char *name)
{
    const struct rest_catalog *self = (const struct rest_catalog *)catalog;
    if (self->is_s3_tables || text_equal(self->client.service, "glue"))
        return catalog_find_aws_fault(name);
    for (const char *at = name; *at; at++)
        if (*at == '/' || *at == '\\' || (uint8_t)*at <= LEVEL_SEPARATOR)
            return "has a slash, a backslash or a control character";
    return name[strspn(name, ".")] ? NULL : "has nothing but dots";
}

static void rest_close(struct catalog *catalog)
{
    struct rest_catalog *self = (struct rest_catalog *)catalog;
    grants_stop(self);
    client_close(&self->client);
    json_decref(self->settings);
    free(self);
}

static bool choose_proof(struct rest_catalog *self, const struct options *options, const char *url, struct error *err)
{
    struct arena *arena = &self->catalog.arena;
    const char *token_url = options_text(options, "target.catalog.token_url");
    const char *token;
    const char *secret;
    if (!options_secret(options, "target.catalog.token", arena, &token, err) ||
        !options_secret(options, "target.catalog.client_secret", arena, &secret, err))
        return false;
    if ((token != NULL) + (secret != NULL) + (self->client.aws != NULL) > 1)
        return error_set(err, ERROR_USAGE,
                         "give just one of token, client_secret and signing_name under target.catalog");
    if (!secret)
        return !options_text(options, "target.catalog.client_id") ||
               error_set(err, ERROR_USAGE, "target.catalog.client_id needs target.catalog.client_secret");
    return client_check_url("target.catalog.token_url",
                            token_url ? token_url : arena_format(arena, "%s/v1/oauth/tokens", url), arena,
                            &self->client.token_url, err);
}

/* One that lists no endpoints is meant to have transactions, but many of those do not. */
static bool offers_transactions(const json_t *config)
{
    const json_t *endpoints = json_object_get(config, "endpoints");
    for (size_t i = 0; i < json_array_size(endpoints); i++)
        if (text_equal(json_string_value(json_array_get(endpoints, i)), TRANSACTIONS_ENDPOINT))
            return true;
    return false;
}

static bool configure(struct rest_catalog *self, const struct options *options, const char *url, struct error *err)
{
    const char *warehouse = options_text(options, "target.catalog.warehouse");
    struct buffer address = {0};
    buffer_printf(&address, "%s/v1/config%s", url, warehouse ? "?warehouse=" : "");
    http_escape(&address, warehouse ? warehouse : "", "");
    struct reply reply;
    bool ok = ask(self, (struct call){"GET", buffer_text(&address)}, &reply, err);
    if (!ok && reply.status && !fix_for(reply) && err->kind == ERROR_FAILED) {
        struct error cause = *err;
        error_format(err, ERROR_FAILED,
                     "%s. Check target.catalog.uri, which ends before /v1, and target.catalog.warehouse",
                     cause.message);
    }
    json_object_update(self->settings, json_object_get(reply.json, "defaults"));
    json_object_update(self->settings, json_object_get(reply.json, "overrides"));

    /* It may be encoded already, and may have several segments. */
    const char *prefix = json_text_at(self->settings, "prefix");
    struct buffer base = {0};
    buffer_printf(&base, "%s/v1%s", url, prefix && *prefix ? "/" : "");
    http_escape(&base, prefix ? prefix : "", "%/:");
    self->base = arena_copy(&self->catalog.arena, buffer_bytes(&base));
    if (offers_transactions(reply.json) && text_equal(options_text(options, "target.catalog.transactions"), "auto"))
        self->catalog.traits.most_at_once = MOST_IN_TRANSACTION;
    buffer_free(&base);
    json_decref(reply.json);
    return ok;
}

bool catalog_open_rest(const struct options *options, const char *url, struct storage *storage,
                       struct catalog **catalog, struct error *err)
{
    static const struct catalog_driver driver = {
        .close = rest_close,
        .list = rest_list,
        .locate = rest_locate,
        .swap = rest_swap,
        .find_fault = rest_find_fault,
        .describe = rest_describe,
        .rename = rest_rename,
        .drop = rest_drop,
        .create = rest_create,
        .conform = rest_conform,
    };
    const char *service = options_text(options, "target.catalog.signing_name");
    struct rest_catalog *self = memory_alloc(sizeof *self);
    *self = (struct rest_catalog){{&driver},
                                  .is_s3_tables = text_equal(service, "s3tables"),
                                  .storage = storage,
                                  .settings = json_object(),
                                  .grants_lock = PTHREAD_MUTEX_INITIALIZER};
    self->chooses_locations = self->is_s3_tables;
    client_open(&self->client, options, storage, service);
    struct arena *arena = &self->catalog.arena;
    bool ok = client_check_url("target.catalog.uri", url, arena, &url, err);
    if (ok)
        self->catalog.traits = (struct catalog_traits){
            arena_format(arena, "the REST catalog at %s", url), self->is_s3_tables ? CUSTODY_NONE : CUSTODY_DATA,
            CLIENT_CONCURRENCY, 1, text_equal(options_text(options, "target.catalog.credentials"), "vended")};
    if (!ok || !choose_proof(self, options, url, err) || !configure(self, options, url, err)) {
        catalog_close(&self->catalog);
        return false;
    }
    grants_start(self);
    *catalog = &self->catalog;
    return true;
}
