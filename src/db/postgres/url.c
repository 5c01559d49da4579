#include "db/postgres/url.h"

#include <ctype.h>
#include <libpq-fe.h>

#include "base/buffer.h"

#define URL_FORM "Write it as postgres://user:password@host:5432/database?sslmode=require"
#define PASSWORD_ADVICE \
    "In a password, write / as %%2F, @ as %%40 and & as %%26, or give it in the key `password` as it is"

const char *pg_settings_get(const struct pg_settings *settings, const char *keyword)
{
    for (size_t i = settings->count; i-- > 0;)
        if (text_equal(settings->keywords[i], keyword))
            return settings->values[i];
    return NULL;
}

void pg_settings_set(struct pg_settings *settings, const char *keyword, const char *value)
{
    size_t count = settings->count++;
    const char **keywords = arena_alloc(&settings->arena, count + 2, sizeof *keywords);
    const char **values = arena_alloc(&settings->arena, count + 2, sizeof *values);
    for (size_t i = 0; i < count; i++) {
        keywords[i] = settings->keywords[i];
        values[i] = settings->values[i];
    }
    keywords[count] = arena_text(&settings->arena, keyword);
    values[count] = arena_text(&settings->arena, value);
    settings->keywords = keywords;
    settings->values = values;
}

const char *pg_settings_database(const struct pg_settings *settings)
{
    const char *choices[] = {pg_settings_get(settings, "dbname"), getenv("PGDATABASE"),
                             pg_settings_get(settings, "user"), getenv("PGUSER")};
    for (size_t i = 0; i < COUNT_OF(choices); i++)
        if (choices[i] && *choices[i])
            return choices[i];
    return NULL;
}

static const PQconninfoOption *find_keyword(const PQconninfoOption *known, struct bytes keyword)
{
    for (; known->keyword; known++)
        if (bytes_equal(bytes_of_text(known->keyword), keyword))
            return known;
    return NULL;
}

/* People paste passwords as they are, so what cannot be URL syntax here is taken literally. */
static void append_credentials(struct buffer *out, const char *at, const char *end)
{
    for (; at < end; at++) {
        bool escape = *at == '%' && end - at > 2 && isxdigit((uint8_t)at[1]) && isxdigit((uint8_t)at[2]);
        if (*at == '@' || *at == ' ' || (*at == '%' && !escape))
            buffer_printf(out, "%%%02X", *at);
        else
            buffer_u8(out, (uint8_t)*at);
    }
}

/* Appends "host/database?parameters", without the parameters that libpq marks as secret. */
static void append_public_part(struct buffer *out, const char *at, const PQconninfoOption *known)
{
    size_t size = strcspn(at, "?");
    buffer_append(out, at, size);
    char separator = '?';
    for (at += size; *at++; at += size) {
        size = strcspn(at, "&");
        const PQconninfoOption *option = find_keyword(known, bytes_of(at, strcspn(at, "=&")));
        if (option && *option->dispchar != '*') {
            buffer_printf(out, "%c%.*s", separator, (int)size, at);
            separator = '&';
        }
    }
}

static bool parse_url(const char *url, struct pg_settings *settings, PQconninfoOption **parsed, struct error *err)
{
    const char *start = strstr(url, "://");
    if (!start)
        return error_set(err, ERROR_USAGE, "the PostgreSQL URL has no scheme. " URL_FORM);
    start += strlen("://");
    const char *sign = memrchr(start, '@', strcspn(start, "/"));
    const char *host = sign ? sign + 1 : start;
    /* Either way, part of a password could be taken for a name and be printed. */
    if (host[strcspn(host, "@?")] == '@' || (sign && start[strcspn(start, ":?@")] == '?'))
        return error_set(err, ERROR_USAGE, "the PostgreSQL URL has a / or ? before its last @. " PASSWORD_ADVICE);

    struct buffer text = {0};
    buffer_puts(&text, "postgresql://");
    if (sign) {
        append_credentials(&text, start, sign);
        buffer_u8(&text, '@');
    }
    buffer_puts(&text, host);
    /* libpq's own message would quote the URL. */
    *parsed = PQconninfoParse(buffer_text(&text), NULL);
    if (*parsed) {
        text.size = 0;
        buffer_append(&text, url, (size_t)(start - url));
        if (sign)
            buffer_printf(&text, "%.*s@", (int)MIN(strcspn(start, ":"), (size_t)(sign - start)), start);
        append_public_part(&text, host, *parsed);
        settings->safe_url = arena_text(&settings->arena, buffer_text(&text));
    }
    buffer_free(&text);
    return *parsed ||
           error_set(err, ERROR_USAGE,
                     "the PostgreSQL URL is malformed, or has a parameter that libpq does not know. " URL_FORM
                     ". " PASSWORD_ADVICE);
}

static bool ports_are_valid(const char *ports)
{
    for (const char *at = ports; at && *at; at += *at == ',') {
        size_t digits = strspn(at, "0123456789");
        long port = strtol(at, NULL, 10);
        if ((at[digits] && at[digits] != ',') || (digits && (port < 1 || port > UINT16_MAX)))
            return false;
        at += digits;
    }
    return true;
}

bool pg_settings_parse(const char *url, const char *const *pairs, size_t count, struct pg_settings *settings,
                       struct error *err)
{
    PQconninfoOption *parsed;
    if (!parse_url(url, settings, &parsed, err))
        return false;
    for (const PQconninfoOption *option = parsed; option->keyword; option++)
        if (option->val)
            pg_settings_set(settings, option->keyword, option->val);
    const char *unknown = NULL;
    for (size_t i = 0; i + 1 < count; i += 2) {
        if (!find_keyword(parsed, bytes_of_text(pairs[i])))
            unknown = pairs[i];
        pg_settings_set(settings, pairs[i], pairs[i + 1]);
    }
    PQconninfoFree(parsed);

    if (unknown)
        return error_set(err, ERROR_USAGE,
                         "`%s` is no PostgreSQL connection option. Use libpq's keywords, such as sslmode", unknown);
    if (pg_settings_get(settings, "replication"))
        return error_set(err, ERROR_USAGE, "Calve sets the connection option `replication` itself. Remove it");
    if (!ports_are_valid(pg_settings_get(settings, "port")))
        return error_set(err, ERROR_USAGE, "the PostgreSQL port is not a number from 1 to 65535. " URL_FORM);
    return true;
}

bool pg_settings_read(const struct options *options, const char *side, struct pg_settings *settings, struct error *err)
{
    const char *url = options_text(options, arena_format(&settings->arena, "%s.url", side));
    size_t count;
    const char *const *pairs = options_items(options, arena_format(&settings->arena, "%s.options", side), &count);
    return pg_settings_parse(url ? url : "", pairs, count, settings, err);
}
