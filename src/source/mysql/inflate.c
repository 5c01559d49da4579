#include "source/mysql/inflate.h"

#define ZLIB_CONST
#include <zlib.h>

#include "db/mysql/wire.h"

#define COMPRESSED 0x80
#define WITHOUT_WRAPPER 0x08
#define SIZE_BYTES 0x07
/* The most that DEFLATE can do. */
#define BEST_RATIO 1032

bool inflate_packed(struct bytes packed, struct buffer *out)
{
    struct cursor in = cursor_over(packed);
    uint8_t flags = cursor_u8(&in);
    uint64_t size = my_big_endian(cursor_bytes(&in, flags & SIZE_BYTES));
    if (in.failed || (flags & 0xF0) != COMPRESSED || size > UINT32_MAX || size > BEST_RATIO * cursor_left(&in))
        return false;
    z_stream stream = {.next_in = in.at,
                       .avail_in = (uInt)cursor_left(&in),
                       .next_out = buffer_reserve(out, size),
                       .avail_out = (uInt)size};
    if (inflateInit2(&stream, flags & WITHOUT_WRAPPER ? -MAX_WBITS : MAX_WBITS) != Z_OK)
        return false;
    bool ok = inflate(&stream, Z_FINISH) == Z_STREAM_END && stream.avail_out == 0;
    inflateEnd(&stream);
    out->size += ok ? size : 0;
    return ok;
}
