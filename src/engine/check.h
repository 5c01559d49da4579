/* Tries both ends of a task without starting it. */
#pragma once

#include "task/task.h"

/* Whatever fails is a finding. Only with `fix` is anything changed. */
void check_task(const struct task *task, bool fix, struct report *report);
