#include "format/parquet/statistics.h"

#include "base/utf8.h"
#include "format/parquet/parquet.h"

/* The longest bound in a footer. It leaves room for the paths in position delete files. */
#define FOOTER_BOUND_BYTES 256

#define FLOAT_INFINITY_BITS INT32_C(0x7F800000)
#define DOUBLE_INFINITY_BITS INT64_C(0x7FF0000000000000)

static bool is_float(const struct leaf *leaf)
{
    return leaf->physical == PHYSICAL_FLOAT || leaf->physical == PHYSICAL_DOUBLE;
}

static inline int64_t load_signed(const uint8_t *at, size_t width)
{
    if (width == 1)
        return *at;
    return width == 4 ? (int32_t)load_le32(at) : (int64_t)load_le64(at);
}

static inline int64_t magnitude_mask(size_t width)
{
    return width == 4 ? INT32_MAX : INT64_MAX;
}

static inline bool is_nan(int64_t bits, size_t width)
{
    return (bits & magnitude_mask(width)) > (width == 4 ? FLOAT_INFINITY_BITS : DOUBLE_INFINITY_BITS);
}

/* Turns a float's bits into an integer that sorts like it, with -0.0 as -1 and 0.0 as 0; and back. */
static inline int64_t flip_float(int64_t bits, size_t width)
{
    return bits ^ (bits >> 63 & magnitude_mask(width));
}

static void widen(struct value_range *range, int128 low, int128 high)
{
    range->low = range->known ? MIN(range->low, low) : low;
    range->high = range->known ? MAX(range->high, high) : high;
    range->known = true;
}

static inline void add_numbers(struct value_range *range, struct bytes plain, size_t width, bool floats)
{
    int64_t low = INT64_MAX;
    int64_t high = INT64_MIN;
    for (size_t at = 0; at < plain.size; at += width) {
        int64_t value = load_signed(plain.data + at, width);
        if (floats && is_nan(value, width))
            continue;
        if (floats)
            value = flip_float(value, width);
        low = MIN(low, value);
        high = MAX(high, value);
    }
    if (low <= high)
        widen(range, low, high);
}

static void keep_bound(struct buffer *bound, struct bytes value)
{
    bound->size = 0;
    buffer_append(bound, value.data, MIN(value.size, PARQUET_BOUND_BYTES));
}

static void widen_bytes(struct value_range *range, struct bytes lower, struct bytes upper)
{
    if (!range->known || bytes_compare(lower, buffer_bytes(&range->lower)) < 0)
        keep_bound(&range->lower, lower);
    if (!range->known || bytes_compare(upper, buffer_bytes(&range->upper)) > 0)
        keep_bound(&range->upper, upper);
    range->known = true;
}

/* The first eight bytes as a number. Where two of these differ, they sort like the values. */
static inline uint64_t sort_prefix(struct bytes value)
{
    if (value.size >= 8)
        return load_be64(value.data);
    uint64_t prefix = 0;
    for (size_t i = 0; i < value.size; i++)
        prefix |= (uint64_t)value.data[i] << (56 - 8 * i);
    return prefix;
}

static void add_byte_arrays(struct value_range *range, struct bytes plain)
{
    struct bytes lower = bytes_of(plain.data + 4, load_le32(plain.data));
    struct bytes upper = lower;
    uint64_t lower_prefix = sort_prefix(lower);
    uint64_t upper_prefix = lower_prefix;
    for (size_t at = 4 + lower.size; at < plain.size;) {
        struct bytes value = bytes_of(plain.data + at + 4, load_le32(plain.data + at));
        uint64_t prefix = sort_prefix(value);
        if (prefix >= upper_prefix && bytes_compare(value, upper) > 0) {
            upper = value;
            upper_prefix = prefix;
        } else if (prefix <= lower_prefix && bytes_compare(value, lower) < 0) {
            lower = value;
            lower_prefix = prefix;
        }
        at += 4 + value.size;
    }
    widen_bytes(range, lower, upper);
}

void value_range_add(struct value_range *range, const struct leaf *leaf, struct bytes plain)
{
    if (plain.size == 0)
        return;
    switch (leaf->physical) {
    case PHYSICAL_BOOLEAN:
        widen(range, !memchr(plain.data, 0, plain.size), memchr(plain.data, 1, plain.size) != NULL);
        break;
    case PHYSICAL_INT32:
        add_numbers(range, plain, 4, false);
        break;
    case PHYSICAL_INT64:
        add_numbers(range, plain, 8, false);
        break;
    case PHYSICAL_FLOAT:
        add_numbers(range, plain, 4, true);
        break;
    case PHYSICAL_DOUBLE:
        add_numbers(range, plain, 8, true);
        break;
    case PHYSICAL_BYTE_ARRAY:
        add_byte_arrays(range, plain);
        break;
    case PHYSICAL_FIXED:
        for (size_t at = 0; at < plain.size; at += leaf->width) {
            int128 value = fixed_decimal_load(plain.data + at, leaf->width);
            widen(range, value, value);
        }
        break;
    }
}

