/* What the readers of statements and of their clauses share. */
#pragma once

#include "source/mysql/statement.h"

struct parser {
    struct lexer lexer;
    const char *space;
    struct statement *statement;
};

static inline bool parser_accept(struct parser *self, const char *phrase)
{
    return lexer_accept(&self->lexer, phrase);
}

static inline const char *parser_take_name(struct parser *self)
{
    return lexer_take_name(&self->lexer, &self->statement->arena);
}

static inline bool parser_read_table(struct parser *self, struct table_name *table)
{
    return statement_read_table(&self->lexer, self->space, &self->statement->arena, table);
}

static inline bool parser_accept_condition(struct parser *self)
{
    return parser_accept(self, "if exists") || parser_accept(self, "if not exists");
}

/* Moves past the first `phrase` that is outside parentheses, or to the end. */
static inline bool parser_skip_past(struct parser *self, const char *phrase)
{
    while (!parser_accept(self, phrase)) {
        if (self->lexer.token.kind == TOKEN_END)
            return false;
        lexer_skip(&self->lexer);
    }
    return true;
}

static inline enum statement_kind parser_add(struct parser *self, struct clause clause)
{
    ARRAY_PUSH(self->statement->clauses, clause);
    return STATEMENT_DEFINITION;
}

static inline void parser_read_subject(struct parser *self, struct clause *clause)
{
    clause->conditional |= parser_accept_condition(self);
    clause->subject = parser_take_name(self);
    self->lexer.failed |= !clause->subject;
}
