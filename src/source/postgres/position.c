#include "source/postgres/position.h"

uint64_t lsn_parse(const char *text)
{
    char *end;
    uint64_t high = strtoull(text, &end, 16);
    if (end == text || *end != '/')
        return 0;
    uint64_t low = strtoull(end + 1, NULL, 16);
    return high > UINT32_MAX || low > UINT32_MAX ? 0 : high << 32 | low;
}

struct position position_parse(const char *text)
{
    const char *colon = text ? strchr(text, ':') : NULL;
    if (!colon)
        return (struct position){0};
    return (struct position){(uint32_t)strtoul(text, NULL, 10), lsn_parse(colon + 1)};
}

char *position_text(struct position position)
{
    return text_format("%u:" LSN_FORMAT, position.timeline, LSN_PARTS(position.lsn));
}

bool position_covers(const char *a, const char *b)
{
    return position_parse(a).lsn >= position_parse(b).lsn;
}

bool position_in_history(struct position position, const char *history)
{
    for (const char *line = history; line; line = strchr(line + (*line == '\n'), '\n')) {
        char *rest;
        if (strtoul(line, &rest, 10) == position.timeline)
            return lsn_parse(rest) >= position.lsn;
    }
    return false;
}

/* The stream's ids have 32 bits and wrap around. Those of one copy are far less than half a turn from its snapshot. */
bool snapshot_sees(const char *snapshot, uint64_t transaction)
{
    const char *colon = strchr(snapshot, ':');
    if (!colon)
        return false;
    char *at;
    uint32_t first_unseen = (uint32_t)strtoull(colon + 1, &at, 10);
    if ((int32_t)((uint32_t)transaction - first_unseen) >= 0)
        return false;
    while (*at && at[1])
        if ((uint32_t)strtoull(at + 1, &at, 10) == (uint32_t)transaction)
            return false;
    return true;
}
