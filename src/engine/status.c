#include "engine/status.h"

#include <time.h>

#include "base/clock.h"
#include "base/map.h"
#include "engine/ends.h"

#define READ_ATTEMPTS 3

bool status_is_running(const struct record_header *header)
{
    return header->running && clock_wall_us() - header->heartbeat_us < (int64_t)HEARTBEAT_LAPSE_MS * 1000 &&
           !owner_is_gone(&header->owner);
}

bool status_no_such_task(const struct task *task, const char *name, struct error *err)
{
    return error_set(err, ERROR_FAILED, "%s has no task%s%s. Check the target%s, or start the task with `calve sync`",
                     task->target_url, name ? " called " : "", name ? name : "", name ? " and --name" : "");
}

static json_t *time_json(int64_t at_us)
{
    char text[32];
    struct tm parts;
    time_t seconds = at_us / 1000000;
    strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&seconds, &parts));
    return json_string(text);
}

static json_t *lag_json(const struct record_header *header, int64_t behind_us)
{
    if (!status_is_running(header) || behind_us < 0)
        return json_null();
    int64_t lag_ms = behind_us ? MAX(clock_wall_us() - behind_us, 0) / 1000 : 0;
    return json_real((double)lag_ms / 1000);
}

static json_t *table_json(const struct record_header *header, const struct table_record *table, const struct map *infos)
{
    const struct schema *schema = table->schema;
    json_t *name = json_sprintf("%s.%s", schema->space, schema->name);
    const struct table_info *info = map_get(infos, bytes_of_text(json_string_value(name)));
    json_t *json =
        json_pack("{so ss so ss? ss? ss? sI sI so}", "name", name, "state", table_state_name(table->state), "rows",
                  info && info->rows >= 0 ? json_integer(info->rows) : json_null(), "reason", table->reason, "note",
                  schema->note, "position", table->position, "stand_ins", (json_int_t)table->stand_ins, "copies",
                  (json_int_t)table->copies, "since", time_json(table->since_us));
    int64_t behind_us = table->state == TABLE_STREAMING ? header->lag.stream_us : table->since_us;
    json_object_set_new(json, "lag_seconds", lag_json(header, table->state == TABLE_REMOVED ? -1 : behind_us));
    if (table->copy.chunks.count) {
        json_int_t done = 0;
        for (size_t i = 0; i < table->copy.chunks.count; i++)
            done += table->copy.chunks.items[i].token != NULL;
        json_object_set_new(json, "chunks",
                            json_pack("{sI sI}", "done", done, "total", (json_int_t)table->copy.chunks.count));
    }
    return json;
}

static bool is_wanted(const struct schema *schema, const text_list *only)
{
    for (size_t i = 0; i < only->count; i++)
        if (schema_has_name(schema->space, schema->name, only->items[i]))
            return true;
    return only->count == 0;
}

static json_t *task_json(const char *name, const struct record *record, const text_list *only, const struct map *infos)
{
    const struct record_header *header = &record->header;
    json_t *tables = json_array();
    for (size_t i = 0; i < record->tables.count; i++)
        if (is_wanted(record->tables.items[i]->schema, only))
            json_array_append_new(tables, table_json(header, record->tables.items[i], infos));
    bool running = status_is_running(header);
    return json_pack("{ss ss ss s{ss sI so} ss? so ss? ss? so}", "name", name, "source", header->source_url, "state",
                     running           ? "running"
                     : header->retired ? "retired"
                                       : "stopped",
                     "owner", "host", header->owner.host, "pid", (json_int_t)header->owner.pid, "heartbeat",
                     time_json(header->heartbeat_us), "position", header->position, "lag_seconds",
                     lag_json(header, header->lag.task_us), "waiting_on", running ? header->waiting_on : NULL,
                     "failure", header->failure, "tables", tables);
}

static bool add_task(const struct task *task, const char *name, const text_list *only, json_t *tasks, struct error *err)
{
    struct ends ends;
    struct arena arena = {0};
    struct map infos = {0};
    const struct table_info *listed;
    size_t count;
    ends_init(&ends, task, name);
    bool ok = ends_open_target(&ends, err) && (ends.record.exists || status_no_such_task(task, name, err)) &&
              task->target->list(ends.target, only->count == 1 ? only->items[0] : NULL, &arena, &listed, &count, err);
    for (size_t i = 0; ok && i < count; i++)
        if (text_equal(listed[i].task, name))
            map_put(&infos, bytes_of_text(arena_format(&arena, "%s.%s", listed[i].space, listed[i].name)),
                    (void *)&listed[i]);
    if (ok)
        json_array_append_new(tasks, task_json(name, &ends.record, only, &infos));
    map_free(&infos);
    arena_free(&arena);
    ends_close(&ends);
    return ok;
}

bool status_list_tasks(const struct task *task, text_list *names, struct error *err)
{
    if (task->name) {
        ARRAY_PUSH(*names, text_copy(task->name));
        return true;
    }
    struct ends ends;
    ends_init(&ends, task, NULL);
    bool ok = ends_open_target(&ends, err) && task->target->tasks(ends.target, names, err) &&
              (names->count || status_no_such_task(task, NULL, err));
    ends_close(&ends);
    return ok;
}

bool status_read(const struct task *task, const text_list *only, json_t **status, struct error *err)
{
    text_list names = {0};
    json_t *tasks = json_array();
    bool ok = status_list_tasks(task, &names, err);
    for (size_t i = 0; ok && i < names.count; i++) {
        /* A busy owner can expire a snapshot while it is being read. */
        int attempts = 1;
        while (!(ok = add_task(task, names.items[i], only, tasks, err)) && err->kind == ERROR_NOT_FOUND &&
               attempts < READ_ATTEMPTS)
            attempts++;
    }
    size_t shown = 0;
    for (size_t i = 0; i < json_array_size(tasks); i++)
        shown += json_array_size(json_object_get(json_array_get(tasks, i), "tables"));
    if (ok && shown < only->count)
        ok =
            error_set(err, ERROR_USAGE, "--table names a table that the task does not have. Leave it out to list them");
    text_list_clear(&names);
    *status = ok ? json_pack("{sO}", "tasks", tasks) : NULL;
    json_decref(tasks);
    return ok;
}
