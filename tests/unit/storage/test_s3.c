/* What is hard to bring about in a real store. tests/system/test_s3.py runs real ones. */
#include "stand_in.h"

#include <inttypes.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/latch.h"
#include "storage/s3/address.h"
#include "storage/storage.h"

#define FILE_URI "s3://b/lake/f"
#define REFUSAL(code) "<Error><Code>" code "</Code><Message>Sorry</Message></Error>"

/* Answers the requests that have `when` in their heads. */
struct rule {
    const char *when;
    int status;
    const char *body, *header;
    int times; /* 0 for always */
};

/* Without a rule, the store takes every write and serves one file, whose bytes follow from their places. */
struct fixture {
    struct stand_in server;
    struct options *options;
    struct storage *storage;
    struct arena arena;
    _Atomic int64_t file_size;
    atomic_size_t bytes_served;
    atomic_bool holds_writes;
    pthread_mutex_t lock; /* guards the rest */
    struct rule rules[4];
    struct buffer posted;
};

static uint8_t byte_at(int64_t offset)
{
    return (uint8_t)(offset ^ offset >> 8 ^ offset >> 16);
}

static void serve_range(struct fixture *fixture, const char *range, struct said *answer)
{
    char *rest;
    long long size = fixture->file_size, first = strtoll(range, &rest, 10);
    long long end = first < 0 ? size : strtoll(rest + 1, NULL, 10) + 1;
    first = first < 0 ? MAX(size + first, 0) : first;
    answer->status = size ? 206 : 416;
    buffer_printf(&answer->headers, "Content-Range: bytes %lld-%lld/%lld\r\n", first, end - 1, size);
    uint8_t *out = buffer_reserve(&answer->body, (size_t)(end - first));
    for (long long at = first; at < end; at++)
        *out++ = byte_at(at);
    fixture->bytes_served += answer->body.size = (size_t)(end - first);
}

static bool follow_rule(struct fixture *fixture, const char *head, struct said *answer)
{
    for (struct rule *rule = fixture->rules; rule < fixture->rules + COUNT_OF(fixture->rules); rule++) {
        if (!rule->when || !strstr(head, rule->when))
            continue;
        answer->status = rule->status;
        buffer_puts(&answer->body, rule->body);
        if (rule->header)
            buffer_printf(&answer->headers, "%s\r\n", rule->header);
        if (rule->times && !--rule->times)
            rule->when = NULL;
        return true;
    }
    return false;
}

static void answer_as_store(struct fixture *fixture, const char *head, struct said *answer)
{
    if (strstr(head, "Range: bytes="))
        serve_range(fixture, strchr(strstr(head, "Range: bytes="), '=') + 1, answer);
    else if (strstr(head, "?partNumber="))
        buffer_printf(&answer->headers, "ETag: \"<%ld\"\r\n", strtol(strchr(head, '=') + 1, NULL, 10));
    else if (strstr(head, "?uploads="))
        buffer_puts(&answer->body,
                    "<InitiateMultipartUploadResult><UploadId>u+1</UploadId></InitiateMultipartUploadResult>");
    else if (text_starts_with(head, "POST"))
        buffer_puts(&answer->body,
                    strstr(head, "?delete=") ? "<DeleteResult/>" : " \n <CompleteMultipartUploadResult/>");
}

static void answer(void *self, struct heard request, struct said *answer)
{
    struct fixture *fixture = self;
    while (fixture->holds_writes && !text_starts_with(request.head, "GET"))
        latch_wait(NULL, 1);
    pthread_mutex_lock(&fixture->lock);
    if (text_starts_with(request.head, "POST"))
        buffer_append(&fixture->posted, request.body.data, request.body.size);
    if (!follow_rule(fixture, request.head, answer))
        answer_as_store(fixture, request.head, answer);
    pthread_mutex_unlock(&fixture->lock);
}

