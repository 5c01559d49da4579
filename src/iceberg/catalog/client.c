#include "iceberg/catalog/client.h"

#include "base/clock.h"

#define ATTEMPT_TIMEOUT_MS 120000

void client_open(struct client *client, const struct options *options, struct storage *storage, const char *service)
{
    *client = (struct client){options, http_client_create(), .service = service,
                              .ca_file = options_text(options, "target.catalog.ca_file"),
                              .token_lock = PTHREAD_MUTEX_INITIALIZER};
    if (service)
        client->aws = storage_aws(storage);
    if (service && !client->ca_file)
        client->ca_file = aws_ca_file(client->aws);
}

void client_close(struct client *client)
{
    http_client_destroy(client->http);
    pthread_mutex_destroy(&client->token_lock);
    free(client->token);
}

bool client_check_url(const char *key, const char *url, struct arena *arena, const char **checked, struct error *err)
{
    if ((!text_starts_with(url, "https://") && !text_starts_with(url, "http://")) || strpbrk(url, "@?# "))
        return error_set(err, ERROR_USAGE,
                         "%s must be an https:// or http:// URL without a user, a password or a query", key);
    size_t size = strlen(url);
    while (url[size - 1] == '/')
        size--;
    *checked = arena_copy(arena, bytes_of(url, size));
    return true;
}

static json_t *parse_body(const struct http_response *response)
{
    const struct buffer *body = &response->body;
    return body->size ? json_loadb((const char *)body->data, body->size, JSON_DECODE_ANY, NULL) : NULL;
}

/* ---- OAuth2 ---- */

static bool take_token(struct client *client, const struct http_response *response, struct error *err)
{
    json_t *json = parse_body(response);
    const char *token = response->status == 200 ? json_text_at(json, "access_token") : NULL;
    if (token) {
        const json_t *lifetime = json_object_get(json, "expires_in");
        /* Some servers give it as text. Without it, the token serves until it is refused. */
        double lifetime_s =
            json_is_string(lifetime) ? strtod(json_string_value(lifetime), NULL) : json_number_value(lifetime);
        text_replace(&client->token, token);
        client->renewal_ms = lifetime_s > 0 ? clock_steady_ms() + (int64_t)(MIN(lifetime_s, 1e9) * 800) : INT64_MAX;
    } else {
        const char *reason = json_text_at(json, "error");
        bool may_pass = http_status_may_pass(response->status);
        error_format(err, may_pass ? ERROR_TRANSIENT : ERROR_FAILED, "%s gives no token (HTTP %ld%s%.80s)%s",
                     client->token_url, response->status, reason ? ", " : "", reason ? reason : "",
                     may_pass ? "" : ". Check client_id, client_secret, scope and token_url under target.catalog");
    }
    json_decref(json);
    return token != NULL;
}

/* The secret goes in the form, as Iceberg's own clients send it: not every catalog takes it in a header. */
static bool fetch_token(struct client *client, struct arena *arena, struct error *err)
{
    const char *secret;
    if (!options_secret(client->options, "target.catalog.client_secret", arena, &secret, err))
        return false;
    const char *fields[][2] = {{"client_id", options_text(client->options, "target.catalog.client_id")},
                               {"client_secret", secret},
                               {"scope", options_text(client->options, "target.catalog.scope")}};
    struct buffer form = {0};
    buffer_puts(&form, "grant_type=client_credentials");
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if (fields[i][1] && *fields[i][1]) {
            buffer_printf(&form, "&%s=", fields[i][0]);
            http_escape(&form, fields[i][1], "");
        }
    }
    struct http_request request = {.method = "POST",
                                   .url = client->token_url,
                                   .headers = (const char *[]){"Content-Type: application/x-www-form-urlencoded", NULL},
                                   .body = buffer_bytes(&form),
                                   .most_bytes = MIB,
                                   .repeatable = true,
                                   .ca_file = client->ca_file,
                                   .timeout_ms = ATTEMPT_TIMEOUT_MS};
    struct http_response response = {0};
    bool ok = http_send(client->http, &request, &response, err) && take_token(client, &response, err);
    http_response_free(&response);
    buffer_free(&form);
    return ok;
}

/* `*token` is NULL if there is none. On entry it is the one that the server has just refused, or NULL. */
static bool find_token(struct client *client, struct arena *arena, const char **token, struct error *err)
{
    if (!client->token_url)
        return options_secret(client->options, "target.catalog.token", arena, token, err);
    pthread_mutex_lock(&client->token_lock);
    bool serves = client->token && !text_equal(client->token, *token) && clock_steady_ms() < client->renewal_ms;
    bool ok = serves || fetch_token(client, arena, err);
    *token = arena_text(arena, client->token);
    pthread_mutex_unlock(&client->token_lock);
    return ok;
}

/* ---- Calling ---- */

struct proof {
    const char *token;
    struct http_signature signature;
};

