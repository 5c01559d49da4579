/* The distinct values of a column chunk being written, numbered in the order of their arrival. */
#pragma once

#include "model/column.h"

#define DICTIONARY_MAX_ENTRIES UINT16_MAX

/* Zero it and set `width` to start. The caller keeps it within DICTIONARY_MAX_ENTRIES. */
struct dictionary {
    uint32_t width; /* bytes a value, or 0 for byte arrays */
    uint32_t count;
    struct buffer plain; /* the entries, as a dictionary page has them */
    uint32_t *starts;    /* for byte arrays, where each entry starts in `plain` */
    uint64_t *keys;      /* for each entry, the value itself if it fits, else a hash */
    uint16_t *slots;     /* open addressing: an entry's index plus one, or 0 */
    uint32_t capacity;   /* in entries */
    unsigned slot_bits;
};

/* Gives the index of each of `count` PLAIN values of the dictionary's width. */
void dictionary_add_fixed(struct dictionary *dictionary, const uint8_t *values, size_t count, uint16_t *indexes);
/* The same for the cells that are not NULL in a range of strings or binaries. */
void dictionary_add_bytes(struct dictionary *dictionary, const struct column *column, uint32_t first, uint32_t end,
                          uint16_t *indexes);

/* The PLAIN form of a range of entries. */
struct bytes dictionary_entries(const struct dictionary *dictionary, uint32_t first, uint32_t end);
size_t dictionary_memory(const struct dictionary *dictionary);
/* Keeps the first `count` entries in `plain`, which is all that can be used afterwards. */
void dictionary_close(struct dictionary *dictionary, uint32_t count);
/* Leaves it empty and usable. */
void dictionary_free(struct dictionary *dictionary);