static void set_rule(struct fixture *fixture, size_t index, struct rule rule)
{
    pthread_mutex_lock(&fixture->lock);
    fixture->rules[index] = rule;
    pthread_mutex_unlock(&fixture->lock);
}

static const char *posted(struct fixture *fixture)
{
    pthread_mutex_lock(&fixture->lock);
    const char *text = arena_copy(&fixture->arena, buffer_bytes(&fixture->posted));
    pthread_mutex_unlock(&fixture->lock);
    return text;
}

static int set_up(void **state)
{
    static const struct option table[] = {{"target.url", OPTION_TEXT, "s3a://b/lake/"}, STORAGE_OPTIONS, {0}};
    struct fixture *fixture = *state = memory_zeroed(1, sizeof *fixture);
    struct error err;
    stand_in_start(&fixture->server, answer, fixture);
    clearenv();
    setenv("AWS_EC2_METADATA_DISABLED", "true", true);
    setenv("AWS_ENDPOINT_URL", fixture->server.url, true);
    setenv("AWS_ACCESS_KEY_ID", "OWN", true);
    setenv("AWS_SECRET_ACCESS_KEY", "sesame", true);
    options_declare(fixture->options = options_create(), table);
    return storage_open_target(fixture->options, 16 * MIB, &fixture->storage, &err) ? 0 : -1;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    fixture->holds_writes = false;
    storage_close(fixture->storage);
    stand_in_stop(&fixture->server);
    options_free(fixture->options);
    arena_free(&fixture->arena);
    buffer_free(&fixture->posted);
    free(fixture);
    return 0;
}

static size_t count(struct fixture *fixture, const char *text)
{
    return stand_in_count(&fixture->server, text);
}

static void await_count(struct fixture *fixture, const char *text, size_t wanted)
{
    for (int64_t deadline_ms = clock_steady_ms() + 60000; count(fixture, text) < wanted; latch_wait(NULL, 1))
        assert_true(clock_steady_ms() < deadline_ms);
}

static struct bytes zeros(struct fixture *fixture, size_t size)
{
    return bytes_of(arena_alloc(&fixture->arena, size, 1), size);
}

static void finish_background_work(struct fixture *fixture)
{
    storage_set_renewal(fixture->storage, NULL, NULL);
}

/* ---- Addresses ---- */

