/* The services that give credentials are a stand-in on loopback, which every address here leads to. */
#include "stand_in.h"

#include <stdatomic.h>
#include <time.h>

#include "base/latch.h"
#include "storage/aws.h"
#include "storage/storage.h"

struct fixture {
    struct stand_in server;
    atomic_int issued, life_s, status;
    void *home;
    struct options *options;
    struct http_client *http;
    struct aws *aws;
    struct arena arena;
};

/* Each key is named for who issued it, and numbered. */
static void issue(struct fixture *fixture, const char *issuer, bool as_xml, struct said *answer)
{
    char expiry[32];
    strftime(expiry, sizeof expiry, "%FT%TZ", gmtime_r(&(time_t){time(NULL) + fixture->life_s}, &(struct tm){0}));
    answer->status = fixture->status;
    buffer_printf(&answer->body,
                  as_xml ? "<R><Credentials><AccessKeyId>%s%d</AccessKeyId><SecretAccessKey>s</SecretAccessKey>"
                           "<SessionToken>t</SessionToken><Expiration>%s</Expiration></Credentials></R>"
                         : "{\"AccessKeyId\":\"%s%d\",\"SecretAccessKey\":\"s\",\"Token\":\"t\",\"Expiration\":\"%s\"}",
                  issuer, ++fixture->issued, expiry);
}

static void answer(void *self, struct heard request, struct said *answer)
{
    const char *head = request.head, *form = (const char *)request.body.data;
    bool has_session = strstr(head, "X-aws-ec2-metadata-token: session\r\n");
    if (strstr(form, "Action=AssumeRoleWithWebIdentity&") && strstr(form, "RoleArn=arn%3Aweb&") &&
        strstr(form, "Token=to%2Bken"))
        issue(self, "WEB", true, answer);
    else if (strstr(form, "Action=AssumeRole&") && strstr(form, "ExternalId=x") && strstr(head, "Credential=FILE/") &&
             strstr(head, "/sts/"))
        issue(self, "ASSUMED", true, answer);
    else if (text_starts_with(head, "GET /container ") && strstr(head, "Authorization: to+ken\r\n"))
        issue(self, "CONTAINER", false, answer);
    else if (text_starts_with(head, "PUT /latest/api/token ") && strstr(head, "metadata-token-ttl-seconds: "))
        buffer_puts(&answer->body, "session");
    else if (text_starts_with(head, "GET /latest/meta-data/iam/security-credentials/ ") && has_session)
        buffer_puts(&answer->body, "role\n");
    else if (text_starts_with(head, "GET /latest/meta-data/iam/security-credentials/role ") && has_session)
        issue(self, "INSTANCE", false, answer);
    else if (text_starts_with(head, "GET /page "))
        buffer_puts(&answer->body, "<html>Sign in</html>");
    else
        answer->status = 403;
}

