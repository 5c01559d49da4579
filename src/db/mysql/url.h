/* Where and how to connect, from a URL and a map of options. Failures are ERROR_USAGE, and never quote a password. */
#pragma once

#include "base/options.h"

enum my_tls {
    MY_TLS_DISABLED,
    MY_TLS_PREFERRED,
    MY_TLS_REQUIRED,
    MY_TLS_VERIFY_CA,
    MY_TLS_VERIFY_IDENTITY,
};

/* Zero it to start, and free `arena` to end. A text that was not given is NULL. */
struct my_settings {
    const char *safe_url; /* without the password */
    const char *user, *password, *host, *database, *socket;
    const char *tls_ca, *tls_certificate, *tls_key, *server_public_key;
    unsigned port, connect_timeout_s;
    enum my_tls tls;
    struct arena arena;
};

/* `pairs` are `count` keys and values in turn, which override the URL's parameters. */
bool my_settings_parse(const char *url, const char *const *pairs, size_t count, struct my_settings *settings,
                       struct error *err);
/* Reads `side`.url and `side`.options. */
bool my_settings_read(const struct options *options, const char *side, struct my_settings *settings, struct error *err);
