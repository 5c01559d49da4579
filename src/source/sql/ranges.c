#include "source/sql/ranges.h"

/* Below this, a second session would cost more than it saves. */
#define SHARED_BYTES (16 * MIB)
/* Servers guess a range's rows from a few pages, and are often out by a factor of two. */
#define TOLERANCE 3
/* InnoDB never guesses more than half of a table, so a crowd shows only beside much smaller pieces. */
#define LEAST_PIECES 32
#define MOST_RANGES 100000

uint64_t ranges_wanted(uint64_t table_bytes, uint64_t chunk_bytes, unsigned sessions)
{
    uint64_t wanted = (table_bytes + chunk_bytes - 1) / chunk_bytes;
    return table_bytes > SHARED_BYTES ? (wanted + sessions - 1) / sessions * sessions : wanted;
}

struct piece {
    int128 first;
    int64_t rows;
};

struct splitting {
    const struct key_probe *probe;
    int64_t piece_rows, range_rows;
    ARRAY(struct piece) pieces;
    bool lumpy; /* one value has too many rows, so the key's later columns must help */
    text_list *bounds;
};

/* Cuts evenly by value, and cuts again wherever rows crowd. */
static bool cut_pieces(struct splitting *self, int128 low, int128 high, int64_t parts, struct error *err)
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
        self->lumpy = first == last && rows > self->range_rows;
        if (first < last && rows > TOLERANCE * self->piece_rows && self->pieces.count < MOST_RANGES) {
            if (!cut_pieces(self, first, last, MIN(rows / self->piece_rows, MOST_RANGES), err))
                return false;
        } else if (rows) {
            ARRAY_PUSH(self->pieces, (struct piece){first, rows});
        }
    }
    return true;
}

/* Estimates are weighed against their own sum, so that a bias in them cancels. */
static void join_pieces(const struct splitting *self, int64_t parts)
{
    int128 total = 0;
    for (size_t i = 0; i < self->pieces.count; i++)
        total += self->pieces.items[i].rows;
    int128 before = 0;
    int128 range = 0;
    for (size_t i = 0; i < self->pieces.count; i++) {
        struct piece piece = self->pieces.items[i];
        int128 own = (before + piece.rows / 2) * parts / total;
        if (i && own > range)
            ARRAY_PUSH(*self->bounds, self->probe->bound_at(self->probe->self, piece.first));
        range = own;
        before += piece.rows;
    }
}

static bool split_values(struct splitting *self, int64_t rows, int64_t parts, struct error *err)
{
    const struct key_probe *probe = self->probe;
    int128 low = INT64_MIN;
    int128 high = UINT64_MAX;
    int64_t any;
    if (!probe->measure(probe->self, &low, &high, &any, err))
        return false;
    int128 span = high - low + 1;
    if (any && probe->unique && span <= rows + rows / 2) { /* so full that rows cannot crowd */
        parts = (int64_t)MIN(parts, span);
        for (int64_t i = 1; i < parts; i++)
            ARRAY_PUSH(*self->bounds, probe->bound_at(probe->self, low + span * i / parts));
        return true;
    }
    int64_t pieces = parts * ((LEAST_PIECES + parts - 1) / parts);
    self->piece_rows = rows / pieces + 1;
    bool ok = !any || cut_pieces(self, low, high, pieces, err);
    if (ok && !self->lumpy)
        join_pieces(self, parts);
    free(self->pieces.items);
    return ok;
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
    if (!probe->measure)
        return walk(&self, err);
    return split_values(&self, rows, parts, err) && (!self.lumpy || walk(&self, err));
}
