#pragma once

#include "base/pattern.h"
#include "task/task.h"

/* What a task owns, and what only this layer reads. */
struct task_details {
    struct options *options;
    struct pattern_set include, exclude;
    struct arena arena;
};
