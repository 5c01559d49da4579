/* Proving that the server's log continues from a position, and asking for it from there. */
#pragma once

#include "source/mysql/stream.h"

/*
 * Whether the position is from a MariaDB with this one's number but elsewhere. It is then made this server's, and only
 * its files can show that the server has moved and is no stranger.
 */
bool resume_adopt(const struct server *server, struct log_position *position);
/* Fails as source.on_other_server says. */
bool resume_refuse_stranger(const struct source_config *config, struct error *err);
/* Creates the stream's `binlog`. Fails with ERROR_LOG_LOST if there would be a gap. */
bool resume_log(const struct source_config *config, struct source_stream *stream, const struct log_position *position,
                struct error *err);