void value_range_merge(struct value_range *range, const struct leaf *leaf, const struct value_range *other)
{
    if (other->known && leaf->width)
        widen(range, other->low, other->high);
    else if (other->known)
        widen_bytes(range, buffer_bytes(&other->lower), buffer_bytes(&other->upper));
}

static void store_number(struct buffer *out, const struct leaf *leaf, int128 number, size_t width)
{
    if (is_float(leaf))
        number = flip_float((int64_t)number, width);
    keep_bound(out, bytes_of(&number, width));
}

void value_range_bounds(struct value_range *range, const struct leaf *leaf, struct bytes *lower, struct bytes *upper)
{
    if (leaf->width) {
        store_number(&range->lower, leaf, range->low, type_width(leaf->type));
        store_number(&range->upper, leaf, range->high, type_width(leaf->type));
    }
    *lower = bytes_of(buffer_text(&range->lower), range->lower.size);
    *upper = bytes_of(buffer_text(&range->upper), range->upper.size);
}

void value_range_free(struct value_range *range)
{
    buffer_free(&range->lower);
    buffer_free(&range->upper);
    range->known = false;
}

size_t statistics_count_nans(const struct leaf *leaf, const uint8_t *values, size_t count)
{
    size_t nans = 0;
    for (size_t i = 0; leaf->physical == PHYSICAL_FLOAT && i < count; i++)
        nans += is_nan(load_signed(values + i * 4, 4), 4);
    for (size_t i = 0; leaf->physical == PHYSICAL_DOUBLE && i < count; i++)
        nans += is_nan(load_signed(values + i * 8, 8), 8);
    return nans;
}

struct footer_bound {
    uint8_t bytes[FOOTER_BOUND_BYTES];
    size_t size;
    bool exact;
};

static void bound_of_number(struct footer_bound *bound, const struct leaf *leaf, int128 number, bool is_upper)
{
    /* Readers may take the two zeros as equal, so a bound of zero has to cover both. */
    if (is_float(leaf) && (number == 0 || number == -1))
        number = is_upper ? 0 : -1;
    if (is_float(leaf))
        number = flip_float((int64_t)number, leaf->width);
    if (leaf->physical == PHYSICAL_FIXED)
        fixed_decimal_store(bound->bytes, leaf->width, number);
    else
        memcpy(bound->bytes, &number, sizeof number);
    bound->size = leaf->width;
    bound->exact = true;
}

/* Cuts between characters. */
static size_t valid_prefix(const struct leaf *leaf, const uint8_t *bytes, size_t size)
{
    return leaf->type.kind == TYPE_STRING ? utf8_valid_prefix(bytes_of(bytes, size)) : size;
}

static void bound_of_bytes(struct footer_bound *bound, const struct leaf *leaf, const struct buffer *value)
{
    bound->exact = value->size <= FOOTER_BOUND_BYTES;
    bound->size = bound->exact ? value->size : valid_prefix(leaf, value->data, FOOTER_BOUND_BYTES);
    if (bound->size)
        memcpy(bound->bytes, value->data, bound->size);
}

/* Makes a prefix greater than all that starts with it, by raising the last byte that leaves it valid. */
static bool round_up(struct footer_bound *bound, const struct leaf *leaf)
{
    for (; bound->size; bound->size--)
        if (++bound->bytes[bound->size - 1] != 0 && valid_prefix(leaf, bound->bytes, bound->size) == bound->size)
            return true;
    return false;
}

static void put_bounds(struct thrift_writer *out, const struct leaf *leaf, const struct value_range *range)
{
    struct footer_bound lower;
    struct footer_bound upper;
    if (leaf->width) {
        bound_of_number(&lower, leaf, range->low, false);
        bound_of_number(&upper, leaf, range->high, true);
    } else {
        bound_of_bytes(&lower, leaf, &range->lower);
        bound_of_bytes(&upper, leaf, &range->upper);
        if (!upper.exact && !round_up(&upper, leaf))
            return;
    }
    thrift_put_binary(out, 5, bytes_of(upper.bytes, upper.size));
    thrift_put_binary(out, 6, bytes_of(lower.bytes, lower.size));
    thrift_put_bool(out, 7, upper.exact);
    thrift_put_bool(out, 8, lower.exact);
}

void statistics_put(struct thrift_writer *out, const struct leaf *leaf, const struct value_range *range,
                    int64_t null_count, int64_t nan_count)
{
    thrift_put_i64(out, 3, null_count);
    /* Many engines sort NaN above every number, and would pass over it on the word of a maximum. */
    if (range->known && nan_count == 0)
        put_bounds(out, leaf, range);
    if (is_float(leaf))
        thrift_put_i64(out, 9, nan_count);
}
