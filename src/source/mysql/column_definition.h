/* Reads a column's type and attributes, and spells them as the server's catalog will. */
#pragma once

#include "source/mysql/catalog.h"

struct column_definition {
    struct catalog_column column; /* without a name */
    bool is_primary, is_unique;
    bool refers; /* by `key`, whose one column has no name yet */
    struct foreign_key key;
};

/* `lexer` is at the type. Returns false for what it cannot be sure of. */
bool column_definition_read(struct lexer lexer, const struct catalog_table *table, struct arena *arena,
                            struct column_definition *definition);
/* Gives a column of text another collation, and the room that needs, as CONVERT TO does. */
bool column_definition_convert(const struct dialect *dialect, const char *collation, struct arena *arena,
                               struct catalog_column *column);
