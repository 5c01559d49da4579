#include "task/settings.h"

#include "base/expand.h"
#include "base/small_file.h"

static bool gather_file(struct settings *settings, const char *path, struct error *err)
{
    struct buffer content = {0};
    bool regular;
    if (strstr(path, "://")) /* and it may hold a password, so it is not repeated */
        return error_set(err, ERROR_USAGE, "-f takes a task file, not a URL. Give SOURCE and TARGET without it");
    bool ok = expand_home(path, &settings->arena, &path, err) &&
              small_file_read(path, LARGEST_DOCUMENT, &content, &regular, err) &&
              document_parse_file(path, buffer_bytes(&content), &settings->arena, &settings->all, err);
    buffer_free(&content);
    return ok;
}

static void gather_flag(struct settings *settings, struct setting setting, const char *const *texts, size_t count)
{
    struct item *items = arena_alloc(&settings->arena, count, sizeof *items);
    for (size_t i = 0; i < count; i++)
        items[i] = (struct item){texts[i], setting.origin};
    setting.items = items;
    setting.count = count;
    ARRAY_PUSH(settings->all, setting);
}

static void gather_url(struct settings *settings, const char *key, const char *origin, const char *url)
{
    if (url)
        gather_flag(settings, (struct setting){key, origin, SHAPE_TEXT, .literal = true}, &url, 1);
}

static void gather_list(struct settings *settings, const char *key, const char *flag, const text_list *texts)
{
    if (texts->count)
        gather_flag(settings, (struct setting){key, flag, SHAPE_LIST, .literal = true},
                    (const char *const *)texts->items, texts->count);
}

static bool gather_assignment(struct settings *settings, const char *assignment, struct error *err)
{
    const char *equals = strchr(assignment, '=');
    if (!equals || equals == assignment)
        return error_set(err, ERROR_USAGE, "--set takes KEY=VALUE, as --set runtime.threads=4");
    const char *key = arena_copy(&settings->arena, bytes_of(assignment, (size_t)(equals - assignment)));
    const char *value = equals + 1;
    gather_flag(settings, (struct setting){key, "the command line", SHAPE_TEXT, .unparsed = true}, &value, 1);
    return true;
}

bool settings_gather(struct settings *settings, const struct task_input *input, struct error *err)
{
    if (input->file && !gather_file(settings, input->file, err))
        return false;
    gather_url(settings, "source.url", "SOURCE", input->source);
    gather_url(settings, "target.url", "TARGET", input->target);
    gather_list(settings, "source.include", "--include", &input->include);
    gather_list(settings, "source.exclude", "--exclude", &input->exclude);
    for (size_t i = 0; i < input->settings.count; i++)
        if (!gather_assignment(settings, input->settings.items[i], err))
            return false;
    return true;
}

/* Only where a key takes a list or a map does --set read YAML, so a password may begin with a bracket. */
static bool needs_parsing(const struct setting *setting, const struct options *options)
{
    const char *text = setting->unparsed ? setting->items[0].text : "";
    if (!text[0])
        return false;
    const struct option *option = options_find(options, setting->key);
    char last = text[strlen(text) - 1];
    bool map = text[0] == '{' && last == '}';
    if (!option)
        return map && options_is_section(options, setting->key);
    if (strcmp(option->key, setting->key) != 0)
        return false;
    return option->kind == OPTION_RULES || (option->kind == OPTION_MAP && map) ||
           (option->kind == OPTION_LIST && text[0] == '[' && last == ']');
}

bool settings_parse_flags(struct settings *settings, const struct options *options, struct error *err)
{
    setting_list given = settings->all;
    settings->all = (setting_list){0};
    bool ok = true;
    for (size_t i = 0; ok && i < given.count; i++) {
        if (needs_parsing(&given.items[i], options))
            ok = document_parse_value(&given.items[i], &settings->arena, &settings->all, err);
        else
            ARRAY_PUSH(settings->all, given.items[i]);
    }
    free(given.items);
    map_free(&settings->last);
    for (size_t i = 0; i < settings->all.count; i++)
        map_put(&settings->last, bytes_of_text(settings->all.items[i].key), &settings->all.items[i]);
    return ok;
}

void settings_free(struct settings *settings)
{
    free(settings->all.items);
    map_free(&settings->last);
    arena_free(&settings->arena);
}

const struct setting *settings_find(const struct settings *settings, const char *key)
{
    return map_get(&settings->last, bytes_of_text(key));
}

bool settings_error(const struct settings *settings, const char *key, size_t item, struct error *err)
{
    const struct setting *setting = settings_find(settings, key);
    err->kind = ERROR_USAGE;
    if (!setting)
        return error_wrap(err, "the default");
    return error_wrap(err, "%s", item < setting->count ? setting->items[item].origin : setting->origin);
}

