#include "source/postgres/spell.h"

#include "model/type.h"

#define NUMERIC_NAN 0xC000
#define NUMERIC_INFINITY 0xD000
#define NUMERIC_MINUS_INFINITY 0xF000
#define NUMERIC_MAX_SCALE 0x3FFF

/* Appends at least `width` digits. */
static void put_digits(struct buffer *out, uint64_t number, size_t width)
{
    size_t size = 1;
    for (uint64_t rest = number / 10; rest; rest /= 10)
        size++;
    size = MAX(size, width);
    uint8_t *to = buffer_reserve(out, size);
    out->size += size;
    for (; size; number /= 10)
        to[--size] = (uint8_t)('0' + number % 10);
}

static uint64_t magnitude(int64_t number)
{
    return number < 0 ? -(uint64_t)number : (uint64_t)number;
}

static unsigned digit_at(const struct numeric *numeric, int index)
{
    return index >= 0 && index < numeric->count ? load_be16(numeric->digits + 2 * (size_t)index) % 10000U : 0;
}

bool spell_numeric(struct buffer *out, struct bytes value)
{
    struct numeric numeric;
    if (!numeric_open(value, &numeric) || numeric.scale > NUMERIC_MAX_SCALE)
        return false;
    switch (numeric.sign) {
    case NUMERIC_NAN:
        buffer_puts(out, "NaN");
        return true;
    case NUMERIC_INFINITY:
        buffer_puts(out, "Infinity");
        return true;
    case NUMERIC_MINUS_INFINITY:
        buffer_puts(out, "-Infinity");
        return true;
    case NUMERIC_NEGATIVE:
        buffer_u8(out, '-');
        break;
    case NUMERIC_POSITIVE:
        break;
    default:
        return false;
    }
    put_digits(out, numeric.weight < 0 ? 0 : digit_at(&numeric, 0), 1);
    for (int i = 1; i <= numeric.weight; i++)
        put_digits(out, digit_at(&numeric, i), 4);
    if (numeric.scale) {
        buffer_u8(out, '.');
        size_t end = out->size + numeric.scale;
        for (int i = numeric.weight + 1; out->size < end; i++)
            put_digits(out, digit_at(&numeric, i), 4);
        out->size = end;
    }
    return true;
}

static void put_clock(struct buffer *out, uint64_t microseconds)
{
    uint64_t seconds = microseconds / 1000000;
    put_digits(out, seconds / 3600, 2);
    buffer_u8(out, ':');
    put_digits(out, seconds / 60 % 60, 2);
    buffer_u8(out, ':');
    put_digits(out, seconds % 60, 2);
    if (microseconds % 1000000) {
        buffer_u8(out, '.');
        put_digits(out, microseconds % 1000000, 6);
        while (out->data[out->size - 1] == '0')
            out->size--;
    }
}

bool spell_time(struct buffer *out, struct bytes value)
{
    if (value.size != 8 || load_be64(value.data) > DAY_US)
        return false;
    put_clock(out, load_be64(value.data));
    return true;
}

/* Starts a part of an interval. A positive part shows its sign only directly after a negative one. */
static void put_sign(struct buffer *out, int64_t part, int64_t previous)
{
    if (previous)
        buffer_u8(out, ' ');
    if (part < 0 || previous < 0)
        buffer_u8(out, part < 0 ? '-' : '+');
}

bool spell_interval(struct buffer *out, struct bytes value, bool has_infinities)
{
    if (value.size != 16)
        return false;
    int64_t time = (int64_t)load_be64(value.data);
    int32_t days = (int32_t)load_be32(value.data + 8);
    int32_t months = (int32_t)load_be32(value.data + 12);
    if (has_infinities && days == months &&
        ((time == INT64_MAX && days == INT32_MAX) || (time == INT64_MIN && days == INT32_MIN))) {
        buffer_puts(out, time < 0 ? "-infinity" : "infinity");
        return true;
    }

    static const char *const units[] = {" year", " mon", " day"};
    const int32_t parts[] = {months / 12, months % 12, days};
    int64_t previous = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (!parts[i])
            continue;
        put_sign(out, parts[i], previous);
        put_digits(out, magnitude(parts[i]), 1);
        buffer_puts(out, units[i]);
        if (parts[i] != 1)
            buffer_u8(out, 's');
        previous = parts[i];
    }
    if (time || !previous) {
        put_sign(out, time, previous);
        put_clock(out, magnitude(time));
    }
    return true;
}

bool spell_uuid(struct buffer *out, struct bytes value)
{
    static const char hex[] = "0123456789abcdef";
    if (value.size != 16)
        return false;
    uint8_t *to = buffer_reserve(out, 36);
    out->size += 36;
    for (size_t i = 0; i < 16; i++) {
        if (i == 4 || i == 6 || i == 8 || i == 10)
            *to++ = '-';
        *to++ = (uint8_t)hex[value.data[i] >> 4];
        *to++ = (uint8_t)hex[value.data[i] & 15];
    }
    return true;
}
