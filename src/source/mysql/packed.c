#include "source/mysql/packed.h"

void packed_decimal_print(struct buffer *out, const uint8_t *bytes, unsigned precision, unsigned scale)
{
    struct packed_decimal decimal = packed_decimal_over(bytes, precision, scale);
    uint32_t group;
    if (decimal.inverted)
        buffer_u8(out, '-');
    size_t start = out->size;
    while (decimal.whole) {
        int digits = (int)packed_decimal_next(&decimal, &group);
        if (out->size > start || group)
            buffer_printf(out, "%0*u", out->size > start ? digits : 1, group);
    }
    buffer_puts(out, out->size > start ? "" : "0");
    buffer_puts(out, scale ? "." : "");
    for (int digits; (digits = (int)packed_decimal_next(&decimal, &group));)
        buffer_printf(out, "%0*u", digits, group);
}
