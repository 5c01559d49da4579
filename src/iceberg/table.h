/*
 * An Iceberg table (format version 2 or 3) as it was when loaded or last committed through this handle. A handle serves
 * one thread at a time, holds no file open, and reads manifests only when they are needed.
 */
#pragma once

#include "iceberg/catalog.h"
#include "iceberg/data_file.h"
#include "iceberg/partition_spec.h"

struct iceberg_table;

/* `*table` is NULL if the catalog has no such table. The catalog and storage outlive the handle. */
bool iceberg_table_load(struct catalog *catalog, struct storage *storage, struct table_name name,
                        struct iceberg_table **table, struct error *err);
/*
 * Brings the handle up to the catalog; a draft stays one until its name has a table. `*moved`, if given, says whether
 * that changed it, as a commit does. ERROR_CONFLICT if its table is gone.
 */
bool iceberg_table_reload(struct catalog *catalog, struct iceberg_table *table, bool *moved, struct error *err);
/*
 * A table that exists only in memory until its first commit, which must give a schema. Its location is
 * <root>/<space>/<name>, where a name with anything but ASCII letters, digits, '_' and '-' is replaced by a safe one
 * that no other name gets.
 */
struct iceberg_table *iceberg_table_draft(struct storage *storage, struct table_name name);
void iceberg_table_free(struct iceberg_table *table); /* takes NULL */

/*
 * No request over HTTP can be kept from creating a table, however late it arrives. So there a table is first created
 * blank, which does no harm, and stands for no table until its first commit. This does that for a draft, or finds it
 * done, with columns like those of `schema`; the server may choose another location. ERROR_CONFLICT if the name is
 * taken. It does nothing in a SQL catalog.
 */
bool iceberg_table_reserve(struct catalog *catalog, struct iceberg_table *table, const struct schema *schema,
                           unsigned format_version, struct error *err);
bool iceberg_table_is_blank(const struct iceberg_table *table);

/*
 * Points metadata/version-hint.text at the handle's metadata, unless it already does. A crash just after a commit
 * leaves the hint behind, so whoever writes a table calls this after loading it. It also removes a hint that a rename
 * left in an earlier location. Does nothing for a draft, or without CUSTODY_HINTED.
 */
bool iceberg_table_mend_hint(struct iceberg_table *table, struct error *err);

/* Results are borrowed until the next commit; the name and the location, until the handle is freed. */
struct table_name iceberg_table_name(const struct iceberg_table *table);
const char *iceberg_table_location(const struct iceberg_table *table);
const char *iceberg_table_uuid(const struct iceberg_table *table);                      /* NULL for a draft */
const char *iceberg_table_property(const struct iceberg_table *table, const char *key); /* NULL if unset */
uint32_t iceberg_table_last_field_id(const struct iceberg_table *table);
/* A column of a type that the row model lacks. */
struct opaque_column {
    uint32_t id;
    const char *name;
};

/*
 * The current schema, whose identifier fields are its key and have `identifies`; NULL for a draft. Such columns are
 * left out of it, and listed instead.
 */
bool iceberg_table_columns(struct iceberg_table *table, const struct schema **schema,
                           const struct opaque_column **opaque, size_t *opaque_count, struct error *err);

/* The spec of new files, which the caller releases. One that Calve cannot write is ERROR_TABLE. */
bool iceberg_table_spec(const struct iceberg_table *table, const struct partition_spec **spec, struct error *err);
/*
 * The summary value of the newest snapshot that has `key`, among the current one and its ancestors; or NULL.
 * `*is_current`, if given, says whether that was the current snapshot.
 */
const char *iceberg_table_summary(const struct iceberg_table *table, const char *key, bool *is_current);
/* Whether a snapshot that is not the current one or its ancestor has this summary value, as after a rollback. */
bool iceberg_table_abandoned(const struct iceberg_table *table, const char *key, const char *value);

/* A live data file, and the rows of it that position deletes remove (NULL if none). */
struct live_file {
    const struct data_file *file;
    roaring_bitmap_t *deleted;
};

/* The rows that one delete file removes from one live data file. Both are given by their index. */
struct live_part {
    size_t deletes, data;
    roaring_bitmap_t *rows;
};

struct live_files {
    ARRAY(struct live_file) data;
    data_file_list deletes;
    ARRAY(struct live_part) parts;
};

/*
 * Reads the manifests and delete files of the current snapshot into a zeroed `live`, which the caller then owns and
 * frees, also after a failure. Equality deletes and files that are not Parquet are ERROR_TABLE.
 */
