#include "storage/aws.h"

#include <pthread.h>

#include "base/clock.h"
#include "base/log.h"
#include "storage/aws/profiles.h"
#include "storage/aws/roles.h"

#define DEFAULT_REGION "us-east-1"
#define RENEW_AHEAD_MS (5 * 60000) /* by then an instance is sure to have its next credentials */
#define REREAD_MS 60000            /* for keys that name no end: their file may be replaced */
#define RETRY_RENEWAL_MS 10000
#define FAILURE_STANDS_MS 1000
#define MOST_CHAINED_PROFILES 8

struct aws {
    const struct options *options;
    struct http_client *http;
    struct profiles profiles; /* as they were at the start */
    const char *profile, *region, *ca_file;

    pthread_mutex_t lock; /* guards the rest, and is held during a renewal */
    struct credentials credentials;
    struct arena texts; /* of the credentials */
    int64_t renew_at_ms;
    struct error failure; /* stands until `failed_until_ms`, so that requests do not wait for it one after another */
    int64_t failed_until_ms;
};

static const char *either(const char *first, const char *second)
{
    return first ? first : second;
}

/* The task has the first word, then the environment, then the profile. */
static const char *setting(const struct aws *aws, const char *key, const char *variable, const char *profile_key)
{
    return either(either(options_text(aws->options, key), variable),
                  profiles_get(&aws->profiles, aws->profile, profile_key));
}

struct aws *aws_open(const struct options *options, struct http_client *http)
{
    struct aws *aws = memory_alloc(sizeof *aws);
    *aws = (struct aws){options, http, .lock = PTHREAD_MUTEX_INITIALIZER};
    profiles_load(&aws->profiles);
    aws->profile =
        either(either(options_text(options, "target.storage.profile"), aws_variable("AWS_PROFILE")), "default");
    const char *region = either(aws_variable("AWS_REGION"), aws_variable("AWS_DEFAULT_REGION"));
    aws->region = either(setting(aws, "target.storage.region", region, "region"), DEFAULT_REGION);
    aws->ca_file = setting(aws, "target.storage.ca_file", aws_variable("AWS_CA_BUNDLE"), "ca_bundle");
    return aws;
}

void aws_close(struct aws *aws)
{
    if (!aws)
        return;
    profiles_free(&aws->profiles);
    arena_free(&aws->texts);
    free(aws);
}

const char *aws_region(const struct aws *aws)
{
    return aws->region;
}

const char *aws_ca_file(const struct aws *aws)
{
    return aws->ca_file;
}

const char *aws_endpoint(const struct aws *aws, const char *service)
{
    char *name = text_format("AWS_ENDPOINT_URL_%s", service);
    const char *url = either(aws_variable(name), aws_variable("AWS_ENDPOINT_URL"));
    free(name);
    return either(url, profiles_get(&aws->profiles, aws->profile, "endpoint_url"));
}

const char *aws_domain(const char *region)
{
    return text_starts_with(region, "cn-") ? "amazonaws.com.cn" : "amazonaws.com";
}

/* ---- The places to look. Each is ERROR_NOT_FOUND if it has nothing to say. ---- */

static bool check_pair(const struct credentials *found, const char *names, struct error *err)
{
    if (!found->access_key && !found->secret_key)
        return error_set(err, ERROR_NOT_FOUND, "%s has no keys", found->origin);
    return (found->access_key && found->secret_key) ||
           error_set(err, ERROR_USAGE, "%s has only one of %s. Give both", found->origin, names);
}

static bool from_task(const struct aws *aws, struct arena *arena, struct credentials *found, struct error *err)
{
    *found = (struct credentials){.origin = "the task"};
    return options_secret(aws->options, "target.storage.access_key", arena, &found->access_key, err) &&
           options_secret(aws->options, "target.storage.secret_key", arena, &found->secret_key, err) &&
           options_secret(aws->options, "target.storage.session_token", arena, &found->session_token, err) &&
           check_pair(found, "target.storage.access_key and secret_key", err);
}

