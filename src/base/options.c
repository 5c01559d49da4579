#include "base/options.h"

#include <stdio.h>
#include <strings.h>

#include "base/expand.h"
#include "base/quantity.h"
#include "base/words.h"

struct value {
    const struct option *option;
    const char *text;
    const char *template; /* of a secret that comes from files which can be read again */
    int64_t number;
    ARRAY(const char *) items;
};

struct options {
    ARRAY(struct value) values;
    const struct options *base; /* which has every other value; or NULL */
    struct arena arena;
};

static bool is_below(const char *key, const char *section)
{
    return text_starts_with(key, section) && key[strlen(section)] == '.';
}

static struct value *find(const struct options *options, const char *key)
{
    for (size_t i = 0; i < options->values.count; i++) {
        const struct option *option = options->values.items[i].option;
        if (strcmp(key, option->key) == 0 || (option->kind == OPTION_MAP && is_below(key, option->key)))
            return &options->values.items[i];
    }
    return options->base ? find(options->base, key) : NULL;
}

static struct value *declared(const struct options *options, const char *key)
{
    struct value *value = find(options, key);
    if (!value) {
        fprintf(stderr, "calve: internal error: no option table declares %s\n", key);
        abort();
    }
    return value;
}

const char *options_text(const struct options *options, const char *key)
{
    return declared(options, key)->text;
}

int64_t options_number(const struct options *options, const char *key)
{
    return declared(options, key)->number;
}

unsigned options_choice(const struct options *options, const char *key)
{
    return (unsigned)declared(options, key)->number;
}

const char *const *options_items(const struct options *options, const char *key, size_t *count)
{
    const struct value *value = declared(options, key);
    *count = value->items.count;
    return value->items.items;
}

bool options_secret(const struct options *options, const char *key, struct arena *arena, const char **secret,
                    struct error *err)
{
    const struct value *value = declared(options, key);
    struct expansion expansion = {.text = value->text};
    if (value->template && !expand_references(value->template, arena, &expansion, err)) {
        err->kind = ERROR_TRANSIENT; /* the file was there at the start, so it is probably being replaced */
        return error_wrap(err, "%s", key);
    }
    *secret = expansion.text;
    return true;
}

struct options *options_create(void)
{
    return memory_zeroed(1, sizeof(struct options));
}

struct options *options_override(const struct options *base, const char *key, const char *text)
{
    struct options *options = options_create();
    options->base = base;
    ARRAY_PUSH(options->values, (struct value){declared(base, key)->option, arena_text(&options->arena, text)});
    return options;
}

void options_free(struct options *options)
{
    if (!options)
        return;
    for (size_t i = 0; i < options->values.count; i++)
        free(options->values.items[i].items.items);
    free(options->values.items);
    arena_free(&options->arena);
    free(options);
}

void options_declare(struct options *options, const struct option *table)
{
    for (const struct option *option = table; option && option->key; option++) {
        if (find(options, option->key))
            continue;
        ARRAY_PUSH(options->values, (struct value){.option = option});
        struct error err;
        if (option->fallback && !options_set(options, option->key, option->fallback, &err)) {
            fprintf(stderr, "calve: internal error: the default of %s\n", err.message);
            abort();
        }
    }
}

const struct option *options_find(const struct options *options, const char *key)
{
    const struct value *value = find(options, key);
    return value ? value->option : NULL;
}

bool options_is_section(const struct options *options, const char *key)
{
    for (size_t i = 0; i < options->values.count; i++)
        if (is_below(options->values.items[i].option->key, key))
            return true;
    return false;
}

static const char *last_part(const char *key)
{
    const char *dot = strrchr(key, '.');
    return dot ? dot + 1 : key;
}

/* A key is either misspelt or, which counts as one more slip, in the wrong section. */
static size_t key_distance(const char *typed, const char *valid)
{
    size_t misspelt = words_distance(typed, valid);
    size_t misplaced = 2 * words_distance(last_part(typed), last_part(valid)) + 1;
    return MIN(misspelt, misplaced);
}

char *options_nearest(const struct options *options, const char *key)
{
    char *nearest = NULL;
    size_t least = SIZE_MAX;
    for (size_t i = 0; i < options->values.count; i++) {
        char *path = text_copy(options->values.items[i].option->key);
        for (char *end = strchr(path, 0); end; end = strrchr(path, '.')) {
            *end = 0;
            size_t distance = key_distance(key, path);
            if (distance < least) {
                least = distance;
                text_replace(&nearest, path);
            }
        }
        free(path);
    }
    return nearest;
}

