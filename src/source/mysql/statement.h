/* What a statement in the binary log does, and to which tables. */
#pragma once

#include "source/mysql/lexer.h"

enum statement_kind {
    STATEMENT_UNKNOWN, /* it may have changed any table that it mentions */
    STATEMENT_HARMLESS,
    STATEMENT_BEGIN,
    STATEMENT_COMMIT,
    STATEMENT_ROLLBACK,
    STATEMENT_SAVEPOINT,
    STATEMENT_ROLLBACK_TO,
    STATEMENT_XA_START,
    STATEMENT_XA_COMMIT,
    STATEMENT_XA_ROLLBACK,
    STATEMENT_DEFINITION, /* see `clauses` */
    STATEMENT_WRITE,      /* it changes rows that are not logged; see `spaces` */
};

enum clause_kind {
    /* These act on whole tables, in order. The clauses after a creation are the new table's. */
    CLAUSE_CREATE_TABLE, /* perhaps like `other` */
    CLAUSE_DROP_TABLE,
    CLAUSE_DROP_DATABASE, /* the table has no name */
    CLAUSE_RENAME_TABLE,  /* to `other` */
    CLAUSE_TRUNCATE,

    /* These act together, and before any of the above. */
    CLAUSE_ADD_COLUMN,
    CLAUSE_DROP_COLUMN,
    CLAUSE_CHANGE_COLUMN,
    CLAUSE_RENAME_COLUMN,
    CLAUSE_SET_DEFAULT,
    CLAUSE_DROP_DEFAULT,

    CLAUSE_ADD_UNIQUE, /* the primary key is the index PRIMARY */
    CLAUSE_DROP_INDEX,
    CLAUSE_RENAME_INDEX,
    CLAUSE_ADD_FOREIGN_KEY,
    CLAUSE_DROP_FOREIGN_KEY,
    CLAUSE_DROP_CONSTRAINT, /* of any kind */

    CLAUSE_ENGINE,
    CLAUSE_CHARSET, /* the table's default, as is the next */
    CLAUSE_COLLATION,
    CLAUSE_CONVERT,   /* every text column to those */
    CLAUSE_OPTION,    /* anything that leaves rows, columns and keys as they are */
    CLAUSE_DROP_ROWS, /* with their partitions */
    CLAUSE_MOVE_ROWS, /* rows come, go or change, perhaps also those of `other` */
    CLAUSE_OTHER,
};

struct table_name {
    const char *space, *name;
};

static inline bool table_name_equal(struct table_name a, struct table_name b)
{
    return text_equal(a.name, b.name) && text_equal(a.space, b.space);
}

struct clause {
    enum clause_kind kind;
    struct table_name table, other;
    const char *subject; /* the column, key, engine, character set or collation. A new key may have no name */
    const char *new_name;
    const char *after; /* the column that it now follows, "" if it is first, or NULL */
    bool conditional;  /* IF EXISTS, or IF NOT EXISTS */
    struct lexer body; /* at the definition of a column, a default or a key, within the statement's text */
};

struct statement {
    enum statement_kind kind;
    const char *name; /* of a savepoint or an XA transaction */
    ARRAY(struct clause) clauses;
    struct dialect dialect;
    ARRAY(const char *) spaces; /* the databases that a write may reach */
    struct arena arena;
};

/* Takes any bytes. `space` is the session's database. */
void statement_parse(struct bytes text, const char *space, struct dialect dialect, struct statement *statement);
void statement_free(struct statement *statement);

/* These are for the results of SHOW CREATE TABLE too. */
bool statement_read_table(struct lexer *lexer, const char *space, struct arena *arena, struct table_name *table);
/* Whether the token is what ends an item of a list, or the definition of a column. */
bool statement_at_item_end(const struct lexer *lexer);
bool statement_at_column_end(const struct lexer *lexer);
/* Whether SQL may have the name in it. */
bool statement_mentions(struct bytes text, const char *name);
