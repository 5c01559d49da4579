/* Cuts SQL in UTF-8 into tokens, as the server that logged it did. */
#pragma once

#include "source/mysql/dialect.h"

enum token_kind {
    TOKEN_END,
    TOKEN_WORD, /* a keyword, a bare name or a number */
    TOKEN_NAME, /* in quotes */
    TOKEN_STRING,
    TOKEN_SIGN,
};

struct token {
    enum token_kind kind;
    struct bytes text; /* without its quotes, but not yet unescaped */
    uint8_t quote;
};

/* Copy it to look ahead. */
struct lexer {
    struct token token; /* the current one */
    const uint8_t *at, *end;
    struct dialect dialect;
    bool in_version_comment;
    bool failed; /* a quote or comment never ends */
};

struct lexer lexer_over(struct bytes text, struct dialect dialect);
void lexer_advance(struct lexer *lexer);

/* Whether the current token is one of `words`, written "a|b", or is this sign. Quoted names are no keywords. */
bool lexer_is(const struct lexer *lexer, const char *words);
bool lexer_is_sign(const struct lexer *lexer, char sign);
/* These move past what they find, and otherwise stay. A phrase is several `words` with spaces between. */
bool lexer_accept(struct lexer *lexer, const char *phrase);
bool lexer_accept_sign(struct lexer *lexer, char sign);
/* NULL if the current token is no name or string. */
const char *lexer_take_name(struct lexer *lexer, struct arena *arena);
/* NULL unless the current token is all digits. */
const char *lexer_take_digits(struct lexer *lexer, struct arena *arena);
/* The current token's unescaped bytes, with a zero byte after them. */
struct bytes lexer_value(const struct lexer *lexer, struct arena *arena);
/* Moves past one token, or past a whole group in parentheses. */
void lexer_skip(struct lexer *lexer);
