#include "source/odbc/odbc.h"

#include "base/log.h"
#include "source/odbc/address.h"
#include "source/odbc/catalog.h"
#include "source/odbc/fine_times.h"
#include "source/odbc/polls.h"
#include "source/odbc/select.h"

#define SQLITE_BUSY 5
#define SQLITE_LOCKED 6

struct source {
    struct odbc odbc;
    struct odbc_settings settings;
};

/* ---- Without a connection ---- */

static bool describe_url(const struct options *options, char **safe_url, char **database, struct error *err)
{
    struct odbc_settings settings = {0};
    bool ok = odbc_address_read(options, &settings, err);
    if (ok) {
        const char *name = settings.url.database ? basename(settings.url.database) : "";
        *safe_url = text_copy(settings.url.safe);
        *database = text_format("%.*s", (int)strcspn(name, "."), name);
    }
    arena_free(&settings.arena);
    return ok;
}

static bool is_same(const struct schema *old, const struct schema *now)
{
    return schema_same_shape(old, now) && text_equal(old->driver_state, now->driver_state);
}

static enum schema_change compare(const struct schema *old, const struct schema *now, const char **reason)
{
    *reason = "its definition changed";
    return is_same(old, now) ? SCHEMA_SAME : SCHEMA_CHANGED;
}

/* ---- Sessions ---- */

static bool is_sqlite_busy(int code)
{
    return code == SQLITE_BUSY || code == SQLITE_LOCKED;
}

static void close_session(struct source *source)
{
    if (!source)
        return;
    odbc_close(&source->odbc);
    arena_free(&source->settings.arena);
    free(source);
}

static bool open_session(const struct source_config *config, const struct latch *cancel, struct source **opened,
                         struct error *err)
{
    static const struct odbc_vendor any = {"the ODBC source"};
    static const struct odbc_vendor sqlite = {"SQLite", .is_transient = is_sqlite_busy};
    struct source *source = memory_zeroed(1, sizeof *source);
    struct odbc_settings *settings = &source->settings;
    const char *connection_string;
    const char *driver;
    if (!odbc_address_read(config->options, settings, err) ||
        !odbc_address_resolve(config->options, settings, &connection_string, &driver, err) ||
        !odbc_connect(strcasestr(driver, "sqlite") ? &sqlite : &any, connection_string, settings->url.password, cancel,
                      &source->odbc, err) ||
        !odbc_catalog_prepare(&source->odbc, err)) {
        close_session(source);
        return false;
    }
    source->odbc.fine_times_as_text = fine_times_are_text(config->options);
    *opened = source;
    return true;
}

/* ODBC knows no better name for a database than the user's. */
static bool identify(struct source *source, char **identity, struct error *err)
{
    (void)err;
    const char *name = source->settings.url.database ? source->settings.url.database : "";
    char *file = odbc_catalog_is_sqlite(&source->odbc) ? realpath(name, NULL) : NULL;
    *identity = text_format("odbc:%s:%s", source->odbc.product, file ? file : name);
    free(file);
    return true;
}

static struct odbc_table table_of(struct source *source, const struct schema *table)
{
    return (struct odbc_table){&source->odbc, odbc_catalog_dialect(&source->odbc), table,
                               .is_alone = text_equal(table->driver_state, ODBC_STATE_PARENT)};
}

static bool check(struct source *source, const schema_list *tables, bool fix, struct report *report, struct error *err)
{
    (void)fix;
    struct arena *arena = &report->arena;
    report_add(report, FINDING_OK, "source", arena_format(arena, "%s, through ODBC", source->odbc.product), NULL);
    for (size_t i = 0; i < tables->count; i++) {
        const struct schema *table = tables->items[i];
        const char *name = odbc_quote_table(&source->odbc, arena, table->space, table->name);
        bool readable = odbc_run(&source->odbc, arena_format(arena, "SELECT * FROM %s WHERE 1 = 0", name), err);
        if (!readable && err->kind != ERROR_FAILED)
            return false;
        const char *problem = readable ? table->problem : err->message;
        report_add(report, problem ? FINDING_FAILED : FINDING_OK,
                   arena_format(arena, "%s.%s", table->space, table->name), problem ? problem : "can be synced", NULL);
    }
    return true;
}

static bool list_tables(struct source *source, struct selector selector, schema_list *tables, struct error *err)
{
    return odbc_catalog_tables(&source->odbc, selector, tables, err);
}

static bool has_name_of(const void *table, const char *space, const char *name)
{
    return text_equal(((const struct schema *)table)->space, space) &&
           text_equal(((const struct schema *)table)->name, name);
}

