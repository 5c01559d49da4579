#include "source/postgres/check.h"

#include "source/postgres/describe.h"
#include "source/postgres/slot.h"

/* Changing a replica identity locks the table, and the application queues behind us while we wait for that. */
#define FIX_LOCK_TIMEOUT "1s"

enum {
    ROLE,
    DATABASE,
    VERSION,
    STANDBY,
    WAL_LEVEL,
    REPLICATES,
    CREATES,
    SLOTS,
    USED_SLOTS,
    SENDERS,
    CAP,
    ANY_STANDBY
};

/* Amazon RDS grants replication through a role. */
static const char server_query[] =
    "SELECT quote_ident(current_user), quote_ident(current_database()), current_setting('server_version'),"
    "    pg_is_in_recovery(), current_setting('wal_level'),"
    "    (SELECT bool_or(rolname = current_user AND (rolsuper OR rolreplication)"
    "                    OR rolname = 'rds_replication' AND pg_has_role(oid, 'USAGE')) FROM pg_roles),"
    "    has_database_privilege(current_database(), 'CREATE'), current_setting('max_replication_slots'),"
    "    (SELECT count(*) FROM pg_replication_slots), current_setting('max_wal_senders'),"
    "    current_setting('max_slot_wal_keep_size'), current_setting('synchronous_standby_names') LIKE '%%*%%'";

/* For each relation that a copy reads and that this role cannot read whole: the cause and the fix. */
static const char access_query[] =
    "SELECT CASE WHEN NOT usable THEN 'this role may not use the schema ' || space"
    "            WHEN NOT readable THEN 'this role may not read ' || oid::regclass"
    "            ELSE 'row-level security would hide rows of ' || oid::regclass || ' from the copy' END,"
    "       CASE WHEN NOT usable THEN format('GRANT USAGE ON SCHEMA %%s TO %%I; ', space, current_user) ELSE '' END ||"
    "       CASE WHEN NOT readable THEN format('GRANT SELECT ON %%s TO %%I; ', oid::regclass, current_user) ELSE '' "
    "END ||"
    "       CASE WHEN hidden THEN format('ALTER ROLE %%I BYPASSRLS; ', current_user) ELSE '' END"
    " FROM (SELECT oid, relnamespace::regnamespace AS space, has_schema_privilege(relnamespace, 'USAGE') AS usable,"
    "              has_table_privilege(oid, 'SELECT') AS readable, row_security_active(oid) AS hidden"
    "       FROM pg_class WHERE oid = ANY ('%s'::oid[])) c"
    " WHERE NOT usable OR NOT readable OR hidden";

static void require(struct report *report, const char *subject, bool met, const char *good, const char *bad,
                    const char *fix)
{
    report_add(report, met ? FINDING_OK : FINDING_FAILED, subject, met ? good : bad, met ? NULL : fix);
}

static void check_streaming(const struct source *source, const PGresult *server, const struct slot *slot,
                            const struct publication *publication, struct report *report)
{
    struct arena *arena = &report->arena;
    const char *name = source->name;
    const char *role = pg_text(server, 0, ROLE);
    const char *level = pg_text(server, 0, WAL_LEVEL);
    int64_t slots = pg_number(server, 0, SLOTS);
    require(report, "primary", !pg_flag(server, 0, STANDBY), "the server is a primary",
            "the server is a standby, which cannot publish tables",
            "connect to the primary, or set source.read to full");
    require(report, "wal_level", text_equal(level, "logical"), "wal_level is logical",
            arena_format(arena, "wal_level is %s, and following changes needs logical", level),
            "ALTER SYSTEM SET wal_level = logical; -- then restart the server");
    require(report, "max_wal_senders", pg_number(server, 0, SENDERS) > 0, "the server takes replication connections",
            "max_wal_senders is 0", "ALTER SYSTEM SET max_wal_senders = 10; -- then restart the server");
    require(report, "role", pg_flag(server, 0, REPLICATES), arena_format(arena, "%s may replicate", role),
            arena_format(arena, "the role %s lacks the REPLICATION attribute", role),
            arena_format(arena, "ALTER ROLE %s REPLICATION;", role));

    if (slot->exists)
        require(report, "slot", slot->here, arena_format(arena, "%s retains %s of log", name, slot->retained),
                arena_format(arena, "the replication slot %s belongs to another database or program", name),
                "give this task another name");
    else
        require(report, "slot", pg_number(server, 0, USED_SLOTS) < slots, "a replication slot is free",
                arena_format(arena, "all %d replication slots are taken", (int)slots),
                arena_format(arena, "ALTER SYSTEM SET max_replication_slots = %d; -- then restart the server",
                             (int)slots + 10));
    if (publication->oid)
        report_add(report, FINDING_OK, "publication",
                   arena_format(arena, "%s is %s", name, publication->managed ? "Calve's" : "used as it is"), NULL);
    else
        require(report, "publication", pg_flag(server, 0, CREATES), arena_format(arena, "%s can be made", name),
                arena_format(arena, "the role %s may not make the publication %s", role, name),
                arena_format(arena, "GRANT CREATE ON DATABASE %s TO %s;", pg_text(server, 0, DATABASE), role));

    if (slot->here && slot->invalidated)
        report_add(report, FINDING_NOTE, "slot", "the server has invalidated it, so every table must be copied again",
                   NULL);
    if (text_equal(pg_text(server, 0, CAP), "-1"))
        report_add(report, FINDING_NOTE, "max_slot_wal_keep_size",
                   "there is no limit, so a task that stays stopped can fill the server's disk with log",
                   "ALTER SYSTEM SET max_slot_wal_keep_size = '50GB'; SELECT pg_reload_conf();");
    if (pg_flag(server, 0, ANY_STANDBY))
        report_add(report, FINDING_NOTE, "synchronous_standby_names",
                   "its * also matches Calve, so commits could wait for Calve's checkpoints",
                   "list the standbys by name in synchronous_standby_names");
}

