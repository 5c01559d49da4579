#include "target/sql/commit.h"

#include "base/fault.h"
#include "base/log.h"
#include "target/sql/session.h"
#include "target/sql/settle.h"
#include "target/sql/stage.h"
#include "target/sql/writer.h"

/* Whether the transaction has changes that are not for this commit. */
static bool holds_others(const struct target *target, const struct publish *tables, size_t count)
{
    size_t applied = 0;
    for (size_t i = 0; i < target->touched.count; i++)
        for (size_t k = 0; k < target->touched.items[i]->writers.count; k++)
            applied += target->touched.items[i]->writers.items[k]->applied;
    for (size_t i = 0; i < count; i++)
        applied -= tables[i].writer ? tables[i].writer->applied : 0;
    return applied;
}

static const char *keep(struct arena *arena, char *text)
{
    const char *kept = arena_text(arena, text ? text : "");
    free(text);
    return kept;
}

static bool store(struct target *target, const struct publish *tables, size_t count, struct entry_list entries,
                  listed_list *added, struct arena *arena, struct error *err)
{
    const char *task = target->config->task;
    listed_list gone = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = layout_conform(tables[i].table, tables[i].table->schema, err);
    if (holds_others(target, tables, count))
        session_end(target, false, NULL);
    for (const struct publish *publish = tables; ok && publish < tables + count; publish++) {
        struct target_table *table = publish->table;
        ok = !publish->writer || writer_catch_up(publish->writer, err);
        ARRAY_PUSH(gone, (struct listed){table->listed_space, table->listed_name, task});
        if (!text_equal(table->listed_space, table->schema->space) ||
            !text_equal(table->listed_name, table->schema->name))
            ARRAY_PUSH(gone, (struct listed){table->schema->space, table->schema->name, task});
        ARRAY_PUSH(*added,
                   (struct listed){table->schema->space, table->schema->name, task,
                                   publish->mark ? publish->mark : table->mark, keep(arena, layout_store(table)),
                                   keep(arena, settle_plan(table, publish->drops))});
    }
    ok = ok && session_begin(target, NULL, err) && record_advance(target, &target->main, entries, err) &&
         record_put_tables(target, &target->main, gone, *added, err);
    fault_point("target.applied");
    /* Whatever becomes of the commit, a work table may now be one that the record names. */
    for (size_t i = 0; ok && i < count; i++)
        tables[i].table->is_new = false;
    free(gone.items);
    return session_end(target, ok, err);
}

/* Without its index a table is slow but right, and rows that it has kept may not fit its new key. */
static bool restore_index(struct target_table *table, struct error *err)
{
    if (table->lacks_index || layout_add_index(table, table->schema, err))
        return true;
    log_warning("%s stays without a primary key, so each checkpoint reads all of it: %s", table->home.quoted,
                err->message);
    return table->lacks_index = table->target->side.is_open;
}

static bool follow_chores(struct target_table *table, struct arena *arena, struct error *err)
{
    const struct schema *schema = table->schema;
    for (size_t i = 0; i < table->home.columns.count; i++) {
        struct sql_column *column = &table->home.columns.items[i];
        uint32_t index = schema_find_id(schema, column->id, 0);
        column->id = index < schema->field_count ? column->id : 0;
        column->name = column->id ? arena_text(&table->home.arena, schema->fields[index].name) : column->name;
    }
    table->displaces = table->home_is_shadow = false;
    return layout_reload(table, &table->target->side, layout_place(table->target, schema->space, schema->name, arena),
                         err);
}

static bool finish(const struct publish *publish, const struct listed *listed, struct arena *arena, struct error *err)
{
    struct target_table *table = publish->table;
    struct target_writer *writer = publish->writer;
    text_replace(&table->mark, listed->mark);
    text_replace(&table->listed_space, listed->space);
    text_replace(&table->listed_name, listed->name);
    if (*listed->chores &&
        !(settle_table(table->target, listed, err) && (publish->drops || follow_chores(table, arena, err))))
        return false;
    for (size_t i = 0; writer && i <= writer->steps.count; i++)
        stage_drop_spent(table->target, i < writer->steps.count ? &writer->steps.items[i].tokens : &writer->spent);
    if (writer)
        writer_clear(writer);
    return publish->drops || restore_index(table, err);
}

bool sql_commit(struct target *target, const struct publish *tables, size_t count, struct entry_list entries,
                struct error *err)
{
    struct link *side = &target->side;
    struct arena arena = {0};
    listed_list added = {0};
    bool ok;
    if (!count && target->main.is_open && holds_others(target, NULL, 0))
        ok = session_side(target, err) && link_run(side, err, "BEGIN") &&
             link_end(side, record_advance(target, side, entries, err), err);
    else
        ok = store(target, tables, count, entries, &added, &arena, err);
    target->version += ok;
    fault_point("target.committed");
    for (size_t i = 0; ok && i < added.count; i++)
        ok = finish(&tables[i], &added.items[i], &arena, err);
    session_drop_idle(target);
    free(added.items);
    arena_free(&arena);
    /* The next attempt meets a table's fault when it attaches it, where that stops just the table. */
    if (!ok && (err->kind == ERROR_TABLE || err->kind == ERROR_STALE))
        err->kind = ERROR_TRANSIENT;
    return ok;
}
