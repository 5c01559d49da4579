/*
 * An error is a value on the caller's stack. A function that can fail returns false and fills it in; each layer
 * adds what only it knows, and the top reports it once. A message gives the cause, then the fix.
 */
#pragma once

#include "base/memory.h"

/* The kind decides what happens next. Drivers never retry. */
enum error_kind {
    ERROR_FAILED,    /* needs a person: the task exits 1 */
    ERROR_USAGE,     /* a wrong command line or task file: exit 2 */
    ERROR_TRANSIENT, /* may pass: restart from the stored state, with back-off */
    ERROR_CONFLICT,  /* someone else committed first, and nothing of ours landed */
    ERROR_FENCED,    /* another process owns the task now */
    ERROR_LOG_LOST,  /* the source's log does not continue from our position */
    ERROR_STALE,     /* the table changed under a copy: start it again */
    ERROR_TABLE,     /* this table needs a person; the others can go on */
    ERROR_NOT_FOUND, /* a file or object does not exist */
    ERROR_CANCELLED, /* a latch ended the wait */
};

struct error {
    enum error_kind kind;
    char message[2048];
};

void error_format(struct error *err, enum error_kind kind, const char *format, ...) PRINTF_LIKE(3, 4);
void error_prefix(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);
void error_format_system(struct error *err, int number, const char *format, ...) PRINTF_LIKE(3, 4);

static inline bool error_false(void)
{
    return false;
}

/* These evaluate to false, visibly to the compiler, so that `return error_set(...)` ends a function. */
#define error_set(err, kind, ...) (error_format(err, kind, __VA_ARGS__), error_false())
/* Puts "context: " before the message and keeps the kind. */
#define error_wrap(err, ...) (error_prefix(err, __VA_ARGS__), error_false())
/* Describes an errno value, with the usual fix. ENOENT is ERROR_NOT_FOUND, and the rest ERROR_FAILED. */
#define error_system(err, number, ...) (error_format_system(err, number, __VA_ARGS__), error_false())
