#include "db/postgres/quote.h"

static void quote(struct buffer *out, struct bytes text, uint8_t mark)
{
    buffer_u8(out, mark);
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == mark)
            buffer_u8(out, mark);
        buffer_u8(out, text.data[i]);
    }
    buffer_u8(out, mark);
}

void pg_quote_name(struct buffer *out, const char *name)
{
    quote(out, bytes_of_text(name), '"');
}

void pg_quote_table(struct buffer *out, const char *space, const char *name)
{
    pg_quote_name(out, space);
    buffer_u8(out, '.');
    pg_quote_name(out, name);
}

void pg_quote_text(struct buffer *out, struct bytes text)
{
    quote(out, text, '\'');
}
