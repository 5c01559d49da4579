/* A file of up to one part is a single PUT. A longer one goes in parts, several at once, while it is being written. */
#include "storage/s3/s3.h"

#include "base/fault.h"
#include "base/log.h"
#include "base/random.h"

#define PART_BYTES (5 * MIB) /* the least that S3 takes; R2 wants all but the last equal */
#define MOST_PARTS 10000

struct s3_upload {
    struct upload upload;
    struct s3 *s3;
    char *uri;
    struct buffer filling;
    int64_t size;
    char *id;         /* NULL until it goes in parts */
    struct uuid jobs; /* what the names of its parts' jobs begin with */
    ARRAY(struct part *) parts;
    atomic_bool has_failed; /* a part has */
};

struct part {
    struct s3_upload *upload;
    size_t number;
    struct buffer content;
    char *tag;             /* once it is stored */
    struct error *failure; /* or else, unless it was given up because another had failed */
};

/* ---- Files that are lost ---- */

static void set_lost(struct s3 *s3, const char *uri, const struct error *why)
{
    pthread_mutex_lock(&s3->lock);
    map_put(&s3->lost, bytes_of_text(s3_name(uri)), why ? s3 : NULL);
    if (why)
        s3->loss = *why;
    pthread_mutex_unlock(&s3->lock);
}

/* A NULL `uri` asks about all files. */
static bool check_not_lost(struct s3 *s3, const char *uri, struct error *err)
{
    pthread_mutex_lock(&s3->lock);
    bool is_lost = uri ? map_get(&s3->lost, bytes_of_text(s3_name(uri))) != NULL : s3->lost.count > 0;
    if (is_lost)
        *err = s3->loss;
    pthread_mutex_unlock(&s3->lock);
    return !is_lost;
}

bool s3_await(struct s3 *s3, const char *uri, struct error *err)
{
    queue_wait(&s3->queue, s3_name(uri));
    return check_not_lost(s3, uri, err);
}

void s3_forget(struct s3 *s3, const char *uri)
{
    queue_wait(&s3->queue, s3_name(uri));
    set_lost(s3, uri, NULL);
}

bool s3_sync(struct backend *backend, struct error *err)
{
    struct s3 *s3 = (struct s3 *)backend;
    queue_wait(&s3->queue, "://");
    return check_not_lost(s3, NULL, err);
}

/* ---- Parts ---- */

bool s3_begin_parts(struct s3 *s3, const char *uri, char **id, struct error *err)
{
    struct s3_request request = {"POST", uri, .query = "uploads=", .creates = true,
                                 .expects = "InitiateMultipartUploadResult"};
    struct s3_answer answer = {0};
    bool ok = s3_send(&s3->client, &request, &answer, err);
    *id = ok ? text_copy(xml_find(&answer.xml, "UploadId")) : NULL;
    s3_answer_free(&answer);
    return ok &&
           (*id || error_set(err, ERROR_FAILED, "writing %s: the store gave the upload no id" CHECK_THE_WAY, uri));
}

/* Sends a request about an upload in parts. `number` is a part's, or 0. */
static bool send_about(struct s3 *s3, const char *id, size_t number, struct s3_request request,
                       struct s3_answer *answer, struct error *err)
{
    struct buffer query = {0};
    if (number)
        buffer_printf(&query, "partNumber=%zu", number);
    s3_add_parameter(&query, "uploadId", id);
    request.query = buffer_text(&query);
    bool ok = s3_send(&s3->client, &request, answer, err);
    if (!ok && text_equal(answer->code, "NoSuchUpload")) /* a later owner of the task, or a bucket's rule, ended it */
        err->kind = ERROR_TRANSIENT;
    buffer_free(&query);
    return ok;
}

bool s3_abort_parts(struct s3 *s3, const char *uri, const char *id, struct error *err)
{
    struct s3_answer answer = {0};
    bool ok = send_about(s3, id, 0, (struct s3_request){"DELETE", uri}, &answer, err) ||
              text_equal(answer.code, "NoSuchUpload");
    s3_answer_free(&answer);
    return ok;
}

static void send_part(void *self)
{
    struct part *part = self;
    struct s3_upload *upload = part->upload;
    struct s3_request request = {"PUT", upload->uri, .body = buffer_bytes(&part->content)};
    struct s3_answer answer = {0};
    struct error err;
    if (!upload->has_failed) {
        if (send_about(upload->s3, upload->id, part->number, request, &answer, &err)) {
            part->tag = text_copy(http_header(&answer.http, "etag"));
            error_format(&err, ERROR_FAILED, "writing %s: the store gave a part no ETag" CHECK_THE_WAY, upload->uri);
            fault_point("s3.part_stored");
        }
        if (!part->tag) {
            part->failure = memcpy(memory_alloc(sizeof err), &err, sizeof err);
            upload->has_failed = true;
        }
    }
    s3_answer_free(&answer);
    buffer_free(&part->content);
}

static struct part *cut_part(struct s3_upload *upload)
{
    struct part *part = memory_alloc(sizeof *part);
    *part = (struct part){upload, upload->parts.count + 1, upload->filling};
    upload->filling = (struct buffer){0};
    ARRAY_PUSH(upload->parts, part);
    return part;
}

static bool await_parts(struct s3_upload *upload, struct error *err)
{
    queue_wait(&upload->s3->queue, upload->jobs.text);
    for (size_t i = 0; i < upload->parts.count; i++) {
        if (upload->parts.items[i]->failure) {
            *err = *upload->parts.items[i]->failure;
            return false;
        }
    }
    return true;
}

