/* The local files and folders that have changed since they were last made durable. Any thread may use one. */
#pragma once

#include <pthread.h>

#include "base/error.h"
#include "base/map.h"

struct path_set {
    text_list paths;
    struct map seen;
};

struct pending {
    pthread_mutex_t lock; /* guards the sets, and is never held while waiting for the disk to flush */
    struct path_set files, folders;
    pthread_mutex_t sync_lock; /* a second sync must wait for the paths that the first one took */
    bool failed;
    struct error failure;
};

void pending_init(struct pending *pending);
void pending_free(struct pending *pending);

/* Creates the missing folders above `path`. */
bool pending_make_folders(struct pending *pending, const char *path, struct error *err);
/* Notes a file that is written and closed, and its name. */
void pending_add(struct pending *pending, const char *path);
/* Whether the next sync will flush the whole file system, which writes many small files more cheaply. */
bool pending_is_crowded(struct pending *pending);
/* Once it has failed it always fails, because the kernel reports a lost write only once. */
bool pending_sync(struct pending *pending, struct error *err);
