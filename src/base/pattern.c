#include "base/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8

#include <ctype.h>
#include <fnmatch.h>
#include <locale.h>
#include <pcre2.h>
#include <pthread.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/log.h"
#include "base/utf8.h"

#define LONGEST_PATTERN 4096
#define LONGEST_PROBLEM 160
#define MOST_WILDCARDS 10000
#define DFA_STATES 200000

/* A regex or, without one, a glob. */
struct wildcard {
    const char *text;
    pcre2_code *regex;
    bool any_space;
    const char *space_glob, *name_glob;
    size_t tag;
};

struct name_tag {
    size_t tag;
    const char *space; /* if set, the only one that it means, though "a.b".c and a."b.c" have one text */
    const struct name_tag *next;
};

static bool add_regex(struct pattern_set *set, const char *pattern, size_t tag, struct error *err)
{
    size_t size = strlen(pattern);
    if (size < 3 || pattern[size - 1] != '/')
        return error_set(err, ERROR_USAGE, "a regex stands between two slashes, as /public\\.log_\\d+/");

    int code;
    size_t offset;
    uint32_t flags = PCRE2_ANCHORED | PCRE2_ENDANCHORED | PCRE2_DOTALL | PCRE2_UTF;
    pcre2_code *regex = pcre2_compile((PCRE2_SPTR)pattern + 1, size - 2, flags, &code, &offset, NULL);
    if (!regex) {
        PCRE2_UCHAR problem[LONGEST_PROBLEM];
        pcre2_get_error_message(code, problem, sizeof problem);
        return error_set(err, ERROR_USAGE, "%s, at byte %zu of the regex", (const char *)problem, offset + 1);
    }
    struct wildcard *wildcard = arena_alloc(&set->arena, 1, sizeof *wildcard);
    *wildcard = (struct wildcard){.text = arena_text(&set->arena, pattern),
                                  .regex = regex,
                                  .any_space = !strstr(pattern, "\\.") && !strstr(pattern, "[.]"),
                                  .tag = tag};
    ARRAY_PUSH(set->wildcards, wildcard);
    return true;
}

/* A schema's or table's part of a pattern, without quotes: as it reads, and escaped for fnmatch(). */
struct part {
    char *plain, *glob;
    bool wild, has_bare_dot;
};

/* Reads up to the end or, with `dot_ends`, an unquoted dot. */
static bool read_part(const char **at, bool dot_ends, struct arena *arena, struct part *part, struct error *err)
{
    size_t room = strlen(*at) + 1;
    *part = (struct part){arena_alloc(arena, room, 1), arena_alloc(arena, room, 2), false};
    char *plain = part->plain, *glob = part->glob;
    const char *start = *at, *next = *at;
    bool quoted = false;
    for (; *next && (quoted || !dot_ends || *next != '.'); next++) {
        if (*next == '"' && !(quoted && next[1] == '"')) {
            quoted = !quoted;
            continue;
        }
        next += *next == '"'; /* a doubled quote is one quote */
        if (!quoted && *next == ',')
            return error_set(err, ERROR_USAGE,
                             "it holds a comma. Repeat the flag or write a list, as [a, b]; "
                             "if the comma is part of a name, put that name in double quotes");
        if (*next == '\\' || (quoted && strchr("*?[", *next)))
            *glob++ = '\\';
        part->wild |= !quoted && strchr("*?[", *next);
        part->has_bare_dot |= !quoted && *next == '.';
        *glob++ = *plain++ = *next;
    }
    *at = next;
    if (quoted)
        return error_set(err, ERROR_USAGE, "a double quote is not closed");
    if (plain == part->plain)
        return error_set(err, ERROR_USAGE, "a name is missing. Write schema.table, with * for any");
    if (isspace((uint8_t)start[0]) || isspace((uint8_t)next[-1]))
        return error_set(err, ERROR_USAGE, "a name begins or ends with a space. Remove it, or use double quotes");
    return true;
}

