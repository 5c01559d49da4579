/* Proving that the server's log continues from a position, and asking for it from there. */
#pragma once

#include "source/mysql/stream.h"

/* Creates the stream's `binlog`. Fails with ERROR_LOG_LOST if there would be a gap. */
bool resume_log(const struct source_config *config, struct source_stream *stream, const struct log_position *position,
                struct error *err);
