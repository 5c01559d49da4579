/* A table's files as the writer sees them: the committed ones, with the changes that the next commit will publish. */
#pragma once

#include "iceberg/table.h"

struct lake_file {
    const struct data_file *data;
    roaring_bitmap_t *dead;           /* the rows that delete files name, or NULL */
    roaring_bitmap_t *newly_dead;     /* the rows deleted since, or NULL */
    struct lake_deletes *own_deletes; /* the delete file that is for this file alone, or NULL */
    bool committed;
    bool staged;  /* a task's record may name it, so only a commit can make it garbage */
    bool indexed; /* a run of the key index covers it */
};

struct delete_part {
    struct lake_file *file;
    roaring_bitmap_t *rows; /* NULL in a file's own deletes, which are only ever replaced from its `dead` */
};

/* A delete file, with what it says about live data files. It goes when the last of those does. */
struct lake_deletes {
    const struct data_file *data;
    ARRAY(struct delete_part) parts;
    bool committed;
};

/* Set `storage` and `prefix`, and zero the rest, to start. */
struct file_set {
    ARRAY(struct lake_file *) files;
    ARRAY(struct lake_deletes *) deletes;
    struct storage *storage;
    const char *prefix; /* of new files */
    bool loaded;
    struct iceberg_change change; /* `remove_all` and `removed` so far; `added` once sealed */
    data_file_list garbage;       /* staged but never committed, and deleted after the next commit */
    bool sealed;                  /* a commit may have named the uncommitted files */
};

/* Reads the committed files, unless that is done or they were all replaced. */
bool file_set_load(struct file_set *set, struct iceberg_table *table, struct error *err);
/* Takes over the reference to `data`. */
struct lake_file *file_set_add(struct file_set *set, const struct data_file *data);
/* Both free the file, and move the last of their list to its place. */
void file_set_drop(struct file_set *set, struct lake_file *file);
void file_set_drop_deletes(struct file_set *set, struct lake_deletes *deletes);
void file_set_drop_all(struct file_set *set);

/* Writes a delete file, and takes over the bitmaps. Each file stands in `parts` once, with some rows. */
bool file_set_write_deletes(struct file_set *set, const struct delete_part *parts, size_t count, struct error *err);
/* Whether it is no data file's own. */
bool lake_deletes_are_shared(const struct lake_deletes *deletes);

/* Returns false if the row was dead already. */
bool lake_file_kill_row(struct lake_file *file, uint32_t row);
/* Gives `sink` the rows that are not deleted, whether that is committed or not. */
bool lake_file_scan(struct storage *storage, const struct lake_file *file, const struct schema *schema,
                    struct sink sink, struct error *err);
int64_t lake_file_live_rows(const struct lake_file *file);
int64_t file_set_live_rows(const struct file_set *set);

/* Writes the delete file, and completes the file lists of `change`. */
bool file_set_seal(struct file_set *set, struct error *err);
void file_set_committed(struct file_set *set);
/* Also deletes the files that nothing can name. */
void file_set_free(struct file_set *set);

/* Deletes a file that nothing names. Failing to only wastes space, so it is logged and no more. */
void discard_file(struct storage *storage, const char *path);
