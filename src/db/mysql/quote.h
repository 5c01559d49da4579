/* Names and values inside statements. These mean the same in every sql_mode. Results live in `arena`. */
#pragma once

#include "base/arena.h"

const char *my_quote_name(struct arena *arena, const char *name);
const char *my_quote_table(struct arena *arena, const char *space, const char *name);
/* Bytes that are in `charset`, a name that the server gave. */
const char *my_quote_bytes(struct arena *arena, const char *charset, struct bytes bytes);
/* For comparing with a name in information_schema. */
const char *my_quote_text(struct arena *arena, const char *text);
