#include "model/key.h"

#include <math.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define INSERTION_SORT_LIMIT 24
#define RADIX_BITS 11

bool key_is_narrow(const struct schema *schema)
{
    unsigned total = 0;
    for (uint32_t i = 0; i < schema->key_count; i++) {
        unsigned width = type_width(schema->fields[schema->key[i]].type);
        if (width == 0)
            return false;
        total += width;
    }
    return schema_is_keyed(schema) && total <= sizeof(uint64_t);
}

/* NaNs differ in their bits, which a text of them does not keep. */
static inline struct bytes identity_of(const struct column *column, uint32_t row)
{
    static const float narrow = NAN;
    static const double wide = NAN;
    bool is_real = column->type.kind == TYPE_FLOAT || column->type.kind == TYPE_DOUBLE;
    if (UNLIKELY(is_real && isnan(column_float(column, row))))
        return bytes_of(column->width == sizeof wide ? (const void *)&wide : &narrow, column->width);
    return column_bytes(column, row);
}

static void narrow_keys(const struct batch *batch, uint64_t seed, uint32_t first_row, struct key_entry *entries)
{
    const struct schema *schema = batch->schema;
    for (uint32_t row = 0; row < batch->rows; row++) {
        uint64_t packed = 0;
        for (uint32_t i = 0; i < schema->key_count; i++) {
            const struct column *column = &batch->columns[schema->key[i]];
            if (UNLIKELY(column->type.kind == TYPE_DOUBLE))
                packed = load_le64(identity_of(column, row).data);
            else if (UNLIKELY(column->type.kind == TYPE_FLOAT))
                packed = packed << 32 | load_le32(identity_of(column, row).data);
            else if (column->width == 8)
                packed = (uint64_t)column_i64(column, row);
            else if (column->width == 4)
                packed = packed << 32 | (uint32_t)column_i32(column, row);
            else
                packed = packed << 8 | column->slots[row];
        }
        entries[row] = (struct key_entry){.high = key_mix(packed ^ seed), .row = first_row + row};
    }
}

/* States and lengths are spelled out, so that no two different rows give the same bytes. */
static void spell_cell(struct buffer *out, const struct column *column, uint32_t row)
{
    buffer_u8(out, column->cells[row]);
    if (!column->width)
        buffer_le32(out, column->offsets[row + 1] - column->offsets[row]);
    if (column->child) {
        for (uint32_t i = column->offsets[row]; i < column->offsets[row + 1]; i++)
            spell_cell(out, column->child, i);
    } else {
        struct bytes value = identity_of(column, row);
        buffer_append(out, value.data, value.size);
    }
}

static void wide_keys(const struct batch *batch, uint32_t key_count, uint64_t seed, uint32_t first_row,
                      struct key_entry *entries)
{
    const struct schema *schema = batch->schema;
    uint32_t count = key_count ? key_count : schema->field_count;
    const struct column *only = key_count == 1 && !schema->repeats ? &batch->columns[schema->key[0]] : NULL;
    struct buffer spelled = {0};
    for (uint32_t row = 0; row < batch->rows; row++) {
        struct bytes key;
        if (only && !only->child) {
            key = column_bytes(only, row);
        } else {
            spelled.size = 0;
            for (uint32_t i = 0; i < count; i++)
                spell_cell(&spelled, &batch->columns[key_count ? schema->key[i] : i], row);
            key = bytes_of(buffer_text(&spelled), spelled.size);
        }
        XXH128_hash_t hash = XXH3_128bits_withSeed(key.data, key.size, seed);
        entries[row] = (struct key_entry){.high = hash.high64, .low = hash.low64, .row = first_row + row};
    }
    buffer_free(&spelled);
}

void key_entries(const struct batch *batch, uint64_t seed, uint32_t first_row, struct key_entry *entries)
{
    if (key_is_narrow(batch->schema))
        narrow_keys(batch, seed, first_row, entries);
    else
        wide_keys(batch, batch->schema->key_count, seed, first_row, entries);
}

void key_whole_rows(const struct batch *batch, uint64_t seed, struct key_entry *entries)
{
    wide_keys(batch, 0, seed, 0, entries);
}

/* `to` may be `from`. */
static void insertion_sort(struct key_entry *to, const struct key_entry *from, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct key_entry entry = from[i];
        size_t at = i;
        for (; at > 0 && key_less(&entry, &to[at - 1]); at--)
            to[at] = to[at - 1];
        to[at] = entry;
    }
}

/*
 * Sorts entries that agree in their top `sorted_bits`, from `from` into `result`, which is `from` or `spare`. Buckets
 * that are small enough are left to one closing insertion sort, which then has little to move.
 */
static void radix_sort(struct key_entry *from, struct key_entry *spare, struct key_entry *result, size_t count,
                       unsigned sorted_bits)
{
    if (count <= INSERTION_SORT_LIMIT || sorted_bits == 64) {
        insertion_sort(result, from, count);
        return;
    }
    /* The last pass has more buckets than entries. An earlier one has few, so that its writes stay in the cache. */
    unsigned wanted = 65 - (unsigned)__builtin_clzll(count);
    unsigned bits = MIN(wanted <= RADIX_BITS + 1 ? wanted : MIN(wanted - RADIX_BITS, RADIX_BITS), 64 - sorted_bits);
    size_t buckets = (size_t)1 << bits;
    uint32_t ends[2 << RADIX_BITS];
    memset(ends, 0, buckets * sizeof *ends);
    for (size_t i = 0; i < count; i++)
        ends[from[i].high << sorted_bits >> (64 - bits)]++;
    uint32_t largest = 0;
    for (uint32_t bucket = 0, start = 0; bucket < buckets; bucket++) {
        uint32_t size = ends[bucket];
        largest = MAX(largest, size);
        ends[bucket] = start;
        start += size;
    }
    for (size_t i = 0; i < count; i++)
        spare[ends[from[i].high << sorted_bits >> (64 - bits)]++] = from[i];

    if (largest <= INSERTION_SORT_LIMIT) {
        insertion_sort(result, spare, count);
        return;
    }
    for (uint32_t bucket = 0, start = 0; bucket < buckets; start = ends[bucket++])
        radix_sort(spare + start, from + start, result + start, ends[bucket] - start, sorted_bits + bits);
}

void key_sort(struct key_entry *entries, size_t count)
{
    struct key_entry *spare = memory_resize(NULL, count, sizeof *spare);
    radix_sort(entries, spare, entries, count, 0);
    free(spare);
}

void key_sort_slice(struct key_entry *entries, struct key_entry *spare, size_t count, uint64_t least, uint64_t most)
{
    for (size_t i = 0; i < count; i++)
        entries[i].high -= least;
    radix_sort(entries, spare, entries, count, most > least ? (unsigned)__builtin_clzll(most - least) : 64);
    for (size_t i = 0; i < count; i++)
        entries[i].high += least;
}

size_t key_find(const struct key_entry *sorted, size_t count, const struct key_entry *key)
{
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (key_less(&sorted[middle], key))
            low = middle + 1;
        else
            high = middle;
    }
    return low < count && key_equal(&sorted[low], key) ? low : count;
}
