#include "storage/local.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/random.h"
#include "storage/pending.h"

/* storage_replace writes here first. Listings leave such files out. */
#define PARTIAL_PREFIX ".partial-"
#define LARGE_FILE_BYTES MIB
#define MOST_FOLDER_TRIES 8

struct local {
    struct backend backend;
    struct pending pending;
};

struct local_upload {
    struct upload upload;
    struct pending *pending;
    char *path;
    int fd;
    size_t size;
};

struct local_download {
    struct download download;
    char *path;
    int fd;
};

const char *storage_local_path(const char *uri)
{
    if (text_starts_with(uri, "file://localhost/"))
        return uri + strlen("file://localhost");
    if (text_starts_with(uri, "file://"))
        uri += strlen("file://");
    else if (text_starts_with(uri, "file:")) /* Hadoop writes file:/data */
        uri += strlen("file:");
    return *uri == '/' ? uri : NULL;
}

/* ---- The root ---- */

/* Moves `folder`, which has no slash at its end, into `name`. What does not exist yet is taken as it is written. */
static bool enter_folder(struct buffer *folder, const char *name, struct error *err)
{
    if (!*name || text_equal(name, "."))
        return true;
    if (text_equal(name, "..")) {
        while (folder->size && folder->data[--folder->size] != '/')
            continue;
        return true;
    }
    buffer_printf(folder, "/%s/", name); /* the last slash makes a plain file an error */
    char *real = realpath(buffer_text(folder), NULL);
    int failure = errno;
    folder->size--;
    if (!real)
        return failure == ENOENT || error_system(err, failure, "opening the folder %s", buffer_text(folder));
    folder->size = 0;
    buffer_puts(folder, text_equal(real, "/") ? "" : real);
    free(real);
    return true;
}

static bool resolve_folder(const char *path, struct buffer *folder, struct error *err)
{
    char *current = *path == '/' ? text_copy("") : getcwd(NULL, 0);
    if (!current)
        return error_system(err, errno, "finding the current folder");
    char *whole = text_format("%s/%s", current, path);
    bool ok = true;
    for (char *rest = whole; ok && rest;)
        ok = enter_folder(folder, strsep(&rest, "/"), err);
    free(whole);
    free(current);
    return ok;
}

bool local_resolve_root(const char *url, char **root, struct error *err)
{
    const char *path = text_starts_with(url, "file:") || strstr(url, "://") ? storage_local_path(url) : url;
    if (!path || !*path)
        return error_set(
            err, ERROR_USAGE,
            "a lake must be a local folder or in a bucket, as ./lake, file:///data/lake or s3://bucket/lake");
    struct buffer folder = {0};
    bool ok = resolve_folder(path, &folder, err);
    *root = ok ? text_format("file://%s", buffer_text(&folder)) : NULL;
    buffer_free(&folder);
    return ok;
}

/* Whether the root could be written to, or else created. */
static bool local_check(struct backend *backend, const char *root, struct report *report, struct error *err)
{
    (void)backend;
    const char *folder = storage_local_path(root);
    char *path = text_format("%s/.", folder);
    char *existing = path;
    int failure;
    while ((failure = access(existing, W_OK | X_OK) ? errno : 0) == ENOENT && strlen(existing) > 1)
        existing = dirname(existing);
    free(path);
    if (failure)
        return error_system(err, failure, "writing to %s", folder);
    report_add(report, FINDING_OK, "target", arena_format(&report->arena, "%s can be written to", folder), NULL);
    return true;
}

/* ---- Writing ---- */

static bool local_upload_begin(struct backend *backend, const char *uri, struct upload **begun, struct error *err)
{
    const int flags = O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC;
    struct pending *pending = &((struct local *)backend)->pending;
    const char *path = storage_local_path(uri);
    int fd = open(path, flags, 0666);
    /* Several times, as storage_prune may take the folders away in between. */
    for (int tries = 0; fd < 0 && errno == ENOENT && tries < MOST_FOLDER_TRIES; tries++) {
        if (!pending_make_folders(pending, path, err))
            return false;
        fd = open(path, flags, 0666);
    }
    if (fd < 0)
        return error_system(err, errno, "creating %s", path);
    struct local_upload *upload = memory_alloc(sizeof *upload);
    *upload = (struct local_upload){{backend->driver}, pending, text_copy(path), fd};
    *begun = &upload->upload;
    return true;
}

static bool local_upload_write(struct upload *self, struct bytes bytes, struct error *err)
{
    struct local_upload *upload = (struct local_upload *)self;
    for (size_t done = 0; done < bytes.size;) {
        ssize_t written = write(upload->fd, bytes.data + done, bytes.size - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno != EINTR)
            return error_system(err, errno, "writing %s", upload->path);
    }
    upload->size += bytes.size;
    return true;
}

