/*
 * One immutable, sorted run of the key index. It names the data files that it covers, and holds every row of each, so
 * it stays true whatever happens to the table. A large run is a file in the cache, mapped into memory; a small one is
 * cheaper to build again than to keep. Nothing is synced: a checksum tells a whole file from a damaged one.
 */
#pragma once

#include "model/key.h"

#define KEY_RUN_STORED_ENTRIES 1024

/* Where a table's runs live, and what they must have been built with. */
struct key_cache {
    char *folder;
    uint64_t seed;
    bool narrow;
};

struct key_run {
    const uint8_t *entries;
    const uint8_t *directory; /* 64-bit index of the first entry for each value of a key's top `bits`, and the end */
    uint64_t count;
    unsigned stride, bits;
    const char **paths; /* what each entry's `file` stands for */
    uint32_t path_count;
    char *cache_path; /* NULL for a run on the heap */
    struct bytes content;
};

static inline struct key_entry key_run_entry(const struct key_run *run, uint64_t index)
{
    const uint8_t *at = run->entries + index * run->stride;
    return (struct key_entry){load_le64(at), load_le32(at + 8), load_le32(at + 12),
                              run->stride == sizeof(struct key_entry) ? load_le64(at + 16) : 0};
}

/* An index near where `high` would be. Keys are spread evenly, so interpolation is off by only a few entries. */
static inline uint64_t key_run_guess(const struct key_run *run, uint64_t high)
{
    const uint8_t *bucket = run->directory + (high >> (64 - run->bits)) * sizeof(uint64_t);
    uint64_t first = load_le64(bucket);
    return first + (uint64_t)((uint128)(high << run->bits) * (load_le64(bucket + 8) - first) >> 64);
}

/* The index of the first entry whose `high` is not less. */
static inline uint64_t key_run_seek(const struct key_run *run, uint64_t high, uint64_t guess)
{
    while (guess > 0 && load_le64(run->entries + (guess - 1) * run->stride) >= high)
        guess--;
    while (guess < run->count && load_le64(run->entries + guess * run->stride) < high)
        guess++;
    return guess;
}

struct key_run_writer;

struct key_run_writer *key_run_begin(const struct key_cache *cache, uint64_t expected_entries);
/* Entries come in key order. A failure is reported by key_run_finish. */
void key_run_add(struct key_run_writer *writer, const struct key_entry *entries, size_t count);
/* Ends the writer. */
bool key_run_finish(struct key_run_writer *writer, const char *const *paths, uint32_t path_count, struct key_run **run,
                    struct error *err);

/* Sorts the entries of one data file, and makes a run of them. */
bool key_run_build(const struct key_cache *cache, struct key_entry *entries, size_t count, const char *path,
                   struct key_run **run, struct error *err);

/* NULL unless the file is a whole run that was built for this cache. */
struct key_run *key_run_load(const struct key_cache *cache, const char *path);
void key_run_close(struct key_run *run); /* takes NULL */
/* Also deletes its file. */
void key_run_remove(struct key_run *run);
