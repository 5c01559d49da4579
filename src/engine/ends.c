#include "engine/ends.h"

#include "base/clock.h"
#include "engine/heartbeat.h"

#define WRITER_MEMORY_LIMIT (32 * MIB)

void ends_init(struct ends *ends, const struct task *task, const char *name)
{
    /* A writer also sorts its keys, in twice this; so all of them together take three eighths of the budget. */
    size_t writer_memory = task->memory / 8 / MAX(task->copy_connections, task->threads);
    *ends = (struct ends){
        .task = task,
        .target_config = {task->options, name, task->threads, MIN(MAX(writer_memory, MIB), WRITER_MEMORY_LIMIT),
                          task->read != READ_FULL},
        .source_config = {name, task->options, task->read != READ_FULL, task->copy_connections},
    };
}

bool ends_reload_record(struct ends *ends, struct error *err)
{
    record_free(&ends->record);
    return record_load(ends->task->target, ends->target, &ends->record, err) &&
           (!ends->record.header.running ||
            heartbeat_read(ends->task->target, ends->target, &ends->record.header, err));
}

bool ends_open_target(struct ends *ends, struct error *err)
{
    return ends->task->target->open(&ends->target_config, &ends->target, err) &&
           (!ends->target_config.task || ends_reload_record(ends, err));
}

bool ends_open_source(struct ends *ends, const struct latch *cancel, struct error *err)
{
    const struct source_driver *driver = ends->task->source;
    return driver->open(&ends->source_config, cancel, &ends->source, err) &&
           driver->identify(ends->source, &ends->identity, err);
}

bool ends_match(const struct ends *ends, struct error *err)
{
    return !ends->record.exists || text_equal(ends->record.header.source_identity, ends->identity) ||
           error_set(err, ERROR_FAILED,
                     "the task %s in %s copies another database (last seen at %s), and %s is not it. Check the source "
                     "URL; to copy this database too, use another target or another --name",
                     ends->task->name, ends->task->target_url, ends->record.header.source_url, ends->task->source_url);
}

bool ends_list_tables(const struct ends *ends, schema_list *tables, struct error *err)
{
    if (!ends->task->source->tables(ends->source, task_selector(ends->task), tables, err))
        return false;
    size_t kept = 0;
    for (size_t i = 0; i < tables->count; i++) {
        if (task_takes_key(ends->task, tables->items[i]->key_count > 0))
            tables->items[kept++] = tables->items[i];
        else
            schema_release(tables->items[i]);
    }
    tables->count = kept;
    return true;
}

void ends_close(struct ends *ends)
{
    if (ends->source)
        ends->task->source->close(ends->source);
    if (ends->target)
        ends->task->target->close(ends->target);
    record_free(&ends->record);
    free(ends->identity);
}

static bool store_header(struct ends *ends, bool claim, struct error *err)
{
    const struct target_driver *driver = ends->task->target;
    struct record_changes changes = {0};
    ends->record.header.heartbeat_us = clock_wall_us();
    record_put_header(&changes, &ends->record.header);
    bool ok = claim ? driver->claim(ends->target, record_entries(&changes), err)
                    : driver->commit(ends->target, NULL, 0, record_entries(&changes), err);
    record_changes_clear(&changes);
    return ok;
}

bool ends_claim(struct ends *ends, const struct owner *owner, struct error *err)
{
    ends->record.header.owner = *owner;
    return store_header(ends, true, err);
}

bool ends_commit_header(struct ends *ends, struct error *err)
{
    return store_header(ends, false, err);
}
