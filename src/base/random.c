#include "base/random.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>

uint64_t random_u64(void)
{
    uint64_t value;
    randombytes_buf(&value, sizeof value);
    return value;
}

struct uuid random_uuid(void)
{
    uint64_t high = random_u64();
    uint64_t low = random_u64();
    struct uuid uuid;
    snprintf(uuid.text, sizeof uuid.text, "%08" PRIx64 "-%04" PRIx64 "-4%03" PRIx64 "-%04" PRIx64 "-%012" PRIx64,
             high >> 32, (high >> 16) & 0xFFFF, high & 0xFFF, 0x8000 | ((low >> 48) & 0x3FFF), low & 0xFFFFFFFFFFFF);
    return uuid;
}
