/* Which of the source's tables a task syncs. */
#include "task/details.h"

static bool selects(const void *self, const char *space, const char *name)
{
    const struct task_details *details = self;
    return pattern_set_matches(&details->include, space, name) && !pattern_set_matches(&details->exclude, space, name);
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

bool task_check_names(const struct task *task, const schema_list *tables, struct error *err)
{
    struct arena arena = {0};
    struct map qualified = {0}, bare = {0};
    for (size_t i = 0; i < tables->count; i++) {
        char *whole = arena_format(&arena, "%s.%s", tables->items[i]->space, tables->items[i]->name);
        map_put(&qualified, bytes_of_text(whole), whole);
        map_put(&bare, bytes_of_text(tables->items[i]->name), whole);
    }

    const struct task_details *details = task->details;
    bool ok = true;
    for (size_t i = 0; ok && i < details->include.names.count; i++) {
        const struct plain_name *wanted = &details->include.names.items[i];
        ok = map_get(wanted->space ? &qualified : &bare, bytes_of_text(wanted->text)) ||
             pattern_set_matches(&details->exclude, wanted->space ? wanted->space : "", wanted->name) ||
             error_set(err, ERROR_USAGE,
                       "source.include names the table %s, but the source has no such table to sync. Check its "
                       "spelling and case, or remove it from the list",
                       wanted->text);
    }
    map_free(&qualified);
    map_free(&bare);
    arena_free(&arena);
    return ok;
}
