#include "cli/display.h"

#include <stdio.h>
#include <wchar.h>

#include "base/log.h"
#include "base/utf8.h"

#define GRID_CELL_LIMIT 80
#define ELLIPSIS "..."

struct short_text display_count(double count)
{
    static const char *const units[] = {"", "k", "M", "G", "T"};
    size_t unit = 0;
    for (; count >= 999.5 && unit + 1 < COUNT_OF(units); unit++)
        count /= 1000;
    struct short_text out;
    snprintf(out.text, sizeof out.text, "%.*f%s", unit && count < 99.95, count, units[unit]);
    return out;
}

struct short_text display_seconds(double seconds)
{
    struct short_text out;
    int whole = (int)MIN(MAX(seconds, 0), 1e9);
    if (whole < 60)
        snprintf(out.text, sizeof out.text, "%.*fs", whole < 10, MAX(seconds, 0));
    else if (whole < 3600)
        snprintf(out.text, sizeof out.text, "%dm%02ds", whole / 60, whole % 60);
    else
        snprintf(out.text, sizeof out.text, "%dh%02dm", whole / 3600, whole / 60 % 60);
    return out;
}

/* The bytes of the longest prefix of valid UTF-8 that fits in `*cells`, which becomes the cells that it takes. */
static size_t fitting_prefix(const char *text, size_t *cells)
{
    size_t size = 0;
    size_t used = 0;
    mbstate_t state = {0};
    wchar_t character;
    for (int step; (step = (int)mbrtowc(&character, text + size, MB_CUR_MAX, &state)) > 0; size += (size_t)step) {
        size_t width = (size_t)abs(wcwidth(character));
        if (used + width > *cells)
            break;
        used += width;
    }
    *cells = used;
    return size;
}

static char *make_safe(char *text)
{
    utf8_scrub(text);
    log_disarm(text);
    return text;
}

void display_fit(struct buffer *out, const char *text, size_t cells, bool pad)
{
    char *safe = make_safe(text_copy(text));
    size_t used = cells;
    size_t size = fitting_prefix(safe, &used);
    bool cut = safe[size] && cells >= strlen(ELLIPSIS);
    if (cut) {
        used = cells - strlen(ELLIPSIS);
        size = fitting_prefix(safe, &used);
        used += strlen(ELLIPSIS);
    }
    buffer_printf(out, "%.*s%s%*s", (int)size, safe, cut ? ELLIPSIS : "", pad ? (int)(cells - used) : 0, "");
    free(safe);
}

void display_line(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *line = make_safe(text_vformat(format, arguments));
    va_end(arguments);
    puts(line);
    free(line);
}

void display_json(const json_t *json)
{
    json_dumpf(json, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    putchar('\n');
}

void grid_add(struct grid *grid, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    ARRAY_PUSH(grid->cells, make_safe(text_vformat(format, arguments)));
    va_end(arguments);
}

void grid_print(struct grid *grid)
{
    size_t *widths = memory_zeroed(grid->columns, sizeof *widths);
    for (size_t i = 0; i < grid->cells.count; i++) {
        size_t cells = GRID_CELL_LIMIT;
        fitting_prefix(grid->cells.items[i], &cells);
        widths[i % grid->columns] = MAX(widths[i % grid->columns], cells);
    }
    struct buffer line = {0};
    for (size_t i = 0; i < grid->cells.count; i++) {
        display_fit(&line, grid->cells.items[i], widths[i % grid->columns], true);
        buffer_puts(&line, "  ");
        if ((i + 1) % grid->columns)
            continue;
        while (line.size && line.data[line.size - 1] == ' ')
            line.size--;
        puts(buffer_text(&line));
        line.size = 0;
    }
    buffer_free(&line);
    free(widths);
    text_list_clear(&grid->cells);
}
