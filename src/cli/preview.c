#include "engine/preview.h"
#include "cli/commands.h"
#include "cli/display.h"

static void print_list(const char *label, const json_t *texts)
{
    struct buffer line = {0};
    for (size_t i = 0; i < json_array_size(texts); i++)
        buffer_printf(&line, "%s%s", i ? ", " : "", json_string_value(json_array_get(texts, i)));
    if (line.size)
        display_line("  %s: %s", label, buffer_text(&line));
    buffer_free(&line);
}

static const char *text_or_dash(const json_t *object, const char *key)
{
    return json_text_at(object, key) ? json_text_at(object, key) : "-";
}

static void print_columns(const json_t *columns)
{
    struct grid grid = {.columns = 4};
    grid_add(&grid, "  COLUMN");
    grid_add(&grid, "TYPE");
    grid_add(&grid, "FROM");
    grid_add(&grid, "SOURCE TYPE");
    for (size_t i = 0; i < json_array_size(columns); i++) {
        const json_t *column = json_array_get(columns, i);
        grid_add(&grid, "  %s", json_text_at(column, "name"));
        grid_add(&grid, "%s", json_text_at(column, "type"));
        grid_add(&grid, "%s", text_or_dash(column, "source"));
        grid_add(&grid, "%s", text_or_dash(column, "source_type"));
    }
    grid_print(&grid);
}

/* A shard that looks like the one before it gets one line. */
static void print_table(const json_t *table, const json_t *previous)
{
    const json_t *columns = json_object_get(table, "columns");
    bool repeats = text_equal(json_text_at(table, "target"), json_text_at(previous, "target")) &&
                   json_equal(columns, json_object_get(previous, "columns"));
    fputs(previous && !repeats ? "\n" : "", stdout);
    display_line("%s -> %s (%s): %s", json_text_at(table, "name"), text_or_dash(table, "target"),
                 json_text_at(table, "write"), json_text_at(table, "action"));
    if (json_text_at(table, "reason"))
        display_line("  %s", json_text_at(table, "reason"));
    if (repeats || !json_array_size(columns))
        return;
    print_list("key", json_object_get(table, "key"));
    print_list("partitions", json_object_get(table, "partition_by"));
    print_columns(columns);
}

static bool run_preview(const struct task *task, const struct arguments *arguments, struct error *err)
{
    json_t *preview;
    bool ok = preview_task(task, &preview, err);
    const json_t *tables = json_object_get(preview, "tables");
    if (preview && (arguments->given & FLAG_JSON))
        display_json(preview);
    else if (preview && !json_array_size(tables))
        display_line("No table of the source is selected.");
    for (size_t i = 0; i < json_array_size(tables); i++) {
        if (!(arguments->given & FLAG_JSON))
            print_table(json_array_get(tables, i), i ? json_array_get(tables, i - 1) : NULL);
        ok = ok && (!text_equal(json_text_at(json_array_get(tables, i), "action"), "blocked") || fail_quietly(err));
    }
    json_decref(preview);
    return ok;
}

const struct command preview_command = {
    .name = "preview",
    .usage = "SOURCE TARGET | -f task.yaml",
    .summary = "show where each table would go, with which key and types",
    .details =
        "Shows each source table with its target, key and column types, and what `calve sync` would do with it\n"
        "now, also after an edit of the task. It writes nothing. It exits 2 if `sync` would refuse to start, and\n"
        "1 if a table would be blocked.",
    .operands = OPERANDS_TASK,
    .flags = TASK_FLAGS | FLAG_JSON,
    .run = run_preview,
};
