#include "iceberg/tuple.h"

#include <inttypes.h>
#include <math.h>

#include "iceberg/spec_json.h"

/* The fewest bytes that hold every value of this many digits, and a sign. */
static unsigned decimal_size(struct type type)
{
    return (unsigned)ceil((type.precision * log2(10) + 1) / 8);
}

static bool is_real(struct type type)
{
    return type.kind == TYPE_FLOAT || type.kind == TYPE_DOUBLE;
}

static bool is_whole_number(struct type type)
{
    return type_width(type) && !is_real(type) && type.kind != TYPE_DECIMAL;
}

static struct cursor values_of(const struct partition_spec *spec, struct bytes partition)
{
    struct cursor values = cursor_over(partition);
    cursor_bytes(&values, spec->signature.size);
    return values;
}

static void describe_type(const struct partition_level *level, struct buffer *out)
{
    struct type type = level->type;
    if (type.kind == TYPE_DECIMAL)
        buffer_printf(out,
                      "{\"type\":\"fixed\",\"name\":\"decimal_%" PRId64 "\",\"size\":%u,\"logicalType\":\"decimal\","
                      "\"precision\":%u,\"scale\":%u}",
                      level->id, decimal_size(type), type.precision, type.scale);
    else if (type.kind == TYPE_DATE)
        buffer_puts(out, "{\"type\":\"int\",\"logicalType\":\"date\"}");
    else if (type.kind == TYPE_TIMESTAMP || type.kind == TYPE_TIMESTAMPTZ)
        buffer_printf(out, "{\"type\":\"long\",\"logicalType\":\"timestamp-micros\",\"adjust-to-utc\":%s}",
                      type.kind == TYPE_TIMESTAMPTZ ? "true" : "false");
    else
        buffer_printf(out, "\"%s\"", type.kind == TYPE_BINARY ? "bytes" : type_name(type).text);
}

void tuple_describe(const struct partition_spec *spec, struct buffer *out)
{
    for (size_t i = 0; i < spec->count; i++) {
        const struct partition_level *level = &spec->levels[i];
        char *name = spec_json_safe_name(level->name, level->id);
        buffer_printf(out, "%s{\"name\":\"%s\",\"type\":[\"null\",", i ? "," : "", name);
        describe_type(level, out);
        buffer_printf(out, "],\"default\":null,\"field-id\":%" PRId64 "}", level->id);
        free(name);
    }
}

/* In Iceberg's single-value serialization, which for a float or a double is also Avro's. */
static struct bytes serialize(struct type type, struct bytes value, struct level_room *room)
{
    if (type.kind == TYPE_FLOAT) {
        float real = (float)level_value_real(value);
        return bytes_of(memcpy(room->bytes, &real, sizeof real), sizeof real);
    }
    if (!is_whole_number(type) && !is_real(type))
        return value;
    int64_t number = level_value_number(value);
    return bytes_of(memcpy(room->bytes, &number, sizeof number), type_width(type));
}

static void encode_value(struct type type, struct bytes value, struct buffer *out)
{
    struct level_room room;
    if (type.kind == TYPE_BOOL) {
        buffer_u8(out, level_value_number(value) != 0);
    } else if (is_whole_number(type)) {
        avro_put_long(out, level_value_number(value));
    } else if (is_real(type)) {
        buffer_append(out, serialize(type, value, &room).data, type_width(type));
    } else if (type.kind == TYPE_DECIMAL) {
        int128 unscaled = level_value_decimal(value);
        for (unsigned byte = decimal_size(type); byte-- > 0;)
            buffer_u8(out, (uint8_t)(unscaled >> 8 * byte));
    } else {
        avro_put_bytes(out, value);
    }
}

void tuple_encode(const struct partition_spec *spec, struct bytes partition, struct buffer *out)
{
    struct cursor values = values_of(spec, partition);
    for (size_t i = 0; i < spec->count; i++) {
        struct bytes value = level_value_take(&values);
        if (avro_put_optional(out, value.data))
            encode_value(spec->levels[i].type, value, out);
    }
}

