/* How a table's rows are laid out in the log, and cutting a row image into cells. */
#pragma once

#include "source/mysql/native.h"

struct logged_column {
    uint8_t type;   /* an `enum my_type` */
    uint8_t size;   /* of a value, if that is fixed */
    uint8_t prefix; /* else of the length before it */
    uint8_t precision, scale;
    bool size_unknown; /* MariaDB's old times do not log how many digits they have */
};

/* Zero it to start. */
struct table_map {
    ARRAY(struct logged_column) columns;
    uint32_t json_count;
    bool expands;           /* a value can be far larger than its bytes in the log */
    uint32_t unknown_sizes; /* rows cannot be cut unless this is 0 */
};

/* Reads what follows the names in a table map event. Returns false if that is malformed. */
bool table_map_parse(struct table_map *map, struct bytes description, bool mariadb);
/* Whether the column at `place` has this type. That also settles its size. */
bool table_map_match(struct table_map *map, uint32_t place, const struct native *native);

enum image_state {
    IMAGE_VALUE,
    IMAGE_NULL,
    IMAGE_MISSING,
    IMAGE_DEFAULT, /* missing from an insert, and known */
    IMAGE_EDITS,   /* to the JSON in the old row */
};

struct image_cell {
    const uint8_t *data;
    uint32_t size;
    enum image_state state;
};

static inline struct bytes image_bytes(const struct image_cell *cell)
{
    return bytes_of(cell->data, cell->size);
}

/* Which columns the images of one event have. */
struct image_shape {
    const uint8_t *present; /* a bitmap */
    uint32_t count;
    bool may_edit;
};

struct image_shape image_shape_read(const struct table_map *map, struct cursor *in);
/* Fills a cell for each column of the map. `in` fails if the image is malformed. */
void image_read(const struct table_map *map, struct image_shape shape, struct cursor *in, struct image_cell *cells);
