/* What can be done to a task. */
#pragma once

#include "server/api/call.h"

/* Adds to a Task of a reply the `actions` that its state allows and that would change something, or none. */
void life_add_actions(json_t *task, bool is_allowed);