static bool add_name_or_glob(struct pattern_set *set, const char *pattern, size_t tag, struct error *err)
{
    struct part space = {0}, name;
    const char *at = pattern;
    if (!read_part(&at, true, &set->arena, &name, err))
        return false;
    if (*at++ == '.') {
        space = name;
        if (!read_part(&at, false, &set->arena, &name, err))
            return false;
    }

    /* A glob is also kept as a name, so that a table called a[1] is matched by its own name. */
    char *text = space.plain ? arena_format(&set->arena, "%s.%s", space.plain, name.plain) : name.plain;
    struct name_tag *entry = arena_alloc(&set->arena, 1, sizeof *entry);
    *entry = (struct name_tag){tag, name.has_bare_dot ? NULL : space.plain,
                               map_put(space.plain ? &set->qualified : &set->bare, bytes_of_text(text), entry)};
    if (!space.wild && !name.wild) {
        ARRAY_PUSH(set->names, (struct plain_name){space.plain, name.plain, text, tag});
        return true;
    }
    struct wildcard *wildcard = arena_alloc(&set->arena, 1, sizeof *wildcard);
    *wildcard =
        (struct wildcard){.any_space = !space.glob, .space_glob = space.glob, .name_glob = name.glob, .tag = tag};
    ARRAY_PUSH(set->wildcards, wildcard);
    return true;
}

bool pattern_set_add(struct pattern_set *set, const char *pattern, size_t tag, struct error *err)
{
    if (strlen(pattern) > LONGEST_PATTERN)
        return error_set(err, ERROR_USAGE, "a pattern may hold at most %d bytes. Split it", LONGEST_PATTERN);
    if (!(pattern[0] == '/' ? add_regex(set, pattern, tag, err) : add_name_or_glob(set, pattern, tag, err)))
        return error_wrap(err, "the pattern '%.200s'", pattern);
    ARRAY_PUSH(set->written, (struct written_pattern){arena_text(&set->arena, pattern), tag});
    return set->wildcards.count <= MOST_WILDCARDS ||
           error_set(err, ERROR_USAGE, "there may be at most %d globs and regexes", MOST_WILDCARDS);
}

static locale_t utf8_locale;

static void load_utf8_locale(void)
{
    utf8_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

/* fnmatch() follows the thread's locale, and '?' should take a whole character. */
static bool glob_matches(const char *glob, const char *text)
{
    if (strcmp(glob, "*") == 0)
        return true;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_utf8_locale);
    locale_t before = uselocale(utf8_locale);
    bool matches = fnmatch(glob, text, 0) == 0;
    uselocale(before);
    return matches;
}

