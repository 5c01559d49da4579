#include "source/sqlserver/check.h"

#include <inttypes.h>

#include "source/sqlserver/capture.h"
#include "source/sqlserver/describe.h"
#include "source/sqlserver/filters.h"
#include "source/sqlserver/snapshot.h"
#include "source/sqlserver/state.h"
#include "source/sqlserver/types.h"

#define DEFAULT_TEXT_LIMIT 65536
#define MOST_INSTANCES 2

struct checking {
    struct source *source;
    struct report *report;
    bool fix;
};

static bool read_catalog(const struct checking *self, struct error *err)
{
    struct source *source = self->source;
    return ms_catalog_read(&source->odbc, source->config->uses_log, NULL, &source->catalog, err);
}

/* Reports a failure that a statement mends, or runs that. A refusal is no error, but part of the finding. */
static bool mend(const struct checking *self, const char *subject, const char *message, const char *statement,
                 struct error *err)
{
    bool mended = self->fix && odbc_run(&self->source->odbc, statement, err);
    if (self->fix && !mended && err->kind != ERROR_FAILED)
        return false;
    report_add(self->report, mended ? FINDING_FIXED : FINDING_FAILED, subject,
               self->fix && !mended
                   ? arena_format(&self->report->arena, "%s, and this user cannot fix that: %s", message, err->message)
                   : message,
               statement);
    return true;
}

/* ---- The database ---- */

static bool check_capture(const struct checking *self, struct error *err)
{
    struct source *source = self->source;
    const struct ms_server *server = &source->catalog.server;
    struct arena *arena = &self->report->arena;
    if (server->captures)
        report_add(self->report, FINDING_OK, "change data capture", "it is enabled for the database", NULL);
    else if (!mend(self, "change data capture", "it is not enabled for the database", "EXEC sys.sp_cdc_enable_db",
                   err) ||
             !ms_server_read(&source->odbc, &source->catalog.server, err))
        return false;
    const char *user = ms_quote_name(arena, server->user);
    if (server->captures && !server->may_read_changes)
        report_add(self->report, FINDING_FAILED, "privileges", "the user cannot read the change tables",
                   arena_format(arena, "GRANT SELECT ON SCHEMA::cdc TO %s", user));
    if (!server->may_view_state)
        report_add(self->report, FINDING_FAILED, "privileges", "the user cannot see how far the capture job has come",
                   arena_format(arena, "GRANT VIEW DATABASE STATE TO %s", user));
    return true;
}

static bool check_job(const struct checking *self, struct error *err)
{
    struct source *source = self->source;
    const struct ms_server *server = &source->catalog.server;
    struct ms_capture capture = {0};
    struct ms_position now;
    if (!server->captures || !server->may_read_changes || !server->may_view_state)
        return true;
    if (!ms_capture_look(&source->odbc, &capture, err) || !ms_capture_locate(&source->odbc, &now, err))
        return false;
    /* One that has a scan to show is judged by that, and any other gets a short time for its first. */
    int64_t timeout_ms = MIN(ms_capture_timeout_ms(source->config), MS_USUAL_SILENCE_MS);
    bool works = capture.session ? ms_capture_demand_progress(&source->odbc, &capture, timeout_ms, err)
                                 : ms_capture_await(&source->odbc, &capture, now, timeout_ms, err);
    if (!works && err->kind != ERROR_FAILED)
        return false;
    if (!works)
        report_add(self->report, FINDING_FAILED, "capture job", err->message, "EXEC sys.sp_cdc_start_job");
    else if (capture.session)
        report_add(self->report, FINDING_OK, "capture job", "it scans the log", NULL);
    return true;
}

static bool check_snapshots(const struct checking *self, const schema_list *tables, struct error *err)
{
    const struct ms_server *server = &self->source->catalog.server;
    const char *statement = ms_snapshot_statement(server, &self->report->arena);
    bool needed = !self->source->config->uses_log;
    for (size_t i = 0; i < tables->count; i++)
        needed = needed || !tables->items[i]->key_count;
    if (server->allows_snapshots)
        report_add(self->report, FINDING_OK, "snapshots", "copies neither wait for writers nor hold them up", NULL);
    else if (needed && !self->source->config->driver->polls)
        return mend(self, "snapshots", "they are not allowed, and a copy alone or a table without a key needs one",
                    statement, err);
    else
        report_add(self->report, FINDING_NOTE, "snapshots",
                   "they are not allowed, so copies take short locks, and no table can keep a history", statement);
    return true;
}

