#include "format/parquet/compression.h"

#include <pthread.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

struct contexts {
    ZSTD_CCtx *compress;
    ZSTD_DCtx *decompress;
};

static pthread_key_t contexts_key;

static void free_contexts(void *self)
{
    struct contexts *contexts = self;
    ZSTD_freeCCtx(contexts->compress);
    ZSTD_freeDCtx(contexts->decompress);
    free(contexts);
}

static void create_contexts_key(void)
{
    if (pthread_key_create(&contexts_key, free_contexts) != 0)
        abort();
}

static struct contexts *thread_contexts(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_contexts_key);
    struct contexts *contexts = pthread_getspecific(contexts_key);
    if (!contexts) {
        contexts = memory_zeroed(1, sizeof *contexts);
        contexts->compress = ZSTD_createCCtx();
        contexts->decompress = ZSTD_createDCtx();
        if (!contexts->compress || !contexts->decompress || pthread_setspecific(contexts_key, contexts) != 0)
            abort();
    }
    return contexts;
}

bool page_compress(struct bytes page, enum page_content content, struct buffer *out, struct error *err)
{
    ZSTD_CCtx *context = thread_contexts()->compress;
    (void)content;
    ZSTD_CCtx_reset(context, ZSTD_reset_session_and_parameters);
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, 1);
    ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
    size_t room = ZSTD_compressBound(page.size);
    size_t size = ZSTD_compress2(context, buffer_reserve(out, room), room, page.data, page.size);
    if (ZSTD_isError(size))
        return error_set(err, ERROR_FAILED, "compressing a page: %s", ZSTD_getErrorName(size));
    out->size += size;
    return true;
}

static bool decompress_none(struct bytes stored, uint8_t *to, size_t size)
{
    memcpy(to, stored.data, size);
    return stored.size == size;
}

static bool decompress_gzip(struct bytes stored, uint8_t *to, size_t size)
{
    z_stream stream = {.next_in = stored.data, .avail_in = (uInt)stored.size, .avail_out = (uInt)size};
    stream.next_out = to;
    if (inflateInit2(&stream, MAX_WBITS + 32) != Z_OK) /* 32 accepts a gzip or a zlib header */
        return false;
    bool ok;
    do /* a page may be several gzip members */
        ok = inflate(&stream, Z_FINISH) == Z_STREAM_END;
    while (ok && stream.avail_in && inflateReset(&stream) == Z_OK);
    inflateEnd(&stream);
    return ok && stream.avail_out == 0;
}

static bool decompress_zstd(struct bytes stored, uint8_t *to, size_t size)
{
    return ZSTD_decompressDCtx(thread_contexts()->decompress, to, size, stored.data, stored.size) == size;
}

/* Indexed by the format's codec numbers. */
static const struct {
    const char *name;
    bool (*decompress)(struct bytes stored, uint8_t *to, size_t size);
    size_t best_ratio; /* a page that claims more is refused before memory is set aside for it */
} codecs[] = {
    [PAGE_CODEC_NONE] = {"no", decompress_none, 1},
    {"Snappy"},
    [PAGE_CODEC_GZIP] = {"gzip", decompress_gzip, 1032},
    {"LZO"},
    {"Brotli"},
    {"LZ4"},
    [PAGE_CODEC_ZSTD] = {"zstd", decompress_zstd, 32768},
    {"LZ4_RAW"},
};

bool page_decompress(int32_t codec, struct bytes stored, size_t size, struct buffer *out, struct error *err)
{
    if (codec < 0 || (size_t)codec >= COUNT_OF(codecs))
        return parquet_unsupported(err, "compression codec %d", codec);
    if (!codecs[codec].decompress)
        return parquet_unsupported(err, "%s compression", codecs[codec].name);
    if (size > stored.size * codecs[codec].best_ratio)
        return parquet_damaged(err, "a page claims an impossible size");
    uint8_t *to = buffer_reserve(out, size);
    if (stored.size && !codecs[codec].decompress(stored, to, size))
        return parquet_damaged(err, "a page does not decompress");
    out->size += size;
    return true;
}
