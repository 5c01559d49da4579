#include "model/parse.h"

#include <math.h>
#include <sodium.h>

#include "base/cursor.h"
#include "base/words.h"
#include "model/type.h"

#define EXPONENT_LIMIT 1000000 /* far past any double, and far from overflow */
#define MAX_OFFSET_HOURS 23

static inline bool take(struct cursor *in, uint8_t byte)
{
    bool found = in->at < in->end && *in->at == byte;
    in->at += found;
    return found;
}

/* Skips any sign, and returns whether it was a minus. */
static inline bool take_sign(struct cursor *in)
{
    return !take(in, '+') && take(in, '-');
}

static inline struct bytes take_digits(struct cursor *in)
{
    const uint8_t *start = in->at;
    const uint8_t *at = start;
    while (at < in->end && (unsigned)(*at - '0') <= 9)
        at++;
    in->at = at;
    return bytes_of(start, (size_t)(at - start));
}

static inline void trim_leading_zeros(struct bytes *digits)
{
    while (digits->size && digits->data[0] == '0')
        *digits = bytes_of(digits->data + 1, digits->size - 1);
}

static inline size_t trim_trailing_zeros(struct bytes *digits)
{
    size_t before = digits->size;
    while (digits->size && digits->data[digits->size - 1] == '0')
        digits->size--;
    return before - digits->size;
}

static inline uint128 append_digits(uint128 value, struct bytes digits)
{
    for (size_t i = 0; i < digits.size; i++)
        value = value * 10 + (unsigned)(digits.data[i] - '0');
    return value;
}

static int64_t take_exponent(struct cursor *in)
{
    bool negative = take_sign(in);
    struct bytes digits = take_digits(in);
    int64_t exponent = 0;
    for (size_t i = 0; i < digits.size && exponent <= UINT32_MAX; i++)
        exponent = exponent * 10 + (digits.data[i] - '0');
    if (!digits.size || exponent > UINT32_MAX)
        cursor_fail(in);
    return negative ? -exponent : exponent;
}

bool parse_number(struct bytes text, struct number *number)
{
    struct cursor in = cursor_over(text);
    bool negative = take_sign(&in);
    struct bytes whole = take_digits(&in);
    struct bytes fraction = take(&in, '.') ? take_digits(&in) : bytes_of(in.at, 0);
    int64_t exponent = take(&in, 'e') || take(&in, 'E') ? take_exponent(&in) : 0;
    if (in.failed || cursor_left(&in) || whole.size + fraction.size == 0)
        return false;

    trim_trailing_zeros(&fraction);
    exponent += fraction.size ? -(int64_t)fraction.size : (int64_t)trim_trailing_zeros(&whole);
    trim_leading_zeros(&whole);
    if (!whole.size)
        trim_leading_zeros(&fraction);
    size_t count = whole.size + fraction.size;
    if (count > DECIMAL_MAX_DIGITS || (count && llabs(exponent) > EXPONENT_LIMIT))
        return false;
    *number = (struct number){.digits = append_digits(append_digits(0, whole), fraction),
                              .exponent = count ? (int32_t)exponent : 0,
                              .count = (int32_t)count,
                              .negative = negative};
    return true;
}

bool parse_non_finite(struct bytes text, double *value)
{
    struct cursor in = cursor_over(text);
    bool negative = take_sign(&in);
    struct bytes word = words_find("nan|inf|infinity", cursor_bytes(&in, cursor_left(&in)));
    if (word.size)
        *value = word.data[0] == 'n' ? NAN : negative ? -INFINITY : INFINITY;
    return word.size;
}

bool parse_bool(struct bytes text, bool *value)
{
    *value = words_find("true|t|1", text).size;
    return *value || words_find("false|f|0", text).size;
}

/* Exactly `size` digits, from `least` to `most`. */
static int take_part(struct cursor *in, size_t size, int least, int most)
{
    struct cursor part = cursor_over(cursor_bytes(in, size));
    struct bytes digits = take_digits(&part);
    int value = (int)append_digits(0, digits);
    if (digits.size == size && value >= least && value <= most)
        return value;
    cursor_fail(in);
    return least;
}

static int take_part_after(struct cursor *in, uint8_t separator, int least, int most)
{
    if (!take(in, separator))
        cursor_fail(in);
    return take_part(in, 2, least, most);
}

static int64_t take_days(struct cursor *in)
{
    static const int days_before_month[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
    int year = take_part(in, 4, 1, 9999);
    bool leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    int month = take_part_after(in, '-', 1, 12);
    int start = days_before_month[month - 1] + (leap && month > 2);
    int end = days_before_month[month] + (leap && month > 1);
    int day = take_part_after(in, '-', 1, end - start);
    int past = year - 1;
    return DATE_MIN_DAYS + past * 365 + past / 4 - past / 100 + past / 400 + start + day - 1;
}

static int64_t take_time_of_day_us(struct cursor *in)
{
    int64_t time = take_part(in, 2, 0, 23);
    time = time * 60 + take_part_after(in, ':', 0, 59);
    bool has_seconds = take(in, ':');
    time = time * 60 + (has_seconds ? take_part(in, 2, 0, 59) : 0);
    struct bytes fraction = has_seconds && take(in, '.') ? take_digits(in) : bytes_of(in->at, 0);
    trim_trailing_zeros(&fraction);
    if (fraction.size > 6)
        cursor_fail(in);
    for (size_t i = 0; i < 6; i++)
        time = time * 10 + (i < fraction.size ? fraction.data[i] - '0' : 0);
    return time;
}

/* Z, or a sign and hours, then perhaps minutes and seconds: PostgreSQL prints those for local mean time. */
static int64_t take_offset_us(struct cursor *in)
{
    if (!cursor_left(in) || take(in, 'Z'))
        return 0;
    bool negative = take(in, '-');
    if (!negative && !take(in, '+'))
        cursor_fail(in);
    int64_t seconds = take_part(in, 2, 0, MAX_OFFSET_HOURS);
    for (int part = 0; part < 2; part++)
        seconds = seconds * 60 + (take(in, ':') || cursor_left(in) ? take_part(in, 2, 0, 59) : 0);
    return (negative ? -seconds : seconds) * 1000000;
}

bool parse_time(struct bytes text, int64_t *time_us)
{
    struct cursor in = cursor_over(text);
    *time_us = take_days(&in) * DAY_US;
    if (take(&in, 'T') || take(&in, ' ')) {
        *time_us += take_time_of_day_us(&in);
        *time_us -= take_offset_us(&in);
    }
    return !in.failed && !cursor_left(&in) && *time_us >= TIMESTAMP_MIN_US && *time_us <= TIMESTAMP_MAX_US;
}

bool parse_hex(struct bytes text, struct buffer *out)
{
    struct cursor in = cursor_over(text);
    if (!(take(&in, '\\') || take(&in, '0')) || !take(&in, 'x'))
        return false;
    size_t size = cursor_left(&in) / 2;
    if (sodium_hex2bin(buffer_reserve(out, size), size, (const char *)in.at, cursor_left(&in), NULL, NULL, NULL) != 0)
        return false;
    out->size += size;
    return true;
}
