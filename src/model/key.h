/*
 * Keys as evenly spread numbers. A key of up to 64 bits is mixed invertibly, so it never collides; any other is a
 * 128-bit hash. A table without a key is keyed by its whole row.
 */
#pragma once

#include "model/batch.h"

/* A key and the place of its row. For a narrow key `low` is 0, so stored forms leave it out. */
struct key_entry {
    uint64_t high;
    uint32_t file, row;
    uint64_t low;
};

/* Every step can be undone, so distinct inputs stay distinct. */
static inline uint64_t key_mix(uint64_t value)
{
    value = (value ^ (value >> 30)) * 0xBF58476D1CE4E5B9U;
    value = (value ^ (value >> 27)) * 0x94D049BB133111EBU;
    return value ^ (value >> 31);
}

bool key_is_narrow(const struct schema *schema);

/* Fills an entry for each row, numbered from `first_row`. An unguessable `seed` keeps users from forging collisions. */
void key_entries(const struct batch *batch, uint64_t seed, uint32_t first_row, struct key_entry *entries);
/* The same as if the table had no key, numbered from 0. */
void key_whole_rows(const struct batch *batch, uint64_t seed, struct key_entry *entries);

/* Sorts by key in linear time. Entries with one key keep their order. */
void key_sort(struct key_entry *entries, size_t count);
/* The same for keys whose `high` is known to be from `least` to `most`. `spare` has room for as many. */
void key_sort_slice(struct key_entry *entries, struct key_entry *spare, size_t count, uint64_t least, uint64_t most);

/* The index of the first entry with this key among sorted ones, or `count`. */
size_t key_find(const struct key_entry *sorted, size_t count, const struct key_entry *key);

static inline bool key_equal(const struct key_entry *a, const struct key_entry *b)
{
    return a->high == b->high && a->low == b->low;
}

static inline bool key_less(const struct key_entry *a, const struct key_entry *b)
{
    return a->high != b->high ? a->high < b->high : a->low < b->low;
}
