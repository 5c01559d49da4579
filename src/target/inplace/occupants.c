#include "target/inplace/occupants.h"

#include <inttypes.h>
#include <strings.h>
#include <xxhash.h>

#include "base/random.h"

#define LONGEST_OWN_NAME 63
#define SHORTENED_NAME 40

struct place occupant_place(const char *own_space, const char *space, const char *name, struct arena *arena)
{
    if (!text_equal(space, TARGET_OWN_SPACE))
        return (struct place){space, name};
    const char *whole = arena_format(arena, TARGET_WORK_PREFIX "%s", name);
    return (struct place){own_space,
                          strlen(whole) <= LONGEST_OWN_NAME
                              ? whole
                              : arena_format(arena, "%.*s_%08x", SHORTENED_NAME, whole, XXH32(name, strlen(name), 0))};
}

uint32_t occupant_task_token(const char *task, const char *own_space)
{
    return XXH32(task, strlen(task), XXH32(own_space, strlen(own_space), 0));
}

const char *occupant_work_prefix(uint32_t task_token, struct arena *arena)
{
    return arena_format(arena, WORK_TABLE_PREFIX "%08x_", task_token);
}

const char *occupant_work_name(uint32_t task_token, struct arena *arena)
{
    return arena_format(arena, "%s%016" PRIx64, occupant_work_prefix(task_token, arena), random_u64());
}

static bool has_policy(const struct target_config *config, const char *policy)
{
    return text_equal(options_text(config->options, "target.existing"), policy);
}

bool occupant_check_name(const struct schema *wanted, struct error *err)
{
    return (strcasecmp(wanted->space, TARGET_OWN_SPACE) != 0 && !text_starts_with(wanted->name, TARGET_WORK_PREFIX)) ||
           error_set(err, ERROR_TABLE,
                     "the schema " TARGET_OWN_SPACE " and names that start with " TARGET_WORK_PREFIX
                     " are Calve's own. Exclude this table, or give it another name with `into`");
}

bool occupant_judge(const struct target_config *config, const char *owner, const char *unfit, enum occupant *occupant,
                    struct error *err)
{
    if (owner && !text_equal(owner, config->task))
        return error_set(
            err, ERROR_TABLE,
            "the target's table of this name belongs to the task %s. Use another target, or exclude this table", owner);
    if (unfit)
        return error_set(err, ERROR_TABLE, "the target has something of this name, and %s. Drop or rename it there",
                         unfit);
    if (!owner && has_policy(config, "refuse"))
        return error_set(err, ERROR_TABLE,
                         "the target has a table of this name that Calve did not create. Drop or rename it there, "
                         "exclude this table, or set target.existing to adopt or replace");
    *occupant = owner ? OCCUPANT_OWN : has_policy(config, "adopt") ? OCCUPANT_ADOPTED : OCCUPANT_REPLACED;
    return true;
}

bool occupant_refuse_newcomer(struct error *err)
{
    return error_set(err, ERROR_TABLE,
                     "someone else has created a table of this name in the target meanwhile. Drop or rename it there, "
                     "and run `calve resync` for the table");
}

bool occupant_may_replace(const struct target_config *config)
{
    return has_policy(config, "replace");
}

bool occupant_check_plan(const struct target_config *config, const struct table_plan *plan, enum occupant occupant,
                         bool loses_adopted, struct error *err)
{
    if (occupant == OCCUPANT_ADOPTED && !plan->adopts)
        return occupant_refuse_newcomer(err);
    return !loses_adopted || occupant_may_replace(config) ||
           error_set(err, ERROR_TABLE,
                     "it needs a new table, and its target was adopted. Drop or rename that, or set target.existing to "
                     "replace");
}

/* A source that cannot be reached while the target can is most likely another server, unless `must_know`. */
static bool meet_sources(const struct target_sources *sources, struct overlap *overlap, struct meeting meeting,
                         bool must_know, struct error *err)
{
    overlap->knows = overlap->has_met = true;
    for (size_t i = 0; i < sources->count; i++) {
        bool is_same = false;
        const char *space = NULL;
        bool has_met = meeting.meet(meeting.self, sources->options(sources->self, i), &is_same, &space, err);
        if (has_met && is_same)
            ARRAY_PUSH(overlap->spaces, text_copy(space ? space : ""));
        overlap->knows &= has_met;
        if (!has_met && must_know)
            return false;
    }
    return true;
}

bool occupant_check_apart(const struct target_config *config, struct overlap *overlap, struct meeting meeting,
                          const struct schema *wanted, struct error *err)
{
    const struct target_sources *sources = &config->sources;
    if (!text_equal(sources->driver, meeting.driver) || !sources->selects(sources->self, wanted->space, wanted->name))
        return true;
    bool must_know = !has_policy(config, "refuse");
    if (!(must_know ? overlap->knows : overlap->has_met) && !meet_sources(sources, overlap, meeting, must_know, err))
        return false;
    for (size_t i = 0; i < overlap->spaces.count; i++)
        if (!*overlap->spaces.items[i] || text_equal(overlap->spaces.items[i], wanted->space))
            return error_set(
                err, ERROR_USAGE,
                "its target %s.%s is in the source's own database, where the task would read it as a source "
                "table. Choose another database, or send it with `into` to a name that source.include leaves out",
                wanted->space, wanted->name);
    return true;
}
