#include "source/sqlserver/server.h"

#include "db/odbc/settings.h"
#include "source/odbc/fine_times.h"

#define TITLE "SQL Server"
#define URL_FORM "Write it as sqlserver://user:password@host:1433/database"
#define DRIVER_ADVICE \
    "Install FreeTDS (on Debian, tdsodbc) or Microsoft's msodbcsql18, or name one in the option `driver`"
#define DEFAULT_PORT 1433
#define OLDEST_MAJOR 13 /* 2016 */
#define AZURE_DATABASE 5
#define AZURE_INSTANCE 8

/* Without these, large values are cut and names are taken for texts. An application must never lose a deadlock to us.
 */
#define SESSION_SETTINGS                                                                                    \
    "SET NOCOUNT ON; SET TEXTSIZE 2147483647; SET QUOTED_IDENTIFIER ON; SET ANSI_NULLS ON; SET XACT_ABORT " \
    "OFF; SET DEADLOCK_PRIORITY LOW; SET TRANSACTION ISOLATION LEVEL READ COMMITTED"

static bool is_transient(int code)
{
    static const int codes[] = {
        /* A session was killed, or lost a deadlock; or the server is short of memory, locks or room for versions. */
        596, 701, 1204, 1205, 3958, 3966, 8645, 8651, 17809,
        /* The server or the database is stopping, starting or failing over. */
        615, 921, 922, 926, 976, 978, 983, 4060, 4221, 6005, 17187, 18401,
        /* Azure's passing refusals. */
        10928, 10929, 40143, 40197, 40501, 40613, 49918, 49919, 49920};
    for (size_t i = 0; i < COUNT_OF(codes); i++)
        if (codes[i] == code)
            return true;
    return false;
}

/* A failed login, and a password that has expired or must be changed. */
static bool is_refusal(int code)
{
    return code == 18456 || code == 18487 || code == 18488;
}

static const struct odbc_vendor vendor = {TITLE, true, is_transient, is_refusal};

static bool read_settings(const struct options *options, struct odbc_settings *settings, struct error *err)
{
    return odbc_settings_read(options, TITLE, URL_FORM, settings, err) &&
           (settings->url.database || error_set(err, ERROR_USAGE, "the " TITLE " URL names no database. " URL_FORM));
}

bool ms_describe_url(const struct options *options, char **safe_url, char **database, struct error *err)
{
    struct odbc_settings settings = {0};
    bool ok = read_settings(options, &settings, err);
    if (ok) {
        *safe_url = text_copy(settings.url.safe);
        *database = text_copy(settings.url.database);
    }
    arena_free(&settings.arena);
    return ok;
}

static void append_default(struct buffer *text, const struct odbc_settings *settings, const char *key,
                           const char *value)
{
    if (!odbc_settings_find(settings, key))
        odbc_append_attribute(text, key, value);
}

/* A named instance, as host\name, is found through the browser service unless it is given a port. */
static void write_connection_string(struct odbc_settings *settings, const char *driver, struct buffer *text)
{
    const struct url *url = &settings->url;
    bool is_freetds = strcasestr(driver, "tds");
    unsigned port = url->port || strchr(url->host, '\\') ? url->port : DEFAULT_PORT;
    const char *number = port ? arena_format(&settings->arena, "%u", port) : NULL;
    odbc_append_attribute(text, "Driver", driver);
    odbc_append_attribute(text, "Server",
                          port && !is_freetds ? arena_format(&settings->arena, "%s,%s", url->host, number) : url->host);
    odbc_append_attribute(text, "Database", url->database);
    odbc_append_attribute(text, "UID", url->user);
    odbc_append_attribute(text, "PWD", url->password);
    append_default(text, settings, "APP", "calve");
    if (is_freetds) {
        odbc_append_attribute(text, "Port", number);
        append_default(text, settings, "TDS_Version", "7.4");
        append_default(text, settings, "ClientCharset", "UTF-8");
    } else {
        /* A session that came back by itself would have lost its transaction. */
        append_default(text, settings, "ConnectRetryCount", "0");
    }
    odbc_append_settings(text, settings);
}

