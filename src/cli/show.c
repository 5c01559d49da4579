#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/description.h"
#include "cli/display.h"
#include "engine/ends.h"
#include "model/print.h"

#define TABLE_ROWS 20

enum format {
    FORMAT_TABLE,
    FORMAT_JSONL,
    FORMAT_CSV
};

struct printer {
    enum format format;
    int64_t rows_left;
    bool cuts, begun;
    struct grid grid;
    struct buffer line, cell;
};

/* A spreadsheet would run text that starts like a formula, so that gets the apostrophe that marks it as text. */
static void append_csv(struct buffer *line, struct bytes value, bool is_text)
{
    bool formula = is_text && value.size && value.data[0] && strchr("=+-@\t\r", value.data[0]);
    bool quoted = formula || value.size == 0;
    for (size_t i = 0; !quoted && i < value.size; i++)
        quoted = strchr(",;\"\t\r\n", value.data[i]) != NULL;
    buffer_puts(line, formula ? "\"'" : quoted ? "\"" : "");
    for (size_t i = 0; i < value.size; i++)
        buffer_append(line, value.data[i] == '"' ? (const uint8_t *)"\"\"" : &value.data[i],
                      value.data[i] == '"' ? 2 : 1);
    buffer_puts(line, quoted ? "\"" : "");
}

static void end_line(struct printer *printer)
{
    buffer_puts(&printer->line, printer->format == FORMAT_JSONL ? "}\n" : "\n");
    if (printer->format != FORMAT_TABLE)
        fwrite(printer->line.data, 1, printer->line.size, stdout);
    printer->line.size = 0;
}

static void print_heading(struct printer *printer, const struct schema *schema)
{
    printer->grid.columns = schema->field_count;
    for (uint32_t i = 0; i < schema->field_count; i++) {
        if (printer->format == FORMAT_TABLE)
            grid_add(&printer->grid, "%s", schema->fields[i].name);
        buffer_puts(&printer->line, i ? "," : "");
        append_csv(&printer->line, bytes_of_text(schema->fields[i].name), true);
    }
    end_line(printer);
}

static void print_row(struct printer *printer, const struct batch *batch, uint32_t row)
{
    struct buffer *line = &printer->line;
    for (uint32_t i = 0; i < batch->schema->field_count; i++) {
        const struct column *column = &batch->columns[i];
        bool is_null = column->cells[row] != CELL_VALUE;
        if (printer->format == FORMAT_JSONL) {
            buffer_u8(line, i ? ',' : '{');
            print_json_string(line, bytes_of_text(batch->schema->fields[i].name));
            buffer_u8(line, ':');
            (printer->cuts ? print_cell_json_cut : print_cell_json)(line, column, row);
            continue;
        }
        printer->cell.size = 0;
        if (printer->cuts || printer->format == FORMAT_TABLE)
            print_cell_cut(&printer->cell, column, row);
        else
            print_cell(&printer->cell, column, row);
        if (printer->format == FORMAT_TABLE) {
            grid_add(&printer->grid, "%s", is_null ? "NULL" : buffer_text(&printer->cell));
            continue;
        }
        buffer_puts(line, i ? "," : "");
        if (!is_null)
            append_csv(line, buffer_bytes(&printer->cell), column->type.kind == TYPE_STRING);
    }
    end_line(printer);
}

static bool print_batch(void *self, const struct batch *batch, struct error *err)
{
    struct printer *printer = self;
    if (!printer->begun && printer->format != FORMAT_JSONL)
        print_heading(printer, batch->schema);
    printer->begun = true;
    for (uint32_t row = 0; row < batch->rows; row++) {
        if (printer->rows_left-- == 0)
            return error_set(err, ERROR_CANCELLED, "there are more rows");
        print_row(printer, batch, row);
    }
    return true;
}

static bool end_printing(struct printer *printer, bool ok, const struct error *err)
{
    bool cut_short = !ok && err->kind == ERROR_CANCELLED;
    grid_print(&printer->grid);
    if (cut_short && printer->format == FORMAT_TABLE)
        puts("... and more rows; --limit 0 prints them all");
    buffer_free(&printer->line);
    buffer_free(&printer->cell);
    return ok || cut_short;
}

/* The list of tables is printed as rows too, so that it comes in every format. */
static bool print_tables(struct printer *printer, const struct table_info *tables, size_t count, struct error *err)
{
    struct schema *schema = schema_create("", "", 3);
    schema->fields[0] = (struct field){.name = "table", .type = {TYPE_STRING}};
    schema->fields[1] = (struct field){.name = "rows", .type = {TYPE_LONG}};
    schema->fields[2] = (struct field){.name = "task", .type = {TYPE_STRING}};
    struct batch *batch = batch_create(schema);
    for (const struct table_info *table = tables; table < tables + count; table++) {
        batch_add_row(batch, OP_READ, 0);
        buffer_printf(&batch->columns[0].heap, "%s.%s", table->space, table->name);
        column_end_value(&batch->columns[0]);
        if (table->rows >= 0)
            column_put_i64(&batch->columns[1], table->rows);
        else
            column_put_empty(&batch->columns[1], CELL_NULL);
        if (table->task)
            column_put_bytes(&batch->columns[2], bytes_of_text(table->task));
        else
            column_put_empty(&batch->columns[2], CELL_NULL);
    }
    bool ok = print_batch(printer, batch, err);
    batch_destroy(batch);
    schema_release(schema);
    return ok;
}

