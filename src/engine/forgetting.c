#include "engine/forgetting.h"

#include "engine/tables.h"

/* For each connection, so that `status` still tells what became of the latest. */
#define GONE_TABLES_KEPT 10

/* A removed table has a reason until the source is told to stop logging it. Its rejected rows outlast a drop. */
static bool has_left_nothing(const struct table_record *record)
{
    return table_is_out(record) && !record->placement.name && !record->copy.id && !record->reason && !record->rejected;
}

/* Only its record tells that a table which was renamed away is not a new one, should it come back. */
static bool may_come_back(const struct table *table)
{
    const struct table_record *record = table->record;
    return table->rules.ddl[DDL_CREATE_TABLE] != DDL_APPLY &&
           !(text_equal(record->space, record->schema->space) && text_equal(record->name, record->schema->name));
}

/* A name in the task file that neither the source nor the record has is taken for a typing mistake. */
static bool is_in_task_file(const struct task *task, const struct table_record *record)
{
    return task_names_table(task, record->rule_space, record->rule_name) ||
           (record->first_name && task_names_table(task, record->first_space, record->first_name));
}

/* An ignored table is not followed, so only a listing that would have it tells that it is gone. */
static bool may_be_hidden(const struct run *run, const struct table_record *record)
{
    struct selector selector = run->feed->connection->selector;
    return record->state == TABLE_IGNORED &&
           (run->source->replays || !selector.selects(selector.self, record->space, record->name));
}

static bool awaits_release(const struct run *run, const struct table *table)
{
    for (size_t i = 0; i < run->unreleased.count; i++)
        if (run->unreleased.items[i].table == table)
            return true;
    return false;
}

static int latest_first(const void *a, const void *b)
{
    int64_t x = (*(struct table *const *)a)->record->since_us;
    int64_t y = (*(struct table *const *)b)->record->since_us;
    return (x < y) - (x > y);
}

static void keep_gone(const struct run *run, const schema_list *found, table_list *tables)
{
    struct map listed = {0};
    for (size_t i = 0; i < found->count; i++)
        map_put_pair(&listed, found->items[i]->space, found->items[i]->name, tables);
    size_t kept = 0;
    for (size_t i = 0; i < tables->count; i++) {
        struct table *table = tables->items[i];
        const struct table_record *record = table->record;
        bool is_there = record->state == TABLE_IGNORED && map_get_pair(&listed, record->space, record->name);
        if (!is_there && !may_be_hidden(run, record) && !may_come_back(table) && !is_in_task_file(run->task, record) &&
            !awaits_release(run, table))
            tables->items[kept++] = table;
    }
    tables->count = kept;
    map_free(&listed);
}

void forget_gone_tables(struct run *run, const schema_list *found)
{
    table_list gone = {0};
    for (size_t i = 0; i < run->tables.count; i++)
        if (has_left_nothing(run->tables.items[i]->record) && !run->tables.items[i]->departure)
            ARRAY_PUSH(gone, run->tables.items[i]);
    if (gone.count > GONE_TABLES_KEPT)
        keep_gone(run, found, &gone);
    if (gone.count > GONE_TABLES_KEPT) {
        qsort(gone.items, gone.count, sizeof(struct table *), latest_first);
        for (size_t i = GONE_TABLES_KEPT; i < gone.count; i++)
            gone.items[i]->forgotten = true;
        tables_remove_forgotten(run);
        destinations_remove_vacant(&run->tenure->destinations);
    }
    free(gone.items);
}
