#include "format/parquet/transcode.h"

/* A few bytes can stand for any amount of values, so a page is refused past these. */
#define MOST_PAGE_VALUES (16U << 20)
#define MOST_SHARED_PREFIX_BYTES (256 * MIB)

static uint64_t unpack(struct bytes packed, uint64_t index, unsigned bits)
{
    uint8_t window[sizeof(uint128)] = {0};
    size_t first = index * bits / 8;
    memcpy(window, packed.data + first, MIN(packed.size - first, sizeof window));
    uint128 value;
    memcpy(&value, window, sizeof value);
    return (uint64_t)(value >> (index * bits % 8) & (((uint128)1 << bits) - 1));
}

/* Appends numbers of `width` bytes. Sums wrap around, as the format says. */
static bool read_deltas(struct cursor *in, uint32_t most_values, size_t width, struct buffer *out)
{
    uint64_t block_values = cursor_varint(in);
    uint64_t miniblocks = cursor_varint(in);
    uint64_t left = cursor_varint(in);
    uint64_t value = (uint64_t)cursor_zigzag(in);
    if (in->failed || left > MIN(most_values, MOST_PAGE_VALUES) || !miniblocks || block_values > UINT32_MAX ||
        block_values < miniblocks || block_values % miniblocks || block_values / miniblocks % 8)
        return false;
    if (left) {
        buffer_append(out, &value, width);
        left--;
    }
    uint64_t miniblock_values = block_values / miniblocks;
    while (left && !in->failed) {
        uint64_t least = (uint64_t)cursor_zigzag(in);
        struct bytes widths = cursor_bytes(in, miniblocks);
        for (size_t m = 0; left && m < widths.size; m++) {
            unsigned bits = widths.data[m];
            struct bytes packed = cursor_bytes(in, miniblock_values / 8 * bits);
            if (bits > 64 || in->failed)
                return false;
            for (uint64_t i = 0; left && i < miniblock_values; i++, left--) {
                value += least + unpack(packed, i, bits);
                buffer_append(out, &value, width);
            }
        }
    }
    return !in->failed;
}

bool transcode_deltas(const struct leaf *leaf, struct bytes page, uint32_t most_values, struct buffer *plain)
{
    struct cursor in = cursor_over(page);
    return (leaf->physical == PHYSICAL_INT32 || leaf->physical == PHYSICAL_INT64) &&
           read_deltas(&in, most_values, leaf->width, plain);
}

/* Each value is a prefix of the one before, if `prefixes` has any, and then bytes of its own. */
static bool join_values(const struct leaf *leaf, struct cursor *in, struct bytes prefixes, struct bytes lengths,
                        struct buffer *plain)
{
    size_t previous_size = 0;
    size_t shared = 0;
    for (size_t at = 0; at < lengths.size; at += sizeof(uint32_t)) {
        size_t prefix = prefixes.size ? load_le32(prefixes.data + at) : 0;
        struct bytes own = cursor_bytes(in, load_le32(lengths.data + at));
        size_t previous = plain->size - previous_size;
        shared += prefix;
        if (in->failed || prefix > previous_size || shared > MOST_SHARED_PREFIX_BYTES ||
            (leaf->width && prefix + own.size != leaf->width))
            return false;
        previous_size = prefix + own.size;
        if (!leaf->width)
            buffer_le32(plain, (uint32_t)previous_size);
        uint8_t *to = buffer_reserve(plain, prefix);
        memcpy(to, plain->data + previous, prefix);
        plain->size += prefix;
        buffer_append(plain, own.data, own.size);
    }
    return true;
}

static bool transcode_byte_arrays(const struct leaf *leaf, struct bytes page, uint32_t most_values, bool has_prefixes,
                                  struct buffer *plain)
{
    struct cursor in = cursor_over(page);
    struct buffer prefixes = {0};
    struct buffer lengths = {0};
    bool ok = (leaf->physical == PHYSICAL_BYTE_ARRAY || leaf->physical == PHYSICAL_FIXED) &&
              (!has_prefixes || read_deltas(&in, most_values, sizeof(uint32_t), &prefixes)) &&
              read_deltas(&in, most_values, sizeof(uint32_t), &lengths) &&
              (!has_prefixes || prefixes.size == lengths.size) &&
              join_values(leaf, &in, buffer_bytes(&prefixes), buffer_bytes(&lengths), plain);
    buffer_free(&prefixes);
    buffer_free(&lengths);
    return ok;
}

bool transcode_delta_lengths(const struct leaf *leaf, struct bytes page, uint32_t most_values, struct buffer *plain)
{
    return transcode_byte_arrays(leaf, page, most_values, false, plain);
}

bool transcode_prefixes(const struct leaf *leaf, struct bytes page, uint32_t most_values, struct buffer *plain)
{
    return transcode_byte_arrays(leaf, page, most_values, true, plain);
}

bool transcode_byte_streams(const struct leaf *leaf, struct bytes page, uint32_t most_values, struct buffer *plain)
{
    size_t width = leaf->width;
    if (leaf->physical == PHYSICAL_BOOLEAN || !width || page.size % width || page.size / width > most_values)
        return false;
    size_t count = page.size / width;
    uint8_t *to = buffer_reserve(plain, page.size);
    for (size_t stream = 0; stream < width; stream++)
        for (size_t i = 0; i < count; i++)
            to[i * width + stream] = page.data[stream * count + i];
    plain->size += page.size;
    return true;
}