static bool regex_matches(const struct wildcard *wildcard, const char *name)
{
    char *text = text_copy(name);
    utf8_scrub(text); /* PCRE2 would refuse the whole name for one byte */
    pcre2_match_data *data = pcre2_match_data_create(1, NULL);
    int result = pcre2_match(wildcard->regex, (PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, 0, 0, data, NULL);
    /* Where backtracking gives up, this way needs none. A table that its pattern missed could go out unmasked. */
    if (result < PCRE2_ERROR_NOMATCH) {
        int *states = memory_zeroed(DFA_STATES, sizeof *states);
        result = pcre2_dfa_match(wildcard->regex, (PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, 0, 0, data, NULL, states,
                                 DFA_STATES);
        free(states);
        /* It gives the longest match, and may overlook that this must reach the end. */
        if (result >= 0 && text[pcre2_get_ovector_pointer(data)[1]])
            result = PCRE2_ERROR_NOMATCH;
    }
    pcre2_match_data_free(data);
    if (result < PCRE2_ERROR_NOMATCH) {
        PCRE2_UCHAR problem[LONGEST_PROBLEM];
        pcre2_get_error_message(result, problem, sizeof problem);
        log_failure(text_format("it cannot be decided whether the pattern %.200s matches %.200s: %s. Write it without "
                                "back-references and nested repeats, or list the names",
                                wildcard->text, text, (const char *)problem));
        _exit(EXIT_FAILURE);
    }
    free(text);
    return result >= 0;
}

static bool wildcard_matches(const struct wildcard *wildcard, const char *space, const char *name, const char *whole)
{
    if (wildcard->regex)
        return regex_matches(wildcard, whole) || (wildcard->any_space && regex_matches(wildcard, name));
    return (wildcard->any_space || glob_matches(wildcard->space_glob, space)) &&
           glob_matches(wildcard->name_glob, name);
}

/* The first from `entry` on that means a table of this space. */
static const struct name_tag *first_in(const struct name_tag *entry, const char *space)
{
    while (entry && entry->space && !text_equal(entry->space, space))
        entry = entry->next;
    return entry;
}

bool pattern_set_matches(const struct pattern_set *set, const char *space, const char *name)
{
    char *whole = text_format("%s.%s", space, name);
    bool matches =
        first_in(map_get(&set->qualified, bytes_of_text(whole)), space) || map_get(&set->bare, bytes_of_text(name));
    for (size_t i = 0; !matches && i < set->wildcards.count; i++)
        matches = wildcard_matches(set->wildcards.items[i], space, name, whole);
    free(whole);
    return matches;
}

static int compare_tags(const void *a, const void *b)
{
    size_t left = *(const size_t *)a, right = *(const size_t *)b;
    return (left > right) - (left < right);
}

tag_list pattern_set_tags(const struct pattern_set *set, const char *space, const char *name)
{
    tag_list tags = {0};
    char *whole = text_format("%s.%s", space, name);
    const struct name_tag *named[] = {map_get(&set->qualified, bytes_of_text(whole)),
                                      map_get(&set->bare, bytes_of_text(name))};
    for (size_t i = 0; i < COUNT_OF(named); i++)
        for (const struct name_tag *entry = named[i]; (entry = first_in(entry, space)); entry = entry->next)
            ARRAY_PUSH(tags, entry->tag);
    for (size_t i = 0; i < set->wildcards.count; i++)
        if (wildcard_matches(set->wildcards.items[i], space, name, whole))
            ARRAY_PUSH(tags, set->wildcards.items[i]->tag);
    free(whole);
    if (tags.count < 2)
        return tags;

    qsort(tags.items, tags.count, sizeof *tags.items, compare_tags);
    size_t kept = 1;
    for (size_t i = 1; i < tags.count; i++)
        if (tags.items[i] != tags.items[kept - 1])
            tags.items[kept++] = tags.items[i];
    tags.count = kept;
    return tags;
}

void pattern_set_free(struct pattern_set *set)
{
    for (size_t i = 0; i < set->wildcards.count; i++)
        pcre2_code_free(set->wildcards.items[i]->regex);
    free(set->wildcards.items);
    free(set->names.items);
    free(set->written.items);
    map_free(&set->qualified);
    map_free(&set->bare);
    arena_free(&set->arena);
    *set = (struct pattern_set){0};
}

static void append_part(struct buffer *out, const char *name)
{
    bool quoted = false;
    for (const char *at = name; *at; at++)
        quoted |= isascii(*at) && !isalnum((uint8_t)*at) && !strchr("_-", *at);
    buffer_puts(out, quoted ? "\"" : "");
    for (const char *at = name; *at; at++)
        buffer_append(out, *at == '"' ? "\"\"" : at, *at == '"' ? 2 : 1);
    buffer_puts(out, quoted ? "\"" : "");
}

const char *pattern_of_table(const char *space, const char *name, struct arena *arena)
{
    struct buffer out = {0};
    append_part(&out, space);
    buffer_u8(&out, '.');
    append_part(&out, name);
    const char *pattern = arena_copy(arena, buffer_bytes(&out));
    buffer_free(&out);
    return pattern;
}