static void urls_suit_each_store(void **state)
{
    struct fixture *fixture = *state;
    static const struct {
        const char *endpoint, *region, *bucket, *key, *url;
        enum addressing addressing;
    } cases[] = {
        {NULL, "eu-west-1", "b", "a b/+é", "https://b.s3.eu-west-1.amazonaws.com/a%20b/%2B%C3%A9"},
        {NULL, "cn-north-1", "b", "", "https://b.s3.cn-north-1.amazonaws.com.cn/"},
        {NULL, "eu-west-1", "a.b", "k", "https://s3.eu-west-1.amazonaws.com/a.b/k"},
        {NULL, "eu-west-1", "b", "k", "https://s3.eu-west-1.amazonaws.com/b/k", ADDRESSING_PATH},
        {"http://h:9000/", "r", "b", "", "http://h:9000/b"},
        {"https://h/s3", "r", "b", "k", "https://b.h/s3/k", ADDRESSING_HOST},
        {"https://cos.ap-beijing.myqcloud.com", "r", "b-1", "k", "https://b-1.cos.ap-beijing.myqcloud.com/k"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(s3_url(cases[i].endpoint, cases[i].region, cases[i].addressing,
                                   (struct s3_object){cases[i].bucket, cases[i].key}, NULL, &fixture->arena),
                            cases[i].url);
    assert_string_equal(storage_root(fixture->storage), "s3://b/lake");
    assert_string_equal(storage_identity("s3a://b/x"), storage_identity("s3://b/x"));
    assert_string_equal(storage_identity("file:/b/x"), storage_identity("file:///b/x"));
    assert_string_not_equal(storage_identity("file:///b/x"), storage_identity("s3://b/x"));
}

static void bad_roots_are_refused_unquoted(void **state)
{
    struct fixture *fixture = *state;
    static const char *const urls[] = {"s3://",          "s3:///sesame",     "s3://a:sesame@b/x", "s3://b/x?key=sesame",
                                       "s3://b//sesame", "s3://b/../sesame", "s3://../sesame"};
    for (size_t i = 0; i < COUNT_OF(urls); i++) {
        struct error err;
        struct storage *storage;
        assert_ok(options_set(fixture->options, "target.url", urls[i], &err));
        assert_false(storage_open_target(fixture->options, 0, &storage, &err));
        assert_int_equal(err.kind, ERROR_USAGE);
        assert_null(strstr(err.message, "sesame"));
    }
}

/* ---- Writing ---- */

static void writers_do_not_wait_for_small_files(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    fixture->holds_writes = true;
    for (int i = 0; i < 100; i++)
        assert_ok(
            storage_put(fixture->storage, arena_format(&fixture->arena, FILE_URI "%d", i), zeros(fixture, 9), &err));
    await_count(fixture, "PUT", storage_concurrency(fixture->storage, 1));
    fixture->holds_writes = false;
    int64_t size;
    assert_ok(storage_size(fixture->storage, FILE_URI "99", &size, &err));
    assert_int_equal(count(fixture, "PUT /b/lake/f99 "), 1);
    assert_ok(storage_sync(fixture->storage, &err));
    assert_int_equal(count(fixture, "PUT"), 100);
    assert_int_equal(count(fixture, ""), 101);
}

static void *write_many_parts(void *upload)
{
    static uint8_t content[20 * MIB];
    struct error err;
    return upload_write(upload, bytes_of(content, sizeof content), &err) ? upload : NULL;
}

static void parts_go_side_by_side_within_the_memory(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    struct upload *upload;
    assert_ok(upload_begin(fixture->storage, FILE_URI, &upload, &err));
    assert_ok(upload_write(upload, zeros(fixture, 5 * MIB + 1), &err));
    finish_background_work(fixture);

    fixture->holds_writes = true;
    pthread_t writer;
    void *written;
    assert_ok(thread_start(&writer, "writer", write_many_parts, upload, &err));
    await_count(fixture, "PUT", 1 + 3);
    latch_wait(NULL, 200);
    assert_int_equal(count(fixture, "PUT"), 1 + 3);
    fixture->holds_writes = false;
    pthread_join(writer, &written);
    assert_ok(written && upload_finish(upload, &err) && storage_sync(fixture->storage, &err));
    assert_int_equal(count(fixture, "PUT"), 6);
    assert_has(posted(fixture), "<PartNumber>5</PartNumber><ETag>\"&#60;5\"</ETag></Part><Part><PartNumber>6<");

    assert_ok(upload_begin(fixture->storage, FILE_URI, &upload, &err) &&
              upload_write(upload, zeros(fixture, 6 * MIB), &err));
    upload_abandon(upload);
    assert_int_equal(count(fixture, "DELETE /b/lake/f?uploadId=u%2B1 "), 1);
}

static void completion_is_believed_only_when_it_is_so(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    const char *completion = "POST /b/lake/f?uploadId=";
    set_rule(fixture, 0, (struct rule){completion, 200, REFUSAL("InternalError"), .times = 1});
    set_rule(fixture, 1, (struct rule){completion, 200, "  ", .times = 1});
    set_rule(fixture, 2, (struct rule){completion, 404, REFUSAL("NoSuchUpload")});
    fixture->file_size = 6 * MIB;
    assert_ok(storage_put(fixture->storage, FILE_URI, zeros(fixture, 6 * MIB), &err) &&
              storage_sync(fixture->storage, &err));
    assert_int_equal(count(fixture, completion), 3);

    assert_ok(storage_put(fixture->storage, FILE_URI, zeros(fixture, 7 * MIB), &err));
    assert_false(storage_sync(fixture->storage, &err));
    assert_int_equal(err.kind, ERROR_TRANSIENT);
}

static void a_lost_file_fails_every_sync_until_it_is_given_up(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    set_rule(fixture, 0, (struct rule){"partNumber=1", 403, REFUSAL("AccessDenied")});
    set_rule(fixture, 1, (struct rule){"PUT /b/denied", 403, REFUSAL("AccessDenied")});
    assert_ok(storage_put(fixture->storage, FILE_URI, zeros(fixture, 6 * MIB), &err));
    assert_false(storage_sync(fixture->storage, &err));
    assert_has(err.message, "writing " FILE_URI ": the store refused the credentials of the environment");
    assert_int_equal(count(fixture, "DELETE /b/lake/f?uploadId="), 1);
    assert_int_equal(count(fixture, "POST /b/lake/f?uploadId="), 0);

    struct download *download;
    assert_false(download_open(fixture->storage, FILE_URI, &download, &err));
    assert_int_equal(err.kind, ERROR_FAILED);
    assert_false(storage_put(fixture->storage, "s3://b/denied", zeros(fixture, 1), &err));
    assert_ok(storage_put(fixture->storage, "s3://b/other", zeros(fixture, 1), &err));
    assert_false(storage_sync(fixture->storage, &err));
    assert_ok(storage_discard(fixture->storage, FILE_URI, &err) && storage_sync(fixture->storage, &err));
}

static void an_upload_that_fails_at_any_step_leaves_no_parts(void **state)
{
    struct fixture *fixture = *state;
    static const struct {
        struct rule rule;
        size_t aborts;
        const char *message;
    } cases[] = {
        {{"?uploads=", 200, "<InitiateMultipartUploadResult/>"}, 0, "no id. Check target.storage.endpoint"},
        {{"partNumber=1&", 200, ""}, 1, "no ETag. Check target.storage.endpoint"},
        {{"partNumber=2&", 200, "<html>Sign in</html>"}, 1, "is not one of S3's"},
        {{"partNumber=1&", 400, REFUSAL("ExpiredToken")}, 1, "Give new credentials"},
        {{"partNumber=9&", 404, REFUSAL("NoSuchUpload")}, 1, "NoSuchUpload"},
        {{"POST /b/lake/f?uploadId=", 400, REFUSAL("InvalidPart")}, 1, "InvalidPart (Sorry)"},
    };
    struct bytes content = zeros(fixture, 41 * MIB);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        size_t aborts = count(fixture, "DELETE /b/lake/f?uploadId=");
        set_rule(fixture, 0, cases[i].rule);
        assert_false(storage_put(fixture->storage, FILE_URI, content, &err) && storage_sync(fixture->storage, &err));
        assert_has(err.message, cases[i].message);
        assert_null(strstr(err.message, "sesame"));
        assert_int_equal(count(fixture, "DELETE /b/lake/f?uploadId=") - aborts, cases[i].aborts);
        assert_ok(storage_remove(fixture->storage, FILE_URI, &err));
    }
    assert_int_equal(count(fixture, "POST /b/lake/f?uploadId="), 1);
}

static void an_error_inside_the_answer_to_a_write_is_no_success(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    set_rule(fixture, 0, (struct rule){"PUT", 200, REFUSAL("InternalError"), .times = 1});
    set_rule(fixture, 1, (struct rule){"PUT", 200, "Stored", "ETag: \"1\""});
    assert_ok(storage_replace(fixture->storage, FILE_URI, zeros(fixture, 1), &err));
    assert_int_equal(count(fixture, "PUT"), 2);
}

static void files_that_wait_behind_a_lost_one_are_not_tried(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    set_rule(fixture, 0, (struct rule){"PUT", 404, REFUSAL("NoSuchBucket")});
    fixture->holds_writes = true;
    for (int i = 0; i < 100; i++)
        assert_ok(
            storage_put(fixture->storage, arena_format(&fixture->arena, FILE_URI "%d", i), zeros(fixture, 9), &err));
    fixture->holds_writes = false;
    assert_false(storage_sync(fixture->storage, &err));
    assert_in_range(count(fixture, "PUT"), 1, storage_concurrency(fixture->storage, 1));
    struct buffer content = {0};
    assert_false(storage_get(fixture->storage, FILE_URI "99", &content, &err));
    assert_has(err.message, "does not exist");
}

/* ---- Reading ---- */

static void check_read(struct download *download, int64_t offset, size_t size)
{
    struct error err;
    uint8_t *bytes = memory_alloc(size + 1);
    assert_ok(download_read(download, offset, bytes, size, &err));
    size_t right = 0;
    while (right < size && bytes[right] == byte_at(offset + (int64_t)right))
        right++;
    assert_int_equal(right, size);
    free(bytes);
}

static void reads_anywhere_give_the_right_bytes(void **state)
{
    struct fixture *fixture = *state;
    static const size_t sizes[] = {0, 1, MIB, MIB + 1, 20 * MIB};
    uint64_t seed = 1;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct error err;
        struct download *download;
        fixture->file_size = (int64_t)sizes[i];
        size_t before = count(fixture, "");
        assert_ok(download_open(fixture->storage, FILE_URI, &download, &err));
        assert_int_equal(download_size(download), sizes[i]);
        for (int k = 0; k < 60; k++) {
            size_t offset = test_random(&seed) % (sizes[i] + 1), size = test_random(&seed) % (200 * KIB);
            check_read(download, (int64_t)offset, MIN(size, sizes[i] - offset));
        }
        check_read(download, 0, sizes[i]);
        assert_false(download_read(download, (int64_t)sizes[i], &seed, 1, &err));
        assert_true(sizes[i] > MIB || count(fixture, "") == before + 1);
        download_close(download);
    }
}

