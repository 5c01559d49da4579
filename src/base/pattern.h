/*
 * Patterns that select tables. Case matters, and a pattern must match the whole name.
 *
 *     public.orders      a name           orders        that table in any schema
 *     public.audit_*     a glob: * ? []   "v1.2".log    in double quotes, every character is itself
 *     /shop_\d+\.log/    a PCRE2 regex over schema.table; one with no \. or [.] may instead match the table alone
 *
 * If PCRE2 cannot decide a match, the process ends with an error: either answer could copy what was to be left out or
 * masked. So the server must not match names itself.
 *
 * Once built, a set is read-only and any thread may use it.
 */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "base/map.h"

/* A pattern that has no wildcard. */
struct plain_name {
    const char *space; /* NULL for any */
    const char *name;
    const char *text; /* "space.name" or "name", without quotes */
    size_t tag;
};

struct written_pattern {
    const char *text;
    size_t tag;
};

typedef ARRAY(size_t) tag_list;

/* Zero it to start. Names cost one look-up however many there are; globs and regexes are tried in turn. */
struct pattern_set {
    ARRAY(struct written_pattern) written;
    ARRAY(struct plain_name) names;
    struct map qualified, bare; /* the tags of each name, by its text */
    ARRAY(struct wildcard *) wildcards;
    struct arena arena;
};

bool pattern_set_matches(const struct pattern_set *set, const char *space, const char *name);
/* `tag` tells which pattern matches, and patterns may share one. Fails with ERROR_USAGE, quoting the pattern. */
bool pattern_set_add(struct pattern_set *set, const char *pattern, size_t tag, struct error *err);
/* The tags of all patterns that match, rising and each once. The caller frees `items`. */
tag_list pattern_set_tags(const struct pattern_set *set, const char *space, const char *name);
void pattern_set_free(struct pattern_set *set);

/* The pattern that names this table, whatever its characters. */
const char *pattern_of_table(const char *space, const char *name, struct arena *arena);
