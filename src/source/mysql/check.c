#include "source/mysql/check.h"

#include "db/mysql/errors.h"
#include "db/mysql/quote.h"

#define SHORT_RETENTION_S (24 * 3600)
#define HOSTED " -- on a hosted server, set it in the parameter group"

struct checking {
    struct source *source;
    struct report *report;
    struct my_result variables;
};

static const char *variable(const struct checking *self, const char *name)
{
    return my_value_named(&self->variables, name);
}

static void require(struct checking *self, const char *subject, bool met, const char *good, const char *bad,
                    const char *fix)
{
    report_add(self->report, met ? FINDING_OK : FINDING_FAILED, subject, met ? good : bad, met ? NULL : fix);
}

static const char *setting(struct checking *self, const char *name, const char *value)
{
    const struct my *my = &self->source->my;
    bool persists = !my->mariadb && my->version >= 80000;
    return arena_format(&self->report->arena, "SET %s %s = %s;" HOSTED "%s", persists ? "PERSIST" : "GLOBAL", name,
                        value, persists ? "" : ", and otherwise in my.cnf too");
}

static const char *grant(struct checking *self, const char *privilege, const char *on)
{
    return arena_format(&self->report->arena, "GRANT %s ON %s TO %s;", privilege, on, self->source->server.account);
}

/* A privilege can come through roles, so it is tried instead of looked up. Fails only for another reason. */
static bool require_privilege(struct checking *self, const char *privilege, bool worked)
{
    struct arena *arena = &self->report->arena;
    if (!worked && !my_is_denial(self->source->my.code))
        return false;
    require(self, "privileges", worked, arena_format(arena, "the user has %s", privilege),
            arena_format(arena, "the user lacks %s", privilege), grant(self, privilege, "*.*"));
    return true;
}

static bool lists(const char *names, const char *name)
{
    for (size_t size; *names; names += size + (names[size] == ',')) {
        size = strcspn(names, ",");
        if (bytes_equal(bytes_of(names, size), bytes_of_text(name)))
            return true;
    }
    return false;
}

static void check_filters(struct checking *self, const struct my_result *status)
{
    const char *database = self->source->server.database;
    const char *only = my_text(status, 0, 2);
    const char *ignored = my_text(status, 0, 3);
    const char *name = *only ? "binlog_do_db" : "binlog_ignore_db";
    bool omits = *only ? !database || !lists(only, database)
                       : *ignored && (database ? lists(ignored, database) : !text_equal(ignored, "mysql"));
    if (omits)
        report_add(self->report, FINDING_FAILED, name,
                   arena_format(&self->report->arena, "%s is %s, which keeps %s out of the binary log", name,
                                *only ? only : ignored, database ? database : "some databases"),
                   "remove it from my.cnf and restart the server, or name a logged database in the URL");
    else if ((*only || *ignored) &&
             text_equal(options_text(self->source->config->options, "source.on_log_filter"), "stop"))
        report_add(self->report, FINDING_FAILED, name,
                   arena_format(&self->report->arena,
                                "%s is %s, so a TRUNCATE or ALTER of a synced table is not logged if its session's "
                                "default database is %s",
                                name, *only ? only : ignored, *only ? "another, or none" : "one of those"),
                   "remove it from my.cnf and restart the server; or, if no session does that, set "
                   "source.on_log_filter to accept");
}

/* A request to register as a replica that is cut short. Only who has the privilege hears that it is malformed. */
static bool try_replication(struct my *my, struct error *err)
{
    static const uint8_t register_replica = 0x15;
    static const uint8_t request[] = {0, 0, 0, 0, UINT8_MAX};
    struct bytes answer;
    return my_send(my, register_replica, bytes_of(request, sizeof request), err) &&
           (my_receive(my, &answer, err) || (my->code && !my_is_denial(my->code)));
}

static bool check_privileges(struct checking *self, struct error *err)
{
    struct my *my = &self->source->my;
    bool shown = server_show_log(my, err);
    if (!require_privilege(self, "REPLICATION CLIENT", shown))
        return false;
    if (shown)
        check_filters(self, &my->result);
    return require_privilege(self, "REPLICATION SLAVE", try_replication(my, err));
}

static bool check_replica(struct checking *self, struct error *err)
{
    struct my *my = &self->source->my;
    const char *name = *variable(self, "log_replica_updates") ? "log_replica_updates" : "log_slave_updates";
    if (text_equal(variable(self, name), "ON"))
        return true;
    if (!my_run(my, err, "SHOW %s",
                my->mariadb            ? "GLOBAL STATUS WHERE Variable_name = 'Slaves_running' AND Value > 0"
                                         " OR Variable_name = 'wsrep_ready' AND Value = 'ON'"
                : my->version >= 80022 ? "REPLICA STATUS"
                                       : "SLAVE STATUS"))
        return my_is_denial(my->code);
    require(
        self, name, !my->result.rows, "the server applies no other server's changes",
        arena_format(&self->report->arena, "the server is a replica, and %s is off", name),
        arena_format(&self->report->arena, "put %s = ON in my.cnf and restart the server, or read the primary", name));
    return true;
}

