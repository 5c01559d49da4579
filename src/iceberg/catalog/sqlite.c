/*
 * The two tables that PyIceberg's SqlCatalog and Java's JdbcCatalog share, in a SQLite file. It keeps SQLite's rollback
 * journal, because a reader of a write-ahead log needs to write to the folder.
 */
#include <errno.h>
#include <sqlite3.h>
#include <unistd.h>

#include "iceberg/catalog/driver.h"

#define BUSY_TIMEOUT_MS 60000

/* The statements' parameters: ?1 is the catalog, ?2 and ?3 the table, ?4 its next metadata and ?5 the expected one. */
#define THIS_TABLE "catalog_name = ?1 AND table_namespace = ?2 AND table_name = ?3"
#define NO_VIEW " AND coalesce(iceberg_type, 'TABLE') = 'TABLE'"
#define LIST "SELECT table_namespace, table_name FROM iceberg_tables WHERE catalog_name = ?1"
#define LOCATE "SELECT metadata_location FROM iceberg_tables WHERE " THIS_TABLE
#define INSERT "INSERT OR IGNORE INTO iceberg_tables (catalog_name, table_namespace, table_name, metadata_location"

static const char create_tables[] =
    "CREATE TABLE IF NOT EXISTS iceberg_tables ("
    "catalog_name VARCHAR(255) NOT NULL, table_namespace VARCHAR(255) NOT NULL, table_name VARCHAR(255) NOT NULL, "
    "metadata_location VARCHAR(1000), previous_metadata_location VARCHAR(1000), iceberg_type VARCHAR(5), "
    "PRIMARY KEY (catalog_name, table_namespace, table_name));"
    "CREATE TABLE IF NOT EXISTS iceberg_namespace_properties ("
    "catalog_name VARCHAR(255) NOT NULL, namespace VARCHAR(255) NOT NULL, property_key VARCHAR(255) NOT NULL, "
    "property_value VARCHAR(1000), PRIMARY KEY (catalog_name, namespace, property_key))";
static const char insert_namespace[] = "INSERT OR IGNORE INTO iceberg_namespace_properties "
                                       "(catalog_name, namespace, property_key, property_value) "
                                       "VALUES (?1, ?2, 'exists', 'true')";
static const char update_table[] = "UPDATE iceberg_tables SET metadata_location = ?4, previous_metadata_location = ?5 "
                                   "WHERE " THIS_TABLE " AND metadata_location = ?5";
static const char delete_table[] = "DELETE FROM iceberg_tables WHERE " THIS_TABLE " AND metadata_location = ?5";

/* Older catalogs have no column that tells tables from views. */
static const struct dialect {
    const char *list, *locate, *insert;
} untyped = {LIST " ORDER BY 1, 2", LOCATE, INSERT ") VALUES (?1, ?2, ?3, ?4)"},
  typed = {LIST NO_VIEW " ORDER BY 1, 2", LOCATE NO_VIEW, INSERT ", iceberg_type) VALUES (?1, ?2, ?3, ?4, 'TABLE')"};

struct sqlite_catalog {
    struct catalog catalog;
    char *path, *name;
    sqlite3 *db;                   /* NULL until the file exists */
    const struct dialect *dialect; /* NULL until its tables do */
};

static bool fail(const struct sqlite_catalog *self, struct error *err)
{
    int number = sqlite3_system_errno(self->db);
    switch (sqlite3_errcode(self->db)) {
    case SQLITE_BUSY:
        return error_set(err, ERROR_TRANSIENT,
                         "another program has kept the catalog %s locked for %d s. Close it there", self->path,
                         BUSY_TIMEOUT_MS / 1000);
    case SQLITE_FULL:
        return error_system(err, ENOSPC, "writing the catalog %s", self->path);
    case SQLITE_READONLY:
        if (sqlite3_extended_errcode(self->db) == SQLITE_READONLY_DBMOVED)
            return error_set(err, ERROR_FAILED, "the catalog %s was moved or deleted while in use", self->path);
        return error_system(err, EACCES, "writing the catalog %s", self->path);
    case SQLITE_NOTADB:
    case SQLITE_CORRUPT:
        return error_set(err, ERROR_FAILED, "%s is damaged, or is no catalog. Restore it, or choose another folder",
                         self->path);
    case SQLITE_CANTOPEN:
    case SQLITE_IOERR:
        if (number && number != ENOENT)
            return error_system(err, number, "using the catalog %s", self->path);
        break;
    default:
        break;
    }
    return error_set(err, ERROR_FAILED, "using the catalog %s: %s", self->path, sqlite3_errmsg(self->db));
}

static bool execute(struct sqlite_catalog *self, const char *sql, struct error *err)
{
    return sqlite3_exec(self->db, sql, NULL, NULL, NULL) == SQLITE_OK || fail(self, err);
}

/* Runs one statement, and appends the cells that it returns to `cells`. */
static bool query(struct sqlite_catalog *self, const char *sql, struct catalog_swap about, text_list *cells,
                  struct error *err)
{
    const char *parameters[] = {self->name, about.name.space, about.name.name, about.next, about.expected};
    sqlite3_stmt *statement;
    if (sqlite3_prepare_v2(self->db, sql, -1, &statement, NULL) != SQLITE_OK)
        return fail(self, err);
    for (int i = 0; i < (int)COUNT_OF(parameters) && i < sqlite3_bind_parameter_count(statement); i++)
        sqlite3_bind_text(statement, i + 1, parameters[i], -1, SQLITE_STATIC);
    int status;
    while ((status = sqlite3_step(statement)) == SQLITE_ROW)
        for (int i = 0; cells && i < sqlite3_column_count(statement); i++)
            ARRAY_PUSH(*cells, text_copy((const char *)sqlite3_column_text(statement, i)));
    bool ok = status == SQLITE_DONE || fail(self, err);
    sqlite3_finalize(statement);
    return ok;
}

