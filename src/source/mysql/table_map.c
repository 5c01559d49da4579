#include "source/mysql/table_map.h"

#include "source/mysql/packed.h"

#define MOST_COLUMNS 8192
#define PARTIAL_JSON 1

static void describe_string(struct logged_column *column, struct cursor *meta)
{
    /* Two bits of the real type, which are always set, hold the top of the length, inverted. */
    uint8_t first = cursor_u8(meta);
    unsigned length = cursor_u8(meta) | (~first & 0x30U) << 4;
    column->type = first | 0x30;
    if (column->type == MY_STRING)
        column->prefix = length > UINT8_MAX ? 2 : 1;
    else if ((column->type == MY_ENUM || column->type == MY_SET) && length <= 8)
        column->size = (uint8_t)length;
    else
        cursor_fail(meta);
}

static void describe_decimal(struct logged_column *column, struct cursor *meta)
{
    column->precision = cursor_u8(meta);
    column->scale = cursor_u8(meta);
    if (!column->precision || column->precision > PACKED_MOST_DIGITS || column->scale > column->precision)
        cursor_fail(meta);
    else
        column->size = (uint8_t)packed_decimal_size(column->precision, column->scale);
}

/* Returns false for a type that we do not know, past which `meta` cannot be read. */
static bool describe(struct logged_column *column, struct cursor *meta, bool mariadb)
{
    static const uint8_t sizes[] = {
        [MY_TINY] = 1, [MY_SHORT] = 2,      [MY_INT24] = 3,    [MY_LONG] = 4,      [MY_LONGLONG] = 8,
        [MY_YEAR] = 1, [MY_FLOAT] = 4,      [MY_DOUBLE] = 8,   [MY_DATE] = 3,      [MY_TIMESTAMP] = 4,
        [MY_TIME] = 3, [MY_TIMESTAMP2] = 4, [MY_DATETIME] = 8, [MY_DATETIME2] = 5, [MY_TIME2] = 3,
    };
    column->size = column->type < COUNT_OF(sizes) ? sizes[column->type] : 0;
    switch (column->type) {
    case MY_FLOAT:
    case MY_DOUBLE:
        cursor_u8(meta);
        return true;
    case MY_TIMESTAMP:
    case MY_DATETIME:
    case MY_TIME:
        column->size_unknown = mariadb;
        return true;
    case MY_TIMESTAMP2:
    case MY_DATETIME2:
    case MY_TIME2:
        column->scale = cursor_u8(meta);
        column->size += (column->scale + 1) / 2;
        return column->scale <= 6;
    case MY_DECIMAL:
        describe_decimal(column, meta);
        return true;
    case MY_BIT:
        column->precision = cursor_u8(meta);
        column->precision += 8 * cursor_u8(meta);
        column->size = (column->precision + 7) / 8;
        return true;
    case MY_STRING:
        describe_string(column, meta);
        return true;
    case MY_VARCHAR:
    case MY_VARCHAR_COMPRESSED:
        column->prefix = my_read_fixed(meta, 2) > UINT8_MAX ? 2 : 1;
        return true;
    case MY_BLOB:
    case MY_BLOB_COMPRESSED:
    case MY_GEOMETRY:
    case MY_JSON:
    case MY_VECTOR:
        column->prefix = cursor_u8(meta);
        return column->prefix >= 1 && column->prefix <= 4;
    default:
        return column->size;
    }
}

bool table_map_parse(struct table_map *map, struct bytes description, bool mariadb)
{
    struct cursor in = cursor_over(description);
    struct bytes types = my_read_counted(&in);
    struct cursor meta = cursor_over(my_read_counted(&in));
    map->expands = false;
    map->columns.count = map->json_count = map->unknown_sizes = 0;
    if (in.failed || types.size > MOST_COLUMNS)
        return false;
    for (size_t i = 0; i < types.size; i++) {
        struct logged_column column = {types.data[i]};
        if (!describe(&column, &meta, mariadb)) {
            map->unknown_sizes++;
            return true;
        }
        map->json_count += column.type == MY_JSON;
        map->expands |=
            column.type == MY_BLOB_COMPRESSED || column.type == MY_VARCHAR_COMPRESSED || column.type == MY_SET;
        map->unknown_sizes += column.size_unknown;
        ARRAY_PUSH(map->columns, column);
    }
    return !meta.failed;
}

