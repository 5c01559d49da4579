/* What a statement's meaning depends on: the server, and the modes of the session that ran it. */
#pragma once

#include "base/arena.h"

struct known_charset {
    const char *name, *collation; /* its default one */
    unsigned longest;             /* bytes in a character */
};

struct dialect {
    bool mariadb;
    unsigned version; /* decides which version comments ran */
    bool ansi_quotes, no_backslash_escapes;
    bool folds_names;                     /* those of tables and databases are in lower case */
    bool logs_cascades;                   /* so foreign keys do not matter */
    const struct known_charset *charsets; /* up to one without a name */
    bool real_as_float, explicit_timestamps;
    bool odd_types; /* a mode gives types or their values other meanings */
    bool strict;    /* ALTER TABLE fails where a value does not fit */
};

/* NULL gives NULL. */
char *dialect_lower(const char *name, struct arena *arena);
/* NULL unless the server has the character set, or the collation, of this name. */
const struct known_charset *dialect_charset(const struct dialect *dialect, const char *name);
/* The collation that results from naming a character set, a collation, both or neither; or NULL if it is unknown. */
const char *dialect_collation(const struct dialect *dialect, const char *inherited, const char *charset,
                              const char *collation, struct arena *arena);
/* Whether a statement's text surely comes back from the character set as it is. */
bool dialect_charset_holds(const char *charset, struct bytes text);
