#include "storage/s3/client.h"

#include <openssl/evp.h>
#include <sodium.h>
#include <strings.h>

#include "base/clock.h"
#include "base/http_signing.h"
#include "storage/s3/refusal.h"

#define MOST_CONNECTIONS 64
#define MOST_HEADERS 6
#define ERROR_BYTES (64 * KIB) /* room for a refusal, however little was asked for */

/* One attempt at a request. Its texts live in the answer's arena. */
struct attempt {
    struct s3_object object;
    struct terms terms;
    struct http_signature signature;
    const char *headers[MOST_HEADERS + 1];
    size_t header_count;
};

static const char *setting(const struct s3_client *client, const char *key)
{
    return options_text(client->options, key);
}

bool s3_client_open(struct s3_client *client, const struct options *options, struct error *err)
{
    *client = (struct s3_client){options, http_client_create(), .grants = GRANTS_INITIALIZER,
                                 .lock = PTHREAD_MUTEX_INITIALIZER};
    sem_init(&client->connections, 0, MOST_CONNECTIONS);
    client->aws = aws_open(options, client->http);
    const char *endpoint = setting(client, "target.storage.endpoint");
    if (setting(client, "target.storage.kms_key") && !text_equal(setting(client, "target.storage.encryption"), "kms"))
        return error_set(err, ERROR_USAGE, "target.storage.kms_key needs target.storage.encryption: kms");
    return !endpoint || s3_check_endpoint(endpoint, err);
}

void s3_client_close(struct s3_client *client)
{
    sem_destroy(&client->connections);
    grants_free(&client->grants);
    aws_close(client->aws);
    http_client_destroy(client->http);
    map_free(&client->regions);
    arena_free(&client->region_names);
}

void s3_answer_free(struct s3_answer *answer)
{
    http_response_free(&answer->http);
    arena_free(&answer->arena);
    *answer = (struct s3_answer){0};
}

void s3_add_parameter(struct buffer *query, const char *name, const char *value)
{
    buffer_printf(query, "%s%s=", query->size ? "&" : "", name);
    http_escape(query, value, "");
}

/* ---- Making a request ---- */

static const char *region_of(struct s3_client *client, const struct attempt *attempt)
{
    pthread_mutex_lock(&client->lock);
    const char *region = map_get(&client->regions, bytes_of_text(attempt->object.bucket));
    pthread_mutex_unlock(&client->lock);
    if (!region && !setting(client, "target.storage.region"))
        region = attempt->terms.of[TERM_REGION];
    return region ? region : aws_region(client->aws);
}

static bool sign(struct s3_client *client, struct attempt *attempt, struct arena *arena, struct error *err)
{
    const char *const *term = attempt->terms.of;
    struct http_signature *signature = &attempt->signature;
    if (term[TERM_ACCESS_KEY] && term[TERM_SECRET_KEY])
        *signature =
            (struct http_signature){"s3", NULL, term[TERM_ACCESS_KEY], term[TERM_SECRET_KEY], term[TERM_SESSION_TOKEN]};
    else if (!aws_signature(client->aws, "s3", arena, signature, err))
        return false;
    signature->region = region_of(client, attempt);
    signature->clock_offset_s = client->clock_offset_s;
    return s3_is_region(signature->region) ||
           error_set(err, ERROR_USAGE, "the region must be a name such as eu-west-1. Check target.storage.region");
}

static bool locate(struct s3_client *client, const struct s3_request *request, const struct attempt *attempt,
                   struct arena *arena, const char **url, struct error *err)
{
    const char *const *term = attempt->terms.of;
    const char *endpoint = setting(client, "target.storage.endpoint");
    if (!endpoint)
        endpoint = term[TERM_ENDPOINT] ? term[TERM_ENDPOINT] : aws_endpoint(client->aws, "S3");
    if (endpoint && !s3_check_endpoint(endpoint, err))
        return false;
    enum addressing addressing = options_choice(client->options, "target.storage.addressing");
    if (addressing == ADDRESSING_AUTO && term[TERM_PATH_STYLE] && strcasecmp(term[TERM_PATH_STYLE], "true") == 0)
        addressing = ADDRESSING_PATH;
    struct s3_object object = {attempt->object.bucket, request->on_bucket ? "" : attempt->object.key};
    *url = s3_url(endpoint, attempt->signature.region, addressing, object, request->query, arena);
    return true;
}

