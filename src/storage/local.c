/* Storage in the local file system. */
#include "storage/storage.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/random.h"
#include "base/utf8.h"
#include "storage/pending.h"

/* storage_replace writes here first. Listings leave such files out. */
#define PARTIAL_PREFIX ".partial-"
#define LARGE_FILE_BYTES MIB

struct storage {
    char *root;
    struct pending pending;
};

struct upload {
    struct storage *storage;
    char *path;
    int fd;
    size_t size;
};

struct download {
    char *path;
    int fd;
    int64_t size;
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

static bool path_of(const char *uri, const char **path, struct error *err)
{
    *path = storage_local_path(uri);
    return *path || error_set(err, ERROR_FAILED, "%s is not a local file, and only those are supported", uri);
}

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

/* Metadata is JSON, and readers parse the locations in it as URIs without decoding them. */
static bool check_readable_by_others(const char *folder, struct error *err)
{
    if (utf8_valid_prefix(bytes_of_text(folder)) == strlen(folder) && !strpbrk(folder, "#?\t\r\n"))
        return true;
    return error_set(err, ERROR_USAGE,
                     "Iceberg readers cannot open files under %s. Choose a folder whose path is UTF-8 and has no '#', "
                     "'?', tab or line break",
                     folder);
}

bool storage_open(const char *url, struct storage **storage, struct error *err)
{
    const char *path = text_starts_with(url, "file:") || strstr(url, "://") ? storage_local_path(url) : url;
    if (!path || !*path)
        return error_set(err, ERROR_USAGE, "a lake must be a local folder, as ./lake or file:///data/lake");
    struct buffer folder = {0};
    bool ok = resolve_folder(path, &folder, err) && check_readable_by_others(buffer_text(&folder), err);
    if (ok) {
        *storage = memory_alloc(sizeof **storage);
        (*storage)->root = text_format("file://%s", buffer_text(&folder));
        pending_init(&(*storage)->pending);
    }
    buffer_free(&folder);
    return ok;
}

void storage_close(struct storage *storage)
{
    if (!storage)
        return;
    pending_free(&storage->pending);
    free(storage->root);
    free(storage);
}

const char *storage_root(const struct storage *storage)
{
    return storage->root;
}

bool upload_begin(struct storage *storage, const char *uri, struct upload **upload, struct error *err)
{
    const int flags = O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC;
    const char *path;
    if (!path_of(uri, &path, err))
        return false;
    int fd = open(path, flags, 0666);
    /* Twice, as storage_prune may take the folders away in between. */
    for (int tries = 0; fd < 0 && errno == ENOENT && tries < 2; tries++) {
        if (!pending_make_folders(&storage->pending, path, err))
            return false;
        fd = open(path, flags, 0666);
    }
    if (fd < 0)
        return error_system(err, errno, "creating %s", path);
    *upload = memory_alloc(sizeof **upload);
    **upload = (struct upload){storage, text_copy(path), fd};
    return true;
}

bool upload_write(struct upload *upload, struct bytes bytes, struct error *err)
{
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
static bool finish_as(struct upload *upload, const char *path, struct error *err)
{
    /* Only starts the write-back, so that a later sync finds little to wait for. That sync reports any failure. */
    if (upload->size >= LARGE_FILE_BYTES || !pending_is_crowded(&upload->storage->pending))
        sync_file_range(upload->fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    bool ok = close(upload->fd) == 0 && (text_equal(path, upload->path) || rename(upload->path, path) == 0);
    if (ok) {
        pending_add(&upload->storage->pending, path);
    } else {
        error_format_system(err, errno, "writing %s", path);
        unlink(upload->path);
    }
    free(upload->path);
    free(upload);
    return ok;
}

bool upload_finish(struct upload *upload, struct error *err)
{
    return finish_as(upload, upload->path, err);
}

void upload_abandon(struct upload *upload)
{
    if (!upload)
        return;
    close(upload->fd);
    unlink(upload->path);
    free(upload->path);
    free(upload);
}

static bool put_through(struct storage *storage, const char *first_path, const char *path, struct bytes content,
                        struct error *err)
{
    struct upload *upload = NULL;
    if (upload_begin(storage, first_path, &upload, err) && upload_write(upload, content, err))
        return finish_as(upload, path, err);
    upload_abandon(upload);
    return false;
}

bool storage_put(struct storage *storage, const char *uri, struct bytes content, struct error *err)
{
    const char *path;
    return path_of(uri, &path, err) && put_through(storage, path, path, content, err);
}

bool storage_replace(struct storage *storage, const char *uri, struct bytes content, struct error *err)
{
    const char *path;
    if (!path_of(uri, &path, err))
        return false;
    char *partial =
        text_format("%.*s/" PARTIAL_PREFIX "%s", (int)(strrchr(path, '/') - path), path, random_uuid().text);
    bool ok = put_through(storage, partial, path, content, err);
    free(partial);
    return ok;
}

bool storage_sync(struct storage *storage, struct error *err)
{
    return pending_sync(&storage->pending, err);
}

bool download_open(struct storage *storage, const char *uri, struct download **download, struct error *err)
{
    (void)storage;
    const char *path;
    if (!path_of(uri, &path, err))
        return false;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_system(err, errno, "opening %s", path);
    struct stat status;
    if (fstat(fd, &status) != 0) {
        error_format_system(err, errno, "opening %s", path);
        close(fd);
        return false;
    }
    *download = memory_alloc(sizeof **download);
    **download = (struct download){text_copy(path), fd, status.st_size};
    return true;
}

int64_t download_size(const struct download *download)
{
    return download->size;
}

bool download_read(struct download *download, int64_t offset, void *into, size_t size, struct error *err)
{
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

void download_close(struct download *download)
{
    if (!download)
        return;
    close(download->fd);
    free(download->path);
    free(download);
}

bool storage_get(struct storage *storage, const char *uri, struct buffer *content, struct error *err)
{
    struct download *download;
    if (!download_open(storage, uri, &download, err))
        return false;
    size_t size = (size_t)download->size;
    bool ok = download_read(download, 0, buffer_reserve(content, size), size, err);
    if (ok)
        content->size += size;
    download_close(download);
    return ok;
}

static bool is_listed(DIR *folder, const struct dirent *entry)
{
    struct stat status;
    if (text_starts_with(entry->d_name, PARTIAL_PREFIX))
        return false;
    return entry->d_type == DT_REG ||
           (fstatat(dirfd(folder), entry->d_name, &status, 0) == 0 && S_ISREG(status.st_mode));
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

bool storage_list(struct storage *storage, const char *folder_uri, text_list *names, struct error *err)
{
    (void)storage;
    const char *path;
    if (!path_of(folder_uri, &path, err))
        return false;
    DIR *folder = opendir(path);
    if (!folder)
        return errno == ENOENT || error_system(err, errno, "listing %s", path);
    size_t first = names->count;
    for (const struct dirent *entry; errno = 0, entry = readdir(folder);)
        if (is_listed(folder, entry))
            ARRAY_PUSH(*names, text_copy(entry->d_name));
    bool ok = errno == 0 || error_system(err, errno, "listing %s", path);
    closedir(folder);
    if (names->count > first)
        qsort(names->items + first, names->count - first, sizeof *names->items, compare_names);
    return ok;
}

bool storage_remove(struct storage *storage, const char *uri, struct error *err)
{
    (void)storage;
    const char *path;
    return path_of(uri, &path, err) &&
           (unlink(path) == 0 || errno == ENOENT || error_system(err, errno, "removing %s", path));
}

void storage_prune(struct storage *storage, const char *folder_uri)
{
    (void)storage;
    const char *path = storage_local_path(folder_uri);
    if (path)
        rmdir(path);
}
