/* Unpacks one of MySQL's compressed transactions, an event at a time. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

/* Zero it to start. */
struct payload {
    struct ZSTD_DCtx_s *context;
    struct cursor packed; /* borrowed */
    bool open, compressed;
    struct buffer plain;
    size_t taken;
};

/* These return false if the bytes are malformed. */
bool payload_open(struct payload *payload, struct cursor body);
/* The event is valid until the next call. At the end there is none, and the payload is no longer open. */
bool payload_next(struct payload *payload, struct bytes *event);
void payload_free(struct payload *payload);
