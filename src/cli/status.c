#include "engine/status.h"
#include "cli/arguments.h"
#include "cli/display.h"
#include "engine/shares.h"

#define EVENTS_SHOWN 5 /* of each table; the JSON has more */

static struct short_text lag_text(const json_t *subject)
{
    const json_t *lag = json_object_get(subject, "lag_seconds");
    return json_is_number(lag) ? display_seconds(json_number_value(lag)) : (struct short_text){"unknown"};
}

static void add_table_row(struct grid *grid, const json_t *table)
{
    const json_t *chunks = json_object_get(table, "chunks");
    const json_t *rows = json_object_get(table, "rows");
    grid_add(grid, "%s", json_text_at(table, "name"));
    if (chunks)
        grid_add(grid, "%s (%lld of %lld chunks)", json_text_at(table, "state"), (long long)json_int_at(chunks, "done"),
                 (long long)json_int_at(chunks, "total"));
    else
        grid_add(grid, "%s", json_text_at(table, "state"));
    if (json_is_true(json_object_get(table, "merged")))
        grid_add(grid, "in %s", json_text_at(table, "target"));
    else if (json_is_integer(rows))
        grid_add(grid, "%lld", json_integer_value(rows));
    else
        grid_add(grid, "-");
    grid_add(grid, "%s", lag_text(table).text);
}

static void print_remarks(const json_t *table)
{
    const char *name = json_text_at(table, "name");
    if (json_text_at(table, "reason"))
        display_line("%s is %s: %s", name, json_text_at(table, "state"), json_text_at(table, "reason"));
    if (json_text_at(table, "note"))
        display_line("%s: %s", name, json_text_at(table, "note"));
    if (json_int_at(table, "stand_ins"))
        display_line("%s: %lld values were written as stand-ins, such as the year 9999 for an infinite date, or a time "
                     "cut to microseconds",
                     name, (long long)json_int_at(table, "stand_ins"));
    if (json_int_at(table, "rejected"))
        display_line("%s: %lld bad rows were rejected", name, (long long)json_int_at(table, "rejected"));
    const json_t *events = json_object_get(table, "events");
    for (size_t i = json_array_size(events) - MIN(json_array_size(events), EVENTS_SHOWN); i < json_array_size(events);
         i++) {
        const json_t *event = json_array_get(events, i);
        display_line("%s: %s %s (%s): %s", name, json_text_at(event, "time"), json_text_at(event, "change"),
                     json_text_at(event, "policy"), json_text_at(event, "detail"));
    }
}

static void print_connections(const json_t *connections)
{
    static const char *const headings[] = {"CONNECTION", "SOURCE", "LAG", "WAITING ON"};
    struct grid grid = {.columns = COUNT_OF(headings)};
    for (size_t i = 0; i < COUNT_OF(headings); i++)
        grid_add(&grid, "%s", headings[i]);
    for (size_t i = 0; i < json_array_size(connections); i++) {
        const json_t *connection = json_array_get(connections, i);
        const char *waiting_on = json_text_at(connection, "waiting_on");
        grid_add(&grid, "%s", json_text_at(connection, "name"));
        grid_add(&grid, "%s", json_text_at(connection, "source"));
        grid_add(&grid, "%s", lag_text(connection).text);
        grid_add(&grid, "%s", waiting_on ? waiting_on : "-");
    }
    putchar('\n');
    grid_print(&grid);
    for (size_t i = 0; i < json_array_size(connections); i++)
        if (json_text_at(json_array_get(connections, i), "failure"))
            display_line("%s", json_text_at(json_array_get(connections, i), "failure"));
}

static void print_parts(const json_t *parts)
{
    static const char *const headings[] = {"PART", "STATE", "SHARES", "PROCESS", "LAG"};
    struct grid grid = {.columns = COUNT_OF(headings)};
    for (size_t i = 0; i < COUNT_OF(headings); i++)
        grid_add(&grid, "%s", headings[i]);
    for (size_t i = 0; i < json_array_size(parts); i++) {
        const json_t *part = json_array_get(parts, i);
        const json_t *owner = json_object_get(part, "owner");
        const json_t *shares = json_object_get(part, "shares");
        struct buffer numbers = {0};
        for (size_t k = 0; k < json_array_size(shares); k++)
            buffer_printf(&numbers, "%s%lld", k ? "," : "", json_integer_value(json_array_get(shares, k)));
        grid_add(&grid, "%zu/%zu", i + 1, json_array_size(parts));
        grid_add(&grid, "%s", json_text_at(part, "state"));
        grid_add(&grid, "%s", numbers.size ? buffer_text(&numbers) : "-");
        if (json_is_object(owner))
            grid_add(&grid, "%lld on %s", (long long)json_int_at(owner, "pid"), json_text_at(owner, "host"));
        else
            grid_add(&grid, "-");
        grid_add(&grid, "%s", numbers.size ? lag_text(part).text : "-");
        buffer_free(&numbers);
    }
    putchar('\n');
    grid_print(&grid);
}

