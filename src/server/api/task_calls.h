/* Reading and saving tasks. */
#pragma once

#include "server/api/call.h"
#include "server/tasks.h"

/* The row of the path's task. */
bool tasks_take(struct call *call, json_t **task);
/* Whether the caller may use every connection and lake that the task does. */
bool tasks_are_open(struct call *call, int64_t id);
/* The same, and is at least an editor. Only such a caller may see its rows. */
bool tasks_may_work_on(struct call *call, int64_t id);
/* The same as tasks_take, but only for a caller to whom the task is open. */
bool tasks_take_own(struct call *call, json_t **task);
/* Replies with the path's task, in full. */
bool tasks_get(struct call *call);
/* Saves a TaskChange as the next version of `task`, or as a new task if that is NULL; and replies with the task. */
bool tasks_save(struct call *call, const json_t *task, json_t *change);
/* Makes a version the one that runs. */
bool tasks_publish(struct call *call, const json_t *task, int64_t number, bool resync);
