/* Requests to S3: addressed, signed, and repeated until they succeed or cannot. Any thread. */
#pragma once

#include <semaphore.h>
#include <stdatomic.h>

#include "storage/aws.h"
#include "storage/s3/address.h"
#include "storage/s3/grants.h"
#include "storage/xml.h"

/* Ends the message about an answer that S3 would not give. */
#define CHECK_THE_WAY ". Check target.storage.endpoint, and any proxy or gateway on the way"

struct s3_client {
    const struct options *options;
    struct http_client *http;
    struct aws *aws;
    struct grants grants;
    sem_t connections; /* that are still to be had */
    atomic_bool is_used;
    _Atomic int64_t clock_offset_s;

    pthread_mutex_t lock; /* guards the rest */
    struct map regions;   /* of the buckets that have turned out to be elsewhere */
    struct arena region_names;
};

struct s3_request {
    const char *method;
    const char *uri;   /* chooses the bucket and the credentials, and is named in errors */
    bool on_bucket;    /* the URI's key is left out of the URL */
    const char *query; /* encoded; or NULL */
    const char *header;
    struct bytes body;
    bool needs_md5;
    bool creates;        /* an object, so it says how to encrypt that */
    const char *expects; /* the root of the XML that success brings; or NULL */
    size_t most_bytes;   /* as in http_request */
};

/* Zero it to start. A request replaces what it holds. */
struct s3_answer {
    struct http_response http;
    struct arena arena;
    struct xml xml;   /* of a failure, or of a success that `expects` some */
    const char *code; /* of the store's error; or NULL */
    const char *region;
};

bool s3_client_open(struct s3_client *client, const struct options *options, struct error *err);
void s3_client_close(struct s3_client *client); /* also after a failure to open */

/* Fails unless the store has done it. Only a missing object is ERROR_NOT_FOUND. */
bool s3_send(struct s3_client *client, const struct s3_request *request, struct s3_answer *answer, struct error *err);
void s3_answer_free(struct s3_answer *answer);
/* The same, for a caller that needs no answer. */
bool s3_call(struct s3_client *client, const struct s3_request *request, struct error *err);
/* Appends "&name=value", without the "&" at the start. */
void s3_add_parameter(struct buffer *query, const char *name, const char *value);
