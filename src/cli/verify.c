#include "verify/verify.h"

#include <signal.h>

#include "cli/commands.h"
#include "cli/display.h"

#define DIFFERENCES_SHOWN 20 /* of each table; the JSON has more */

static bool parse_sample(const char *text, double *sample, struct error *err)
{
    char *end;
    *sample = strtod(text, &end);
    *sample /= *end == '%' ? 100 : 1;
    return (end > text && !end[*end == '%'] && *sample > 0 && *sample <= 1) ||
           error_set(err, ERROR_USAGE, "--sample must be above 0 and at most 1, as in 0.1 or 10%%");
}

static void print_difference(const char *table, json_t *difference)
{
    struct buffer line = {0};
    const char *column;
    json_t *value;
    buffer_puts(&line, json_text_at(difference, "kind"));
    size_t start = line.size;
    json_object_foreach (json_object_get(difference, "key"), column, value) {
        char *text = json_take_text(json_incref(value));
        buffer_printf(&line, "%s %s=%s", line.size > start ? "," : "", column, text);
        free(text);
    }
    if (json_text_at(difference, "shard"))
        buffer_printf(&line, " of %s", json_text_at(difference, "shard"));
    if (json_int_at(difference, "rows") > 1)
        buffer_printf(&line, " (%lld rows)", (long long)json_int_at(difference, "rows"));
    const json_t *columns = json_object_get(difference, "columns");
    for (size_t i = 0; i < json_array_size(columns); i++)
        buffer_printf(&line, "%s%s", i ? ", " : " in ", json_string_value(json_array_get(columns, i)));
    display_line("%s: %s", table, buffer_text(&line));
    buffer_free(&line);
}

static void print_remarks(const json_t *table)
{
    static const char *const counts[][2] = {
        {"changed_meanwhile", "rows changed during the comparison, as the log shows"},
        {"pending", "rows could not be compared, as they have changed"},
        {"kept", "rows that the source lacks are kept by the task's choice"},
        {"left_out", "rows of the source are left out by the task's choice"},
        {"rejected", "rows of the source are bad rows, and are left out"}};
    const char *name = json_text_at(table, "name");
    if (json_text_at(table, "reason"))
        display_line("%s: %s: %s", name, json_text_at(table, "result"), json_text_at(table, "reason"));
    if (json_text_at(table, "repair_refused"))
        display_line("%s: --repair refuses it: %s", name, json_text_at(table, "repair_refused"));
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        if (json_int_at(table, counts[i][0]))
            display_line("%s: %lld %s", name, (long long)json_int_at(table, counts[i][0]), counts[i][1]);
    const json_t *differences = json_object_get(table, "differences");
    int64_t unnamed = json_int_at(table, "missing") + json_int_at(table, "extra") + json_int_at(table, "differing");
    for (size_t i = 0; i < MIN(json_array_size(differences), DIFFERENCES_SHOWN); i++) {
        print_difference(name, json_array_get(differences, i));
        unnamed -= json_int_at(json_array_get(differences, i), "rows");
    }
    if (unnamed > 0)
        display_line("%s: and %lld more", name, (long long)unnamed);
}

static void print_summary(json_t *report)
{
    struct buffer line = {0};
    const char *result;
    json_t *count;
    json_object_foreach (json_object_get(report, "summary"), result, count)
        if (json_integer_value(count))
            buffer_printf(&line, "%s %lld %s", line.size ? "," : "", json_integer_value(count), result);
    double sample = json_real_value(json_object_get(report, "sample"));
    if (sample < 1)
        buffer_printf(&line, ", in a sample of %g%%", sample * 100);
    display_line("Compared %s. Tables:%s.", json_text_at(report, "depth"), line.size ? buffer_text(&line) : " none");
    buffer_free(&line);
}

static void print_report(json_t *report)
{
    static const char *const numbers[][2] = {{"SOURCE ROWS", "source_rows"},
                                             {"TARGET ROWS", "target_rows"},
                                             {"MISSING", "missing"},
                                             {"EXTRA", "extra"},
                                             {"DIFFERING", "differing"}};
    const json_t *tables = json_object_get(report, "tables");
    struct grid grid = {.columns = 2 + COUNT_OF(numbers)};
    grid_add(&grid, "TABLE");
    grid_add(&grid, "RESULT");
    for (size_t k = 0; k < COUNT_OF(numbers); k++)
        grid_add(&grid, "%s", numbers[k][0]);
    for (size_t i = 0; i < json_array_size(tables); i++) {
        const json_t *table = json_array_get(tables, i);
        grid_add(&grid, "%s", json_text_at(table, "name"));
        grid_add(&grid, "%s", json_text_at(table, "result"));
        for (size_t k = 0; k < COUNT_OF(numbers); k++)
            if (json_is_true(json_object_get(table, "compared")))
                grid_add(&grid, "%lld", (long long)json_int_at(table, numbers[k][1]));
            else
                grid_add(&grid, "-");
    }
    grid_print(&grid);
    for (size_t i = 0; i < json_array_size(tables); i++)
        print_remarks(json_array_get(tables, i));
    putchar('\n');
    print_summary(report);
}

static bool run_verify(const struct task *task, const struct arguments *arguments, struct error *err)
{
    struct verify_options options = {DEPTH_VALUES, 1, &arguments->tables, arguments->given & FLAG_REPAIR};
    for (enum depth depth = 0; depth < DEPTH_COUNT; depth++)
        options.depth = text_equal(arguments->depth, depth_names[depth]) ? depth : options.depth;
    json_t *report;
    signal(SIGPIPE, SIG_IGN);
    if ((arguments->sample && !parse_sample(arguments->sample, &options.sample, err)) ||
        !verify_task(task, &options, &report, err))
        return false;
    if (arguments->given & FLAG_JSON)
        display_json(report);
    else
        print_report(report);
    bool passed = json_is_true(json_object_get(report, "passed"));
    json_decref(report);
    return passed || fail_quietly(err);
}

const struct command verify_command = {
    .name = "verify",
    .usage = "SOURCE TARGET | -f task.yaml",
    .summary = "compare the target with the source, and fix what differs",
    .details = "Reads the source and the target's files, and names the rows that are missing, extra or different. The\n"
               "source and the task may keep running. It exits 1 if a table differs or is behind.\n\n"
               "  calve verify postgres://app@db/shop ./lake\n"
               "  calve verify postgres://app@db/shop ./lake --table public.orders --repair",
    .operands = OPERANDS_TASK,
    .flags = TASK_FLAGS | FLAG_TABLE | FLAG_REPAIR | FLAG_DEPTH | FLAG_SAMPLE | FLAG_JSON,
    .run = run_verify,
};
