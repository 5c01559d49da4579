/* Whose a name in the target is, and what may be done with its table. Failures are ERROR_TABLE. */
#pragma once

#include "target/inplace/shadows.h"

/* Where a table of this name is. That differs for the task's own tables, which go to `own_space`. */
struct place occupant_place(const char *own_space, const char *space, const char *name, struct arena *arena);
/* Stands for the task in names and locks. */
uint32_t occupant_task_token(const char *task, const char *own_space);
/* How the names of the task's work tables start, and a new one. */
const char *occupant_work_prefix(uint32_t task_token, struct arena *arena);
const char *occupant_work_name(uint32_t task_token, struct arena *arena);

/* Refuses Calve's own names. */
bool occupant_check_name(const struct schema *wanted, struct error *err);
/* Of a table that exists. `owner` is its task and `unfit` why it cannot be written to; either may be NULL. */
bool occupant_judge(const struct target_config *config, const char *owner, const char *unfit, enum occupant *occupant,
                    struct error *err);
/* Fails, for a table that someone else has put under a name that the task was using or about to use. */
bool occupant_refuse_newcomer(struct error *err);
/* Whether tables of others may be dropped. */
bool occupant_may_replace(const struct target_config *config);
/* `loses_adopted` if the plan has another lineage than an adopted table of the task. */
bool occupant_check_plan(const struct target_config *config, const struct table_plan *plan, enum occupant occupant,
                         bool loses_adopted, struct error *err);

/* Which parts of the target's own server the task reads. Zero it to start, and clear `spaces` to end. */
struct overlap {
    bool has_met, knows; /* the latter if all sources have answered */
    text_list spaces;    /* "" stands for all */
};

/* Tells whether the source at `options` is the target's server. Then `*space` is the one that it reads, or NULL. */
struct meeting {
    bool (*meet)(void *self, const struct options *options, bool *is_same, const char **space, struct error *err);
    void *self;
    const char *driver; /* the source driver that could be */
};

/* ERROR_USAGE if the task would read the table that it writes. */
bool occupant_check_apart(const struct target_config *config, struct overlap *overlap, struct meeting meeting,
                          const struct schema *wanted, struct error *err);
