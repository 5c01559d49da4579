#include "task/task.h"

#include <ctype.h>
#include <inttypes.h>
#include <xxhash.h>

#include "base/parallel.h"
#include "task/details.h"
#include "task/endpoints.h"
#include "task/keys.h"
#include "task/settings.h"

/* With "calve_" before it, a name fills PostgreSQL's 63 bytes. */
#define LONGEST_NAME 57
#define MEMORY_PER_CONNECTION (64 * MIB)

static bool error_at(const struct settings *settings, const char *key, size_t item, struct error *err)
{
    err->kind = ERROR_USAGE;
    return error_wrap(err, "%s", settings_origin(settings, key, item));
}

/* An end with no URL takes the keys of all its drivers, so that a misspelt "url" is reported as just that. */
static bool choose_drivers(const struct drivers *drivers, struct settings *settings, struct task *task,
                           struct error *err)
{
    struct options *options = task->details->options;
    struct arena *arena = &task->details->arena;
    if (!settings_apply(settings, "source.url", options, err) || !settings_apply(settings, "target.url", options, err))
        return false;
    if (options_text(options, "source.url") && !endpoint_choose_source(drivers, options, arena, &task->source, err))
        return error_at(settings, "source.url", 0, err);
    if (options_text(options, "target.url") && !endpoint_choose_target(drivers, options, arena, &task->target, err))
        return error_at(settings, "target.url", 0, err);

    for (const struct source_driver *const *source = drivers->sources; *source; source++)
        if (!task->source || task->source == *source)
            options_declare(options, (*source)->options);
    for (const struct target_driver *const *target = drivers->targets; *target; target++)
        if (!task->target || task->target == *target)
            options_declare(options, (*target)->options);
    return true;
}

static bool require_ends(const struct task_input *input, const struct task *task, struct error *err)
{
    const char *missing = !task->source && !input->source_optional ? "source" : !task->target ? "target" : NULL;
    if (!missing)
        return true;
    if (input->file)
        return error_set(err, ERROR_USAGE, "%s: %s.url is missing. Add it, as  %s: {url: ...}", input->file, missing,
                         missing);
    return error_set(err, ERROR_USAGE, "the %s is missing. Give SOURCE and TARGET, or -f FILE", missing);
}

static char *name_made_safe(const char *name, struct arena *arena)
{
    char *safe = arena_copy(arena, bytes_of(name, strnlen(name, LONGEST_NAME)));
    for (char *at = safe; *at; at++)
        *at = isascii(*at) && isalnum(*at) ? (char)tolower(*at) : '_';
    return safe;
}

/* A task is found again by its name, so what this returns for a given database must never change. */
static const char *derive_name(const char *driver, const char *database, struct arena *arena)
{
    enum {
        HASH_DIGITS = 8
    };
    const char *name = database && database[0] ? arena_format(arena, "%s_%s", driver, database) : driver;
    const char *safe = name_made_safe(name, arena);
    if (strcmp(safe, name) == 0)
        return name;
    return arena_format(arena, "%.*s_%0*" PRIx32, LONGEST_NAME - HASH_DIGITS - 1, safe, HASH_DIGITS,
                        (uint32_t)XXH32(name, strlen(name), 0));
}

static bool take_name(const struct settings *settings, struct task *task, struct error *err)
{
    task->name = options_text(task->options, "name");
    if (!task->name)
        return true;
    const char *safe = task->name[0] ? name_made_safe(task->name, &task->details->arena) : "shop";
    if (strcmp(safe, task->name) == 0)
        return true;
    /* A URL that landed here by mistake may hold a password. */
    error_format(err, ERROR_USAGE, "the name must be 1 to %d lower-case letters, digits and underscores, such as %s",
                 LONGEST_NAME, strpbrk(task->name, ":@=") ? "shop" : safe);
    return error_at(settings, "name", 0, err);
}

static bool describe_source(const struct settings *settings, struct task *task, struct error *err)
{
    if (!task->source)
        return true;
    char *safe_url = NULL, *database = NULL;
    bool ok = task->source->describe(task->options, &safe_url, &database, err);
    task->source_url = arena_text(&task->details->arena, safe_url);
    if (ok && !task->name)
        task->name = derive_name(task->source->name, database, &task->details->arena);
    free(safe_url);
    free(database);
    return ok || error_at(settings, "source.url", 0, err);
}

