#include "db/mysql/url.h"

#include <ctype.h>

#define URL_FORM "Write it as mysql://user:password@host:3306/database?ssl-mode=required"
#define KNOWN_OPTIONS "ssl-mode, ssl-ca, ssl-cert, ssl-key, server-public-key-path, socket and connect-timeout"
#define DEFAULT_PORT 3306
#define DEFAULT_CONNECT_TIMEOUT_S 10

/* People paste passwords as they are, so a % that starts no escape is taken literally. */
static char *unescaped(struct arena *arena, const char *at, size_t size)
{
    char *text = arena_alloc(arena, size + 1, 1);
    for (size_t i = 0, used = 0; i < size; i++) {
        bool escape = at[i] == '%' && size - i > 2 && isxdigit((uint8_t)at[i + 1]) && isxdigit((uint8_t)at[i + 2]);
        text[used++] = escape ? (char)strtol((char[]){at[i + 1], at[i + 2], 0}, NULL, 16) : at[i];
        i += escape ? 2 : 0;
    }
    return text;
}

/* Clients spell the same word as ssl-mode, ssl_mode and sslMode. */
static bool spells(const char *typed, const char *word)
{
    for (; *typed; typed++)
        if (*typed != '-' && *typed != '_' && tolower((uint8_t)*typed) != *word++)
            return false;
    return !*word;
}

static bool parse_number(const char *text, unsigned *number)
{
    char *end;
    long value = strtol(text, &end, 10);
    *number = (unsigned)value;
    return isdigit((uint8_t)*text) && !*end && value >= 1 && value <= UINT16_MAX;
}

static bool set_tls(struct my_settings *settings, const char *value, struct error *err)
{
    static const char *const modes[] = {"disabled", "preferred", "required", "verifyca", "verifyidentity"};
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        if (spells(value, modes[i])) {
            settings->tls = (enum my_tls)i;
            return true;
        }
    }
    return error_set(err, ERROR_USAGE, "ssl-mode must be disabled, preferred, required, verify_ca or verify_identity");
}

static bool set_option(struct my_settings *settings, const char *key, const char *value, struct error *err)
{
    const struct {
        const char *word, **text;
    } texts[] = {
        {"sslca", &settings->tls_ca},   {"sslcert", &settings->tls_certificate},
        {"sslkey", &settings->tls_key}, {"serverpublickeypath", &settings->server_public_key},
        {"socket", &settings->socket},
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (spells(key, texts[i].word)) {
            *texts[i].text = arena_text(&settings->arena, value);
            return true;
        }
    }
    if (spells(key, "sslmode"))
        return set_tls(settings, value, err);
    if (spells(key, "connecttimeout"))
        return parse_number(value, &settings->connect_timeout_s) ||
               error_set(err, ERROR_USAGE, "connect-timeout must be a number of seconds from 1 to 65535");
    return error_set(err, ERROR_USAGE, "a MySQL connection option is unknown. The options are " KNOWN_OPTIONS);
}

static bool parse_parameters(struct my_settings *settings, const char *at, struct error *err)
{
    for (size_t size; *at++; at += size) {
        size = strcspn(at, "&");
        size_t key = strcspn(at, "=&");
        size_t value = MIN(key + 1, size);
        if (size && !set_option(settings, unescaped(&settings->arena, at, key),
                                unescaped(&settings->arena, at + value, size - value), err))
            return false;
    }
    return true;
}

static bool parse_address(struct my_settings *settings, const char *at, size_t size, struct error *err)
{
    char *host = unescaped(&settings->arena, at, size);
    char *bracket = *host == '[' ? strchr(host, ']') : NULL;
    char *colon = strchr(bracket ? bracket : host, ':');
    if (colon && !parse_number(colon + 1, &settings->port))
        return error_set(err, ERROR_USAGE, "the MySQL port is not a number from 1 to 65535. " URL_FORM);
    if (bracket || colon)
        *(bracket ? bracket : colon) = 0;
    settings->host = *host ? host + (bracket != NULL) : "localhost";
    return true;
}

bool my_settings_parse(const char *url, const char *const *pairs, size_t count, struct my_settings *settings,
                       struct error *err)
{
    struct arena *arena = &settings->arena;
    const char *start = strstr(url, "://");
    if (!start)
        return error_set(err, ERROR_USAGE, "the MySQL URL has no scheme. " URL_FORM);
    start += strlen("://");
    const char *sign = memrchr(start, '@', strcspn(start, "/"));
    const char *host = sign ? sign + 1 : start;
    /* Either way, part of a password could be taken for a name and be printed. */
    if (strchr(host, '@') || (sign && start[strcspn(start, ":?@")] == '?'))
        return error_set(err, ERROR_USAGE,
                         "the MySQL URL has a / or ? before its last @. In a password, write / as %%2F and @ as %%40, "
                         "or give it in the key `password` as it is");

    size_t user = sign ? MIN(strcspn(start, ":"), (size_t)(sign - start)) : 0;
    settings->user = user ? unescaped(arena, start, user) : NULL;
    if (sign && start + user < sign)
        settings->password = unescaped(arena, start + user + 1, (size_t)(sign - start) - user - 1);
    settings->safe_url = arena_format(arena, "%.*s%s%s", (int)(start + user - url), url, sign ? "@" : "", host);
    settings->port = DEFAULT_PORT;
    settings->connect_timeout_s = DEFAULT_CONNECT_TIMEOUT_S;
    settings->tls = MY_TLS_PREFERRED;

    const char *path = host + strcspn(host, "/?");
    const char *parameters = path + strcspn(path, "?");
    if (parameters > path + 1)
        settings->database = unescaped(arena, path + 1, (size_t)(parameters - path - 1));
    bool ok = parse_address(settings, host, (size_t)(path - host), err) && parse_parameters(settings, parameters, err);
    for (size_t i = 0; ok && i + 1 < count; i += 2)
        ok = set_option(settings, pairs[i], pairs[i + 1], err);
    if (ok && (settings->tls_certificate || settings->tls_key) && settings->tls != MY_TLS_DISABLED)
        settings->tls = MAX(settings->tls, MY_TLS_REQUIRED);
    if (ok && settings->tls_ca && settings->tls != MY_TLS_DISABLED)
        settings->tls = MAX(settings->tls, MY_TLS_VERIFY_CA);
    return ok && (settings->tls != MY_TLS_VERIFY_CA || settings->tls_ca ||
                  error_set(err, ERROR_USAGE, "ssl-mode verify_ca needs the authority's certificate. Give ssl-ca"));
}

bool my_settings_read(const struct options *options, const char *side, struct my_settings *settings, struct error *err)
{
    const char *url = options_text(options, arena_format(&settings->arena, "%s.url", side));
    size_t count;
    const char *const *pairs = options_items(options, arena_format(&settings->arena, "%s.options", side), &count);
    return my_settings_parse(url ? url : "", pairs, count, settings, err);
}
