#include "source/sql/ranges.h"

/* Below this, a second session would cost more than it saves. */
#define SHARED_BYTES (16 * MIB)
/* Servers guess a range's rows from a few pages, and are often out by a factor of two. */
#define TOLERANCE 3
#define MOST_RANGES 100000

uint64_t ranges_wanted(uint64_t table_bytes, uint64_t chunk_bytes, unsigned sessions)
{
    uint64_t wanted = (table_bytes + chunk_bytes - 1) / chunk_bytes;
    return table_bytes > SHARED_BYTES ? (wanted + sessions - 1) / sessions * sessions : wanted;
}

struct splitting {
    const struct key_probe *probe;
    int64_t range_rows;
    int64_t open_rows; /* since the last bound */
    bool lumpy;        /* one value has too many rows, so the key's later columns must help */
    text_list *bounds;
};

/* Cuts evenly by value, and cuts again wherever rows crowd. Sparse neighbours share a range. */
static bool split_values(struct splitting *self, int128 low, int128 high, int64_t parts, struct error *err)
{
    const struct key_probe *probe = self->probe;
    int128 span = high - low + 1;
    parts = (int64_t)MIN(parts, span);
    for (int64_t i = 0; i < parts && !self->lumpy; i++) {
        int128 first = low + span * i / parts;
        int128 last = low + span * (i + 1) / parts - 1;
        int64_t rows;
        if (!probe->measure(probe->self, &first, &last, &rows, err))
            return false;
        if (rows > TOLERANCE * self->range_rows) {
            self->lumpy = first == last;
            if (!split_values(self, first, last, MIN(rows / self->range_rows, MOST_RANGES), err))
                return false;
        } else if (rows) {
            if (self->open_rows && 2 * (self->open_rows + rows) > TOLERANCE * self->range_rows) {
                ARRAY_PUSH(*self->bounds, probe->bound_at(probe->self, first));
                self->open_rows = 0;
            }
            self->open_rows += rows;
        }
    }
    return true;
}

/* Exact for any key, at the price of one pass over its index. */
static bool walk(const struct splitting *self, struct error *err)
{
    for (char *bound = NULL; self->bounds->count < MOST_RANGES;) {
        if (!self->probe->step(self->probe->self, bound, self->range_rows, &bound, err))
            return false;
        if (!bound)
            break;
        ARRAY_PUSH(*self->bounds, bound);
    }
    return true;
}

bool ranges_split(const struct key_probe *probe, int64_t rows, uint64_t wanted, text_list *bounds, struct error *err)
{
    if (wanted < 2)
        return true;
    int64_t parts = (int64_t)MIN(wanted, MOST_RANGES);
    struct splitting self = {.probe = probe, .range_rows = rows / parts + 1, .bounds = bounds};
    if (probe->measure) {
        int128 low = INT64_MIN;
        int128 high = UINT64_MAX;
        if (!probe->measure(probe->self, &low, &high, &rows, err) ||
            (rows && !split_values(&self, low, high, parts, err)))
            return false;
        if (!self.lumpy)
            return true;
        text_list_clear(bounds);
    }
    return walk(&self, err);
}
