/* Hands each call to the backend of its URI. */
#include "storage/storage.h"

#include "base/utf8.h"
#include "storage/local.h"
#include "storage/s3/s3.h"

struct storage {
    char *root;
    struct backend *local;
    struct s3 *s3; /* or NULL */
};

static bool backend_of(struct storage *storage, const char *uri, struct backend **backend, struct error *err)
{
    if (storage_local_path(uri))
        *backend = storage->local;
    else if (storage->s3 && s3_name(uri))
        *backend = &storage->s3->backend;
    else
        return error_set(err, ERROR_FAILED, "%s is not a local file%s, and only those are supported", uri,
                         storage->s3 ? " or an s3:// object" : "");
    return true;
}

const char *storage_identity(const char *uri)
{
    const char *identity = s3_name(uri) ? s3_name(uri) : storage_local_path(uri);
    return identity ? identity : uri;
}

/* Metadata is JSON, and readers parse the locations in it as URIs without decoding them. */
static bool check_readable_by_others(const char *root, struct error *err)
{
    if (utf8_valid_prefix(bytes_of_text(root)) == strlen(root) && !strpbrk(root, "#?\t\r\n"))
        return true;
    /* What follows a '?' in a bucket's URL is probably meant as settings, and may be a key. */
    const char *folder = storage_local_path(root);
    return error_set(err, ERROR_USAGE,
                     "Iceberg readers cannot open files under %s. Choose a folder whose path is UTF-8 and has no '#', "
                     "'?', tab or line break",
                     folder ? folder : "that prefix");
}

static bool open_at(const char *url, const struct options *options, size_t memory, struct storage **opened,
                    struct error *err)
{
    struct storage *storage = memory_zeroed(1, sizeof *storage);
    storage->local = local_open();
    bool ok = (options && s3_name(url) ? s3_resolve_root(url, &storage->root, err)
                                       : local_resolve_root(url, &storage->root, err)) &&
              check_readable_by_others(storage->root, err) && (!options || s3_open(options, memory, &storage->s3, err));
    if (ok)
        *opened = storage;
    else
        storage_close(storage);
    return ok;
}

bool storage_open_target(const struct options *options, size_t memory, struct storage **storage, struct error *err)
{
    return open_at(options_text(options, "target.url"), options, memory, storage, err);
}

bool storage_open(const char *folder, struct storage **storage, struct error *err)
{
    return open_at(folder, NULL, 0, storage, err);
}

void storage_close(struct storage *storage)
{
    if (!storage)
        return;
    if (storage->s3)
        storage->s3->backend.driver->close(&storage->s3->backend);
    storage->local->driver->close(storage->local);
    free(storage->root);
    free(storage);
}

const char *storage_root(const struct storage *storage)
{
    return storage->root;
}

bool storage_check(struct storage *storage, struct report *report, struct error *err)
{
    struct backend *backend;
    return backend_of(storage, storage->root, &backend, err) &&
           backend->driver->check(backend, storage->root, report, err);
}

struct aws *storage_aws(struct storage *storage)
{
    return storage->s3 ? storage->s3->client.aws : NULL;
}

unsigned storage_concurrency(struct storage *storage, unsigned threads)
{
    bool is_remote = storage->s3 && (s3_name(storage->root) || storage->s3->client.is_used);
    return is_remote ? MAX(threads, S3_CONCURRENCY) : threads;
}

/* ---- Writing ---- */

bool upload_begin(struct storage *storage, const char *uri, struct upload **upload, struct error *err)
{
    struct backend *backend;
    return backend_of(storage, uri, &backend, err) && backend->driver->upload_begin(backend, uri, upload, err);
}

bool upload_write(struct upload *upload, struct bytes bytes, struct error *err)
{
    return upload->driver->upload_write(upload, bytes, err);
}

bool upload_finish(struct upload *upload, struct error *err)
{
    return upload->driver->upload_finish(upload, err);
}

void upload_abandon(struct upload *upload)
{
    if (upload)
        upload->driver->upload_abandon(upload);
}

