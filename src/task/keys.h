#pragma once

#include "base/options.h"

/* The keys of every task, whatever its drivers. */
extern const struct option task_keys[];
/* The keys of each entry of `tables`. */
extern const struct option rule_keys[];

struct drivers;

struct key_group {
    const char *title; /* as "mysql sources" */
    const struct option *keys;
};

/* Those two tables and then each driver's, in `arena`, ending with a zeroed group. Like neighbours share one. */
const struct key_group *key_groups(const struct drivers *drivers, struct arena *arena);
/* What may be written as the key's value, as "number or auto". */
const char *key_form(const struct option *option, struct arena *arena);
