/* MariaDB's compressed columns and events: a byte of flags, the size in big-endian bytes, and zlib's data. */
#pragma once

#include "base/buffer.h"

/* Appends what was compressed. Returns false if it is malformed. */
bool inflate_packed(struct bytes packed, struct buffer *out);