static bool open_file(struct sqlite_catalog *self, bool create, struct error *err)
{
    if (self->db || (!create && access(self->path, F_OK) != 0 && errno == ENOENT))
        return true;
    /* Without write access this opens the file for reading. */
    int flags = SQLITE_OPEN_READWRITE | (create ? SQLITE_OPEN_CREATE : 0);
    bool ok = sqlite3_open_v2(self->path, &self->db, flags, NULL) == SQLITE_OK || fail(self, err);
    if (ok)
        sqlite3_busy_timeout(self->db, BUSY_TIMEOUT_MS);
    /* EXTRA also flushes the removal of the journal, which is the commit. */
    if (ok && execute(self, "PRAGMA synchronous = EXTRA", err))
        return true;
    sqlite3_close(self->db);
    self->db = NULL;
    return false;
}

static bool find_dialect(struct sqlite_catalog *self, struct error *err)
{
    if (!self->db || self->dialect == &typed)
        return true;
    text_list columns = {0};
    bool ok =
        query(self, "SELECT name FROM pragma_table_info('iceberg_tables')", (struct catalog_swap){0}, &columns, err);
    self->dialect = columns.count ? &untyped : NULL;
    for (size_t i = 0; i < columns.count; i++)
        if (text_equal(columns.items[i], "iceberg_type"))
            self->dialect = &typed;
    text_list_clear(&columns);
    return ok;
}

static bool prepare_to_read(struct sqlite_catalog *self, struct error *err)
{
    return open_file(self, false, err) && find_dialect(self, err);
}

static bool sqlite_list(struct catalog *catalog, struct arena *arena, const struct table_name **names, size_t *count,
                        struct error *err)
{
    struct sqlite_catalog *self = (struct sqlite_catalog *)catalog;
    text_list cells = {0};
    bool ok = prepare_to_read(self, err) &&
              (!self->dialect || query(self, self->dialect->list, (struct catalog_swap){0}, &cells, err));
    struct table_name *found = arena_alloc(arena, cells.count / 2, sizeof *found);
    for (size_t i = 0; i < cells.count / 2; i++)
        found[i] =
            (struct table_name){arena_text(arena, cells.items[2 * i]), arena_text(arena, cells.items[2 * i + 1])};
    *names = found;
    *count = cells.count / 2;
    text_list_clear(&cells);
    return ok;
}

static bool sqlite_locate(struct catalog *catalog, struct table_name name, char **location, struct error *err)
{
    struct sqlite_catalog *self = (struct sqlite_catalog *)catalog;
    text_list cells = {0};
    bool ok = prepare_to_read(self, err) &&
              (!self->dialect || query(self, self->dialect->locate, (struct catalog_swap){name}, &cells, err));
    *location = ok && cells.count ? text_copy(cells.items[0]) : NULL;
    text_list_clear(&cells);
    return ok;
}

static bool swap_one(struct sqlite_catalog *self, struct catalog_swap swap, struct error *err)
{
    if (!swap.expected && !query(self, insert_namespace, swap, NULL, err))
        return false;
    const char *change = swap.next ? update_table : delete_table;
    if (!query(self, swap.expected ? change : self->dialect->insert, swap, NULL, err))
        return false;
    return sqlite3_changes(self->db) == 1 ||
           error_set(err, ERROR_CONFLICT, "someone else has %s %s.%s", swap.expected ? "changed" : "created",
                     swap.name.space, swap.name.name);
}

static bool sqlite_swap(struct catalog *catalog, const struct catalog_swap *swaps, size_t count, struct error *err)
{
    struct sqlite_catalog *self = (struct sqlite_catalog *)catalog;
    if (!open_file(self, true, err) || !execute(self, "BEGIN IMMEDIATE", err))
        return false;
    bool ok = execute(self, create_tables, err) && find_dialect(self, err);
    for (size_t i = 0; ok && i < count; i++)
        ok = swap_one(self, swaps[i], err);
    if (ok && execute(self, "COMMIT", err))
        return true;
    sqlite3_exec(self->db, "ROLLBACK", NULL, NULL, NULL);
    self->dialect = NULL; /* the tables may be gone again */
    return false;
}

static void sqlite_close(struct catalog *catalog)
{
    struct sqlite_catalog *self = (struct sqlite_catalog *)catalog;
    sqlite3_close(self->db);
    free(self->path);
    free(self->name);
    free(self);
}

bool catalog_open_sqlite(const char *path, const char *name, struct catalog **catalog, struct error *err)
{
    static const struct catalog_driver driver = {sqlite_close, sqlite_list, sqlite_locate, sqlite_swap};
    struct sqlite_catalog *self = memory_alloc(sizeof *self);
    *self = (struct sqlite_catalog){{&driver}, text_copy(path), text_copy(name)};
    if (!prepare_to_read(self, err)) {
        sqlite_close(&self->catalog);
        return false;
    }
    *catalog = &self->catalog;
    return true;
}