static void add_header(struct attempt *attempt, const char *header)
{
    if (header)
        attempt->headers[attempt->header_count++] = header;
}

static bool add_encryption(const struct s3_client *client, struct attempt *attempt, struct arena *arena,
                           struct error *err)
{
    const char *kind = setting(client, "target.storage.encryption");
    const char *key = setting(client, "target.storage.kms_key");
    if (text_equal(kind, "bucket")) {
        kind = attempt->terms.of[TERM_ENCRYPTION];
        key = attempt->terms.of[TERM_KMS_KEY];
    }
    if (!kind || strcasecmp(kind, "none") == 0)
        return true;
    bool uses_kms = strcasecmp(kind, "kms") == 0;
    if (!uses_kms && strcasecmp(kind, "s3") != 0)
        return error_set(err, ERROR_FAILED,
                         "the catalog asks for a kind of encryption that Calve does not have. Set "
                         "target.storage.encryption to s3 or kms");
    add_header(attempt, uses_kms ? "x-amz-server-side-encryption: aws:kms" : "x-amz-server-side-encryption: AES256");
    if (uses_kms && key)
        add_header(attempt, arena_format(arena, "x-amz-server-side-encryption-aws-kms-key-id: %s", key));
    return true;
}

/*
 * The signed SHA-256 is the one checksum that every store verifies, and processors compute it faster than MD5. It is
 * given here so that the attempts of http_send share it.
 */
static bool add_checksum(const struct s3_client *client, const struct s3_request *request, struct attempt *attempt,
                         struct arena *arena, struct error *err)
{
    bool md5_alone =
        text_equal(request->method, "PUT") && text_equal(setting(client, "target.storage.checksum"), "md5");
    add_header(attempt, arena_format(arena, "x-amz-content-sha256: %s",
                                     md5_alone ? "UNSIGNED-PAYLOAD" : http_sha256(request->body).text));
    if (!md5_alone && !request->needs_md5)
        return true;
    uint8_t md5[EVP_MAX_MD_SIZE];
    unsigned size;
    char text[sodium_base64_ENCODED_LEN(sizeof md5, sodium_base64_VARIANT_ORIGINAL)];
    if (!EVP_Digest(request->body.data, request->body.size, md5, &size, EVP_md5(), NULL))
        return error_set(err, ERROR_FAILED, "this host's OpenSSL does not offer MD5");
    sodium_bin2base64(text, sizeof text, md5, size, sodium_base64_VARIANT_ORIGINAL);
    add_header(attempt, arena_format(arena, "Content-MD5: %s", text));
    return true;
}

static bool send_in_turn(struct s3_client *client, const struct http_request *request, struct http_response *response,
                         struct error *err)
{
    while (sem_wait(&client->connections) != 0) /* a signal */
        continue;
    bool ok = http_send(client->http, request, response, err);
    sem_post(&client->connections);
    return ok;
}

static bool exchange(struct s3_client *client, const struct s3_request *request, struct attempt *attempt,
                     struct s3_answer *answer, struct error *err)
{
    struct arena *arena = &answer->arena;
    struct http_request http = {
        .method = request->method,
        .headers = attempt->headers,
        .body = request->body,
        .signature = &attempt->signature,
        .most_bytes = request->most_bytes ? MAX(request->most_bytes, ERROR_BYTES) : 0,
        .repeatable = true,
        .ca_file = aws_ca_file(client->aws),
    };
    add_header(attempt, request->header);
    return s3_split(request->uri, arena, &attempt->object, err) &&
           (request->on_bucket || *attempt->object.key ||
            error_set(err, ERROR_FAILED, "this is a bucket, not a file")) &&
           grants_find(&client->grants, request->uri, arena, &attempt->terms, err) &&
           sign(client, attempt, arena, err) && locate(client, request, attempt, arena, &http.url, err) &&
           (!request->creates || add_encryption(client, attempt, arena, err)) &&
           add_checksum(client, request, attempt, arena, err) && send_in_turn(client, &http, &answer->http, err);
}

/* ---- Taking its answer ---- */

