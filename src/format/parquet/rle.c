#include "format/parquet/rle.h"

#define GROUP 8 /* values are packed in groups of eight, which fill whole bytes */

/* A repeated run costs two headers and a value, so a shorter one than this is left packed. */
#define MIN_RUN_BITS 64

#define FOUR_TIMES UINT64_C(0x0001000100010001)

static inline uint64_t pack_four(const uint16_t *values, unsigned bits)
{
    const uint64_t even = UINT64_C(0x0000FFFF0000FFFF);
    uint64_t word = load_le64(values);
    word = (word & even) | (word >> 16 & even) << bits;
    return (uint32_t)word | word >> 32 << 2 * bits;
}

/* Writes 16 bytes, of which the first `bits` count. */
static inline void pack_group(uint8_t *to, const uint16_t *values, unsigned bits)
{
    uint64_t first = pack_four(values, bits);
    uint64_t second = pack_four(values + 4, bits);
    uint64_t low = first | second << (4 * bits - 1) << 1;
    uint64_t high = second >> (64 - 4 * bits);
    memcpy(to, &low, sizeof low);
    memcpy(to + sizeof low, &high, sizeof high);
}

static void encode_packed(struct buffer *out, const uint16_t *values, size_t count, unsigned bits)
{
    if (count == 0)
        return;
    size_t groups = (count + GROUP - 1) / GROUP;
    buffer_varint(out, groups << 1 | 1);
    uint8_t *to = buffer_reserve(out, groups * bits + 16);
    for (; count > GROUP; count -= GROUP, values += GROUP, to += bits)
        pack_group(to, values, bits);
    uint16_t last[GROUP] = {0};
    memcpy(last, values, count * sizeof *values);
    pack_group(to, last, bits);
    out->size += groups * bits;
}

void rle_encode_run(struct buffer *out, uint16_t value, size_t count, unsigned bits)
{
    buffer_varint(out, count << 1);
    buffer_append(out, &value, (bits + 7) / 8);
}

static inline bool group_is_all(const uint16_t *values, uint16_t value)
{
    uint64_t four = value * FOUR_TIMES;
    return ((load_le64(values) ^ four) | (load_le64(values + 4) ^ four)) == 0;
}

void rle_encode(struct buffer *out, const uint16_t *values, size_t count, unsigned bits)
{
    size_t done = 0;
    /* Only the last packed run may be padded, so a repeated run can start only after whole groups. */
    for (size_t at = 0; at + GROUP <= count;) {
        uint16_t value = values[at];
        size_t end = at;
        while (end + GROUP <= count && group_is_all(values + end, value))
            end += GROUP;
        if ((end - at) * bits < MIN_RUN_BITS) {
            at = MAX(end, at + GROUP);
            continue;
        }
        while (end < count && values[end] == value)
            end++;
        encode_packed(out, values + done, at - done, bits);
        rle_encode_run(out, value, end - at, bits);
        done = at = end;
    }
    encode_packed(out, values + done, count - done, bits);
}

static void start_run(struct rle_decoder *decoder)
{
    struct cursor *in = &decoder->in;
    uint64_t header = cursor_varint(in);
    size_t length = header >> 1;
    if (length > INT32_MAX)
        cursor_fail(in);
    decoder->packed = NULL;
    decoder->repeated = 0;
    if (!(header & 1)) {
        struct bytes value = cursor_bytes(in, (decoder->bits + 7) / 8);
        memcpy(&decoder->repeated, value.data, value.size);
        decoder->left = length;
    } else if (decoder->bits == 0) {
        decoder->left = length * GROUP;
    } else {
        /* Some writers leave out the padding of the last group. */
        struct bytes packed = cursor_bytes(in, MIN(length * decoder->bits, cursor_left(in)));
        decoder->packed = packed.data;
        decoder->bit = 0;
        decoder->left = packed.size * 8 / decoder->bits;
    }
    if (in->failed) {
        decoder->packed = NULL;
        decoder->left = SIZE_MAX;
    }
}

/* How many of `count` values the current run has, after starting the next if need be. */
static size_t run_length(struct rle_decoder *decoder, size_t count)
{
    while (decoder->left == 0)
        start_run(decoder);
    return MIN(count, decoder->left);
}

static void advance(struct rle_decoder *decoder, size_t count)
{
    decoder->left -= count;
    decoder->bit += count * decoder->bits;
}

static void unpack(const struct rle_decoder *decoder, uint32_t *restrict values, size_t count)
{
    const uint8_t *packed = decoder->packed;
    size_t size = (size_t)(decoder->in.end - packed);
    size_t bit = decoder->bit;
    unsigned bits = decoder->bits;
    uint64_t mask = (UINT64_C(1) << bits) - 1;
    size_t i = 0;
    /* One load holds at least 57 bits, so four narrow values. */
    for (; bits <= 14 && i + 4 <= count && bit / 8 + 8 <= size; i += 4, bit += (size_t)4 * bits) {
        uint64_t word = load_le64(packed + bit / 8) >> bit % 8;
        for (size_t k = 0; k < 4; k++, word >>= bits)
            values[i + k] = (uint32_t)(word & mask);
    }
    for (; i < count; i++, bit += bits) {
        uint64_t word = 0;
        if (UNLIKELY(bit / 8 + 8 > size))
            memcpy(&word, packed + bit / 8, size - bit / 8);
        else
            word = load_le64(packed + bit / 8);
        values[i] = (uint32_t)(word >> bit % 8 & mask);
    }
}

void rle_decode(struct rle_decoder *decoder, uint32_t *values, size_t count)
{
    while (count) {
        size_t length = run_length(decoder, count);
        uint32_t repeated = decoder->repeated;
        if (decoder->packed)
            unpack(decoder, values, length);
        else
            for (size_t i = 0; i < length; i++)
                values[i] = repeated;
        advance(decoder, length);
        values += length;
        count -= length;
    }
}

void rle_skip(struct rle_decoder *decoder, size_t count)
{
    while (count) {
        size_t length = run_length(decoder, count);
        advance(decoder, length);
        count -= length;
    }
}

bool rle_skip_run_of(struct rle_decoder *decoder, uint32_t value, size_t count)
{
    if (run_length(decoder, count) < count || decoder->packed || decoder->repeated != value)
        return false;
    advance(decoder, count);
    return true;
}