static void write_file(struct fixture *fixture, const char *name, const char *text)
{
    FILE *file = fopen(arena_format(&fixture->arena, "%s/%s", (char *)fixture->home, name), "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static int set_up(void **state)
{
    struct fixture *fixture = *state = memory_zeroed(1, sizeof *fixture);
    struct error err;
    stand_in_start(&fixture->server, answer, fixture);
    fixture->http = http_client_create();
    if (test_folder_create(&fixture->home) || chdir(fixture->home) || !folder_create(".aws", 0700, &err))
        return -1;
    write_file(fixture, "token", "to+ken\n");
    write_file(fixture, ".aws/credentials",
               "# keys\r\n[ file ]\r\nAWS_ACCESS_KEY_ID = FILE ; mine\r\naws_secret_access_key=a#b\r\n"
               "[half]\naws_access_key_id=HALF\n");
    write_file(
        fixture, ".aws/config",
        "[default]\nregion = usual\n"
        "[profile file]\ns3 =\n  region = nested\nregion = filed\naws_access_key_id = OUTRANKED\n"
        "[assumes]\nrole_arn = not a profile\n"
        "[profile assumes]\nrole_arn = arn:a\nsource_profile = file\nexternal_id = x\n"
        "[profile web]\nrole_arn = arn:web\nweb_identity_token_file = token\n"
        "[profile loop]\nrole_arn = a\nsource_profile = loop2\n[profile loop2]\nrole_arn = a\nsource_profile = loop\n"
        "[profile hosted]\nrole_arn = arn:a\ncredential_source = EcsContainer\n"
        "[profile varied]\nrole_arn = arn:a\ncredential_source = Environment\nexternal_id = x\n"
        "[profile own]\nrole_arn = arn:a\nsource_profile = own\n"
        "[profile sso]\nsso_session = s\n");
    return 0;
}

static void close_aws(struct fixture *fixture)
{
    aws_close(fixture->aws);
    options_free(fixture->options);
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    close_aws(fixture);
    http_client_destroy(fixture->http);
    stand_in_stop(&fixture->server);
    arena_free(&fixture->arena);
    int result = chdir("/") || test_folder_remove(&fixture->home);
    free(fixture);
    return result;
}

/* `settings` are name=value with spaces between: variables in capitals, and else the task's. @ is the stand-in's URL.
 */
static void open_aws(struct fixture *fixture, const char *settings)
{
    static const struct option table[] = {STORAGE_OPTIONS, {0}};
    struct arena *arena = &fixture->arena;
    struct error err;
    close_aws(fixture);
    options_declare(fixture->options = options_create(), table);
    clearenv();
    setenv("HOME", fixture->home, true);
    setenv("AWS_EC2_METADATA_DISABLED", "true", true);
    setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", fixture->server.url, true);
    setenv("AWS_ENDPOINT_URL_STS", fixture->server.url, true);
    for (char *rest = arena_text(arena, settings); rest && *rest;) {
        char *value = strsep(&rest, " ");
        char *name = strsep(&value, "=");
        if (*name == 'A')
            setenv(name, *value == '@' ? arena_format(arena, "%s%s", fixture->server.url, value + 1) : value, true);
        else
            assert_ok(
                options_set_expanded(fixture->options, arena_format(arena, "target.storage.%s", name), value, &err));
    }
    fixture->issued = 0;
    fixture->life_s = 3600;
    fixture->status = 200;
    fixture->aws = aws_open(fixture->options, fixture->http);
}

/* The key in use, or the error. */
static const char *key(struct fixture *fixture)
{
    struct http_signature signature;
    struct error err;
    bool ok = aws_signature(fixture->aws, "s3", &fixture->arena, &signature, &err);
    return ok ? signature.access_key : arena_text(&fixture->arena, err.message);
}

#define ON_INSTANCE "AWS_EC2_METADATA_DISABLED=false "
#define IN_CONTAINER "AWS_CONTAINER_CREDENTIALS_FULL_URI=@/container AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=token "
#define WITH_WEB_IDENTITY "AWS_WEB_IDENTITY_TOKEN_FILE=token AWS_ROLE_ARN=arn:web "
#define WITH_VARIABLES "AWS_ACCESS_KEY_ID=VARIABLE AWS_SECRET_ACCESS_KEY=s "

static void credentials_come_from_the_first_place_that_has_them(void **state)
{
    static const char *const cases[][2] = {
        {WITH_VARIABLES "access_key=TASK secret_key=s", "TASK"},
        {WITH_VARIABLES "profile=file", "FILE"},
        {WITH_WEB_IDENTITY WITH_VARIABLES "AWS_PROFILE=file", "VARIABLE"},
        {WITH_WEB_IDENTITY "AWS_PROFILE=file", "WEB1"},
        {IN_CONTAINER "AWS_PROFILE=file", "FILE"},
        {"AWS_PROFILE=assumes", "ASSUMED1"},
        {"AWS_PROFILE=web", "WEB1"},
        {ON_INSTANCE IN_CONTAINER, "CONTAINER1"},
        {ON_INSTANCE, "INSTANCE1"},
        {"profile=varied AWS_ACCESS_KEY_ID=FILE AWS_SECRET_ACCESS_KEY=s", "ASSUMED1"},
        {"", "there are no AWS credentials"},
        {ON_INSTANCE "AWS_EC2_METADATA_SERVICE_ENDPOINT=@/other", "there are no AWS credentials"},
        {"profile=hosted", "the AWS profile hosted has no credentials to assume its role with"},
        {"profile=own", "the AWS profile own has no credentials to assume its role with"},
        {"AWS_WEB_IDENTITY_TOKEN_FILE=token", "Set AWS_ROLE_ARN"},
        {"AWS_CONTAINER_CREDENTIALS_FULL_URI=@/page", "has no credentials in it. Check the role"},
        {ON_INSTANCE "access_key=TASK", "the task has only one of"},
        {ON_INSTANCE "profile=half", "the AWS profile half has only one of"},
        {ON_INSTANCE "profile=none", "there is no AWS profile none"},
        {ON_INSTANCE "profile=loop", "leads back to itself"},
        {ON_INSTANCE "profile=sso", "uses sso_session, which Calve does not support"},
        {ON_INSTANCE WITH_WEB_IDENTITY "AWS_ROLE_ARN=arn:other", "assuming the role arn:other: STS answered HTTP 403"},
        {ON_INSTANCE "AWS_CONTAINER_CREDENTIALS_FULL_URI=@/container", "container's role: the answer is HTTP 403"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        open_aws(*state, cases[i][0]);
        const char *found = key(*state);
        assert_has(found, cases[i][1]);
    }
    assert_int_equal(stand_in_count(&((struct fixture *)*state)->server, "PUT /latest/api/token"), 1);
}

static void a_container_token_goes_only_to_the_host_that_is_named(void **state)
{
    struct fixture *fixture = *state;
    const char *port = strrchr(fixture->server.url, ':');
    open_aws(fixture,
             arena_format(&fixture->arena,
                          IN_CONTAINER "AWS_CONTAINER_CREDENTIALS_FULL_URI=http://localhost:1@127.0.0.1%s/container",
                          port));
    const char *found = key(fixture);
    assert_has(found, "must use https://");
    assert_int_equal(stand_in_count(&fixture->server, ""), 0);
}

static void the_region_comes_from_the_first_place_that_has_one(void **state)
{
    static const char *const cases[][2] = {
        {"region=task AWS_REGION=variable", "task"},
        {"AWS_REGION=variable AWS_DEFAULT_REGION=other", "variable"},
        {"AWS_DEFAULT_REGION=other", "other"},
        {"AWS_PROFILE=file", "filed"},
        {"", "usual"},
        {"AWS_CONFIG_FILE=missing", "us-east-1"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        open_aws(*state, cases[i][0]);
        assert_string_equal(aws_region(((struct fixture *)*state)->aws), cases[i][1]);
    }
}

static void distrust(struct fixture *fixture, const char *access_key, const char *token)
{
    aws_distrust(fixture->aws, &(struct http_signature){.access_key = access_key, .session_token = token});
}

static void credentials_are_renewed_when_due_or_refused(void **state)
{
    struct fixture *fixture = *state;
    open_aws(fixture, IN_CONTAINER);
    fixture->life_s = 3;
    assert_string_equal(key(fixture), "CONTAINER1");
    fixture->life_s = 3600;
    latch_wait(NULL, 1600);
    assert_string_equal(key(fixture), "CONTAINER2");
    distrust(fixture, "CONTAINER1", "t");
    assert_string_equal(key(fixture), "CONTAINER2");
    distrust(fixture, "CONTAINER2", "t");
    assert_string_equal(key(fixture), "CONTAINER3");

    fixture->status = 403;
    distrust(fixture, "CONTAINER3", "t");
    assert_string_equal(key(fixture), "CONTAINER3");
    assert_string_equal(key(fixture), "CONTAINER3");
    assert_int_equal(fixture->issued, 4);

    open_aws(fixture, IN_CONTAINER);
    fixture->status = 403;
    for (int i = 0; i < 50; i++)
        assert_non_null(strstr(key(fixture), "HTTP 403"));
    assert_in_range(fixture->issued, 1, 10);

    open_aws(fixture, "access_key=${file:token} secret_key=s");
    assert_string_equal(key(fixture), "to+ken");
    write_file(fixture, "token", "ROTATED");
    distrust(fixture, "to+ken", NULL);
    assert_string_equal(key(fixture), "ROTATED");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(credentials_come_from_the_first_place_that_has_them, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_container_token_goes_only_to_the_host_that_is_named, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_region_comes_from_the_first_place_that_has_one, set_up, tear_down),
        cmocka_unit_test_setup_teardown(credentials_are_renewed_when_due_or_refused, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