static bool from_environment(const struct role_client *client, struct credentials *found, struct error *err)
{
    *found = (struct credentials){aws_variable("AWS_ACCESS_KEY_ID"), aws_variable("AWS_SECRET_ACCESS_KEY"),
                                  aws_variable("AWS_SESSION_TOKEN"), .origin = "the environment"};
    const char *token_file = aws_variable("AWS_WEB_IDENTITY_TOKEN_FILE");
    if (found->access_key || found->secret_key || !token_file)
        return check_pair(found, "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", err);
    struct role role = {aws_variable("AWS_ROLE_ARN"), aws_variable("AWS_ROLE_SESSION_NAME")};
    return role_from_web_identity(client, role, token_file, found, err);
}

static bool from_host(const struct role_client *client, struct credentials *found, struct error *err)
{
    return role_of_container(client, found, err) ||
           (err->kind == ERROR_NOT_FOUND && role_of_instance(client, found, err));
}

static bool keys_of_profile(const struct profiles *profiles, const char *name, struct arena *arena,
                            struct credentials *found, struct error *err)
{
    *found = (struct credentials){arena_text(arena, profiles_get(profiles, name, "aws_access_key_id")),
                                  arena_text(arena, profiles_get(profiles, name, "aws_secret_access_key")),
                                  arena_text(arena, profiles_get(profiles, name, "aws_session_token")),
                                  .origin = arena_format(arena, "the AWS profile %s", name)};
    /* To look further would be to act as someone whom the user did not mean. */
    static const char *const unsupported[] = {"credential_process", "sso_session", "sso_start_url"};
    for (size_t i = 0; !found->access_key && i < COUNT_OF(unsupported); i++)
        if (profiles_get(profiles, name, unsupported[i]))
            return error_set(err, ERROR_FAILED,
                             "%s uses %s, which Calve does not support. Put its keys into the environment with "
                             "`aws configure export-credentials --format env`",
                             found->origin, unsupported[i]);
    return check_pair(found, "aws_access_key_id and aws_secret_access_key", err);
}

static bool from_profile(const struct role_client *client, const struct profiles *profiles, const char *name,
                         unsigned depth, struct credentials *found, struct error *err)
{
    struct role role = {profiles_get(profiles, name, "role_arn"), profiles_get(profiles, name, "role_session_name"),
                        profiles_get(profiles, name, "external_id")};
    const char *token_file = profiles_get(profiles, name, "web_identity_token_file");
    const char *source = profiles_get(profiles, name, "source_profile");
    if (!profiles_has(profiles, name) && !text_equal(name, "default"))
        return error_set(err, ERROR_USAGE, "there is no AWS profile %s. Check ~/.aws/config and ~/.aws/credentials",
                         name);
    if (depth > MOST_CHAINED_PROFILES)
        return error_set(err, ERROR_USAGE, "the AWS profile %s leads back to itself. Check its source_profile", name);
    if (!role.arn)
        return keys_of_profile(profiles, name, client->arena, found, err);
    if (token_file)
        return role_from_web_identity(client, role, token_file, found, err);

    bool ok;
    if (text_equal(source, name))
        ok = keys_of_profile(profiles, name, client->arena, found, err);
    else if (source)
        ok = from_profile(client, profiles, source, depth + 1, found, err);
    else if (text_equal(profiles_get(profiles, name, "credential_source"), "Environment"))
        ok = from_environment(client, found, err);
    else
        ok = from_host(client, found, err);
    if (!ok && err->kind == ERROR_NOT_FOUND)
        return error_set(err, ERROR_FAILED,
                         "the AWS profile %s has no credentials to assume its role with. Check its source_profile or "
                         "credential_source",
                         name);
    return ok && role_assume(client, role, found, err);
}