static void columns_read_side_by_side_take_few_requests(void **state)
{
    struct fixture *fixture = *state;
    static const struct {
        size_t columns, most_requests;
    } cases[] = {{1, 16}, {8, 56}, {96, 480}};
    const size_t size = 48 * MIB, page = 16 * KIB;
    fixture->file_size = (int64_t)size;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        struct download *download;
        size_t before = count(fixture, ""), column_size = size / cases[i].columns;
        fixture->bytes_served = 0;
        assert_ok(download_open(fixture->storage, FILE_URI, &download, &err));
        for (size_t offset = 0; offset < column_size; offset += page)
            for (size_t column = 0; column < cases[i].columns; column++)
                check_read(download, (int64_t)(column * column_size + offset), page);
        download_close(download);
        assert_in_range(count(fixture, "") - before, 1, cases[i].most_requests);
        assert_in_range(fixture->bytes_served, size, 3 * size);
    }
}

static void a_file_that_is_overwritten_is_not_read_as_one(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    struct download *download;
    fixture->file_size = 3 * MIB;
    assert_ok(download_open(fixture->storage, FILE_URI, &download, &err));
    fixture->file_size = 4 * MIB;
    assert_false(download_read(download, 0, (char[8]){0}, 8, &err));
    assert_has(err.message, "the file changed meanwhile. Let no other program");
    download_close(download);
}