/* Ends the upload, and leaves its file at `path`. */
static bool finish_as(struct local_upload *upload, const char *path, struct error *err)
{
    /* Only starts the write-back, so that a later sync finds little to wait for. That sync reports any failure. */
    if (upload->size >= LARGE_FILE_BYTES || !pending_is_crowded(upload->pending))
        sync_file_range(upload->fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    bool ok = close(upload->fd) == 0 && (text_equal(path, upload->path) || rename(upload->path, path) == 0);
    if (ok) {
        pending_add(upload->pending, path);
    } else {
        error_format_system(err, errno, "writing %s", path);
        unlink(upload->path);
    }
    free(upload->path);
    free(upload);
    return ok;
}

static bool local_upload_finish(struct upload *self, struct error *err)
{
    struct local_upload *upload = (struct local_upload *)self;
    return finish_as(upload, upload->path, err);
}

static void local_upload_abandon(struct upload *self)
{
    struct local_upload *upload = (struct local_upload *)self;
    close(upload->fd);
    unlink(upload->path);
    free(upload->path);
    free(upload);
}

static bool local_replace(struct backend *backend, const char *uri, struct bytes content, struct error *err)
{
    const char *path = storage_local_path(uri);
    char *partial =
        text_format("%.*s/" PARTIAL_PREFIX "%s", (int)(strrchr(path, '/') - path), path, random_uuid().text);
    struct upload *upload;
    bool begun = local_upload_begin(backend, partial, &upload, err);
    free(partial);
    if (!begun)
        return false;
    if (local_upload_write(upload, content, err))
        return finish_as((struct local_upload *)upload, path, err);
    local_upload_abandon(upload);
    return false;
}

static bool local_sync(struct backend *backend, struct error *err)
{
    return pending_sync(&((struct local *)backend)->pending, err);
}

/* ---- Reading ---- */

static bool local_download_open(struct backend *backend, const char *uri, struct download **opened, struct error *err)
{
    const char *path = storage_local_path(uri);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_system(err, errno, "opening %s", path);
    struct stat status;
    if (fstat(fd, &status) != 0) {
        error_format_system(err, errno, "opening %s", path);
        close(fd);
        return false;
    }
    struct local_download *download = memory_alloc(sizeof *download);
    *download = (struct local_download){{backend->driver, status.st_size}, text_copy(path), fd};
    *opened = &download->download;
    return true;
}

static bool local_download_read(struct download *self, int64_t offset, void *into, size_t size, struct error *err)
{
    struct local_download *download = (struct local_download *)self;
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(download->fd, (uint8_t *)into + done, size - done, offset + (int64_t)done);
        if (got > 0)
            done += (size_t)got;
        else if (got == 0)
            return error_set(err, ERROR_FAILED, "reading %s: the file ends too early", download->path);
        else if (errno != EINTR)
            return error_system(err, errno, "reading %s", download->path);
    }
    return true;
}

static void local_download_close(struct download *self)
{
    struct local_download *download = (struct local_download *)self;
    close(download->fd);
    free(download->path);
    free(download);
}

static bool local_get(struct backend *backend, const char *uri, struct buffer *content, struct error *err)
{
    struct download *download;
    if (!local_download_open(backend, uri, &download, err))
        return false;
    size_t size = (size_t)download->size;
    bool ok = local_download_read(download, 0, buffer_reserve(content, size), size, err);
    if (ok)
        content->size += size;
    local_download_close(download);
    return ok;
}

static bool local_size(struct backend *backend, const char *uri, int64_t *size, struct error *err)
{
    (void)backend;
    const char *path = storage_local_path(uri);
    struct stat status;
    if (stat(path, &status) != 0)
        return error_system(err, errno, "opening %s", path);
    *size = status.st_size;
    return true;
}

/* ---- Folders ---- */

static bool is_listed(DIR *folder, const struct dirent *entry)
{
    struct stat status;
    if (text_starts_with(entry->d_name, PARTIAL_PREFIX))
        return false;
    return entry->d_type == DT_REG ||
           (fstatat(dirfd(folder), entry->d_name, &status, 0) == 0 && S_ISREG(status.st_mode));
}

static bool local_list(struct backend *backend, const char *folder_uri, const char *end_name, text_list *names,
                       struct error *err)
{
    (void)backend, (void)end_name;
    const char *path = storage_local_path(folder_uri);
    DIR *folder = opendir(path);
    if (!folder)
        return errno == ENOENT || error_system(err, errno, "listing %s", path);
    for (const struct dirent *entry; errno = 0, entry = readdir(folder);)
        if (is_listed(folder, entry))
            ARRAY_PUSH(*names, text_copy(entry->d_name));
    bool ok = errno == 0 || error_system(err, errno, "listing %s", path);
    closedir(folder);
    return ok;
}

static bool local_remove(struct backend *backend, const char *uri, struct error *err)
{
    (void)backend;
    const char *path = storage_local_path(uri);
    return unlink(path) == 0 || errno == ENOENT || error_system(err, errno, "removing %s", path);
}

void storage_prune(struct storage *storage, const char *folder_uri)
{
    (void)storage;
    const char *path = storage_local_path(folder_uri);
    if (path)
        rmdir(path);
}

static void local_close(struct backend *backend)
{
    pending_free(&((struct local *)backend)->pending);
    free(backend);
}

static const struct backend_driver local_driver = {
    .close = local_close,
    .check = local_check,
    .upload_begin = local_upload_begin,
    .upload_write = local_upload_write,
    .upload_finish = local_upload_finish,
    .upload_abandon = local_upload_abandon,
    .replace = local_replace,
    .sync = local_sync,
    .download_open = local_download_open,
    .download_read = local_download_read,
    .download_close = local_download_close,
    .get = local_get,
    .size = local_size,
    .list = local_list,
    .remove = local_remove,
    .discard = local_remove,
};

struct backend *local_open(void)
{
    struct local *local = memory_alloc(sizeof *local);
    local->backend.driver = &local_driver;
    pending_init(&local->pending);
    return &local->backend;
}
