/* Upkeep on request. It needs no source, and fences nobody: a running owner is asked to do it. */
#pragma once

#include "task/task.h"

/* Returns once the named tables, or else all, of the named task, or else of all, are tidy. */
bool compact_tasks(const struct task *task, const text_list *only, enum tidiness wanted, struct error *err);