bool iceberg_table_live_files(struct iceberg_table *table, struct live_files *live, struct error *err);
/* The same with just the data files and delete files that `keeps` is true of. */
bool iceberg_table_some_files(struct iceberg_table *table, bool (*keeps)(void *self, const struct data_file *file),
                              void *self, struct live_files *live, struct error *err);
void live_files_free(struct live_files *live);
/* Gives `sink` the rows of one file that are not deleted. Any thread. */
bool live_file_scan(struct storage *storage, const struct live_file *live, const struct schema *schema,
                    struct sink sink, struct error *err);

/* Gives `sink` every row of the current snapshot, in the current schema, with deletes applied. */
bool iceberg_table_scan(struct iceberg_table *table, struct sink sink, struct error *err);

/*
 * Deletes those of the data or delete files `uris` that no snapshot has, and no running query can need. It deletes
 * nothing where the location may also hold the files of a table that was renamed.
 */
bool iceberg_table_remove_unnamed(struct iceberg_table *table, const text_list *uris, struct error *err);
/*
 * Expiry cannot delete the files that only a lost or damaged manifest named. This says whether the table has had one,
 * in snapshots that are all gone by now, and the call above has not been made since. The next commit remembers that.
 */
bool iceberg_table_has_unnamed(const struct iceberg_table *table);

struct property {
    const char *key, *value;
};

/* One new snapshot of one table, which need not add or remove a file; or the table's end. */
struct iceberg_change {
    struct iceberg_table *table;
    const struct schema *schema; /* becomes the current schema unless it already is; NULL keeps that */
    /* With `schema`: these columns of the current one stay beside it, under these names and optional. */
    const struct opaque_column *opaque;
    size_t opaque_count;
    unsigned format_version; /* of a draft: 2, which 0 also means, or 3 */
    uint32_t last_field_id;  /* no lower id is given out again, even if no schema has it */
    /*
     * Becomes the spec of new files, unless it is NULL. Added files may be of any spec that the table then has. A
     * column cannot leave the schema while this spec or that of a live file uses it, which is ERROR_TABLE.
     */
    const struct partition_spec *spec;
    /*
     * Unless its `name` is NULL, the table takes this name, and the location that a draft of it would have. Files stay
     * where they are, and may still be added from earlier locations. A name that is taken is ERROR_CONFLICT.
     */
    struct table_name rename;
    bool keeps_location; /* through a rename */
    /* The table leaves the catalog, and its files are deleted. Only `properties` counts besides; free the handle next.
     */
    bool drops;
    bool remove_all;               /* every file that was live, before `added` */
    bool same_rows;                /* files are only rearranged: the operation is "replace" */
    data_file_list added, removed; /* only live files can be removed, and a removed file is never added again */
    const struct property *properties, *summary; /* a NULL value removes a property */
    size_t property_count, summary_count;
    /* Older snapshots expire, and the rest are thinned, so that metadata stays small. The newest few always stay. */
    int64_t keep_snapshots_ms;
    bool purge; /* all snapshots before this one expire, but for those that a ref names, and files go at once */
    int64_t reader_grace_ms; /* how long files outlast the last snapshot that had them */
};

/* Whether a commit of these changes would land as a whole or not at all. */
bool iceberg_commit_is_atomic(const struct catalog *catalog, const struct iceberg_change *changes, size_t count);
/*
 * Commits the changes, each on top of the state that its handle has, after making every file durable. Handles then have
 * the new state, and files that only expired snapshots used are deleted. It works on up to `threads` threads.
 *
 * Where it is not atomic, each table lands on its own, with its properties and under its old name. Only then is it
 * renamed or dropped, which after a failure is left to iceberg_table_conclude. A new name must then be free already.
 *
 * ERROR_CONFLICT means that someone else changed one of the tables. After any failure, some of the commit may have
 * landed or may yet land: delete no data file, free the handles and load them again.
 */
bool iceberg_commit(struct catalog *catalog, const struct iceberg_change *changes, size_t count, unsigned threads,
                    struct error *err);

/* Makes every commit fail that was built on the state which the handle has. It changes no row and no column, and sets
 * `note` unless its key is NULL. */
bool iceberg_table_fence(struct catalog *catalog, struct iceberg_table *table, struct property note, struct error *err);
/*
 * Renames the table in a catalog over HTTP, or drops it if `to.name` is NULL; unless its name has passed to another
 * table, or to none. Free the handle next.
 */
bool iceberg_table_conclude(struct catalog *catalog, struct iceberg_table *table, struct table_name to,
                            struct error *err);
