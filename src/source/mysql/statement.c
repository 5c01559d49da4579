/* The server ran each statement, so its syntax is sound. What matters is never to overlook a table or a change. */
#include "source/mysql/statement.h"

#include <ctype.h>
#include <strings.h>

#include "source/mysql/clauses.h"

#define HARMLESS_OBJECTS                                                                                         \
    "user|role|view|trigger|procedure|function|aggregate|event|package|server|tablespace|undo|logfile|resource|" \
    "instance|definer|algorithm|sql|sequence|library|json|reference"

bool statement_read_table(struct lexer *lexer, const char *space, struct arena *arena, struct table_name *table)
{
    lexer_accept_sign(lexer, '.');
    *table = (struct table_name){space, lexer_take_name(lexer, arena)};
    if (table->name && lexer_accept_sign(lexer, '.')) {
        table->space = table->name;
        table->name = lexer_take_name(lexer, arena);
    }
    if (lexer->dialect.folds_names)
        *table = (struct table_name){dialect_lower(table->space, arena), dialect_lower(table->name, arena)};
    return table->name;
}

bool statement_at_item_end(const struct lexer *lexer)
{
    return lexer->token.kind == TOKEN_END || lexer_is_sign(lexer, ',') || lexer_is_sign(lexer, ')') ||
           lexer_is_sign(lexer, ';');
}

bool statement_at_column_end(const struct lexer *lexer)
{
    return statement_at_item_end(lexer) || lexer_is(lexer, "first|after|partition|remove");
}

static bool is_name_byte(uint8_t byte)
{
    return isalnum(byte) || byte == '_';
}

/* A name that can be spelled in other ways than ours is taken to be there. Digits may be a version comment's. */
bool statement_mentions(struct bytes text, const char *name)
{
    size_t size = strlen(name);
    for (const char *at = name; *at; at++)
        if (*at & 0x80 || strchr("`\"\\", *at))
            return true;
    for (size_t i = 0; i + size <= text.size; i++) {
        const uint8_t *at = text.data + i;
        if (strncasecmp((const char *)at, name, size) == 0 && (!i || !is_name_byte(at[-1]) || isdigit(at[-1])) &&
            (i + size == text.size || !is_name_byte(at[size])))
            return true;
    }
    return false;
}

/* Adds a clause for the table whose name comes next. */
static enum statement_kind add_for_table(struct parser *self, struct clause clause)
{
    return parser_read_table(self, &clause.table) ? parser_add(self, clause) : STATEMENT_UNKNOWN;
}

static enum statement_kind add_for_tables(struct parser *self, enum clause_kind kind)
{
    do {
        if (add_for_table(self, (struct clause){kind}) == STATEMENT_UNKNOWN)
            return STATEMENT_UNKNOWN;
    } while (lexer_accept_sign(&self->lexer, ','));
    return STATEMENT_DEFINITION;
}

static enum statement_kind add_for_database(struct parser *self)
{
    parser_accept_condition(self);
    const char *space = parser_take_name(self);
    if (self->lexer.dialect.folds_names)
        space = dialect_lower(space, &self->statement->arena);
    return space ? parser_add(self, (struct clause){CLAUSE_DROP_DATABASE, {space, NULL}}) : STATEMENT_UNKNOWN;
}

/* ---- Statements ---- */

static enum statement_kind read_other_object(struct parser *self)
{
    return lexer_is(&self->lexer, HARMLESS_OBJECTS) || parser_accept(self, "spatial reference") ? STATEMENT_HARMLESS
                                                                                                : STATEMENT_UNKNOWN;
}

static enum statement_kind read_alter(struct parser *self)
{
    parser_accept(self, "online");
    bool ignores = parser_accept(self, "ignore");
    parser_accept(self, "online");
    if (parser_accept(self, "table"))
        return clauses_read_alter(self, ignores);
    return parser_accept(self, "database|schema") ? STATEMENT_HARMLESS : read_other_object(self);
}

static enum statement_kind read_index_statement(struct parser *self, enum clause_kind kind, bool replaces)
{
    struct clause clause = {kind};
    parser_read_subject(self, &clause);
    if (!parser_skip_past(self, "on") || !parser_read_table(self, &clause.table))
        return STATEMENT_UNKNOWN;
    if (replaces)
        parser_add(self,
                   (struct clause){CLAUSE_DROP_INDEX, clause.table, .subject = clause.subject, .conditional = true});
    clause.body = self->lexer;
    return parser_add(self, clause);
}

static enum statement_kind read_create(struct parser *self)
{
    bool replaces = parser_accept(self, "or replace");
    if (parser_accept(self, "temporary"))
        return STATEMENT_HARMLESS;
    if (parser_accept(self, "table") || (replaces && parser_accept(self, "sequence")))
        return clauses_read_create(self);
    if (parser_accept(self, "database|schema"))
        return replaces ? add_for_database(self) : STATEMENT_HARMLESS;
    if (parser_accept(self, "unique index"))
        return read_index_statement(self, CLAUSE_ADD_UNIQUE, replaces);
    if (parser_accept(self, "index") || parser_accept(self, "fulltext|spatial|vector index"))
        return read_index_statement(self, CLAUSE_OPTION, replaces);
    return read_other_object(self);
}

static enum statement_kind read_drop_statement(struct parser *self)
{
    if (parser_accept(self, "temporary"))
        return STATEMENT_HARMLESS;
    if (parser_accept(self, "table|tables")) {
        parser_accept_condition(self);
        return add_for_tables(self, CLAUSE_DROP_TABLE);
    }
    if (parser_accept(self, "database|schema"))
        return add_for_database(self);
    return parser_accept(self, "index") ? read_index_statement(self, CLAUSE_DROP_INDEX, false)
                                        : read_other_object(self);
}

