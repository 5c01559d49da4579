#include "storage/pending.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/*
 * Each fsync waits for the device. Past this many, one flush of the whole file system is cheaper, although it also
 * waits for what other programs wrote.
 */
#define MOST_SINGLE_SYNCS 128

static void set_add(struct path_set *set, struct bytes path)
{
    if (!map_put(&set->seen, path, set))
        ARRAY_PUSH(set->paths, text_format("%.*s", (int)path.size, (const char *)path.data));
}

static text_list set_take(struct path_set *set)
{
    text_list paths = set->paths;
    map_free(&set->seen);
    *set = (struct path_set){0};
    return paths;
}

static struct bytes folder_of(const char *path)
{
    size_t size = (size_t)(strrchr(path, '/') - path);
    return bytes_of(path, MAX(size, 1));
}

void pending_init(struct pending *pending)
{
    *pending = (struct pending){.lock = PTHREAD_MUTEX_INITIALIZER, .sync_lock = PTHREAD_MUTEX_INITIALIZER};
}

void pending_free(struct pending *pending)
{
    text_list files = set_take(&pending->files);
    text_list folders = set_take(&pending->folders);
    text_list_clear(&files);
    text_list_clear(&folders);
}

bool pending_make_folders(struct pending *pending, const char *path, struct error *err)
{
    char *folder = text_copy(path);
    bool ok = true;
    /* Under the lock, so that no sync can run between a folder's creation and its being noted. */
    pthread_mutex_lock(&pending->lock);
    for (char *slash = folder; ok && (slash = strchr(slash + 1, '/'));) {
        *slash = 0;
        if (mkdir(folder, 0777) == 0)
            set_add(&pending->folders, folder_of(folder));
        else if (errno != EEXIST && errno != ENOENT) /* its parent was just pruned, which the caller finds out */
            ok = error_system(err, errno, "creating the folder %s", folder);
        *slash = '/';
    }
    pthread_mutex_unlock(&pending->lock);
    free(folder);
    return ok;
}

void pending_add(struct pending *pending, const char *path)
{
    pthread_mutex_lock(&pending->lock);
    set_add(&pending->files, bytes_of_text(path));
    set_add(&pending->folders, folder_of(path));
    pthread_mutex_unlock(&pending->lock);
}

bool pending_is_crowded(struct pending *pending)
{
    pthread_mutex_lock(&pending->lock);
    bool crowded = pending->files.paths.count > MOST_SINGLE_SYNCS;
    pthread_mutex_unlock(&pending->lock);
    return crowded;
}

static bool flush(const char *path, int (*call)(int), struct error *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) /* what has been removed since needs no flush */
        return errno == ENOENT || error_system(err, errno, "flushing %s to disk", path);
    /* EINVAL comes from file systems that have nothing to flush for a folder. */
    bool ok = call(fd) == 0 || errno == EINVAL || error_system(err, errno, "flushing %s to disk", path);
    close(fd);
    return ok;
}

static bool flush_each(const text_list *paths, struct error *err)
{
    for (size_t i = 0; i < paths->count; i++)
        if (!flush(paths->items[i], fsync, err))
            return false;
    return true;
}

static bool flush_file_systems(const text_list *folders, struct error *err)
{
    struct map flushed = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < folders->count; i++) {
        struct stat status;
        if (stat(folders->items[i], &status) != 0)
            ok = errno == ENOENT || error_system(err, errno, "flushing %s to disk", folders->items[i]);
        else if (!map_put(&flushed, MAP_KEY(status.st_dev), &flushed))
            ok = flush(folders->items[i], syncfs, err);
    }
    map_free(&flushed);
    return ok;
}

bool pending_sync(struct pending *pending, struct error *err)
{
    pthread_mutex_lock(&pending->sync_lock);
    pthread_mutex_lock(&pending->lock);
    text_list files = set_take(&pending->files);
    text_list folders = set_take(&pending->folders);
    pthread_mutex_unlock(&pending->lock);

    struct error *failure = &pending->failure;
    bool ok = !pending->failed;
    if (files.count + folders.count > MOST_SINGLE_SYNCS)
        ok = ok && flush_file_systems(&folders, failure);
    else
        ok = ok && flush_each(&files, failure) && flush_each(&folders, failure);
    pending->failed = !ok;
    if (!ok)
        *err = *failure;
    pthread_mutex_unlock(&pending->sync_lock);

    text_list_clear(&files);
    text_list_clear(&folders);
    return ok;
}
