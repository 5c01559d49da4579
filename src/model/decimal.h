/* Powers of ten, for scaling decimals. */
#pragma once

#include "base/bytes.h"

extern const uint64_t powers_of_ten[20];

/* For exponents from 0 to 38. */
static inline int128 power_of_ten(int exponent)
{
    return exponent < 20 ? powers_of_ten[exponent] : (int128)powers_of_ten[19] * powers_of_ten[exponent - 19];
}