static bool decode_value(struct type type, const struct avro_value *field, struct level_room *room, struct bytes *value)
{
    struct bytes stored = field->bytes;
    if (field->kind != (is_whole_number(type) ? AVRO_NUMBER : AVRO_BYTES))
        return field->kind == AVRO_NULL;
    if (is_whole_number(type)) {
        *value = level_value_of_number(type.kind == TYPE_BOOL ? field->number != 0 : field->number, room);
    } else if (type.kind == TYPE_DECIMAL) {
        *value = level_value_of_decimal(level_value_decimal(stored), room);
        return stored.size <= sizeof(int128) && value->size <= decimal_size(type);
    } else if (!is_real(type)) {
        *value = stored.size ? stored : bytes_of("", 0);
    } else if (stored.size == sizeof(float)) {
        float real;
        memcpy(&real, stored.data, sizeof real);
        *value = level_value_of_real(real, room);
    } else if (stored.size == type_width(type)) {
        double real;
        memcpy(&real, stored.data, sizeof real);
        *value = level_value_of_real(real, room);
    }
    return value->data;
}

bool tuple_decode(const struct partition_spec *spec, const struct avro_value *record, struct buffer *partition)
{
    if (record->count != spec->count)
        return false;
    buffer_append(partition, spec->signature.data, spec->signature.size);
    for (size_t i = 0; i < spec->count; i++) { /* by position, as tables from format version 1 may have other ids */
        struct level_room room;
        struct bytes value = {0};
        if (!spec->levels[i].is_void && !decode_value(spec->levels[i].type, &record->items[i], &room, &value))
            return false;
        level_value_put(partition, value);
    }
    return true;
}

/* ---- Summaries ---- */

struct summary {
    bool has_null, has_nan;
    struct bytes lower, upper;
};

static bool is_less(struct type type, struct bytes a, struct bytes b)
{
    if (type.kind == TYPE_DECIMAL)
        return level_value_decimal(a) < level_value_decimal(b);
    if (is_real(type) && level_value_number(a) < 0 && level_value_number(b) < 0)
        return bytes_compare(a, b) > 0; /* the bits of negative ones rise as they fall */
    return bytes_compare(a, b) < 0;
}

static void include(struct summary *summary, struct type type, struct bytes value)
{
    if (!value.data) {
        summary->has_null = true;
    } else if (is_real(type) && isnan(level_value_real(value))) {
        summary->has_nan = true;
    } else {
        if (!summary->lower.data || is_less(type, value, summary->lower))
            summary->lower = value;
        if (!summary->upper.data || is_less(type, summary->upper, value))
            summary->upper = value;
    }
}

static void put_bound(struct type type, struct bytes value, struct buffer *out)
{
    struct level_room room;
    if (avro_put_optional(out, value.data))
        avro_put_bytes(out, serialize(type, value, &room));
}

void tuple_summarize(const struct partition_spec *spec, const struct bytes *partitions, size_t count,
                     struct buffer *out)
{
    struct summary *summaries = memory_zeroed(spec->count, sizeof *summaries);
    for (size_t k = 0; k < count; k++) {
        struct cursor values = values_of(spec, partitions[k]);
        for (size_t i = 0; i < spec->count; i++)
            include(&summaries[i], spec->levels[i].type, level_value_take(&values));
    }
    avro_put_optional(out, true);
    if (spec->count)
        avro_put_long(out, (int64_t)spec->count);
    for (size_t i = 0; i < spec->count; i++) {
        buffer_u8(out, summaries[i].has_null);
        avro_put_optional(out, true);
        buffer_u8(out, summaries[i].has_nan);
        put_bound(spec->levels[i].type, summaries[i].lower, out);
        put_bound(spec->levels[i].type, summaries[i].upper, out);
    }
    avro_put_long(out, 0);
    free(summaries);
}

void tuple_copy_summaries(const struct avro_value *summaries, struct buffer *out)
{
    if (!avro_put_optional(out, summaries->kind == AVRO_ARRAY))
        return;
    if (summaries->count)
        avro_put_long(out, (int64_t)summaries->count);
    for (size_t i = 0; i < summaries->count; i++) {
        const struct avro_value *summary = &summaries->items[i];
        const struct avro_value *has_null = avro_field(summary, 509, AVRO_NUMBER);
        const struct avro_value *has_nan = avro_field(summary, 518, AVRO_NUMBER);
        buffer_u8(out, has_null->kind == AVRO_NULL || has_null->number);
        if (avro_put_optional(out, has_nan->kind != AVRO_NULL))
            buffer_u8(out, has_nan->number != 0);
        for (int32_t id = 510; id <= 511; id++) {
            const struct avro_value *bound = avro_field(summary, id, AVRO_BYTES);
            if (avro_put_optional(out, bound->kind != AVRO_NULL))
                avro_put_bytes(out, bound->bytes);
        }
    }
    avro_put_long(out, 0);
}
