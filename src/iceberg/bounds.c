#include "iceberg/bounds.h"

#define LAST_CODE_POINT 0x10FFFF
#define FIRST_SURROGATE 0xD800
#define AFTER_SURROGATES 0xE000

static bool is_continuation(uint8_t byte)
{
    return (byte & 0xC0) == 0x80;
}

/* How many bytes of the value a bound keeps. */
static size_t kept_size(struct type type, struct bytes value)
{
    if (type.kind != TYPE_STRING)
        return type.kind == TYPE_BINARY ? MIN(value.size, BOUND_LENGTH) : value.size;
    size_t size = 0;
    for (unsigned characters = 0; size < value.size; size++)
        if (!is_continuation(value.data[size]) && ++characters > BOUND_LENGTH)
            break;
    return size;
}

/* The shortest big-endian two's complement. */
static void put_decimal(struct bytes little_endian, struct buffer *out)
{
    const uint8_t *digits = little_endian.data;
    size_t size = little_endian.size;
    while (size > 1 && digits[size - 1] == (digits[size - 2] & 0x80 ? 0xFF : 0x00))
        size--;
    while (size)
        buffer_u8(out, digits[--size]);
}

void bound_lower(struct type type, struct bytes value, struct buffer *out)
{
    if (type.kind == TYPE_DECIMAL)
        put_decimal(value, out);
    else
        buffer_append(out, value.data, kept_size(type, value));
}

/* Takes the last character off `text`, which is not empty. */
static uint32_t pop_code_point(struct bytes *text)
{
    uint32_t code = 0;
    unsigned continuations = 0;
    while (text->size > 1 && continuations < 3 && is_continuation(text->data[text->size - 1]))
        code |= (uint32_t)(text->data[--text->size] & 0x3F) << (6 * continuations++);
    uint32_t lead = text->data[--text->size];
    return continuations ? code | (lead & (0x3FU >> continuations)) << (6 * continuations) : lead;
}

static void put_code_point(uint32_t code, struct buffer *out)
{
    static const uint8_t leads[] = {0x00, 0xC0, 0xE0, 0xF0};
    unsigned continuations = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    buffer_u8(out, (uint8_t)(leads[continuations] | code >> (6 * continuations)));
    while (continuations--)
        buffer_u8(out, (uint8_t)(0x80 | ((code >> (6 * continuations)) & 0x3F)));
}

static bool round_up_string(struct bytes prefix, struct buffer *out)
{
    while (prefix.size) {
        uint32_t next = pop_code_point(&prefix) + 1;
        if (next <= LAST_CODE_POINT) {
            buffer_append(out, prefix.data, prefix.size);
            put_code_point(next == FIRST_SURROGATE ? AFTER_SURROGATES : next, out);
            return true;
        }
    }
    return false;
}

static bool round_up_binary(struct bytes prefix, struct buffer *out)
{
    while (prefix.size && prefix.data[prefix.size - 1] == 0xFF)
        prefix.size--;
    if (!prefix.size)
        return false;
    buffer_append(out, prefix.data, prefix.size);
    out->data[out->size - 1]++;
    return true;
}

bool bound_upper(struct type type, struct bytes value, struct buffer *out)
{
    struct bytes prefix = bytes_of(value.data, kept_size(type, value));
    if (prefix.size < value.size)
        return type.kind == TYPE_STRING ? round_up_string(prefix, out) : round_up_binary(prefix, out);
    bound_lower(type, value, out);
    return true;
}