static bool match_old_time(struct table_map *map, struct logged_column *column, const struct native *native)
{
    static const uint8_t sizes[][7] = {
        {8, 6, 6, 7, 7, 7, 8}, /* NATIVE_DATETIME */
        {4, 5, 5, 6, 6, 7, 7},
        {3, 4, 4, 5, 5, 5, 6},
    };
    if (native->kind != (column->type == MY_DATETIME ? NATIVE_DATETIME
                         : column->type == MY_TIME   ? NATIVE_TIME
                                                     : NATIVE_TIMESTAMP))
        return false;
    if (column->size_unknown) {
        column->scale = (uint8_t)native->scale;
        column->size = sizes[native->kind - NATIVE_DATETIME][native->scale];
        column->size_unknown = false;
        map->unknown_sizes--;
    }
    return column->scale == native->scale;
}

bool table_map_match(struct table_map *map, uint32_t place, const struct native *native)
{
    if (place >= map->columns.count)
        return false;
    struct logged_column *column = &map->columns.items[place];
    switch (column->type) {
    case MY_TIMESTAMP:
    case MY_DATETIME:
    case MY_TIME:
        return match_old_time(map, column, native);
    case MY_VARCHAR_COMPRESSED:
    case MY_VECTOR:
        return native->logged == MY_VARCHAR;
    case MY_BLOB_COMPRESSED:
        return native->logged == MY_BLOB;
    case MY_DECIMAL:
    case MY_BIT:
        if (column->precision != native->size)
            return false;
        break;
    default:
        break;
    }
    return column->type == native->logged && column->scale == native->scale;
}

/* ---- Row images ---- */

struct image_shape image_shape_read(const struct table_map *map, struct cursor *in)
{
    struct image_shape shape = {cursor_bytes(in, (map->columns.count + 7) / 8).data};
    for (size_t i = 0; !in->failed && i < map->columns.count; i++)
        shape.count += my_bit(shape.present, i);
    return shape;
}

HOT struct image_cell read_cell(const struct logged_column *column, struct cursor *in)
{
    size_t size = column->size;
    if (column->prefix)
        size = column->prefix == 1 ? cursor_u8(in) : my_read_fixed(in, column->prefix);
    struct bytes value = cursor_bytes(in, size);
    return (struct image_cell){value.data, (uint32_t)value.size, IMAGE_VALUE};
}

void image_read(const struct table_map *map, struct image_shape shape, struct cursor *in, struct image_cell *cells)
{
    struct cursor row = *in;
    const struct logged_column *columns = map->columns.items;
    size_t count = map->columns.count;
    /* There is a bit for every JSON column, whether the image has it or not. */
    const uint8_t *edited = NULL;
    if (shape.may_edit && my_read_number(&row) & PARTIAL_JSON)
        edited = cursor_bytes(&row, (map->json_count + 7) / 8).data;
    const uint8_t *nulls = cursor_bytes(&row, (shape.count + 7) / 8).data;
    if (UNLIKELY(row.failed))
        count = 0;

    if (shape.count == count && !edited) {
        for (size_t i = 0; i < count; i++)
            cells[i] = my_bit(nulls, i) ? (struct image_cell){.state = IMAGE_NULL} : read_cell(&columns[i], &row);
    } else {
        for (size_t i = 0, present = 0, json = 0; i < count; i++) {
            bool edits = edited && columns[i].type == MY_JSON && my_bit(edited, json++);
            cells[i] = (struct image_cell){.state = my_bit(shape.present, i) ? IMAGE_NULL : IMAGE_MISSING};
            if (cells[i].state == IMAGE_MISSING || my_bit(nulls, present++))
                continue;
            cells[i] = read_cell(&columns[i], &row);
            cells[i].state = edits ? IMAGE_EDITS : IMAGE_VALUE;
        }
    }
    *in = row;
}
