#include "target/lake/head_start.h"

#include "target/lake/appends.h"

#define STEPS 8 /* to a writer's memory */

struct head_start {
    const struct layout *layout;
    struct output output;
    bool has_failed;
    struct error failure;
};

/* A shard's rows can be dropped alone, and an absent cell is looked for in files that the table already has. */
static bool may_go_ahead(const struct target_writer *writer)
{
    const struct target_table *table = writer->table;
    const struct head_start *start = writer->head_start;
    return table->appends && !table->shard_id && !table->company && !table->index.runs.count && writer->buffer &&
           !batch_has_absent_cells(writer->buffer) &&
           (!start || (start->layout == table->layout && !start->has_failed));
}

static bool begin(struct target_writer *writer)
{
    struct target_table *table = writer->table;
    if (atomic_exchange(&table->lake->has_head_start, true))
        return false;
    writer->head_start = memory_alloc(sizeof *writer->head_start);
    *writer->head_start = (struct head_start){layout_retain(table->layout), {.plan = table_output_plan(table)}};
    return true;
}

static void write_buffer(struct target_writer *writer)
{
    struct head_start *start = writer->head_start;
    struct batch changes = *writer->buffer;
    changes.schema = start->layout->stored;
    start->has_failed = !append_changes(writer, &changes, &start->output, &start->failure);
    batch_clear(writer->buffer);
}

/* After a change of the layout, the file ends and another can begin. */
static void follow_layout(struct target_writer *writer)
{
    struct head_start *start = writer->head_start;
    if (start && !start->has_failed && start->layout != writer->table->layout) {
        start->has_failed = !table_join_output(writer->table, writer, &start->output, &start->failure);
        if (!start->has_failed)
            head_start_drop(writer);
    }
}

void head_start_advance(struct target_writer *writer)
{
    const struct target_table *table = writer->table;
    if (!table->appends || batch_memory(writer->buffer) < table->lake->config->writer_memory / STEPS)
        return;
    follow_layout(writer);
    if (may_go_ahead(writer) && (writer->head_start || begin(writer)))
        write_buffer(writer);
}

bool head_start_join(struct target_writer *writer, struct error *err)
{
    struct head_start *start = writer->head_start;
    if (!start)
        return true;
    if (may_go_ahead(writer))
        write_buffer(writer);
    if (start->has_failed)
        *err = start->failure;
    bool ok = !start->has_failed && table_join_output(writer->table, writer, &start->output, err);
    head_start_drop(writer);
    return ok;
}

void head_start_drop(struct target_writer *writer)
{
    struct head_start *start = writer->head_start;
    if (!start)
        return;
    output_free(&start->output);
    layout_release(start->layout);
    free(start);
    writer->head_start = NULL;
    writer->table->lake->has_head_start = false;
}