static void print_task(const json_t *task)
{
    const json_t *owner = json_object_get(task, "owner");
    const json_t *tables = json_object_get(task, "tables");
    display_line("task        %s, %s", json_text_at(task, "name"), json_text_at(task, "state"));
    if (json_text_at(task, "source"))
        display_line("source      %s", json_text_at(task, "source"));
    bool in_parts = json_object_get(task, "shares") || json_array_size(json_object_get(task, "parts")) > 1;
    if (!in_parts)
        display_line("owner       process %lld on %s, last heard at %s", (long long)json_int_at(owner, "pid"),
                     json_text_at(owner, "host"), json_text_at(owner, "heartbeat"));
    display_line("lag         %s", lag_text(task).text);
    static const char *const lines[][2] = {
        {"position", "position"}, {"waiting_on", "waiting on"}, {"failure", "failure"}};
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        if (json_text_at(task, lines[i][0]))
            display_line("%-11s %s", lines[i][1], json_text_at(task, lines[i][0]));
    if (in_parts)
        print_parts(json_object_get(task, "parts"));
    if (!json_text_at(task, "source"))
        print_connections(json_object_get(task, "connections"));

    static const char *const headings[] = {"TABLE", "STATE", "ROWS", "LAG"};
    struct grid grid = {.columns = COUNT_OF(headings)};
    for (size_t i = 0; i < COUNT_OF(headings); i++)
        grid_add(&grid, "%s", headings[i]);
    for (size_t i = 0; i < json_array_size(tables); i++)
        add_table_row(&grid, json_array_get(tables, i));
    putchar('\n');
    grid_print(&grid);
    for (size_t i = 0; i < json_array_size(tables); i++)
        print_remarks(json_array_get(tables, i));
}

/* A task that is stopped as a whole is as its user wants it. */
static bool check_parts(const json_t *task, struct error *err)
{
    const json_t *parts = json_object_get(task, "parts");
    for (size_t i = 0; !text_equal(json_text_at(task, "state"), "retired") && i < json_array_size(parts); i++) {
        const char *state = json_text_at(json_array_get(parts, i), "state");
        if (text_equal(state, "missing") || (text_equal(json_text_at(task, "state"), "partial") &&
                                             (text_equal(state, "stopped") || text_equal(state, "retired"))))
            return error_set(err, ERROR_FAILED,
                             "part %zu/%zu of the task %s is %s, so some of its rows are not synced. Start it, with "
                             "`calve sync --part %zu/%zu`",
                             i + 1, json_array_size(parts), json_text_at(task, "name"), state, i + 1,
                             json_array_size(parts));
    }
    return true;
}

static bool check_health(const json_t *task, const struct arguments *arguments, struct error *err)
{
    if (!check_parts(task, err))
        return false;
    const json_t *lag = json_object_get(task, "lag_seconds");
    if ((arguments->given & FLAG_MAX_LAG) &&
        (!json_is_number(lag) || json_number_value(lag) * 1000 > (double)arguments->max_lag_ms))
        return error_set(err, ERROR_FAILED, "the task %s is %s, and its lag is %s", json_text_at(task, "name"),
                         json_text_at(task, "state"), lag_text(task).text);
    const json_t *tables = json_object_get(task, "tables");
    for (size_t i = 0; i < json_array_size(tables); i++)
        if (text_equal(json_text_at(json_array_get(tables, i), "state"), table_state_name(TABLE_BLOCKED)))
            return fail_quietly(err);
    return true;
}

static bool measure_retained_log(const struct task *task, int64_t *most, struct error *err)
{
    bool ok = true;
    for (size_t i = 0; ok && task->source->retained_bytes && i < task->connection_count; i++) {
        struct source_end end;
        int64_t bytes = 0;
        source_end_init(&end, task, &task->connections[i]);
        ok = (source_end_open(&end, NULL, err) && task->source->retained_bytes(end.source, &bytes, err)) ||
             source_end_blame(&end, err);
        *most = MAX(*most, bytes);
        source_end_close(&end);
    }
    return ok;
}

/* The most that any connection's source keeps. */
static bool print_retained_log(const struct task *task, const struct arguments *arguments, struct error *err)
{
    if (!task->connection_count)
        return error_set(err, ERROR_USAGE, "--retained-log asks the source, so give that too");
    struct shares shares;
    struct error unread; /* the target may be lost, and the log kept all the same */
    int64_t most = 0;
    bool ok = true;
    shares_load(task, task->name, &shares, &unread);
    for (size_t i = 0; ok && i < shares.count; i++)
        ok = measure_retained_log(shares.tasks[i], &most, err);
    shares_close(&shares);
    if (ok && (arguments->given & FLAG_JSON))
        printf("{\"retained_log_bytes\": %lld}\n", (long long)most);
    else if (ok)
        display_line("The source keeps %.1f MiB of log for the task %s.", (double)most / MIB, task->name);
    return ok;
}

static bool run_status(const struct task *task, const struct arguments *arguments, struct error *err)
{
    if (arguments_own(arguments, "--retained-log"))
        return print_retained_log(task, arguments, err);
    json_t *status;
    if (!status_read(task, &arguments->tables, &status, err))
        return false;
    const json_t *tasks = json_object_get(status, "tasks");
    if (arguments->given & FLAG_JSON)
        display_json(status);
    bool ok = true;
    for (size_t i = 0; i < json_array_size(tasks); i++) {
        if (!(arguments->given & FLAG_JSON)) {
            fputs(i ? "\n" : "", stdout);
            print_task(json_array_get(tasks, i));
        }
        ok = ok && check_health(json_array_get(tasks, i), arguments, err);
    }
    json_decref(status);
    return ok;
}

static const struct flag_spec status_flags[] = {
    {0, "--retained-log", NULL, NULL, "instead, ask the source how much log it keeps for the task"},
    {0},
};

const struct command status_command = {
    .name = "status",
    .usage = "TARGET | SOURCE TARGET | -f task.yaml",
    .summary = "show the owner, position, lag and rows of each table",
    .details =
        "Reads the target alone, so it works with the source or the task down. It exits 1 if a table is blocked,\n"
        "or if a part of the task is left out.",
    .operands = OPERANDS_TASK_OR_TARGET,
    .flags = TASK_FLAGS | FLAG_TABLE | FLAG_MAX_LAG | FLAG_JSON,
    .own_flags = status_flags,
    .run = run_status,
};