bool ms_connect(const struct options *options, const struct latch *cancel, struct odbc *odbc, struct error *err)
{
    static const char *const drivers[] = {"for SQL Server", "FreeTDS", NULL};
    struct odbc_settings settings = {0};
    struct buffer text = {0};
    const char *driver;
    *odbc = (struct odbc){0};
    bool ok = read_settings(options, &settings, err) && odbc_settings_read_password(options, &settings, err) &&
              odbc_find_driver(settings.driver, drivers, DRIVER_ADVICE, &settings.arena, &driver, err);
    if (ok) {
        write_connection_string(&settings, driver, &text);
        ok = odbc_connect(&vendor, buffer_text(&text), settings.url.password, cancel, odbc, err);
        odbc->timeout_s = MS_QUERY_TIMEOUT_S;
        odbc->fine_times_as_text = fine_times_are_text(options);
    }
    buffer_free(&text);
    arena_free(&settings.arena);
    return ok && odbc_run(odbc, SESSION_SETTINGS, err);
}

bool ms_server_read(struct odbc *odbc, struct ms_server *server, struct error *err)
{
    enum {
        VERSION,
        EDITION,
        DATABASE,
        USER,
        COLLATION,
        CAPTURES,
        SNAPSHOTS,
        READS,
        VIEWS,
        DEFINITIONS,
        UNMASKS
    };
    const struct odbc_result *result = &odbc->result;
    if (!odbc_run(odbc,
                  "SELECT CAST(SERVERPROPERTY('ProductVersion') AS nvarchar(128)),"
                  " CAST(SERVERPROPERTY('EngineEdition') AS int), name, USER_NAME(), collation_name, is_cdc_enabled,"
                  " snapshot_isolation_state, HAS_PERMS_BY_NAME('cdc', 'SCHEMA', 'SELECT'),"
                  " HAS_PERMS_BY_NAME(QUOTENAME(name), 'DATABASE', 'VIEW DATABASE STATE'),"
                  " HAS_PERMS_BY_NAME(QUOTENAME(name), 'DATABASE', 'VIEW DEFINITION'),"
                  " HAS_PERMS_BY_NAME(QUOTENAME(name), 'DATABASE', 'UNMASK') FROM sys.databases WHERE name = DB_NAME()",
                  err))
        return false;
    struct arena *arena = &server->arena;
    int64_t edition = odbc_number_at(result, 0, EDITION);
    arena_free(arena);
    server->version = arena_text(arena, odbc_text_at(result, 0, VERSION));
    server->database = arena_text(arena, odbc_text_at(result, 0, DATABASE));
    server->user = arena_text(arena, odbc_text_at(result, 0, USER));
    server->collation = arena_text(arena, odbc_text_at(result, 0, COLLATION));
    server->is_supported =
        odbc_number_at(result, 0, VERSION) >= OLDEST_MAJOR || edition == AZURE_DATABASE || edition == AZURE_INSTANCE;
    server->captures = odbc_number_at(result, 0, CAPTURES);
    server->allows_snapshots = odbc_number_at(result, 0, SNAPSHOTS) == 1;
    server->may_read_changes = odbc_number_at(result, 0, READS);
    server->may_view_state = odbc_number_at(result, 0, VIEWS);
    server->may_view_definitions = odbc_number_at(result, 0, DEFINITIONS);
    server->may_unmask = odbc_number_at(result, 0, UNMASKS);
    return server->is_supported ||
           error_set(err, ERROR_FAILED, "this is SQL Server %s, and Calve needs 2016 (13) or later, or Azure SQL",
                     server->version);
}

static const char *enclose(struct arena *arena, const char *opening, const char *text, char closing)
{
    char *quoted = arena_alloc(arena, strlen(opening) + strlen(text) * 2 + 2, 1);
    char *at = stpcpy(quoted, opening);
    for (; *text; *at++ = *text++)
        if (*text == closing)
            *at++ = closing;
    *at = closing;
    return quoted;
}

const char *ms_quote_name(struct arena *arena, const char *name)
{
    return enclose(arena, "[", name, ']');
}

const char *ms_quote_text(struct arena *arena, const char *text)
{
    return enclose(arena, "N'", text, '\'');
}
