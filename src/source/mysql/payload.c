#include "source/mysql/payload.h"

#include <zstd.h>

#include "source/mysql/log_event.h"

#define STEP_BYTES (128 * KIB)
#define LARGEST_EVENT (1100 * MIB)

enum field {
    FIELD_END,
    FIELD_COMPRESSION = 2,
};

enum compression {
    COMPRESSION_ZSTD,
    COMPRESSION_NONE = 255,
};

bool payload_open(struct payload *payload, struct cursor body)
{
    uint64_t compression = COMPRESSION_NONE;
    for (uint64_t field; (field = my_read_number(&body)) != FIELD_END;) {
        struct cursor value = cursor_over(my_read_counted(&body));
        if (field == FIELD_COMPRESSION)
            compression = my_read_number(&value);
    }
    if (!payload->context)
        payload->context = ZSTD_createDCtx();
    ZSTD_DCtx_reset(payload->context, ZSTD_reset_session_only);
    payload->packed = body;
    payload->plain.size = payload->taken = 0;
    payload->compressed = compression == COMPRESSION_ZSTD;
    payload->open = !body.failed && (payload->compressed || compression == COMPRESSION_NONE);
    return payload->open;
}

/* `*grew` is false once all is unpacked. */
static bool unpack_more(struct payload *payload, bool *grew)
{
    struct buffer *plain = &payload->plain;
    if (payload->taken)
        memmove(plain->data, plain->data + payload->taken, plain->size - payload->taken);
    plain->size -= payload->taken;
    payload->taken = 0;
    ZSTD_inBuffer in = {payload->packed.at, cursor_left(&payload->packed), 0};
    ZSTD_outBuffer out = {buffer_reserve(plain, STEP_BYTES), STEP_BYTES, 0};
    if (!payload->compressed)
        memcpy(out.dst, in.src, in.pos = out.pos = MIN(in.size, out.size));
    else if (ZSTD_isError(ZSTD_decompressStream(payload->context, &out, &in)))
        return false;
    cursor_bytes(&payload->packed, in.pos);
    plain->size += out.pos;
    *grew = in.pos || out.pos;
    return true;
}

bool payload_next(struct payload *payload, struct bytes *event)
{
    *event = (struct bytes){0};
    for (bool grew = true; grew;) {
        size_t left = payload->plain.size - payload->taken;
        if (left >= LOG_HEADER_SIZE) {
            const uint8_t *at = payload->plain.data + payload->taken;
            size_t size = load_le32(at + LOG_SIZE_OFFSET);
            if (size < LOG_HEADER_SIZE || size > LARGEST_EVENT)
                return false;
            if (size <= left) {
                *event = bytes_of(at, size);
                payload->taken += size;
                return true;
            }
        }
        if (!unpack_more(payload, &grew))
            return false;
    }
    bool whole = payload->plain.size == 0;
    payload->open = false;
    if (payload->plain.capacity > 16 * STEP_BYTES)
        buffer_free(&payload->plain);
    return whole;
}

void payload_free(struct payload *payload)
{
    ZSTD_freeDCtx(payload->context);
    buffer_free(&payload->plain);
}