static enum statement_kind read_renames(struct parser *self)
{
    parser_accept_condition(self);
    do {
        struct clause clause = {CLAUSE_RENAME_TABLE};
        if (!parser_read_table(self, &clause.table) || !parser_skip_past(self, "to") ||
            !parser_read_table(self, &clause.other))
            return STATEMENT_UNKNOWN;
        parser_add(self, clause);
    } while (lexer_accept_sign(&self->lexer, ','));
    return STATEMENT_DEFINITION;
}

/*
 * Triggers, views and functions can take a write to tables that it does not name, so whole databases are in doubt.
 * Hosting providers keep heartbeats in the system database, and log them as statements.
 */
static enum statement_kind read_write(struct parser *self)
{
    struct lexer *lexer = &self->lexer;
    struct statement *statement = self->statement;
    bool has_one_target = parser_accept(self, "insert|replace");
    if (has_one_target || parser_accept(self, "update|delete")) {
        while (parser_accept(self, "low_priority|high_priority|delayed|quick|ignore|into|from"))
            continue;
        struct parser ahead = *self;
        struct table_name target;
        if (parser_read_table(&ahead, &target) && text_equal(target.space, "mysql") &&
            (has_one_target || lexer_is(&ahead.lexer, "set|where") || ahead.lexer.token.kind == TOKEN_END))
            return STATEMENT_HARMLESS;
    }
    ARRAY_PUSH(statement->spaces, self->space);
    while (lexer->token.kind != TOKEN_END) {
        struct lexer name = *lexer;
        lexer_advance(lexer);
        if (lexer_is_sign(lexer, '.') && name.token.kind != TOKEN_SIGN)
            ARRAY_PUSH(statement->spaces, lexer_take_name(&name, &statement->arena));
    }
    return STATEMENT_WRITE;
}

/* The server spells the transaction's name itself, as X'..',X'..',1. */
static enum statement_kind read_xa(struct parser *self)
{
    if (parser_accept(self, "start|begin"))
        return STATEMENT_XA_START;
    bool commits = parser_accept(self, "commit");
    if (!commits && !parser_accept(self, "rollback"))
        return STATEMENT_HARMLESS;
    const uint8_t *start = self->lexer.token.text.data;
    char *name = arena_copy(&self->statement->arena, bytes_of(start, (size_t)(self->lexer.end - start)));
    name[strcspn(name, " ")] = 0;
    self->statement->name = name;
    return commits ? STATEMENT_XA_COMMIT : STATEMENT_XA_ROLLBACK;
}

static enum statement_kind read_savepoint(struct parser *self, enum statement_kind kind)
{
    self->statement->name = parser_take_name(self);
    return self->statement->name ? kind : STATEMENT_UNKNOWN;
}

static enum statement_kind read_statement(struct parser *self)
{
    if (parser_accept(self, "begin"))
        return STATEMENT_BEGIN;
    if (parser_accept(self, "commit"))
        return STATEMENT_COMMIT;
    if (parser_accept(self, "savepoint"))
        return read_savepoint(self, STATEMENT_SAVEPOINT);
    if (parser_accept(self, "rollback to savepoint") || parser_accept(self, "rollback to"))
        return read_savepoint(self, STATEMENT_ROLLBACK_TO);
    if (parser_accept(self, "rollback"))
        return STATEMENT_ROLLBACK;
    if (parser_accept(self, "xa"))
        return read_xa(self);

    while (parser_accept(self, "set statement")) {
        self->statement->dialect.strict = false; /* it may set the mode */
        if (!parser_skip_past(self, "for"))
            return STATEMENT_UNKNOWN;
    }
    if (parser_accept(self, "alter"))
        return read_alter(self);
    if (parser_accept(self, "create"))
        return read_create(self);
    if (parser_accept(self, "drop"))
        return read_drop_statement(self);
    if (parser_accept(self, "rename table|tables"))
        return read_renames(self);
    if (parser_accept(self, "truncate table") || parser_accept(self, "truncate"))
        return add_for_table(self, (struct clause){CLAUSE_TRUNCATE});
    if (parser_accept(self, "repair table|tables"))
        return add_for_tables(self, CLAUSE_MOVE_ROWS);
    if (self->lexer.token.kind == TOKEN_END || parser_accept(self, "analyze table|tables") ||
        parser_accept(self, "rename user") ||
        parser_accept(self, "optimize|flush|grant|revoke|install|uninstall|release") ||
        parser_accept(self, "set password|default"))
        return STATEMENT_HARMLESS;
    if (lexer_is(&self->lexer, "insert|replace|update|delete|load|select|with|do|call|analyze|set") ||
        lexer_is_sign(&self->lexer, '('))
        return read_write(self);
    return STATEMENT_UNKNOWN;
}

void statement_parse(struct bytes text, const char *space, struct dialect dialect, struct statement *statement)
{
    *statement = (struct statement){.dialect = dialect};
    struct parser parser = {lexer_over(text, dialect), space, statement};
    statement->kind = read_statement(&parser);
    if (parser.lexer.failed && statement->kind != STATEMENT_WRITE)
        statement->kind = STATEMENT_UNKNOWN;
}

void statement_free(struct statement *statement)
{
    free(statement->clauses.items);
    free(statement->spaces.items);
    arena_free(&statement->arena);
}
