#pragma once

#include "base/buffer.h"
#include "base/error.h"

/*
 * Appends a file that a user named, which may be a pipe, to `content`. Every failure is ERROR_USAGE, as is a file of
 * more than `limit` bytes. `*regular` tells whether reading it again makes sense.
 */
bool small_file_read(const char *path, size_t limit, struct buffer *content, bool *regular, struct error *err);
