/* Which of the source's tables a task syncs. */
#include "task/details.h"

/* Whether it starts as kafka.orders and /kafka\.orders_\d+/ do. */
static bool spells_space(const char *pattern, const char *space)
{
    pattern += *pattern == '/';
    if (!text_starts_with(pattern, space))
        return false;
    pattern += strlen(space);
    return *pattern == '.' || text_starts_with(pattern, "\\.") || text_starts_with(pattern, "[.]");
}

void selection_note_carriers(struct task *task)
{
    const struct source_driver *source = task->source;
    if (!source || !source->replays || (source->gives_messages && source->gives_messages(task->options)))
        return;
    size_t count, carriers = 0;
    const char *const *patterns = options_items(task->options, "source.include", &count);
    for (size_t i = 0; i < count; i++)
        carriers += spells_space(patterns[i], source->name);
    task->details->carrier_space = source->name;
    task->details->includes_all_carriers = carriers == 0;
    task->details->includes_all_carried = carriers == count;
}

static bool excludes(const struct task_details *details, const char *space, const char *name)
{
    if (!pattern_set_matches(&details->exclude, space, name))
        return false;
    tag_list places = pattern_set_tags(&details->exclude, space, name);
    for (size_t i = 0; i < places.count; i++)
        details->has_excluded[places.items[i]] = true;
    free(places.items);
    return true;
}

static bool selects(const void *self, const char *space, const char *name)
{
    const struct task_details *details = self;
    bool all =
        text_equal(space, details->carrier_space) ? details->includes_all_carriers : details->includes_all_carried;
    return !excludes(details, space, name) && (all || pattern_set_matches(&details->include, space, name)) &&
           !text_starts_with(name, TARGET_WORK_PREFIX);
}

struct selector task_selector(const struct task *task)
{
    return (struct selector){selects, task->details};
}

bool task_takes_key(const struct task *task, bool has_key)
{
    const char *keys = options_text(task->options, "source.keys");
    return text_equal(keys, "any") || text_equal(keys, has_key ? "with" : "without");
}

const char *task_selection(const struct task *task)
{
    return task->details->selection;
}

/* The source's tables, by "space.name" and by name. */
struct known_names {
    struct map qualified, bare;
};

/* A name that source.exclude leaves out is not looked for. */
static const struct plain_name *first_missing(const struct pattern_set *patterns, const struct known_names *known,
                                              const struct pattern_set *exclude)
{
    for (size_t i = 0; i < patterns->names.count; i++) {
        const struct plain_name *wanted = &patterns->names.items[i];
        if (!map_get(wanted->space ? &known->qualified : &known->bare, bytes_of_text(wanted->text)) &&
            !pattern_set_matches(exclude, wanted->space ? wanted->space : "", wanted->name))
            return wanted;
    }
    return NULL;
}

static bool has_plain_name(const struct pattern_set *patterns, const char *whole, const char *name)
{
    return map_get(&patterns->qualified, bytes_of_text(whole)) || map_get(&patterns->bare, bytes_of_text(name));
}

bool task_names_table(const struct task *task, const char *space, const char *name)
{
    char *whole = text_format("%s.%s", space, name);
    bool names = has_plain_name(&task->details->include, whole, name) ||
                 has_plain_name(&task->details->rules.patterns, whole, name);
    free(whole);
    return names;
}

bool task_check_names(const struct task *task, const schema_list *tables, struct error *err)
{
    if (task->details->carrier_space) /* any message may name another table */
        return true;
    struct arena arena = {0};
    struct known_names known = {0};
    for (size_t i = 0; i < tables->count; i++) {
        char *whole = arena_format(&arena, "%s.%s", tables->items[i]->space, tables->items[i]->name);
        map_put(&known.qualified, bytes_of_text(whole), whole);
        map_put(&known.bare, bytes_of_text(tables->items[i]->name), whole);
    }
    const struct task_details *details = task->details;
    const struct plain_name *included = first_missing(&details->include, &known, &details->exclude);
    const struct plain_name *matched = first_missing(&details->rules.patterns, &known, &details->exclude);
    map_free(&known.qualified);
    map_free(&known.bare);
    arena_free(&arena);

    if (included)
        return error_set(err, ERROR_USAGE,
                         "source.include names the table %s, but the source has no such table to sync. Check its "
                         "spelling and case, or remove it from the list",
                         included->text);
    return !matched || error_set(err, ERROR_USAGE,
                                 "%s: a rule names the table %s, but the task syncs no such table. Check its spelling "
                                 "and case, and source.include; or remove it from the rule's match",
                                 details->rules.list.items[matched->tag].origin, matched->text);
}