static bool describe_again(struct source *source, const struct schema *table, const struct schema **fresh,
                           struct error *err)
{
    schema_list found = {0};
    bool ok = list_tables(source, (struct selector){has_name_of, table}, &found, err) &&
              (found.count || error_set(err, ERROR_STALE, "it is gone"));
    if (ok)
        *fresh = schema_retain(found.items[0]);
    schema_list_clear(&found);
    return ok;
}

/* Nothing locks a definition, and SQLite takes the quoted name of a dropped column for a text. So it is checked after.
 */
static bool confirm(struct source *source, const struct schema *table, bool was_read, struct error *err)
{
    if (!was_read && err->kind != ERROR_TABLE)
        return false;
    const struct schema *now = NULL;
    bool same = describe_again(source, table, &now, err) &&
                (is_same(table, now) || error_set(err, ERROR_STALE, "its definition changed"));
    schema_release(now);
    return same && was_read;
}

/* ---- Copies ---- */

static bool freeze(struct source *source, const struct schema *table, char **snapshot, struct error *err)
{
    (void)source, (void)table, (void)err;
    log_info("ODBC has no snapshot that connections can share, so rows that change are read at different moments");
    *snapshot = text_copy("");
    return true;
}

static bool plan_chunks(struct source *source, const struct schema *schema, struct chunking chunking, struct plan *plan,
                        struct error *err)
{
    struct odbc_table table = table_of(source, schema);
    return odbc_copy_plan(&table, chunking, plan, err) || confirm(source, schema, false, err);
}

static bool scan_fields(struct source *source, const struct schema *schema, const struct schema *fields,
                        const char *chunk, struct sink sink, struct error *err)
{
    struct odbc_table table = table_of(source, schema);
    return confirm(source, schema, odbc_copy_scan(&table, fields, chunk, sink, err), err);
}

static bool scan(struct source *source, const struct schema *schema, const char *chunk, const char *snapshot,
                 struct sink sink, struct error *err)
{
    (void)snapshot;
    return scan_fields(source, schema, schema, chunk, sink, err);
}

static bool fetch(struct source *source, const struct batch *keys, struct sink sink, struct error *err)
{
    struct odbc_table table = table_of(source, keys->schema);
    bool ok = (odbc_catalog_finds_keys(keys->schema) ? odbc_copy_fetch : odbc_copy_sift)(&table, keys, sink, err);
    return confirm(source, keys->schema, ok, err);
}

/* ---- Polls ---- */

/* Some servers take no more than milliseconds. */
static const struct poll_spelling spelling = {"{ts ?}", ' ', 3};

/* SQLite has no type for times. They are texts, which sort as they should in the form that its own functions write. */
static void classify(const struct schema *table, const struct field *field, struct poll_column *column)
{
    if (field->type.kind == TYPE_STRING && text_equal(table->driver_state, ODBC_STATE_SQLITE))
        column->kind = POLL_LOCAL_TIME;
}

static bool value_after(struct source *source, const struct poll_range *range, int64_t rows, int64_t *value,
                        struct error *err)
{
    struct odbc_table table = table_of(source, range->table);
    return odbc_polls_value(&table, range, spelling, rows, value, err) || confirm(source, range->table, false, err);
}

static bool highest(struct source *source, const struct poll_range *range, int64_t *value, struct error *err)
{
    return value_after(source, range, ODBC_POLLS_HIGHEST, value, err);
}

static bool read_range(struct source *source, const struct poll_range *range, struct sink sink, struct error *err)
{
    struct odbc_table table = table_of(source, range->table);
    return confirm(source, range->table, odbc_polls_read(&table, range, spelling, sink, err), err);
}

static const struct poller poller = {
    .driver = &odbc_source,
    .classify = classify,
    .finds_keys = odbc_catalog_finds_keys,
    .highest = highest,
    .value_after = value_after,
    .read = read_range,
};

static const struct option odbc_options[] = {FINE_TIMES_OPTION, {0}};

const struct source_driver odbc_source = {
    .name = "odbc",
    .schemes = "odbc",
    .options = odbc_options,
    .leaves_nothing = true,
    .chunks_hold_keys = true,
    .poller = &poller,

    .describe = describe_url,
    .compare = compare,

    .open = open_session,
    .close = close_session,
    .identify = identify,
    .check = check,
    .tables = list_tables,
    .include = describe_again,

    .freeze = freeze,
    .plan = plan_chunks,
    .scan = scan,
    .scan_fields = scan_fields,
    .fetch = fetch,
};