static bool refuse_unknown(const struct setting *setting, const struct options *options, struct error *err)
{
    int shown = document_key_shown(setting->key);
    char *key = text_format("%.*s", shown, setting->key);
    char *nearest = options_nearest(options, key);
    if (setting->key[shown] && strcmp(key, nearest) == 0)
        error_format(err, ERROR_USAGE, "%s must be followed by %s", key,
                     setting->unparsed ? "= and its value" : "a colon and a space");
    else
        error_format(err, ERROR_USAGE, "unknown key '%s'. The nearest valid key is '%s'", key, nearest);
    free(nearest);
    free(key);
    return false;
}

static bool check_section(const struct setting *setting, const struct options *options, struct error *err)
{
    if (!options_is_section(options, setting->key))
        return refuse_unknown(setting, options, err);
    if (setting->shape == SHAPE_SECTION || setting->shape == SHAPE_EMPTY)
        return true;
    char *url_key = text_format("%s.url", setting->key);
    char *example = options_nearest(options, url_key);
    error_format(err, ERROR_USAGE, "%s is a section, which holds keys such as %s, and takes no value itself",
                 setting->key, example);
    free(example);
    free(url_key);
    return false;
}

static bool store_list(const struct setting *setting, struct options *options, struct arena *arena, struct error *err)
{
    if (setting->shape == SHAPE_SECTION || setting->shape == SHAPE_NESTED)
        return error_set(err, ERROR_USAGE, "%s must be a list of texts, as ['a', 'b']", setting->key);
    if (setting->shape == SHAPE_EMPTY)
        return true;
    const char **texts = arena_alloc(arena, setting->count, sizeof *texts);
    for (size_t i = 0; i < setting->count; i++) {
        struct expansion expansion = {.text = setting->items[i].text};
        if (!setting->literal && !expand_references(expansion.text, arena, &expansion, err))
            return error_wrap(err, "%s", setting->key);
        texts[i] = expansion.text;
    }
    options_set_list(options, setting->key, texts, setting->count);
    return true;
}

static bool store(const struct setting *setting, const struct option *option, struct options *options,
                  struct arena *arena, struct error *err)
{
    const char *key = setting->key;
    if (option->kind == OPTION_RULES)
        return setting->shape == SHAPE_NESTED || (setting->shape != SHAPE_SECTION && !setting->count) ||
               error_set(err, ERROR_USAGE,
                         "%s must be a list of rules, as  [{match: 'public.*', write: append}]. To choose which tables "
                         "are synced, use source.include",
                         key);
    if (option->kind == OPTION_LIST)
        return store_list(setting, options, arena, err);
    if (option->kind == OPTION_MAP && strcmp(key, option->key) == 0)
        return setting->shape == SHAPE_SECTION || setting->shape == SHAPE_EMPTY ||
               error_set(err, ERROR_USAGE, "%s must hold names with values, as {name: value}", key);
    if (setting->shape == SHAPE_EMPTY)
        return error_set(err, ERROR_USAGE,
                         "%.*s has no value. Give one or remove the key; a value that begins with #, or is ~ or null, "
                         "needs single quotes",
                         document_key_shown(key), key);
    if (setting->shape != SHAPE_TEXT)
        return error_set(err, ERROR_USAGE, "%.*s takes one value. If that begins with [ or {, put it in single quotes",
                         document_key_shown(key), key);
    const char *text = setting->items[0].text;
    return setting->literal ? options_set(options, key, text, err) : options_set_expanded(options, key, text, err);
}

static bool apply(struct settings *settings, struct setting *setting, struct options *options, struct error *err)
{
    /* A value that a later one replaces is not looked at, so the variable that it names need not be set. */
    if (setting->applied || setting != settings_find(settings, setting->key))
        return true;
    setting->applied = true;
    const struct option *option = options_find(options, setting->key);
    if (!option)
        return check_section(setting, options, err) || error_wrap(err, "%s", setting->origin);
    bool takes_list = option->kind == OPTION_LIST || option->kind == OPTION_RULES;
    if (setting->unparsed && takes_list && !setting->items[0].text[0])
        setting->count = 0;
    return store(setting, option, options, &settings->arena, err) || error_wrap(err, "%s", setting->origin);
}

bool settings_apply(struct settings *settings, const char *key, struct options *options, struct error *err)
{
    const struct option *option = options_find(options, key);
    for (size_t i = 0; i < settings->all.count; i++) {
        struct setting *setting = &settings->all.items[i];
        if (options_find(options, setting->key) == option && !apply(settings, setting, options, err))
            return false;
    }
    return true;
}

bool settings_apply_rest(struct settings *settings, struct options *options, struct error *err)
{
    for (size_t i = 0; i < settings->all.count; i++)
        if (!apply(settings, &settings->all.items[i], options, err))
            return false;
    return true;
}
