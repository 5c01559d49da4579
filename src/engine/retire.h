/* Ends a task's hold on its source. The copied data stays. */
#pragma once

#include "task/task.h"

/* Works even if the target is lost. The caller frees `*sentence`, which says what was removed. */
bool retire_task(const struct task *task, char **sentence, struct error *err);