static void note_settings(struct checking *self)
{
    struct report *report = self->report;
    if (!text_equal(variable(self, "binlog_row_image"), "FULL"))
        report_add(report, FINDING_NOTE, "binlog_row_image",
                   "it is not FULL, so values that the log leaves out are read from the target or the source",
                   setting(self, "binlog_row_image", "FULL"));
    if (!self->source->my.mariadb && !text_equal(variable(self, "gtid_mode"), "ON"))
        report_add(report, FINDING_NOTE, "gtid_mode", "it is not ON, so a failover will cost a copy of every table",
                   "put gtid_mode = ON and enforce_gtid_consistency = ON in my.cnf, and restart the server");
    long long kept_s = strtoll(variable(self, "binlog_expire_logs_seconds"), NULL, 10);
    if (kept_s > 0 && kept_s < SHORT_RETENTION_S)
        report_add(report, FINDING_NOTE, "binlog_expire_logs_seconds",
                   arena_format(&report->arena,
                                "the log is kept for %lld s; a longer pause costs a copy of every table", kept_s),
                   setting(self, "binlog_expire_logs_seconds", "604800"));
    if (*variable(self, "aurora_version") || text_starts_with(variable(self, "basedir"), "/rdsdbbin/"))
        report_add(report, FINDING_NOTE, "retention",
                   "unless told otherwise, RDS and Aurora drop the log within minutes",
                   "CALL mysql.rds_set_configuration('binlog retention hours', 168);");
}

static bool check_log(struct checking *self, struct error *err)
{
    if (!my_run(&self->source->my, err,
                "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('log_bin', 'binlog_format', 'binlog_row_image',"
                " 'gtid_mode', 'log_slave_updates', 'log_replica_updates', 'binlog_expire_logs_seconds', 'basedir',"
                " 'aurora_version')"))
        return false;
    self->variables = my_take_result(&self->source->my);
    bool logs = text_equal(variable(self, "log_bin"), "ON");
    require(
        self, "log_bin", logs, "the binary log is on", "log_bin is off, so changes cannot be followed",
        "put log_bin, server_id = 1 and binlog_format = ROW in my.cnf and restart the server, or set source.read to "
        "full");
    if (!logs)
        return true;
    const char *format = variable(self, "binlog_format");
    require(self, "binlog_format", !*format || text_equal(format, "ROW"), "binlog_format is ROW",
            arena_format(&self->report->arena, "binlog_format is %s, and following changes needs ROW", format),
            setting(self, "binlog_format", "ROW"));
    note_settings(self);
    return check_privileges(self, err) && check_replica(self, err);
}

bool my_check_admit(struct source *source, bool fresh, struct error *err)
{
    (void)fresh;
    struct report report = {0};
    struct checking self = {source, &report};
    bool ok = check_log(&self, err) && report_demand(&report, err);
    my_result_free(&self.variables);
    report_free(&report);
    return ok;
}

static bool check_table(struct checking *self, const struct schema *table, struct error *err)
{
    struct my *my = &self->source->my;
    struct arena *arena = &self->report->arena;
    const char *subject = arena_format(arena, "%s.%s", table->space, table->name);
    const char *quoted = my_quote_table(arena, table->space, table->name);
    bool readable = my_run(my, err, "SELECT * FROM %s LIMIT 0", quoted);
    if (!readable && !my->code)
        return false;
    if (!readable && my_is_denial(my->code))
        report_add(self->report, FINDING_FAILED, subject, "this user may not read all of it",
                   grant(self, "SELECT", quoted));
    else
        require(self, subject, readable && !table->problem,
                table->key_count ? "can be synced" : "can be synced; it has no key, so whole rows are matched",
                readable ? table->problem : err->message, NULL);
    if (table->note)
        report_add(self->report, FINDING_NOTE, subject, table->note, NULL);
    return true;
}

static bool check_prepared(struct checking *self, struct error *err)
{
    bool allowed;
    if (!my_session_list_prepared(&self->source->my, &allowed, err))
        return false;
    if (!allowed)
        report_add(self->report, FINDING_NOTE, "privileges",
                   "the user cannot list XA transactions, so a copy does not wait for them. That matters only if the "
                   "application uses XA",
                   grant(self, "XA_RECOVER_ADMIN", "*.*"));
    return true;
}

/* No table needs altering, so there is nothing to fix. */
bool my_check_source(struct source *source, const schema_list *tables, bool fix, struct report *report,
                     struct error *err)
{
    (void)fix;
    const struct my *my = &source->my;
    struct checking self = {source, report};
    report_add(report, FINDING_OK, "source",
               arena_format(&report->arena, "%s %u.%u.%u, user %s, %s TLS", my->mariadb ? "MariaDB" : "MySQL",
                            my->version / 10000, my->version / 100 % 100, my->version % 100, source->server.account,
                            my->tls ? "with" : "without"),
               NULL);
    bool ok = !source->config->uses_log || (check_log(&self, err) && check_prepared(&self, err));
    for (size_t i = 0; ok && i < tables->count; i++)
        ok = check_table(&self, tables->items[i], err);
    my_result_free(&self.variables);
    return ok;
}