static bool has_succeeded(const struct s3_request *request, struct s3_answer *answer)
{
    bool is_2xx = answer->http.status / 100 == 2;
    /* A page in answer to a write is a gateway's, or an error inside a 200. */
    bool is_doubtful =
        text_equal(request->method, "PUT") && answer->http.body.size && !http_header(&answer->http, "etag");
    if (is_2xx && !request->expects && !is_doubtful)
        return true;
    answer->xml = xml_parse(buffer_bytes(&answer->http.body), &answer->arena);
    if (text_equal(answer->xml.root, "Error"))
        answer->code = xml_find(&answer->xml, "Code");
    return is_2xx && request->expects && text_equal(answer->xml.root, request->expects);
}

/* Whether the answer names another region for the bucket, which is then used from now on. */
static bool learn_region(struct s3_client *client, const struct attempt *attempt, const struct s3_answer *answer)
{
    const char *region = http_header(&answer->http, "x-amz-bucket-region");
    region = region ? region : xml_find(&answer->xml, "Region");
    bool is_redirect = answer->http.status == 301 || answer->http.status == 307 || answer->http.status == 400;
    if (!is_redirect || !region || !s3_is_region(region) || text_equal(region, attempt->signature.region))
        return false;
    struct bytes bucket = bytes_of_text(attempt->object.bucket);
    pthread_mutex_lock(&client->lock);
    if (!text_equal(map_get(&client->regions, bucket), region))
        map_put(&client->regions, bucket, arena_text(&client->region_names, region));
    pthread_mutex_unlock(&client->lock);
    return true;
}

static bool learn_time(struct s3_client *client, const struct s3_answer *answer)
{
    const char *date = http_header(&answer->http, "date");
    struct tm parts = {0};
    if (!date || !strptime(date, "%a, %d %b %Y %H:%M:%S", &parts))
        return false;
    client->clock_offset_s = timegm(&parts) - clock_wall_us() / 1000000;
    return true;
}

static bool is_granted(const struct attempt *attempt)
{
    return attempt->signature.access_key == attempt->terms.of[TERM_ACCESS_KEY];
}

/* Each remedy but waiting is tried once for a request. */
struct remedies {
    bool region, clock, credentials;
    unsigned pauses;
};

static bool once(bool *done)
{
    return !*done && (*done = true);
}

/* Whether another attempt may go better. */
static bool remedy(struct s3_client *client, const struct s3_request *request, const struct attempt *attempt,
                   const struct s3_answer *answer, struct remedies *tried)
{
    if (learn_region(client, attempt, answer))
        return once(&tried->region);
    switch (refusal_classify(answer)) {
    case REFUSAL_PASSING:
        return http_back_off(++tried->pauses);
    case REFUSAL_OF_CLOCK:
        return once(&tried->clock) && learn_time(client, answer);
    case REFUSAL_OF_CREDENTIALS:
        if (!once(&tried->credentials))
            return false;
        if (is_granted(attempt))
            grants_distrust(&client->grants, request->uri, &attempt->terms);
        else
            aws_distrust(client->aws, &attempt->signature);
        return true;
    case REFUSAL_FINAL:
        break;
    }
    return false;
}

static bool name_request(const struct s3_request *request, struct error *err)
{
    const char *verb = "writing";
    if (text_equal(request->method, "GET"))
        verb = request->on_bucket ? "listing" : "reading";
    else if (text_equal(request->method, "DELETE") || request->on_bucket)
        verb = "removing";
    return error_wrap(err, "%s %s", verb, request->uri);
}

bool s3_send(struct s3_client *client, const struct s3_request *request, struct s3_answer *answer, struct error *err)
{
    client->is_used = true;
    for (struct remedies tried = {0};;) {
        arena_free(&answer->arena);
        *answer = (struct s3_answer){answer->http};
        answer->http.status = 0;
        struct attempt attempt = {0};
        if (!exchange(client, request, &attempt, answer, err))
            return name_request(request, err);
        answer->region = attempt.signature.region;
        if (has_succeeded(request, answer))
            return true;
        if (!remedy(client, request, &attempt, answer, &tried)) {
            const char *origin = is_granted(&attempt) ? "the catalog" : aws_origin(client->aws, &answer->arena);
            refusal_explain(answer, attempt.object.bucket, origin, err);
            return name_request(request, err);
        }
    }
}

bool s3_call(struct s3_client *client, const struct s3_request *request, struct error *err)
{
    struct s3_answer answer = {0};
    bool ok = s3_send(client, request, &answer, err);
    s3_answer_free(&answer);
    return ok;
}
