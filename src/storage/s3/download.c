/*
 * A request takes as long as a megabyte or more does, so a download fetches extents and keeps the latest. A reader of
 * Parquet moves through several columns side by side: each gets its own extent, which grows while the column goes on.
 */
#include "storage/s3/s3.h"

#include <inttypes.h>

#define TAIL_BYTES MIB /* a footer, or all of a small file */
#define KEPT_BYTES (16 * MIB)
#define FIRST_AHEAD_BYTES MIB
#define LEAST_AHEAD_BYTES (64 * KIB)
#define REMEMBERED_EVICTIONS 256

struct extent {
    int64_t start;
    struct buffer bytes;
    uint64_t used_at; /* counted in fetches */
    bool is_spent;    /* the last read took its last byte */
};

struct eviction {
    int64_t start, end;
    uint64_t used_at;
};

struct s3_download {
    struct download download;
    struct s3 *s3;
    char *uri;
    ARRAY(struct extent) extents;
    size_t kept_bytes, most_ahead;
    uint64_t fetches;
    struct eviction evictions[REMEMBERED_EVICTIONS]; /* a ring */
    size_t eviction_count;
};

static int64_t end_of(const struct extent *extent)
{
    return extent->start + (int64_t)extent->bytes.size;
}

/* Takes the answer's body. A store may ignore the range and send the whole file. */
static bool take_extent(struct s3_answer *answer, struct extent *extent, int64_t *file_size)
{
    const char *range = http_header(&answer->http, "content-range");
    *extent = (struct extent){.bytes = answer->http.body};
    answer->http.body = (struct buffer){0};
    *file_size = (int64_t)extent->bytes.size;
    if (!range || !extent->bytes.size)
        return true;
    if (!text_starts_with(range, "bytes ") || !strchr(range, '/'))
        return false;
    extent->start = strtoll(range + strlen("bytes "), NULL, 10);
    *file_size = strtoll(strchr(range, '/') + 1, NULL, 10);
    return extent->start >= 0 && extent->start <= *file_size &&
           (int64_t)extent->bytes.size <= *file_size - extent->start;
}

/* A negative offset asks for the file's last `size` bytes. */
static bool fetch(struct s3 *s3, const char *uri, int64_t offset, size_t size, struct extent *extent,
                  int64_t *file_size, struct error *err)
{
    char *range = offset < 0 ? text_format("Range: bytes=-%zu", size)
                             : text_format("Range: bytes=%" PRId64 "-%" PRId64, offset, offset + (int64_t)size - 1);
    struct s3_answer answer = {0};
    *extent = (struct extent){0};
    *file_size = 0;
    if (offset >= 0)
        buffer_reserve(&answer.http.body, size);
    bool ok = s3_send(&s3->client, &(struct s3_request){"GET", uri, .header = range}, &answer, err);
    if (ok && !take_extent(&answer, extent, file_size)) {
        buffer_free(&extent->bytes);
        ok = error_set(err, ERROR_FAILED,
                       "reading %s: the store's answer does not say which bytes it holds" CHECK_THE_WAY, uri);
    }
    bool is_empty = offset < 0 && answer.http.status == 416;
    s3_answer_free(&answer);
    free(range);
    return ok || is_empty;
}

bool s3_stored_size(struct s3 *s3, const char *uri, int64_t *size, struct error *err)
{
    struct extent last;
    bool ok = fetch(s3, uri, -1, 1, &last, size, err); /* the answer to a HEAD could not say what is wrong */
    buffer_free(&last.bytes);
    return ok;
}

bool s3_size(struct backend *backend, const char *uri, int64_t *size, struct error *err)
{
    return s3_await((struct s3 *)backend, uri, err) && s3_stored_size((struct s3 *)backend, uri, size, err);
}

bool s3_get(struct backend *backend, const char *uri, struct buffer *content, struct error *err)
{
    struct s3 *s3 = (struct s3 *)backend;
    struct s3_answer answer = {0};
    bool ok = s3_await(s3, uri, err) &&
              s3_send(&s3->client, &(struct s3_request){"GET", uri, .most_bytes = SIZE_MAX}, &answer, err);
    if (ok)
        buffer_append(content, answer.http.body.data, answer.http.body.size);
    s3_answer_free(&answer);
    return ok;
}

/* ---- Extents ---- */

static void drop_extent(struct s3_download *download, struct extent *extent)
{
    download->kept_bytes -= extent->bytes.size;
    buffer_free(&extent->bytes);
    *extent = download->extents.items[--download->extents.count];
}

static struct extent *keep_extent(struct s3_download *download, struct extent extent)
{
    download->kept_bytes += extent.bytes.size;
    ARRAY_PUSH(download->extents, extent);
    return &download->extents.items[download->extents.count - 1];
}

