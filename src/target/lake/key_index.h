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
    bool has_cache; /* it has taken every run of use from the cache. Clear this after putting one there */
};

struct stored_row {
    struct lake_file *file; /* NULL if there is none */
    uint32_t row;
};

/*
 * Call before each use. Takes from the cache what covers `set`, deletes the rest of it, reads the keys of the other
 * files that the writer sees, and merges the smaller runs until few are left. `schema` has the key.
 */
bool key_index_prepare(struct key_index *index, const struct key_cache *cache, struct file_set *set,
                       const struct target_writer *writer, const struct schema *schema, struct error *err);
/* Both leave the index empty and usable. The second also deletes the cache's runs. */
void key_index_close(struct key_index *index);
void key_index_clear(struct key_index *index, const struct key_cache *cache);

/*
 * Whether a run that was made from all rows of these files is right. Where keys are unique they are hashed without
 * regard to NULL, so a row from before its table had this key would pass for one whose key is zero or empty.
 */
bool key_index_trusts(const struct schema *schema, const struct data_file *const *files, size_t count);
/* Takes over a run. `files` has one for each of its paths. */
void key_index_add(struct key_index *index, struct key_run *run, struct lake_file *const *files);
/* Call before the files that are leaving are freed. */
void key_index_forget_leaving(struct key_index *index);

/* Is offered a row of `keys[key]`, which may be dead. Returns whether it counts. */
struct row_taker {
    bool (*take)(void *self, size_t key, struct stored_row row);
    void *self;
};

/* Offers the rows of sorted, distinct keys. Each key's `row` says how many may count, and is counted down. */
void key_index_find(const struct key_index *index, struct key_entry *keys, size_t count, struct row_taker taker);
/* Kills that many. `found`, unless NULL, is zeroed by the caller and gets one killed row for each key that had any. */
void key_index_kill(const struct key_index *index, const struct target_writer *writer, struct key_entry *keys,
                    size_t count, struct stored_row *found);
