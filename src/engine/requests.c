#include "engine/requests.h"

#include "base/clock.h"
#include "base/log.h"
#include "engine/status.h"
#include "engine/tables.h"

#define REQUEST_FOLDER "requests"

/* A request is one JSON object, from one of these to a list of tables. */
static const char *const request_names[] = {
    [REQUEST_RESYNC] = "resync", [REQUEST_COMPACT] = "compact", [REQUEST_PURGE] = "purge"};

bool request_leave(const struct ends *ends, enum request kind, const table_record_list *tables, char **parcel,
                   struct error *err)
{
    json_t *names = json_array();
    for (size_t i = 0; i < tables->count; i++)
        json_array_append_new(names,
                              json_pack("[ss]", tables->items[i]->schema->space, tables->items[i]->schema->name));
    char *content = json_take_text(json_pack("{so}", request_names[kind], names));
    *parcel = text_format(REQUEST_FOLDER "/%s", random_uuid().text);
    bool ok = ends->task->target->parcel_put(ends->target, *parcel, bytes_of_text(content), err);
    free(content);
    return ok;
}

bool request_resync(const struct task *task, const text_list *names, bool *owner_is_running, struct error *err)
{
    struct ends ends;
    table_record_list tables = {0};
    char *parcel = NULL;
    ends_init(&ends, task, task->name);
    bool ok = ends_open_target(&ends, err) && (ends.record.exists || status_no_such_task(task, task->name, err)) &&
              record_find_tables(&ends.record, names, &tables, err) &&
              request_leave(&ends, REQUEST_RESYNC, &tables, &parcel, err);
    *owner_is_running = ok && status_is_running(&ends.record.header);
    free(parcel);
    free(tables.items);
    ends_close(&ends);
    return ok;
}

static void obey(struct run *run, struct bytes content)
{
    json_t *request = json_loadb((const char *)content.data, content.size, 0, NULL);
    size_t kind = 0;
    const json_t *tables = NULL;
    while (kind < COUNT_OF(request_names) && !(tables = json_object_get(request, request_names[kind])))
        kind++;
    if (!tables)
        log_warning("dropping a request that this version of Calve does not understand");
    for (size_t i = 0; i < json_array_size(tables); i++) {
        const char *space;
        const char *name;
        struct table *table =
            json_unpack(json_array_get(tables, i), "[ss]", &space, &name) == 0 ? table_find(run, space, name) : NULL;
        if (!table || table->record->state == TABLE_REMOVED)
            continue;
        if (kind == REQUEST_RESYNC)
            table_copy_again(run, table, "`calve resync` asked for it");
        else
            table->asked_tidiness = MAX(table->asked_tidiness, kind == REQUEST_PURGE ? TIDY_PURGE : TIDY_FULL);
    }
    run->cut_due_ms = MIN(run->cut_due_ms, clock_steady_ms());
    json_decref(request);
}

static bool is_obeyed(const struct run *run, const char *name)
{
    for (size_t i = 0; i < run->spent_parcels.count; i++)
        if (text_equal(run->spent_parcels.items[i], name))
            return true;
    return false;
}

bool requests_obey(struct run *run, struct error *err)
{
    text_list names = {0};
    struct buffer content = {0};
    bool ok = run->target->parcel_list(run->ends.target, REQUEST_FOLDER, &names, err);
    for (size_t i = 0; ok && i < names.count; i++) {
        content.size = 0;
        if (is_obeyed(run, names.items[i]) ||
            !run->target->parcel_get(run->ends.target, names.items[i], &content, err)) {
            ok = is_obeyed(run, names.items[i]) || err->kind == ERROR_NOT_FOUND; /* it was taken back */
            continue;
        }
        obey(run, buffer_bytes(&content));
        ARRAY_PUSH(run->spent_parcels, text_copy(names.items[i]));
    }
    buffer_free(&content);
    text_list_clear(&names);
    return ok;
}
