/* The constants that a statement gives a column. */
#pragma once

#include "source/mysql/catalog.h"

/* `lexer` is past DEFAULT. An expression is unknown, and so is what the server would have to convert. */
struct constant literal_read(struct lexer lexer, const struct catalog_column *column, struct arena *arena);
/* Moves past a default or another attribute's value. */
void literal_skip(struct lexer *lexer);
/* What a column that is NOT NULL and has no default is filled with. */
struct constant literal_implicit(const struct catalog_column *column, struct arena *arena);
