#include "iceberg/transform.h"

#define HOUR_US (DAY_US / 24)
#define ERA_DAYS 146097          /* 400 years */
#define EPOCH_DAY_IN_ERAS 719468 /* 1970-01-01, counted from 0000-03-01 */

static inline uint32_t rotate(uint32_t value, unsigned bits)
{
    return value << bits | value >> (32 - bits);
}

static inline uint32_t scramble(uint32_t block)
{
    return rotate(block * 0xCC9E2D51U, 15) * 0x1B873593U;
}

static inline uint32_t murmur3(const uint8_t *data, size_t size)
{
    uint32_t hash = 0;
    size_t at = 0;
    for (; size - at >= 4; at += 4)
        hash = rotate(hash ^ scramble(load_le32(data + at)), 13) * 5 + 0xE6546B64U;
    uint32_t tail = 0;
    for (size_t i = size; i-- > at;)
        tail = tail << 8 | data[i];
    hash ^= scramble(tail) ^ (uint32_t)size;
    hash = (hash ^ hash >> 16) * 0x85EBCA6BU;
    hash = (hash ^ hash >> 13) * 0xC2B2AE35U;
    return hash ^ hash >> 16;
}

uint32_t transform_hash(struct bytes bytes)
{
    return murmur3(bytes.data, bytes.size);
}

struct type transform_result(enum transform transform, struct type source)
{
    if (transform == TRANSFORM_IDENTITY || transform == TRANSFORM_TRUNCATE)
        return source;
    return (struct type){.kind = transform == TRANSFORM_DAY ? TYPE_DATE : TYPE_INT};
}

static inline int64_t floor_divide(int64_t number, int64_t divisor)
{
    return number / divisor - (number % divisor < 0);
}

/* Years start in March here, so that a leap day comes last. */
static inline int64_t months_since_epoch(int64_t days)
{
    int64_t era = floor_divide(days + EPOCH_DAY_IN_ERAS, ERA_DAYS);
    uint32_t day_of_era = (uint32_t)(days + EPOCH_DAY_IN_ERAS - era * ERA_DAYS);
    uint32_t year = (day_of_era - day_of_era / 1460 + day_of_era / 36524 - day_of_era / (ERA_DAYS - 1)) / 365;
    uint32_t day_of_year = day_of_era - (year * 365 + year / 4 - year / 100);
    return (era * 400 + year - 1970) * 12 + (day_of_year * 5 + 2) / 153 + 2;
}

static inline int64_t bucket_of(uint32_t hash, uint32_t buckets)
{
    return (hash & INT32_MAX) % buckets;
}

static inline bool apply_to_number(struct partition_term term, enum type_kind kind, int64_t *number)
{
    if (term.transform == TRANSFORM_BUCKET) {
        *number = bucket_of(murmur3((const uint8_t *)number, sizeof *number), term.parameter);
    } else if (term.transform == TRANSFORM_TRUNCATE) {
        int64_t rest = *number % term.parameter;
        return !__builtin_sub_overflow(*number, rest < 0 ? rest + term.parameter : rest, number) &&
               (kind == TYPE_LONG || *number >= INT32_MIN);
    } else if (term.transform == TRANSFORM_HOUR) {
        *number = floor_divide(*number, HOUR_US);
    } else if (term.transform != TRANSFORM_IDENTITY) {
        int64_t days = kind == TYPE_DATE ? *number : floor_divide(*number, DAY_US);
        *number = term.transform == TRANSFORM_DAY ? days : months_since_epoch(days);
        *number = term.transform == TRANSFORM_YEAR ? floor_divide(*number, 12) : *number;
    }
    return true;
}

static bool truncate_decimal(uint32_t width, struct type type, int128 *unscaled)
{
    int128 rest = *unscaled % width;
    *unscaled -= rest < 0 ? rest + width : rest;
    int128 limit = 1;
    for (unsigned digit = 0; rest < 0 && digit < type.precision; digit++)
        limit *= 10;
    return rest >= 0 || *unscaled > -limit;
}

static struct bytes truncate_bytes(uint32_t width, enum type_kind kind, struct bytes value)
{
    if (kind == TYPE_BINARY)
        return bytes_of(value.data, MIN(value.size, width));
    size_t size = 0;
    for (size_t characters = 0; size < value.size; size++)
        if ((value.data[size] & 0xC0) != 0x80 && ++characters > width)
            break;
    return bytes_of(value.data, size);
}

static inline bool apply(struct partition_term term, const struct column *column, uint32_t row, struct level_room *room,
                         struct bytes *value)
{
    enum type_kind kind = column->type.kind;
    if (kind == TYPE_FLOAT) {
        float real;
        memcpy(&real, column_bytes(column, row).data, sizeof real);
        *value = level_value_of_real(real, room);
    } else if (kind == TYPE_DOUBLE) {
        double real;
        memcpy(&real, column_bytes(column, row).data, sizeof real);
        *value = level_value_of_real(real, room);
    } else if (kind == TYPE_DECIMAL) {
        int128 unscaled = column_decimal(column, row);
        if (term.transform == TRANSFORM_TRUNCATE && !truncate_decimal(term.parameter, column->type, &unscaled))
            return false;
        *value = level_value_of_decimal(unscaled, room);
    } else if (column->width) {
        int64_t number = column->width == 8   ? column_i64(column, row)
                         : column->width == 4 ? column_i32(column, row)
                                              : column->slots[row];
        bool ok = apply_to_number(term, kind, &number);
        *value = level_value_of_number(number, room);
        return ok;
    } else {
        *value = column_bytes(column, row);
        if (term.transform == TRANSFORM_TRUNCATE)
            *value = truncate_bytes(term.parameter, kind, *value);
    }
    if (term.transform == TRANSFORM_BUCKET)
        *value = level_value_of_number(bucket_of(transform_hash(*value), term.parameter), room);
    return true;
}

bool transform_apply(struct partition_term term, const struct column *column, uint32_t first, uint32_t count,
                     struct level_room *rooms, struct bytes *values)
{
    for (uint32_t i = 0; i < count; i++) {
        values[i] = (struct bytes){0};
        if (column->cells[first + i] == CELL_VALUE && !apply(term, column, first + i, &rooms[i], &values[i]))
            return false;
    }
    return true;
}