static bool check_found(const struct task *task, const char *wanted, const struct table_info *tables, size_t count,
                        struct error *err)
{
    if (count == 0 && !wanted)
        return error_set(err, ERROR_FAILED, "%s has no tables. Check the target, or fill it with `calve sync`",
                         task->target_url);
    if (count == 0)
        return error_set(err, ERROR_FAILED, "%s has no table %s. Leave out the name to list its tables",
                         task->target_url, wanted);
    return count == 1 || !wanted ||
           error_set(err, ERROR_USAGE, "several tables are called %s. Give the namespace too, as in %s.%s", wanted,
                     tables->space, tables->name);
}

static bool scan_table(const struct target_driver *driver, struct target *target, const struct table_info *table,
                       struct printer *printer, struct error *err)
{
    struct sink sink = {print_batch, printer};
    if (driver->scan) /* one row more shows that there are more */
        return driver->scan(target, table->space, table->name, (size_t)printer->rows_left + 1, sink, err);
    struct target_view *view;
    const struct schema *schema;
    size_t parts;
    if (!driver->view_open(target, table->space, table->name, &view, &schema, &parts, err))
        return false;
    struct batch *empty = batch_create(schema);
    bool ok = sink.put(sink.self, empty, err);
    for (size_t part = 0; ok && part < parts; part++)
        ok = driver->view_read(view, part, schema, sink, err);
    batch_destroy(empty);
    driver->view_close(view);
    return ok;
}

static bool show_table(const struct task *task, struct target *target, const struct table_info *table, bool describes,
                       struct printer *printer, struct error *err)
{
    json_t *description;
    if (!describes)
        return scan_table(task->target, target, table, printer, err);
    if (!task->target->describe)
        return error_set(err, ERROR_USAGE, "a %s target cannot describe its tables. Leave out --describe",
                         task->target->name);
    if (!task->target->describe(target, table->space, table->name, &description, err))
        return false;
    (printer->format == FORMAT_JSONL ? display_json : description_print)(description);
    json_decref(description);
    return true;
}

static bool run_show(const struct task *task, const struct arguments *arguments, struct error *err)
{
    const char *wanted = arguments->tables.count ? arguments->tables.items[0] : NULL;
    struct printer printer = {.rows_left = -1, .cuts = arguments->given & FLAG_CUT};
    if (text_equal(arguments->format, "csv"))
        printer.format = FORMAT_CSV;
    else if (text_equal(arguments->format, "jsonl") || (arguments->given & FLAG_JSON))
        printer.format = FORMAT_JSONL;
    if (arguments->limit)
        printer.rows_left = arguments->limit;
    else if (!(arguments->given & FLAG_LIMIT) && wanted && printer.format == FORMAT_TABLE)
        printer.rows_left = TABLE_ROWS;
    bool describes = arguments_own(arguments, "--describe");
    if (describes && (!wanted || printer.format == FORMAT_CSV))
        return error_set(err, ERROR_USAGE, "--describe needs a table's name, and prints text or JSON");
    bool may_be_empty = !wanted && arguments_own(arguments, "--allow-empty");

    struct target_end end;
    struct arena arena = {0};
    const struct table_info *tables;
    size_t count;
    target_end_init(&end, task, NULL);
    bool ok = target_end_open(&end, err) && task->target->list(end.target, wanted, &arena, &tables, &count, err) &&
              (may_be_empty || check_found(task, wanted, tables, count, err)) &&
              (wanted ? show_table(task, end.target, tables, describes, &printer, err)
                      : print_tables(&printer, tables, count, err));
    arena_free(&arena);
    target_end_close(&end);
    return end_printing(&printer, ok, err);
}

const struct command show_command = {
    .name = "show",
    .usage = "TARGET [NAMESPACE.TABLE]",
    .summary = "list a target's tables, or print the rows or the description of one",
    .details = "Lists the tables of TARGET, or prints the committed rows of one, in no particular order. jsonl is\n"
               "exact. In csv, text that a spreadsheet would run as a formula gets an apostrophe in front.",
    .operands = OPERANDS_TARGET_AND_TABLE,
    .flags = FLAG_FILE | FLAG_SET | FLAG_LIMIT | FLAG_CUT | FLAG_FORMAT | FLAG_JSON,
    .own_flags = (const struct flag_spec[]){{0, "--describe", NULL, NULL,
                                             "print the table's columns, partitioning and snapshots, not its rows"},
                                            {0, "--allow-empty", NULL, NULL, "do not fail if the target has no tables"},
                                            {0}},
    .run = run_show,
};
