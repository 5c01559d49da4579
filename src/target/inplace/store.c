#include "target/inplace/store.h"

#include "target/inplace/writer.h"

struct inplace_target inplace_target(const struct row_store *store, const struct target_config *config)
{
    return (struct inplace_target){store, config, PTHREAD_MUTEX_INITIALIZER};
}

void inplace_target_free(struct inplace_target *target)
{
    free(target->touched.items);
    spool_free(&target->journal);
}

struct inplace_table inplace_table(struct inplace_target *target, const struct table_plan *plan)
{
    return (struct inplace_table){target,        schema_retain(plan->schema), plan->shard_id, plan->order_id,
                                  plan->appends, plan->omits_before,          plan->mirrors};
}

void inplace_table_free(struct inplace_table *table)
{
    schema_release(table->schema);
    free(table->writers.items);
}

bool inplace_list(struct target *target, const char *only, struct arena *arena, const struct table_info **tables,
                  size_t *count, struct error *err)
{
    listed_list all = {0};
    bool ok = ((struct inplace_target *)target)->store->find_tables(target, NULL, NULL, arena, &all, err);
    struct table_info *infos = arena_alloc(arena, all.count, sizeof *infos);
    *tables = infos;
    *count = 0;
    for (const struct listed *table = all.items; table < all.items + all.count; table++)
        if (!only || schema_has_name(table->space, table->name, only))
            infos[(*count)++] = (struct table_info){table->space, table->name, table->task, -1};
    free(all.items);
    return ok;
}

void inplace_touch(struct inplace_table *table)
{
    if (!table->is_touched)
        ARRAY_PUSH(table->target->touched, table);
    table->is_touched = true;
}

void inplace_forget(struct inplace_target *target)
{
    for (size_t i = 0; i < target->touched.count; i++) {
        struct inplace_table *table = target->touched.items[i];
        table->is_touched = false;
        for (size_t k = 0; k < table->writers.count; k++)
            table->writers.items[k]->applied = 0;
    }
    target->touched.count = 0;
}

void inplace_release(struct inplace_table *table)
{
    if (table->is_touched)
        table->target->store->roll_back(table->target);
}

row_list all_rows(const struct batch *batch)
{
    row_list rows = {memory_resize(NULL, batch->rows, sizeof(uint32_t)), batch->rows, batch->rows};
    for (uint32_t row = 0; row < batch->rows; row++)
        rows.items[row] = row;
    return rows;
}

void leave_out_row(struct batch *to, const struct batch *batch, uint32_t row)
{
    to->time_us = batch->times[row];
    batch_add_row(to, batch->ops[row], batch->transactions[row]);
    for (uint32_t i = 0; i < to->schema->field_count; i++) {
        const struct column *column = &batch->columns[i];
        if (type_equal(column->type, to->columns[i].type))
            column_append(&to->columns[i], column, row, 1);
        else
            column_put_empty(&to->columns[i], column->cells[row] == CELL_ABSENT ? CELL_ABSENT : CELL_NULL);
    }
}

bool refuse_row(struct batch *refused, const struct batch *batch, uint32_t row, uint32_t column, struct error *err)
{
    if (refused->rows >= MOST_REFUSED) {
        err->kind = ERROR_TABLE;
        return error_wrap(err, "the target refuses over %d rows at once. Fix the table's types or constraints there",
                          MOST_REFUSED);
    }
    leave_out_row(refused, batch, row);
    batch_mark_bad(refused, refused->rows - 1, column, "the target refuses the row: %.500s", err->message);
    return true;
}
