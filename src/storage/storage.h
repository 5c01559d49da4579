/*
 * Where a lake's files live. Every location is an absolute URI, as "file:///data/lake/x" or "s3://bucket/lake/x"; its
 * path is taken as it is, with no percent-decoding, as Iceberg's readers do. Any thread may use a storage; an upload or
 * download serves one at a time.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/json.h"
#include "base/options.h"
#include "base/report.h"

struct storage;
struct upload;
struct download;

/* Entries for the option table of whoever opens a storage. */
/* clang-format off */
#define STORAGE_OPTIONS                                                                                                \
    {"target.storage.endpoint", OPTION_TEXT, NULL, "The URL of an object store other than Amazon S3."},                \
    {"target.storage.region", OPTION_TEXT, NULL, "The bucket's region. Otherwise AWS_REGION, or the profile's."},      \
    {"target.storage.access_key", OPTION_SECRET, NULL, "An access key's id. Otherwise AWS's usual sources are used."}, \
    {"target.storage.secret_key", OPTION_SECRET, NULL, "The access key's secret."},                                    \
    {"target.storage.session_token", OPTION_SECRET, NULL, "The token of a temporary access key."},                     \
    {"target.storage.profile", OPTION_TEXT, NULL, "A profile in AWS's shared files. Otherwise AWS_PROFILE."},          \
    {"target.storage.addressing", OPTION_CHOICE, "auto",                                                               \
     "Whether the bucket's name goes into a URL's path or its host.", "auto|path|host"},                               \
    {"target.storage.ca_file", OPTION_TEXT, NULL, "A PEM file of the authorities to trust, in place of the system's."},\
    {"target.storage.encryption", OPTION_CHOICE, "bucket",                                                             \
     "Server-side encryption: the bucket's default, with S3's keys, or with a KMS key.", "bucket|s3|kms"},             \
    {"target.storage.kms_key", OPTION_TEXT, NULL, "The id or ARN of the KMS key to encrypt with."},                    \
    {"target.storage.checksum", OPTION_CHOICE, "sha256",                                                               \
     "What the store checks uploads against. Buckets with Object Lock need md5.", "sha256|md5"}
/* clang-format on */

/*
 * The root is target.url: a folder, which need not exist yet, a file: URL or s3://bucket/prefix. The storage serves
 * every other file:, s3:, s3a: and s3n: URI as well. Uploads on their way hold about `memory` bytes. Creates nothing
 * and asks nobody. `options` outlives the storage.
 */
bool storage_open_target(const struct options *options, size_t memory, struct storage **storage, struct error *err);
/* A storage of local files alone. */
bool storage_open(const char *folder, struct storage **storage, struct error *err);
/* Waits for what is still being written or discarded. Takes NULL. */
void storage_close(struct storage *storage);
/* The URI of the root, with links resolved and no slash at its end. */
const char *storage_root(const struct storage *storage);
/* Adds findings about whether the root can be used. Leaves nothing behind. */
bool storage_check(struct storage *storage, struct report *report, struct error *err);
/* The credentials, for other services of AWS; NULL in a storage of local files alone. */
struct aws *storage_aws(struct storage *storage);
/* How many threads should share work that mostly waits for this storage: `threads`, or more once it is remote. */
unsigned storage_concurrency(struct storage *storage, unsigned threads);

/* The file system path of a URI, pointing into it; NULL if it is not local. */
const char *storage_local_path(const char *uri);
/* The end of `uri` that all spellings of it share: file:/x and file:///x, or s3://b/x and s3a://b/x. */
const char *storage_identity(const char *uri);

/*
 * Creates or overwrites a file, and any missing folders. This storage can read and list it once it is finished. It is
 * durable, and others are sure to see it, only after storage_sync, which may also be the first to report a failure.
 */
bool upload_begin(struct storage *storage, const char *uri, struct upload **upload, struct error *err);
bool upload_write(struct upload *upload, struct bytes bytes, struct error *err);
/* Both end the upload. Nothing is left of one that fails or is abandoned. */
bool upload_finish(struct upload *upload, struct error *err);
void upload_abandon(struct upload *upload); /* takes NULL */
bool storage_put(struct storage *storage, const char *uri, struct bytes content, struct error *err);
/* Like storage_put, but others see it at once, and a reader sees the old content or the new, never a part. */
bool storage_replace(struct storage *storage, const char *uri, struct bytes content, struct error *err);

/* Makes every finished upload durable, with its name. Call before a commit names it. */
bool storage_sync(struct storage *storage, struct error *err);

/* A missing file is ERROR_NOT_FOUND. From an object store, opening fetches the file's end, and reads fetch ahead. */
bool download_open(struct storage *storage, const char *uri, struct download **download, struct error *err);
int64_t download_size(const struct download *download);
bool download_read(struct download *download, int64_t offset, void *into, size_t size, struct error *err);
void download_close(struct download *download); /* takes NULL */
/* Appends the whole file to `content`. */
bool storage_get(struct storage *storage, const char *uri, struct buffer *content, struct error *err);
bool storage_size(struct storage *storage, const char *uri, int64_t *size, struct error *err);

/* Appends the names of the files directly in a folder, sorted. A missing folder has none. */
bool storage_list(struct storage *storage, const char *folder_uri, text_list *names, struct error *err);
/* The same, for the names that sort before `end_name`. An object store is not asked for the rest. */
bool storage_list_until(struct storage *storage, const char *folder_uri, const char *end_name, text_list *names,
                        struct error *err);
/* A file that is already gone is no error. */
bool storage_remove(struct storage *storage, const char *uri, struct error *err);
/*
 * Removes a file whose name will not be used again, at no cost to the caller: an object store gets such requests later,
 * in batches, and a failure then is only logged. Until then the file may be listed.
 */
bool storage_discard(struct storage *storage, const char *uri, struct error *err);
/* Removes a folder if it is empty. */
void storage_prune(struct storage *storage, const char *folder_uri);
/*
 * An object store keeps the parts of an upload whose process died, unlisted. This ends the uploads directly in a folder
 * whose file names `is_abandoned` picks, of those that were there at this storage's first sweep. It cannot fail.
 */
void storage_sweep(struct storage *storage, const char *folder_uri, bool (*is_abandoned)(void *self, const char *name),
                   void *self);

/*
 * Has the URIs under `prefix` reached as a catalog says, in place of an earlier grant for it. `config` is an object of
 * Iceberg's s3.* and client.region properties, and is copied; the longest prefix counts. Its keys are used before the
 * task's, and its endpoint, region, addressing and encryption where the task gives none.
 */
void storage_grant(struct storage *storage, const char *prefix, const json_t *config);
/* Counts the users of a table's location, in pairs. */
void storage_hold(struct storage *storage, const char *location);
void storage_release(struct storage *storage, const char *location);
/* Forgets the grant for `prefix`, unless `location` is held, or either was in use within `unused_ms`; then false. */
bool storage_revoke(struct storage *storage, const char *prefix, const char *location, int64_t unused_ms);
/*
 * `renew` is called when the keys of a grant are about to expire or have been refused, and calls storage_grant again.
 * It runs on any thread, for several prefixes at once, and makes no other call on the storage. Before `self` ends, set
 * NULL, which waits for what is still being written or discarded.
 */
void storage_set_renewal(struct storage *storage, bool (*renew)(void *self, const char *prefix, struct error *err),
                         void *self);