bool storage_put(struct storage *storage, const char *uri, struct bytes content, struct error *err)
{
    struct upload *upload = NULL;
    if (upload_begin(storage, uri, &upload, err) && upload_write(upload, content, err))
        return upload_finish(upload, err);
    upload_abandon(upload);
    return false;
}

bool storage_replace(struct storage *storage, const char *uri, struct bytes content, struct error *err)
{
    struct backend *backend;
    return backend_of(storage, uri, &backend, err) && backend->driver->replace(backend, uri, content, err);
}

bool storage_sync(struct storage *storage, struct error *err)
{
    return storage->local->driver->sync(storage->local, err) &&
           (!storage->s3 || storage->s3->backend.driver->sync(&storage->s3->backend, err));
}

/* ---- Reading ---- */

bool download_open(struct storage *storage, const char *uri, struct download **download, struct error *err)
{
    struct backend *backend;
    return backend_of(storage, uri, &backend, err) && backend->driver->download_open(backend, uri, download, err);
}

int64_t download_size(const struct download *download)
{
    return download->size;
}

bool download_read(struct download *download, int64_t offset, void *into, size_t size, struct error *err)
{
    return download->driver->download_read(download, offset, into, size, err);
}

void download_close(struct download *download)
{
    if (download)
        download->driver->download_close(download);
}

bool storage_get(struct storage *storage, const char *uri, struct buffer *content, struct error *err)
{
    struct backend *backend;
    return backend_of(storage, uri, &backend, err) && backend->driver->get(backend, uri, content, err);
}

bool storage_size(struct storage *storage, const char *uri, int64_t *size, struct error *err)
{
    struct backend *backend;
    return backend_of(storage, uri, &backend, err) && backend->driver->size(backend, uri, size, err);
}

/* ---- Folders ---- */

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

bool storage_list_until(struct storage *storage, const char *folder_uri, const char *end_name, text_list *names,
                        struct error *err)
{
    struct backend *backend;
    size_t first = names->count;
    bool ok = backend_of(storage, folder_uri, &backend, err) &&
              backend->driver->list(backend, folder_uri, end_name, names, err);
    if (names->count > first)
        qsort(names->items + first, names->count - first, sizeof *names->items, compare_names);
    while (end_name && names->count > first && strcmp(names->items[names->count - 1], end_name) >= 0)
        free(names->items[--names->count]);
    return ok;
}

bool storage_list(struct storage *storage, const char *folder_uri, text_list *names, struct error *err)
{
    return storage_list_until(storage, folder_uri, NULL, names, err);
}

bool storage_remove(struct storage *storage, const char *uri, struct error *err)
{
    struct backend *backend;
    return backend_of(storage, uri, &backend, err) && backend->driver->remove(backend, uri, err);
}

bool storage_discard(struct storage *storage, const char *uri, struct error *err)
{
    struct backend *backend;
    return backend_of(storage, uri, &backend, err) && backend->driver->discard(backend, uri, err);
}

void storage_sweep(struct storage *storage, const char *folder_uri, bool (*is_abandoned)(void *self, const char *name),
                   void *self)
{
    if (storage->s3 && s3_name(folder_uri))
        s3_sweep(storage->s3, folder_uri, is_abandoned, self);
}

/* ---- Catalogs' grants ---- */

void storage_grant(struct storage *storage, const char *prefix, const json_t *config)
{
    if (storage->s3)
        grants_add(&storage->s3->client.grants, prefix, config);
}

void storage_hold(struct storage *storage, const char *location)
{
    if (storage->s3)
        grants_count_user(&storage->s3->client.grants, location, 1);
}

void storage_release(struct storage *storage, const char *location)
{
    if (storage->s3)
        grants_count_user(&storage->s3->client.grants, location, -1);
}

bool storage_revoke(struct storage *storage, const char *prefix, const char *location, int64_t unused_ms)
{
    return !storage->s3 || grants_revoke(&storage->s3->client.grants, prefix, location, unused_ms);
}

void storage_set_renewal(struct storage *storage, bool (*renew)(void *self, const char *prefix, struct error *err),
                         void *self)
{
    if (!storage->s3)
        return;
    queue_wait(&storage->s3->queue, "");
    grants_set_renewal(&storage->s3->client.grants, renew, self);
}
