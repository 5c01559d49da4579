#include "verify/repair.h"

#include "base/log.h"
#include "engine/requests.h"
#include "engine/status.h"

static bool leave_orders(const struct inquiry *inquiry, const bool *chosen, text_list *requests, struct error *err)
{
    const struct task *task = inquiry->task;
    bool ok = true;
    for (size_t c = 0; ok && task->read != READ_FULL && c < task->connection_count; c++) {
        json_t *tables = json_array();
        for (size_t i = 0; i < inquiry->subjects.count; i++) {
            const struct subject *subject = &inquiry->subjects.items[i];
            if (chosen[i] && subject->connection == c && subject->verdict != VERDICT_BEHIND)
                json_array_append_new(tables,
                                      json_pack("[sso]", subject->space, subject->name,
                                                subject->repair ? json_incref(subject->repair) : json_object()));
        }
        ok = !json_array_size(tables) || requests_put(&inquiry->end, task->connections[c].label, REQUEST_REPAIR,
                                                      json_incref(tables), requests, err);
        json_decref(tables);
    }
    return ok;
}

static bool is_edit_of(const struct task *task, const struct connection_record *known)
{
    bool edited = !text_equal(known->selection, task_selection(task)) || (task->read == READ_FULL) != !known->position;
    for (size_t i = 0; i < known->tables.count; i++)
        edited |= known->tables.items[i]->partial && task->read != READ_INCREMENTAL;
    return edited;
}

/* A repair with a flag left out must not copy tables that the task excludes, or drop those that it has. */
static bool check_unedited(const struct inquiry *inquiry, struct error *err)
{
    struct view view;
    bool ok = view_load(inquiry, &view, err);
    bool edited = false;
    for (size_t c = 0; ok && c < view.count; c++)
        edited |= !view.connections[c].known || is_edit_of(inquiry->task, view.connections[c].known);
    for (size_t c = 0; c < view.record.connections.count; c++)
        for (size_t i = 0; i < view.record.connections.items[c]->tables.count; i++)
            edited |= view.record.connections.items[c]->tables.items[i]->edit != EDIT_NONE;
    view_free(&view);
    return ok && (!edited || error_set(err, ERROR_USAGE,
                                       "the task is stopped, so a repair runs it, but it last ran with other tables or "
                                       "rules. Give the same task as to `calve sync`, or run that first"));
}

/* If the run fails, as it does over any blocked table, comparing again tells how far it got. */
static bool run_once(const struct inquiry *inquiry, struct error *err)
{
    struct engine *engine;
    if (inquiry->end.record.header.retired)
        return error_set(err, ERROR_FAILED, "the task %s is retired, so only a new `calve sync` can fix its tables",
                         inquiry->task->name);
    if (!check_unedited(inquiry, err) ||
        !engine_create(inquiry->task, (struct engine_options){.once = true, .stands_in = true}, &engine, err))
        return false;
    log_info("the task is stopped, so it runs once for the repair");
    bool ok = engine_run(engine, err);
    engine_destroy(engine);
    if (!ok && err->kind != ERROR_USAGE)
        log_warning("%s", err->message);
    return ok || err->kind != ERROR_USAGE;
}

bool repair_subjects(struct inquiry *inquiry, const bool *chosen, struct error *err)
{
    struct target_end *end = &inquiry->end;
    text_list requests = {0};
    bool obeyed = false;
    bool ok = leave_orders(inquiry, chosen, &requests, err) && target_end_reload(end, err);
    if (ok && status_is_running(&end->record.header))
        ok = requests_await(end, &requests, &obeyed, err);
    /* An owner that was started meanwhile makes this run give way, and has the orders. */
    ok = ok && (obeyed || (run_once(inquiry, err) && target_end_reload(end, err) &&
                           requests_await(end, &requests, &obeyed, err)));
    struct error ignored;
    if (!obeyed)
        requests_withdraw(end, &requests, &ignored);
    text_list_clear(&requests);
    return ok;
}
