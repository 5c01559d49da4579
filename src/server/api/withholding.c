#include "server/api/withholding.h"

#include "server/api/task_calls.h"

static void withhold(json_t *object, const char *key)
{
    if (json_text_at(object, key))
        json_object_set_new(object, key, json_string(WITHHELD));
}

static void withhold_from_each(const json_t *objects, const char *key)
{
    for (size_t i = 0; i < json_array_size(objects); i++)
        withhold(json_array_get(objects, i), key);
}

void withhold_from_task(json_t *task)
{
    json_t *report = json_object_get(task, "report");
    if (!task_is(task, "pending_start|paused")) /* the server words those itself */
        withhold(task, "reason");
    withhold(report, "obstacle");
    withhold_from_each(json_object_get(report, "parts"), "reason");
}

void withhold_from_links(struct call *call, const json_t *links)
{
    if (tasks_may_work_on(call, call->id))
        return;
    for (size_t i = 0; i < json_array_size(links); i++) {
        json_t *link = json_array_get(links, i);
        withhold(link, "reason");
        json_object_set_new(link, "position", json_null()); /* that of polls has values of the polled column */
        withhold_from_each(json_object_get(link, "events"), "detail");
    }
}

void withhold_from_verification(struct call *call, json_t *verification)
{
    if (!tasks_may_work_on(call, call->id))
        withhold(verification, "error");
}

void withhold_from_verified_tables(struct call *call, const json_t *tables)
{
    if (tasks_may_work_on(call, call->id))
        return;
    withhold_from_each(tables, "reason");
    withhold_from_each(tables, "repair_refused");
    for (size_t i = 0; i < json_array_size(tables); i++)
        json_object_del(json_array_get(tables, i), "differences");
}
