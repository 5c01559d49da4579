#include "engine/requests.h"

#include "base/log.h"
#include "engine/status.h"
#include "engine/tables.h"

#define REQUEST_FOLDER "requests"

static bool add_named_table(const struct record *record, const char *wanted, json_t *tables, struct error *err)
{
    const struct table_record *found = NULL;
    for (size_t i = 0; i < record->tables.count; i++) {
        const struct table_record *table = record->tables.items[i];
        if (table->state == TABLE_REMOVED || !schema_has_name(table->schema->space, table->schema->name, wanted))
            continue;
        if (found)
            return error_set(err, ERROR_USAGE, "several tables are called %s. Give the schema too, as in %s.%s", wanted,
                             found->schema->space, found->schema->name);
        found = table;
    }
    if (!found)
        return error_set(err, ERROR_USAGE, "the task has no table %s. `calve status` lists its tables", wanted);
    json_array_append_new(tables, json_pack("[ss]", found->schema->space, found->schema->name));
    return true;
}

bool request_resync(const struct task *task, const text_list *names, bool *owner_is_running, struct error *err)
{
    struct ends ends;
    ends_init(&ends, task, task->name);
    json_t *tables = json_array();
    bool ok = ends_open_target(&ends, err) && (ends.record.exists || status_no_such_task(task, task->name, err));
    for (size_t i = 0; ok && i < names->count; i++)
        ok = add_named_table(&ends.record, names->items[i], tables, err);

    char *content = json_take_text(json_pack("{so}", "resync", tables));
    char *name = text_format(REQUEST_FOLDER "/%s", random_uuid().text);
    ok = ok && task->target->parcel_put(ends.target, name, bytes_of_text(content), err);
    *owner_is_running = ok && status_is_running(&ends.record.header);
    free(name);
    free(content);
    ends_close(&ends);
    return ok;
}

static void obey(struct run *run, struct bytes content)
{
    json_t *request = json_loadb((const char *)content.data, content.size, 0, NULL);
    const json_t *tables = json_object_get(request, "resync");
    if (!tables)
        log_warning("dropping a request that this version of Calve does not understand");
    for (size_t i = 0; i < json_array_size(tables); i++) {
        const char *space;
        const char *name;
        struct table *table =
            json_unpack(json_array_get(tables, i), "[ss]", &space, &name) == 0 ? table_find(run, space, name) : NULL;
        if (table && table->record->state != TABLE_REMOVED)
            table_copy_again(run, table, "`calve resync` asked for it");
    }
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
            !(ok = run->target->parcel_get(run->ends.target, names.items[i], &content, err)))
            continue;
        obey(run, buffer_bytes(&content));
        ARRAY_PUSH(run->spent_parcels, text_copy(names.items[i]));
    }
    buffer_free(&content);
    text_list_clear(&names);
    return ok;
}
