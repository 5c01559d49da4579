/* Reads the parts of a statement that define keys. These return false for what they cannot read. */
#pragma once

#include "source/mysql/catalog.h"

/* From the list of columns on. `space` is the child's database. Both leave the key's name alone. */
bool key_read_foreign(struct lexer *lexer, const char *space, struct arena *arena, struct foreign_key *key);
/* From REFERENCES on. */
bool key_read_reference(struct lexer *lexer, const char *space, struct arena *arena, struct foreign_key *key);
/* From past an index's name on. */
bool key_read_parts(struct lexer *lexer, struct arena *arena, struct catalog_index *index);