static bool queue_part(struct s3_upload *upload, struct error *err)
{
    if (upload->parts.count + 1 == MOST_PARTS)
        return error_set(err, ERROR_FAILED, "%s would be larger than the %zu GiB that Calve writes into one object",
                         upload->uri, MOST_PARTS * PART_BYTES / KIB / MIB);
    if (upload->has_failed)
        return await_parts(upload, err);
    if (!upload->id && !s3_begin_parts(upload->s3, upload->uri, &upload->id, err))
        return false;
    struct part *part = cut_part(upload);
    char *name = text_format("%s %zu", upload->jobs.text, part->number);
    queue_add(&upload->s3->queue, name, PART_BYTES, send_part, part);
    free(name);
    return true;
}

/* An earlier attempt may have succeeded unheard, and then some stores no longer know the upload. */
static bool is_complete(struct s3_upload *upload)
{
    int64_t size;
    struct error missing;
    return s3_stored_size(upload->s3, upload->uri, &size, &missing) && size == upload->size;
}

static bool join_parts(struct s3_upload *upload, struct error *err)
{
    struct buffer list = {0};
    buffer_puts(&list, "<CompleteMultipartUpload>");
    for (size_t i = 0; i < upload->parts.count; i++) {
        buffer_printf(&list, "<Part><PartNumber>%zu</PartNumber><ETag>", i + 1);
        xml_escape(&list, upload->parts.items[i]->tag);
        buffer_puts(&list, "</ETag></Part>");
    }
    buffer_puts(&list, "</CompleteMultipartUpload>");
    struct s3_request request = {"POST", upload->uri, .header = "Content-Type: application/xml",
                                 .body = buffer_bytes(&list), .expects = "CompleteMultipartUploadResult"};
    struct s3_answer answer = {0};
    bool ok = send_about(upload->s3, upload->id, 0, request, &answer, err) ||
              (text_equal(answer.code, "NoSuchUpload") && is_complete(upload));
    s3_answer_free(&answer);
    buffer_free(&list);
    return ok;
}

/* ---- Files ---- */

bool s3_upload_begin(struct backend *backend, const char *uri, struct upload **begun, struct error *err)
{
    (void)err;
    struct s3_upload *upload = memory_alloc(sizeof *upload);
    *upload = (struct s3_upload){{backend->driver}, (struct s3 *)backend, text_copy(uri), .jobs = random_uuid()};
    *begun = &upload->upload;
    return true;
}

bool s3_upload_write(struct upload *self, struct bytes bytes, struct error *err)
{
    struct s3_upload *upload = (struct s3_upload *)self;
    while (bytes.size) {
        if (upload->filling.size == PART_BYTES) {
            if (!queue_part(upload, err))
                return false;
            buffer_reserve(&upload->filling, PART_BYTES);
        }
        size_t size = MIN(bytes.size, PART_BYTES - upload->filling.size);
        buffer_append(&upload->filling, bytes.data, size);
        upload->size += (int64_t)size;
        bytes = bytes_of(bytes.data + size, bytes.size - size);
    }
    return true;
}

static void free_upload(struct s3_upload *upload)
{
    for (size_t i = 0; i < upload->parts.count; i++) {
        free(upload->parts.items[i]->tag);
        free(upload->parts.items[i]->failure);
        free(upload->parts.items[i]);
    }
    free(upload->parts.items);
    buffer_free(&upload->filling);
    free(upload->id);
    free(upload->uri);
    free(upload);
}

static void drop_parts(struct s3_upload *upload)
{
    upload->has_failed = true;
    queue_wait(&upload->s3->queue, upload->jobs.text);
    struct error err;
    if (upload->id && !s3_abort_parts(upload->s3, upload->uri, upload->id, &err))
        log_warning("the parts of an unfinished upload are left: %s", err.message);
}

void s3_upload_abandon(struct upload *self)
{
    drop_parts((struct s3_upload *)self);
    free_upload((struct s3_upload *)self);
}

static bool put_whole(struct s3 *s3, const char *uri, struct bytes content, struct error *err)
{
    return s3_call(&s3->client, &(struct s3_request){"PUT", uri, .body = content, .creates = true}, err);
}

static bool store_rest(struct s3_upload *upload, struct error *err)
{
    if (!upload->id)
        return put_whole(upload->s3, upload->uri, buffer_bytes(&upload->filling), err);
    send_part(cut_part(upload));
    bool ok = await_parts(upload, err) && join_parts(upload, err);
    if (!ok)
        drop_parts(upload);
    return ok;
}

static void finish_in_background(void *self)
{
    struct s3_upload *upload = self;
    struct error err;
    /* After a loss the next sync fails in any case, and should not wait for each file to run out of attempts. */
    bool is_futile = !check_not_lost(upload->s3, NULL, &err);
    if (is_futile)
        drop_parts(upload);
    set_lost(upload->s3, upload->uri, !is_futile && store_rest(upload, &err) ? NULL : &err);
    free_upload(upload);
}

bool s3_upload_finish(struct upload *self, struct error *err)
{
    struct s3_upload *upload = (struct s3_upload *)self;
    struct s3 *s3 = upload->s3;
    if (check_not_lost(s3, NULL, err)) {
        queue_add(&s3->queue, s3_name(upload->uri), upload->filling.size, finish_in_background, upload);
        return true;
    }
    /* The store is in trouble, and writers should hear of it now rather than work on until the next commit. */
    queue_wait(&s3->queue, s3_name(upload->uri));
    bool ok = store_rest(upload, err);
    if (ok)
        set_lost(s3, upload->uri, NULL);
    free_upload(upload);
    return ok;
}

bool s3_replace(struct backend *backend, const char *uri, struct bytes content, struct error *err)
{
    struct s3 *s3 = (struct s3 *)backend;
    s3_forget(s3, uri);
    return put_whole(s3, uri, content, err);
}
