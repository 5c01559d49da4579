#include "db/mysql/quote.h"

#include <sodium.h>

const char *my_quote_name(struct arena *arena, const char *name)
{
    char *quoted = arena_alloc(arena, 2 * strlen(name) + sizeof "``", 1);
    char *at = quoted;
    *at++ = '`';
    for (; *name; name++) {
        if (*name == '`')
            *at++ = '`';
        *at++ = *name;
    }
    *at = '`';
    return quoted;
}

const char *my_quote_table(struct arena *arena, const char *space, const char *name)
{
    return arena_format(arena, "%s.%s", my_quote_name(arena, space), my_quote_name(arena, name));
}

const char *my_quote_bytes(struct arena *arena, const char *charset, struct bytes bytes)
{
    char *hex = arena_alloc(arena, 2 * bytes.size + 1, 1);
    sodium_bin2hex(hex, 2 * bytes.size + 1, bytes.data, bytes.size);
    return arena_format(arena, "_%s X'%s'", charset, hex);
}

const char *my_quote_text(struct arena *arena, const char *text)
{
    return my_quote_bytes(arena, "utf8mb3", bytes_of_text(text));
}
