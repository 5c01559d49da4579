#include "format/avro/codec.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#define LARGEST_BLOCK (256 * MIB) /* PyIceberg puts a whole manifest into one */
#define STEP_BYTES (16 * KIB)
#define RAW_DEFLATE (-MAX_WBITS) /* no zlib header or checksum */

static void *zlib_alloc(void *self, unsigned count, unsigned size)
{
    (void)self;
    return memory_resize(NULL, count, size);
}

/* With an allocator that cannot fail and room for the bound, neither can zlib. */
struct buffer avro_deflate(struct bytes block)
{
    struct buffer packed = {0};
    z_stream stream = {.zalloc = zlib_alloc, .next_in = block.data, .avail_in = (uInt)block.size};
    deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, RAW_DEFLATE, 7, Z_DEFAULT_STRATEGY);
    stream.avail_out = (uInt)deflateBound(&stream, block.size);
    stream.next_out = buffer_reserve(&packed, stream.avail_out);
    deflate(&stream, Z_FINISH);
    packed.size = stream.total_out;
    deflateEnd(&stream);
    return packed;
}

static bool unpack_deflate(struct bytes block, struct buffer *out)
{
    z_stream stream = {.zalloc = zlib_alloc, .next_in = block.data, .avail_in = (uInt)block.size};
    int status = inflateInit2(&stream, RAW_DEFLATE);
    while (status == Z_OK && out->size <= LARGEST_BLOCK) {
        stream.next_out = buffer_reserve(out, STEP_BYTES);
        stream.avail_out = STEP_BYTES;
        status = inflate(&stream, Z_NO_FLUSH);
        out->size += STEP_BYTES - stream.avail_out;
    }
    inflateEnd(&stream);
    return status == Z_STREAM_END;
}

static bool unpack_zstd(struct bytes block, struct buffer *out)
{
    ZSTD_DCtx *context = ZSTD_createDCtx();
    ZSTD_inBuffer input = {block.data, block.size, 0};
    bool done = false;
    for (bool moving = context != NULL; moving && !done && out->size <= LARGEST_BLOCK;) {
        ZSTD_outBuffer output = {buffer_reserve(out, STEP_BYTES), STEP_BYTES, 0};
        size_t wanted = ZSTD_decompressStream(context, &output, &input);
        out->size += output.pos;
        done = wanted == 0 && input.pos == input.size;
        moving = !ZSTD_isError(wanted) && (output.pos || input.pos < input.size);
    }
    ZSTD_freeDCtx(context);
    return done;
}

bool avro_unpack(struct bytes codec, struct bytes block, struct buffer *out, struct error *err)
{
    bool ok = block.size <= LARGEST_BLOCK;
    if (bytes_equal(codec, bytes_of_text("null")))
        buffer_append(out, block.data, ok ? block.size : 0);
    else if (bytes_equal(codec, bytes_of_text("deflate")))
        ok = ok && unpack_deflate(block, out);
    else if (bytes_equal(codec, bytes_of_text("zstandard")))
        ok = ok && unpack_zstd(block, out);
    else
        return error_set(err, ERROR_FAILED, "the Avro codec \"%.*s\" is not supported. Write it with gzip or zstd",
                         (int)MIN(codec.size, 32), (const char *)codec.data);
    return ok || error_set(err, ERROR_FAILED, "an Avro block is damaged, or larger than %zu MiB", LARGEST_BLOCK / MIB);
}
