/* The mix of repeated and bit-packed runs in which Parquet stores levels and dictionary indexes. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

#define RLE_MAX_BITS 32

/* The bits that hold every number up to `largest`; at least one. */
static inline unsigned rle_bits(uint32_t largest)
{
    return 32 - (unsigned)__builtin_clz(largest | 1);
}

/* `bits` is 1 to 16. */
void rle_encode(struct buffer *out, const uint16_t *values, size_t count, unsigned bits);
void rle_encode_run(struct buffer *out, uint16_t value, size_t count, unsigned bits);

/* Borrows its bytes. Asking for more than they hold fails `in`, and gives zeros. */
struct rle_decoder {
    struct cursor in;
    unsigned bits;
    size_t left;           /* values in the current run */
    uint32_t repeated;     /* its value, unless it is packed */
    const uint8_t *packed; /* its bytes, or NULL */
    size_t bit;            /* where the next packed value starts */
};

static inline struct rle_decoder rle_decoder_over(struct bytes bytes, unsigned bits)
{
    return (struct rle_decoder){.in = cursor_over(bytes), .bits = bits};
}

void rle_decode(struct rle_decoder *decoder, uint32_t *values, size_t count);
void rle_skip(struct rle_decoder *decoder, size_t count);
/* Passes the next `count` values if they lie in one run of `value`. */
bool rle_skip_run_of(struct rle_decoder *decoder, uint32_t value, size_t count);
