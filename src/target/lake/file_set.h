/* A table's files as the writer sees them: the committed ones, with the changes that the next commit will publish. */
#pragma once

#include "iceberg/table.h"

struct lake_file {
    const struct data_file *data;
    roaring_bitmap_t *dead;       /* every deleted row, or NULL */
    roaring_bitmap_t *newly_dead; /* those that no delete file has yet, or NULL */
    bool committed;
    bool staged;  /* a task's record may name it, so only a commit can make it garbage */
    bool indexed; /* a run of the key index covers it */
};

struct file_set {
    ARRAY(struct lake_file *) files;
    data_file_list deletes; /* committed delete files */
    bool loaded;
    struct iceberg_change change; /* `remove_all` and `removed` so far; `added` once sealed */
    data_file_list garbage;       /* never committed, and deleted after the next commit */
    bool sealed;                  /* a commit may have named the uncommitted files */
};

/* Reads the committed files, unless that is done or they were all replaced. */
bool file_set_load(struct file_set *set, struct iceberg_table *table, struct error *err);
/* Takes over the reference to `data`. */
struct lake_file *file_set_add(struct file_set *set, const struct data_file *data);
/* Frees the file at `index`, and moves the last one there. */
void file_set_drop(struct file_set *set, size_t index);
void file_set_drop_all(struct file_set *set);

/* Returns false if the row was dead already. */
bool lake_file_kill_row(struct lake_file *file, uint32_t row);
int64_t lake_file_live_rows(const struct lake_file *file);
int64_t file_set_live_rows(const struct file_set *set);

/* Writes the delete file, and completes the file lists of `change`. */
bool file_set_seal(struct file_set *set, struct storage *storage, const char *location, struct error *err);
void file_set_committed(struct file_set *set, struct storage *storage);
/* Also deletes the files that nothing can name. */
void file_set_free(struct file_set *set, struct storage *storage);

/* Deletes a file that nothing names. Failing to only wastes space, so it is logged and no more. */
void discard_file(struct storage *storage, const char *path);