static bool set_choice(struct options *options, struct value *value, const char *text, struct error *err)
{
    struct bytes word = words_find(value->option->words, bytes_of_text(text));
    if (!word.size)
        return error_set(err, ERROR_USAGE, "%s must be one of: %s", value->option->key,
                         words_list(&options->arena, value->option->words));
    value->text = arena_copy(&options->arena, word);
    value->number = 0;
    for (const char *at = value->option->words; at < (const char *)word.data; at++)
        value->number += *at == '|';
    return true;
}

static bool set_number(struct options *options, struct value *value, const char *text, struct error *err)
{
    const struct option *option = value->option;
    const struct quantity *quantity = option->kind == OPTION_SIZE       ? &quantity_size
                                      : option->kind == OPTION_DURATION ? &quantity_duration
                                                                        : &quantity_count;
    int64_t number = 0;
    if (!option->words || strcasecmp(text, option->words) != 0) {
        if (!quantity_parse(quantity, text, &number))
            return error_set(err, ERROR_USAGE, "%s must be %s%s%s", option->key, quantity->description,
                             option->words ? ", or " : "", option->words ? option->words : "");
        if (number < option->minimum)
            return error_set(err, ERROR_USAGE, "%s must be at least %s%s%s", option->key,
                             quantity_print(quantity, option->minimum, &options->arena), option->words ? ", or " : "",
                             option->words ? option->words : "");
        if (option->maximum && number > option->maximum)
            return error_set(err, ERROR_USAGE, "%s must be at most %s", option->key,
                             quantity_print(quantity, option->maximum, &options->arena));
    }
    value->number = number;
    value->text = arena_text(&options->arena, text);
    return true;
}

static bool set_member(struct options *options, struct value *map, const char *key, const char *text, struct error *err)
{
    enum {
        MOST_MEMBERS = 1000
    };
    const char *name = key + strlen(map->option->key);
    if (!name[0] || !name[1])
        return error_set(err, ERROR_USAGE, "%s must hold names with values, as {name: value}", map->option->key);
    name++;
    for (size_t i = 0; i < map->items.count; i += 2) {
        if (strcmp(map->items.items[i], name) == 0) {
            map->items.items[i + 1] = arena_text(&options->arena, text);
            return true;
        }
    }
    if (map->items.count / 2 == MOST_MEMBERS)
        return error_set(err, ERROR_USAGE, "%s may have at most %d members", map->option->key, MOST_MEMBERS);
    ARRAY_PUSH(map->items, arena_text(&options->arena, name));
    ARRAY_PUSH(map->items, arena_text(&options->arena, text));
    return true;
}

bool options_set(struct options *options, const char *key, const char *text, struct error *err)
{
    struct value *value = declared(options, key);
    switch (value->option->kind) {
    case OPTION_TEXT:
    case OPTION_SECRET:
        value->text = arena_text(&options->arena, text);
        value->template = NULL;
        return true;
    case OPTION_CHOICE:
        return set_choice(options, value, text, err);
    case OPTION_COUNT:
    case OPTION_SIZE:
    case OPTION_DURATION:
        return set_number(options, value, text, err);
    case OPTION_LIST:
        options_set_list(options, key, &text, 1);
        return true;
    case OPTION_MAP:
        return set_member(options, value, key, text, err);
    case OPTION_RULES:
        break;
    }
    abort();
}

bool options_set_expanded(struct options *options, const char *key, const char *template, struct error *err)
{
    struct value *value = declared(options, key);
    struct expansion expansion;
    if (!expand_references(template, &options->arena, &expansion, err))
        return error_wrap(err, "%s", value->option->key);
    if (!options_set(options, key, expansion.text, err))
        return false;
    if (value->option->kind == OPTION_SECRET && expansion.read_file && !expansion.read_pipe)
        value->template = arena_text(&options->arena, template);
    return true;
}

void options_set_list(struct options *options, const char *key, const char *const *texts, size_t count)
{
    struct value *value = declared(options, key);
    value->items.count = 0;
    for (size_t i = 0; i < count; i++)
        ARRAY_PUSH(value->items, arena_text(&options->arena, texts[i]));
}
