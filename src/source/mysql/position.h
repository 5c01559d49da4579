/*
 * Places in the binary log. A file and an offset order everything on one server; GTIDs carry over to another.
 *
 *     binlog.000007:1534;server=3e11fa47-...;created=1767225600;gtids=3e11fa47-...:1-52
 *
 * A position is such a point, with more after a '|' where resuming takes more.
 */
#pragma once

#include "source/mysql/gtid.h"

/* Zero it to start. */
struct log_point {
    char *file;   /* NULL if only the GTIDs are known */
    char *server; /* whose file that is */
    uint64_t offset;
    uint32_t created; /* the file's time, which tells it from a later one with the same name; 0 if unknown */
    bool has_gtids;
    struct gtid_set gtids;
};

struct log_position {
    struct log_point end;
    struct log_point rewind; /* unless unset, the start of the oldest XA transaction that is undecided at `end` */
    struct log_point hold;   /* unless unset, the tables were described here, and nothing is final before */
};

static inline bool log_point_is_set(const struct log_point *point)
{
    return point->file || point->has_gtids;
}

void log_point_free(struct log_point *point);
struct log_point log_point_copy(const struct log_point *point);
/* A file and an offset as one number that rises with both. The one at a transaction's start names it. */
uint64_t log_place(const char *file, uint64_t offset);

static inline uint64_t log_point_place(const struct log_point *point)
{
    return point->file ? log_place(point->file, point->offset) : 0;
}

bool log_points_share_files(const struct log_point *a, const struct log_point *b);
bool log_point_covers(const struct log_point *a, const struct log_point *b);

/* The caller frees the position in any case. Returns false if the text is malformed. */
bool log_position_parse(const char *text, struct log_position *position);
/* `rewind` and `hold` may be NULL. The caller frees the text. */
char *log_position_text(const struct log_point *end, const struct log_point *rewind, const struct log_point *hold);
void log_position_free(struct log_position *position);

/* The source driver's call. */
bool log_position_covers(const char *a, const char *b);
