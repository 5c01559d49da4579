/* Text for a terminal. Names and values come from users, so none of their control characters get through. */
#pragma once

#include "base/buffer.h"
#include "base/json.h"

struct short_text {
    char text[24];
};

struct short_text display_count(double count);     /* as "1.2M" */
struct short_text display_seconds(double seconds); /* as "3m05s" */

/* Appends `text`, cut to `cells` terminal cells, and with `pad` filled up to them. */
void display_fit(struct buffer *out, const char *text, size_t cells, bool pad);
/* Prints a line to standard output. */
void display_line(const char *format, ...) PRINTF_LIKE(1, 2);
void display_json(const json_t *json);

/* Aligned columns. Set `columns` and zero the rest, then add the heading and each row, cell by cell. */
struct grid {
    size_t columns;
    text_list cells;
};

void grid_add(struct grid *grid, const char *format, ...) PRINTF_LIKE(2, 3);
/* Also frees the cells. */
void grid_print(struct grid *grid);
