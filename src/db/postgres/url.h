/* The settings of a connection, from a URL, a password and a map of libpq keywords. No error quotes a password. */
#pragma once

#include "base/options.h"

/* Zero the struct to start, and free `arena` to end. Both arrays end with NULL, and the last of a keyword counts. */
struct pg_settings {
    const char **keywords, **values;
    size_t count;
    const char *safe_url; /* as it was typed, without any password */
    struct arena arena;
};

/* `pairs` holds `count` texts: keywords and their values in turn. Every failure is ERROR_USAGE. */
bool pg_settings_parse(const char *url, const char *const *pairs, size_t count, struct pg_settings *settings,
                       struct error *err);
/* Parses the options `side`.url and `side`.options, where `side` is "source" or "target". */
bool pg_settings_read(const struct options *options, const char *side, struct pg_settings *settings, struct error *err);

const char *pg_settings_get(const struct pg_settings *settings, const char *keyword); /* NULL if unset */
/* Copies both texts. */
void pg_settings_set(struct pg_settings *settings, const char *keyword, const char *value);
/* The database that libpq will choose, or NULL if only the server or a service file can tell. */
const char *pg_settings_database(const struct pg_settings *settings);
