#include "engine/requests.h"

#include "base/clock.h"
#include "base/log.h"
#include "engine/status.h"
#include "engine/tables.h"

#define REQUEST_FOLDER "requests-%s"

/* A request is one JSON object, from one of these to a list of tables. Each connection has a folder of them. */
static const char *const request_names[] = {[REQUEST_RESYNC] = "resync",
                                            [REQUEST_REJECTS] = "rejects",
                                            [REQUEST_COMPACT] = "compact",
                                            [REQUEST_PURGE] = "purge"};

bool requests_leave(const struct target_end *end, enum request kind, const table_record_list *tables,
                    text_list *parcels, struct error *err)
{
    bool ok = true;
    for (size_t c = 0; ok && c < end->record.connections.count; c++) {
        const char *label = end->record.connections.items[c]->label;
        json_t *names = json_array();
        for (size_t i = 0; i < tables->count; i++)
            if (text_equal(tables->items[i]->connection, label))
                json_array_append_new(names, json_pack("[ss]", tables->items[i]->space, tables->items[i]->name));
        bool any = json_array_size(names);
        char *content = json_take_text(json_pack("{so}", request_names[kind], names));
        if (any) {
            ARRAY_PUSH(*parcels, text_format(REQUEST_FOLDER "/%s", label, random_uuid().text));
            ok = end->task->target->parcel_put(end->target, parcels->items[parcels->count - 1], bytes_of_text(content),
                                               err);
        }
        free(content);
    }
    return ok;
}

bool request_resync(const struct task *task, enum request kind, const text_list *names, bool *owner_is_running,
                    struct error *err)
{
    struct target_end end;
    table_record_list tables = {0};
    text_list parcels = {0};
    target_end_init(&end, task, task->name);
    bool ok = target_end_open(&end, err) && (end.record.exists || status_no_such_task(task, task->name, err)) &&
              naming_find_tables(&end.record, names, &tables, err) &&
              requests_leave(&end, kind, &tables, &parcels, err);
    *owner_is_running = ok && status_is_running(&end.record.header);
    text_list_clear(&parcels);
    free(tables.items);
    target_end_close(&end);
    return ok;
}

static void obey_for(struct run *run, enum request kind, struct table *table)
{
    if (kind == REQUEST_RESYNC) {
        table->record->keeps_rows = table->record->keeps_rows && !table->record->placement.shape;
        table_copy_again(run, table, "`calve resync` asked for it");
    } else if (kind == REQUEST_REJECTS) {
        table->retries_rejects = true;
    } else if (table->member) {
        struct destination *destination = table->member->destination;
        destination->asked_tidiness = MAX(destination->asked_tidiness, kind == REQUEST_PURGE ? TIDY_PURGE : TIDY_FULL);
    }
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
        if (table && !table_is_out(table->record) && !table->departure)
            obey_for(run, (enum request)kind, table);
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
    struct target *target = run->tenure->end.target;
    char *folder = text_format(REQUEST_FOLDER, run->connection->label);
    text_list names = {0};
    struct buffer content = {0};
    bool ok = run->target->parcel_list(target, folder, &names, err);
    for (size_t i = 0; ok && i < names.count; i++) {
        content.size = 0;
        if (is_obeyed(run, names.items[i]) || !run->target->parcel_get(target, names.items[i], &content, err)) {
            ok = is_obeyed(run, names.items[i]) || err->kind == ERROR_NOT_FOUND; /* it was taken back */
            continue;
        }
        obey(run, buffer_bytes(&content));
        ARRAY_PUSH(run->spent_parcels, text_copy(names.items[i]));
    }
    buffer_free(&content);
    text_list_clear(&names);
    free(folder);
    return ok;
}
