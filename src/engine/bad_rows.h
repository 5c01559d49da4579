/* What happens to a value that its column cannot hold. */
#pragma once

#include "task/task.h"

/* Fails if the batch has a bad cell, naming its column and key: ERROR_TABLE, or ERROR_FAILED if the task is to stop. */
bool refuse_bad_rows(const struct task *task, const struct batch *batch, struct error *err);
