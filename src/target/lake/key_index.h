/*
 * Finds the stored rows of a key. The index is a function of the table's data files, so it needs no log and no
 * recovery: a hit counts only if its file is live and its row not yet deleted, and whatever no run covers is read.
 * One thread at a time. Zero the struct to start.
 */
#pragma once

#include "target/lake/file_set.h"
#include "target/lake/key_run.h"

struct index_run {
    struct key_run *run;
    struct lake_file **files; /* for each of the run's paths; NULL where it is not live, or another run has it */
};

struct key_index {
    ARRAY(struct index_run) runs;
    bool open;
};

struct stored_row {
    struct lake_file *file; /* NULL if there is none */
    uint32_t row;
};

/*
 * Call before each use. The first time, takes from the cache what covers `set`, deletes the rest of it, and reads the
 * keys of the other files. Always merges the smaller runs until few are left.
 */
bool key_index_prepare(struct key_index *index, const struct key_cache *cache, struct file_set *set,
                       const struct schema *layout, struct storage *storage, struct error *err);
/* Deletes from the cache what covers no file of `set`, which has no open index. */
void key_index_sweep(const struct key_cache *cache, struct file_set *set);
void key_index_close(struct key_index *index);

/* Takes over a run that covers just `file`. */
void key_index_add(struct key_index *index, struct key_run *run, struct lake_file *file);
/* Call before `file` is freed. */
void key_index_forget(struct key_index *index, const struct lake_file *file);

/*
 * Deletes stored rows by sorted, distinct keys. Each key's `row` says how many at most, and is counted down.
 * `found`, unless NULL, is zeroed by the caller and gets one deleted row for each key that had any.
 */
void key_index_kill(struct key_index *index, struct key_entry *keys, size_t count, struct stored_row *found);
