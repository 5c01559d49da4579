/*
 * Splits a table into ranges of its key, for any SQL database. The server alone orders keys, so collations need no
 * care here. A bound is the driver's text for a value of the key's leading columns.
 */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

/* How to ask the server about one table. */
struct key_probe {
    void *self;
    /* The bound that is `rows` rows past those up to `after`, which is NULL at the start. NULL past the end. */
    bool (*step)(void *self, const char *after, int64_t rows, char **bound, struct error *err);

    /* The rest are NULL unless the key starts with an integer. They must not read the rows that they tell of. */

    /* Narrows a closed range to the least and greatest value in it, and estimates its rows: 0 only if it has none. */
    bool (*measure)(void *self, int128 *low, int128 *high, int64_t *rows, struct error *err);
    char *(*bound_at)(void *self, int128 value);
    bool unique; /* that integer is the whole key */
};

/* How many chunks of at most `chunk_bytes` keep `sessions` sessions busy until about the same time. */
uint64_t ranges_wanted(uint64_t table_bytes, uint64_t chunk_bytes, unsigned sessions);
/* Appends the ascending bounds between about `wanted` ranges of about equal size. */
bool ranges_split(const struct key_probe *probe, int64_t rows, uint64_t wanted, text_list *bounds, struct error *err);
