/* UTF-8 as Unicode defines it: no overlong forms, surrogates or code points past U+10FFFF. */
#pragma once

#include "base/bytes.h"

/* The size of the longest prefix that is whole, valid characters. */
size_t utf8_valid_prefix(struct bytes text);

/* Replaces each byte that is no part of a valid character with '?'. For messages, never for data. */
void utf8_scrub(char *text);