static void only_a_missing_key_is_a_missing_file(void **state)
{
    struct fixture *fixture = *state;
    static const struct {
        struct rule rule;
        enum error_kind kind;
        const char *message;
    } cases[] = {
        {{"GET", 404, REFUSAL("NoSuchKey")}, ERROR_NOT_FOUND, "no such object"},
        {{"GET", 404, REFUSAL("NoSuchBucket")}, ERROR_FAILED, "the bucket b does not exist"},
        {{"GET", 404, "<html>Not here</html>"}, ERROR_FAILED, "Check target.storage.endpoint"},
        {{"GET", 301, REFUSAL("PermanentRedirect"), "x-amz-bucket-region: a/b"},
         ERROR_FAILED,
         "Set target.storage.region"},
        {{"GET", 400, REFUSAL("Odd&#10;Code")}, ERROR_FAILED, "HTTP 400 Odd Code (Sorry)"},
        {{"GET", 404, "<!DOCTYPE a>" REFUSAL("NoSuchKey")}, ERROR_FAILED, "is not one of S3's"},
        {{"GET", 404, "<Error><Code>NoSuchKey</Code><Mess"}, ERROR_FAILED, "is not one of S3's"},
        {{"GET", 206, "abc", "Content-Range: bytes 8-10/9"}, ERROR_FAILED, "which bytes it holds"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        struct download *download;
        set_rule(fixture, 0, cases[i].rule);
        assert_false(download_open(fixture->storage, FILE_URI, &download, &err));
        assert_int_equal(err.kind, cases[i].kind);
        assert_has(err.message, cases[i].message);
    }
}

static void region_and_time_are_learned_once(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    set_rule(fixture, 0, (struct rule){"/us-east-1/", 301, "", "x-amz-bucket-region: eu-west-1"});
    set_rule(fixture, 1,
             (struct rule){"PUT", 403, REFUSAL("RequestTimeTooSkewed"), "Date: Thu, 01 Jan 2099 12:00:00 GMT", 1});
    for (int i = 0; i < 2; i++)
        assert_ok(storage_replace(fixture->storage, FILE_URI, zeros(fixture, 0), &err));
    assert_int_equal(count(fixture, "OWN/20990101/eu-west-1/s3/"), 2);
    assert_int_equal(count(fixture, ""), 4);
}

/* ---- Folders ---- */

#define PAGE(rest) "<ListBucketResult>" rest "</ListBucketResult>"
#define KEY(name) "<Contents><Key>lake/" name "</Key></Contents>"
#define MORE(token) "<IsTruncated>true</IsTruncated><NextContinuationToken>" token "</NextContinuationToken>"

static void lists_go_on_as_far_as_needed(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    text_list names = {0};
    set_rule(fixture, 0, (struct rule){"continuation-token=a%3D", 200, PAGE(KEY("c"))});
    set_rule(fixture, 1,
             (struct rule){"prefix=lake%2F", 200, PAGE(KEY("") KEY("a&amp;") KEY("a/x") KEY("b") MORE("a="))});
    assert_ok(storage_list(fixture->storage, "s3://b/lake", &names, &err));
    assert_ok(storage_list_until(fixture->storage, "s3://b/lake", "b", &names, &err));
    assert_int_equal(names.count, 4);
    for (size_t i = 0; i < names.count; i++)
        assert_string_equal(names.items[i], ((const char *[]){"a&", "b", "c", "a&"})[i]);
    assert_int_equal(count(fixture, ""), 3);

    set_rule(fixture, 0, (struct rule){0});
    assert_false(storage_list(fixture->storage, "s3://b/lake", &names, &err));
    assert_has(err.message, "where its list goes on");
    text_list_clear(&names);
}

/* The first is on its way while the rest gather. */
static void discard_many(struct fixture *fixture, int files)
{
    struct error err;
    size_t before = count(fixture, "");
    fixture->holds_writes = true;
    assert_ok(storage_discard(fixture->storage, FILE_URI, &err));
    await_count(fixture, "", before + 1);
    for (int i = 0; i < files; i++)
        assert_ok(storage_discard(fixture->storage, arena_format(&fixture->arena, FILE_URI "&%d", i), &err));
    assert_ok(storage_discard(fixture->storage, "s3://b/z\x01", &err) &&
              storage_discard(fixture->storage, "s3://bb/f", &err) && storage_sync(fixture->storage, &err));
    fixture->holds_writes = false;
    finish_background_work(fixture);
}

static void discarded_files_go_in_batches_where_they_can(void **state)
{
    struct fixture *fixture = *state;
    discard_many(fixture, 1500);
    assert_int_equal(count(fixture, "POST /b?delete="), 2);
    assert_int_equal(count(fixture, "Content-MD5: "), 2);
    assert_int_equal(count(fixture, "DELETE /b/z%01 ") + count(fixture, "DELETE /bb/f "), 2);
    assert_has(posted(fixture), "<Key>lake/f&#38;1499</Key>");

    set_rule(fixture, 0,
             (struct rule){"?delete=", 200, "<DeleteResult><Error><Code>InternalError</Code></Error></DeleteResult>",
                           .times = 1});
    set_rule(fixture, 1, (struct rule){"?delete=", 400, REFUSAL("NotImplemented")});
    for (int i = 0; i < 3; i++)
        discard_many(fixture, 10);
    assert_int_equal(count(fixture, "POST"), 4);
    assert_int_equal(count(fixture, "DELETE /b/lake/f%26"), 30);
}

static bool is_old(void *self, const char *name)
{
    (void)self;
    return text_starts_with(name, "old");
}

#define UPLOADS(name, id, rest)                                                                             \
    "<ListMultipartUploadsResult><Upload><UploadId>" id "</UploadId><Key>lake/" name "</Key></Upload>" rest \
    "</ListMultipartUploadsResult>"

static void a_sweep_ends_only_abandoned_uploads(void **state)
{
    struct fixture *fixture = *state;
    set_rule(fixture, 0, (struct rule){"key-marker=k&upload-id-marker=1", 200, UPLOADS("old", "2", "")});
    set_rule(fixture, 1,
             (struct rule){"GET", 200,
                           UPLOADS("new", "1",
                                   "<IsTruncated>true</IsTruncated><NextKeyMarker>k</"
                                   "NextKeyMarker><NextUploadIdMarker>1</NextUploadIdMarker>")});
    storage_sweep(fixture->storage, "s3://b/la", is_old, NULL);
    storage_sweep(fixture->storage, "s3://b/lake", is_old, NULL);
    assert_int_equal(count(fixture, "GET"), 2);
    assert_int_equal(count(fixture, "DELETE /b/lake/old?uploadId=2 "), 1);
    assert_int_equal(count(fixture, "DELETE"), 1);
}

/* ---- Grants ---- */

static void grant(struct fixture *fixture, const char *prefix, const char *key, int64_t life_ms)
{
    char *expiry = text_format("%" PRId64, clock_wall_us() / 1000 + life_ms);
    json_t *config =
        json_pack("{ssssssssssss}", "s3.access-key-id", key, "s3.secret-access-key", "x", "client.region", "there",
                  "s3.session-token-expires-at-ms", expiry, "s3.sse.type", "KMS", "s3.sse.key", "k1");
    storage_grant(fixture->storage, prefix, config);
    json_decref(config);
    free(expiry);
}

static bool renew(void *self, const char *prefix, struct error *err)
{
    if (strstr(prefix, "gone"))
        return error_set(err, ERROR_NOT_FOUND, "no such table");
    grant(self, prefix, "RENEWED", 3600000);
    return true;
}

static void grants_apply_by_prefix_and_are_renewed(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    storage_set_renewal(fixture->storage, renew, fixture);
    grant(fixture, "s3a://b/t/", "OUTER", 3600000);
    grant(fixture, "s3://b/t/inner", "INNER", 3600000);
    grant(fixture, "s3://b/refused", "REFUSED", 3600000);
    grant(fixture, "s3://b/brief", "BRIEF", 400);
    grant(fixture, "s3://b/gone", "BRIEF", 400);
    set_rule(fixture, 0, (struct rule){"=REFUSED/", 400, REFUSAL("ExpiredToken")});
    latch_wait(NULL, 400);
    static const char *const cases[][2] = {
        {"s3://b/t/f", "=OUTER/"},         {"s3://b/t/inner/a/f", "=INNER/"}, {"s3://b/t2/f", "=OWN/"},
        {"s3://b/refused/f", "=RENEWED/"}, {"s3://b/brief/f", "=RENEWED/"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        size_t before = count(fixture, cases[i][1]);
        assert_ok(storage_replace(fixture->storage, cases[i][0], zeros(fixture, 1), &err));
        assert_int_equal(count(fixture, cases[i][1]), before + 1);
    }
    assert_int_equal(count(fixture, "=BRIEF/"), 0);
    assert_int_equal(count(fixture, "/there/s3/"), 5);
    assert_int_equal(count(fixture, "aws:kms\r\nx-amz-server-side-encryption-aws-kms-key-id: k1\r\n"), 5);

    assert_false(storage_remove(fixture->storage, "s3://b/gone/f", &err));
    assert_has(err.message, "renewing the catalog's credentials for s3://b/gone: no such table");
}

static void keys_that_have_not_expired_outlast_a_failed_renewal(void **state)
{
    struct fixture *fixture = *state;
    struct error err;
    storage_set_renewal(fixture->storage, renew, fixture);
    grant(fixture, "s3://b/gone", "LASTING", 3600000);
    set_rule(fixture, 0, (struct rule){"=LASTING/", 403, REFUSAL("AccessDenied"), .times = 1});
    assert_ok(storage_remove(fixture->storage, "s3://b/gone/f", &err));
    assert_int_equal(count(fixture, "=LASTING/"), 2);

    set_rule(fixture, 0, (struct rule){"=LASTING/", 403, REFUSAL("AccessDenied")});
    assert_false(storage_remove(fixture->storage, "s3://b/gone/f", &err));
    assert_has(err.message, "the store refused the credentials of the catalog (AccessDenied)");
    assert_int_equal(count(fixture, "=OWN/"), 0);
}

static void a_grant_that_cannot_be_followed_is_refused(void **state)
{
    struct fixture *fixture = *state;
    static const char *const cases[][3] = {
        {"s3.sse.type", "custom", "Set target.storage.encryption to s3 or kms"},
        {"s3.region", "no/region", "Check target.storage.region"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        json_t *config = json_pack("{ss}", cases[i][0], cases[i][1]);
        storage_grant(fixture->storage, "s3://b/lake", config);
        json_decref(config);
        assert_false(storage_replace(fixture->storage, FILE_URI, zeros(fixture, 1), &err));
        assert_has(err.message, cases[i][2]);
    }
    assert_int_equal(count(fixture, ""), 0);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(urls_suit_each_store),
        TEST(bad_roots_are_refused_unquoted),
        TEST(writers_do_not_wait_for_small_files),
        TEST(parts_go_side_by_side_within_the_memory),
        TEST(completion_is_believed_only_when_it_is_so),
        TEST(a_lost_file_fails_every_sync_until_it_is_given_up),
        TEST(an_upload_that_fails_at_any_step_leaves_no_parts),
        TEST(an_error_inside_the_answer_to_a_write_is_no_success),
        TEST(files_that_wait_behind_a_lost_one_are_not_tried),
        TEST(reads_anywhere_give_the_right_bytes),
        TEST(columns_read_side_by_side_take_few_requests),
        TEST(a_file_that_is_overwritten_is_not_read_as_one),
        TEST(only_a_missing_key_is_a_missing_file),
        TEST(region_and_time_are_learned_once),
        TEST(lists_go_on_as_far_as_needed),
        TEST(discarded_files_go_in_batches_where_they_can),
        TEST(a_sweep_ends_only_abandoned_uploads),
        TEST(grants_apply_by_prefix_and_are_renewed),
        TEST(keys_that_have_not_expired_outlast_a_failed_renewal),
        TEST(a_grant_that_cannot_be_followed_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