static bool is_less_useful(const struct extent *a, const struct extent *b)
{
    return a->is_spent != b->is_spent ? a->is_spent : a->used_at < b->used_at;
}

static void make_room(struct s3_download *download, size_t size)
{
    while (download->extents.count && download->kept_bytes + size > KEPT_BYTES) {
        struct extent *least = download->extents.items;
        for (size_t i = 1; i < download->extents.count; i++)
            if (is_less_useful(&download->extents.items[i], least))
                least = &download->extents.items[i];
        if (!least->is_spent)
            download->evictions[download->eviction_count++ % REMEMBERED_EVICTIONS] =
                (struct eviction){least->start, end_of(least), least->used_at};
        drop_extent(download, least);
    }
}

/* A reader that comes back for an evicted extent has too many columns for it. The fetches since then tell how many. */
static void share_memory(struct s3_download *download, int64_t offset)
{
    for (size_t i = 0; i < MIN(download->eviction_count, REMEMBERED_EVICTIONS); i++) {
        struct eviction *evicted = &download->evictions[i];
        if (evicted->start <= offset && offset < evicted->end) {
            size_t columns = download->fetches - evicted->used_at + 1;
            download->most_ahead = MIN(download->most_ahead, MAX(KEPT_BYTES * 3 / 4 / columns, LEAST_AHEAD_BYTES));
            *evicted = (struct eviction){0};
        }
    }
}

static struct extent *extent_at(struct s3_download *download, int64_t offset)
{
    for (size_t i = 0; i < download->extents.count; i++)
        if (download->extents.items[i].start <= offset && offset < end_of(&download->extents.items[i]))
            return &download->extents.items[i];
    return NULL;
}

/* Fetches from `offset`, which no extent has, up to the next one at most. */
static bool extend(struct s3_download *download, int64_t offset, size_t needed, struct extent **extent,
                   struct error *err)
{
    share_memory(download, offset);
    struct extent *before = extent_at(download, offset - 1);
    size_t ahead = MIN(before ? 2 * before->bytes.size : FIRST_AHEAD_BYTES, download->most_ahead);
    int64_t end = MIN(offset + (int64_t)MIN(MAX(needed, ahead), KEPT_BYTES), download->download.size);
    for (size_t i = 0; i < download->extents.count; i++)
        if (download->extents.items[i].start > offset)
            end = MIN(end, download->extents.items[i].start);
    make_room(download, (size_t)(end - offset));

    struct extent fetched;
    int64_t file_size;
    if (!fetch(download->s3, download->uri, offset, (size_t)(end - offset), &fetched, &file_size, err))
        return false;
    if (file_size != download->download.size || fetched.start > offset || end_of(&fetched) <= offset) {
        buffer_free(&fetched.bytes);
        return error_set(err, ERROR_FAILED,
                         "reading %s: the file changed meanwhile. Let no other program overwrite a table's files",
                         download->uri);
    }
    download->fetches++;
    *extent = keep_extent(download, fetched);
    return true;
}

bool s3_download_open(struct backend *backend, const char *uri, struct download **opened, struct error *err)
{
    struct s3 *s3 = (struct s3 *)backend;
    struct extent tail;
    int64_t size;
    if (!s3_await(s3, uri, err) || !fetch(s3, uri, -1, TAIL_BYTES, &tail, &size, err))
        return false;
    struct s3_download *download = memory_alloc(sizeof *download);
    *download = (struct s3_download){{backend->driver, size}, s3, text_copy(uri), .most_ahead = KEPT_BYTES / 4};
    keep_extent(download, tail);
    *opened = &download->download;
    return true;
}

bool s3_download_read(struct download *self, int64_t offset, void *into, size_t size, struct error *err)
{
    struct s3_download *download = (struct s3_download *)self;
    if (size && (offset < 0 || offset > self->size || size > (uint64_t)(self->size - offset)))
        return error_set(err, ERROR_FAILED, "reading %s: the file ends too early", download->uri);
    for (uint8_t *out = into; size;) {
        struct extent *extent = extent_at(download, offset);
        if (!extent && !extend(download, offset, size, &extent, err))
            return false;
        size_t taken = MIN(size, (size_t)(end_of(extent) - offset));
        memcpy(out, extent->bytes.data + (offset - extent->start), taken);
        out += taken;
        offset += (int64_t)taken;
        size -= taken;
        extent->used_at = download->fetches;
        extent->is_spent = offset == end_of(extent);
    }
    return true;
}

void s3_download_close(struct download *self)
{
    struct s3_download *download = (struct s3_download *)self;
    while (download->extents.count)
        drop_extent(download, download->extents.items);
    free(download->extents.items);
    free(download->uri);
    free(download);
}
