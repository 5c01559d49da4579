/* Requests in JSON to a catalog's server, with whatever proves who is asking. Any thread. */
#pragma once

#include <pthread.h>

#include "base/json.h"
#include "storage/aws.h"
#include "storage/storage.h"

/* Requests mostly wait, so many more are worth making at once than there are processors. */
#define CLIENT_CONCURRENCY 48
#define STATUS_TOKEN_EXPIRED 419

struct client {
    const struct options *options;
    struct http_client *http;
    struct aws *aws;     /* or NULL, for a client that signs nothing */
    const char *service; /* that it signs for */
    const char *ca_file;
    const char *token_url; /* or NULL, for one that needs no OAuth2 */

    pthread_mutex_t token_lock; /* also held while a token is fetched, so that one thread does it for all */
    char *token;
    int64_t renewal_ms;
};

struct call {
    const char *method, *url;
    const char *headers[2]; /* may be NULL */
    json_t *body;           /* or NULL; the call releases it */
    bool once;              /* a second copy could do harm */
};

/* The caller releases `json`, which is NULL unless the body is JSON. */
struct reply {
    long status;
    json_t *json;
    bool is_empty;
    /* Of a refusal: the server's reason, without the secrets that it quotes; it lives as long as `json`. Or NULL. */
    const char *reason;
    const char *fix; /* if AWS has refused the signature or its credentials; or NULL */
};

/* `service` may be NULL. The arguments outlive the client. */
void client_open(struct client *client, const struct options *options, struct storage *storage, const char *service);
void client_close(struct client *client);
/* `*checked` is `url` without slashes at its end. ERROR_USAGE unless requests can go there, and messages name it. */
bool client_check_url(const char *key, const char *url, struct arena *arena, const char **checked, struct error *err);

/* Succeeds on any status, and zeroes `reply` if it fails. */
bool client_call(struct client *client, struct call call, struct reply *reply, struct error *err);
/*
 * Fails, for a reply that cannot be the catalog's own, such as a gateway's page. That says nothing about a table, nor
 * about whether the request was carried out, whatever its status.
 */
bool client_reject_reply(const char *title, struct reply reply, struct error *err);