static bool check_server(struct source *source, struct slot *slot, struct report *report, struct error *err)
{
    struct publication publication;
    bool uses_log = source->config->uses_log;
    *slot = (struct slot){0};
    if ((uses_log &&
         (!slot_read(&source->pg, source->name, slot, err) || !publication_read(source, &publication, err))) ||
        !pg_run(&source->pg, err, server_query))
        return false;
    const PGresult *server = source->pg.result;
    report_add(report, FINDING_OK, "source",
               arena_format(&report->arena, "PostgreSQL %s, database %s, role %s", pg_text(server, 0, VERSION),
                            pg_text(server, 0, DATABASE), pg_text(server, 0, ROLE)),
               NULL);
    if (uses_log)
        check_streaming(source, server, slot, &publication, report);
    return true;
}

bool check_admit(struct source *source, bool fresh, struct error *err)
{
    struct report report = {0};
    struct slot slot;
    bool ok = check_server(source, &slot, &report, err) && report_demand(&report, err);
    if (ok && fresh && slot.exists)
        ok = error_set(err, ERROR_FAILED,
                       "the source already has the replication slot %s, but this target has no record of the task. "
                       "Check the target. To start again, run `calve retire` with the same arguments; for a second "
                       "task, choose another --name",
                       source->name);
    report_free(&report);
    return ok;
}

static const char *subject_of(const struct schema *schema, struct report *report)
{
    return arena_format(&report->arena, "%s.%s", schema->space, schema->name);
}

/* A fix that the server refuses, or that finds the table busy, is left for check_table to report. */
static bool mend_table(struct source *source, const struct catalog *catalog, const struct catalog_table *table,
                       struct report *report, struct error *err)
{
    struct obstacle obstacle;
    const struct schema *schema = describe_table(source, catalog, table, &obstacle);
    bool ok = true;
    if (obstacle.mendable) {
        if (pg_run(&source->pg, err, "SET LOCAL lock_timeout = '" FIX_LOCK_TIMEOUT "';%s", obstacle.statements))
            report_add(report, FINDING_FIXED, subject_of(schema, report), obstacle.cause, obstacle.statements);
        else if (*source->pg.sqlstate)
            report_add(report, FINDING_NOTE, subject_of(schema, report),
                       arena_format(&report->arena, "the fix did not go through: %s", err->message), NULL);
        else
            ok = false;
    }
    schema_release(schema);
    return ok;
}

static bool check_table(struct source *source, const struct catalog *catalog, const struct catalog_table *table,
                        struct report *report, struct error *err)
{
    struct arena *arena = &report->arena;
    id_list read = {0};
    for (size_t i = 0; i < table->relations.count; i++)
        if (i == 0 || table->relations.items[i].kind == 'r')
            ARRAY_PUSH(read, table->relations.items[i].state.oid);
    bool ok = pg_run(&source->pg, err, access_query, id_list_array(&read, arena));
    free(read.items);
    if (!ok)
        return false;

    struct obstacle obstacle;
    const struct schema *schema = describe_table(source, catalog, table, &obstacle);
    const char *subject = subject_of(schema, report);
    const PGresult *denied = source->pg.result;
    for (int row = 0; row < PQntuples(denied); row++)
        report_add(report, FINDING_FAILED, subject, pg_text(denied, row, 0),
                   arena_copy(arena, bytes_of(pg_text(denied, row, 1), (size_t)PQgetlength(denied, row, 1) - 1)));
    if (obstacle.cause)
        report_add(report, FINDING_FAILED, subject, obstacle.cause, obstacle.statements);
    else if (!PQntuples(denied))
        report_add(report, FINDING_OK, subject,
                   schema->key_count ? "can be synced" : "can be synced; it has no key, so whole rows are matched",
                   NULL);
    if (schema->note)
        report_add(report, FINDING_NOTE, subject, schema->note, NULL);
    schema_release(schema);
    return true;
}

typedef bool table_visitor(struct source *source, const struct catalog *catalog, const struct catalog_table *table,
                           struct report *report, struct error *err);

static bool visit_tables(struct source *source, const id_list *oids, table_visitor *visit, struct report *report,
                         struct error *err)
{
    struct catalog catalog = {0};
    bool ok = catalog_read(source, (struct selector){0}, oids, &catalog, err);
    for (size_t i = 0; ok && i < catalog.tables.count; i++)
        ok = visit(source, &catalog, &catalog.tables.items[i], report, err);
    catalog_free(&catalog);
    return ok;
}

bool check_source(struct source *source, const schema_list *tables, bool fix, struct report *report, struct error *err)
{
    id_list oids = {0};
    for (size_t i = 0; i < tables->count; i++)
        ARRAY_PUSH(oids, (uint32_t)tables->items[i]->table);
    struct slot slot;
    bool ok = check_server(source, &slot, report, err) &&
              (!fix || visit_tables(source, &oids, mend_table, report, err)) &&
              visit_tables(source, &oids, check_table, report, err);
    free(oids.items);
    return ok;
}