static bool take_patterns(const struct settings *settings, const struct options *options, const char *key,
                          struct pattern_set *set, struct error *err)
{
    size_t count;
    const char *const *patterns = options_items(options, key, &count);
    for (size_t i = 0; i < count; i++) {
        if (!pattern_set_add(set, patterns[i], err)) {
            error_prefix(err, "%s", key);
            return error_at(settings, key, i, err);
        }
    }
    return true;
}

static bool take_selection(const struct settings *settings, struct task *task, struct error *err)
{
    size_t count;
    options_items(task->options, "source.include", &count);
    if (!count) {
        error_format(err, ERROR_USAGE, "source.include is empty, so it selects nothing. Remove it to sync every table");
        return error_at(settings, "source.include", 0, err);
    }
    return take_patterns(settings, task->options, "source.include", &task->details->include, err) &&
           take_patterns(settings, task->options, "source.exclude", &task->details->exclude, err);
}

static bool take_start(const struct settings *settings, struct task *task, struct error *err)
{
    const char *start = options_text(task->options, "source.start");
    task->start = text_equal(start, "now") ? NULL : start;
    if (task->start && task->source && !task->source->seek)
        error_format(err, ERROR_USAGE, "source.start must be now, as a %s source has no log from before a task began",
                     task->source->name);
    else if (task->start && !text_equal(options_text(task->options, "source.read"), "incremental"))
        error_format(err, ERROR_USAGE,
                     "source.start is for a task that copies nothing. Set source.read to incremental");
    else
        return true;
    return error_at(settings, "source.start", 0, err);
}

static unsigned automatic_connections(size_t memory)
{
    size_t processors = processor_count();
    size_t wanted = MIN(MAX(processors, 2), 8);
    return (unsigned)MIN(wanted, memory / MEMORY_PER_CONNECTION);
}

static void take_values(struct task *task)
{
    const struct options *options = task->options;
    const char *read = options_text(options, "source.read");
    const char *on_log_lost = options_text(options, "source.on_log_lost");
    unsigned connections = (unsigned)options_number(options, "source.copy.connections");
    unsigned threads = (unsigned)options_number(options, "runtime.threads");

    task->target_url = options_text(options, "target.url");
    task->read = text_equal(read, "full") ? READ_FULL : text_equal(read, "incremental") ? READ_INCREMENTAL : READ_BOTH;
    task->resync_on_log_lost = on_log_lost ? text_equal(on_log_lost, "resync") : task->read != READ_INCREMENTAL;
    task->stop_on_bad_row = text_equal(options_text(options, "runtime.on_bad_row"), "stop");
    task->memory = (size_t)options_number(options, "runtime.memory");
    task->copy_connections = connections ? connections : automatic_connections(task->memory);
    task->copy_rate = options_number(options, "source.copy.rate");
    task->threads = threads ? threads : processor_count();
    task->checkpoint_interval_ms = options_number(options, "runtime.checkpoint_interval");
    task->max_restarts = (unsigned)options_number(options, "runtime.max_restarts");
}

bool task_load(const struct drivers *drivers, const struct task_input *input, struct task **task, struct error *err)
{
    struct task *loaded = memory_zeroed(1, sizeof *loaded);
    loaded->details = memory_zeroed(1, sizeof *loaded->details);
    loaded->options = loaded->details->options = options_create();
    options_declare(loaded->details->options, task_keys);

    struct settings settings = {0};
    bool ok = settings_gather(&settings, input, err) && choose_drivers(drivers, &settings, loaded, err) &&
              settings_apply_rest(&settings, loaded->details->options, err) && require_ends(input, loaded, err) &&
              take_name(&settings, loaded, err) && describe_source(&settings, loaded, err) &&
              take_selection(&settings, loaded, err) && take_start(&settings, loaded, err);
    settings_free(&settings);
    if (ok)
        take_values(loaded);
    else
        task_free(loaded);
    *task = ok ? loaded : NULL;
    return ok;
}

void task_free(struct task *task)
{
    if (!task)
        return;
    options_free(task->details->options);
    pattern_set_free(&task->details->include);
    pattern_set_free(&task->details->exclude);
    arena_free(&task->details->arena);
    free(task->details);
    free(task);
}
