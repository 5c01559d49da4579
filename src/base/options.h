/*
 * Settings declared as data. An option table is the one origin of validation, defaults, `--help` and the reference
 * page. Once filled, a `struct options` is read-only and any thread may use it.
 */
#pragma once

#include "base/arena.h"
#include "base/error.h"

enum option_kind {
    OPTION_TEXT,
    OPTION_SECRET,   /* never printed or stored */
    OPTION_CHOICE,   /* one of `words` */
    OPTION_COUNT,    /* a whole number */
    OPTION_SIZE,     /* bytes, as 512MiB or 1GB */
    OPTION_DURATION, /* milliseconds, as 250ms, 10s, 5m, 24h or 7d */
    OPTION_LIST,     /* texts; a lone value is a list of one */
    OPTION_MAP,      /* free keys with text values */
    OPTION_RULES,    /* a list of maps, which `struct options` does not hold: whoever declares it reads it */
};

/* A table ends with an entry whose `key` is NULL. */
struct option {
    const char *key; /* the whole path, as "source.copy.connections" */
    enum option_kind kind;
    const char *fallback; /* the default as a user would type it, or NULL */
    const char *help;
    const char *words;        /* choices, as "a|b"; for a number, the one word that stands for 0, as "auto" */
    int64_t minimum, maximum; /* for numbers; a maximum of 0 means none */
};

struct options;

/* Values live as long as `options`. Asking for a key that no table declares is a bug, and aborts. */
const char *options_text(const struct options *options, const char *key); /* NULL if unset; a choice in lower case */
int64_t options_number(const struct options *options, const char *key);
/* The place of a choice among its `words`, from 0. */
unsigned options_choice(const struct options *options, const char *key);
/* A list's texts, or a map's keys and values in turn. */
const char *const *options_items(const struct options *options, const char *key, size_t *count);
/* Reads any ${file:...} again, so that a rotated password is picked up. `*secret` is NULL if unset. */
bool options_secret(const struct options *options, const char *key, struct arena *arena, const char **secret,
                    struct error *err);

/* ---- Filling. Failures are ERROR_USAGE, and never quote a value, which may be a password in the wrong place. ---- */

struct options *options_create(void);
/* The same as `base` now and later, but for one OPTION_TEXT, which alone may be set. `base` must outlive it. */
struct options *options_override(const struct options *base, const char *key, const char *text);
void options_free(struct options *options); /* takes NULL */
/* Adds a table's keys, at their defaults. `table` may be NULL, and must outlive `options`. */
void options_declare(struct options *options, const struct option *table);
/* The option that has this key, or the map that it names a member of; else NULL. */
const struct option *options_find(const struct options *options, const char *key);
/* Whether `key` is a path above declared keys, as "source.copy" is. */
bool options_is_section(const struct options *options, const char *key);
/* The declared key or section that `key` most resembles. The caller frees it. */
char *options_nearest(const struct options *options, const char *key);

/* Sets a value, a list of one or, with a key such as "source.options.sslmode", one member of a map. */
bool options_set(struct options *options, const char *key, const char *text, struct error *err);
/* The same, after filling in ${...} as base/expand.h describes. */
bool options_set_expanded(struct options *options, const char *key, const char *template, struct error *err);
void options_set_list(struct options *options, const char *key, const char *const *texts, size_t count);
