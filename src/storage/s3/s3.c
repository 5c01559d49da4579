#include "storage/s3/s3.h"

#include "base/random.h"

#define LEAST_MEMORY (16 * MIB) /* for a few parts at once */
#define PROBE_TEXT "Calve wrote this to check its access, and failed to remove it."
#define NOTABLE_SKEW_S 60

/* ---- calve check ---- */

/* Access is often granted by prefix, so each right is tried on a file under the root. */
static bool try_file(struct s3 *s3, const char *folder, const char *uri, struct error *err)
{
    struct buffer content = {0};
    text_list names = {0};
    char *id = NULL;
    bool ok = s3_get(&s3->backend, uri, &content, err) && s3_list(&s3->backend, folder, NULL, &names, err) &&
              s3_begin_parts(s3, uri, &id, err) && s3_abort_parts(s3, uri, id, err);
    if (ok && (!text_equal(buffer_text(&content), PROBE_TEXT) || names.count != 1))
        ok = error_set(err, ERROR_FAILED,
                       "%s was written, but is not read or listed as that. A lake needs a store whose writes are seen "
                       "at once; check target.storage.endpoint and target.storage.addressing",
                       uri);
    free(id);
    text_list_clear(&names);
    buffer_free(&content);
    return ok;
}

static void note_surroundings(struct s3 *s3, const char *folder, const char *region, struct report *report)
{
    struct arena *arena = &report->arena;
    if (s3->client.regions.count)
        report_add(report, FINDING_NOTE, "target", arena_format(arena, "the bucket is in the region %s", region),
                   arena_format(arena, "Set target.storage.region to %s, which saves a request at each start", region));
    int64_t offset_s = s3->client.clock_offset_s;
    if (llabs(offset_s) > NOTABLE_SKEW_S)
        report_add(report, FINDING_NOTE, "target",
                   arena_format(arena, "this host's clock is %lld s from the store's", llabs(offset_s)),
                   "Set the clock");
    text_list uploads = {0};
    struct error refused;
    if (!s3_list_uploads(s3, folder, &uploads, &refused))
        report_add(report, FINDING_NOTE, "target",
                   "unfinished uploads cannot be listed, so those that a crash leaves will stay in the bucket",
                   "Allow s3:ListBucketMultipartUploads, or give the bucket a rule that aborts incomplete uploads");
    text_list_clear(&uploads);
}

static bool s3_check(struct backend *backend, const char *root, struct report *report, struct error *err)
{
    struct s3 *s3 = (struct s3 *)backend;
    const char *folder = arena_format(&report->arena, "%s/.calve-check-%.8s", root, random_uuid().text);
    const char *uri = arena_format(&report->arena, "%s/probe", folder);
    struct s3_request put = {"PUT", uri, .body = bytes_of_text(PROBE_TEXT), .creates = true};
    struct s3_answer answer = {0};
    bool ok = s3_send(&s3->client, &put, &answer, err);
    if (ok) {
        struct error later;
        ok = try_file(s3, folder, uri, err);
        ok = s3_remove(backend, uri, ok ? err : &later) && ok;
    }
    if (ok) {
        report_add(report, FINDING_OK, "target",
                   arena_format(&report->arena, "files under %s can be written, read, listed and removed", root), NULL);
        note_surroundings(s3, folder, answer.region, report);
    }
    s3_answer_free(&answer);
    return ok;
}

/* ---- The backend ---- */

static void s3_close(struct backend *backend)
{
    struct s3 *s3 = (struct s3 *)backend;
    queue_close(&s3->queue);
    s3_client_close(&s3->client);
    map_free(&s3->lost);
    text_list_clear(&s3->discarded);
    for (size_t i = 0; i < s3->unfinished.count; i++) {
        free(s3->unfinished.items[i].bucket);
        text_list_clear(&s3->unfinished.items[i].uploads);
    }
    free(s3->unfinished.items);
    free(s3);
}

static const struct backend_driver s3_driver = {
    .close = s3_close,
    .check = s3_check,
    .upload_begin = s3_upload_begin,
    .upload_write = s3_upload_write,
    .upload_finish = s3_upload_finish,
    .upload_abandon = s3_upload_abandon,
    .replace = s3_replace,
    .sync = s3_sync,
    .download_open = s3_download_open,
    .download_read = s3_download_read,
    .download_close = s3_download_close,
    .get = s3_get,
    .size = s3_size,
    .list = s3_list,
    .remove = s3_remove,
    .discard = s3_discard,
};

bool s3_open(const struct options *options, size_t memory, struct s3 **opened, struct error *err)
{
    struct s3 *s3 = memory_alloc(sizeof *s3);
    *s3 = (struct s3){{&s3_driver}, .lock = PTHREAD_MUTEX_INITIALIZER, .sweep_lock = PTHREAD_MUTEX_INITIALIZER};
    queue_open(&s3->queue, MAX(memory, LEAST_MEMORY));
    bool ok = s3_client_open(&s3->client, options, err);
    if (ok)
        *opened = s3;
    else
        s3_close(&s3->backend);
    return ok;
}
