#include "source/mysql/gtid.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <sodium.h>

#include "db/mysql/wire.h"

#define UUID_TEXT_SIZE 36
#define TAGGED_FORMAT 1

void gtid_set_free(struct gtid_set *set)
{
    for (size_t i = 0; i < set->runs.count; i++)
        free(set->runs.items[i].ranges.items);
    free(set->runs.items);
    *set = (struct gtid_set){0};
}

/* Where the origin's run is, or would be. */
static size_t place_of(const struct gtid_set *set, const struct gtid_origin *origin, bool *found)
{
    size_t low = 0;
    for (size_t high = set->runs.count; low < high;) {
        size_t middle = (low + high) / 2;
        int order = memcmp(&set->runs.items[middle].origin, origin, sizeof *origin);
        if (order == 0) {
            *found = true;
            return middle;
        }
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    *found = false;
    return low;
}

static const struct gtid_run *find_run(const struct gtid_set *set, const struct gtid_origin *origin)
{
    bool found;
    size_t place = place_of(set, origin, &found);
    return found ? &set->runs.items[place] : NULL;
}

/* The first range that does not end before `number`. */
static size_t range_reaching(const struct gtid_run *run, uint64_t number)
{
    size_t low = 0;
    for (size_t high = run->ranges.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (run->ranges.items[middle].last < number)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct gtid_run *add_range(struct gtid_set *set, const struct gtid_origin *origin, struct gtid_range range)
{
    bool found;
    size_t place = place_of(set, origin, &found);
    if (!found) {
        ARRAY_PUSH(set->runs, (struct gtid_run){0});
        memmove(set->runs.items + place + 1, set->runs.items + place,
                (set->runs.count - 1 - place) * sizeof *set->runs.items);
        set->runs.items[place] = (struct gtid_run){.origin = *origin};
    }
    struct gtid_run *run = &set->runs.items[place];
    size_t first = range_reaching(run, range.first ? range.first - 1 : 0);
    size_t end = first;
    for (; end < run->ranges.count; end++) {
        struct gtid_range next = run->ranges.items[end];
        if (next.first > range.last && next.first - range.last > 1)
            break;
        range = (struct gtid_range){MIN(range.first, next.first), MAX(range.last, next.last)};
    }
    size_t after = run->ranges.count - end;
    if (first == end)
        ARRAY_PUSH(run->ranges, range);
    memmove(run->ranges.items + first + 1, run->ranges.items + end, after * sizeof range);
    run->ranges.items[first] = range;
    run->ranges.count = first + 1 + after;
    return run;
}

void gtid_set_add(struct gtid_set *set, const struct gtid *gtid)
{
    bool is_domain = gtid->origin.is_domain;
    struct gtid_run *run =
        add_range(set, &gtid->origin, (struct gtid_range){is_domain ? 0 : gtid->number, gtid->number});
    run->server = gtid->server;
    if (is_domain) /* outside strict mode numbers can fall, and the server resumes after the last one logged */
        run->ranges.items[0].last = gtid->number;
}

static bool has_range(const struct gtid_run *run, struct gtid_range range)
{
    size_t i = run ? range_reaching(run, range.last) : 0;
    return run && i < run->ranges.count && run->ranges.items[i].first <= range.first;
}

void gtid_set_merge(struct gtid_set *set, const struct gtid_set *other)
{
    for (size_t i = 0; i < other->runs.count; i++) {
        const struct gtid_run *run = &other->runs.items[i];
        for (size_t k = 0; k < run->ranges.count; k++)
            if (!has_range(find_run(set, &run->origin), run->ranges.items[k]))
                add_range(set, &run->origin, run->ranges.items[k])->server = run->server;
    }
}

bool gtid_set_has(const struct gtid_set *set, const struct gtid *gtid)
{
    return has_range(find_run(set, &gtid->origin), (struct gtid_range){gtid->number, gtid->number});
}

bool gtid_set_covers(const struct gtid_set *a, const struct gtid_set *b)
{
    for (size_t i = 0; i < b->runs.count; i++) {
        const struct gtid_run *run = &b->runs.items[i];
        for (size_t k = 0; k < run->ranges.count; k++)
            if (!has_range(find_run(a, &run->origin), run->ranges.items[k]))
                return false;
    }
    return true;
}

bool gtid_set_overlaps(const struct gtid_set *a, const struct gtid_set *b)
{
    for (size_t i = 0; i < b->runs.count; i++) {
        const struct gtid_run *run = &b->runs.items[i];
        const struct gtid_run *other = find_run(a, &run->origin);
        for (size_t k = 0; other && k < run->ranges.count; k++) {
            size_t place = range_reaching(other, run->ranges.items[k].first);
            if (place < other->ranges.count && other->ranges.items[place].first <= run->ranges.items[k].last)
                return true;
        }
    }
    return false;
}

/* ---- Text ---- */

static bool parse_number(const char **at, uint64_t limit, uint64_t *number)
{
    if (!isdigit((uint8_t) * *at))
        return false;
    char *end;
    errno = 0;
    *number = strtoull(*at, &end, 10);
    *at = end;
    return !errno && *number <= limit;
}

static bool skip(const char **at, char expected)
{
    bool found = **at == expected;
    *at += found;
    return found;
}

static bool set_tag(struct gtid_origin *origin, struct bytes tag)
{
    memset(origin->tag, 0, sizeof origin->tag);
    for (size_t i = 0; i < tag.size; i++) {
        if (i == GTID_TAG_LIMIT || !(isalpha(tag.data[i]) || tag.data[i] == '_' || (i && isdigit(tag.data[i]))))
            return false;
        origin->tag[i] = (char)tolower(tag.data[i]);
    }
    return true;
}

static bool parse_ranges(struct gtid_set *set, struct gtid_origin *origin, const char **at)
{
    while (skip(at, ':')) {
        struct gtid_range range;
        if (!isdigit((uint8_t) * *at)) {
            size_t size = strcspn(*at, ":");
            if (!size || !(*at)[size] || !set_tag(origin, bytes_of(*at, size)))
                return false;
            *at += size;
            continue;
        }
        if (!parse_number(at, INT64_MAX, &range.first))
            return false;
        range.last = range.first;
        if ((skip(at, '-') && !parse_number(at, INT64_MAX, &range.last)) || range.last < range.first)
            return false;
        add_range(set, origin, range);
        uint64_t owner;
        if (skip(at, '#') && !parse_number(at, UINT64_MAX, &owner))
            return false;
    }
    return true;
}

static bool parse_run(struct gtid_set *set, const char **at)
{
    struct gtid gtid = {0};
    size_t size;
    if (strnlen(*at, UUID_TEXT_SIZE + 1) > UUID_TEXT_SIZE && (*at)[UUID_TEXT_SIZE] == ':' &&
        sodium_hex2bin(gtid.origin.uuid, sizeof gtid.origin.uuid, *at, UUID_TEXT_SIZE, "-", &size, NULL) == 0) {
        *at += UUID_TEXT_SIZE;
        return size == sizeof gtid.origin.uuid && parse_ranges(set, &gtid.origin, at);
    }
    uint64_t domain;
    uint64_t server;
    if (!parse_number(at, UINT32_MAX, &domain) || !skip(at, '-') || !parse_number(at, UINT32_MAX, &server) ||
        !skip(at, '-') || !parse_number(at, UINT64_MAX, &gtid.number))
        return false;
    gtid.origin.is_domain = true;
    gtid.origin.domain = (uint32_t)domain;
    gtid.server = (uint32_t)server;
    gtid_set_add(set, &gtid);
    return true;
}

bool gtid_set_parse(struct gtid_set *set, const char *text)
{
    while (*(text += strspn(text, ", \n")))
        if (!parse_run(set, &text) || (*text && !strchr(", \n", *text)))
            return false;
    return true;
}

void gtid_set_print(const struct gtid_set *set, struct buffer *out)
{
    for (size_t i = 0; i < set->runs.count; i++) {
        const struct gtid_run *run = &set->runs.items[i];
        buffer_puts(out, i ? "," : "");
        if (run->origin.is_domain) {
            buffer_printf(out, "%u-%u-%" PRIu64, run->origin.domain, run->server, run->ranges.items[0].last);
            continue;
        }
        for (size_t k = 0; k < sizeof run->origin.uuid; k++)
            buffer_printf(out, k >= 4 && k <= 10 && k % 2 == 0 ? "-%02x" : "%02x", run->origin.uuid[k]);
        if (*run->origin.tag)
            buffer_printf(out, ":%s", run->origin.tag);
        for (size_t k = 0; k < run->ranges.count; k++) {
            buffer_printf(out, ":%" PRIu64, run->ranges.items[k].first);
            if (run->ranges.items[k].last > run->ranges.items[k].first)
                buffer_printf(out, "-%" PRIu64, run->ranges.items[k].last);
        }
    }
}

/* ---- Binary ---- */

/* The low bits of the first byte count, in ones, the bytes that follow. */
static uint64_t read_serialized(struct cursor *in)
{
    uint8_t first = cursor_u8(in);
    unsigned more = (unsigned)__builtin_ctz(~(unsigned)first);
    return more == 8 ? cursor_le64(in) : (my_read_fixed(in, more) << 8 | first) >> (more + 1);
}

void gtid_set_encode(const struct gtid_set *set, struct buffer *out)
{
    bool tagged = false;
    for (size_t i = 0; i < set->runs.count; i++)
        tagged = tagged || *set->runs.items[i].origin.tag;
    buffer_le64(out, tagged ? (uint64_t)TAGGED_FORMAT << 56 | set->runs.count << 8 | TAGGED_FORMAT : set->runs.count);
    for (size_t i = 0; i < set->runs.count; i++) {
        const struct gtid_run *run = &set->runs.items[i];
        buffer_append(out, run->origin.uuid, sizeof run->origin.uuid);
        if (tagged) {
            buffer_u8(out, (uint8_t)(strlen(run->origin.tag) << 1));
            buffer_puts(out, run->origin.tag);
        }
        buffer_le64(out, run->ranges.count);
        for (size_t k = 0; k < run->ranges.count; k++) {
            buffer_le64(out, run->ranges.items[k].first);
            buffer_le64(out, run->ranges.items[k].last + 1);
        }
    }
}

bool gtid_set_decode(struct gtid_set *set, struct cursor *in)
{
    uint64_t header = cursor_le64(in);
    bool tagged = header >> 56 == TAGGED_FORMAT;
    for (uint64_t runs = tagged ? header << 8 >> 16 : header; runs && !in->failed; runs--) {
        struct gtid_origin origin = {0};
        memcpy(origin.uuid, cursor_fixed(in, sizeof origin.uuid), sizeof origin.uuid);
        if (tagged && !set_tag(&origin, cursor_bytes(in, read_serialized(in))))
            return false;
        for (uint64_t ranges = cursor_le64(in); ranges; ranges--) {
            uint64_t first = cursor_le64(in);
            uint64_t end = cursor_le64(in);
            if (end <= first || end - 1 > INT64_MAX)
                return false;
            add_range(set, &origin, (struct gtid_range){first, end - 1});
        }
    }
    return !in->failed;
}

/* After a version, a size and the last field that matters come numbered fields: flags, uuid, number and tag. */
bool gtid_decode_tagged(struct gtid *gtid, struct cursor *in)
{
    for (int skipped = 0; skipped < 3; skipped++)
        read_serialized(in);
    bool ok = read_serialized(in) == 0;
    read_serialized(in);
    ok = ok && read_serialized(in) == 1;
    for (size_t i = 0; i < sizeof gtid->origin.uuid; i++)
        gtid->origin.uuid[i] = (uint8_t)read_serialized(in);
    ok = ok && read_serialized(in) == 2;
    gtid->number = read_serialized(in) >> 1; /* the low bit is the sign */
    return ok && read_serialized(in) == 3 && set_tag(&gtid->origin, cursor_bytes(in, read_serialized(in))) &&
           !in->failed;
}
