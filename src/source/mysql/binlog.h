/*
 * Turns the events of a binary log into the engine's, and knows where in the log it is. It does no I/O but for
 * spooling. After a failure, destroy it.
 */
#pragma once

#include "source/mysql/expectations.h"

struct binlog;

struct binlog_origin {
    struct dialect dialect;
    const char *server;
    const char *database;
    struct charset_loader loader;
    bool uses_gtids;
    const struct gtid_set *purged; /* NULL, or the GTIDs that no file of the log tells of */
    /* 0 if the server starts at the file and offset. Else it skips by GTID, and surely has by this place. */
    uint64_t skips_until;
};

/* The server starts at the position's rewind point, if it has one. */
struct binlog *binlog_create(const struct binlog_origin *origin, const struct log_position *from);
void binlog_destroy(struct binlog *binlog); /* takes NULL */
struct followed_set *binlog_tables(struct binlog *binlog);
struct expectations *binlog_expectations(struct binlog *binlog);
/* As the source driver's `cut`. */
void binlog_cut(struct binlog *binlog, const char *at_least);

/* Takes an event, whose bytes must stay valid until binlog_next has given EVENT_IDLE. Call it only then. */
bool binlog_take(struct binlog *binlog, struct bytes event, struct error *err);
/* At a boundary, `behind_us` is the time of the last commit, or 0 if the server has said that there is no more. */
bool binlog_next(struct binlog *binlog, struct event *event, struct error *err);

/* Whether the first file's header has been taken. */
bool binlog_has_started(const struct binlog *binlog);
/* Where it is, or NULL within a transaction. */
const struct log_point *binlog_point(const struct binlog *binlog);
/* The position to resume from, between transactions. The caller frees it. */
char *binlog_position(const struct binlog *binlog, const struct log_point *hold);
