/* Tries a task without starting it. Neither writes anything, but for what `fix` mends in the source. */
#pragma once

#include "task/task.h"

/* Whatever fails is a finding. */
void check_task(const struct task *task, bool fix, struct report *report);

/*
 * The document that `calve preview --json` prints, which the caller releases. It is also given, with the failure, if
 * `sync` would refuse to start.
 */
bool preview_task(const struct task *task, json_t **preview, struct error *err);
