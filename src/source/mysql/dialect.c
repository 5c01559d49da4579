#include "source/mysql/dialect.h"

#include <ctype.h>
#include <strings.h>

char *dialect_lower(const char *name, struct arena *arena)
{
    char *copy = arena_text(arena, name);
    for (char *at = copy; at && *at; at++)
        *at = (char)tolower((uint8_t)*at);
    return copy;
}

const struct known_charset *dialect_charset(const struct dialect *dialect, const char *name)
{
    char own[32] = "";
    memcpy(own, name, MIN(strcspn(name, "_"), sizeof own - 1));
    bool is_utf8mb3 = strcasecmp(own, "utf8") == 0 || strcasecmp(own, "utf8mb3") == 0;
    for (const struct known_charset *known = dialect->charsets; known && known->name; known++)
        if (is_utf8mb3 ? text_equal(known->name, "utf8") || text_equal(known->name, "utf8mb3")
                       : strcasecmp(known->name, own) == 0)
            return known;
    return NULL;
}

/* MariaDB has collations whose names leave out the character set. */
const char *dialect_collation(const struct dialect *dialect, const char *inherited, const char *charset,
                              const char *collation, struct arena *arena)
{
    collation = dialect_lower(collation, arena);
    const struct known_charset *own = collation ? dialect_charset(dialect, collation) : NULL;
    if (own)
        return arena_format(arena, "%s%s", own->name, collation + strcspn(collation, "_"));
    const struct known_charset *known = dialect_charset(dialect, charset ? charset : inherited);
    if (!known || (collation && !text_starts_with(collation, "uca")))
        return NULL;
    return collation ? arena_format(arena, "%s_%s", known->name, collation) : charset ? known->collation : inherited;
}

bool dialect_charset_holds(const char *charset, struct bytes text)
{
    bool is_unicode = text_starts_with(charset, "utf");
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = text.data[i];
        if (byte < 0x80  ? !byte || text_equal(charset, "swe7") || (byte == '\\' && text_equal(charset, "sjis"))
            : is_unicode ? byte >= 0xF0
                         : !text_equal(charset, "latin1") || byte != 0xC3 || ++i == text.size)
            return false;
    }
    return true;
}