static bool has_large_column(const struct schema *table)
{
    for (uint32_t i = 0; i < table->field_count; i++)
        if (ms_type_is_large(&table->fields[i]))
            return true;
    return false;
}

/* Once a table is captured, the server refuses the application's statements that write more than this to a column. */
static bool check_text_limit(const struct checking *self, const schema_list *tables, bool *is_safe, struct error *err)
{
    struct odbc *odbc = &self->source->odbc;
    bool has_large = false;
    for (size_t i = 0; i < tables->count; i++)
        has_large = has_large || has_large_column(tables->items[i]);
    *is_safe = true;
    if (!has_large)
        return true;
    if (!odbc_run(odbc,
                  "SELECT CAST(value_in_use AS int) FROM sys.configurations WHERE name = 'max text repl size (B)'",
                  err))
        return false;
    int64_t limit = odbc->result.rows ? odbc_number_at(&odbc->result, 0, 0) : -1;
    if (limit < 0 || limit == INT32_MAX)
        return true;
    const char *statement = "EXEC sp_configure 'max text repl size', -1; RECONFIGURE";
    const char *message =
        arena_format(&self->report->arena,
                     "a statement that writes more than %" PRId64 " bytes to a captured column will fail", limit);
    if (limit != DEFAULT_TEXT_LIMIT) {
        report_add(self->report, FINDING_NOTE, "max text repl size", message, statement);
        return true;
    }
    bool ok = mend(self, "max text repl size", message, statement, err);
    *is_safe = ok && self->report->findings.items[self->report->findings.count - 1].level == FINDING_FIXED;
    return ok;
}

/* ---- Tables ---- */

static const char *name_of(const struct checking *self, const struct schema *table)
{
    return arena_format(&self->report->arena, "%s.%s", table->space, table->name);
}

static const char *disable_statement(const struct checking *self, const struct schema *table)
{
    const struct odbc_result *captured = &self->source->catalog.captured;
    struct arena *arena = &self->report->arena;
    struct row_range rows = ms_catalog_rows(captured, table->table);
    const char *unused = odbc_text_at(captured, rows.first, CAPTURED_CAPTURE);
    if (text_equal(unused, ms_state_of(table, arena).capture))
        unused = odbc_text_at(captured, rows.end - 1, CAPTURED_CAPTURE);
    return arena_format(
        arena, "EXEC sys.sp_cdc_disable_table @source_schema = %s, @source_name = %s, @capture_instance = %s",
        ms_quote_text(arena, table->space), ms_quote_text(arena, table->name), ms_quote_text(arena, unused));
}

/* `whole` has all of the table's columns. Dropping an instance could cut off another reader, so that is left to people.
 */
static bool check_instance(const struct checking *self, const struct schema *whole, bool text_is_safe,
                           struct error *err)
{
    const struct ms_catalog *catalog = &self->source->catalog;
    struct arena *arena = &self->report->arena;
    struct ms_description found = ms_describe(catalog, whole->table, ANY_START);
    struct checking careful = {self->source, self->report, self->fix && (text_is_safe || !has_large_column(whole))};
    const char *enable = ms_enable_statement(catalog, whole, arena);
    bool ok = true;
    if (found.can_capture && !found.instances)
        ok = mend(&careful, name_of(self, whole), "change data capture is not enabled for it", enable, err);
    else if (found.lacks_columns && found.instances < MOST_INSTANCES)
        ok = mend(&careful, name_of(self, whole), "it has columns that no capture instance has", enable, err);
    else if (found.lacks_columns)
        report_add(self->report, FINDING_FAILED, name_of(self, whole),
                   "it has columns that neither of its two capture instances has. Drop the one that Calve does not "
                   "read, once nothing else does",
                   arena_format(arena, "%s; %s", disable_statement(self, found.schema), enable));
    schema_release(found.schema);
    return ok;
}

/*
 * Such a column is in no older row until the table is rebuilt, and its change table then has NULL. On Azure, names need
 * not have the database's collation.
 */
