#include "base/quantity.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/words.h"

/* A list of units runs from the largest down to the one whose factor is 1. */
struct unit {
    int64_t factor;
    const char *names; /* the first is the one printed */
};

static const struct unit no_units[] = {{1, ""}};

static const struct unit size_units[] = {
    {INT64_C(1) << 40, "TiB|Ti|T"},
    {1000000000000, "TB"},
    {1 << 30, "GiB|Gi|G"},
    {1000000000, "GB"},
    {1 << 20, "MiB|Mi|M"},
    {1000000, "MB"},
    {1 << 10, "KiB|Ki|K"},
    {1000, "kB"},
    {1, "B|byte|bytes"},
};

static const struct unit duration_units[] = {
    {86400000, "d|day|days"},
    {3600000, "h|hr|hrs|hour|hours"},
    {60000, "m|min|mins|minute|minutes"},
    {1000, "s|sec|secs|second|seconds"},
    {1, "ms|millisecond|milliseconds"},
};

const struct quantity quantity_count = {"a whole number", no_units};
const struct quantity quantity_size = {"a size such as 512MiB or 1GB", size_units};
const struct quantity quantity_duration = {"a duration with one unit, such as 250ms, 10s, 5m, 24h or 7d",
                                           duration_units};

/* 0 for a unit that is unknown. */
static int64_t unit_factor(const struct quantity *quantity, struct bytes name)
{
    for (const struct unit *unit = quantity->units;; unit++) {
        if (words_find(unit->names, name).size)
            return unit->factor;
        if (unit->factor == 1)
            return name.size ? 0 : 1;
    }
}

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, " \t\r\n");
}

bool quantity_parse(const struct quantity *quantity, const char *text, int64_t *value)
{
    enum {
        MOST_DIGITS = 19
    }; /* so that digits times any factor fits 128 bits */
    uint128 digits = 0, divisor = 1;
    unsigned count = 0;
    bool in_fraction = false;
    for (text = skip_blanks(text); isdigit((uint8_t)*text) || (*text == '.' && !in_fraction); text++) {
        if (*text == '.') {
            in_fraction = true;
            continue;
        }
        if (++count > MOST_DIGITS)
            return false;
        digits = digits * 10 + (unsigned)(*text - '0');
        divisor *= in_fraction ? 10 : 1;
    }
    text = skip_blanks(text);
    struct bytes name = bytes_of(text, strcspn(text, " \t\r\n"));
    int64_t factor = unit_factor(quantity, name);
    if (!count || !factor || *skip_blanks(text + name.size))
        return false;
    if (!name.size && (in_fraction || (quantity == &quantity_duration && digits)))
        return false;

    uint128 total = digits * (uint128)factor / divisor;
    if (total > INT64_MAX || (digits && !total))
        return false;
    *value = (int64_t)total;
    return true;
}

char *quantity_print(const struct quantity *quantity, int64_t value, struct arena *arena)
{
    const struct unit *unit = quantity->units;
    while (value % unit->factor)
        unit++;
    return arena_format(arena, "%" PRId64 "%.*s", value / unit->factor, (int)strcspn(unit->names, "|"), unit->names);
}
