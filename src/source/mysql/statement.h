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
    CLAUSE_CREATE_TABLE,
    CLAUSE_CREATE_IF_MISSING,
    CLAUSE_DROP_TABLE,
    CLAUSE_DROP_DATABASE, /* the table has no name */
    CLAUSE_RENAME_TABLE,  /* to `other` */
    CLAUSE_TRUNCATE,

    CLAUSE_ADD_COLUMN, /* a list of columns in parentheses has no `subject` */
    CLAUSE_DROP_COLUMN,
    CLAUSE_CHANGE_COLUMN, /* `definition` is empty if it is only renamed */
    CLAUSE_COLUMN_DEFAULT,

    CLAUSE_ADD_INDEX, /* also a check, or a foreign key that changes no rows */
    CLAUSE_ADD_CASCADE,
    CLAUSE_DROP_INDEX,      /* also renaming one, or dropping a check */
    CLAUSE_DROP_CONSTRAINT, /* a foreign key, or one of any kind */
    CLAUSE_PRIMARY_KEY,

    CLAUSE_ENGINE,
    CLAUSE_OPTION,    /* one that leaves rows and columns as they are */
    CLAUSE_MOVE_ROWS, /* partitions or tablespaces come or go with their rows, perhaps those of `other` */
    CLAUSE_OTHER,
};

struct table_name {
    const char *space, *name;
};

struct clause {
    enum clause_kind kind;
    struct table_name table, other;
    const char *subject; /* the column, index or engine */
    const char *new_name;
    struct bytes definition; /* of a column, within the statement's text */
    const char *after;       /* the column that it now follows, "" if it is first, or NULL */
};

struct statement {
    enum statement_kind kind;
    const char *name; /* of a savepoint or an XA transaction */
    ARRAY(struct clause) clauses;
    ARRAY(const char *) spaces; /* the databases that a write may reach */
    struct arena arena;
};

/* Takes any bytes. `space` is the session's database. */
void statement_parse(struct bytes text, const char *space, struct dialect dialect, struct statement *statement);
void statement_free(struct statement *statement);

/* These are for the results of SHOW CREATE TABLE too. */
bool statement_read_table(struct lexer *lexer, const char *space, struct arena *arena, struct table_name *table);
/* Moves to the comma or parenthesis that ends an item of a list. */
void statement_skip_item(struct lexer *lexer);
