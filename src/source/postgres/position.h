/* The texts that name a place in the log and a snapshot. */
#pragma once

#include "base/error.h"

/* Covers the commits whose records start before `lsn`. Written as "1:0/16B3748". */
struct position {
    uint32_t timeline;
    uint64_t lsn;
};

#define LSN_FORMAT "%X/%X"
#define LSN_PARTS(lsn) (unsigned)((lsn) >> 32), (unsigned)(lsn)

/* What is not a position, NULL included, parses as zeros, which cover nothing. */
uint64_t lsn_parse(const char *text);
struct position position_parse(const char *text);
char *position_text(struct position position); /* the caller frees it */
bool position_covers(const char *a, const char *b);

/* Whether a timeline's history file shows that it left `position`'s timeline no earlier than `position`. */
bool position_in_history(struct position position, const char *history);

/* A snapshot is the name it was exported under, a space, and "xmin:xmax:running,running". */
bool snapshot_sees(const char *snapshot, uint64_t transaction);
