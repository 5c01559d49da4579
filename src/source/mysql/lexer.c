#include "source/mysql/lexer.h"

#include <ctype.h>
#include <strings.h>

static bool looks_at(const struct lexer *lexer, const char *text)
{
    size_t size = strlen(text);
    return (size_t)(lexer->end - lexer->at) >= size && memcmp(lexer->at, text, size) == 0;
}

static bool skip_past(struct lexer *lexer, const char *text)
{
    const uint8_t *found = memmem(lexer->at, (size_t)(lexer->end - lexer->at), text, strlen(text));
    lexer->at = found ? found + strlen(text) : lexer->end;
    return found;
}

/* Moves past the start of a comment whose content the server ran. */
static bool enter_version_comment(struct lexer *lexer)
{
    bool own = lexer->dialect.mariadb && looks_at(lexer, "/*M!");
    if (!own && !looks_at(lexer, "/*!"))
        return false;
    const uint8_t *at = lexer->at + (own ? 4 : 3);
    unsigned version = 0;
    size_t digits = 0;
    for (; digits < 6 && at + digits < lexer->end && isdigit(at[digits]); digits++)
        version = version * 10 + (at[digits] - '0');
    if (digits < 5)
        digits = version = 0;
    /* MariaDB does not claim the features of MySQL 5.7 and later. */
    if (version > lexer->dialect.version || (lexer->dialect.mariadb && !own && version >= 50700 && version <= 99999))
        return false;
    lexer->at = at + digits;
    lexer->in_version_comment = true;
    return true;
}

static void skip_blanks(struct lexer *lexer)
{
    while (lexer->at < lexer->end) {
        if (*lexer->at <= ' ') {
            lexer->at++;
        } else if (*lexer->at == '#' ||
                   (looks_at(lexer, "--") && (lexer->at + 2 == lexer->end || lexer->at[2] <= ' '))) {
            skip_past(lexer, "\n");
        } else if (lexer->in_version_comment && looks_at(lexer, "*/")) {
            lexer->at += 2;
            lexer->in_version_comment = false;
        } else if (!looks_at(lexer, "/*")) {
            return;
        } else if (!enter_version_comment(lexer)) {
            lexer->at += 2;
            lexer->failed |= !skip_past(lexer, "*/");
        }
    }
}

static bool has_escapes(const struct lexer *lexer)
{
    return lexer->token.kind == TOKEN_STRING && !lexer->dialect.no_backslash_escapes;
}

static void read_quoted(struct lexer *lexer)
{
    uint8_t quote = *lexer->at++;
    bool is_name = quote == '`' || (quote == '"' && lexer->dialect.ansi_quotes);
    lexer->token = (struct token){is_name ? TOKEN_NAME : TOKEN_STRING, bytes_of(lexer->at, 0), quote};
    for (; lexer->at < lexer->end; lexer->at++) {
        bool more = lexer->at + 1 < lexer->end;
        if (more && (*lexer->at == quote ? lexer->at[1] == quote : *lexer->at == '\\' && has_escapes(lexer))) {
            lexer->at++;
        } else if (*lexer->at == quote) {
            lexer->token.text.size = (size_t)(lexer->at++ - lexer->token.text.data);
            return;
        }
    }
    lexer->failed = true;
}

static bool is_word_byte(uint8_t byte)
{
    return isalnum(byte) || byte == '_' || byte == '$' || byte >= 0x80;
}

void lexer_advance(struct lexer *lexer)
{
    skip_blanks(lexer);
    const uint8_t *start = lexer->at;
    if (start == lexer->end) {
        lexer->token = (struct token){TOKEN_END, bytes_of(start, 0)};
    } else if (*start == '`' || *start == '"' || *start == '\'') {
        read_quoted(lexer);
    } else if (is_word_byte(*start)) {
        while (lexer->at < lexer->end && is_word_byte(*lexer->at))
            lexer->at++;
        lexer->token = (struct token){TOKEN_WORD, bytes_of(start, (size_t)(lexer->at - start))};
    } else {
        lexer->token = (struct token){TOKEN_SIGN, bytes_of(lexer->at++, 1)};
    }
}

struct lexer lexer_over(struct bytes text, struct dialect dialect)
{
    const uint8_t *start = text.data ? text.data : (const uint8_t *)"";
    struct lexer lexer = {.at = start, .end = start + text.size, .dialect = dialect};
    lexer_advance(&lexer);
    return lexer;
}

/* `words` ends at a space too. */
bool lexer_is(const struct lexer *lexer, const char *words)
{
    struct bytes text = lexer->token.text;
    for (size_t size; lexer->token.kind == TOKEN_WORD; words += size + 1) {
        size = strcspn(words, "| ");
        if (size == text.size && strncasecmp(words, (const char *)text.data, size) == 0)
            return true;
        if (words[size] != '|')
            break;
    }
    return false;
}

bool lexer_is_sign(const struct lexer *lexer, char sign)
{
    return lexer->token.kind == TOKEN_SIGN && *lexer->token.text.data == (uint8_t)sign;
}

bool lexer_accept(struct lexer *lexer, const char *phrase)
{
    struct lexer ahead = *lexer;
    for (; *phrase; phrase += *phrase == ' ') {
        if (!lexer_is(&ahead, phrase))
            return false;
        lexer_advance(&ahead);
        phrase += strcspn(phrase, " ");
    }
    *lexer = ahead;
    return true;
}

bool lexer_accept_sign(struct lexer *lexer, char sign)
{
    bool found = lexer_is_sign(lexer, sign);
    if (found)
        lexer_advance(lexer);
    return found;
}

struct bytes lexer_value(const struct lexer *lexer, struct arena *arena)
{
    static const char letters[] = "0bnrtZ";
    static const char meanings[] = "\0\b\n\r\t\032";
    struct bytes text = lexer->token.text;
    uint8_t *value = arena_alloc(arena, text.size + 1, 1);
    size_t size = 0;
    for (size_t i = 0; i < text.size; i++) {
        bool escape = text.data[i] == '\\' && has_escapes(lexer);
        i += escape || (lexer->token.quote && text.data[i] == lexer->token.quote);
        if (escape && (text.data[i] == '%' || text.data[i] == '_')) /* these keep their backslash */
            value[size++] = '\\';
        const char *letter = escape ? memchr(letters, text.data[i], sizeof letters - 1) : NULL;
        value[size++] = letter ? (uint8_t)meanings[letter - letters] : text.data[i];
    }
    return bytes_of(value, size);
}

const char *lexer_take_name(struct lexer *lexer, struct arena *arena)
{
    if (lexer->token.kind == TOKEN_END || lexer->token.kind == TOKEN_SIGN)
        return NULL;
    const char *name = (const char *)lexer_value(lexer, arena).data;
    lexer_advance(lexer);
    return name;
}

const char *lexer_take_digits(struct lexer *lexer, struct arena *arena)
{
    for (size_t i = 0; i < lexer->token.text.size; i++)
        if (!isdigit(lexer->token.text.data[i]))
            return NULL;
    return lexer->token.kind == TOKEN_WORD ? lexer_take_name(lexer, arena) : NULL;
}

void lexer_skip(struct lexer *lexer)
{
    size_t depth = 0;
    do {
        depth += lexer_is_sign(lexer, '(');
        depth -= depth && lexer_is_sign(lexer, ')');
        lexer_advance(lexer);
    } while (depth && lexer->token.kind != TOKEN_END);
}