static bool send_call(struct client *client, const struct call *call, const char *body, struct arena *arena,
                      struct proof *proof, struct http_response *response, struct error *err)
{
    const char *headers[COUNT_OF(call->headers) + 2] = {0};
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(call->headers); i++)
        if (call->headers[i])
            headers[count++] = call->headers[i];
    if (client->aws ? !aws_signature(client->aws, client->service, arena, &proof->signature, err)
                    : !find_token(client, arena, &proof->token, err))
        return false;
    if (proof->token && strpbrk(proof->token, "\r\n"))
        return error_set(err, ERROR_FAILED, "the catalog's token has a line break. Give just the token");
    if (proof->token)
        headers[count] = arena_format(arena, "Authorization: Bearer %s", proof->token);
    struct http_request request = {.method = call->method,
                                   .url = call->url,
                                   .headers = headers,
                                   .body = bytes_of_text(body ? body : ""),
                                   .signature = client->aws ? &proof->signature : NULL,
                                   .repeatable = !call->once,
                                   .ca_file = client->ca_file,
                                   .timeout_ms = ATTEMPT_TIMEOUT_MS};
    return http_send(client->http, &request, response, err);
}

#define RENEW_KEYS "Give new credentials, or a source that renews them"
#define CHECK_KEY_ID "Check the access key, its session token and target.storage.region"
#define SET_CLOCK "Set this host's clock"

/* Glue names an exception, but AWS's REST catalogs give only the words. */
static const struct aws_refusal {
    const char *words, *fix;
    bool is_of_keys;
} aws_refusals[] = {
    {"ExpiredToken", RENEW_KEYS, true},
    {"token included in the request is expired", RENEW_KEYS, true},
    {"UnrecognizedClient", CHECK_KEY_ID, true},
    {"token included in the request is invalid", CHECK_KEY_ID, true},
    {"Signature expired", SET_CLOCK},
    {"Signature not yet current", SET_CLOCK},
    {"should be scoped to", "Check target.storage.region, and the uri and signing_name under target.catalog"},
    {"signature we calculated", "Check the secret key", true},
};

static const struct aws_refusal *find_aws_refusal(const struct client *client, struct http_response *response)
{
    for (size_t i = 0; client->aws && response->status / 100 == 4 && i < COUNT_OF(aws_refusals); i++)
        if (strstr(buffer_text(&response->body), aws_refusals[i].words))
            return &aws_refusals[i];
    return NULL;
}

/* Whether the request was refused for credentials that newer ones may replace. Nothing of it was carried out. */
static bool has_expired(const struct client *client, struct http_response *response)
{
    const struct aws_refusal *refusal = find_aws_refusal(client, response);
    return refusal ? refusal->is_of_keys
                   : client->token_url && (response->status == 401 || response->status == STATUS_TOKEN_EXPIRED);
}

/* Servers quote the token that they refuse, and AWS all the headers of a request whose signature is wrong. */
static const char *take_reason(json_t *refusal, const char *secret)
{
    json_t *reason = json_object_get(json_object_get(refusal, "error"), "message");
    reason = reason ? reason : json_object_get(refusal, json_object_get(refusal, "Message") ? "Message" : "message");
    const char *rest = json_string_value(reason);
    if (!rest || !secret || !*secret)
        return rest;
    struct buffer shown = {0};
    for (const char *at; (at = strstr(rest, secret)); rest = at + strlen(secret))
        buffer_printf(&shown, "%.*s***", (int)(at - rest), rest);
    buffer_puts(&shown, rest);
    json_string_set_nocheck(reason, buffer_text(&shown));
    buffer_free(&shown);
    return json_string_value(reason);
}

static struct reply reply_of(const struct client *client, struct http_response *response, const struct proof *proof)
{
    const struct aws_refusal *refusal = find_aws_refusal(client, response);
    struct reply reply = {response->status, parse_body(response), !response->body.size,
                          .fix = refusal ? refusal->fix : NULL};
    if (reply.status / 100 != 2)
        reply.reason = take_reason(reply.json, client->aws ? proof->signature.session_token : proof->token);
    return reply;
}

bool client_call(struct client *client, struct call call, struct reply *reply, struct error *err)
{
    char *body = call.body ? json_take_text(call.body) : NULL;
    struct arena arena = {0};
    struct proof proof = {0};
    struct http_response response = {0};
    bool ok = send_call(client, &call, body, &arena, &proof, &response, err);
    if (ok && has_expired(client, &response)) {
        if (client->aws)
            aws_distrust(client->aws, &proof.signature);
        ok = send_call(client, &call, body, &arena, &proof, &response, err);
    }
    *reply = ok ? reply_of(client, &response, &proof) : (struct reply){0};
    http_response_free(&response);
    arena_free(&arena);
    free(body);
    return ok;
}

bool client_reject_reply(const char *title, struct reply reply, struct error *err)
{
    return error_set(err, ERROR_TRANSIENT,
                     "the answer of %s (HTTP %ld) is incomplete, or not a catalog's. Check target.catalog.uri, and any "
                     "proxy or gateway on the way",
                     title, reply.status);
}