static bool find_credentials(const struct aws *aws, struct arena *arena, struct credentials *found, struct error *err)
{
    const char *sts_url = either(aws_endpoint(aws, "STS"),
                                 arena_format(arena, "https://sts.%s.%s", aws->region, aws_domain(aws->region)));
    struct role_client client = {aws->http, sts_url, aws->region, aws->ca_file, arena};
    struct profiles profiles = {0};
    profiles_load(&profiles);
    bool names_profile = options_text(aws->options, "target.storage.profile");
    bool ok = from_task(aws, arena, found, err) ||
              (err->kind == ERROR_NOT_FOUND && !names_profile && from_environment(&client, found, err)) ||
              (err->kind == ERROR_NOT_FOUND && from_profile(&client, &profiles, aws->profile, 0, found, err)) ||
              (err->kind == ERROR_NOT_FOUND && from_host(&client, found, err));
    profiles_free(&profiles);
    if (ok && !text_equal(found->session_token, ""))
        return true;
    found->session_token = NULL;
    if (ok || err->kind != ERROR_NOT_FOUND)
        return ok;
    return error_set(err, aws->credentials.access_key ? ERROR_TRANSIENT : ERROR_FAILED,
                     "there are no AWS credentials. Set target.storage.access_key and secret_key, or AWS_ACCESS_KEY_ID "
                     "and AWS_SECRET_ACCESS_KEY, or name a profile, or give this container or instance a role");
}

/* ---- Renewal ---- */

static bool renew(struct aws *aws, struct error *err)
{
    if (clock_steady_ms() < aws->failed_until_ms) {
        *err = aws->failure;
        return false;
    }
    struct arena texts = {0};
    struct credentials found;
    bool ok = find_credentials(aws, &texts, &found, err);
    int64_t now_ms = clock_wall_us() / 1000;
    if (ok) {
        arena_free(&aws->texts);
        aws->texts = texts;
        aws->credentials = found;
        aws->renew_at_ms = aws_renewal_time_ms(found.expires_ms ? found.expires_ms : now_ms + 2 * REREAD_MS);
        return true;
    }
    arena_free(&texts);
    int64_t expires_ms = aws->credentials.expires_ms ? aws->credentials.expires_ms : INT64_MAX;
    if (!aws->credentials.access_key || expires_ms <= now_ms) {
        aws->failure = *err;
        aws->failed_until_ms = clock_steady_ms() + FAILURE_STANDS_MS;
        return false;
    }
    log_warning("keeping the AWS credentials in use, as they could not be renewed: %s", err->message);
    aws->renew_at_ms = MIN(now_ms + RETRY_RENEWAL_MS, expires_ms);
    return true;
}

int64_t aws_renewal_time_ms(int64_t expires_ms)
{
    int64_t now_ms = clock_wall_us() / 1000;
    /* What has expired by our clock may still be good by the server's, which will say if it is not. */
    if (expires_ms <= now_ms)
        return now_ms + RETRY_RENEWAL_MS;
    return expires_ms - MIN(RENEW_AHEAD_MS, (expires_ms - now_ms) / 2);
}

bool aws_signature(struct aws *aws, const char *service, struct arena *arena, struct http_signature *signature,
                   struct error *err)
{
    pthread_mutex_lock(&aws->lock);
    bool ok = clock_wall_us() / 1000 < aws->renew_at_ms || renew(aws, err);
    const struct credentials *current = &aws->credentials;
    *signature =
        (struct http_signature){service, aws->region, arena_text(arena, current->access_key),
                                arena_text(arena, current->secret_key), arena_text(arena, current->session_token)};
    pthread_mutex_unlock(&aws->lock);
    return ok;
}

const char *aws_origin(struct aws *aws, struct arena *arena)
{
    pthread_mutex_lock(&aws->lock);
    const char *origin = arena_text(arena, aws->credentials.origin);
    pthread_mutex_unlock(&aws->lock);
    return origin;
}

void aws_distrust(struct aws *aws, const struct http_signature *refused)
{
    pthread_mutex_lock(&aws->lock);
    if (text_equal(refused->access_key, aws->credentials.access_key) &&
        text_equal(refused->session_token, aws->credentials.session_token))
        aws->renew_at_ms = 0;
    pthread_mutex_unlock(&aws->lock);
}