static bool note_late_defaults(const struct checking *self, const schema_list *tables, struct error *err)
{
    struct odbc *odbc = &self->source->odbc;
    struct arena *arena = &self->report->arena;
    if (!odbc_run(odbc,
                  "SELECT t.object_id, c.name FROM sys.tables t JOIN sys.columns c ON c.object_id = t.object_id"
                  " JOIN sys.default_constraints d ON d.object_id = c.default_object_id WHERE c.is_nullable = 0"
                  " AND EXISTS (SELECT 1 FROM cdc.ddl_history h WHERE h.source_object_id = t.object_id"
                  " AND LOWER(h.ddl_command) LIKE '%add%default%'"
                  " AND CHARINDEX(c.name COLLATE DATABASE_DEFAULT, h.ddl_command) > 0) ORDER BY t.object_id",
                  err))
        return false;
    for (size_t i = 0; i < tables->count; i++) {
        const struct schema *table = tables->items[i];
        struct row_range rows = ms_catalog_rows(&odbc->result, table->table);
        if (rows.first < rows.end)
            report_add(
                self->report, FINDING_NOTE, name_of(self, table),
                arena_format(arena,
                             "%s was added as NOT NULL with a default. Unless the table was rebuilt since, change "
                             "tables lack it in older rows, so Calve has to look it up",
                             odbc_text_at(&odbc->result, rows.first, 1)),
                arena_format(arena, "ALTER TABLE %s.%s REBUILD", ms_quote_name(arena, table->space),
                             ms_quote_name(arena, table->name)));
    }
    return true;
}

static bool check_instances(const struct checking *self, const schema_list *tables, struct error *err)
{
    const struct ms_catalog *catalog = &self->source->catalog;
    if (!read_catalog(self, err))
        return false;
    if (catalog->server.captures && !catalog->server.may_read_changes)
        return true;
    schema_list wholes = {0};
    for (size_t i = 0; i < tables->count; i++) {
        const struct schema *whole = ms_describe(catalog, tables->items[i]->table, 0).schema;
        if (whole)
            ARRAY_PUSH(wholes, whole);
    }
    bool text_is_safe;
    struct checking able = {self->source, self->report, self->fix && catalog->server.captures};
    bool ok = check_text_limit(self, &wholes, &text_is_safe, err);
    for (size_t i = 0; ok && i < wholes.count; i++)
        ok = check_instance(&able, wholes.items[i], text_is_safe, err);
    schema_list_clear(&wholes);
    return ok && (!catalog->server.captures || note_late_defaults(self, tables, err));
}

static bool check_filter(const struct checking *self, const struct schema *table, struct error *err)
{
    ms_filters_forget(self->source, table);
    if (ms_filters_demand_all_rows(self->source, table, err))
        return true;
    if (err->kind != ERROR_TABLE && err->kind != ERROR_STALE)
        return false;
    report_add(self->report, FINDING_FAILED, name_of(self, table), err->message, NULL);
    return true;
}

/* As they are after any mending. One without an instance has its finding already. */
static bool report_tables(const struct checking *self, const schema_list *tables, struct error *err)
{
    const struct ms_catalog *catalog = &self->source->catalog;
    if (!read_catalog(self, err))
        return false;
    bool ok = true;
    for (size_t i = 0; ok && i < tables->count; i++) {
        struct ms_description found = ms_describe(catalog, tables->items[i]->table, ANY_START);
        const struct schema *table = found.schema;
        if (table && table->problem && (found.instances || !found.can_capture || found.concealment))
            report_add(self->report, FINDING_FAILED, name_of(self, table), table->problem, NULL);
        if (table && table->note)
            report_add(self->report, FINDING_NOTE, name_of(self, table), table->note, NULL);
        ok = !table || check_filter(self, table, err);
        schema_release(table);
    }
    return ok;
}

bool ms_check_source(struct source *source, const schema_list *tables, bool fix, struct report *report,
                     struct error *err)
{
    struct checking self = {source, report, fix};
    const struct ms_server *server = &source->catalog.server;
    bool uses_log = source->config->uses_log;
    report_add(
        report, FINDING_OK, "server",
        arena_format(&report->arena, "SQL Server %s, as %s in %s", server->version, server->user, server->database),
        NULL);
    return check_snapshots(&self, tables, err) &&
           (!uses_log || (check_capture(&self, err) && check_instances(&self, tables, err) && check_job(&self, err))) &&
           report_tables(&self, tables, err);
}

bool ms_check_admit(struct source *source, bool fresh, struct error *err)
{
    (void)fresh;
    struct report report = {0};
    bool ok = ms_server_read(&source->odbc, &source->catalog.server, err) &&
              check_capture(&(struct checking){source, &report}, err) && report_demand(&report, err);
    report_free(&report);
    return ok;
}
