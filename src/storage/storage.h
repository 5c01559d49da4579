/*
 * Where a lake's files live. Every location is an absolute URI, as "file:///data/lake/x"; its path is taken as it is,
 * with no percent-decoding, as Iceberg's readers do. Any thread may use a storage; an upload or download serves one
 * at a time.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct storage;
struct upload;
struct download;

/* `url` is a folder, which need not exist yet, or a file: URL. Creates nothing. */
bool storage_open(const char *url, struct storage **storage, struct error *err);
void storage_close(struct storage *storage); /* takes NULL */
/* The URI of the folder, with links resolved and no slash at its end. */
const char *storage_root(const struct storage *storage);
/* The file system path of a URI, pointing into it; NULL if it is not local. */
const char *storage_local_path(const char *uri);

/* Creates or overwrites a file, and any missing folders. It is durable only after storage_sync. */
bool upload_begin(struct storage *storage, const char *uri, struct upload **upload, struct error *err);
bool upload_write(struct upload *upload, struct bytes bytes, struct error *err);
/* Both end the upload. Nothing is left of one that fails or is abandoned. */
bool upload_finish(struct upload *upload, struct error *err);
void upload_abandon(struct upload *upload); /* takes NULL */
bool storage_put(struct storage *storage, const char *uri, struct bytes content, struct error *err);
/* Like storage_put, but a reader sees the old content or the new, never a part. */
bool storage_replace(struct storage *storage, const char *uri, struct bytes content, struct error *err);

/* Makes every finished upload durable, with its name. Call before a commit names it. */
bool storage_sync(struct storage *storage, struct error *err);

/* A missing file is ERROR_NOT_FOUND. */
bool download_open(struct storage *storage, const char *uri, struct download **download, struct error *err);
int64_t download_size(const struct download *download);
bool download_read(struct download *download, int64_t offset, void *into, size_t size, struct error *err);
void download_close(struct download *download); /* takes NULL */
/* Appends the whole file to `content`. */
bool storage_get(struct storage *storage, const char *uri, struct buffer *content, struct error *err);

/* Appends the names of the files directly in a folder, sorted. A missing folder has none. */
bool storage_list(struct storage *storage, const char *folder_uri, text_list *names, struct error *err);
/* A file that is already gone is no error. */
bool storage_remove(struct storage *storage, const char *uri, struct error *err);
/* Removes a folder if it is empty. */
void storage_prune(struct storage *storage, const char *folder_uri);
