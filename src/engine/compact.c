#include "engine/compact.h"

#include "base/log.h"
#include "engine/requests.h"
#include "engine/status.h"

#define OWNER_POLL_MS 200

static bool tidy_table(const struct ends *ends, const struct schema *schema, enum tidiness wanted, struct error *err)
{
    const struct target_driver *driver = ends->task->target;
    struct target_table *table;
    char *mark;
    if (!driver->attach(ends->target, schema->space, schema->name, schema, &table, &mark, err))
        return false;
    bool changed = false;
    bool ok =
        !mark || (driver->tidy(table, wanted, INT64_MAX, &changed, err) &&
                  (!changed || driver->commit(ends->target, &(struct publish){table}, 1, (struct entry_list){0}, err)));
    if (!mark)
        log_warning("%s.%s is left as it is, since it must be copied first", schema->space, schema->name);
    driver->detach(table);
    free(mark);
    return ok || error_wrap(err, "%s.%s", schema->space, schema->name);
}

/* Ends early if the owner does. */
static bool await_owner(struct ends *ends, const char *request, bool *obeyed, struct error *err)
{
    struct buffer content = {0};
    bool ok = true;
    for (*obeyed = false; ok && !*obeyed && status_is_running(&ends->record.header); content.size = 0) {
        latch_wait(NULL, OWNER_POLL_MS);
        *obeyed = !ends->task->target->parcel_get(ends->target, request, &content, err);
        ok = *obeyed ? err->kind == ERROR_NOT_FOUND
                     : heartbeat_read(ends->task->target, ends->target, &ends->record.header, err);
    }
    buffer_free(&content);
    return ok && (*obeyed ||
                  (ends->task->target->parcel_remove(ends->target, request, err) && ends_reload_record(ends, err)));
}

static bool compact_task(struct ends *ends, const text_list *only, enum tidiness wanted, struct error *err)
{
    table_record_list tables = {0};
    char *request = NULL;
    bool obeyed = false;
    bool ok = true;
    while (ok && !obeyed && status_is_running(&ends->record.header)) {
        tables.count = 0;
        free(request);
        request = NULL;
        ok = record_find_tables(&ends->record, only, &tables, err) &&
             request_leave(ends, wanted == TIDY_PURGE ? REQUEST_PURGE : REQUEST_COMPACT, &tables, &request, err) &&
             await_owner(ends, request, &obeyed, err);
    }
    tables.count = 0;
    ok = ok && (obeyed || record_find_tables(&ends->record, only, &tables, err));
    for (size_t i = 0; ok && i < tables.count; i++)
        ok = tidy_table(ends, tables.items[i]->schema, wanted, err);
    free(tables.items);
    free(request);
    return ok || ((err->kind == ERROR_CONFLICT || err->kind == ERROR_FENCED) &&
                  error_set(err, ERROR_FAILED, "%s. Nothing is lost; run the command again", err->message));
}

bool compact_tasks(const struct task *task, const text_list *only, enum tidiness wanted, struct error *err)
{
    text_list names = {0};
    bool ok = status_list_tasks(task, &names, err);
    for (size_t i = 0; ok && task->target->tidy && i < names.count; i++) {
        struct ends ends;
        ends_init(&ends, task, names.items[i]);
        ok = ends_open_target(&ends, err) && (ends.record.exists || status_no_such_task(task, names.items[i], err)) &&
             compact_task(&ends, only, wanted, err);
        ends_close(&ends);
    }
    text_list_clear(&names);
    return ok;
}
