#pragma once

#include "base/options.h"

/* The keys of every task, whatever its drivers. */
extern const struct option task_keys[];
/* The keys of each entry of `tables`. */
extern const struct option rule_keys[];
