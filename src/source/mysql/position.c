#include "source/mysql/position.h"

#include <ctype.h>
#include <inttypes.h>

/* Room for files of 256 GiB, and for 67 million of them. */
#define OFFSET_BITS 38

void log_point_free(struct log_point *point)
{
    free(point->file);
    free(point->server);
    gtid_set_free(&point->gtids);
    *point = (struct log_point){0};
}

struct log_point log_point_copy(const struct log_point *point)
{
    struct log_point copy = {text_copy(point->file), text_copy(point->server), point->offset, point->created,
                             point->has_gtids};
    gtid_set_merge(&copy.gtids, &point->gtids);
    return copy;
}

uint64_t log_place(const char *file, uint64_t offset)
{
    const char *dot = strrchr(file, '.');
    return ((uint64_t)strtoull(dot ? dot + 1 : "", NULL, 10) << OFFSET_BITS) + offset;
}

bool log_points_share_files(const struct log_point *a, const struct log_point *b)
{
    return a->file && b->file && text_equal(a->server, b->server);
}

bool log_point_covers(const struct log_point *a, const struct log_point *b)
{
    if (!log_points_share_files(a, b))
        return a->has_gtids && b->has_gtids && gtid_set_covers(&a->gtids, &b->gtids);
    return log_point_place(a) >= log_point_place(b);
}

static bool parse_file(char *text, struct log_point *point)
{
    char *colon = strrchr(text, ':');
    if (!colon || !isdigit((uint8_t)colon[1]))
        return false;
    *colon = 0;
    point->offset = strtoull(colon + 1, &colon, 10);
    text_replace(&point->file, text);
    return !*colon && strchr(text, '.');
}

static bool parse_point(char *text, struct log_point *point)
{
    bool ok = true;
    for (char *part; ok && (part = strsep(&text, ";"));) {
        if (text_starts_with(part, "server="))
            text_replace(&point->server, strchr(part, '=') + 1);
        else if (text_starts_with(part, "created="))
            point->created = (uint32_t)strtoul(strchr(part, '=') + 1, NULL, 10);
        else if (text_starts_with(part, "gtids="))
            ok = point->has_gtids = gtid_set_parse(&point->gtids, strchr(part, '=') + 1);
        else
            ok = parse_file(part, point);
    }
    return ok && log_point_is_set(point);
}

bool log_position_parse(const char *text, struct log_position *position)
{
    *position = (struct log_position){0};
    char *copy = text_copy(text);
    char *rest = copy;
    bool ok = parse_point(strsep(&rest, "|"), &position->end);
    for (char *part; ok && (part = strsep(&rest, "|"));) {
        bool rewinds = text_starts_with(part, "rewind=");
        ok = (rewinds || text_starts_with(part, "hold=")) &&
             parse_point(strchr(part, '=') + 1, rewinds ? &position->rewind : &position->hold);
    }
    free(copy);
    return ok;
}

static void print_point(struct buffer *out, const char *label, const struct log_point *point)
{
    if (!point || !log_point_is_set(point))
        return;
    buffer_puts(out, label);
    if (point->file)
        buffer_printf(out, "%s:%" PRIu64, point->file, point->offset);
    if (point->file && point->server)
        buffer_printf(out, ";server=%s", point->server);
    if (point->file && point->created)
        buffer_printf(out, ";created=%u", point->created);
    if (point->has_gtids) {
        buffer_puts(out, point->file ? ";gtids=" : "gtids=");
        gtid_set_print(&point->gtids, out);
    }
}

char *log_position_text(const struct log_point *end, const struct log_point *rewind, const struct log_point *hold)
{
    struct buffer text = {0};
    print_point(&text, "", end);
    print_point(&text, "|rewind=", rewind);
    print_point(&text, "|hold=", hold);
    return buffer_text(&text);
}

void log_position_free(struct log_position *position)
{
    log_point_free(&position->end);
    log_point_free(&position->rewind);
    log_point_free(&position->hold);
}

bool log_position_covers(const char *a, const char *b)
{
    struct log_position first;
    struct log_position second = {0};
    bool covers =
        log_position_parse(a, &first) && log_position_parse(b, &second) && log_point_covers(&first.end, &second.end);
    log_position_free(&first);
    log_position_free(&second);
    return covers;
}
