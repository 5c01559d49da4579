/*
 * Global transaction ids. MySQL names each transaction, so its sets have ranges and holes. MariaDB names only the
 * last transaction of each domain, which stands for all before it.
 */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

#define GTID_TAG_LIMIT 32

/* Compared as bytes, so zero it first. */
struct gtid_origin {
    uint8_t uuid[16];
    char tag[GTID_TAG_LIMIT + 3];
    bool is_domain; /* MariaDB's */
    uint32_t domain;
};

struct gtid {
    struct gtid_origin origin;
    uint64_t number;
    uint32_t server; /* MariaDB's */
};

struct gtid_range {
    uint64_t first, last;
};

struct gtid_run {
    struct gtid_origin origin;
    ARRAY(struct gtid_range) ranges; /* ascending, with gaps between. A domain has one, from 0 */
    uint32_t server;
};

/* Zero it to start. */
struct gtid_set {
    ARRAY(struct gtid_run) runs; /* ordered by origin */
};

void gtid_set_free(struct gtid_set *set);
void gtid_set_add(struct gtid_set *set, const struct gtid *gtid);
/* Adds what `other` has and `set` lacks. */
void gtid_set_merge(struct gtid_set *set, const struct gtid_set *other);
bool gtid_set_has(const struct gtid_set *set, const struct gtid *gtid);
bool gtid_set_covers(const struct gtid_set *a, const struct gtid_set *b);
/* Whether some transaction is in both. */
bool gtid_set_overlaps(const struct gtid_set *a, const struct gtid_set *b);

/* Adds a set as either server prints it, or as gtid_owned does. Returns false if it is malformed. */
bool gtid_set_parse(struct gtid_set *set, const char *text);
void gtid_set_print(const struct gtid_set *set, struct buffer *out);

/* MySQL's binary form, in a request for the log and at the start of each file. */
void gtid_set_encode(const struct gtid_set *set, struct buffer *out);
bool gtid_set_decode(struct gtid_set *set, struct cursor *in);
/* The body of MySQL's event for a tagged id. */
bool gtid_decode_tagged(struct gtid *gtid, struct cursor *in);
