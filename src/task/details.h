#pragma once

#include "task/rule_set.h"
#include "task/task.h"

/* What a task owns, and what only this layer reads. */
struct task_details {
    struct options *options;
    ARRAY(struct options *) connection_options;
    struct pattern_set include, exclude;
    const char *selection;
    struct rule_set rules;
    enum ddl_policy ddl[DDL_COUNT];
    struct arena arena;
};
