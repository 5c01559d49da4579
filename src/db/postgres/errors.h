/* Sorts PostgreSQL's errors into the kinds that decide what happens next. */
#pragma once

#include "base/error.h"

/* Whether `sqlstate` starts with one of the classes or codes in `list`, as "22 42501". */
bool pg_state_in(const char *sqlstate, const char *list);

/* The kind of a failed statement. An empty `sqlstate` means that the connection broke. */
enum error_kind pg_error_kind(const char *sqlstate);

/*
 * Describes a failure to connect, with the fix, from libpq's verbose `message`. A host that was `reached_before` and
 * now has no address may be restarting; any other is mistyped.
 */
void pg_explain_connect(const char *message, bool reached_before, struct error *err);

/* Appends libpq's `message` as one line, without codes and places in the server's source. */
struct buffer;
void pg_append_message(struct buffer *out, const char *message);
