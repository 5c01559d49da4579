/* Names and texts inside statements. Right for the encodings and the string syntax that pg_connect pins. */
#pragma once

#include "base/buffer.h"

void pg_quote_name(struct buffer *out, const char *name);
void pg_quote_table(struct buffer *out, const char *space, const char *name);
void pg_quote_text(struct buffer *out, struct bytes text);
