/*
 * Character sets, to UTF-8. The tables of those that are not Unicode come from the server, whose mappings differ from
 * iconv's, and last as long as the process. Any thread.
 */
#pragma once

#include "db/mysql/connection.h"

struct charset;

/* The bytes of such a column are UTF-8 already, if they are valid. */
extern const struct charset charset_utf8;

/* A query for the numbers n from 0 to 65535, which needs no table. */
extern const char charset_pair_numbers[];

/* Makes a set known to charset_named. */
bool charset_load(struct my *my, const char *name, struct error *err);
/* NULL if it was never loaded. */
const struct charset *charset_named(const char *name);
/* Whether text that is all ASCII is its own UTF-8. */
bool charset_keeps_ascii(const struct charset *charset);
/* Appends the text in UTF-8. Returns how many of its bytes came before the first that is no character. */
size_t charset_convert(const struct charset *charset, struct bytes text, struct buffer *out);
